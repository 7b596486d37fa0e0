package site

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/publish/discover"
	"github.com/caddyard/caddy-ard/manifest"
)

// appCopy is the decoded result of scanning an app. The documents come from the source's
// copy, and the summary from its progress.
type appCopy struct {
	documents discover.Documents
	discover.Summary
}

func (in *inputs) decodeApp() appCopy {
	app := appCopy{Summary: discover.Summarize(in.app.Progress)}
	if in.app.HasCopy() {
		app.documents, _ = discover.DecodeDocuments(in.app.Copy.Bytes()) // It was checked when it was read.
	}
	return app
}

// discovered returns the valid entries of each document that discover lists.
// earlier holds the sources that take precedence over them.
func (b *Block) discovered(app appCopy, site manifest.Site, earlier []*manifest.Manifest) (listed []*manifest.Manifest, findings manifest.Findings) {
	taken := addresses{}
	for _, m := range earlier {
		taken.add(m)
	}
	for i := range app.documents {
		found := &app.documents[i]
		if found.Second {
			findings = append(findings, secondDocument(found))
		}
		if !found.Listed {
			continue
		}
		doc := app.documents.For(found, site)
		m, leftOut := b.filterEntries(doc, found.Remote, site, taken)
		valid, checked := m.Check(site, manifest.Untrusted)
		if len(m.Entries) > 0 || len(leftOut) == 0 {
			findings = slices.Concat(findings, doc.Findings, withCaddyfileFixes(doc, found.Path, checked, site))
		}
		listed, findings = append(listed, valid), append(findings, leftOut...)
		taken.add(valid)
	}
	return listed, findings
}

// addresses maps the URL of a document, or the endpointKey of an MCP server, to the
// identifier of the entry that lists it.
type addresses map[string]string

func (as addresses) add(m *manifest.Manifest) {
	if m == nil {
		return
	}
	for _, e := range m.Entries {
		if e.URL != "" {
			as[e.URL] = e.Identifier
		}
		if e.Type == manifest.TypeMCP {
			for _, remote := range gjson.GetBytes(e.Data, "remotes.#.url").Array() {
				as[endpointKey(remote.Str)] = e.Identifier
			}
		}
	}
}

// endpointKey identifies an MCP server by its URL. It leaves out the scheme and the port,
// which depend on the request.
func endpointKey(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return ""
	}
	return "mcp " + u.Hostname() + strings.TrimSuffix(u.Path, "/")
}

// filterEntries completes a document's entries, and leaves out those that are
// excluded or listed already.
func (b *Block) filterEntries(doc *derive.Document, remote *derive.Remote, site manifest.Site, taken addresses) (*manifest.Manifest, manifest.Findings) {
	all := doc.Manifest.Complete(site)
	m := &manifest.Manifest{File: all.File, Host: all.Host}
	var notes manifest.Findings
	endpoints := doc.Endpoints
	if remote != nil {
		endpoints = []string{remote.Path}
	}
	for i, e := range all.Entries {
		other := taken[e.URL]
		for _, endpoint := range endpoints {
			if strings.HasPrefix(endpoint, "/") {
				endpoint = site.Origin + endpoint
			}
			if other == "" && doc.Kind == derive.MCP {
				other = taken[endpointKey(endpoint)]
			}
		}
		note := manifest.Finding{Severity: manifest.Note, Place: all.Place(i, "")}
		switch path, onSite := strings.CutPrefix(e.URL, site.Origin+"/"); {
		case b.env.Exclude.Name(strings.TrimPrefix(e.Identifier, "urn:air:"+site.Publisher+":")), b.env.Exclude.Name(e.Identifier),
			onSite && b.env.Exclude.Path("/"+path):
			note.Code, note.Message, note.Fix = codeExcluded, "the entry is left out by exclude", "change exclude to list it"
		case other != "":
			note.Code, note.Message = codeReplaced, fmt.Sprintf("the entry %q has the same address, and replaces this one", other)
			note.Fix = "none is needed if that is meant; give that entry a from line to take this one's text"
		default:
			m.Entries = append(m.Entries, e)
			continue
		}
		notes = append(notes, note)
	}
	return m, withoutLines(notes)
}

// withCaddyfileFixes changes the fix of findings on a derived entry's queries. The app's document
// has no place for queries, so the fix shows the Caddyfile lines that add them.
func withCaddyfileFixes(doc *derive.Document, path string, findings manifest.Findings, site manifest.Site) manifest.Findings {
	if doc.Kind == derive.Catalog {
		return findings
	}
	findings = withoutLines(findings)
	for i, f := range findings {
		at := slices.IndexFunc(doc.Manifest.Entries, func(e manifest.Entry) bool { return e.Identifier == f.Entry })
		if f.Member != "representativeQueries" || at < 0 {
			continue
		}
		e, source := doc.Manifest.Entries[at], "from "+path
		if doc.Kind == derive.Skills {
			source = fmt.Sprintf("display_name %q\n\ttype %s\n\turl %s", e.DisplayName, e.Type, e.URL)
			if own := strings.TrimPrefix(e.URL, site.Origin); strings.HasPrefix(own, "/") && e.Type == manifest.TypeSkill {
				source = "from " + own
			}
		}
		findings[i].Fix = fmt.Sprintf("add this to the ard block:\nentry %s {\n\t%s\n\tquery \"<a request, as a user would word it>\"\n\tquery \"<another>\"\n}", e.Identifier, source)
	}
	return findings
}

// secondDocument is the finding on a document whose kind has already been found under the
// same path prefix.
func secondDocument(found *discover.Document) manifest.Finding {
	return manifest.Finding{
		Code: codeSecondDocument, Severity: manifest.Warning, Place: manifest.Place{File: found.Path},
		Message: fmt.Sprintf("discover lists one %s document under each path prefix, and an earlier path has it", found.Document.Kind),
		Fix:     "give this one an entry of its own, with the line: from " + found.Path,
	}
}
