package routes

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/discover"
)

// Match is a handler, and an anonymous request that would reach it.
type Match[H caddyhttp.MiddlewareHandler] struct {
	Handler H
	Request *http.Request
	Port    int
}

// Handlers returns the handlers of type H on the way of a GET for path, on each
// listener. It runs none of them.
func Handlers[H caddyhttp.MiddlewareHandler](ctx context.Context, host, path string) []Match[H] {
	loaded, err := caddy.ActiveContext().AppIfConfigured("http")
	if err != nil {
		return nil
	}
	app := loaded.(*caddyhttp.App)
	httpPort := app.HTTPPort
	if httpPort == 0 {
		httpPort = caddyhttp.DefaultHTTPPort
	}

	var matches []Match[H]
	for _, name := range slices.Sorted(maps.Keys(app.Servers)) {
		server := app.Servers[name]
		for _, listen := range server.Listen {
			address, err := caddy.ParseNetworkAddress(listen)
			if err != nil {
				continue
			}
			listener := &net.TCPAddr{IP: net.ParseIP(address.Host), Port: int(address.StartPort)}
			client := discover.AnonymousClient{Host: host, Listener: listener, TLS: len(server.TLSConnPolicies) > 0 && listener.Port != httpPort}
			r := caddyhttp.PrepareRequest(client.Request(ctx, &url.URL{Path: path}), caddy.NewReplacer(), nil, server)
			w := walker{server: server, request: r, groups: map[string]bool{}}
			w.routes(server.Routes, 0)
			for _, handler := range w.reached {
				if h, ok := handler.(H); ok {
					matches = append(matches, Match[H]{h, r, listener.Port})
				}
			}
		}
	}
	return matches
}

// maxDepth ends a walk through named routes that invoke each other.
const maxDepth = 32

type walker struct {
	server  *caddyhttp.Server
	request *http.Request
	groups  map[string]bool
	reached []caddyhttp.MiddlewareHandler
}

func (w *walker) routes(routes caddyhttp.RouteList, depth int) {
	for _, route := range routes {
		if matched, _ := route.MatcherSets.AnyMatchWithError(w.request); !matched || w.groups[route.Group] || depth > maxDepth {
			continue
		}
		w.groups[route.Group] = route.Group != ""
		for _, handler := range route.Handlers {
			switch h := handler.(type) {
			case *caddyhttp.Subroute:
				w.routes(h.Routes, depth+1)
			case *caddyhttp.Invoke:
				if named := w.server.NamedRoutes[h.Name]; named != nil {
					w.routes(caddyhttp.RouteList{*named}, depth+1)
				}
			default:
				w.reached = append(w.reached, handler)
			}
		}
		if route.Terminal {
			return
		}
	}
}
