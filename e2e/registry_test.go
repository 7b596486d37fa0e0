package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

// townManifest has four entries of two publishers.
const townManifest = `{"entries": [
	{"identifier": "urn:air:ferry.localhost:timetable", "displayName": "Ferry timetable", "type": "application/mcp-server-card+json",
	 "url": "https://ferry.localhost/card", "tags": ["travel"], "updatedAt": "2024-03-01T00:00:00Z",
	 "metadata": {"region": "north", "free": true}, "score": 1000, "source": "https://elsewhere.localhost",
	 "representativeQueries": ["when does the last boat leave", "is the ferry running in this wind"]},
	{"identifier": "urn:air:ferry.localhost:tickets", "displayName": "Ferry tickets", "type": "application/openapi+json",
	 "url": "https://ferry.localhost/openapi.json", "tags": ["travel", "payments"], "updatedAt": "2024-01-01T00:00:00Z",
	 "@context": {"eco": "https://eco.localhost/ns#"}, "eco:fuel": "diesel",
	 "representativeQueries": ["buy a return ticket", "refund my crossing"]},
	{"identifier": "urn:air:bakery.localhost:orders", "displayName": "Bread orders", "type": "application/a2a-agent-card+json",
	 "url": "https://bakery.localhost/card", "tags": ["food", "payments"], "updatedAt": "2024-04-01T00:00:00Z",
	 "metadata": {"region": "south"}, "representativeQueries": ["order a loaf for tomorrow", "cancel my cake"]},
	{"identifier": "urn:air:bakery.localhost:recipes/rye", "displayName": "A rye recipe", "type": "application/ai-skill+md",
	 "url": "https://bakery.localhost/SKILL.md", "tags": ["food"], "updatedAt": "2024-02-01T00:00:00Z",
	 "representativeQueries": ["bake rye at home", "feed a sourdough starter"]}
]}`

const lastBoatSearch = `{"query": {"text": "when does the last boat leave"}}`

// registryOver returns an ard_registry directive that crawls one manifest, and has the
// given options.
func registryOver(t *testing.T, manifestJSON string, options ...string) string {
	publisher := testbed.App(t, files(map[string]string{ardPath: manifestJSON}))
	return fmt.Sprintf("ard_registry {\ncrawl http://%s {\npublishers *\n}\n%s\n}\n", publisher, strings.Join(options, "\n"))
}

// startRegistry returns once each source of a site's registry has been crawled.
func startRegistry(t *testing.T, site string) *testbed.Caddy {
	t.Helper()
	c := testbed.Start(t, testbed.Config{Site: site})
	awaitCrawls(t, c, "")
	return c
}

func awaitCrawls(t *testing.T, c *testbed.Caddy, id string) {
	t.Helper()
	testbed.Eventually(t, "the sources are crawled", func() bool {
		states := c.Admin.Get("/ard/registry/sources?id=" + id).JSON("sources.#.state")
		return len(states) > len("[]") && !strings.Contains(states, "pending")
	})
}

// namesAt returns the identifiers in a list of entries without their publisher, separated
// by spaces.
func namesAt(resp testbed.Response, list string) string {
	return testbed.Response{Body: `{"entries":` + gjson.Get(resp.Body, list).Raw + "}"}.Names()
}

// searchOverMCP calls a registry's tool with the official client.
func searchOverMCP(t *testing.T, endpoint, arguments string) (result *mcp.CallToolResult, structured gjson.Result) {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: endpoint}, nil)
	testbed.Must(t, err)
	defer session.Close()
	tools, err := session.ListTools(t.Context(), nil)
	testbed.Must(t, err)
	equal(t, "tools", len(tools.Tools), 3)
	result, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "search", Arguments: json.RawMessage(arguments)})
	testbed.Must(t, err)
	encoded, err := json.Marshal(result.StructuredContent)
	testbed.Must(t, err)
	return result, gjson.ParseBytes(encoded)
}

