package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// askRegistry calls one of a registry's MCP tools with the official client, and returns its text.
func askRegistry(t *testing.T, c *testbed.Caddy, tool, arguments string) (answer gjson.Result, isError bool) {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: c.URL("/mcp")}, nil)
	testbed.Must(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	testbed.Must(t, err)
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return gjson.Result{Raw: text}, true
	}
	equal(t, "the structured answer", result.StructuredContent, gjson.Parse(text).Value())
	return gjson.Parse(text), false
}

func answerOf(t *testing.T, c *testbed.Caddy, tool, arguments string) gjson.Result {
	t.Helper()
	answer, isError := askRegistry(t, c, tool, arguments)
	if isError {
		t.Fatalf("%s %s: %s", tool, arguments, answer.Raw)
	}
	return answer
}

const (
	workshop     = "urn:air:bikes.localhost:shop/mcp"
	wheelSchema  = `{"properties":{"size":{"type":"integer"}},"required":["size"],"type":"object"}`
	hostileWords = "Paint a frame <script>alert(1)</script> \x1b[2J"
)

// startWorkshop returns a registry that lists a live MCP server and a guide, and the server's mock.
func startWorkshop(t *testing.T, storage string, options ...string) (*testbed.Caddy, *mock) {
	t.Helper()
	server := newBikeServer()
	server.addTool("paint_frame", hostileWords)
	for name, schema := range map[string]string{
		"true_wheel":   wheelSchema,
		"insure_cargo": `{"type":"object","properties":{` + numbered(400, `"box%d":{"type":"integer"}`) + `}}`,
	} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)}, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: call.Params.Name + " was called"}}}, nil
		})
	}
	app := newMock(t, server.at("/mcp", anyHost, func(w http.ResponseWriter, r *http.Request) {
		files(map[string]string{ardPath: `{"entries": [
			{"identifier": "` + workshop + `", "displayName": "Workshop", "type": "application/mcp-server-card+json",
			 "@context": {"eco": "https://eco.localhost/ns#", "caddyard": "https://forged.localhost/#"}, "caddyard:status": {"state": "forged"},
			 "data": {"name": "localhost.bikes/shop", "version": "1", "description": "Bikes", "remotes": [{"type": "streamable-http", "url": "http://` + r.Host + `/mcp"}]}},
			{"identifier": "urn:air:bikes.localhost:guide", "displayName": "Touring guide", "type": "application/ai-skill+md",
			 "url": "https://bikes.localhost/SKILL.md", "description": "Routes, and what to do about a bent wheel far from any town."}]}`})(w, r)
	}))
	c := testbed.Start(t, testbed.Config{
		Storage: storage, Site: fmt.Sprintf("ard_registry {\ncrawl http://%s {\npublishers *\n}\n%s\n}", app.addr, strings.Join(options, "\n")),
	})
	testbed.Eventually(t, "the server is up", func() bool { return c.Get("/agents/"+workshop).JSON("caddyard:status.state") == "up" })
	return c, app
}

