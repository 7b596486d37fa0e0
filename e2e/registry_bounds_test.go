package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// largeManifest has n entries, each with a note of 1 MB.
func largeManifest(publisher string, n int, filler string) string {
	return `{"entries": [` + numbered(n, `{"identifier": "urn:air:`+publisher+`:%[1]d", "displayName": "Atlas", "type": "application/ai-skill+md",
		"data": {"note": "%[1]d`+strings.Repeat(filler, 1e6)+`"}}`) + `]}`
}

func toolCall(arguments string) string {
	return `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": ` + arguments + `}}`
}

func expectBounded(t *testing.T, resp testbed.Response) gjson.Result {
	t.Helper()
	if resp.Status != 200 || len(resp.Body) > 4<<20 {
		t.Fatalf("the reply has the status %d and %d bytes: %.200s", resp.Status, len(resp.Body), resp.Body)
	}
	return gjson.Parse(resp.Body)
}

// identifiersOfAllPages follows the tokens, and returns the sorted identifiers in the member list.
func identifiersOfAllPages(t *testing.T, list string, page func(token string) gjson.Result) (identifiers []string) {
	t.Helper()
	for token, pages := "", 0; pages == 0 || token != ""; pages++ {
		if pages == 50 {
			t.Fatal("the pages do not end")
		}
		reply := page(token)
		for _, identifier := range reply.Get(list + ".#.identifier").Array() {
			identifiers = append(identifiers, identifier.Str)
		}
		token = reply.Get("pageToken").Str
	}
	slices.Sort(identifiers)
	return identifiers
}

func TestAReplyHasAtMost4MiBAndItsTokenLeadsToTheRest(t *testing.T) {
	upstream := testbed.App(t, files(map[string]string{"/search": strings.Replace(largeManifest("c.localhost", 1, "c"), "entries", "results", 1)}))
	// MCP writes six bytes for each <, so even one such entry must be shortened.
	escaped := testbed.App(t, files(map[string]string{ardPath: largeManifest("b.localhost", 1, "<")}))
	c := startRegistry(t, registryOver(t, largeManifest("a.localhost", 5, "a"),
		"crawl http://"+escaped+" {\npublishers *\n}", "upstream http://"+upstream))
	own := numbered(5, "urn:air:a.localhost:%d") + ",urn:air:b.localhost:0"

	for mode, want := range map[string]string{"none": own, "auto": own + ",urn:air:c.localhost:0"} {
		arguments := func(token string) string {
			return fmt.Sprintf(`{"query": {"text": "atlas"}, "pageSize": 100, "federation": %q, "pageToken": %q}`, mode, token)
		}
		equal(t, "/search with "+mode, strings.Join(identifiersOfAllPages(t, "results", func(token string) gjson.Result {
			return expectBounded(t, c.Do("POST", "/search", arguments(token)))
		}), ","), want)
		equal(t, "MCP with "+mode, strings.Join(identifiersOfAllPages(t, "results", func(token string) gjson.Result {
			return expectBounded(t, c.Do("POST", "/mcp", toolCall(arguments(token)), mcpAccept, asJSONBody)).Get("result.structuredContent")
		}), ","), want)
	}
	equal(t, "/agents", strings.Join(identifiersOfAllPages(t, "items", func(token string) gjson.Result {
		return expectBounded(t, c.Get("/agents?pageSize=100&pageToken="+token))
	}), ","), own)

	call := strings.Replace(toolCall(`{"query": {"text": "atlas"}, "federation": "none"}`), `"id": 1`, `"id": %d`, 1)
	batch := expectBounded(t, c.Do("POST", "/mcp", "["+numbered(8, call)+"]", mcpAccept, asJSONBody))
	equal(t, "the results of a batch", batch.Get("#.result.structuredContent.results.#").Raw, "[4,4,4,4,4,4,4,4]")
	expectAPIError(t, c.Do("POST", "/mcp", "["+numbered(9, call)+"]", mcpAccept, asJSONBody), 400, "INVALID_ARGUMENT", "8 messages")

	counted := expectBounded(t, c.Do("POST", "/explore", `{"resultType": {"facets": [{"field": "data.note"}]}}`))
	equal(t, "the buckets and the rest", counted.Get(`facets.data\.note.[buckets.#,otherCount]`).Raw, "[4,2]")

	page := c.Get("/?q=atlas")
	expectBounded(t, page)
	next := follow(t, c, page, "Next")
	equal(t, "our entries on the pages", len(submatches(`href="\?entry=(urn%3Aair%3A[ab])`, page.Body+next.Body)), 6)
}

