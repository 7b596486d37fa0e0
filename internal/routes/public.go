package routes

import (
	"context"
	"crypto/tls"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// addressPlaceholders are the placeholders with which header_up can tell an app its address.
var addressPlaceholders = [...]string{"http.request.scheme", "http.request.hostport", "http.request.port"}

// routedKey is the context key for the request as it was before asPublic.
type routedKey struct{}

// asPublic returns r with the scheme and host of the site's public origin, if that
// is known, so that the app writes public URLs. Only a reverse proxy gets this
// request. Matchers and other handlers see the scheme and port of the listener.
func asPublic(r *http.Request) *http.Request {
	public := PublicOrigin(r)
	if public == nil {
		return r
	}
	repl := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	for i, value := range [...]string{public.Scheme, public.Host, public.Port()} {
		repl.Set(addressPlaceholders[i], value)
	}
	r = r.WithContext(context.WithValue(r.Context(), routedKey{}, r))
	r.Host, r.TLS = public.Host, nil
	if public.Scheme == "https" {
		r.TLS = &tls.ConnectionState{Version: tls.VersionTLS13, HandshakeComplete: true, ServerName: public.Hostname()}
	}
	return r
}

// undoPublic undoes asPublic for a proxy's handle_response routes, such as those of forward_auth.
type undoPublic struct{ lazySubroute }

func (h undoPublic) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if routed, ok := r.Context().Value(routedKey{}).(*http.Request); ok {
		r.Host, r.TLS = routed.Host, routed.TLS
		for _, name := range addressPlaceholders {
			r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Delete(name)
		}
	}
	return h.lazySubroute.ServeHTTP(w, r, next)
}