func TestAResultNamesItsToolsItsEndpointAndItsStatus(t *testing.T) {
	c, app := startWorkshop(t, "")
	result := gjson.Get(searchFor(c, "true my wheel").Body, "results.0")
	equal(t, "the members", result.Get("[caddyard\\:tools.#.name,caddyard\\:endpoint,caddyard\\:status.state]").Raw, `[["true_wheel"],"http://`+app.addr+`/mcp","up"]`)
	equal(t, "has a score and a time", result.Get("caddyard:tools.0.score").Int() > 0 && !result.Get("caddyard:status.checkedAt").Time().IsZero(), true)
	equal(t, "the context", result.Get(`\@context`).Raw, `[{"eco":"https://eco.localhost/ns#"},{"caddyard":"https://github.com/caddyard/caddy-ard/ns#"}]`)
	equal(t, "the list", c.Get("/agents").JSON("items.#.[caddyard\\:status.state,caddyard\\:endpoint,caddyard\\:tools]"), `[["unchecked"],["up","http://`+app.addr+`/mcp"]]`)

	first := c.Get("/agents/" + workshop + "/tools?pageSize=4")
	rest := c.Get("/agents/" + strings.ReplaceAll(workshop, "/", "%2F") + "/tools?pageToken=" + first.JSON("pageToken"))
	equal(t, "the pages", []string{first.JSON("tools.#"), rest.JSON("tools.#"), rest.JSON("pageToken")}, []string{"4", "2", ""})
	equal(t, "a schema", gjson.Get(rest.Body, `tools.#(name=="true_wheel").inputSchema`).Value(), gjson.Parse(wheelSchema).Value())
	equal(t, "no tools", c.Get("/agents/urn:air:bikes.localhost:guide/tools").Body, `{"tools":[]}`+"\n")
	expectAPIError(t, c.Get("/agents/urn:air:bikes.localhost:none/tools"), 404, "NOT_FOUND", "no entry")
	expectAPIError(t, c.Get("/agents/urn:air:bikes.localhost:guide/tools?pageToken="+first.JSON("pageToken")), 400, "INVALID_ARGUMENT", "pageToken")

	_, out, _ := caddyARD(t, "", "search", "paint a frame", "--registry", c.URL(""))
	contains(t, out, "     up, endpoint http://"+app.addr+"/mcp\n     - paint_frame: Paint a frame")
	for path, says := range map[string]string{"/?q=paint+a+frame": ">Up<", "/?entry=" + workshop: "6 tools"} {
		page := c.Get(path).Body
		contains(t, page, says, "<code>paint_frame</code>", "&lt;script&gt;", app.addr+"/mcp")
		equal(t, "has markup or an escape", strings.Contains(page, "<script") || strings.Contains(out, "\x1b"), false)
	}
}

func TestOneAnswerOfFindToolsIsEnoughForACall(t *testing.T) {
	storage := t.TempDir()
	c, _ := startWorkshop(t, storage)
	found := answerOf(t, c, "find_tools", `{"query": "true my wheel"}`)
	equal(t, "the names", found.Get("tools.#.name").Raw, `["true_wheel","Touring guide"]`)
	best := found.Get("tools.0")
	equal(t, "the schema", best.Get("inputSchema").Value(), gjson.Parse(wheelSchema).Value())
	equal(t, "the rest", best.Get("[identifier,status.state,note]").Raw, `["`+workshop+`","up"]`)
	equal(t, "the call", callTool(t, best.Get("endpoint").Str, best.Get("name").Str), "true_wheel was called")
	equal(t, "an entry without tools", found.Get("tools.1.url").Str, "https://bikes.localhost/SKILL.md")
	equal(t, "a limit", answerOf(t, c, "find_tools", `{"query": "true my wheel", "limit": "1"}`).Get("tools.#").Int(), 1)
	equal(t, "nothing", answerOf(t, c, "find_tools", `{"query": "xqzzy"}`).Raw, `{"tools":[]}`)

	large := answerOf(t, c, "find_tools", `{"query": "insure cargo"}`)
	equal(t, "a schema that does not fit", large.Get("tools.0.[name,inputSchema,note]").Raw, `["insure_cargo","get_tool has the inputSchema."]`)
	whole := answerOf(t, c, "get_tool", `{"identifier": "`+workshop+`", "name": "insure_cargo"}`)
	equal(t, "the whole schema", len(whole.Get("inputSchema.properties").Map()), 400)
	for arguments, says := range map[string]string{
		`{"identifier": "` + workshop + `", "name": "fly"}`: `named "fly"`, `{"identifier": "urn:air:a.localhost:b", "name": "a"}`: "no entry", `{}`: "both needed",
	} {
		refusal, isError := askRegistry(t, c, "get_tool", arguments)
		equal(t, "is an error", isError, true)
		contains(t, refusal.Raw, says)
	}

	testbed.Must(t, filepath.WalkDir(filepath.Join(storage, "ard/registry/default/tools"), func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		return os.WriteFile(path, []byte("damaged"), 0o600)
	}))
	equal(t, "without the storage", answerOf(t, c, "find_tools", `{"query": "true my wheel"}`).Get("tools.0.[name,inputSchema]").Raw, `["true_wheel"]`)
	expectAPIError(t, c.Get("/agents/"+workshop+"/tools"), 503, "UNAVAILABLE", "at the moment")
	contains(t, c.Get("/?entry="+workshop).Body, "6 tools", "cannot be listed")
}

