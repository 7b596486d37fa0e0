package discover

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
)

// Document is a document that a probe has found, and how it is published.
type Document struct {
	Probe
	// Listed is set if discover publishes the document.
	Listed bool `json:"listed,omitempty"`
	// Second is set if it is not published because an earlier document of the same
	// kind is under the same prefix.
	Second bool `json:"second,omitempty"`
	// Name, if set, replaces the entry's default name.
	Name string `json:"name,omitempty"`
	// Linked is set if the document was found through a link.
	Linked bool `json:"linked,omitempty"`
	// Stripped is the prefix that Caddy removes from the path before the app sees it, if
	// any.
	Stripped string `json:"stripped,omitempty"`
	// ToolsFrom is set for an MCP server card whose tools come from another probe.
	ToolsFrom *Probe `json:"tools_from,omitempty"`
	// Remote is set for an MCP server that was found by connecting to it.
	Remote   *derive.Remote   `json:"remote,omitempty"`
	Document *derive.Document `json:"document"`
}

// Documents holds an app's documents, in order of precedence. Its JSON is saved on disk,
// so every later release must be able to read it.
type Documents []Document

// Encode returns the documents as JSON, which is the form in which they are cached and
// saved.
func (ds Documents) Encode() []byte {
	// This cannot fail, because the values are strings and valid JSON.
	encoded, _ := json.Marshal(ds)
	return encoded
}

// DecodeDocuments reverses Encode. Empty input gives no documents.
func DecodeDocuments(encoded []byte) (ds Documents, err error) {
	if len(encoded) > 0 {
		err = json.Unmarshal(encoded, &ds)
	}
	return slices.DeleteFunc(ds, func(d Document) bool { return d.Document == nil }), err
}

func (ds Documents) find(probe Probe) *Document {
	if i := slices.IndexFunc(ds, func(d Document) bool { return d.Probe == probe }); i >= 0 {
		return &ds[i]
	}
	return nil
}

// At returns the document or the MCP server at a path, or nil.
func (ds Documents) At(path string) *Document {
	return cmp.Or(ds.find(Probe{Path: path}), ds.find(Probe{Path: path, Live: true}))
}

// For returns d as it is published on a site. It gives the entry its name, adds the tools
// to an MCP server card, and makes a card for an MCP server that has none. It also adds
// the findings on the document's endpoints.
func (ds Documents) For(d *Document, site manifest.Site) *derive.Document {
	doc := *d.Document
	doc.Findings = slices.Concat(doc.Findings, doc.CheckEndpoints(site, d.Stripped))
	if doc.Self == nil || doc.Kind == derive.Catalog {
		return &doc
	}
	e := *doc.Self
	e.Identifier = cmp.Or(d.Name, e.Identifier)
	if d.ToolsFrom != nil && ds.find(*d.ToolsFrom) != nil {
		tools := ds.find(*d.ToolsFrom).Document.Self
		e.Capabilities, e.Queries = tools.Capabilities, tools.Queries
	}
	if d.Remote != nil {
		e.Data = d.Remote.Card(e, site)
		e.URL = ""
	}
	doc.Manifest = &manifest.Manifest{File: d.Path, Entries: []manifest.Entry{e}}
	doc.Self = &doc.Manifest.Entries[0]
	return &doc
}
