package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// mirror is an MCP registry as the catalog has it: one source that is crawled and has no entries,
// and record.MirrorParts sources that have its entries and are not crawled.
type mirror struct {
	crawl.Mirror
	parts []record.Key
	// authority is below that of any crawled copy, and highest for the first mirror.
	authority int
}

// mirroredList has the sources of the option mirror.
type mirroredList struct{ *Run }

func newMirroredList(r *Run) list { return mirroredList{r} }

func (l mirroredList) read(context.Context) (listing, error) {
	found := listing{targets: map[record.Key]*target{}, all: record.Mirrored, isFinal: true}
	for place, configured := range l.Mirrors {
		m, t := &mirror{Mirror: configured, authority: -1 - place}, configured.Target()
		// As for a crawl, the keys depend on all that the entries do, and the lineage outlasts a change.
		identity := fmt.Sprintf("%s %q", listedKey(t).Name, slices.Sorted(slices.Values(m.Patterns)))
		found.targets[record.NewKey(record.Mirrored, identity)] = &target{Target: t, host: t.Host(), mirror: m}
		lineage := fmt.Sprintf("%s mirror %s %q", l.Place, t.URL, slices.Sorted(maps.Keys(t.Header)))
		t.Header = nil // Whoever publishes a server chooses the address that is inspected.
		for i := range record.MirrorParts {
			m.parts = append(m.parts, record.NewKey(record.Mirrored, fmt.Sprint(identity, " ", i)))
			found.targets[m.parts[i]] = &target{Target: t, host: t.Host(), partOf: m, lineage: fmt.Sprint(lineage, " ", i)}
		}
	}
	return found, nil
}
