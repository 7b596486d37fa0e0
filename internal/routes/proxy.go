package routes

import (
	"context"
	"maps"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy/fastcgi"
)

// proxy is a reverse proxy whose requests do not count in passive health checks.
// Caddy cannot turn those off for a single request.
type proxy struct {
	reverseproxy.Handler
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	h := p.Handler
	h.Upstreams, h.DynamicUpstreams, h.HealthChecks = p.upstreams(r), nil, nil
	muteFor(r, &h)

	switch transport := h.Transport.(type) {
	case *reverseproxy.HTTPTransport:
		h.Transport = httpTransport{transport}
	case *fastcgi.Transport:
		// This transport uses a request's context only to dial, so the context's deadline
		// has to be set as timeouts.
		limited := *transport
		muteFor(r, &limited)
		if deadline, ok := r.Context().Deadline(); ok {
			limited.ReadTimeout = caddy.Duration(max(time.Until(deadline), time.Millisecond))
			limited.WriteTimeout = limited.ReadTimeout
		}
		h.Transport = fastCGITransport{&limited}
	}
	return h.ServeHTTP(quietWriter{&caddyhttp.ResponseWriterWrapper{ResponseWriter: w}, r.Context()}, asPublic(r), next)
}

// httpTransport and fastCGITransport embed their transports, because the proxy looks for
// further methods in them.
type (
	httpTransport    struct{ *reverseproxy.HTTPTransport }
	fastCGITransport struct{ *fastcgi.Transport }
)

func (t httpTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	// If a connection becomes free while another is being dialled, the request takes the free
	// one, and the dial goes on in the background. The dial reads the variables, which a later
	// handler, such as the proxy after forward_auth, may be writing by then. That could end the
	// process, and the module's concurrent requests would make it more likely.
	vars, _ := r.Context().Value(caddyhttp.VarsCtxKey).(map[string]any)
	r = r.Clone(context.WithValue(r.Context(), caddyhttp.VarsCtxKey, maps.Clone(vars)))
	// Spring ignores X-Forwarded-Proto and X-Forwarded-Host in a request that has this header,
	// and would write the wrong URLs. A value from header_up stays.
	if r.Header.Get("Forwarded") == Forwarded {
		r.Header.Del("Forwarded")
	}
	return roundTripQuietly(t.HTTPTransport, r)
}

func (t fastCGITransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return roundTripQuietly(t.Transport, r)
}

// upstreams returns the upstreams with counters of their own and no circuit
// breaker. An unavailable one stays as it is, so that it is not selected and the
// others keep their weights.
func (p *proxy) upstreams(r *http.Request) reverseproxy.UpstreamPool {
	original := p.Upstreams
	if p.DynamicUpstreams != nil {
		// Caddy too falls back to the static upstreams.
		if dynamic, err := p.DynamicUpstreams.GetUpstreams(r); err == nil {
			original = dynamic
		}
	}
	pool := make(reverseproxy.UpstreamPool, len(original))
	for i, upstream := range original {
		pool[i] = &reverseproxy.Upstream{Dial: upstream.Dial, Host: new(reverseproxy.Host)}
		if p.DynamicUpstreams == nil && !upstream.Available() {
			pool[i] = upstream
		}
	}
	return pool
}
