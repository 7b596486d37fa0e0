package registry

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// submitter returns the address that a request's submissions are counted by. It is zero if the
// client has none, or if a stranger may be behind an exempt one. All those share one limit.
func (h *Handler) submitter(r *http.Request) netip.Addr {
	written, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	client, _ := netip.ParseAddr(written)
	if h.config.Exempt.Contains(client) && h.mayBeStranger(r) {
		return netip.Addr{}
	}
	return client
}

// mayBeStranger reports whether a request from an exempt address may be somebody else's: that of
// another site's page in a browser, or one that a proxy has passed on. Without trusted_proxies, Caddy
// takes the proxy for the client, and without trusted_proxies_strict it takes the first address in
// X-Forwarded-For, which the client can write itself.
func (h *Handler) mayBeStranger(r *http.Request) bool {
	server, ok := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok || new(http.CrossOriginProtection).Check(r) != nil {
		return true
	}
	if isTrusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool); isTrusted && server.TrustedProxiesStrict > 0 {
		return false
	}
	for _, name := range server.ClientIPHeaders {
		for _, list := range r.Header.Values(name) {
			for hop := range strings.SplitSeq(list, ",") {
				if !h.config.Exempt.Contains(parseHop(strings.TrimSpace(hop))) {
					return true
				}
			}
		}
	}
	return false
}

// parseHop reads an address that may have a port. The result is zero if it is not valid.
func parseHop(written string) netip.Addr {
	if withPort, err := netip.ParseAddrPort(written); err == nil {
		return withPort.Addr()
	}
	addr, _ := netip.ParseAddr(written)
	return addr
}
