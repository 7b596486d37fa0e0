// Package discover finds an app's documents and MCP servers, by making requests through
// Caddy's routes as an anonymous visitor would.
//
// A Probe is one request to try: a GET of a path, or an MCP handshake at it. Its path
// comes from the configuration, from a link, or from a list of usual paths, which are
// called guesses. A Scanner makes the probes that are due, and remembers the state of each
// between scans.
package discover

import (
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/manifest"
)

// Plan says what to look for.
type Plan struct {
	// From holds the paths that entries are filled from.
	From []string
	// Discover turns on the search for documents: first in Paths, and then at the usual
	// paths.
	Discover bool
	Paths    []string
	// Exclude holds patterns for the names and paths that the search leaves out.
	Exclude []string
}

// Empty reports whether there is nothing to read.
func (p Plan) Empty() bool { return !p.Discover && len(p.From) == 0 }

// isConfigured reports whether a path is in the configuration, as opposed to being a
// guess.
func (p Plan) isConfigured(path string) bool {
	return slices.Contains(p.From, path) || slices.Contains(p.Paths, path)
}

// MaxPrefixes is how many prefixes of a site are searched.
const MaxPrefixes = 16

// prefixOf returns the longest prefix that a path lies under.
func prefixOf(prefixes []routes.Prefix, path string) (longest routes.Prefix) {
	path, _, _ = strings.Cut(path, "?")
	for _, p := range prefixes {
		if len(p.Path) > len(longest.Path) && strings.HasPrefix(path+"/", p.Path+"/") {
			longest = p
		}
	}
	return longest
}

// guesses lists the usual paths of one kind of document. The first that has one is used.
type guesses struct {
	kind  derive.Kind
	paths []string
	// endpoints are the paths to try as MCP endpoints.
	endpoints []string
}

// rootGuesses holds the usual paths at the root of a site. The app's own manifest comes
// first, because its entries were written for ARD and are better than derived ones.
//
// Together with linkPages, these must cost an app that has no documents at most 48
// requests. An MCP endpoint can take two requests, with those for its OAuth metadata, and /mcp three.
var rootGuesses = []guesses{
	{kind: derive.Catalog, paths: []string{manifest.Path, manifest.LegacyPath}},
	{kind: derive.MCP, endpoints: rootEndpoints, paths: []string{
		"/mcp/server-card", "/server-card", "/.well-known/mcp/server-card.json", "/.well-known/mcp-server-card", "/.well-known/mcp.json",
		"/.well-known/mcp/server-card", "/api/mcp/server-card",
	}},
	{kind: derive.A2A, paths: []string{"/.well-known/agent-card.json", "/.well-known/agent.json"}},
	{kind: derive.OpenAPI, paths: []string{
		"/openapi.json", "/openapi.yaml", "/v3/api-docs", "/openapi/v1.json", "/swagger/v1/swagger.json", "/swagger.json", "/api-json",
		"/swagger.v1.json", "/api/openapi.json", "/api/schema/", "/q/openapi", "/openapi", "/swagger/doc.json", "/schema/openapi.json",
		"/documentation/json",
	}},
	{kind: derive.Skills, paths: []string{"/.well-known/agent-skills/index.json", "/.well-known/skills/index.json"}},
}

const (
	ssePath    = "/sse"
	gradioPath = "/gradio_api/mcp/"
)

var rootEndpoints = []string{"/mcp", "/api/mcp", gradioPath, "/gradio" + gradioPath, ssePath, "/mcp" + ssePath}

// IsRootEndpoint reports whether a path is one of the usual MCP endpoints at the root of a site.
func IsRootEndpoint(path string) bool { return slices.Contains(rootEndpoints, path) }

// guessesUnder returns the usual paths under a prefix. Below the root, they cost at most 8
// requests.
func guessesUnder(p routes.Prefix) []guesses {
	under := func(paths ...string) []string {
		for i := range paths {
			paths[i] = p.Path + paths[i]
		}
		return paths
	}
	switch {
	case p.Path == "":
		return rootGuesses
	case strings.HasSuffix(p.Path, "mcp"):
		self := ""
		if p.NeedsSlash {
			self = "/"
		}
		return []guesses{
			{kind: derive.MCP, paths: under("/server-card"), endpoints: under(self, "/mcp")},
			{kind: derive.A2A, paths: under("/.well-known/agent-card.json")},
			{kind: derive.OpenAPI, paths: under("/openapi.json", "/openapi.yaml")},
		}
	}
	return []guesses{
		{kind: derive.MCP, paths: under("/mcp/server-card"), endpoints: under("/mcp")},
		{kind: derive.A2A, paths: under("/.well-known/agent-card.json")},
		{kind: derive.OpenAPI, paths: under("/openapi.json", "/openapi.yaml", "/v3/api-docs", "/swagger.json")},
	}
}

// appendNew appends item unless list already contains it.
func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
