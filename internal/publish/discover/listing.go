package discover

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
)

// documents returns all documents that were found, and decides which are listed and under
// which name. The candidates for listing come first, with the app's own manifest at the
// very front.
func (l *probeList) documents() Documents {
	var docs Documents
	failing, _ := l.failedProbes()
	for i, c := range l.candidates {
		if l.stateOf(c.Probe).Document == nil || docs.find(c.Probe) != nil {
			continue
		}
		d := l.document(c.Probe)
		d.Linked = c.linked
		d.Listed, d.Second = l.isListed(d, docs)
		if d.Listed {
			mayNotBeFirst := slices.ContainsFunc(l.candidates[:i], func(earlier candidate) bool {
				return l.mayTakeDefaultName(earlier, d, failing)
			})
			d.Name = l.entryName(d, docs, mayNotBeFirst)
		}
		docs = append(docs, d)
	}
	for _, probe := range l.probes {
		if l.stateOf(probe).Document != nil && docs.find(probe) == nil {
			docs = append(docs, l.document(probe))
		}
	}
	if i := slices.IndexFunc(docs, func(d Document) bool { return d.Listed && d.Document.Kind == derive.Catalog }); i > 0 {
		docs = slices.Concat(docs[i:i+1], docs[:i], docs[i+1:])
	}
	return docs
}

func (l *probeList) document(probe Probe) Document {
	found := l.stateOf(probe).Document
	d := Document{Probe: probe, Document: found.Document, Remote: found.Remote}
	if tools, ok := l.tools[probe]; ok {
		d.ToolsFrom = &tools
	}
	if prefix := prefixOf(l.prefixes, probe.Path); prefix.Stripped {
		d.Stripped = prefix.Path
	}
	return d
}

// isListed decides whether a document gets an entry. A duplicate of an earlier document
// gets none. Neither does a document whose kind is already listed under the same prefix,
// and second is true in that case.
func (l *probeList) isListed(d Document, earlier Documents) (listed, second bool) {
	kind := d.Document.Kind
	for _, other := range earlier {
		switch {
		case !other.Listed || other.Document.Kind != kind:
		case d.Document.Fingerprint != "" && d.Document.Fingerprint == other.Document.Fingerprint,
			kind == derive.MCP && l.endpointOf(d) != "" && l.endpointOf(d) == l.endpointOf(other):
			return false, false
		case kind != derive.Skill && prefixOf(l.prefixes, other.Path) == prefixOf(l.prefixes, d.Path):
			second = true
		}
	}
	return !second, second
}

// endpointOf returns the path of an MCP server's endpoint, or "" if that is not on this
// site.
func (l *probeList) endpointOf(d Document) string {
	if d.Live {
		return strings.TrimSuffix(d.Path, "/")
	}
	return strings.TrimSuffix(l.firstOwnEndpoint(d.Document), "/")
}

// mayTakeDefaultName reports whether an earlier candidate, whose result is not known yet,
// could turn out to be the first document of d's kind.
func (l *probeList) mayTakeDefaultName(c candidate, d Document, failing []Probe) bool {
	state := l.stateOf(c.Probe)
	return !state.Answered && (state.Outcome == "" || slices.Contains(failing, c.Probe)) &&
		(c.kind == "" || c.kind == d.Document.Kind) && prefixOf(l.prefixes, c.Path) != prefixOf(l.prefixes, d.Path)
}

// entryName returns the name of a document's entry. It returns "" for the first document
// of a kind, whose entry has the default name, such as "openapi". Later ones are named
// after their prefix, such as "openapi-billing".
//
// A document that may not be the first also gets the longer name, and keeps it in later
// scans. That way, neither a failed probe nor the order in which probes finish can rename
// an entry.
func (l *probeList) entryName(d Document, earlier Documents, mayNotBeFirst bool) string {
	kind, prefix := d.Document.Kind, prefixOf(l.prefixes, d.Path)
	if kind != derive.MCP && kind != derive.A2A && kind != derive.OpenAPI {
		// Skills and catalog entries have names of their own.
		return ""
	}
	needsSuffix := mayNotBeFirst && prefix.Path != "" && !l.isConfigured(d.Path)
	for _, before := range l.previous {
		if before.Listed && before.Document.Kind == kind && prefixOf(l.prefixes, before.Path) == prefix {
			needsSuffix = before.Name != ""
		}
	}
	if !needsSuffix && !slices.ContainsFunc(earlier, func(e Document) bool { return e.Listed && e.Document.Kind == kind && e.Name == "" }) {
		return ""
	}
	name := string(kind) + "-" + cmp.Or(manifest.Name(prefix.Path), "root")
	// Different prefixes, such as /a/b and /a-b, can give the same name.
	for slices.ContainsFunc(earlier, func(e Document) bool { return e.Name == name }) {
		name += "_"
	}
	return name
}
