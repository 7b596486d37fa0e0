package e2e

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// overSSE serves the MCP server at a path, in the older transport only.
func (s *bikeServer) overSSE(path string, rest http.HandlerFunc) http.HandlerFunc {
	handler := mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return s.Server }, &mcp.SSEOptions{DisableLocalhostProtection: true})
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			handler.ServeHTTP(w, r)
		} else {
			rest(w, r)
		}
	}
}

func TestAnSSEServerIsListed(t *testing.T) {
	for name, tc := range map[string]struct{ served, site, url string }{
		"the usual path": {"/sse", "ard discover\nPROXY", "/sse"},
		"at /mcp":        {"/mcp", "ard discover\nPROXY", "/mcp"},
		"under /mcp":     {"/mcp/sse", "ard discover\nPROXY", "/mcp/sse"},
		"a given path":   {"/rpc", "ard discover /rpc\nPROXY", "/rpc"},
		"a prefix":       {"/tools/sse", "ard discover\nhandle /tools/* {\nPROXY\n}", "/tools/sse"},
	} {
		t.Run(name, func(t *testing.T) {
			server := newBikeServer()
			app := newMock(t, server.overSSE(tc.served, http.NotFound))
			site := strings.Replace(tc.site, "PROXY", "reverse_proxy "+app.addr, 1)
			c := testbed.Site(t, "%s", site)
			const members = "entries.#.[capabilities,data.remotes.0.type,data.remotes.0.url]"
			want := `[[` + bikeTools + `,"sse","http://shop.example` + tc.url + `"]]`
			equal(t, "entries", c.Manifest(shop).JSON(members), want)
			testbed.Eventually(t, "the session has ended", func() bool { return len(slices.Collect(server.Sessions())) == 0 })
			equal(t, "warnings in the log", strings.Join(c.Logs(`"level":"warn"`, "reverse_proxy"), "\n"), "")

			app.set(status(502))
			testbed.Must(t, c.Load(testbed.Config{Site: site + "\nheader X-Reloaded yes"}))
			equal(t, "while it is down", c.Manifest(shop).JSON(members), want)
		})
	}
}

func TestAnotherEventStreamIsLeftSoon(t *testing.T) {
	elsewhere := newMock(t, http.NotFound)
	for name, tc := range map[string]struct {
		start, repeated string
	}{
		"no header":        {},
		"silence":          {start: ": hello\n\n"},
		"other events":     {repeated: "event: price\ndata: 7\n\n"},
		"comments":         {repeated: ": still here\n\n"},
		"one line":         {repeated: "data"},
		"another site's":   {start: "event: endpoint\ndata: http://" + elsewhere.addr + "/messages\n\n"},
		"without a scheme": {start: "event: endpoint\ndata: //" + elsewhere.addr + "/messages\n\n"},
	} {
		t.Run(name, func(t *testing.T) {
			var ended atomic.Int32
			app := newMock(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/sse" {
					http.NotFound(w, r)
					return
				}
				defer ended.Add(1)
				w.Header().Set("Content-Type", "text/event-stream")
				if tc.start != "" {
					_, _ = io.WriteString(w, tc.start)
					_ = http.NewResponseController(w).Flush()
				}
				for err := error(nil); tc.repeated != "" && err == nil; {
					_, err = io.WriteString(w, tc.repeated)
				}
				<-r.Context().Done()
			})
			c := testbed.Site(t, "ard discover\nreverse_proxy %s", app.addr)
			testbed.Eventually(t, "there is no server", func() bool {
				return c.Admin.Get("/ard/sites/"+shop).JSON(`sources.0.paths.#(path=="/sse").outcome`) == "absent"
			})
			testbed.Eventually(t, "the stream is closed", func() bool { return ended.Load() == 1 })
			equal(t, "requests", len(app.seen("/sse"))+len(app.seen("/messages")), 1)
		})
	}
	equal(t, "requests elsewhere", len(elsewhere.seen("")), 0)
}

func TestA301ToASlashIsFollowed(t *testing.T) {
	app := testbed.App(t, newBikeServer().at("/mcp/", anyHost, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			http.Redirect(w, r, "http://localhost:8000/mcp/", http.StatusMovedPermanently)
		} else {
			http.NotFound(w, r)
		}
	}))
	c := testbed.Site(t, "ard discover\nreverse_proxy %s", app)
	equal(t, "endpoint", c.Manifest(shop).JSON("entries.#.data.remotes.0.url"), `["http://shop.example/mcp/"]`)
	equal(t, "a client's call", callTool(t, c.Get(ardPath).JSON("entries.0.data.remotes.0.url"), "find_bike"), "find_bike was called")
}

func TestReadAsAppliesToAnSSEServer(t *testing.T) {
	t.Setenv("READER_TOKEN", privateToken)
	app := testbed.App(t, wanting("X-Api-Key", privateToken, newBikeServer().overSSE("/sse", http.NotFound)))
	c := testbed.Start(t, testbed.Config{Sites: namedSite("bikes", discoverWith(withKey, "public")+"reverse_proxy "+app)})
	equal(t, "entry", c.Manifest("bikes.localhost").JSON("entries.0.[capabilities,data.remotes.0.type,data.remotes.0.headers.0.name]"), `[`+bikeTools+`,"sse","X-Api-Key"]`)
}

func TestTheRegistryReadsSSEServers(t *testing.T) {
	for name, entry := range map[string]string{
		"crawl /sse":      "",
		"crawl /events":   "",
		"a card as data":  `"data":{"name":"a/b","remotes":[{"type":"sse","url":"ENDPOINT"}]}`,
		"a card at a url": `"url":"/card.json"`,
		"the url itself":  `"url":"ENDPOINT"`,
	} {
		t.Run(name, func(t *testing.T) {
			server, path := newBikeServer(), "/events"
			if name == "crawl /sse" {
				path = "/sse"
			}
			app := newMock(t, http.NotFound)
			origin := "http://" + app.addr
			endpoint := origin + path
			app.set(server.overSSE(path, files(map[string]string{
				"/card.json": strings.Replace(cardFor(endpoint), "streamable-http", "sse", 1),
				"/ard.json":  documentOf(mcpEntry("agent.localhost:bikes", strings.Replace(entry, "ENDPOINT", endpoint, 1))),
			})))
			target := origin + "/ard.json"
			if entry == "" {
				target = endpoint
			}
			c := testbed.Start(t, testbed.Config{Site: registryDirective("crawl " + target)})
			awaitBody(t, func() testbed.Response { return c.Get("/?q=repair") }, "book_repair")
			got := awaitBody(t, func() testbed.Response { return c.Get(serversPath) }, endpoint)
			equal(t, "remotes", got.JSON("servers.0.server.remotes.#.[type,url]"), `[["sse","`+endpoint+`"]]`)
			contains(t, c.Get("/?entry="+url.QueryEscape(searchFor(c, "repair").JSON("results.0.identifier"))).Body, "(SSE)")
			testbed.Eventually(t, "the sessions have ended", func() bool { return len(slices.Collect(server.Sessions())) == 0 })
		})
	}
}
