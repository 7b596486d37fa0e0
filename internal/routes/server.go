// Package routes reads and copies the routes of a running Caddy server. It never
// changes them.
//
// There are two kinds of copy. Server is for the module's own requests, so it leaves
// out health checks, metrics and error routes. Tail is for a client's request, so it
// must behave like the original, and copies only the routes in which a handler is
// replaced. Gate looks ahead in the routes for guards. The other functions find the hosts,
// path prefixes and handlers in them.
//
// Whatever relies on a detail that Caddy does not promise belongs here, with a test that fails
// if a new Caddy changes it.
package routes

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/intercept"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// ConnectionTerminated is the Proxy-Status (RFC 9209) of a 502 from an app that
// is up, and has closed the connection without an answer.
const ConnectionTerminated = "caddy; error=connection_terminated"

// Server runs requests through a copy of a Caddy server's routes. The copy has
// the same matchers and handlers, so all access rules apply. It differs in that:
//
//   - a request does not count for or against an upstream's health;
//   - a handler's error is answered with its own status, without handle_errors;
//   - nothing is written to the access log or counted in Caddy's HTTP metrics.
//
// Each list of routes is copied when a request first reaches it.
type Server struct {
	server *caddyhttp.Server
	routes caddyhttp.MiddlewareHandler
	named  map[string]caddyhttp.MiddlewareHandler
	hosts  func() map[string]bool
}

// New wraps a server. It may be called while the server is being provisioned.
func New(server *caddyhttp.Server) *Server {
	s := &Server{server: server, named: map[string]caddyhttp.MiddlewareHandler{}}
	s.routes = s.copyLazily(func() caddyhttp.RouteList { return server.Routes })
	for name, route := range server.NamedRoutes {
		s.named[name] = s.copyLazily(func() caddyhttp.RouteList { return caddyhttp.RouteList{*route} })
	}
	s.hosts = sync.OnceValue(s.findHosts)
	return s
}

var noHandler = caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })

// ServeHTTP answers a request that did not come from a client.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, s.server)
	if err := s.routes.ServeHTTP(w, r, noHandler); err != nil {
		handlerErr, _ := errors.AsType[caddyhttp.HandlerError](err)
		// The scanner has to tell an app that hangs up from one that is down. Both cause a 502.
		_, isDown := errors.AsType[reverseproxy.DialError](err)
		if handlerErr.StatusCode == http.StatusBadGateway && !isDown {
			w.Header().Set("Proxy-Status", ConnectionTerminated)
		}
		w.WriteHeader(cmp.Or(handlerErr.StatusCode, http.StatusInternalServerError))
	}
}

// lazySubroute is a handler that copies its routes on first use.
type lazySubroute struct {
	routes func() caddyhttp.RouteList
}

func (s *Server) copyLazily(original func() caddyhttp.RouteList) lazySubroute {
	return lazySubroute{sync.OnceValue(func() caddyhttp.RouteList { return s.copyRoutes(original()) })}
}

// CaddyModule is needed because Caddy asks a route's first handler for its name.
func (lazySubroute) CaddyModule() caddy.ModuleInfo { return caddyhttp.Subroute{}.CaddyModule() }

func (sr lazySubroute) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	return sr.routes().Compile(next).ServeHTTP(w, r)
}

func (s *Server) copyRoutes(original caddyhttp.RouteList) caddyhttp.RouteList {
	routes := slices.Clone(original)
	for i, route := range routes {
		handlers := slices.Clone(route.Handlers)
		for j, handler := range handlers {
			handlers[j] = s.copyHandler(handler)
		}
		routes[i] = withHandlers(caddy.Context{}, route, handlers, nil)
	}
	return routes
}

// copyHandler replaces the handlers that are, or may contain, a reverse proxy.
func (s *Server) copyHandler(handler caddyhttp.MiddlewareHandler) caddyhttp.MiddlewareHandler {
	switch h := handler.(type) {
	case *caddyhttp.Subroute:
		return s.copyLazily(func() caddyhttp.RouteList { return h.Routes })
	case *caddyhttp.Invoke:
		if named, ok := s.named[h.Name]; ok {
			return named
		}
	case *intercept.Intercept:
		c := *h
		c.HandleResponse = s.copyResponseHandlers(h.HandleResponse)
		return &c
	case *reverseproxy.Handler:
		c := &proxy{*h}
		c.HandleResponse = s.copyResponseHandlers(h.HandleResponse)
		return c
	}
	return unlogged(handler)
}

// copyResponseHandlers copies handle_response blocks, and puts the routes of each behind
// undoPublic.
func (s *Server) copyResponseHandlers(original []caddyhttp.ResponseHandler) []caddyhttp.ResponseHandler {
	handlers := slices.Clone(original)
	for i := range handlers {
		if original[i].Routes == nil {
			continue
		}
		handlers[i].Routes = routesOf(undoPublic{s.copyLazily(func() caddyhttp.RouteList { return original[i].Routes })})
	}
	return handlers
}
