package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

const (
	openSubmit = "submit {\nallow 127.0.0.0/8\n}"
	typeFacet  = `"resultType": {"facets": [{"field": "type"}]}`
	mcpAccept  = "Accept: application/json, text/event-stream"
	asJSONBody = "Content-Type: application/json"
)

// expectAPIError checks that a response is an error in the API's format.
func expectAPIError(t *testing.T, resp testbed.Response, status int, code, says string) {
	t.Helper()
	expect(t, resp, status, "Content-Type: application/json", "Access-Control-Allow-Origin: *")
	equal(t, "errorCode", resp.JSON("errorCode"), code)
	contains(t, resp.JSON("message"), says)
}

// numbered formats n texts with their numbers, and joins them with commas.
func numbered(n int, format string) string {
	var items []string
	for i := range n {
		items = append(items, fmt.Sprintf(format, i))
	}
	return strings.Join(items, ",")
}

func TestASearchResultIsTheEntryWithAScoreAndASource(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest))
	c.EachProtocol(t, func(t *testing.T, client testbed.Client) {
		got := client.Do("POST", "/search", lastBoatSearch)
		expect(t, got, 200, "Content-Type: application/json", "X-Content-Type-Options: nosniff")
		equal(t, "members", got.JSON("@keys"), `["results","referrals"]`)
		entry, score := strings.TrimSpace(client.Get("/agents/urn:air:ferry.localhost:timetable").Body), gjson.Get(got.Body, "results.0.score").Int()
		equal(t, "results", got.JSON("results"), fmt.Sprintf(`[%s,"score":%d,"source":%q}]`, strings.TrimSuffix(entry, "}"), score, c.URL("")))
		equal(t, "the entry", gjson.Get(entry, "[metadata,score,source]").Raw, `[{"region":"north","free":true}]`)
		if weak := gjson.Get(client.Do("POST", "/search", `{"query": {"text": "wind turbine blade repair"}}`).Body, "results.0.score").Int(); score > 100 || weak >= score/2 {
			t.Errorf("a listed request scores %d, and a poor match %d", score, weak)
		}
	})
}

func TestSearchFilters(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest))
	const all = "orders recipes/rye tickets timetable"
	for members, want := range map[string]string{
		`"filter": null`:                                      all,
		`"filter": {"type": [], "tags": null}`:                all,
		`"filter": {"tags": "payments"}`:                      "orders tickets",
		`"filter": {"tags": ["food", "travel"]}`:              all,
		`"filter": {"publisher": "Ferry.localhost"}`:          "tickets timetable",
		`"filter": {"metadata.region": ["south"]}`:            "orders",
		`"filter": {"metadata.free": true}`:                   "timetable",
		`"filter": {"colour": "red"}`:                         "",
		`"filter": {"type": "application/ai-skill"}`:          "recipes/rye",
		`"filter": {"type": "application/mcp-server"}`:        "timetable",
		`"filter": {"type": ["application/mcp-server+json"]}`: "timetable",

		`"filter": {"tags": "payments", "publisher": "ferry.localhost"}`:                 "tickets",
		`"filter": {"e:fuel": "diesel"}, "@context": {"e": "https://eco.localhost/ns#"}`: "tickets",
		`"filter": {"eco:fuel": "diesel"}, "@context": {"eco": "https://b.localhost/#"}`: "",
	} {
		got := c.Do("POST", "/search", `{"query": {"text": "", `+members+`}, "pageSize": null, "pageToken": null, "federation": null}`)
		expect(t, got, 200)
		equal(t, members, namesAt(got, "results"), want)
	}
	got := c.Do("POST", "/search", `{"query": {"text": "last ferry", "filter": {"tags": "payments"}}, "pageSize": 1}`)
	equal(t, "a filter that leaves out the best match", namesAt(got, "results"), "tickets")
	got = c.Do("POST", "/search", `{"query": {"text": "last ferry"}, "filter": {"tags": "payments"}}`)
	equal(t, "a filter beside the query", namesAt(got, "results"), "tickets")
}

