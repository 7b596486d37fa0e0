package crawl

import (
	"bytes"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// fetchHomePage fetches and reads a home page.
func (cr *crawl) fetchHomePage(ctx context.Context, address string) (record.Document, error) {
	return cr.fetchDocument(ctx, request{address: address, accept: "text/html, */*;q=0.8", limit: web.MaxPageBytes, truncate: true}, func(resp response, doc *record.Document) error {
		cr.readPage(resp, doc)
		return nil
	})
}

// readPage reads a page's links to manifests, and its JSON-LD entries.
func (cr *crawl) readPage(resp response, doc *record.Document) {
	links := appendLinks(nil, resp.url, web.Links(resp.header["Link"], manifest.Rel))
	if web.IsHTML(resp.header["Content-Type"]) {
		page := web.ReadPage(resp.body[:min(len(resp.body), web.MaxPageBytes)], resp.url)
		if len(page.Base.String()) > maxURL {
			page.Base = resp.url
		}
		links = appendLinks(links, page.Base, page.Links)
		linked := linkedEntries(page.LinkedData...)
		if m, repairs := manifest.Parse(doc.URL, linked); m == nil {
			doc.Findings = repairs
		} else if len(m.Entries) > 0 {
			cr.addEntries(doc, map[string]*manifest.Manifest{}, m, repairs, page.Base, 0, 0)
			doc.Size = len(linked)
		}
	}
	// This drops the catalogs that addEntries has linked to.
	doc.Page, doc.Links = true, links
}

// appendLinks adds the references to manifests that links does not have yet, up to maxPlaces.
func appendLinks(links []record.Link, base *url.URL, refs []string) []record.Link {
	for _, ref := range refs {
		u, err := base.Parse(ref)
		if err != nil {
			continue
		}
		if link := (record.Link{URL: u.String()}); len(link.URL) <= maxURL && len(links) < maxPlaces && !slices.Contains(links, link) {
			links = append(links, link)
		}
	}
	return links
}

// linkedEntries returns a manifest that holds the entries of JSON-LD documents. An entry is
// at the top of a document, or in a @graph there.
func linkedEntries(documents ...string) []byte {
	var entries []byte
	add := func(node gjson.Result, graphContext []gjson.Result) {
		// Each entry repeats the graph's context, so stop at a size that Parse refuses anyway.
		if len(entries) <= manifest.MaxBytes && strings.HasPrefix(node.Get("identifier").Str, "urn:air:") {
			entries = append(append(entries, withContext(node, graphContext)...), ',')
		}
	}
	for _, document := range documents {
		root, _ := jsondoc.Parse([]byte(document), manifest.MaxDepth-2)
		for _, top := range root.Array() {
			add(top, nil)
			members := top.Map()
			graphContext := members["@context"].Array()
			for _, node := range members["@graph"].Array() {
				add(node, graphContext)
			}
		}
	}
	return slices.Concat([]byte(`{"entries":[`), bytes.TrimSuffix(entries, []byte(",")), []byte("]}"))
}

// withContext returns a node of a graph, with the graph's context ahead of its own.
func withContext(node gjson.Result, graphContext []gjson.Result) string {
	if len(graphContext) == 0 {
		return node.Raw
	}
	contexts := slices.Clone(graphContext)
	var members, raw []string
	node.ForEach(func(name, value gjson.Result) bool {
		if name.Str == "@context" {
			contexts = append(contexts, value.Array()...)
		} else {
			members = append(members, name.Raw+":"+value.Raw)
		}
		return true
	})
	for _, c := range contexts {
		raw = append(raw, c.Raw)
	}
	return `{"@context":[` + strings.Join(raw, ",") + "]," + strings.Join(members, ",") + "}"
}
