package routes

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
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

// Leeway says which requests a walk through the routes stands for.
type Leeway int

// The leeways, from the narrowest.
const (
	// Exactly is for the given request alone.
	Exactly Leeway = iota
	// AnyClient is for that method and path, from whichever client.
	AnyClient
	// AnyRequest is for every request to that host.
	AnyRequest
)

// Handlers returns the handlers among some of the listener's routes that requests
// like r can reach, in order. It runs none of them.
func (l Listener) Handlers(routes caddyhttp.RouteList, r *http.Request, leeway Leeway) []caddyhttp.MiddlewareHandler {
	w := walker{server: l.Server, request: r, leeway: leeway, groups: map[string]bool{}}
	w.routes(routes, 0, false)
	return w.reached
}

// maxDepth ends a walk through named routes that invoke each other.
const maxDepth = 32

type walker struct {
	server  *caddyhttp.Server
	request *http.Request
	leeway  Leeway
	groups  map[string]bool
	reached []caddyhttp.MiddlewareHandler
	ended   bool
}

// routes takes whether the routes are for only some of the requests, and so end nothing.
func (w *walker) routes(routes caddyhttp.RouteList, depth int, forSome bool) {
	for _, route := range routes {
		if w.ended || depth > maxDepth {
			return
		}
		matched, assumed := w.match(route.MatcherSets)
		if !matched || w.groups[route.Group] {
			continue
		}
		assumed = assumed || forSome
		w.groups[route.Group] = route.Group != "" && !assumed
		for _, handler := range route.Handlers {
			w.handler(handler, depth, assumed)
		}
		if route.Terminal && !assumed {
			return
		}
	}
}

func (w *walker) handler(handler caddyhttp.MiddlewareHandler, depth int, forSome bool) {
	answers := false
	switch h := handler.(type) {
	case *caddyhttp.Subroute:
		w.routes(h.Routes, depth+1, forSome)
	case *caddyhttp.Invoke:
		if named := w.server.NamedRoutes[h.Name]; named != nil {
			w.routes(caddyhttp.RouteList{*named}, depth+1, forSome)
		}
	case *reverseproxy.Handler:
		answers = len(h.HandleResponse) == 0 // which leads on, as in forward_auth
	case *fileserver.FileServer:
		answers = !h.PassThru
	case *caddyhttp.StaticResponse:
		answers = h.StatusCode != "103"
	case *caddyhttp.StaticError:
		answers = true
	default:
		if !w.ended {
			w.reached = append(w.reached, handler)
		}
	}
	w.ended = w.ended || answers && !forSome && w.leeway != AnyRequest
}

// match reports whether a route matches, and whether that is only assumed of some matcher.
func (w *walker) match(sets caddyhttp.MatcherSets) (matched, assumed bool) {
	if w.leeway != Exactly {
		sets = slices.Clone(sets)
		for i, set := range sets {
			sets[i] = slices.DeleteFunc(slices.Clone(set), func(matcher any) bool { return w.leeway >= leewayOf(matcher) })
			assumed = assumed || len(sets[i]) < len(set)
		}
	}
	matched, _ = sets.AnyMatchWithError(w.request)
	return matched, assumed
}

// leewayOf returns the narrowest leeway under which a matcher can go either way.
// The items of a caddyhttp.MatcherSet have no narrower type.
func leewayOf(matcher any) Leeway {
	switch m := matcher.(type) {
	case *caddyhttp.MatchHost:
		return AnyRequest + 1
	case *caddyhttp.MatchPath, *caddyhttp.MatchPathRE, *caddyhttp.MatchMethod:
		return AnyRequest
	case *caddyhttp.MatchExpression:
		if strings.Contains(m.Expr, "path") {
			return AnyRequest
		}
	case *caddyhttp.MatchNot:
		narrowest := AnyRequest + 1
		for _, negated := range slices.Concat(m.MatcherSets...) {
			narrowest = min(narrowest, leewayOf(negated))
		}
		return narrowest
	}
	return AnyClient
}
