package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/turns"
)

// ToolsOf returns all tools of a hit's entry, with their schemas.
func (reg Registry) ToolsOf(ctx context.Context, hit index.Hit) ([]derive.Tool, error) {
	ctx, cancel := context.WithTimeout(ctx, QueryTimeout)
	defer cancel()
	return reg.Tools(ctx, hit)
}

// serveTools handles GET /agents/<identifier>/tools.
func (reg Registry) serveTools(w *replyWriter, r *http.Request, identifier string) error {
	parameters := r.URL.Query()
	size, err := parsePageSize(parameters, maxPageSize)
	if err != nil {
		return err
	}
	q, paging := index.Query{Text: identifier + "/tools"}, index.Paging{Size: size, MaxBytes: maxEntryBytes}
	t, err := decodeToken(q, paging, parameters.Get("pageToken"))
	if err != nil {
		return err
	}
	hit, err := reg.Entry(r.Context(), identifier)
	if err != nil {
		return err
	}
	tools, err := reg.ToolsOf(r.Context(), hit)
	if err != nil {
		return err
	}
	start := 0
	if t.After != nil {
		start = int(min(max(t.After.Number, 0), float64(len(tools))))
	}
	end := start + paging.Fit(len(tools)-start, func(i int) int { return len(marshal(tools[start+i])) })
	var next token
	if end < len(tools) {
		next.After = &index.Cursor{Number: float64(end)}
	}
	writeJSON(w, http.StatusOK, struct {
		Tools     []derive.Tool `json:"tools"`
		PageToken string        `json:"pageToken,omitempty"`
	}{append([]derive.Tool{}, tools[start:end]...), next.encode(q, paging)})
	return nil
}

// callable is a tool with all that a client needs to call it, or an entry that stands for itself.
type callable struct {
	derive.Tool
	Identifier string `json:"identifier"`
	Type       string `json:"type"`
	Endpoint   string `json:"endpoint,omitempty"`
	URL        string `json:"url,omitempty"`
	Status     Status `json:"status"`
	Score      int    `json:"score,omitempty"`
	Note       string `json:"note,omitempty"`
}

func (reg Registry) callableOf(hit index.Hit, entry briefEntry, tool derive.Tool) callable {
	c := callable{Tool: tool, Identifier: entry.Identifier, Type: entry.Type, Endpoint: endpointOf(hit), URL: entry.URL, Status: reg.StatusOf(hit)}
	if c.Endpoint == "" && c.URL == "" {
		c.URL = reg.entryURL(c.Identifier) // Its document is in the entry.
	}
	return c
}

func (reg Registry) entryURL(identifier string) string {
	return reg.Base + "/agents/" + url.PathEscape(identifier)
}

// getTool answers the MCP tool get_tool.
func (reg Registry) getTool(ctx context.Context, raw json.RawMessage, _ int) (answer, error) {
	arguments, notes, err := parseArguments(raw, "identifier", "name")
	if err != nil {
		return answer{}, err
	}
	identifier, name := arguments["identifier"].String(), arguments["name"].String()
	if identifier == "" || name == "" {
		return answer{}, invalid("identifier and name are both needed; copy them from a result of find_tools")
	}
	hit, err := reg.Entry(ctx, identifier)
	if err != nil {
		return answer{}, err
	}
	tools, err := reg.ToolsOf(ctx, hit)
	if err != nil {
		return answer{}, err
	}
	i := slices.IndexFunc(tools, func(t derive.Tool) bool { return t.Name == name })
	if i < 0 {
		return answer{}, notFound(fmt.Sprintf("none of the entry's %d known tools is named %.200q; use find_tools to get a name", len(tools), name))
	}
	var entry briefEntry
	if err := turns.Do(ctx, len(hit.JSON), func() { entry = briefOf(hit.JSON) }); err != nil {
		return answer{}, err
	}
	return answer{body: marshal(struct {
		callable
		Notes []string `json:"notes,omitempty"`
	}{reg.callableOf(hit, entry, tools[i]), notes})}, nil
}

// The limits of find_tools.
const (
	defaultTools = 5
	maxTools     = 20
	// bytesPerTool keeps the default answer under 8,000 characters.
	bytesPerTool = 1590
	// schemaTimeout is how long an answer waits for the storage.
	schemaTimeout = 2 * time.Second
)

// match is a tool that a search has found. If tool is nil, the entry stands for itself.
type match struct {
	hit       *index.Hit
	tool      *index.Tool
	relevance float32
	// weight is what matches are sorted by.
	weight float32
}

// tier puts matching tools first, then entries none of whose tools match, and what is down last.
func (m match) tier() (tier int) {
	if m.hit.State == index.Down {
		tier = 2
	}
	if m.tool == nil && m.hit.ToolCount > 0 {
		tier++
	}
	return tier
}

func bestMatches(hits []index.Hit, limit int) (matches []match) {
	var ceiling float32
	for i := range hits {
		hit := &hits[i]
		// An index may put an entry behind one that is less relevant, as it does with copies. Its tools stay behind too.
		if i == 0 || hit.State == index.Down && hits[i-1].State != index.Down {
			ceiling = hit.Relevance
		}
		ceiling = min(ceiling, hit.Relevance)
		for _, t := range hit.Tools {
			matches = append(matches, match{hit, &t.Tool, t.Relevance, min(t.Relevance, ceiling)})
		}
		if len(hit.Tools) == 0 {
			matches = append(matches, match{hit, nil, hit.Relevance, ceiling})
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(a.tier(), b.tier()), cmp.Compare(b.weight, a.weight))
	})
	// If the best tool is down, it keeps the last place. Otherwise the answer would not say why it has only worse ones.
	if i := slices.IndexFunc(matches, func(m match) bool { return m.hit.State == index.Down }); limit > 1 && i >= limit && matches[i].weight > matches[0].weight {
		matches[limit-1] = matches[i]
	}
	return matches[:min(limit, len(matches))]
}

