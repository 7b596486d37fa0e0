package site

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/caddyard/caddy-ard/internal/discover"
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
	Paths      []discover.Result `json:"paths,omitempty"`
}

// LastOrigin returns the origin under which a host was last asked for.
func (b *Block) LastOrigin(host string) (Origin, bool) {
	s := b.cache.find(b.key(host))
	if s == nil {
		return Origin{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.editions == nil {
		return Origin{}, false
	}
	return Origin{Host: host, Port: s.editions.port, HTTPS: s.editions.https}, true
}

// Report looks at a site as a manifest request would. Findings are worked out
// again, since keeping them would double the size of a site.
func (b *Block) Report(r *http.Request, requested Origin) Report {
	s, q := b.lookup(r, requested, true)
	v := b.view(s, &q)
	identity := b.cfg.Identity.site(requested.Host, q.origin)
	report := Report{Host: requested.Host, Origin: identity.Origin, Publisher: identity.Publisher, State: StateOff, Findings: manifest.Findings{}}
	switch {
	case v.Edition != nil:
		report.State, report.ETag, report.Manifest = "serving", v.Edition.ETag, v.Edition.Body
	case v.Alias != nil:
		report.State, report.AliasOf = "alias", v.Alias.Host
	case v.Unavailable:
		report.State = "unavailable"
	}

	in := inputs{host: s.host, origin: q.origin, base: b.files.current()}
	b.reportOperator(&report, in.base)
	s.mu.Lock()
	in.take(s)
	b.reportSite(&report, s)
	s.mu.Unlock()
	if b.cfg.Tenant == nil || in.tenant != nil {
		a := b.assemble(in)
		report.Findings = append(report.Findings, slices.Concat(a.ofOperator, a.ofTenant, a.ofApp)...)
	}
	return report
}

func stateOf(hasCopy, failing bool) string {
	switch {
	case hasCopy && failing:
		return "stale"
	case hasCopy:
		return "ok"
	case failing:
		return "failed"
	}
	return "absent"
}

func (b *Block) reportOperator(report *Report, base *base) {
	if len(b.cfg.Written.Entries) > 0 {
		report.Sources = append(report.Sources, SourceReport{Source: "entry", State: "ok"})
	}
	for i, f := range base.all() {
		source := SourceReport{Source: "file", Name: f.path, State: stateOf(f.sum != 0, len(f.faults) > 0), AgeSeconds: ageOf(f.goodAt)}
		if i >= len(base.manifests) {
			source.Source = "data_file"
		}
		report.Sources, report.Findings = append(report.Sources, source), append(report.Findings, f.faults...)
	}
}

// reportSite needs s.mu to be held.
func (b *Block) reportSite(report *Report, s *site) {
	if t := &s.tenant; b.cfg.Tenant != nil {
		source := SourceReport{Source: "tenant", Name: b.cfg.Tenant.Name, State: stateOf(t.hasCopy(), t.failures > 0), AgeSeconds: ageOf(t.copyAt)}
		if source.State == "absent" && !t.absent() {
			source.State = "unread"
		}
		report.Sources = append(report.Sources, source)
		for _, fault := range []*manifest.Finding{t.unreadable, t.broken} {
			if fault != nil {
				report.Findings = append(report.Findings, *fault)
			}
		}
	}
	if !b.cfg.Plan.Empty() {
		source := SourceReport{Source: "app", State: "unread"}
		if a := s.app; a != nil && a.survey != nil {
			source.State, source.AgeSeconds, source.Paths = stateOf(len(a.survey.Documents()) > 0, a.failures > 0), ageOf(a.copyAt), a.survey.Results
		}
		report.Sources = append(report.Sources, source)
	}
}

func ageOf(at instant) *int64 {
	if at == 0 {
		return nil
	}
	return new(int64((now() - at).Seconds()))
}
