// Package discover looks for an app's documents and MCP servers, as an anonymous
// visitor would.
package discover

import (
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
)

// Plan says what to look for.
type Plan struct {
	// From holds the paths that entries are filled from.
	From []string
	// Discover turns on the search: first in Paths, then in the usual places.
	Discover bool
	Paths    []string
	// Exclude holds patterns for the names and paths that the search leaves out.
	Exclude []string
}

// Empty reports whether there is nothing to read.
func (p Plan) Empty() bool { return !p.Discover && len(p.From) == 0 }

// gives reports whether the operator has given a path. Any other is a guess.
func (p Plan) gives(path string) bool {
	return slices.Contains(p.From, path) || slices.Contains(p.Paths, path)
}

// MaxPrefixes is how many prefixes of a site are searched.
const MaxPrefixes = 16

// Prefix is a path under which the site's routes hand requests to an app.
type Prefix struct {
	// Path has no slash at its end. It is empty for the root.
	Path string
	// NeedsSlash means that Path alone is not routed to the app, as with /api/*.
	NeedsSlash bool
	// Stripped means that the app sees paths without it.
	Stripped bool
}

// prefixOf returns the longest prefix that a path lies under.
func prefixOf(prefixes []Prefix, path string) (longest Prefix) {
	path, _, _ = strings.Cut(path, "?")
	for _, p := range prefixes {
		if len(p.Path) > len(longest.Path) && strings.HasPrefix(path+"/", p.Path+"/") {
			longest = p
		}
	}
	return longest
}

// place is a list of paths at which one kind of document may be. The first hit wins.
type place struct {
	kind  derive.Kind
	paths []string
	// endpoints are asked as MCP servers.
	endpoints []string
}

// rootPlaces starts with the app's own manifest, because its entries were written
// for the purpose. With linkPages, it must cost an app with nothing to offer 40
// requests at most. An endpoint can take two, and OAuth metadata two more.
var rootPlaces = []place{
	{kind: derive.Catalog, paths: []string{manifest.Path, manifest.LegacyPath}},
	{kind: derive.MCP, endpoints: []string{"/mcp", "/api/mcp"}, paths: []string{
		"/mcp/server-card", "/server-card", "/.well-known/mcp/server-card.json", "/.well-known/mcp-server-card", "/.well-known/mcp.json",
		"/.well-known/mcp/server-card", "/api/mcp/server-card",
	}},
	{kind: derive.A2A, paths: []string{"/.well-known/agent-card.json", "/.well-known/agent.json"}},
	{kind: derive.OpenAPI, paths: []string{
		"/openapi.json", "/openapi.yaml", "/v3/api-docs", "/openapi/v1.json", "/swagger/v1/swagger.json", "/swagger.json", "/api-json",
		"/swagger.v1.json", "/api/openapi.json", "/api/schema/", "/q/openapi", "/openapi", "/swagger/doc.json",
	}},
	{kind: derive.Skills, paths: []string{"/.well-known/agent-skills/index.json", "/.well-known/skills/index.json"}},
}

// places returns where to look under a prefix, for 8 requests at most.
func (p Prefix) places() []place {
	under := func(paths ...string) []string {
		for i := range paths {
			paths[i] = p.Path + paths[i]
		}
		return paths
	}
	switch {
	case p.Path == "":
		return rootPlaces
	case strings.HasSuffix(p.Path, "mcp"):
		self := ""
		if p.NeedsSlash {
			self = "/"
		}
		return []place{
			{kind: derive.MCP, paths: under("/server-card"), endpoints: under(self, "/mcp")},
			{kind: derive.A2A, paths: under("/.well-known/agent-card.json")},
			{kind: derive.OpenAPI, paths: under("/openapi.json", "/openapi.yaml")},
		}
	}
	return []place{
		{kind: derive.MCP, paths: under("/mcp/server-card"), endpoints: under("/mcp")},
		{kind: derive.A2A, paths: under("/.well-known/agent-card.json")},
		{kind: derive.OpenAPI, paths: under("/openapi.json", "/openapi.yaml", "/v3/api-docs", "/swagger.json")},
	}
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
