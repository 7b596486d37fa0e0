package routes

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// ReplaceFunc returns the handler to use instead of the given one, or nil to keep it.
type ReplaceFunc func(caddyhttp.MiddlewareHandler) caddyhttp.MiddlewareHandler

// Tail is a copy of the routes that follow a handler, in which some handlers are
// replaced. Caddy gives a handler no other way to change what its next handler does.
//
// The copy shares its matchers and all other handlers with the server's routes, and
// counts in the same HTTP metrics. The server's routes are not changed.
type Tail struct {
	compiled func() caddyhttp.Handler
}

// HandlerOr returns the copy, or next if there is none for r. There is none if nothing was
// replaced, or if the handler is in a named route or an error route, where what
// follows it depends on the request.
func (t Tail) HandlerOr(next caddyhttp.Handler, r *http.Request) caddyhttp.Handler {
	// After a subroute has handled an error, the routes may end in another handler.
	if compiled := t.compiled(); compiled != nil && r.Context().Value(caddyhttp.ErrorCtxKey) == nil {
		return compiled
	}
	return next
}

// Tails makes the tails of one configuration. They share the routes that they have in
// common. Otherwise, a list of n routes with a tail each would take memory for n² routes.
type Tails struct {
	replace ReplaceFunc

	mu sync.Mutex
	// chains holds the chain that starts at each route that has been copied.
	chains map[*caddyhttp.Route]chain
}

// chain is a handler that runs the routes from some place to their end.
type chain struct {
	caddyhttp.Handler
	replaced bool // some handler in it has been replaced
}

// NewTails returns a Tails whose copies have their handlers replaced by replace.
func NewTails(replace ReplaceFunc) *Tails {
	return &Tails{replace: replace, chains: map[*caddyhttp.Route]chain{}}
}

// After returns the routes that follow from, which is being provisioned in ctx.
// They are copied on first use, when the server's routes are complete.
func (t *Tails) After(ctx caddy.Context, from caddyhttp.MiddlewareHandler) Tail {
	none := Tail{func() caddyhttp.Handler { return nil }}
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok { // a program provisions the handler on its own
		return none
	}
	app, err := ctx.AppIfConfigured("http")
	if err != nil {
		return none
	}
	return Tail{sync.OnceValue(func() caddyhttp.Handler {
		return t.compile(ctx, pathTo(from, server.Routes), app.(*caddyhttp.App).Metrics)
	})}
}

// step is one level of the path to a handler.
type step struct {
	// routes is the rest of a list, from the route that leads to the handler.
	routes caddyhttp.RouteList
	// handler is the index in that route of the handler, or of the subroute that has it.
	handler int
}

// pathTo searches routes and their subroutes for target. It returns the steps from the
// outermost list inwards, or nil if target is not there.
func pathTo(target caddyhttp.MiddlewareHandler, routes caddyhttp.RouteList) []step {
	for i := range routes {
		for j, handler := range routes[i].Handlers {
			var inner []step
			if subroute, ok := handler.(*caddyhttp.Subroute); ok {
				inner = pathTo(target, subroute.Routes)
			}
			if handler == target || inner != nil {
				return append([]step{{routes[i:], j}}, inner...)
			}
		}
	}
	return nil
}

// compile returns a copy of all that follows the handler at path, or nil if nothing in
// it is replaced.
func (t *Tails) compile(ctx caddy.Context, path []step, metrics *caddyhttp.Metrics) caddyhttp.Handler {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The chain is built from its end. A request leaves the outermost list last, so that
	// list comes first here, and each inner one is put in front of it.
	next := endOfRoutes
	for _, s := range path {
		route := s.routes[0]
		if route.Terminal {
			next = endOfRoutes
		} else {
			next = t.chainRoutes(ctx, s.routes[1:], metrics, next)
		}
		// The request has already matched this route, and has been counted in its metrics.
		handlers, replaced := t.replaceHandlers(ctx, route.Handlers[s.handler+1:])
		next = chain{withHandlers(ctx, caddyhttp.Route{}, handlers, nil).Compile(next.Handler), replaced || next.replaced}
		metrics = nil // Caddy gives metrics only to top-level routes.
	}
	if !next.replaced {
		return nil
	}
	return next.Handler
}

