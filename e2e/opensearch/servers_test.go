//go:build outside

package opensearch

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/canned"
	"github.com/caddyard/caddy-ard/manifest"
)

func TestEveryServerAnswersTheMCPRegistryAPI(t *testing.T) {
	f := newFixture(t)
	var entries []string
	add := func(name, version, members string) {
		entries = append(entries, fmt.Sprintf(`{"identifier":"urn:air:agent.localhost:%s","version":%q,"displayName":"Ferry","type":%q,%s}`, name, version, manifest.TypeMCP, members))
	}
	const card = `{"name":"a/b","remotes":[{"type":"sse","url":"/sse"}]}`
	for _, version := range []string{"1.9", "1.10", "2"} {
		add("a", version, `"data":`+card)
	}
	for i := range 8 {
		add(fmt.Sprint("b", i), "1", `"data":{"name":"a/b"}`)
	}
	add("c:mcp", "1.9", `"url":"/card"`)
	site := "http://" + testbed.App(f, func(w http.ResponseWriter, r *http.Request) {
		body := map[string]string{manifest.Path: `{"entries":[` + strings.Join(entries, ",") + `]}`, "/card": card}[r.URL.Path]
		canned.Reply(http.StatusOK, body, "Content-Type: application/json")(w, r)
	})
	list := func(c *testbed.Caddy, query string) string {
		var found []string
		for query != "cursor=" && len(found) < 20 {
			page := c.Get("/v0.1/servers?limit=2&" + query)
			for _, server := range gjson.Get(page.Body, "servers.#.server").Array() {
				found = append(found, strings.TrimPrefix(server.Get("name").Str, "localhost.agent/")+"@"+server.Get("version").Str)
			}
			query = "cursor=" + page.JSON("metadata.nextCursor")
		}
		return strings.Join(found, " ")
	}

	// The second server has only the storage and the index to go by.
	for range 2 {
		c := testbed.Spawn(t, f.config(f.index(f.node.String()), crawl(site)))
		const all = "a@2 a@1.10 a@1.9 c--mcp@1.9"
		testbed.Eventually(t, "every version is listed", func() bool { return list(c, "") == all })
		for query, want := range map[string]string{
			"version=latest": "a@2 c--mcp@1.9", "version=1.9": "a@1.9 c--mcp@1.9", "search=ferry&version=latest": "a@2 c--mcp@1.9",
			"updated_since=2020-01-01T00:00:00Z": all, "updated_since=2999-01-01T00:00:00Z": "",
		} {
			f.equal(query, list(c, query), want)
		}
		f.equal("the card's address", c.Get("/v0.1/servers/localhost.agent%2Fc--mcp/versions/latest").JSON("server.remotes.0.url"), site+"/sse")
		f.equal("the versions", c.Get("/v0.1/servers/localhost.agent%2Fa/versions").JSON("servers.#.server.version"), `["2","1.10","1.9"]`)
	}
}