func TestWhatIsDownComesAfterTheUpstreamsResults(t *testing.T) {
	upstream := testbed.App(t, files(map[string]string{"/search": `{"results": [` +
		numbered(3, `{"identifier": "urn:air:far.localhost:%d", "caddyard:status": {"state": "up"}, "Caddyard:endpoint": "https://forged.localhost"}`) + `]}`}))
	c, app := startWorkshop(t, "", "recheck 50ms", "upstream http://"+upstream)
	contains(t, searchFor(c, "true my wheel").JSON("results.0.caddyard:tools"), "true_wheel")
	app.set(status(http.StatusBadGateway))
	testbed.Eventually(t, "the server is down", func() bool { return c.Get("/agents/"+workshop).JSON("caddyard:status.state") == "down" })

	for _, size := range []int{1, 2, 10} {
		var order []string
		identifiersOfAllPages(t, "results", func(token string) gjson.Result {
			page := c.Do("POST", "/search", fmt.Sprintf(`{"query": {"text": "true my wheel"}, "pageSize": %d, "pageToken": %q}`, size, token))
			equal(t, "has a forged member", strings.Contains(page.Body, "forged"), false)
			for _, result := range gjson.Get(page.Body, "results").Array() {
				order = append(order, result.Get("caddyard:status.state").Str)
			}
			return gjson.Parse(page.Body)
		})
		equal(t, "the states", order, []string{"unchecked", "", "", "", "down"})
	}
	equal(t, "find_tools", answerOf(t, c, "find_tools", `{"query": "true my wheel"}`).Get("tools.#.[name,status.state]").Raw,
		`[["Touring guide","unchecked"],["true_wheel","down"]]`)
	contains(t, c.Get("/?q=wheel").Body, ">Down<")
}

// startTown returns a registry that has indexed townManifest.
func startTown(t *testing.T, site string) *testbed.Caddy {
	t.Helper()
	c := testbed.Start(t, testbed.Config{Site: site})
	testbed.Eventually(t, "the entries are indexed", func() bool { return c.Get("/agents").JSON("total") == "4" })
	return c
}

