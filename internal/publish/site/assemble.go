package site

import (
	"hash/maphash"
	"slices"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

var seed = maphash.MakeSeed()

// inputs is everything that a site's manifest depends on, apart from the configuration.
type inputs struct {
	host   string
	origin web.Origin
	files  fileSummary
	tenant source.Status[tenantDocument]
	app    source.Status[struct{}]
}

// sum returns a hash of all the copies. It is never zero.
func (in *inputs) sum() uint64 {
	return maphash.Comparable(seed, [...]uint64{in.files.sum, in.tenant.Copy.Sum(), in.app.Copy.Sum()}) | 1
}

// size returns the total length of the copies.
func (in *inputs) size() int { return in.files.size + in.tenant.Copy.Size() + in.app.Copy.Size() }

// assembly is a site's manifest, with the sources and the findings that led to it.
type assembly struct {
	entries          []manifest.Entry
	body, linkedData []byte
	// sources holds the valid entries of each source, in order of precedence.
	sources  []checkedSource
	findings findingsByOwner
}

// checkedSource is the valid part of one source's document.
type checkedSource struct {
	kind string
	*manifest.Manifest
}

// The kinds of source, as the admin API and the metrics name them.
const (
	kindEntry    = "entry"
	kindFile     = "file"
	kindDataFile = "data_file"
	kindTenant   = "tenant"
	kindApp      = "app"
)

// findingsByOwner sorts findings by who has to act on them, which decides how they are logged.
type findingsByOwner struct {
	operator, tenant, app manifest.Findings
}

// add appends findings to those of whoever owns the given kind of source.
func (f *findingsByOwner) add(kind string, findings ...manifest.Finding) {
	switch kind {
	case kindTenant:
		f.tenant = append(f.tenant, findings...)
	case kindApp:
		f.app = append(f.app, findings...)
	default:
		f.operator = append(f.operator, findings...)
	}
}

func (f *findingsByOwner) all() manifest.Findings { return slices.Concat(f.operator, f.tenant, f.app) }

// assemble checks each source's copy, and merges the valid entries into a manifest.
func (b *Block) assemble(in *inputs) assembly {
	var a assembly
	site := b.cfg.Identity.site(in.host, in.origin)
	b.checkSources(&a, in, site)
	merged := a.merge()

	var overall manifest.Findings
	a.body = merged.Encode(in.origin.Host)
	if len(a.body) > manifest.MaxBytes || len(merged.Entries) > manifest.MaxEntries {
		merged, overall = merged.Fit(in.origin.Host)
		a.body = merged.Encode(in.origin.Host)
	}
	a.entries = merged.Entries
	overall = append(overall, manifest.CheckSize("", len(a.body))...)
	if b.cfg.LinkedData {
		var leftOut manifest.Findings
		a.linkedData, leftOut = linkedData(a.entries)
		overall = append(overall, leftOut...)
	}
	// The size of a tenant's manifest is the tenant's concern.
	if in.tenant.HasCopy() {
		a.findings.add(kindTenant, overall...)
	} else {
		a.findings.add(kindEntry, overall...)
	}

	if site.Publisher == manifest.LocalPublisher && b.cfg.Identity.Publisher != manifest.LocalPublisher && len(a.entries) > 0 {
		a.findings.add(kindEntry, manifest.Finding{
			Code: codeLocalPublisher, Severity: manifest.Warning,
			Message: in.origin.Host + " is not a domain, so identifiers name " + manifest.LocalPublisher,
			Fix:     "set publisher or origin before going public",
		})
	}
	return a
}

// checkSources fills in a.sources, and adds the findings on each of them.
func (b *Block) checkSources(a *assembly, in *inputs, site manifest.Site) {
	add := func(kind string, m *manifest.Manifest, repairs manifest.Findings, author manifest.Author) {
		valid, findings := m.Complete(site).Check(site, author)
		a.sources = append(a.sources, checkedSource{kind, valid})
		a.findings.add(kind, slices.Concat(repairs, findings)...)
	}
	app := in.decodeApp()
	// A saved copy may have been read before exclude was changed.
	for _, d := range app.documents {
		d.Document.Exclude(b.Exclusion(in.host, d.Path))
	}
	if inline := b.cfg.Inline; inline.Host != nil || len(inline.Entries) > 0 {
		valid, findings := inline.build(in.host, site, filesOf(b.dataFiles), app)
		a.findings.add(kindEntry, findings.operator...)
		a.findings.add(kindApp, findings.app...)
		a.sources = append(a.sources, checkedSource{kindEntry, valid})
	}
	for _, f := range filesOf(b.manifestFiles) {
		if f.HasCopy() {
			add(kindFile, f.Copy.Value.manifest, f.Copy.Value.repairs, manifest.Operator)
		}
	}
	if in.tenant.HasCopy() {
		m, _, repairs := parseTenant(in.tenant.Copy.Bytes(), in.host)
		add(kindTenant, m, repairs, manifest.Untrusted)
	}
	discovered, findings := b.discovered(app, site, a.manifests())
	for _, m := range discovered {
		a.sources = append(a.sources, checkedSource{kindApp, m})
	}
	a.findings.add(kindApp, slices.Concat(b.scanFindings(app, site), findings)...)
}

func (a *assembly) manifests() []*manifest.Manifest {
	manifests := make([]*manifest.Manifest, len(a.sources))
	for i, s := range a.sources {
		manifests[i] = s.Manifest
	}
	return manifests
}

// merge joins the sources. The finding on a shadowed entry goes to that entry's owner.
func (a *assembly) merge() *manifest.Manifest {
	merged, shadowed := manifest.Merge(a.manifests()...)
	for _, f := range shadowed {
		if at := slices.IndexFunc(a.sources, func(s checkedSource) bool { return s.Manifest != nil && s.File == f.File }); at >= 0 {
			a.findings.add(a.sources[at].kind, f)
		}
	}
	return merged
}
