package site

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/source"
	"github.com/caddyard/caddy-ard/manifest"
)

// inputs is everything that a rendered manifest depends on.
type inputs struct {
	host   string
	origin Origin
	files  fileSummary
	tenant source.Status[tenantDocument]
	app    source.Status[struct{}]
}

// sum identifies the copies.
func (in *inputs) sum() uint64 {
	return maphash.Comparable(seed, [...]uint64{in.files.sum, in.tenant.Sum(), in.app.Sum()})
}

func (in *inputs) size() int { return in.files.size + in.tenant.Size() + in.app.Size() }

// appCopy is an app's copy and version, decoded.
type appCopy struct {
	documents discover.Documents
	reports   []discover.Report
}

func (in *inputs) decodeApp() appCopy {
	app := appCopy{reports: discover.Reports(in.app.Version)}
	if in.app.Copy != nil {
		app.documents, _ = discover.DecodeDocuments(in.app.Copy.Bytes()) // as it did when it was read
	}
	return app
}

// assembly is a manifest, and the findings on it by who has to act on them.
type assembly struct {
	entries          []manifest.Entry
	body, linkedData []byte

	ofOperator, ofTenant, ofApp manifest.Findings
}

// assemble takes each source through the rules, and merges them by precedence.
func (b *Block) assemble(in *inputs) assembly {
	site, app := b.cfg.Identity.site(in.host, in.origin), in.decodeApp()
	var a assembly
	var sources []*manifest.Manifest
	add := func(m *manifest.Manifest, author manifest.Author) manifest.Findings {
		valid, findings := m.Complete(site).Check(site, author)
		sources = append(sources, valid)
		return findings
	}

	if inline := b.cfg.Inline; inline.Host != "" || len(inline.Entries) > 0 {
		var valid *manifest.Manifest
		valid, a.ofOperator, a.ofApp = inline.build(in.host, site, filesOf(b.dataFiles), app)
		sources = append(sources, valid)
	}
	for _, f := range filesOf(b.manifests) {
		if f.Copy != nil {
			a.ofOperator = slices.Concat(a.ofOperator, f.Copy.Value.repairs, add(f.Copy.Value.manifest, manifest.Operator))
		}
	}
	operatorFiles := len(sources)
	if in.tenant.Copy != nil {
		m, repairs := manifest.Parse(tenantName, in.tenant.Copy.Bytes())
		a.ofTenant = slices.Concat(repairs, add(m, manifest.Untrusted))
	}
	for _, found := range app.documents {
		switch doc := found.Document; {
		case found.Listed:
			listed, _ := manifest.Merge(sources...)
			findings := add(unlisted(doc.Manifest, listed, site), manifest.Untrusted)
			a.ofApp = slices.Concat(a.ofApp, doc.Findings, withRecipes(doc, findings, site))
		case found.Second:
			a.ofApp = append(a.ofApp, secondDocument(found))
		}
	}

	merged, shadowed := manifest.Merge(sources...)
	for _, f := range shadowed {
		switch {
		case f.File == tenantName:
			a.ofTenant = append(a.ofTenant, f)
		case slices.ContainsFunc(sources[:operatorFiles], func(m *manifest.Manifest) bool { return m != nil && m.File == f.File }):
			a.ofOperator = append(a.ofOperator, f)
		default:
			a.ofApp = append(a.ofApp, f)
		}
	}
	var whole manifest.Findings
	if a.body = merged.Encode(in.origin.Host); len(a.body) > manifest.MaxBytes || len(merged.Entries) > manifest.MaxEntries {
		merged, whole = merged.Fit(in.origin.Host)
		a.body = merged.Encode(in.origin.Host)
	}
	a.entries = merged.Entries

	whole = append(whole, manifest.CheckSize("", len(a.body))...)
	if b.cfg.LinkedData {
		var leftOut manifest.Findings
		a.linkedData, leftOut = linkedData(a.entries)
		whole = append(whole, leftOut...)
	}
	if in.tenant.Copy != nil {
		a.ofTenant = append(a.ofTenant, whole...)
	} else {
		a.ofOperator = append(a.ofOperator, whole...)
	}
	if site.Publisher == manifest.LocalPublisher && b.cfg.Identity.Publisher != manifest.LocalPublisher && len(a.entries) > 0 {
		a.ofOperator = append(a.ofOperator, manifest.Finding{
			Code: codeLocalPublisher, Severity: manifest.Warning,
			Message: in.origin.Host + " is not a domain, so identifiers name " + manifest.LocalPublisher,
			Fix:     "set publisher or origin before going public",
		})
	}
	return a
}

// unlisted returns the entries of m whose URL is not listed already.
func unlisted(m, listed *manifest.Manifest, site manifest.Site) *manifest.Manifest {
	urls := map[string]bool{}
	for _, e := range listed.Entries {
		urls[e.URL] = e.URL != ""
	}
	m = m.Complete(site)
	m.Entries = slices.DeleteFunc(m.Entries, func(e manifest.Entry) bool { return urls[e.URL] })
	return m
}

// withRecipes replaces the advice on a derived entry's queries, which nobody can
// add to the document, with the lines that add them in the Caddyfile.
func withRecipes(doc *derive.Document, findings manifest.Findings, site manifest.Site) manifest.Findings {
	if doc.Kind == derive.Catalog {
		return findings
	}
	findings = withoutLines(findings)
	for i, f := range findings {
		at := slices.IndexFunc(doc.Manifest.Entries, func(e manifest.Entry) bool { return e.Identifier == f.Entry })
		if f.Member != "representativeQueries" || at < 0 {
			continue
		}
		e := doc.Manifest.Entries[at]
		source := fmt.Sprintf("display_name %q\n\ttype %s\n\turl %s", e.DisplayName, e.Type, e.URL)
		if path := strings.TrimPrefix(e.URL, site.Origin); strings.HasPrefix(path, "/") && (doc.Kind != derive.Skills || e.Type == manifest.TypeSkill) {
			source = "from " + path
		}
		findings[i].Fix = fmt.Sprintf("add this to the ard block:\nentry %s {\n\t%s\n\tquery \"<a request, as a user would word it>\"\n\tquery \"<another>\"\n}", e.Identifier, source)
	}
	return findings
}

func secondDocument(found discover.Document) manifest.Finding {
	return manifest.Finding{
		Code: codeSecondDocument, Severity: manifest.Warning, Place: manifest.Place{File: found.Path},
		Message: fmt.Sprintf("discover lists one %s document, and an earlier path has it", found.Document.Kind),
		Fix:     "give this one an entry of its own, with the line: from " + found.Path,
	}
}
