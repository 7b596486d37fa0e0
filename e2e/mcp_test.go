package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/canned"
)

// bikeServer is an MCP server built with the official SDK. Its list of tools has three
// pages.
type bikeServer struct {
	*mcp.Server
	mu      sync.Mutex
	methods []string
}

const bikeTools = `["book_repair","find_bike","price_part"]`

func newBikeServer() *bikeServer {
	s := &bikeServer{Server: mcp.NewServer(&mcp.Implementation{Name: "bikes", Title: "Bike shop", Version: "2.1.0"},
		&mcp.ServerOptions{PageSize: 1, Instructions: "Sells and mends bikes."})}
	s.addTool("find_bike", "Find a bike that fits. Returns a list.")
	s.addTool("book_repair", "Book a repair at the workshop.")
	s.addTool("price_part", "Tell what a spare part costs.")
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			s.mu.Lock()
			s.methods = append(s.methods, method)
			s.mu.Unlock()
			return next(ctx, method, req)
		}
	})
	return s
}

func (s *bikeServer) addTool(name, description string) {
	s.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " was called"}}}, nil
		})
}

// at serves the MCP server at a path, and passes other paths to rest.
func (s *bikeServer) at(path string, opts mcp.StreamableHTTPOptions, rest http.HandlerFunc) http.HandlerFunc {
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, &opts)
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			handler.ServeHTTP(w, r)
		} else {
			rest(w, r)
		}
	}
}

var anyHost = mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}

func callTool(t *testing.T, endpoint, name string) string {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: endpoint, DisableStandaloneSSE: true}, nil)
	testbed.Must(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name})
	testbed.Must(t, err)
	return result.Content[0].(*mcp.TextContent).Text
}

func TestALiveMCPServerIsListed(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		for _, asJSON := range []bool{false, true} {
			t.Run(fmt.Sprint("stateless ", stateless, ", JSON ", asJSON), func(t *testing.T) {
				server, opts := newBikeServer(), anyHost
				opts.Stateless, opts.JSONResponse = stateless, asJSON
				c := testbed.Site(t, "ard discover\nreverse_proxy %s", testbed.App(t, server.at("/mcp", opts, http.NotFound)))
				revision := strings.Join(mcp.SupportedProtocolVersions()[map[bool]int{false: 1}[stateless]:], `","`)
				equal(t, "entries", c.Manifest(shop).JSON("entries"), `[{"identifier":"urn:air:shop.example:mcp","displayName":"Bike shop",`+
					`"type":"application/mcp-server-card+json","description":"Sells and mends bikes.",`+
					`"representativeQueries":["Book a repair at the workshop.","Find a bike that fits.","Tell what a spare part costs."],"capabilities":`+bikeTools+`,"version":"2.1.0",`+
					`"data":{"$schema":"https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json","name":"example.shop/mcp","title":"Bike shop",`+
					`"description":"Sells and mends bikes.","version":"2.1.0","remotes":[{"type":"streamable-http","url":"http://shop.example/mcp","supportedProtocolVersions":["`+revision+`"]}]}}]`)
				equal(t, "findings", c.Admin.Get("/ard/sites/"+shop).JSON("findings"), "[]")
				testbed.Eventually(t, "the session has ended", func() bool { return len(slices.Collect(server.Sessions())) == 0 })
				for _, method := range server.methods {
					contains(t, "server/discover initialize notifications/initialized tools/list", method)
				}
				equal(t, "a client's call", callTool(t, c.Get(ardPath).JSON("entries.0.data.remotes.0.url"), "find_bike"), "find_bike was called")
			})
		}
	}
}

func TestTheEntryFollowsTheServersTools(t *testing.T) {
	server := newBikeServer()
	app := newMock(t, server.at("/api/mcp", anyHost, http.NotFound))
	c := testbed.Site(t, "ard discover {\nrefresh 20ms\n}\nreverse_proxy %s", app.addr)
	equal(t, "at first", c.Manifest(shop).JSON("entries.0.[capabilities,data.remotes.0.url]"), `[`+bikeTools+`,"http://shop.example/api/mcp"]`)
	server.RemoveTools("book_repair", "price_part")
	server.addTool("rent_bike", "Rent a bike for a day.")
	testbed.Eventually(t, "the tools change", func() bool { return c.Manifest(shop).JSON("entries.0.capabilities") == `["find_bike","rent_bike"]` })

	app.set(closeConnection)
	awaitFailure(t, c, shop, `"status": 502`)
	equal(t, "while it is down", c.Manifest(shop).Names(), "mcp")
	app.set(http.NotFound)
	await(t, c, shop, "")
}

