package registry

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/mcpname"
)

// Mirror is an MCP registry whose servers are listed in this one.
type Mirror struct {
	// The registry's base URL, or the URL of its `/v0.1/servers` route. Required.
	URL string `json:"url,omitempty"`

	// Patterns for the names of the servers to take, such as `com.example/*`. A `*` matches any
	// text, and case makes no difference. Default: all servers.
	Names []string `json:"names,omitempty"`

	// Headers to send to that URL's origin, such as Authorization.
	Headers http.Header `json:"headers,omitempty"`
}

func (h *Handler) unmarshalMirror(d *caddyfile.Dispenser) error {
	args := d.RemainingArgs()
	if len(args) == 0 {
		return directive.Errorf(d, "mirror needs the URL of an MCP registry; write mirror <URL> [<name patterns...>]")
	}
	m := Mirror{URL: args[0], Names: args[1:]}
	if err := check(d, args[:1], parseMirrorURL); err != nil {
		return err
	}
	if err := check(d, m.Names, parseNamePattern); err != nil {
		return err
	}
	err := directive.Block(d, "mirror", directive.Options{"header": headerRules.Option(d, &m.Headers)})
	h.Mirrors = append(h.Mirrors, m)
	return err
}

// compileMirrors resolves the placeholders of the mirrors, and appends any errors to errs.
func compileMirrors(errs *[]error, written []Mirror) (mirrors []crawl.Mirror) {
	for _, w := range written {
		m := crawl.Mirror{
			URL:      parseAll(errs, "mirror", []string{w.URL}, parseMirrorURL)[0],
			Patterns: parseAll(errs, "mirror", w.Names, parseNamePattern),
			Header:   compileHeader(errs, w.Headers),
		}
		if m.URL == nil {
			continue
		}
		if slices.ContainsFunc(mirrors, func(other crawl.Mirror) bool { return *other.URL == *m.URL }) {
			*errs = append(*errs, fmt.Errorf("mirror: %s is listed twice; keep one, with all the name patterns", m.URL))
		}
		mirrors = append(mirrors, m)
	}
	return mirrors
}

// serversRoute matches as much of the route as a URL may end in.
var serversRoute = regexp.MustCompile(`(/v0(\.1)?(/servers)?)?/*$`)

// parseMirrorURL returns the URL of a registry's list of servers.
func parseMirrorURL(text string) (*url.URL, error) {
	u, err := parseServerURL(text)
	if err != nil {
		return nil, err
	}
	base := serversRoute.ReplaceAllString(u.EscapedPath(), "")
	return crawl.ParseTarget(u.Scheme + "://" + u.Host + base + "/v0.1/servers")
}

var wildcardPattern = regexp.MustCompile(`^[a-zA-Z0-9.*_-]+(/[a-zA-Z0-9.*_-]+)?$`)

func parseNamePattern(text string) (string, error) {
	if _, isName := mcpname.Identifier(text); !isName && (!strings.Contains(text, "*") || !wildcardPattern.MatchString(text)) {
		return "", fmt.Errorf("%q is not a server's name or a pattern for one; write one such as com.example/tides or com.example/*", text)
	}
	return strings.ToLower(text), nil
}
