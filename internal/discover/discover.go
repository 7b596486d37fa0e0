// Package discover looks for an app's documents, as an anonymous visitor would.
package discover

import (
	"context"
	"slices"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
)

// usualPlaces lists where each kind of document is kept; the first hit wins. The
// app's own manifest leads, because its entries were written for the purpose.
var usualPlaces = []struct {
	kind  derive.Kind
	paths []string
}{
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

// Round is one pass over a plan.
type Round struct {
	Plan
	Visitor Visitor
	// Last is the survey before this one, if any.
	Last *Survey
	// Retry leaves alone the paths that did not fail last time.
	Retry bool
	// Together runs tasks, side by side as far as it may, and waits for them.
	Together func(tasks []func())
	// OnRead is told of every read.
	OnRead func(Outcome)
}

// Run reads each path once at most.
func (r Round) Run(ctx context.Context) *Survey {
	var given [][]string
	for _, path := range slices.Concat(r.From, r.Paths) {
		if !slices.ContainsFunc(given, func(paths []string) bool { return paths[0] == path }) {
			given = append(given, []string{path})
		}
	}
	survey := new(Survey)
	r.search(ctx, survey, given, nil)
	if !r.Discover {
		return survey
	}

	for _, path := range r.Paths {
		switch doc := survey.Result(path).Document; {
		case doc == nil, slices.Contains(survey.Found, doc):
		case doc.Kind != derive.Skill && survey.has(doc.Kind):
			survey.Surplus = append(survey.Surplus, path)
		default:
			survey.Found = append(survey.Found, doc)
		}
	}
	var chains [][]string
	var kinds []derive.Kind
	for _, place := range usualPlaces {
		if !survey.has(place.kind) {
			chains, kinds = append(chains, place.paths), append(kinds, place.kind)
		}
	}
	survey.Found = append(survey.Found, r.search(ctx, survey, chains, kinds)...)
	if i := slices.IndexFunc(survey.Found, func(doc *derive.Document) bool { return doc.Kind == derive.Catalog }); i > 0 {
		survey.Found = slices.Concat(survey.Found[i:i+1], survey.Found[:i], survey.Found[i+1:])
	}
	return survey
}

func (s *Survey) has(kind derive.Kind) bool {
	return slices.ContainsFunc(s.Found, func(doc *derive.Document) bool { return doc.Kind == kind })
}

// search follows each chain of paths to the first document of its kind, or of
// any kind if kinds is nil. It adds the results to survey, and returns the hits.
func (r Round) search(ctx context.Context, survey *Survey, chains [][]string, kinds []derive.Kind) []*derive.Document {
	results := make([][]Result, len(chains))
	hits := make([]*derive.Document, len(chains))
	var tasks []func()
	for i, chain := range chains {
		tasks = append(tasks, func() {
			timeouts := 0
			for _, path := range chain {
				result := survey.Result(path)
				if result.Outcome == "" {
					result = r.read(ctx, path, &timeouts)
					results[i] = append(results[i], result)
				}
				if doc := result.Document; doc != nil && (kinds == nil || doc.Kind == kinds[i]) {
					hits[i] = doc
					return
				}
			}
		})
	}
	r.Together(tasks)
	survey.Results = append(survey.Results, slices.Concat(results...)...)
	return slices.DeleteFunc(hits, func(doc *derive.Document) bool { return doc == nil })
}

// read counts its chain's timeouts, so that an app that hangs is soon left alone.
func (r Round) read(ctx context.Context, path string, timeouts *int) Result {
	const maxTimeouts = 2
	last := r.Last.Result(path)
	if r.Retry && last.Outcome != "" && last.Outcome != Failed || ctx.Err() != nil {
		return last
	}
	if *timeouts == maxTimeouts {
		last.Outcome, last.Status, last.Detail = Failed, 0, "not tried, since the paths before it hang"
		return last
	}
	result := r.Visitor.read(ctx, last)
	if result.Outcome == Failed && result.slow && result.Status == 0 {
		*timeouts++
	}
	r.OnRead(result.Outcome)
	if result.Outcome == Unchanged {
		result.Outcome = Found
	}
	return result
}
