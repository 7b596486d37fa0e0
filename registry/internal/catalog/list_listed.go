package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// listedList has the targets of the options crawl and crawl_file.
type listedList struct {
	*Run
	files  []crawl.ListFile
	isRead bool
}

func newListedList(r *Run) list {
	l := &listedList{Run: r}
	for _, path := range r.Files {
		l.files = append(l.files, crawl.ListFile{Path: path})
	}
	return l
}

func (l *listedList) read(ctx context.Context) (listing, error) {
	hasChanged := !l.isRead
	for i := range l.files {
		changed, err := l.files[i].Read(ctx)
		hasChanged = hasChanged || changed
		if err != nil {
			l.Log.Error("a crawl_file is broken; its last good copy stays in service", zap.Error(err))
		}
	}
	if l.isRead = true; !hasChanged {
		return listing{}, nil
	}
	found := listing{targets: map[record.Key]*target{}, all: record.Listed}
	for _, file := range l.files {
		for _, t := range file.Targets {
			found.targets[listedKey(t)] = &target{Target: t, host: t.Host()}
		}
	}
	for _, t := range l.Crawls {
		// The lineage outlasts a change of publishers, or of a header's value.
		lineage := fmt.Sprintf("%s %s %q", l.Place, t.URL, slices.Sorted(maps.Keys(t.Header)))
		found.targets[listedKey(t)] = &target{Target: t, host: t.Host(), lineage: lineage}
	}
	return found, nil
}

// listedKey returns the key of a target's record. The key is a hash of everything that the
// entries depend on, so two blocks share a record only if they would get the same entries.
func listedKey(t crawl.Target) record.Key {
	identity := fmt.Appendf(nil, "%s %q", t.URL, slices.Sorted(slices.Values(t.Publishers)))
	for _, name := range slices.Sorted(maps.Keys(t.Header)) {
		identity = fmt.Appendf(identity, " %s %q", name, t.Header[name])
	}
	return record.NewKey(record.Listed, string(identity))
}