func TestExploreCountsWhatASearchWouldMatch(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest))
	for _, tc := range []struct{ query, facet, want string }{
		{`null`, `"limit": null`, `{"buckets":[{"value":"food","count":2},{"value":"payments","count":2},{"value":"travel","count":2}],"otherCount":0}`},
		{`{}`, `"limit": 1`, `{"buckets":[{"value":"food","count":2}],"otherCount":4}`},
		{`{"text": "ferry"}`, `"minCount": 0`, `{"buckets":[{"value":"travel","count":2},{"value":"payments","count":1}],"otherCount":0}`},
		{`{"filter": {"publisher": "bakery.localhost"}}`, `"minCount": 2`, `{"buckets":[{"value":"food","count":2}],"otherCount":1}`},
	} {
		got := c.Do("POST", "/explore", fmt.Sprintf(`{"query": %s, "resultType": {"facets": [{"field": "tags", %s}]}}`, tc.query, tc.facet))
		equal(t, tc.query, got.Body, `{"resultType":"facets","facets":{"tags":`+tc.want+"}}\n")
	}
}

func TestAnEmptyListIsNeverNull(t *testing.T) {
	c := testbed.Site(t, "ard_registry {\nsubmit\n}")
	equal(t, "search", c.Do("POST", "/search", lastBoatSearch).Body, `{"results":[],"referrals":[]}`+"\n")
	equal(t, "explore", c.Do("POST", "/explore", "{"+typeFacet+"}").JSON("facets"), `{"type":{"buckets":[],"otherCount":0}}`)
	equal(t, "agents", c.Get("/agents").Body, `{"items":[],"total":0}`+"\n")
	equal(t, "sources", c.Admin.Get("/ard/registry/sources").JSON("sources"), "[]")
}

func TestAgentsFiltersAndOrders(t *testing.T) {
	c := testbed.Start(t, testbed.Config{Site: registryOver(t, townManifest), Servers: "max_header_size 1MB"})
	awaitCrawls(t, c, "")
	const all = "orders recipes/rye tickets timetable"
	for parameters, want := range map[string]string{
		"":                                     all,
		"orderBy=identifier DESC":              "timetable tickets recipes/rye orders",
		"orderBy=name":                         "recipes/rye orders tickets timetable",
		"orderBy=display_name desc":            "timetable tickets orders recipes/rye",
		"orderBy=updatedAt DESC":               "orders timetable recipes/rye tickets",
		"orderBy=updated_at ASC":               "tickets recipes/rye timetable orders",
		"orderBy=created_at":                   all,
		"filter=displayName = 'FERRY'":         "tickets timetable",
		"filter=displayName=rye recipe":        "recipes/rye",
		"filter=publisherId=bakery.localhost":  "orders recipes/rye",
		"filter=type=application/openapi+json": "tickets",
		"filter=createdAfter > '2020-01-01'":   all,
		"filter=createdAfter>2999-01-01":       "",

		"filter=updatedAfter>2024-03-01T00:30:00+01:00":                                                  "orders timetable",
		`filter=type = 'application/mcp-server, application/ai-skill' AND publisher = "ferry.localhost"`: "timetable",
		"filter=publisher=ferry.localhost and updatedAfter>2024-02-15":                                   "timetable",
		"filter=publisher=ferry.localhost&filter=updatedAfter>2024-02-15":                                "timetable",
	} {
		got := c.Get("/agents?" + strings.ReplaceAll(parameters, " ", "%20"))
		expect(t, got, 200)
		equal(t, parameters, namesAt(got, "items"), want)
		equal(t, "total of "+parameters, got.JSON("total"), fmt.Sprint(len(strings.Fields(want))))
	}
	for parameters, says := range map[string]string{
		"pageSize=-1":                   "pageSize must be a whole number",
		"pageToken=x":                   "not one for this query",
		"orderBy=score":                 `orderBy "score" is unknown`,
		"orderBy=name UP":               "with ASC or DESC",
		"filter=%zz":                    "query string is malformed",
		"filter=ferry":                  "filter is malformed",
		"filter=type != 'a'":            "filter is malformed",
		"filter=type == 'a'":            "filter is malformed",
		"filter=type='a' OR type='b'":   "filter is malformed",
		"filter=type=a OR type=b":       "filter is malformed",
		"filter=colour=red":             `field "colour" is unknown`,
		"filter=type>a":                 "type takes =",
		"filter=createdAfter>yesterday": "is not a date",

		"filter=type=a" + strings.Repeat(" AND type=a", 32): "limit of 32 keys",
		"filter=type=" + strings.Repeat("a", 64<<10):        "limit of 64 KiB",
	} {
		expectAPIError(t, c.Get("/agents?"+strings.ReplaceAll(parameters, " ", "%20")), 400, "INVALID_ARGUMENT", says)
	}
}

