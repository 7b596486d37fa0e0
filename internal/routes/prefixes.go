package routes

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// Prefix is a path under which the site's routes hand requests to an app.
type Prefix struct {
	// Path has no slash at its end. It is empty for the root.
	Path string
	// NeedsSlash is set if only Path + "/" is routed to the app, as with the matcher /api/*.
	NeedsSlash bool
	// Stripped is set if Caddy removes the prefix before the app sees a request.
	Stripped bool
}

// Prefixes returns the path prefixes under which a host's routes pass requests to
// an app. The prefixes of reverse proxies come first, then the others, each in
// alphabetical order.
func (s *Server) Prefixes(host string) []Prefix {
	f := prefixFinder{
		server: s.server, request: requestFor(host, "/"),
		found: map[string]Prefix{}, proxied: map[string]bool{}, stripped: map[string]bool{},
	}
	f.walk(s.server.Routes, nil, "", 0)
	var proxied, others []Prefix
	for _, path := range slices.Sorted(maps.Keys(f.found)) {
		if prefix := f.found[path]; f.proxied[path] {
			// Only a proxied app is known to live under its prefix. A static file may describe any API.
			prefix.Stripped = f.stripped[path]
			proxied = append(proxied, prefix)
		} else {
			others = append(others, prefix)
		}
	}
	return append(proxied, others...)
}

// prefixFinder collects the prefixes in the routes for one host. Its maps are keyed by prefix.
type prefixFinder struct {
	server   *caddyhttp.Server
	request  *http.Request
	found    map[string]Prefix
	proxied  map[string]bool // a reverse proxy handles the prefix
	stripped map[string]bool // a rewrite removes the prefix from the path
}

// walk searches a list of routes. outer holds the prefixes of the enclosing routes,
// and stripped is what their rewrites have removed from the path.
func (f *prefixFinder) walk(routes caddyhttp.RouteList, outer []Prefix, stripped string, depth int) {
	for _, route := range routes {
		within, applies := f.match(route.MatcherSets, outer, stripped)
		if !applies || depth > maxDepth {
			continue
		}
		inner := stripped
		for _, handler := range route.Handlers {
			if routes, ok := nested(f.server, handler); ok {
				f.walk(routes, within, inner, depth+1)
			}
			switch h := handler.(type) {
			case *rewrite.Rewrite:
				if prefix := strings.Trim(h.StripPathPrefix, "/*"); prefix != "" {
					inner = path.Join("/", inner, prefix)
					f.stripped[inner] = true
				}
			case *reverseproxy.Handler:
				if roleOf(h) == app {
					f.add(within, true)
				}
			case *caddyhttp.StaticResponse:
				if h.Body != "" {
					f.add(within, false)
				}
			case *fileserver.FileServer:
				f.add(within, false)
			}
		}
		// A route that every request takes also strips its prefix for the routes after it.
		if len(route.MatcherSets) == 0 && route.Group == "" {
			stripped = inner
		}
		// A site block ends the search, unless it is only for some paths.
		if route.Terminal && slices.Equal(within, outer) {
			return
		}
	}
}

func (f *prefixFinder) add(prefixes []Prefix, proxied bool) {
	for _, prefix := range prefixes {
		// The slash is needed only if every route for the prefix needs it.
		if earlier := f.found[prefix.Path]; earlier.Path != "" && !earlier.NeedsSlash {
			prefix.NeedsSlash = false
		}
		f.found[prefix.Path] = prefix
		f.proxied[prefix.Path] = f.proxied[prefix.Path] || proxied
	}
}

// match reports whether a route may apply to the host, and under which prefixes.
func (f *prefixFinder) match(sets caddyhttp.MatcherSets, outer []Prefix, stripped string) (within []Prefix, applies bool) {
	if len(sets) == 0 {
		return outer, true
	}
	for _, set := range sets {
		prefixes, hostMatches := outer, true
		for _, matcher := range set {
			switch m := matcher.(type) {
			case *caddyhttp.MatchHost:
				hostMatches = m.Match(f.request)
			case *caddyhttp.MatchPath:
				if own := prefixesOf(*m, stripped); len(own) > 0 {
					prefixes = own
				}
			}
		}
		if hostMatches {
			within, applies = append(within, prefixes...), true
		}
	}
	return within, applies
}

// prefixesOf returns the prefixes of patterns such as /api/* and /api*. An exact path
// that ends in /mcp also counts.
func prefixesOf(patterns caddyhttp.MatchPath, stripped string) (prefixes []Prefix) {
	for _, pattern := range patterns {
		path, wildcard := strings.CutSuffix(pattern, "*")
		path, slash := strings.CutSuffix(path, "/")
		isLiteral := strings.HasPrefix(path, "/") && !strings.ContainsAny(path, "*?[{%\\")
		if isLiteral && !strings.HasPrefix(path, "/.") && (wildcard || strings.HasSuffix(path, "/mcp")) {
			prefixes = append(prefixes, Prefix{Path: stripped + path, NeedsSlash: slash})
		}
	}
	return prefixes
}
