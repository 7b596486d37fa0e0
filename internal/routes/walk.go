package routes

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

// Scope says for which requests Handlers looks through the routes.
type Scope int

// The scopes are in order, from the narrowest to the widest.
const (
	// ThisRequest is the given request alone.
	ThisRequest Scope = iota
	// AnyClient is any request with the same host, method and path.
	AnyClient
	// AnyRequest is any request with the same host.
	AnyRequest
	// anyHost is wider than a caller can ask for, so host matchers always apply.
	anyHost
)

// Handlers returns, in order, the middleware in routes that a request within the
// scope of r can reach. It runs only matchers, and no handler.
func (l Listener) Handlers(routes caddyhttp.RouteList, r *http.Request, scope Scope) []caddyhttp.MiddlewareHandler {
	return l.walk(routes, r, scope).reached
}

func (l Listener) walk(routes caddyhttp.RouteList, r *http.Request, scope Scope) walker {
	w := walker{server: l.Server, request: r, scope: scope, groups: map[string]bool{}}
	w.walkRoutes(routes, 0, false)
	return w
}

// RedirectHost returns the host to which a redir sends every request for r's host, or "". It runs no handler.
func (l Listener) RedirectHost(r *http.Request) string {
	redirect, ok := l.walk(l.Server.Routes, r, AnyRequest).first.(*caddyhttp.StaticResponse)
	if !ok {
		return ""
	}
	target, err := url.Parse(r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).ReplaceAll(redirect.Headers.Get("Location"), ""))
	if err != nil {
		return ""
	}
	host, _, _ := hostname.Split(target.Host)
	return host
}

// maxDepth stops the recursion if named routes invoke each other.
const maxDepth = 32

// walker follows routes as Caddy would for a request.
type walker struct {
	server   *caddyhttp.Server
	request  *http.Request
	scope    Scope
	groups   map[string]bool // the route groups that have matched
	reached  []caddyhttp.MiddlewareHandler
	answered bool // a handler has responded, so no later one runs
	// first is the first handler that serves content, or that turns away every request of the scope.
	first caddyhttp.MiddlewareHandler
}

// walkRoutes follows a list of routes. If conditional is true, only some requests
// of the scope get here, so these routes cannot hide the later ones.
func (w *walker) walkRoutes(routes caddyhttp.RouteList, depth int, conditional bool) {
	for _, route := range routes {
		if w.answered || depth > maxDepth {
			return
		}
		sets := widen(route.MatcherSets, w.scope)
		if matched, _ := sets.AnyMatchWithError(w.request); !matched || w.groups[route.Group] {
			continue
		}
		// A matcher whose result varies within the scope is assumed to match.
		assumed := conditional || len(slices.Concat(sets...)) < len(slices.Concat(route.MatcherSets...))
		if route.Group != "" && !assumed {
			w.groups[route.Group] = true
		}
		for _, handler := range route.Handlers {
			w.visit(handler, depth, assumed)
		}
		if route.Terminal && !assumed {
			return
		}
	}
}

func (w *walker) visit(handler caddyhttp.MiddlewareHandler, depth int, conditional bool) {
	if inner, ok := nested(w.server, handler); ok {
		w.walkRoutes(inner, depth+1, conditional)
		return
	}
	kind := roleOf(handler)
	answers := kind&(app|page|refusal) != 0
	if w.first == nil && answers && (kind != refusal || !conditional) {
		w.first = handler
	}
	if !answers && !w.answered {
		w.reached = append(w.reached, handler)
	}
	// An answer hides the later handlers only if every request of the scope gets it. With
	// AnyRequest it hides none, so that the caller also finds those that are misplaced.
	if answers && !conditional && w.scope != AnyRequest {
		w.answered = true
	}
}