func TestAnEntryByItsIdentifier(t *testing.T) {
	c := startRegistry(t, registryOver(t, documentOf(entryJSON("urn:air:agent.localhost:a/b"), entryJSON("urn:air:agent.localhost:broken", `,"data":{}`))))
	equal(t, "the entry", c.Get("/agents/"+url.QueryEscape("urn:air:agent.localhost:a/b")).JSON("identifier"), "urn:air:agent.localhost:a/b")
	expectAPIError(t, c.Get("/agents/urn:air:agent.localhost:none"), 404, "NOT_FOUND", "no entry")
	expectAPIError(t, c.Get("/agents/nonsense"), 404, "NOT_FOUND", "no entry")
}

func TestAPublisherLearnsWhyAnEntryIsLeftOut(t *testing.T) {
	publisher := testbed.App(t, files(map[string]string{ardPath: documentOf(entryJSON("urn:air:shop.localhost:broken", `,"data":{}`))}))
	c := startRegistry(t, "ard_registry {\ncrawl http://"+strings.Replace(publisher, "127.0.0.1", "shop.localhost", 1)+"\n}")
	got := c.Get("/agents/urn:air:shop.localhost:broken")
	expectAPIError(t, got, 404, "NOT_FOUND", "left out, because there is both a url and data")
	equal(t, "findings", got.JSON("findings.#.code"), `["url-and-data"]`)
}

func TestPagesHoldEachEntryOnce(t *testing.T) {
	const n = 130
	c := startRegistry(t, registryOver(t, documentOf(numbered(n, entryJSON("urn:air:many.localhost:e%03[1]d")))))
	search := func(text, members string) func(string) testbed.Response {
		return func(token string) testbed.Response {
			return c.Do("POST", "/search", fmt.Sprintf(`{"query": {"text": %q}, "pageToken": %q%s}`, text, token, members))
		}
	}
	agents := func(parameters string) func(string) testbed.Response {
		return func(token string) testbed.Response { return c.Get("/agents?pageToken=" + token + parameters) }
	}
	for _, tc := range []struct {
		list  string
		size  int
		fetch func(token string) testbed.Response
	}{
		{"results", 10, search("", "")},
		{"results", 7, search("ask one thing", `, "pageSize": 7`)},
		{"results", 100, search("entry", `, "pageSize": 1e9`)},
		{"items", 20, agents("")},
		{"items", 100, agents("&orderBy=name+DESC&pageSize=99999999999999999999")},
	} {
		seen, pages := map[string]bool{}, 0
		for token := ""; pages == 0 || token != "" && pages <= n; pages++ {
			got := tc.fetch(token)
			names := strings.Fields(namesAt(got, tc.list))
			equal(t, "the size of a page", len(names), min(tc.size, n-len(seen)))
			for _, name := range names {
				seen[name] = true
			}
			token = got.JSON("pageToken")
		}
		equal(t, "entries and pages", []int{len(seen), pages}, []int{n, (n + tc.size - 1) / tc.size})
	}

	token := search("entry", "")("").JSON("pageToken")
	expect(t, search("entry", `, "pageSize": 3`)(token), 200)
	for _, other := range []testbed.Response{
		search("thing", "")(token), agents("")(token), agents("&orderBy=name")(agents("")("").JSON("pageToken")),
		c.Do("POST", "/search", `{"query": {"text": "entry", "filter": {"tags": "a"}}, "pageToken": "`+token+`"}`),
	} {
		expectAPIError(t, other, 400, "INVALID_ARGUMENT", "not one for this query")
	}
}

