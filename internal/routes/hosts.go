package routes

import (
	"iter"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

// Names reports whether a host matcher names a normalised host, without a
// wildcard. A client cannot have made such a host up.
func (s *Server) Names(host string) bool { return s.hosts()[host] }

func (s *Server) findHosts() map[string]bool {
	hosts := map[string]bool{}
	for _, pattern := range HostPatterns(s.server.Routes) {
		if host, ok := hostname.Normalize(pattern); ok {
			hosts[host] = true
		}
	}
	return hosts
}

// HostPatterns returns what the host matchers of some routes and their subroutes name.
func HostPatterns(routes caddyhttp.RouteList) (patterns []string) {
	for route := range allRoutes(routes) {
		patterns = append(patterns, ownPatterns(route)...)
	}
	return patterns
}

func ownPatterns(route caddyhttp.Route) (patterns []string) {
	for _, matcher := range slices.Concat(route.MatcherSets...) {
		if hosts, ok := matcher.(*caddyhttp.MatchHost); ok {
			for _, pattern := range *hosts {
				patterns = append(patterns, caddy.NewReplacer().ReplaceKnown(pattern, ""))
			}
		}
	}
	return patterns
}

// SiteBlocks splits a server's routes as a Caddyfile had them: one route for each
// site block that names hosts, and the other routes together.
func SiteBlocks(server *caddyhttp.Server) (named []caddyhttp.RouteList, catchAll caddyhttp.RouteList) {
	for i, route := range server.Routes {
		if route.Terminal && len(ownPatterns(route)) > 0 {
			named = append(named, server.Routes[i:i+1])
		} else {
			catchAll = append(catchAll, route)
		}
	}
	return named, catchAll
}

// AllHandlers yields the handlers in a server's routes and named routes.
func AllHandlers(server *caddyhttp.Server) iter.Seq[caddyhttp.MiddlewareHandler] {
	routes := slices.Clone(server.Routes)
	for _, named := range server.NamedRoutes {
		routes = append(routes, *named)
	}
	return func(yield func(caddyhttp.MiddlewareHandler) bool) {
		for route := range allRoutes(routes) {
			for _, handler := range route.Handlers {
				if !yield(handler) {
					return
				}
			}
		}
	}
}

// allRoutes yields routes, and the routes of their subroutes.
func allRoutes(routes caddyhttp.RouteList) iter.Seq[caddyhttp.Route] {
	return func(yield func(caddyhttp.Route) bool) {
		for queue := slices.Clone(routes); len(queue) > 0; queue = queue[1:] {
			if !yield(queue[0]) {
				return
			}
			for _, handler := range queue[0].Handlers {
				if nested, ok := handler.(*caddyhttp.Subroute); ok {
					queue = append(queue, nested.Routes...)
				}
			}
		}
	}
}
