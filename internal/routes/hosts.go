package routes

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

// Names reports whether one of the server's host matchers lists a normalised host
// by name, and not by a wildcard. A client cannot have invented such a host.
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

// HostPatterns returns the patterns of the host matchers in routes and their subroutes.
func HostPatterns(routes caddyhttp.RouteList) (patterns []string) {
	for _, route := range allRoutes(routes) {
		patterns = append(patterns, hostPatternsOf(route)...)
	}
	return patterns
}

// hostPatternsOf returns the patterns of one route's host matchers.
func hostPatternsOf(route caddyhttp.Route) (patterns []string) {
	for _, matcher := range slices.Concat(route.MatcherSets...) {
		if hosts, ok := matcher.(*caddyhttp.MatchHost); ok {
			for _, pattern := range *hosts {
				patterns = append(patterns, caddy.NewReplacer().ReplaceKnown(pattern, ""))
			}
		}
	}
	return patterns
}

// SiteBlocks splits the server's routes into the site blocks of its Caddyfile, and yields each
// with its host patterns. The routes that are in no block with a host come last, as *:<port>.
func (l Listener) SiteBlocks() iter.Seq2[caddyhttp.RouteList, []string] {
	return func(yield func(caddyhttp.RouteList, []string) bool) {
		var catchAll caddyhttp.RouteList
		for i, route := range l.Server.Routes {
			block := l.Server.Routes[i : i+1]
			if !route.Terminal || len(hostPatternsOf(route)) == 0 {
				catchAll = append(catchAll, route)
			} else if !yield(block, HostPatterns(block)) {
				return
			}
		}
		yield(catchAll, append(HostPatterns(catchAll), fmt.Sprintf("*:%d", l.Addr.Port)))
	}
}

// PatternsOf returns the host patterns of the site block that has a handler.
func (l Listener) PatternsOf(handler caddyhttp.MiddlewareHandler) []string {
	for block, patterns := range l.SiteBlocks() {
		if pathTo(handler, block) != nil {
			return patterns
		}
	}
	return nil
}

// ExampleHost returns a host that matches one of the patterns from SiteBlocks.
func ExampleHost(pattern string) string {
	host, _, _ := strings.Cut(strings.ReplaceAll(pattern, "*", "any"), ":")
	return host
}

// AllHandlers returns the handlers in a server's routes and named routes.
func AllHandlers(server *caddyhttp.Server) (handlers []caddyhttp.MiddlewareHandler) {
	routes := slices.Clone(server.Routes)
	for _, named := range server.NamedRoutes {
		routes = append(routes, *named)
	}
	for _, route := range allRoutes(routes) {
		handlers = append(handlers, route.Handlers...)
	}
	return handlers
}

// allRoutes returns routes, followed by the routes of their subroutes.
func allRoutes(routes caddyhttp.RouteList) caddyhttp.RouteList {
	routes = slices.Clone(routes)
	for i := 0; i < len(routes); i++ {
		for _, handler := range routes[i].Handlers {
			if subroute, ok := handler.(*caddyhttp.Subroute); ok {
				routes = append(routes, subroute.Routes...)
			}
		}
	}
	return routes
}