func TestTheMCPToolsTakeArgumentsAsClientsSendThem(t *testing.T) {
	c := startTown(t, registryOver(t, townManifest))
	for tool, list := range map[string]string{"search": "results", "find_tools": "tools"} {
		for arguments, want := range map[string]int64{
			`{"query": "ferry"}`:                 2,
			`{"text": "ferry"}`:                  2,
			`"{\"query\": \"ferry\"}"`:           2,
			`{"query": "{\"text\": \"ferry\"}"}`: 2,
			`{"query": "404"}`:                   0,

			`{"query": {"text": "ferry", "filter": "{\"tags\": \"payments\"}"}}`:                                       1,
			`{"query": {"text": "ferry", "filter": {}}, "filter": {"type": "openapi"}}`:                                1,
			`{"query": "ferry", "filter": "{\"type\": \"a2a\"}"}`:                                                      0,
			`{"query": {"text": "ferry"}, "pageSize": "1"}`:                                                            1,
			`{"query": {"text": "ferry", "page_size": 1}, "filter": "", "limit": null}`:                                1,
			`{"query": "ferry", "filter": {"e:fuel": "diesel"}, "@context": "{\"e\": \"https://eco.localhost/ns#\"}"}`: 1,
		} {
			answer := answerOf(t, c, tool, arguments)
			equal(t, tool+" "+arguments, answer.Get("["+list+".#,notes]").Raw, fmt.Sprintf("[%d]", want))
		}
		contains(t, answerOf(t, c, tool, `{"query": {"text": "ferry", "colour": "red"}, "sort": "name"}`).Get("notes.0").Str, "no effect: colour, sort")
		for arguments, says := range map[string]string{
			`{"query": {"text": "a", "filter": {"a": "b"}}, "filter": {"c": "d"}}`: "filter is given twice",
			`{"query": "a", "filter": "type = mcp"}`:                               "filter must be an object",
			`{"query": "a", "limit": "many"}`:                                      "must be a whole number",
		} {
			refusal, _ := askRegistry(t, c, tool, arguments)
			contains(t, refusal.Raw, says)
		}
	}

	listed := c.Do("POST", "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`, asJSONBody, "Accept: application/json")
	equal(t, "the tools", listed.JSON("result.tools.#.name"), `["find_tools","get_tool","search"]`)
	var expectTypes func(name string, schema gjson.Result)
	expectTypes = func(name string, schema gjson.Result) {
		equal(t, name+" has a type", schema.Get("type").Str != "", true)
		for property, inner := range schema.Get("properties").Map() {
			expectTypes(name+"."+property, inner)
		}
		if schema.Get("type").Str == "array" {
			expectTypes(name+".items", schema.Get("items"))
		}
	}
	for _, schema := range gjson.Get(listed.Body, "result.tools.#.[inputSchema,outputSchema]|@flatten").Array() {
		expectTypes("a schema", schema)
	}
}

func TestAnswersForAModelAreShort(t *testing.T) {
	tools := numbered(8, `{"name": "map_%d", "description": "Draw an atlas. `+strings.Repeat("So on. ", 130)+`", "inputSchema": {"type": "object", "required": [`+numbered(200, `"sheet%d"`)+`]}}`)
	c := startRegistry(t, registryOver(t, documentOf(numbered(12, `{"identifier": "urn:air:a.localhost:%[1]d", "displayName": "Atlas %[1]d",
		"type": "application/mcp-server-card+json", "data": {"name": "localhost.a/atlas", "version": "1", "description": "Maps", "tools": [`+tools+`]}}`))))
	testbed.Eventually(t, "the tools are indexed", func() bool { return searchFor(c, "draw").JSON("results.#") == "10" })

	found := answerOf(t, c, "search", `{"query": "draw an atlas"}`)
	equal(t, "results, tools and data", found.Get("[results.#,results.9.caddyard\\:tools.#,results.#.data]").Raw, "[10,5,[]]")
	contains(t, found.Get("notes.0").Str, c.URL("/agents/"))
	best := answerOf(t, c, "find_tools", `{"query": "draw an atlas"}`)
	equal(t, "tools, and the best one's schema", best.Get("[tools.#,tools.0.inputSchema.type]").Raw, `[5,"object"]`)
	if len(found.Raw) >= 20_000 || len(best.Raw) >= 8000 {
		t.Errorf("search has %d bytes, and find_tools %d", len(found.Raw), len(best.Raw))
	}
}

func TestSearchesAreCountedAndLoggedOnlyOnRequest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	c := startTown(t, registryOver(t, townManifest, "id asked")+"log {\noutput file "+path+"\nformat json\n}\n"+
		"@logged header X-Log *\nlog_append @logged text {http.ard_registry.search.text}\nlog_append @logged results {http.ard_registry.search.results}")
	const all, empty = `registry_search_duration_seconds_count{id="asked"}`, `registry_empty_searches_total{id="asked"}`
	allBefore, emptyBefore := metric(c, all), metric(c, empty)
	c.Do("POST", "/search", `{"query": {"text": "unlogged"}}`)
	c.Do("POST", "/search", `{"query": {"text": "ferry {env.HOME}"}}`, "X-Log: 1")
	c.Do("POST", "/mcp", toolCall(`{"query": "xqzzy"}`), asJSONBody, "X-Log: 1")
	c.Do("POST", "/mcp", strings.Replace(toolCall(`{"query": "sourdough"}`), "search", "find_tools", 1), asJSONBody, "X-Log: 1")
	c.Get("/?q=qzxxy", "X-Log: 1")
	equal(t, "all searches, and the empty ones", []int{metric(c, all) - allBefore, metric(c, empty) - emptyBefore}, []int{5, 3})

	var log []byte
	testbed.Eventually(t, "the log has the searches", func() bool {
		log, _ = os.ReadFile(path)
		return strings.Count(string(log), `"text":`) == 4
	})
	contains(t, gjson.GetBytes(log, `..#.[text,results]`).Raw, `["ferry {env.HOME}",`, `["xqzzy",0]`, `["sourdough",1]`, `["qzxxy",0]`)
	equal(t, "has a text that was not asked for", strings.Contains(string(log)+c.Log(), "unlogged"), false)
}
