package site

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/caddyard/caddy-ard/internal/publish/discover"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// State says how a host answers a request for its manifest.
type State string

// The states. Only a Summary can be Unread.
const (
	Serving     State = "serving"
	Alias       State = "alias"
	Off         State = "off"
	Unavailable State = "unavailable"
	Unread      State = "unread"
)

// States holds every State, in the order in which they are shown.
var States = []State{Serving, Alias, Off, Unavailable, Unread}

func stateOf(r respond.Resolution) State {
	switch {
	case r.HasEntries:
		return Serving
	case r.Alias != nil:
		return Alias
	case r.Unavailable:
		return Unavailable
	}
	return Off
}

// Report is the admin API's description of one site.
type Report struct {
	Host         string            `json:"host"`
	Origin       string            `json:"origin"`
	Publisher    string            `json:"publisher"`
	State        State             `json:"state"`
	AliasOf      string            `json:"alias_of,omitempty"`
	ETag         string            `json:"etag,omitempty"`
	Manifest     json.RawMessage   `json:"manifest,omitempty"`
	EntrySources []EntrySource     `json:"entry_sources,omitempty"`
	Sources      []SourceReport    `json:"sources"`
	Findings     manifest.Findings `json:"findings"`
	// Announcements has an item for each registry of the announce option.
	Announcements []Announcement `json:"announcements,omitempty"`
}

// EntrySource says where an entry comes from.
type EntrySource struct {
	Identifier string `json:"identifier"`
	// Source is entry, file, tenant or app, and Name the path of the file or document.
	Source string `json:"source"`
	Name   string `json:"name,omitempty"`
}

// SourceReport is the state of one source.
type SourceReport struct {
	// Source is entry, file, data_file, tenant or app.
	Source string `json:"source"`
	Name   string `json:"name,omitempty"`
	// State is ok, absent, unread, failed, or stale for a failure with a good copy.
	State      string            `json:"state"`
	AgeSeconds *int64            `json:"age_seconds,omitempty"`
	Paths      []discover.Report `json:"paths,omitempty"`
}

// LastOrigin returns the origin under which a host's manifest was last requested. It
// reports false if no manifest is cached.
func (b *Block) LastOrigin(host string) (web.Origin, bool) {
	if s := b.cachedSite(host); s != nil {
		if m, ok := s.latestManifest(); ok {
			return web.Origin{Host: host, Port: m.port, HTTPS: m.https}, true
		}
	}
	return web.Origin{}, false
}

// Report describes a site, after reading its sources as a manifest request would. The
// findings are computed anew, since caching them would double the size of a site.
func (b *Block) Report(r *http.Request, requested web.Origin) Report {
	l := b.newLookup(r.Context(), requested, true)
	l.readSources(r)
	res := l.resolve(true)
	identity := b.Site(requested)
	report := Report{
		Host: requested.Host, Origin: identity.Origin, Publisher: identity.Publisher, State: stateOf(res),
		Sources: l.sources(), Findings: append(manifest.Findings{}, l.sourceFindings()...),
	}
	if res.Rendered != nil {
		report.ETag, report.Manifest = res.Rendered.ETag, res.Rendered.Bytes()
	}
	if res.Alias != nil {
		report.AliasOf = res.Alias.Host
		_, _, notes := parseTenant(l.tenant.Copy.Bytes(), l.host)
		report.Findings = append(report.Findings, notes...)
	}
	if l.enabled() {
		a := b.assemble(&l.inputs)
		report.EntrySources = a.entrySources()
		report.Findings = append(report.Findings, a.findings.all()...)
	}
	return report
}

// ReadAll reads a host's sources, and unlike a request waits however long that takes.
func (b *Block) ReadAll(r *http.Request, requested web.Origin) {
	l := b.newLookup(r.Context(), requested, true)
	listener := b.listenerOf(r)
	s := b.site(l.host, listener)
	if b.tenants != nil {
		l.tenant = b.tenants.Read(r.Context(), &s.tenant, b.tenantJob(l.host, s, l.origin))
	}
	// A slow document, and an app that fails on unknown paths, need a second try.
	for try := 0; try < 2 && l.readsApp() && l.enabled() && !l.app.Complete; try++ {
		job := b.appJob(l.host, s, l.origin, r)
		job.Named = true // The operator has asked for this host.
		l.app = b.appsOn(listener).Read(r.Context(), s.app, job)
	}
}

func (a *assembly) entrySources() []EntrySource {
	byIdentifier := map[string]EntrySource{}
	for _, m := range slices.Backward(a.sources) { // so that the first source wins
		if m.Manifest == nil {
			continue
		}
		from := EntrySource{Source: m.kind}
		if m.kind == kindFile || m.kind == kindApp {
			from.Name = m.File
		}
		for _, e := range m.Entries {
			from.Identifier = e.Identifier
			byIdentifier[e.Identifier] = from
		}
	}
	var sources []EntrySource
	for _, e := range a.entries {
		sources = append(sources, byIdentifier[e.Identifier])
	}
	return sources
}

func (l *lookup) sources() (sources []SourceReport) {
	b := l.block
	if len(b.cfg.Inline.Entries) > 0 {
		sources = append(sources, SourceReport{Source: kindEntry, State: "ok"})
	}
	for _, f := range filesOf(b.manifestFiles) {
		sources = append(sources, sourceReport(kindFile, f.path, f.Status))
	}
	for _, f := range filesOf(b.dataFiles) {
		sources = append(sources, sourceReport(kindDataFile, f.path, f.Status))
	}
	if b.tenants != nil {
		sources = append(sources, sourceReport(kindTenant, b.env.Tenant.Name, l.tenant))
	}
	if b.apps != nil {
		app := sourceReport(kindApp, "", l.app)
		app.Paths = discover.Summarize(l.app.Progress).Reports
		sources = append(sources, app)
	}
	return sources
}

// sourceFindings says why a source has no copy or an outdated one. These findings are
// not part of an assembly, because the log reports failed reads separately.
func (l *lookup) sourceFindings() manifest.Findings {
	b := l.block
	findings := b.emptyPatterns()
	for _, f := range b.allFiles() {
		findings = append(findings, f.readErrors()...)
	}
	return slices.Concat(findings, tenantFindings(l.tenant.Err), l.appFindings())
}

func sourceReport[T any](kind, name string, status source.Status[T]) SourceReport {
	report := SourceReport{Source: kind, Name: name, State: "unread"}
	switch {
	case isStale(status):
		report.State = "stale"
	case status.HasCopy():
		report.State = "ok"
	case status.Err != nil:
		report.State = "failed"
	case status.Complete:
		report.State = "absent"
	}
	if age, ok := status.Age(); ok {
		report.AgeSeconds = new(int64(age.Seconds()))
	}
	return report
}
