package registry

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
)

// Upstream is another registry, whose results are merged with this one's.
type Upstream struct {
	// The registry's base URL, or the URL of its `/search` route. Required.
	URL string `json:"url,omitempty"`

	// Headers to send to that URL's origin, such as Authorization.
	Headers http.Header `json:"headers,omitempty"`
}

func (h *Handler) unmarshalUpstream(d *caddyfile.Dispenser) error {
	var u Upstream
	if err := directive.Args(d, "upstream <URL>", &u.URL); err != nil {
		return err
	}
	if err := check(d, []string{u.URL}, parseServerURL); err != nil {
		return err
	}
	err := directive.Block(d, "upstream", directive.Options{"header": headerRules.Option(d, &u.Headers)})
	h.Upstreams = append(h.Upstreams, u)
	return err
}

// compileUpstreams resolves the placeholders of the upstreams, and appends any errors to
// errs.
func compileUpstreams(errs *[]error, upstreams []Upstream) (configs []federation.Config) {
	if len(upstreams) > federation.MaxUpstreams {
		*errs = append(*errs, fmt.Errorf("there are %d upstreams, past the limit of %d; remove some", len(upstreams), federation.MaxUpstreams))
	}
	for _, u := range upstreams {
		address, header := parseAll(errs, "upstream", []string{u.URL}, parseServerURL)[0], compileHeader(errs, u.Headers)
		if address == nil {
			continue
		}
		if slices.ContainsFunc(configs, func(c federation.Config) bool { return ardapi.SameRegistry(c.URL, address) }) {
			*errs = append(*errs, fmt.Errorf("upstream: %s is listed twice; keep one", ardapi.BaseURL(address)))
		}
		configs = append(configs, federation.Config{URL: address, Header: header})
	}
	return configs
}

// newUpstreams makes the clients of the upstreams. It uses no network. Idle connections
// close by themselves, so a reload has nothing to clean up.
func newUpstreams(configs []federation.Config, id string, log *zap.Logger) (upstreams []*federation.Upstream) {
	for _, cfg := range configs {
		// The operator has named the upstream, so its address may be private.
		cfg.Transport = web.ListedTransport(nil)
		cfg.Log, cfg.OnOutcome = log, upstreamCounter(id, ardapi.BaseURL(cfg.URL).String())
		upstreams = append(upstreams, federation.NewUpstream(cfg))
	}
	return upstreams
}
