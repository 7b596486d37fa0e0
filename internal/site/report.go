package site

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/source"
	"github.com/caddyard/caddy-ard/manifest"
)

// StateOff is the state of a site that is left alone.
const StateOff = "off"

// Report is what an operator is told of a site.
type Report struct {
	Host      string `json:"host"`
	Origin    string `json:"origin"`
	Publisher string `json:"publisher"`
	// State is serving, alias, off or unavailable.
	State    string            `json:"state"`
	AliasOf  string            `json:"alias_of,omitempty"`
	ETag     string            `json:"etag,omitempty"`
	Manifest json.RawMessage   `json:"manifest,omitempty"`
	Sources  []SourceReport    `json:"sources"`
	Findings manifest.Findings `json:"findings"`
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

// LastOrigin returns the origin under which a host was last asked for.
func (b *Block) LastOrigin(host string) (Origin, bool) {
	s, ok := b.cached(host)
	if !ok {
		return Origin{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rendered == nil {
		return Origin{}, false
	}
	return Origin{Host: host, Port: s.rendered.port, HTTPS: s.rendered.https}, true
}

// Report looks at a site as a manifest request would. Findings are worked out
// again, since keeping them would double the size of a site.
func (b *Block) Report(r *http.Request, requested Origin) Report {
	l := b.newLookup(r, requested, true)
	l.readSources()
	res := l.resolve(true)
	identity := b.cfg.Identity.site(requested.Host, l.origin)
	report := Report{Host: requested.Host, Origin: identity.Origin, Publisher: identity.Publisher, State: StateOff, Findings: manifest.Findings{}}
	switch {
	case res.Rendered != nil:
		var body bytes.Buffer
		_, _ = res.Rendered.WriteTo(&body) // a buffer does not fail
		report.State, report.ETag, report.Manifest = "serving", res.Rendered.ETag, body.Bytes()
	case res.Alias != nil:
		report.State, report.AliasOf = "alias", res.Alias.Host
	case res.Unavailable:
		report.State = "unavailable"
	}

	if len(b.cfg.Inline.Entries) > 0 {
		report.Sources = append(report.Sources, SourceReport{Source: "entry", State: "ok"})
	}
	for _, f := range filesOf(b.manifests) {
		report.add(sourceReport("file", f.path, f.Status), f.faults())
	}
	for _, f := range filesOf(b.dataFiles) {
		report.add(sourceReport("data_file", f.path, f.Status), f.faults())
	}
	if b.tenants != nil {
		report.add(sourceReport("tenant", b.env.Tenant.Name, l.tenant), tenantFindings(l.tenant.Err))
	}
	if b.apps != nil {
		app := sourceReport("app", "", l.app)
		app.Paths = discover.Summarize(l.app.Version).Reports
		report.add(app, nil)
	}
	if l.switchedOn() {
		a := b.assemble(&l.inputs)
		report.Findings = append(report.Findings, slices.Concat(a.ofOperator, a.ofTenant, a.ofApp)...)
	}
	return report
}

func (r *Report) add(source SourceReport, findings manifest.Findings) {
	r.Sources, r.Findings = append(r.Sources, source), append(r.Findings, findings...)
}

func sourceReport[T any](kind, name string, status source.Status[T]) SourceReport {
	report := SourceReport{Source: kind, Name: name, State: "unread"}
	switch {
	case status.Copy != nil && status.Err != nil:
		report.State = "stale"
	case status.Copy != nil:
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