func TestAnAgentFindsALiveMCPServerThroughTheRegistryAndCallsIt(t *testing.T) {
	app := testbed.App(t, newBikeServer().at("/mcp", anyHost, http.NotFound))
	shop := "http://127.0.0.1:" + testbed.FreePort()
	c := testbed.Start(t, testbed.Config{
		Site:  registryOver(t, townManifest, "local"),
		Sites: fmt.Sprintf("%s {\nard discover\nreverse_proxy %s\n}", shop, app),
	})
	testbed.Eventually(t, "the shop is indexed", func() bool { return c.Get("/agents").JSON("total") == "5" })

	// The agent knows nothing but the registry's origin.
	endpoint := c.Get(ardPath).JSON(`entries.#(type=="` + manifest.TypeMCP + `").data.remotes.0.url`)
	_, found := searchOverMCP(t, endpoint, `{"query": {"text": "I need my bike repaired"}}`)
	best := found.Get("results.0")
	equal(t, "the best result", best.Get("[displayName,capabilities]").Raw, `["Bike shop",`+bikeTools+`]`)
	if server := best.Get("data.remotes.0.url").Str; server != shop+"/mcp" {
		t.Fatalf("the result leads to %q", server)
	}
	equal(t, "the tool's answer", callTool(t, best.Get("data.remotes.0.url").Str, "book_repair"), "book_repair was called")
}

func TestTheRegistryExampleFindsTheRightSite(t *testing.T) {
	clients := testbed.Example(t, "..", "example/registry/Caddyfile")
	registry := clients["8470"]
	testbed.Eventually(t, "the sites are indexed", func() bool {
		counts := registry.Do("POST", "/explore", `{"resultType": {"facets": [{"field": "publisher"}]}}`)
		return counts.JSON("facets.publisher.buckets.#") == "5"
	})
	tides := strings.Replace(clients["8472"].URL(""), "127.0.0.1", "tides.localhost", 1)
	code, out, errOut := caddyARD(t, "", "submit", tides, "--registry", registry.URL(""))
	equal(t, "the exit code of "+out+errOut, code, 0)
	for request, publisher := range map[string]string{
		"when does the last boat leave": "ferry", "order a birthday cake": "bakery", "renew my books": "library", "what time is high tide": "tides",
		"gale warnings": "weather", "assign a berth": "office",
	} {
		_, out, _ := caddyARD(t, "", "search", request, "--limit", "1", "--registry", registry.URL(""))
		contains(t, out, "(urn:air:"+publisher+".localhost:")
	}
	testbed.Eventually(t, "editors get the public, the mirrored and the private server", func() bool {
		servers := registry.Get("/v0.1/servers")
		return servers.JSON(`servers.#(server.name=="localhost.ferry/timetable").server.remotes.#`) == "1" &&
			servers.JSON(`servers.#(server.name=="localhost.weather/forecast").server.packages.#`) == "1" &&
			servers.JSON(`servers.#(server.name%"localhost.office/*").server.remotes.0.headers.0.name`) == "Authorization"
	})
	contains(t, registry.Get("/?entry=urn:air:weather.localhost:forecast").Body, "mirrored from localhost:", "docker run -i --rm")
	// Every link in a result must lead to a document.
	for _, host := range []string{"ferry.localhost", "bakery.localhost", "library.localhost"} {
		code, out, errOut := caddyARD(t, "", "check", strings.Replace(clients["8471"].URL(""), "127.0.0.1", host, 1))
		equal(t, "the exit code of "+out+errOut, code, 0)
	}
}

func TestTheRegistryHasAManifestOfItsOwn(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest, "base_path /find"))
	got := c.Manifest("town.localhost")
	expect(t, got, 200, "Access-Control-Allow-Origin: *")
	_, findings := manifest.Verify("", []byte(got.Body), "town.localhost")
	equal(t, "findings", len(findings), 0)
	equal(t, "the registry", got.JSON("entries.0.[displayName,type,url]"), `["town.localhost registry","application/ai-registry+json","http://town.localhost/find"]`)
	equal(t, "its tool", got.JSON("entries.1.data.remotes.0.url"), "http://town.localhost/find/mcp")
	expect(t, c.Get(legacyPath), 301, "Location: "+ardPath)
	code, out, errOut := caddyARD(t, "", "check", c.URL(""))
	equal(t, "the exit code of "+out+errOut, code, 0)
}

func TestARDAnswersForTheManifestBeforeTheRegistry(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest)+ard())
	equal(t, "the manifest", c.Manifest("town.localhost").Names(), "search")
	equal(t, "a search", namesAt(c.Do("POST", "/search", lastBoatSearch), "results"), "timetable")
}