func TestAHugeIdentifierDoesNotEndThePages(t *testing.T) {
	entry := `{"identifier": "urn:air:a.localhost:` + strings.Repeat("a", 50_000) + `%d", "displayName": "Atlas", "type": "application/ai-skill+md", "url": "https://a.localhost/"}`
	c := startRegistry(t, registryOver(t, `{"entries": [`+numbered(10, entry)+`]}`))
	found := identifiersOfAllPages(t, "items", func(token string) gjson.Result {
		return expectBounded(t, c.Get("/agents?pageSize=3&pageToken="+token))
	})
	equal(t, "the entries", len(found), 10)
	equal(t, "the different entries", len(slices.Compact(found)), 10)
	expectBounded(t, c.Get("/"))
}

func TestTheLimitsOfAFilter(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest))
	segments := func(n int) string { return strings.Repeat("a.", n-1) + "a" }
	for _, tc := range []struct {
		says   string
		limit  int
		filter func(n int) string
	}{
		{"1000 values", 1000, func(n int) string { return `"url": "u", "tags": [` + numbered(n-1, `"%d"`) + `]` }},
		{"32 segments", 32, func(n int) string { return `"` + segments(n) + `": "v"` }},
		{"1024 bytes", 1024, func(n int) string { return `"` + strings.Repeat("a", n) + `": "v"` }},
	} {
		body := func(n int) string {
			return `{"query": {"text": "", "filter": {` + tc.filter(n) + `}}, "resultType": {"facets": [{"field": "type"}]}}`
		}
		for _, path := range []string{"/search", "/explore"} {
			expect(t, c.Do("POST", path, body(tc.limit)), 200)
			expectAPIError(t, c.Do("POST", path, body(tc.limit+1)), 400, "INVALID_ARGUMENT", tc.says)
		}
		refused := c.Do("POST", "/mcp", toolCall(body(tc.limit+1)), mcpAccept, asJSONBody)
		equal(t, "isError", refused.JSON("result.isError"), "true")
		contains(t, refused.JSON("result.content.0.text"), tc.says)
	}
	expectAPIError(t, c.Do("POST", "/explore", `{"resultType": {"facets": [{"field": "`+segments(30_000)+`"}]}}`), 400, "INVALID_ARGUMENT", "32 segments")

	for field, limit := range map[string]int{"displayName": 32, "type": 1000} {
		list := func(n int) testbed.Response {
			return c.Get("/agents?filter=" + url.QueryEscape(field+"="+numbered(n, "v%d")))
		}
		expect(t, list(limit), 200)
		expectAPIError(t, list(limit+1), 400, "INVALID_ARGUMENT", fmt.Sprint(limit, " values"))
	}

	for query, says := range map[string]string{strings.Repeat("tag=a&", 33): "32 values", "tag=" + strings.Repeat("!", 9000): "25 KiB"} {
		page := c.Get("/?" + query)
		expect(t, page, 400)
		contains(t, page.Body, says)
	}
	expectBounded(t, c.Get("/?"+strings.ReplaceAll(numbered(32, "tag=%[1]d,type=a/%[1]d,publisher=%[1]d"), ",", "&")+"&q="+strings.Repeat("🚢", 1900)))
}
