package routes

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/caddyard/caddy-ard/internal/discover"
)

// Listener is one address of a server.
type Listener struct {
	Server *caddyhttp.Server
	// Bind is the address as configured, without its port. It is empty for all interfaces.
	Bind string
	Addr *net.TCPAddr
	TLS  bool
}

// Listeners returns those of a configuration's HTTP app, in a fixed order.
func Listeners(ctx caddy.Context) []Listener {
	loaded, err := ctx.AppIfConfigured("http")
	if err != nil {
		return nil
	}
	app := loaded.(*caddyhttp.App)
	var listeners []Listener
	for _, name := range slices.Sorted(maps.Keys(app.Servers)) {
		server := app.Servers[name]
		for _, listen := range server.Listen {
			if address, err := caddy.ParseNetworkAddress(listen); err == nil {
				addr := &net.TCPAddr{IP: net.ParseIP(address.Host), Port: int(address.StartPort)}
				listeners = append(listeners, Listener{server, address.Host, addr, len(server.TLSConnPolicies) > 0 && addr.Port != cmp.Or(app.HTTPPort, caddyhttp.DefaultHTTPPort)})
			}
		}
	}
	return listeners
}

// Request returns an anonymous GET as the listener's routes would see it.
func (l Listener) Request(ctx context.Context, host, path string) *http.Request {
	client := discover.AnonymousClient{Host: host, Listener: l.Addr, TLS: l.TLS}
	return caddyhttp.PrepareRequest(client.Request(ctx, &url.URL{Path: path}), caddy.NewReplacer(), nil, l.Server)
}

// Handlers returns the handlers among some of the listener's routes that r would
// reach, in order. It runs none of them. With anyPath, it returns those that r
// would reach on some path or other.
func (l Listener) Handlers(routes caddyhttp.RouteList, r *http.Request, anyPath bool) []caddyhttp.MiddlewareHandler {
	w := walker{server: l.Server, request: r, anyPath: anyPath, groups: map[string]bool{}}
	w.routes(routes, 0, false)
	return w.reached
}

// maxDepth ends a walk through named routes that invoke each other.
const maxDepth = 32

type walker struct {
	server  *caddyhttp.Server
	request *http.Request
	anyPath bool
	groups  map[string]bool
	reached []caddyhttp.MiddlewareHandler
	ended   bool
}

// routes takes whether the routes are only for some paths, and so end nothing.
func (w *walker) routes(routes caddyhttp.RouteList, depth int, forSomePaths bool) {
	for _, route := range routes {
		if w.ended || depth > maxDepth {
			return
		}
		matched, byPath := w.match(route.MatcherSets)
		if !matched || w.groups[route.Group] {
			continue
		}
		byPath = byPath || forSomePaths
		w.groups[route.Group] = route.Group != "" && !byPath
		for _, handler := range route.Handlers {
			w.handler(handler, depth, byPath)
		}
		if route.Terminal && !byPath {
			return
		}
	}
}

func (w *walker) handler(handler caddyhttp.MiddlewareHandler, depth int, forSomePaths bool) {
	switch h := handler.(type) {
	case *caddyhttp.Subroute:
		w.routes(h.Routes, depth+1, forSomePaths)
	case *caddyhttp.Invoke:
		if named := w.server.NamedRoutes[h.Name]; named != nil {
			w.routes(caddyhttp.RouteList{*named}, depth+1, forSomePaths)
		}
	case *reverseproxy.Handler:
		// Only handle_response, as in forward_auth, leads on from a proxy.
		w.ended = w.ended || !w.anyPath && len(h.HandleResponse) == 0
	default:
		if !w.ended {
			w.reached = append(w.reached, handler)
		}
	}
}

func (w *walker) match(sets caddyhttp.MatcherSets) (matched, byPath bool) {
	if w.anyPath {
		sets = slices.Clone(sets)
		for i, set := range sets {
			sets[i] = slices.DeleteFunc(slices.Clone(set), isPathMatcher)
			byPath = byPath || len(sets[i]) < len(set)
		}
	}
	matched, _ = sets.AnyMatchWithError(w.request)
	return matched, byPath
}

// isPathMatcher takes an item of a caddyhttp.MatcherSet, which has no narrower type.
func isPathMatcher(matcher any) bool {
	switch matcher.(type) {
	case *caddyhttp.MatchPath, *caddyhttp.MatchPathRE:
		return true
	}
	return false
}
