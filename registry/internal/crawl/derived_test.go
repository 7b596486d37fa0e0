package crawl

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/manifest"
)

// mcpServer has one tool, and answers a GET with a status.
func mcpServer(onGet int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var call struct {
			ID     json.RawMessage
			Method string
		}
		if json.NewDecoder(r.Body).Decode(&call) != nil {
			w.WriteHeader(onGet)
			return
		}
		answer, known := map[string]string{
			"initialize": `"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "Tides", "version": "1"}}`,
			"tools/list": `"result": {"tools": [{"name": "high_tide", "description": "Find the next high tide.", "inputSchema": {"type": "object"}}]}`,
		}[call.Method]
		if !known {
			answer = `"error": {"code": -32601, "message": "method not found"}`
		}
		if call.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		text(fmt.Sprintf(`{"jsonrpc": "2.0", "id": %s, %s}`, call.ID, answer), "Content-Type: application/json")(w, r)
	}
}

func TestEntriesAreDerivedFromListedURLs(t *testing.T) {
	const api = `{"openapi": "3.1.0", "info": {"title": "Tides"}, "paths": {}}`
	run(t, func(f *fixture) {
		seen := map[string]bool{}
		for place, handler := range map[string]http.HandlerFunc{
			"shop.test/mcp": mcpServer(405), "shop.test/a/mcp": mcpServer(200), "shop.test/a-mcp": mcpServer(404), "shop.test/": mcpServer(406),
			"shop.test/openapi.json": text(api), "shop.test/v2/openapi.json": text(api),
			"shop.test/openapi.yaml":                text("openapi: 3.1.0\ninfo: {title: Tides}"),
			"shop.test/card":                        text(`{"name": "Tides", "remotes": [{"url": "/mcp"}]}`),
			"shop.test/.well-known/agent-card.json": text(`{"name": "Tides", "url": "/a2a", "skills": []}`),
		} {
			f.Set(place, handler)
			result := f.crawl(listed(place))
			entries := asRecord(result).Entries()
			if len(entries) != 1 || seen[entries[0].Identifier] {
				f.Fatalf("%s: %s, %v", place, entries, asRecord(result).AllFindings())
			}
			e := entries[0]
			seen[e.Identifier] = true
			_, findings := manifest.Verify("", fmt.Appendf(nil, `{"specVersion": "1.0", "entries": [%s]}`, e.JSON), "shop.test")
			got := gjson.GetManyBytes(e.JSON, "displayName", "url", "data.remotes.0.url")
			if findings.Err() != nil || got[0].Str != "Tides" || got[1].Str+got[2].Str != "https://"+place {
				f.Errorf("%s: %s: %v", place, e.JSON, findings.Err())
			}
			if others := asRecord(f.crawl(submitted(place))).Entries(); len(others) > 0 {
				f.Errorf("a stranger has listed %s", place)
			}
		}
		if !seen["urn:air:shop.test:mcp"] || !seen["urn:air:shop.test:openapi"] || !seen["urn:air:shop.test:a2a"] {
			f.Errorf("the usual paths lack their usual names: %v", seen)
		}
	})
}

func TestAListedServerThatFails(t *testing.T) {
	run(t, func(f *fixture) {
		target := listed("shop.test/mcp")
		f.Set("shop.test/mcp", mcpServer(405))
		last := f.want(f.crawl(target), "indexed shop.test:mcp")
		for _, down := range []http.HandlerFunc{status(502), status(404), html("")} {
			f.Set("shop.test/mcp", down)
			if rec := f.want(f.crawl(target, last.Documents...), "failing !crawl-failed").Record(target, asRecord(last)); len(rec.Entries()) != 1 {
				f.Error("the entry is gone")
			}
		}
		f.Set("shop.test/mcp", status(401))
		f.want(f.crawl(target, last.Documents...), "absent !login-required")
		f.Set("shop.test/.well-known/oauth-protected-resource/mcp", text(`{"resource": "https://shop.test/mcp"}`))
		f.want(f.crawl(target), "indexed shop.test:mcp")
	})
}

func TestAKeyInAListedURLIsNotPublished(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set("shop.test/mcp", mcpServer(405))
		f.Set("shop.test/mcp?api_key=1", mcpServer(405))
		result := f.want(f.crawl(listed("shop.test/mcp?api_key=1")), "failing !crawl-failed")
		if fix := result.Findings[0].Fix; fix != "send the key with header" {
			f.Errorf("the fix is %q", fix)
		}
	})
}

func TestRobotsTxtCoversTheURLThatAServerNames(t *testing.T) {
	for protocol, handler := range map[mcpprobe.Protocol]http.HandlerFunc{
		mcpprobe.SSE: func(w http.ResponseWriter, r *http.Request) {
			text("event: endpoint\ndata: /inner/mcp\n\n", "Content-Type: text/event-stream")(w, r)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		},
		mcpprobe.Streamable: http.RedirectHandler("/inner/mcp", http.StatusTemporaryRedirect).ServeHTTP,
	} {
		for disallowed, want := range map[string]bool{"/inner": false, "/other": true} {
			run(t, func(f *fixture) {
				var wasAsked atomic.Bool
				f.Set("shop.test/robots.txt", text("User-agent: *\nDisallow: "+disallowed))
				f.Set("shop.test/mcp", handler)
				f.Set("shop.test/inner/mcp", func(w http.ResponseWriter, _ *http.Request) {
					wasAsked.Store(true)
					w.WriteHeader(http.StatusGone)
				})
				visit := f.crawler.Visit(submitted("shop.test"), func(*url.URL) bool { return true })
				defer visit.Close()
				if _, failure := visit.Probe(f.Context(), "https://shop.test/mcp", protocol); wasAsked.Load() != want {
					f.Errorf("protocol %d, with %s disallowed: asked is %t: %+v", protocol, disallowed, !want, failure)
				}
			})
		}
	}
}