func TestInvalidRequestsAreToldWhatIsWrong(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest, openSubmit))
	for request, says := range map[string]string{
		`/search `:                           "query.text is missing",
		`/search {}`:                         "query.text is missing",
		`/search {"query": {"text": null}}`:  "query.text is missing",
		`/search {"query":`:                  "line 1",
		`/search []`:                         "the request must be an object",
		`/search {"query": "ferry"}`:         "query must be an object",
		`/search {"query": {"text": 1}}`:     "text must be a string",
		`/explore {}`:                        "resultType.facets is missing",
		`/submit {}`:                         "write either",
		`/submit {"domain": 1}`:              "write either",
		`/submit {"url": "ftp://127.0.0.1"}`: "neither a domain nor",

		"/search " + strings.Repeat("[", 100):                                 "the request is nested past the limit of 32 levels",
		`/search {"query": {"text": "", "filter": []}}`:                       "filter must be an object",
		`/search {"query": {"text": "", "filter": {"a": {"b": "c"}}}}`:        "with a dot path",
		`/search {"query": {"text": ""}, "federation": "all"}`:                "auto, referrals or none",
		`/search {"query": {"text": ""}, "pageSize": -1}`:                     "pageSize must be a whole number",
		`/search {"query": {"text": ""}, "pageSize": 1.5}`:                    "pageSize must be a whole number",
		`/search {"query": {"text": ""}, "pageToken": "x"}`:                   "not one for this query",
		`/explore {"resultType": {"facets": [{}]}}`:                           "needs a field",
		`/explore {"resultType": {"facets": [{"field": "a", "limit": "1"}]}}`: "limit must be a whole number",
		`/submit {"domain": "a.localhost", "url": "http://a.localhost"}`:      "write either",
		`/submit {"url": "` + c.URL("/uploads/ard.json") + `"}`:               "must be an origin",
	} {
		path, body, _ := strings.Cut(request, " ")
		expectAPIError(t, c.Do("POST", path, body), 400, "INVALID_ARGUMENT", says)
	}
}

func TestTheLimitsOfARequest(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest, openSubmit))
	padded := func(n int) string { return lastBoatSearch + strings.Repeat(" ", n-len(lastBoatSearch)) }
	for _, tc := range []struct {
		path, says string
		limit      int
		body       func(n int) string
	}{
		{"/search", "64 KiB", 64 << 10, padded},
		{"/search", "2000 characters", 2000, func(n int) string { return `{"query": {"text": "` + strings.Repeat("船", n) + `"}}` }},
		{"/search", "32 keys", 32, func(n int) string { return `{"query": {"text": "", "filter": {` + numbered(n, `"k%d": "v"`) + `}}}` }},
		{"/explore", "16 facets", 16, func(n int) string { return `{"resultType": {"facets": [` + numbered(n, `{"field": "k%d"}`) + `]}}` }},
	} {
		expect(t, c.Do("POST", tc.path, tc.body(tc.limit)), 200)
		expectAPIError(t, c.Do("POST", tc.path, tc.body(tc.limit+1)), 400, "INVALID_ARGUMENT", tc.says)
	}
	for _, path := range []string{"/search", "/explore", "/submit", "/mcp"} {
		unknownLength := io.MultiReader(strings.NewReader(padded(64<<10 + 1)))
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.URL(path), unknownLength)
		testbed.Must(t, err)
		resp, err := c.Transport.RoundTrip(req)
		testbed.Must(t, err)
		body, err := io.ReadAll(resp.Body)
		testbed.Must(t, err)
		testbed.Must(t, resp.Body.Close())
		contains(t, string(body), "64 KiB")
	}
}

func TestEveryRouteSendsCORSHeadersAndNoRedirect(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest, openSubmit))
	fromABrowser := []string{"Origin: https://app.localhost", "Sec-Fetch-Site: cross-site", asJSONBody, mcpAccept}
	for _, tc := range []struct{ method, path, body, allowed string }{
		{"POST", "/search", lastBoatSearch, "POST, OPTIONS"},
		{"POST", "/explore", "{" + typeFacet + "}", "POST, OPTIONS"},
		{"GET", "/agents", "", "GET, HEAD, OPTIONS"},
		{"HEAD", "/agents", "", "GET, HEAD, OPTIONS"},
		{"POST", "/submit", `{"url": "` + c.URL("") + `"}`, "POST, OPTIONS"},
		{"POST", "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`, "POST, OPTIONS"},
	} {
		for _, path := range []string{tc.path, tc.path + "/"} {
			expect(t, c.Do(tc.method, path, tc.body, fromABrowser...), 200, "Access-Control-Allow-Origin: *", "Content-Type: application/json")
			preflight := c.Do("OPTIONS", path, "", fromABrowser...)
			expect(t, preflight, 204, "Access-Control-Allow-Origin: *", "Access-Control-Allow-Methods: "+tc.allowed)
			contains(t, preflight.Header.Get("Access-Control-Allow-Headers"), "Authorization", "Content-Type")
			wrong := c.Do("PUT", path, tc.body)
			expectAPIError(t, wrong, 405, "INVALID_ARGUMENT", tc.path+" takes")
			expect(t, wrong, 405, "Allow: "+tc.allowed)
		}
	}
}

