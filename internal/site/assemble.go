package site

import (
	"hash/maphash"
	"slices"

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

// assembly is a manifest, and the findings on it by who has to act on them.
type assembly struct {
	entries          []manifest.Entry
	body, linkedData []byte
	// sources holds the valid entries of each source, with the app's documents last.
	sources []*manifest.Manifest
	fromApp int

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
		m, _, repairs := parseTenant(in.tenant.Copy.Bytes(), in.host)
		a.ofTenant = slices.Concat(repairs, add(m, manifest.Untrusted))
	}
	discovered, ofDocuments := b.discovered(app, site, sources)
	a.fromApp = len(discovered)
	sources, a.ofApp = append(sources, discovered...), slices.Concat(a.ofApp, b.scanFindings(app, site), ofDocuments)

	merged, shadowed := manifest.Merge(sources...)
	a.sources = sources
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
