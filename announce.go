package caddyard

import (
	"net/http"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/publish/announce"
	"github.com/caddyard/caddy-ard/internal/web"
)

// Announce names a registry that is told of the handler's sites.
type Announce struct {
	// The registry's base URL. Announcements are posted to `/submit` under it. Required.
	URL string `json:"url,omitempty"`

	// Headers to send to the registry, such as Authorization. Write a secret as `{env.*}`.
	Headers http.Header `json:"headers,omitempty"`
}

func (p *parser) parseAnnounce(h *Handler) error {
	var a Announce
	p.record("announce", p.peekArgs()...)
	args := p.d.RemainingArgs()
	if len(args) != 1 {
		return directive.Errorf(p.d, "announce takes one registry; write announce <registry URL>, and put each header <name> <value> in its block")
	}
	a.URL = args[0]
	err := directive.Block(p.d, "announce", directive.Options{"header": directive.HeaderRules{}.Option(p.d, &a.Headers)})
	for _, values := range a.Headers {
		if slices.ContainsFunc(values, directive.HasEnv) {
			p.usesEnv[option{name: "announce"}] = true
		}
	}
	h.Announce = append(h.Announce, a)
	return err
}

// announce checks an announce option. Its errors repeat no header's value and no password.
func (c *compiler) announce(loc location, a Announce) {
	const hint = "write the same for all hosts"
	u, err := web.ParseURL(c.fixedText(loc, a.URL, hint))
	if err != nil || u.User != nil || u.RawQuery+u.Fragment != "" {
		c.failf(loc, "announce needs a registry's URL without a password or a query; write one such as https://registry.example, and put a key in a header")
		return
	}
	u = ardapi.BaseURL(u)
	u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/submit"), strings.TrimSuffix(u.RawPath, "/submit")
	if slices.ContainsFunc(c.registries, func(r announce.Registry) bool { return ardapi.SameRegistry(r.URL, u) }) {
		c.failf(loc, "announce names %s twice; remove one", u)
	}
	header, err := directive.HeaderRules{}.Expand(a.Headers)
	c.fail(loc, err)
	c.registries = append(c.registries, announce.Registry{URL: u, Header: header})
}
