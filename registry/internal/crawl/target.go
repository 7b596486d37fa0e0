package crawl

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/web"
)

// Target says what to crawl, and how.
type Target struct {
	// URL is either an origin, on which the manifest is searched for, or the URL of the
	// manifest itself. If it is listed, it may also be an MCP endpoint, a card or an OpenAPI file.
	URL *url.URL
	// Listed is set if the operator has configured the target, and not if someone has
	// submitted it.
	Listed bool
	// Publishers holds the domains that its entries may name besides its own host. "*"
	// allows any domain.
	Publishers []string
	// Header is sent to the target's origin only.
	Header     http.Header
	MaxEntries int
	// InMemory, if set, handles the requests for the target's origin instead of the network.
	InMemory http.RoundTripper
	// HeaderNames holds those of the headers that InMemory sends for read_as. WithoutHeader is the
	// same client without them.
	HeaderNames   []string
	WithoutHeader http.RoundTripper
	// Origins holds the public origins of a local site, which InMemory handles too.
	Origins []string
	// Excluded holds the patterns of a local site's exclude option, and Exclusions says which
	// operations they leave out of the document at a path.
	Excluded   []string
	Exclusions func(path string) []derive.Exclusion
	// Listener is the address that InMemory stands for, if the host may show other entries on
	// another. Each such address has a record of its own.
	Listener string
	// SkipNestedIfUnchanged skips the nested catalogs if the manifest itself has not
	// changed.
	SkipNestedIfUnchanged bool
	// IsJustSubmitted is set for the crawl that answers a submission.
	IsJustSubmitted bool
	// FailingSince is that of the source's last record.
	FailingSince time.Time
}

// ParseTarget parses a domain, or an http or https URL, into the normal form of
// Target.URL.
func ParseTarget(text string) (*url.URL, error) {
	written := strings.TrimSpace(text)
	if !strings.Contains(written, "://") {
		written = "https://" + written
	}
	invalid := func() error {
		return fmt.Errorf("%.200q is neither a domain nor an http or https URL without a password; write one such as example.com", text)
	}
	// Two targets on one line, or a line in another encoding, could parse as one URL.
	if !utf8.ValidString(written) || strings.ContainsFunc(written, unicode.IsSpace) {
		return nil, invalid()
	}
	u, err := web.ParseURL(written)
	if err != nil || u.User != nil {
		return nil, invalid()
	}
	if _, _, ok := hostname.Split(u.Host); !ok {
		return nil, invalid()
	}
	u.Fragment = ""
	if u.Path == "/" && u.RawQuery == "" {
		u.Path = ""
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	u.Host = strings.TrimSuffix(u.Host, defaultPort)
	return u, nil
}

// Host returns the normalised name of the target's host.
func (t Target) Host() string {
	name, _, _ := hostname.Split(t.URL.Host)
	return name
}

// IsListedOrigin reports whether a URL is on the origin that the operator has configured, on the
// same host with HTTPS, or on one of Origins.
func (t Target) IsListedOrigin(u *url.URL) bool {
	return t.Listed && (web.SameOrigin(u, t.URL) || web.SameOrigin(u, &url.URL{Scheme: "https", Host: t.Host()}) || slices.Contains(t.Origins, u.Scheme+"://"+u.Host))
}