// chainRoutes returns a chain that runs a copy of routes, and then next. What follows a
// route depends only on its place, so a chain that was made earlier can be used again.
func (t *Tails) chainRoutes(ctx caddy.Context, routes caddyhttp.RouteList, metrics *caddyhttp.Metrics, next chain) chain {
	for i := range slices.Backward(routes) {
		c, ok := t.chains[&routes[i]]
		if !ok {
			copied, replaced := t.copyRoute(ctx, routes[i], metrics)
			c = chain{copied.Compile(next.Handler), replaced || next.replaced}
			t.chains[&routes[i]] = c
		}
		next = c
	}
	return next
}

// copyRoute returns route with its handlers replaced, and reports whether any were.
func (t *Tails) copyRoute(ctx caddy.Context, route caddyhttp.Route, metrics *caddyhttp.Metrics) (caddyhttp.Route, bool) {
	handlers, replaced := t.replaceHandlers(ctx, route.Handlers)
	if replaced {
		route = withHandlers(ctx, route, handlers, metrics)
	}
	return route, replaced
}

// replaceHandlers returns a copy of handlers with the replacements, including those in
// subroutes, and reports whether there were any.
func (t *Tails) replaceHandlers(ctx caddy.Context, handlers []caddyhttp.MiddlewareHandler) (_ []caddyhttp.MiddlewareHandler, replaced bool) {
	handlers = slices.Clone(handlers)
	for i, handler := range handlers {
		if replacement := t.replacementFor(ctx, handler); replacement != nil {
			handlers[i], replaced = replacement, true
		}
	}
	return handlers, replaced
}

// replacementFor is like t.replace, but also copies a subroute in which anything is replaced.
func (t *Tails) replacementFor(ctx caddy.Context, handler caddyhttp.MiddlewareHandler) caddyhttp.MiddlewareHandler {
	subroute, ok := handler.(*caddyhttp.Subroute)
	if !ok {
		return t.replace(handler)
	}
	copied := *subroute
	copied.Routes = slices.Clone(subroute.Routes)
	anyReplaced := false
	for i, original := range subroute.Routes {
		route, replaced := t.copyRoute(ctx, original, nil)
		copied.Routes[i] = route
		anyReplaced = anyReplaced || replaced
	}
	if !anyReplaced {
		return nil
	}
	return &copied
}

// withHandlers returns a copy of route that runs other handlers, which must be provisioned.
//
// It panics if Caddy does not chain them, which fails every request that needs the copy. A
// route without its handlers would let requests past a guard.
func withHandlers(ctx caddy.Context, route caddyhttp.Route, handlers []caddyhttp.MiddlewareHandler, metrics *caddyhttp.Metrics) caddyhttp.Route {
	route.HandlersRaw, route.Handlers = nil, handlers
	// Without HandlersRaw there is no module to load, so this only chains the handlers.
	if err := route.ProvisionHandlers(ctx, metrics); err != nil {
		panic(fmt.Errorf("copying a route: %w", err))
	}
	return route
}

// routesOf returns a list of routes that runs one handler.
func routesOf(handler caddyhttp.MiddlewareHandler) caddyhttp.RouteList {
	return caddyhttp.RouteList{withHandlers(caddy.Context{}, caddyhttp.Route{}, []caddyhttp.MiddlewareHandler{handler}, nil)}
}

// endOfRoutes does what Caddy does with a request that no route has answered.
//
// Caddy does not export that handler, but an empty terminal route calls it. The route
// must not see an error that a subroute has handled, or it would send the error's status.
var endOfRoutes = chain{Handler: caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
	withoutError := r.WithContext(context.WithValue(r.Context(), caddyhttp.ErrorCtxKey, nil))
	return caddyhttp.Route{Terminal: true}.Compile(noHandler).ServeHTTP(w, withoutError)
})}