func TestWhereALiveServerIsFound(t *testing.T) {
	addSlash := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			http.Redirect(w, r, "http://localhost:8000/mcp/", http.StatusTemporaryRedirect)
		} else {
			http.NotFound(w, r)
		}
	}
	for name, tc := range map[string]struct{ served, site, names, url string }{
		"a redirect":            {"/mcp/", "ard discover\nPROXY", "mcp", "/mcp/"},
		"a given path":          {"/rpc", "ard {\ndiscover /rpc\n}\nPROXY", "mcp", "/rpc"},
		"from":                  {"/rpc", "ard {\nentry bikes {\nfrom /rpc\n}\n}\nPROXY", "bikes", "/rpc"},
		"from beside discover":  {"/mcp", "ard discover {\nentry bikes {\nfrom /mcp\n}\n}\nPROXY", "bikes", "/mcp"},
		"a prefix":              {"/mcp", "ard discover\nhandle_path /tools/* {\nPROXY\n}", "mcp", "/tools/mcp"},
		"a prefix and redirect": {"/mcp/", "ard discover\nhandle_path /tools/* {\nPROXY\n}", "mcp", "/tools/mcp/"},
		"its own prefix":        {"/", "ard discover\nhandle_path /mcp/* {\nPROXY\n}", "mcp", "/mcp/"},
		"an exact path":         {"/v1/mcp", "ard discover\nhandle /v1/mcp {\nPROXY\n}", "mcp", "/v1/mcp"},
	} {
		t.Run(name, func(t *testing.T) {
			app := testbed.App(t, newBikeServer().at(tc.served, anyHost, addSlash))
			c := testbed.Site(t, "%s", strings.Replace(tc.site, "PROXY", "reverse_proxy "+app, 1))
			got := c.Manifest(shop)
			equal(t, "entries", got.Names(), tc.names)
			equal(t, "entry", got.JSON("entries.0.[url,capabilities,data.name,data.remotes.0.url]"), `[`+bikeTools+`,"example.shop/`+tc.names+`","http://shop.example`+tc.url+`"]`)
			equal(t, "warnings", c.Admin.Get("/ard/sites/"+shop).JSON(`findings.#(severity!="note")#`), "[]")
		})
	}
}

func cardFor(endpoint string) string {
	return `{"name":"example.shop/bikes","title":"Bikes","version":"1","description":"Bikes.","remotes":[{"type":"streamable-http","url":"` + endpoint + `"}]}`
}

func TestWhereACardsToolsComeFrom(t *testing.T) {
	const olderCard = `{"serverInfo":{"name":"bikes"},"tools":[{"name":"old_tool","description":"Do what the old card says."}]}`
	elsewhere := newMock(t, newBikeServer().at("/mcp", anyHost, http.NotFound))
	for name, tc := range map[string]struct{ endpoint, tools string }{
		"its endpoint":                {"https://shop.example/rpc", bikeTools},
		"an older card, if elsewhere": {"http://" + elsewhere.addr + "/mcp", `["old_tool"]`},
		"an older card, if missing":   {"https://shop.example/typo", `["old_tool"]`},
	} {
		t.Run(name, func(t *testing.T) {
			cards := files(map[string]string{"/server-card": cardFor(tc.endpoint), "/.well-known/mcp/server-card.json": olderCard})
			c := testbed.Site(t, "ard discover\nreverse_proxy %s", testbed.App(t, newBikeServer().at("/rpc", anyHost, cards)))
			got := c.Manifest(shop)
			equal(t, "entries", got.JSON("entries.#.[displayName,url,capabilities]"), `[["Bikes","http://shop.example/server-card",`+tc.tools+`]]`)
			equal(t, "has queries", got.JSON("entries.0.representativeQueries") != "", true)
		})
	}
	equal(t, "requests elsewhere", len(elsewhere.seen("")), 0)
}

func TestACardThatNamesItsHomePageGetsTheToolsOfTheSitesServer(t *testing.T) {
	for _, home := range []string{"https://shop.example", "https://shop.example/"} {
		card := files(map[string]string{"/server-card": `{"serverInfo":{"name":"bikes"},"url":"` + home + `"}`})
		c := testbed.Site(t, "ard discover\nreverse_proxy %s", testbed.App(t, newBikeServer().at("/mcp", anyHost, card)))
		equal(t, "tools for "+home, c.Manifest(shop).JSON("entries.#.capabilities"), "["+bikeTools+"]")
	}
}

