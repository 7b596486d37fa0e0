package site

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/manifest"
)

// inputs is everything that an edition depends on.
type inputs struct {
	host   string
	origin Origin
	site   manifest.Site
	base   *base
	tenant []byte // compressed
	survey *discover.Survey

	generation uint16
	heavy      bool
}

// take adds a site's own documents. s.mu must be held.
func (in *inputs) take(s *site) {
	in.tenant, in.heavy, in.generation = s.tenant.packed, s.tenant.heavy, s.generation
	if s.app != nil {
		in.survey = s.app.survey
		in.heavy = in.heavy || slices.ContainsFunc(in.survey.Documents(), func(r discover.Result) bool { return r.Weight() > 2*heavy })
	}
}

// assembly is a manifest, and the findings on it by who has to act on them.
type assembly struct {
	entries          []manifest.Entry
	body, linkedData []byte

	ofOperator, ofTenant, ofApp manifest.Findings
}

// assemble takes each source through the rules, and merges them by precedence.
func (b *Block) assemble(in inputs) assembly {
	in.site = b.cfg.Identity.site(in.host, in.origin)
	var a assembly
	var sources []*manifest.Manifest
	add := func(m *manifest.Manifest, author manifest.Author) manifest.Findings {
		valid, findings := m.Complete(in.site).Check(in.site, author)
		sources = append(sources, valid)
		return findings
	}

	if w := b.cfg.Written; w.Host != "" || len(w.Entries) > 0 {
		var valid *manifest.Manifest
		valid, a.ofOperator, a.ofApp = w.build(&in)
		sources = append(sources, valid)
	}
	for _, f := range in.base.manifests {
		if f.manifest != nil {
			a.ofOperator = slices.Concat(a.ofOperator, f.repairs, add(f.manifest, manifest.Operator))
		}
	}
	operatorFiles := len(sources)
	if in.tenant != nil {
		m, repairs := manifest.Parse(tenantName, decompress(in.tenant))
		a.ofTenant = slices.Concat(repairs, add(m, manifest.Untrusted))
	}
	if in.survey != nil {
		for _, doc := range in.survey.Found {
			listed, _ := manifest.Merge(sources...)
			findings := add(unlisted(doc.Manifest, listed, in.site), manifest.Untrusted)
			a.ofApp = slices.Concat(a.ofApp, doc.Findings, withRecipes(doc, findings, in.site))
		}
		a.ofApp = append(a.ofApp, surplus(in.survey)...)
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
	a.entries, a.body = merged.Entries, merged.Encode(in.origin.Host)

	whole := manifest.CheckSize("", len(a.body))
	if b.cfg.LinkedData {
		var leftOut manifest.Findings
		a.linkedData, leftOut = linkedData(a.entries)
		whole = append(whole, leftOut...)
	}
	if in.tenant != nil {
		a.ofTenant = append(a.ofTenant, whole...)
	} else {
		a.ofOperator = append(a.ofOperator, whole...)
	}
	if in.site.Publisher == manifest.LocalPublisher && b.cfg.Identity.Publisher != manifest.LocalPublisher && len(a.entries) > 0 {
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

func surplus(survey *discover.Survey) manifest.Findings {
	var findings manifest.Findings
	for _, path := range survey.Surplus {
		findings = append(findings, manifest.Finding{
			Code: codeSecondDocument, Severity: manifest.Warning, Place: manifest.Place{File: path},
			Message: fmt.Sprintf("discover lists one %s document, and an earlier path has it", survey.Result(path).Kind),
			Fix:     "give this one an entry of its own, with the line: from " + path,
		})
	}
	return findings
}
