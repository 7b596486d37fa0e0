// Package audit implements caddy ard check. It checks a manifest file or a live site, and
// reports what to change so that agents can find the site.
package audit

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// These findings can only come from a live site or a registry. docs/findings.md explains
// them.
const (
	codeServedAsHTML  manifest.Code = "served-as-html"
	codeLogin         manifest.Code = "login-required"
	codeLegacyOnly    manifest.Code = "legacy-only"
	codeMissing       manifest.Code = "manifest-missing"
	codeUnavailable   manifest.Code = "manifest-unavailable"
	codeContentType   manifest.Code = "content-type"
	codeCORS          manifest.Code = "missing-cors"
	codeRedirects     manifest.Code = "too-many-redirects"
	codeLegacyMissing manifest.Code = "legacy-missing"
	codeNoEntries     manifest.Code = "no-entries"
	codeSecond        manifest.Code = "second-manifest"
	codeURLIsPage     manifest.Code = "url-is-page"
	codeDeadURL       manifest.Code = "dead-url"
	codeDeadEndpoint  manifest.Code = "dead-endpoint"
	codeLockedURL     manifest.Code = "locked-url"
	codeBlockedURL    manifest.Code = "blocked-url"
	codeUncheckedURL  manifest.Code = "unchecked-url"
	codeTypeMismatch  manifest.Code = "type-mismatch"
	codeDeadSignal    manifest.Code = "dead-signal"
	codeNoSignal      manifest.Code = "signal-missing"
	codeRank          manifest.Code = "registry-rank"
	codeNotRanked     manifest.Code = "registry-not-ranked"
	codeNotIndexed    manifest.Code = "registry-not-indexed"
	codeRegistryError manifest.Code = "registry-error"
)

// phaseTimeout limits each of the two long phases of a check: fetching the entries'
// documents, and searching the registry.
const phaseTimeout = 2 * time.Minute

// Options configures a check.
type Options struct {
	// Publisher is the normalised domain that identifiers should name, if not the site's.
	Publisher string
	// Registry is the base URL of a registry to search, or nil.
	Registry *url.URL
	// Header is sent only to the site's origin, and RegistryHeader only to the registry's.
	Header, RegistryHeader http.Header
	// Progress, if set, is called after each request of a long phase. Calls are never
	// concurrent.
	Progress func(done, total int)
	// Network defaults to web.SystemNetwork.
	Network web.Network
}

// Report is the result of a check.
type Report struct {
	Target  string `json:"target"`
	Entries int    `json:"entries"`
	// Signals is empty for a file.
	Signals  []Signal          `json:"signals,omitempty"`
	Findings manifest.Findings `json:"findings"`
	// Incomplete is set if some of the registry searches could not be made.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Signal is one way in which a site can point at its manifest.
type Signal struct {
	Name    string `json:"name"`
	Present bool   `json:"present"`
}

func (r *Report) add(severity manifest.Severity, code manifest.Code, at manifest.Place, message, fix string) {
	r.Findings = append(r.Findings, manifest.Finding{Code: code, Severity: severity, Place: at, Message: message, Fix: fix})
}

// File checks a document in the same way as the file option of the ard directive.
func File(ctx context.Context, name string, data []byte, opts Options) Report {
	m, repairs := manifest.Parse(name, data)
	report := Report{Target: name, Findings: repairs}
	if m == nil {
		return report
	}
	site := manifest.Site{Publisher: opts.Publisher}
	valid, checked := m.Complete(site).Check(site, manifest.Operator)
	report.Entries = len(m.Entries)
	report.Findings = slices.Concat(repairs, checked, manifest.CheckSize(name, len(valid.Encode(site.Publisher))))
	report.checkRanks(ctx, valid, opts)
	return report
}