func TestAServerBehindOAuth(t *testing.T) {
	const metadata = "/.well-known/oauth-protected-resource"
	for name, tc := range map[string]struct{ challenge, path, resource, names, codes string }{
		"named by the challenge": {`Bearer resource_metadata="http://localhost:3000/meta"`, "/meta", "https://shop.example/mcp", "mcp", `["no-queries"]`},
		"by its path":            {"Bearer", metadata + "/mcp", "https://shop.example/mcp", "mcp", `["no-queries"]`},
		"of a whole locked app":  {"Bearer", metadata, "https://shop.example", "", `["locked-server"]`},
		"at a private address":   {"Bearer", metadata + "/mcp", "http://localhost:3000/mcp", "mcp", `["private-endpoint","no-queries"]`},
		"of another resource":    {"Bearer", metadata, "https://shop.example/api", "", `["nothing-discovered"]`},
		"of another site":        {"Bearer", metadata, "https://bank.example/mcp", "", `["nothing-discovered"]`},
		"a bare 401":             {"Bearer", "/none", "", "", `["nothing-discovered"]`},
	} {
		t.Run(name, func(t *testing.T) {
			c := testbed.Site(t, "ard discover\nreverse_proxy %s", testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == tc.path {
					send(w, "application/json", `{"resource":"`+tc.resource+`","resource_name":"Staff tools","authorization_servers":["https://login.example"]}`)
				} else {
					canned.Reply(401, "", "Www-Authenticate: "+tc.challenge)(w, r)
				}
			}))
			got := c.Manifest(shop)
			equal(t, "entries", got.Names(), tc.names)
			equal(t, "findings", c.Admin.Get("/ard/sites/"+shop).JSON("findings.#.code"), tc.codes)
			if tc.names != "" {
				equal(t, "entry", got.JSON("entries.0.[displayName,data.remotes]"),
					`["Staff tools",[{"type":"streamable-http","url":"http://shop.example/mcp","headers":[{"name":"Authorization","isRequired":true,"isSecret":true}]}]]`)
				equal(t, "recipes", len(c.Logs(`entry mcp {\n\tfrom /mcp\n`)), 1)
			}
		})
	}
}

func TestALockedServerOnOnePath(t *testing.T) {
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			canned.Reply(401, "", `Www-Authenticate: Bearer resource_metadata="http://localhost:3000/meta"`)(w, r)
		} else {
			files(map[string]string{"/meta": `{"resource":"http://localhost:3000"}`})(w, r)
		}
	})
	for site, want := range map[string]string{
		"ard discover\nPROXY": `mcp ["private-endpoint","no-queries"]`,
		"ard discover {\nentry staff {\nfrom /mcp\nquery \"book my next holiday\"\nquery \"show my pay slip\"\n}\n}\nPROXY": `staff ["private-endpoint","replaced"]`,
		"ard discover\nhandle_path /locked/* {\nPROXY\n}":                                                                   ` ["locked-server"]`,
	} {
		t.Run(want, func(t *testing.T) {
			c := testbed.Site(t, "%s", strings.Replace(site, "PROXY", "reverse_proxy "+app, 1))
			equal(t, "entries and findings", c.Manifest(shop).Names()+" "+c.Admin.Get("/ard/sites/"+shop).JSON("findings.#.code"), want)
		})
	}
}

func TestAServerThatRefusesTheHost(t *testing.T) {
	const fix = "header_up Host {upstream_hostport}"
	app := testbed.App(t, newBikeServer().at("/mcp", mcp.StreamableHTTPOptions{}, http.NotFound))
	c := testbed.Site(t, "ard discover\nreverse_proxy %s", app)
	equal(t, "entries", c.Manifest(shop).Names(), "")
	equal(t, "findings", c.Admin.Get("/ard/sites/"+shop).JSON("findings.#.code"), `["host-refused"]`)
	equal(t, "log lines", len(c.Logs("host-refused", fix)), 1)
	testbed.Must(t, c.Load(testbed.Config{Site: "ard discover\nreverse_proxy " + app + " {\n" + fix + "\n}"}))
	equal(t, "with that line", c.Manifest(shop).JSON("entries.0.data.remotes.0.url"), "http://shop.example/mcp")
}

