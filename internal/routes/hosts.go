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
	replacer := caddy.NewReplacer()
	for route := range allRoutes(s.server.Routes) {
		for _, matcher := range slices.Concat(route.MatcherSets...) {
			if patterns, ok := matcher.(*caddyhttp.MatchHost); ok {
				for _, pattern := range *patterns {
					if host, ok := hostname.Normalize(replacer.ReplaceKnown(pattern, "")); ok {
						hosts[host] = true
					}
				}
			}
		}
	}
	return hosts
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