// foundTools is the answer of find_tools.
type foundTools struct {
	Tools []callable `json:"tools"`
	Notes []string   `json:"notes,omitempty"`
}

// findTools answers the MCP tool find_tools, in at most maxBytes.
func (reg Registry) findTools(ctx context.Context, raw json.RawMessage, maxBytes int) (answer, error) {
	arguments, notes, err := parseArguments(raw, "text", "pageSize", "filter", "@context")
	if err != nil {
		return answer{}, err
	}
	q, err := queryOf(arguments)
	if err != nil {
		return answer{}, err
	}
	if strings.TrimSpace(q.Text) == "" {
		return answer{}, invalid(`query is missing; write {"query": "what you want to do"}`)
	}
	limit, err := arguments.count("pageSize", defaultTools, maxTools)
	if err != nil {
		return answer{}, invalid("limit must be a whole number from 1 to %d", maxTools)
	}
	if arguments["pageSize"].Num > maxTools {
		notes = append(notes, fmt.Sprintf("The limit is lowered to %d.", maxTools))
	}

	start := time.Now()
	page, _, err := reg.Find(ctx, q.Query, index.Paging{Size: limit, Tools: limit}, "")
	matches := bestMatches(page.Hits, limit)
	reg.Searched(Search{Text: q.Text, Results: len(matches), FoundNothing: err == nil && len(matches) == 0, Took: time.Since(start)})
	if err != nil {
		return answer{}, err
	}
	found, err := reg.describe(ctx, matches, notes, min(maxBytes, bytesPerTool*max(limit, defaultTools)))
	return answer{marshal(found), searchReply{keywordsOnly: page.Ranking == index.KeywordsOnly}.setHeaders}, err
}

// describe first gives each match a short form. The bytes that are left then go to schemas and whole
// descriptions, those of the best match first.
func (reg Registry) describe(ctx context.Context, matches []match, notes []string, left int) (foundTools, error) {
	found := foundTools{[]callable{}, notes}
	left -= len(marshal(found))
	var kept []match
	read := 0
	for _, m := range matches {
		read += len(m.hit.JSON)
	}
	err := turns.Do(ctx, read, func() {
		for _, m := range matches {
			c := reg.shortForm(m)
			if size := len(marshal(c)) + len(","); size <= left {
				found.Tools, kept, left = append(found.Tools, c), append(kept, m), left-size
			}
		}
	})
	if err != nil {
		return found, err
	}
	schemas := reg.schemasOf(ctx, kept)
	for i, m := range kept {
		extend := func(change func(*callable)) {
			longer := found.Tools[i]
			change(&longer)
			if more := len(marshal(longer)) - len(marshal(found.Tools[i])); more <= left {
				found.Tools[i], left = longer, left-more
			}
		}
		if schema, ok := schemas[m.tool]; ok {
			extend(func(c *callable) { c.InputSchema, c.Note = schema, "" })
		}
		if m.tool != nil {
			extend(func(c *callable) { c.Description = m.tool.Description })
		}
	}
	return found, nil
}

func (reg Registry) shortForm(m match) callable {
	entry := briefOf(m.hit.JSON)
	c := reg.callableOf(*m.hit, entry, derive.Tool{})
	c.Score = scoreOf(m.relevance)
	if t := m.tool; t != nil {
		c.Tool = derive.Tool{Name: t.Name, Description: Shorten(t.Description, 200), Method: t.Method, Path: t.Path}
		c.Note = "get_tool has the inputSchema."
		return c
	}
	c.Name, c.Description, c.Note = entry.DisplayName, entry.Description, "This is a whole resource. No tools of it are known."
	if m.hit.ToolCount > 0 {
		c.Note = "This is a whole resource. None of its tools matches, and GET " + reg.entryURL(c.Identifier) + "/tools lists them."
	}
	return c
}

// schemasOf returns the schemas of the matches' tools, as far as the storage gives them in time.
// It loads each entry's tools once.
func (reg Registry) schemasOf(ctx context.Context, matches []match) map[*index.Tool]json.RawMessage {
	ctx, cancel := context.WithTimeout(ctx, schemaTimeout)
	defer cancel()
	schemas, isLoaded := map[*index.Tool]json.RawMessage{}, map[*index.Hit]bool{}
	for _, first := range matches {
		if first.tool == nil || isLoaded[first.hit] {
			continue
		}
		isLoaded[first.hit] = true
		tools, _ := reg.Tools(ctx, *first.hit) // A tool without its schema is still worth having.
		for _, m := range matches {
			if m.hit != first.hit || m.tool == nil {
				continue
			}
			if i := slices.IndexFunc(tools, func(t derive.Tool) bool { return t.Name == m.tool.Name }); i >= 0 {
				schemas[m.tool] = tools[i].InputSchema
			}
		}
	}
	return schemas
}
