package discover

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
)

// documents says what becomes of each document that was found. Those to list come
// first, and the app's own manifest before all.
func (w *walk) documents() Documents {
	var docs Documents
	failing := w.failing()
	for i, c := range w.candidates {
		if w.known(c.Probe).Document == nil || docs.find(c.Probe) != nil {
			continue
		}
		d := w.document(c.Probe)
		d.Linked = c.linked
		if d.Listed, d.Second = w.isListed(d, docs); d.Listed {
			d.Name = w.name(d, docs, slices.ContainsFunc(w.candidates[:i], func(earlier candidate) bool { return w.mayYetPrecede(earlier, d, failing) }))
		}
		docs = append(docs, d)
	}
	for _, probe := range w.probes {
		if w.known(probe).Document != nil && docs.find(probe) == nil {
			docs = append(docs, w.document(probe))
		}
	}
	if i := slices.IndexFunc(docs, func(d Document) bool { return d.Listed && d.Document.Kind == derive.Catalog }); i > 0 {
		docs = slices.Concat(docs[i:i+1], docs[:i], docs[i+1:])
	}
	return docs
}

func (w *walk) document(probe Probe) Document {
	found := w.known(probe).Document
	d := Document{Probe: probe, Document: found.Document, Remote: found.Remote}
	if tools, ok := w.tools[probe]; ok {
		d.ToolsFrom = &tools
	}
	if prefix := prefixOf(w.prefixes, probe.Path); prefix.Stripped {
		d.Stripped = prefix.Path
	}
	return d
}

// isListed reports whether a document gets an entry, or is a second one of its
// kind under its prefix. A copy of an earlier document is neither.
func (w *walk) isListed(d Document, earlier Documents) (listed, second bool) {
	kind := d.Document.Kind
	for _, other := range earlier {
		switch {
		case !other.Listed || other.Document.Kind != kind:
		case d.Document.Fingerprint != "" && d.Document.Fingerprint == other.Document.Fingerprint,
			kind == derive.MCP && w.endpointOf(d) != "" && w.endpointOf(d) == w.endpointOf(other):
			return false, false
		case kind != derive.Skill && prefixOf(w.prefixes, other.Path) == prefixOf(w.prefixes, d.Path):
			second = true
		}
	}
	return !second, second
}

// endpointOf returns the path of an MCP server on this site, or nothing.
func (w *walk) endpointOf(d Document) string {
	if d.Live {
		return strings.TrimSuffix(d.Path, "/")
	}
	for _, endpoint := range w.ownEndpoints(d.Document) {
		return strings.TrimSuffix(endpoint.Path, "/")
	}
	return ""
}

// mayYetPrecede reports whether a candidate that has not answered could take the
// plain name from d.
func (w *walk) mayYetPrecede(c candidate, d Document, failing []Probe) bool {
	read := w.known(c.Probe)
	return !read.Answered && (read.Outcome == "" || slices.Contains(failing, c.Probe)) &&
		(c.kind == "" || c.kind == d.Document.Kind) && prefixOf(w.prefixes, c.Path) != prefixOf(w.prefixes, d.Path)
}

// name returns nothing for the first document of a kind, whose entry has the
// kind's name. A further one is named after its prefix. So is one that may turn
// out to be a further one, and it keeps that name. Neither a failed read nor the
// order in which reads end can thus rename an entry.
func (w *walk) name(d Document, earlier Documents, mayBeFurther bool) string {
	kind, prefix := d.Document.Kind, prefixOf(w.prefixes, d.Path)
	if kind != derive.MCP && kind != derive.A2A && kind != derive.OpenAPI {
		return "" // its entries have names of their own
	}
	further := mayBeFurther && prefix.Path != "" && !w.gives(d.Path)
	for _, before := range w.previous {
		if before.Listed && before.Document.Kind == kind && prefixOf(w.prefixes, before.Path) == prefix {
			further = before.Name != ""
		}
	}
	if !further && !slices.ContainsFunc(earlier, func(e Document) bool { return e.Listed && e.Document.Kind == kind && e.Name == "" }) {
		return ""
	}
	name := string(kind) + "-" + cmp.Or(manifest.Name(prefix.Path), "root")
	for slices.ContainsFunc(earlier, func(e Document) bool { return e.Name == name }) { // as for /a/b and /a-b
		name += "_"
	}
	return name
}