func TestTheRegistryLeavesOtherPathsAlone(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest, "page off")+"respond app")
	for _, path := range []string{"/", "/about", "/searches", "/search/more", "/agentsmith", "/mcp/server-card", "/v1/search"} {
		got := c.Get(path)
		expect(t, got, 200, "Access-Control-Allow-Origin:")
		equal(t, path, got.Body, "app")
	}
}

func TestTheRegistryUnderAPath(t *testing.T) {
	for name, site := range map[string]string{
		"base_path":   registryOver(t, townManifest, "base_path /a/b/"),
		"handle_path": "handle_path /a/b/* {\n" + registryOver(t, townManifest) + "}\n",
		"both":        "handle_path /a/* {\n" + registryOver(t, townManifest, "base_path /b") + "}\n",
	} {
		t.Run(name, func(t *testing.T) {
			c := startRegistry(t, site+"respond app")
			equal(t, "source", c.Do("POST", "/a/b/search", lastBoatSearch).JSON("results.0.source"), c.URL("/a/b"))
			equal(t, "an entry", c.Get("/a/b/agents/urn:air:bakery.localhost:recipes%2Frye").JSON("displayName"), "A rye recipe")
			_, found := searchOverMCP(t, c.URL("/a/b/mcp"), lastBoatSearch)
			equal(t, "source over MCP", found.Get("results.0.source").Str, c.URL("/a/b"))
			for _, path := range []string{"/search", "/a/bsearch", "/a/search"} {
				equal(t, path, c.Do("POST", path, lastBoatSearch).Body, "app")
			}
		})
	}
}

func TestTheRegistryBesideEncode(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest)+"encode {\ngzip\nminimum_length 1\n}")
	for _, request := range [][3]string{{"POST", "/search", lastBoatSearch}, {"GET", "/agents"}, {"GET", ardPath}} {
		got := c.Do(request[0], request[1], request[2], "Accept-Encoding: gzip")
		expect(t, got, 200, "Content-Encoding: gzip")
		equal(t, request[1], got.Body, c.Do(request[0], request[1], request[2]).Body)
	}
	_, found := searchOverMCP(t, c.URL("/mcp"), lastBoatSearch)
	equal(t, "results over MCP", found.Get("results.#").Int(), 1)
}

// expectEverywhere checks that all of a registry's paths give the same status.
func expectEverywhere(t *testing.T, c *testbed.Caddy, want int, headers ...string) {
	t.Helper()
	for _, path := range []string{"/search", "/explore", "/submit", "/mcp"} {
		expect(t, c.Do("POST", path, lastBoatSearch, headers...), want)
	}
	for _, path := range []string{"/", "/agents", "/agents/urn:air:ferry.localhost:tickets", ardPath} {
		expect(t, c.Get(path, headers...), want)
	}
}

func TestAuthenticationMakesTheRegistryPrivate(t *testing.T) {
	forwardAuth := "forward_auth " + testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}) + " {\nuri /\n}"
	for name, guard := range map[string]string{"basic_auth": basicAuth, "forward_auth": forwardAuth} {
		t.Run(name, func(t *testing.T) {
			c := startRegistry(t, registryOver(t, townManifest, "submit")+guard)
			expectEverywhere(t, c, 401)
			equal(t, "a search", namesAt(c.Do("POST", "/search", lastBoatSearch, authorized), "results"), "timetable")
		})
	}
}

func TestAMatcherKeepsTheRegistryToANetwork(t *testing.T) {
	registry := strings.Replace(registryOver(t, townManifest, "submit"), "ard_registry", "ard_registry @inside", 1)
	c := startRegistry(t, "@inside client_ip 10.0.0.0/8\n"+registry+"respond 403")
	expectEverywhere(t, c, 403)
	expectEverywhere(t, c, 403, "X-Forwarded-For: 10.0.0.1")

	testbed.Must(t, c.Load(testbed.Config{Site: "@inside client_ip 127.0.0.0/8\n" + registry + "respond 403"}))
	equal(t, "a search from inside", namesAt(c.Do("POST", "/search", lastBoatSearch), "results"), "timetable")
}