func TestTheOperatorCanNarrowCORS(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest)+"header Access-Control-Allow-Origin https://portal.localhost")
	expect(t, c.Get("/agents"), 200, "Access-Control-Allow-Origin: https://portal.localhost")
}

func TestTheMCPToolAnswersAsSearchDoes(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest))
	const request = `{"query": {"text": "ferry", "filter": {"tags": ["travel"]}}, "pageSize": 1}`
	want := c.Do("POST", "/search", request)
	result, structured := searchOverMCP(t, c.URL("/mcp"), request)
	equal(t, "the structured result", structured.Value(), gjson.Parse(want.Body).Value())
	equal(t, "the text", result.Content[0].(*mcp.TextContent).Text, want.Body)

	for _, arguments := range []string{`{}`, `null`} {
		result, _ = searchOverMCP(t, c.URL("/mcp"), arguments)
		equal(t, "is an error", result.IsError, true)
		contains(t, result.Content[0].(*mcp.TextContent).Text, "query.text is missing")
	}
	bare := c.Do("POST", "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search"}}`, asJSONBody, mcpAccept)
	expect(t, bare, 200, "Mcp-Session-Id:")
	contains(t, bare.JSON("result.content.0.text"), "query.text is missing")
}

func TestSubmitAnswersWithTheOutcomeOfItsCrawl(t *testing.T) {
	publisher := newMock(t, files(map[string]string{ardPath: document("urn:air:bank.localhost:a")}))
	c := testbed.Site(t, "ard_registry {\n%s\n}", openSubmit)
	submission := `{"url": "http://` + publisher.addr + `"}`

	refused := c.Do("POST", "/submit", submission)
	expectAPIError(t, refused, 422, "INVALID_ARGUMENT", "nothing new is listed, because")
	contains(t, refused.JSON("findings.#.code"), "foreign-publisher")
	equal(t, "sources after a refusal", c.Admin.Get("/ard/registry/sources").JSON("sources"), "[]")

	publisher.set(files(map[string]string{ardPath: documentOf(strings.Replace(entryJSON("urn:air:agent.localhost:a"), "/doc", "https://agent.localhost", 1))}))
	equal(t, "the reply", c.Do("POST", "/submit", submission).Body, `{"status":"indexed","entries":1,"findings":[]}`+"\n")
	equal(t, "at once", namesAt(c.Get("/agents"), "items"), "a")
}

func TestSubmitIsClosedUnlessItIsOpened(t *testing.T) {
	publisher := newMock(t, files(map[string]string{ardPath: document("a")}))
	c := startRegistry(t, registryOver(t, townManifest))
	expectAPIError(t, c.Do("POST", "/submit", `{"url": "http://`+publisher.addr+`"}`), 404, "NOT_FOUND", "takes no submissions")
	equal(t, "requests", len(publisher.seen("")), 0)
}

func TestAClientThatSubmitsTooOftenIsToldWhenToComeBack(t *testing.T) {
	c := testbed.Site(t, "ard_registry {\nsubmit\nblock shop.localhost\n}")
	const submission = `{"domain": "shop.localhost"}`
	for range 60 {
		expect(t, c.Do("POST", "/submit", submission), 422)
	}
	got := c.Do("POST", "/submit", submission, "X-Forwarded-For: 127.0.0.2")
	expectAPIError(t, got, 429, "RATE_LIMIT_EXCEEDED", "60 submissions an hour")
	expect(t, got, 429, "Access-Control-Expose-Headers: Retry-After, ARD-Ranking, ARD-Missed-Upstreams")
	if wait := gjson.Parse(got.Header.Get("Retry-After")).Int(); wait < 1 || wait > 3600 {
		t.Errorf("Retry-After is %d", wait)
	}
}
