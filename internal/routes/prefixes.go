package routes

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"

	"github.com/caddyard/caddy-ard/internal/discover"
)

// Prefixes returns the path prefixes under which a host's routes hand requests to
// an app. Those of a proxy come first, and each group is in alphabetical order.
func (s *Server) Prefixes(host string) []discover.Prefix {
	f := prefixFinder{server: s.server, request: bareRequest(host, "/"), found: map[string]discover.Prefix{}, proxied: map[string]bool{}, stripped: map[string]bool{}}
	f.routes(s.server.Routes, nil, "", 0)
	var prefixes []discover.Prefix
	for path, prefix := range f.found {
		prefix.Stripped = f.stripped[path] && f.proxied[path] // a folder of files may describe any API
		prefixes = append(prefixes, prefix)
	}
	rank := map[bool]int{false: 1}
	slices.SortFunc(prefixes, func(a, b discover.Prefix) int {
		return cmp.Or(rank[f.proxied[a.Path]]-rank[f.proxied[b.Path]], strings.Compare(a.Path, b.Path))
	})
	return prefixes
}

// bareRequest has what Caddy's host and path matchers need.
func bareRequest(host, path string) *http.Request {
	r := &http.Request{Host: host, URL: &url.URL{Path: path}}
	return r.WithContext(context.WithValue(context.Background(), caddy.ReplacerCtxKey, caddy.NewReplacer()))
}

// HostMatcher returns a function that applies provisioned patterns to a bare host.
func HostMatcher(patterns caddyhttp.MatchHost) func(host string) bool {
	return func(host string) bool { return patterns.Match(bareRequest(host, "/")) }
}

// PathMatcher returns a function that applies provisioned patterns to a bare path.
func PathMatcher(patterns caddyhttp.MatchPath) func(path string) bool {
	return func(path string) bool { return len(patterns) > 0 && patterns.Match(bareRequest("", path)) }
}

type prefixFinder struct {
	server            *caddyhttp.Server
	request           *http.Request
	found             map[string]discover.Prefix
	proxied, stripped map[string]bool
}

// routes takes the prefixes that have matched so far, and what has been stripped from the path.
func (f *prefixFinder) routes(routes caddyhttp.RouteList, outer []discover.Prefix, stripped string, depth int) {
	for _, route := range routes {
		within, applies := f.match(route.MatcherSets, outer, stripped)
		if !applies || depth > maxDepth {
			continue
		}
		inner := stripped
		for _, handler := range route.Handlers {
			switch h := handler.(type) {
			case *rewrite.Rewrite:
				if prefix := strings.Trim(h.StripPathPrefix, "/*"); prefix != "" {
					inner = path.Join("/", inner, prefix)
					f.stripped[inner] = true
				}
			case *caddyhttp.Subroute:
				f.routes(h.Routes, within, inner, depth+1)
			case *caddyhttp.Invoke:
				if named := f.server.NamedRoutes[h.Name]; named != nil {
					f.routes(caddyhttp.RouteList{*named}, within, inner, depth+1)
				}
			case *reverseproxy.Handler:
				if h.Rewrite == nil || len(h.HandleResponse) == 0 { // which forward_auth has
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
		if len(route.MatcherSets) == 0 && route.Group == "" {
			stripped = inner
		}
		// A site block ends the search, unless it is only for some paths.
		if route.Terminal && slices.Equal(within, outer) {
			return
		}
	}
}

func (f *prefixFinder) add(prefixes []discover.Prefix, proxied bool) {
	for _, prefix := range prefixes {
		prefix.NeedsSlash = prefix.NeedsSlash && (f.found[prefix.Path].Path == "" || f.found[prefix.Path].NeedsSlash)
		f.found[prefix.Path], f.proxied[prefix.Path] = prefix, proxied || f.proxied[prefix.Path]
	}
}

// match reports whether a route may apply to the host, and under which prefixes.
func (f *prefixFinder) match(sets caddyhttp.MatcherSets, outer []discover.Prefix, stripped string) (within []discover.Prefix, applies bool) {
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

// prefixesOf reads patterns such as /api/* and /api*, and an exact path that ends in /mcp.
func prefixesOf(patterns caddyhttp.MatchPath, stripped string) (prefixes []discover.Prefix) {
	for _, pattern := range patterns {
		path, wildcard := strings.CutSuffix(pattern, "*")
		path, slash := strings.CutSuffix(path, "/")
		if strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "/.") && !strings.ContainsAny(path, "*?[{%\\") && (wildcard || strings.HasSuffix(path, "/mcp")) {
			prefixes = append(prefixes, discover.Prefix{Path: stripped + path, NeedsSlash: slash})
		}
	}
	return prefixes
}