func TestAMisbehavingMCPServerAffectsOnlyItsEntry(t *testing.T) {
	// listing returns an MCP server that behaves correctly, except that tools handles
	// tools/list.
	listing := func(tools func(w http.ResponseWriter, r *http.Request, id json.RawMessage)) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			var call struct {
				ID     json.RawMessage
				Method string
			}
			switch _ = json.NewDecoder(r.Body).Decode(&call); call.Method {
			case "initialize":
				w.Header().Set("Mcp-Session-Id", "1")
				send(w, "application/json", `{"jsonrpc":"2.0","id":`+string(call.ID)+`,"result":{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"x"}}}`)
			case "tools/list":
				tools(w, r, call.ID)
			case "server/discover":
				w.WriteHeader(http.StatusBadRequest)
			default:
				w.WriteHeader(http.StatusAccepted)
			}
		}
	}
	result := func(text string) http.HandlerFunc {
		return listing(func(w http.ResponseWriter, _ *http.Request, id json.RawMessage) {
			send(w, "application/json", `{"jsonrpc":"2.0","id":`+string(id)+`,"result":`+text+`}`)
		})
	}
	endless := func(contentType, chunk string) http.HandlerFunc {
		return listing(func(w http.ResponseWriter, r *http.Request, _ json.RawMessage) {
			for w.Header().Set("Content-Type", contentType); r.Context().Err() == nil; {
				_, _ = io.WriteString(w, strings.Repeat(chunk, 1<<14))
			}
		})
	}
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		says    string
	}{
		"endless JSON":      {endless("application/json", "    "), "past the limit of 16 MiB"},
		"an endless event":  {endless("text/event-stream", "data:    "), "past the limit of 16 MiB"},
		"endless pages":     {result(`{"tools":[],"nextCursor":"again"}`), "the pages never end"},
		"malformed tools":   {result(`{"tools":7}`), "listing the tools"},
		"deeply nested":     {result(`{"tools":[{"name":"a","inputSchema":` + strings.Repeat("[", 4<<20) + strings.Repeat("]", 4<<20) + `}]}`), "listing the tools"},
		"silence":           {listing(func(w http.ResponseWriter, r *http.Request, _ json.RawMessage) { hang(w, r) }), "no answer within 4s"},
		"some other JSON":   {canned.Reply(200, `{"ok":true}`, "Content-Type: application/json"), "not an MCP server"},
		"a page for a POST": {singlePageApp, "not an MCP server"},
	} {
		t.Run(name, func(t *testing.T) {
			server := newMock(t, tc.handler)
			c := testbed.Site(t, "ard discover\nreverse_proxy /mcp %s\nreverse_proxy %s", server.addr, testbed.App(t, appWithCard(http.NotFound)))
			awaitFailure(t, c, shop, tc.says)
			equal(t, "entries", c.Manifest(shop).Names(), "a2a")
			if tc.says != "not an MCP server" {
				equal(t, "the session is ended", slices.ContainsFunc(server.seen(""), func(r *http.Request) bool { return r.Method == http.MethodDelete }), true)
			}
		})
	}
}

func TestCheckConnectsToAnMCPServer(t *testing.T) {
	app := testbed.App(t, newBikeServer().at("/mcp", anyHost, newBikeServer().overSSE("/events", func(w http.ResponseWriter, r *http.Request) {
		origin := "http://" + r.Host
		overSSE := func(path string) string { return strings.Replace(cardFor(origin+path), "streamable-http", "sse", 1) }
		files(map[string]string{
			"/good-card": cardFor(origin + "/mcp"), "/typo-card": cardFor(origin + "/mpc"),
			"/sse-card": overSSE("/events"), "/gone-card": overSSE("/gone"),
			"/home-card": `{"serverInfo":{"name":"bikes"},"url":"` + origin + `/"}`,
		})(w, r)
	})))
	entry := func(name, source string) string {
		return "entry " + name + " {\ndisplay_name X\ntype mcp\n" + source + "\nquery \"find a red bike\"\nquery \"mend my old bike\"\n}\n"
	}
	c := testbed.Site(t, "ard {\n%s}\nreverse_proxy %s", entry("good", "url /good-card")+entry("sse", "url /sse-card")+entry("gone", "url /gone-card")+entry("home", "url /home-card")+entry("live", "from /mcp")+entry("typo", "url /typo-card")+entry("slip", "url /mcp"), app)
	equal(t, "warnings at load", len(c.Logs("url-is-endpoint", "write from /mcp")), 1)
	code, out, _ := caddyARD(t, "", "check", "--json", c.URL(""))
	report := testbed.Response{Body: out}
	equal(t, "exit code", code, 1)
	equal(t, "findings", report.JSON(`findings.#(severity!="note")#.[entry,code]|@ugly`),
		`[["urn:air:agent.localhost:gone","dead-endpoint"],["urn:air:agent.localhost:typo","dead-endpoint"],["urn:air:agent.localhost:slip","url-is-endpoint"]]`)
}
