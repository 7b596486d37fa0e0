// Package discover looks for an app's documents, as an anonymous visitor would.
package discover

import (
	"slices"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
)

// place is a list of paths at which one kind of document may be. The first hit wins.
type place struct {
	kind  derive.Kind
	paths []string
}

// usualPlaces starts with the app's own manifest, because its entries were
// written for the purpose.
var usualPlaces = []place{
	{derive.Catalog, []string{manifest.Path, manifest.LegacyPath}},
	{derive.MCP, []string{"/mcp/server-card", "/server-card", "/.well-known/mcp/server-card.json", "/.well-known/mcp-server-card", "/.well-known/mcp.json"}},
	{derive.A2A, []string{"/.well-known/agent-card.json", "/.well-known/agent.json"}},
	{derive.OpenAPI, []string{"/openapi.json", "/openapi.yaml", "/v3/api-docs", "/openapi/v1.json", "/swagger/v1/swagger.json", "/swagger.json", "/api-json"}},
	{derive.Skills, []string{"/.well-known/agent-skills/index.json", "/.well-known/skills/index.json"}},
}

// Plan says what to look for.
type Plan struct {
	// From holds the paths that entries are filled from.
	From []string
	// Discover turns on the search: first in Paths, then in the usual places.
	Discover bool
	Paths    []string
}

// Empty reports whether there is nothing to read.
func (p Plan) Empty() bool { return !p.Discover && len(p.From) == 0 }

// gives reports whether the operator has given a path. Any other is a guess.
func (p Plan) gives(path string) bool {
	return slices.Contains(p.From, path) || slices.Contains(p.Paths, path)
}

// walk is a plan applied to what is known of an app.
type walk struct {
	// paths holds every path that matters, in order.
	paths []string
	// next holds the due paths that wait for no other.
	next []string
	// listed holds the paths of the documents to publish, in order of precedence.
	listed []string
	// second holds the given paths whose kind an earlier one has.
	second []string
}

// walk follows the plan to the first document of each kind.
func (p Plan) walk(known func(path string) Read) walk {
	var w walk
	// visit reports whether the path is due.
	visit := func(path string, blocked bool) bool {
		w.paths = appendNew(w.paths, path)
		due := known(path).Due
		if due && (!blocked || known(path).Document != nil) {
			w.next = appendNew(w.next, path)
		}
		return due
	}
	givenDue := false
	for _, path := range slices.Concat(p.From, p.Paths) {
		givenDue = visit(path, false) || givenDue
	}
	if !p.Discover {
		return w
	}

	found := map[derive.Kind]bool{}
	list := func(path string, kind derive.Kind) {
		if found[kind] = true; kind == derive.Catalog {
			w.listed = slices.Insert(w.listed, 0, path)
		} else {
			w.listed = append(w.listed, path)
		}
	}
	for _, path := range p.Paths {
		switch doc := known(path).Document; {
		case doc == nil, slices.Contains(w.listed, path):
		case doc.Kind != derive.Skill && found[doc.Kind]:
			w.second = appendNew(w.second, path)
		default:
			list(path, doc.Kind)
		}
	}
	for _, place := range usualPlaces {
		blocked := givenDue
		for i := 0; i < len(place.paths) && !found[place.kind]; i++ {
			path := place.paths[i]
			blocked = visit(path, blocked) || blocked
			if doc := known(path).Document; doc != nil && doc.Kind == place.kind {
				list(path, doc.Kind)
			}
		}
	}
	return w
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
