package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	nethtml "golang.org/x/net/html"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// shown returns the names of the results on a page.
func shown(page testbed.Response) []string {
	return submatches(`<h3><a [^>]*><bdi>([^<]*)`, page.Body)
}

// follow finds the link with the given text, and gets the page that it leads to.
func follow(t *testing.T, c *testbed.Caddy, page testbed.Response, text string) testbed.Response {
	t.Helper()
	links := submatches(`<a href="(\?[^"]*)"[^>]*>(?:<bdi>)?`+text+`<`, page.Body)
	if len(links) == 0 {
		t.Fatalf("no link says %q in:\n%s", text, page.Body)
	}
	return c.Get("/" + html.UnescapeString(links[0]))
}

func TestThePageSearchesFiltersAndShowsAnEntry(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest))
	found := c.Get("/?q=refund+my+crossing")
	expect(t, found, 200, "Content-Type: text/html; charset=utf-8", "Referrer-Policy: same-origin")
	equal(t, "results", shown(found), []string{"Ferry tickets"})
	contains(t, follow(t, c, found, "Ferry tickets").Body, "How to connect", `<a href="https://ferry.localhost/openapi.json"`, "buy a return ticket", "1 January 2024")

	food := follow(t, c, c.Get("/"), "food")
	equal(t, "one value", slices.Sorted(slices.Values(shown(food))), []string{"A rye recipe", "Bread orders"})
	contains(t, food.Body, `aria-current="true"><bdi>food</bdi> <span>2</span>`, `<bdi>payments</bdi> <span>2</span>`)
	equal(t, "a second value widens", len(shown(follow(t, c, food, "payments"))), 3)
	equal(t, "a second filter narrows", shown(follow(t, c, food, "Skill")), []string{"A rye recipe"})
	equal(t, "a value is turned off", shown(follow(t, c, food, "food")), shown(c.Get("/")))
}

func TestThePageLeadsThroughEveryResultOnce(t *testing.T) {
	c := startRegistry(t, registryOver(t, documentOf(numbered(25,
		`{"identifier": "urn:air:shop.localhost:n%d", "displayName": "Lock %[1]d", "type": "application/json", "url": "https://shop.localhost/doc"}`))))
	for _, start := range []string{"/", "/?q=lock"} {
		page := c.Get(start)
		names := shown(page)
		for range 2 {
			page = follow(t, c, page, "Next")
			names = append(names, shown(page)...)
		}
		contains(t, page.Body, "Page 3 of 3")
		equal(t, "the page before", shown(follow(t, c, page, "Previous")), names[10:20])
		equal(t, "results", []int{len(names), len(slices.Compact(slices.Sorted(slices.Values(names))))}, []int{25, 25})
	}
	contains(t, c.Get("/?page=99999").Body, "Page 3 of 3")
	equal(t, "a page without a usable cursor", shown(c.Get("/?page=2&after=stale")), shown(follow(t, c, c.Get("/"), "Next")))
}

func isForEditor(link string) bool {
	return strings.HasPrefix(link, "vscode:mcp/install?") || strings.HasPrefix(link, "cursor://anysphere.cursor-deeplink/mcp/install?")
}

func TestOnThePageTextStaysText(t *testing.T) {
	const markup = `</title></pre>'><script>alert(1)</script><img src=x onerror=alert(1)>`
	c := startRegistry(t, registryOver(t, strings.ReplaceAll(documentOf(
		`{"identifier": "urn:air:shop.localhost:a", "displayName": "TEXT", "description": "TEXT", "type": "application/mcp-server-card+json", "version": "TEXT",
		  "tags": ["TEXT"], "capabilities": ["TEXT"], "representativeQueries": ["TEXT", "TEXT too"], "data": {"remotes": [{"url": "javascript:alert(1)"}]}}`,
		`{"identifier": "urn:air:shop.localhost:b", "displayName": "Alert", "type": "application/json", "url": "ipfs://alert/doc"}`,
	), "TEXT", markup), "submit"))
	typed := url.QueryEscape(`"` + markup)
	for _, page := range []testbed.Response{
		c.Get("/"), c.Get("/?q=" + typed), c.Get("/?tag=" + typed), c.Get("/?entry=urn:air:shop.localhost:a"),
		c.Do("POST", "/?submit", "site="+typed, "Content-Type: application/x-www-form-urlencoded"),
	} {
		contains(t, page.Body, "&lt;script&gt;")
		root, err := nethtml.Parse(strings.NewReader(page.Body))
		testbed.Must(t, err)
		for node := range root.Descendants() {
			if node.Type == nethtml.ElementNode && (node.Data == "script" || node.Data == "img") {
				t.Errorf("the page has the element %s", node.Data)
			}
			for _, a := range node.Attr {
				if node.Data == "a" && a.Key == "href" && !strings.HasPrefix(a.Val, "?") && !strings.HasPrefix(a.Val, "#") && !isForEditor(a.Val) && !strings.HasPrefix(a.Val, "http://") {
					t.Errorf("the page links to %s", a.Val)
				}
			}
		}
		hash := sha256.Sum256([]byte(submatches(`(?s)<style>(.*)</style>`, page.Body)[0]))
		contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"';")
	}
}

func TestThePageExplainsWhatIsEmptyOrWrong(t *testing.T) {
	c := testbed.Site(t, "ard_registry {\nsubmit\n}")
	const form = "Content-Type: application/x-www-form-urlencoded"
	for _, test := range []struct {
		page   testbed.Response
		status int
		says   string
	}{
		{c.Get("/"), 200, "Nothing is listed yet"},
		{c.Get("/?q=xqzzy"), 200, "Nothing matches"},
		{c.Get("/?type=mcp"), 200, "Nothing passes these filters"},
		{c.Get("/?q=" + strings.Repeat("a", 2001)), 400, "limit of 2000 characters"},
		{c.Get("/?entry=urn:air:shop.localhost:none"), 404, "No entry has that identifier"},
		{c.Do("POST", "/", "site=+", form), 400, "The site is missing"},
		{c.Do("POST", "/", "site="+strings.Repeat("a", 64<<10), form), 400, "64 KiB"},
		{c.Do("POST", "/", "site="+url.QueryEscape(c.URL("")), form), 422, "The site was not added"},
		{c.Do("POST", "/", "site=shop.localhost", form, "Sec-Fetch-Site: cross-site"), 403, "from another site"},
	} {
		expect(t, test.page, test.status, "Content-Type: text/html; charset=utf-8")
		contains(t, test.page.Body, test.says)
	}

	testbed.Must(t, c.Load(testbed.Config{Site: registryOver(t, townManifest)}))
	c.AwaitReload()
	expect(t, c.Get("/?submit"), 404)
	equal(t, "links to the form", submatches(`href="(\?submit)"`, c.Get("/").Body), nil)
}

// lock returns an entry of shop.localhost with further members.
func lock(name, more string) string {
	return `{"identifier": "urn:air:shop.localhost:` + name + `", "type": "application/json", "url": "https://shop.localhost/doc", ` + more + "}"
}

func submitOnPage(c *testbed.Caddy, site string) testbed.Response {
	return c.Do("POST", "/?submit", "site="+url.QueryEscape(site), "Content-Type: application/x-www-form-urlencoded")
}

func TestThePagesRepeatNothingWhenASiteIsAdded(t *testing.T) {
	for _, start := range []string{"/", "/?q=lock"} {
		c := startRegistry(t, registryOver(t, documentOf(numbered(25, lock("n%d", `"displayName": "Old lock %[1]d"`))), "submit {\nallow 127.0.0.0/8\n}"))
		page := c.Get(start)
		names := shown(page)
		expect(t, submitOnPage(c, siteWith(t, documentOf(numbered(4, lock("new%d", `"displayName": "Lock", "tags": ["lock"], "version": "%[1]d"`))))), 200)
		for strings.Contains(page.Body, ">Next<") {
			page = follow(t, c, page, "Next")
			names = append(names, shown(page)...)
		}
		names = slices.DeleteFunc(names, func(name string) bool { return name == "Lock" })
		equal(t, "results of "+start, []int{len(names), len(slices.Compact(slices.Sorted(slices.Values(names))))}, []int{25, 25})
	}
}

func TestThePageCountsAndOpensEarlierVersions(t *testing.T) {
	c := startRegistry(t, registryOver(t, documentOf(
		lock("a", `"displayName": "Old lock", "version": "1", "tags": ["stable"]`),
		lock("a", `"displayName": "New lock", "version": "2", "tags": ["beta"]`),
		lock("b", `"displayName": "\u200b\u3164", "tags": ["stable"]`))))
	home := c.Get("/")
	contains(t, home.Body, "<bdi>stable</bdi> <span>2</span>", "<bdi>beta</bdi> <span>1</span>", `href="#results"`)
	stable := follow(t, c, home, "stable")
	equal(t, "the list", slices.Sorted(slices.Values(shown(stable))), []string{"Old lock", "urn:air:shop.localhost:b"})
	earlier := follow(t, c, stable, "Old lock")
	contains(t, earlier.Body, "<h1><bdi>Old lock", "an earlier version")
	contains(t, follow(t, c, earlier, "Open the latest").Body, "<h1><bdi>New lock")
}

func TestThePageReachesEveryTag(t *testing.T) {
	c := startRegistry(t, registryOver(t, documentOf(numbered(130, lock("n%d", `"displayName": "Lock %[1]d", "tags": ["t%03[1]d"]`)))))
	first := follow(t, c, c.Get("/"), "All tags")
	second := follow(t, c, first, "Next")
	tags := submatches(`<bdi>(t\d+)</bdi> <span>1<`, first.Body+second.Body)
	equal(t, "the tags", strings.Join(tags, ","), numbered(130, "t%03d"))
	equal(t, "the last tag's entries", shown(follow(t, c, second, "t129")), []string{"Lock 129"})
	contains(t, follow(t, c, second, "t").Body, "t000")
	contains(t, follow(t, c, second, "u").Body, "There are none")
}

func TestThePageExplainsASubmission(t *testing.T) {
	c, site := testbed.Site(t, openToLoopback), siteWith(t, mostlyBroken())
	page := submitOnPage(c, site+"/about?from=mail")
	contains(t, page.Body, "2 listed, 120 left out", "first 100 of 120 findings", "<p>displayName ", "<code>"+site+ardPath+"</code>, line ")
	equal(t, "the site", shown(follow(t, c, page, "See your site in the registry")), []string{"Good", "Good"})
	for i := 0; i < 61 && page.Status != 429; i++ {
		page = submitOnPage(c, site)
	}
	contains(t, page.Body, "submissions an hour; try again in ")
}

func TestThePageSuggestsAWholeIdentifierForAShortName(t *testing.T) {
	page := submitOnPage(testbed.Site(t, openToLoopback), siteWith(t, documentOf(`{"identifier": "tides"}`)))
	contains(t, html.UnescapeString(page.Body), `Fix: write "urn:air:www.shop.localhost:tides"`)
}

// eventuallyShows gets a page until it has a text. On a loaded machine, a healthy upstream may be late.
func eventuallyShows(t *testing.T, text string, get func() testbed.Response) (page testbed.Response) {
	t.Helper()
	testbed.Eventually(t, "the page shows "+text, func() bool {
		page = get()
		return strings.Contains(page.Body, text) && !strings.Contains(page.Body, "has not answered")
	})
	return page
}

func TestThePageFindsWhatAnAgentFinds(t *testing.T) {
	port := testbed.FreePort()
	far := registryOver(t, documentOf(numbered(12,
		`{"identifier": "urn:air:far.localhost:n%d", "displayName": "Far lock %[1]d", "type": "application/mcp-server-card+json",
		  "data": {"remotes": [{"type": "sse", "url": "https://far.localhost/%[1]d"}]}}`)), "id far")
	c := testbed.Start(t, testbed.Config{
		Sites: "http://:" + port + " {\n" + far + "}\n",
		Site:  registryOver(t, documentOf(numbered(12, lock("n%d", `"displayName": "Lock %[1]d"`))), "upstream http://127.0.0.1:"+port),
	})
	awaitCrawls(t, c, "far")
	awaitCrawls(t, c, "default")
	page := eventuallyShows(t, "from the registry at <bdi>127.0.0.1:", func() testbed.Response { return c.Get("/?q=lock") })
	names := shown(page)
	for _, number := range []string{"Page 2<", "Page 3 of 3"} {
		before := page
		page = eventuallyShows(t, number, func() testbed.Response { return follow(t, c, before, "Next") })
		names = append(names, shown(page)...)
	}
	forAgent := searchUntilMissing(t, c.Client, `{"query": {"text": "lock"}, "pageSize": 30}`, "")
	equal(t, "the results", `["`+strings.Join(names, `","`)+`"]`, forAgent.JSON("results.#.displayName"))
	equal(t, "the page before", shown(eventuallyShows(t, "Page 2<", func() testbed.Response { return follow(t, c, page, "Previous") })), names[10:20])
	eventuallyShows(t, "claude mcp add --transport sse far-n9 https://far.localhost/9<", func() testbed.Response { return follow(t, c, page, "Far lock 9") })
}

func TestThePageAsksUpstreamsOnlyForThoseWhoMaySearch(t *testing.T) {
	var asked atomic.Int64
	upstream := testbed.App(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"results": [{"identifier": "urn:air:far.localhost:lock", "displayName": "Far lock", "score": 90}]}`)
	}))
	registry := "ard_registry {\nsubmit\nupstream http://" + upstream + "\n}\n"
	guardOn := func(matcher string) string {
		return "@guarded {\n" + matcher + "\n}\n" + strings.Replace(basicAuth, "{", "@guarded {", 1) + "\n"
	}
	for name, c := range map[string]struct{ base, routes string }{
		"the path":       {"", guardOn("path /search") + registry},
		"the method":     {"", guardOn("method POST") + registry},
		"a later guard":  {"", registry + "handle {\n" + guardOn("path /search") + "}\nrespond 404"},
		"a fallback":     {"", "route {\nhandle / {\n}\nhandle {\n" + basicAuth + "\n}\n" + registry + "}"},
		"below a prefix": {"/find", guardOn("path /find/search") + "handle_path /find/* {\n" + registry + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			site := testbed.Site(t, "header Cache-Control max-age=600\n%s", c.routes)
			asked.Store(0)
			expect(t, site.Get(c.base+"/?q=lock"), 200, "Cache-Control: private, no-cache")
			expect(t, site.Get(c.base+"/?q=lock&entry=urn:air:far.localhost:lock"), 404)
			expect(t, site.Get(c.base+"/"), 200, "Cache-Control: max-age=600")
			equal(t, "requests to the upstream", asked.Load(), int64(0))
			for _, query := range []string{"/?q=lock", "/?q=lock&entry=urn:air:far.localhost:lock"} {
				page := eventuallyShows(t, "Far lock", func() testbed.Response { return site.Get(c.base+query, authorized) })
				expect(t, page, 200, "Cache-Control: private, no-cache")
			}
		})
	}
}

func TestThePageSaysWhatIsDown(t *testing.T) {
	upstream, server := "http://"+testbed.App(t, status(500)), newEmbeddingsServer(t)
	c := startRegistry(t, registryOver(t, townManifest, server.option(), "upstream "+upstream))
	awaitVectors(t, c)
	server.failWith(status(500))
	for text, says := range map[string]string{"xqzzy": "the search is incomplete", "refund": "Ferry tickets"} {
		page := c.Get("/?q=" + text)
		contains(t, page.Body, says, upstream+"</code> has not answered", "Search by meaning is unavailable")
		equal(t, "whether it blames the spelling", strings.Contains(page.Body, "Check the spelling"), false)
	}
}

func TestThePageSaysHowToConnect(t *testing.T) {
	server := func(name, data string) string {
		return `{"identifier": "urn:air:shop.localhost:` + name + `", "displayName": "A server", "type": "application/mcp-server-card+json", "data": ` + data + "}"
	}
	c := startRegistry(t, registryOver(t, documentOf(
		server("remote", `{"remotes": [{"type": "streamable-http", "url": "https://{zone}.shop.localhost/mcp?a=1&b=2", "variables": {"zone": {"default": "eu"}},
			"headers": [{"name": "X-Key", "isRequired": true, "isSecret": true}]}]}`),
		server("package", `{"packages": [{"registryType": "npm", "identifier": "@shop/mcp", "version": "1.2.0", "transport": {"type": "stdio"},
			"packageArguments": [{"type": "named", "name": "--zone", "default": "north sea"}]}]}`),
	), "inspect off"))
	const endpoint = "https://eu.shop.localhost/mcp?a=1&b=2"
	contains(t, html.UnescapeString(c.Get("/?entry=urn:air:shop.localhost:remote").Body),
		"claude mcp add --transport http shop-remote '"+endpoint+"'", "codex mcp add shop-remote --url '"+endpoint+"'",
		"gemini mcp add --transport http shop-remote '"+endpoint+"'", `href="vscode:mcp/install?%7B%22name%22%3A%22shop-remote%22`,
		`href="cursor://anysphere.cursor-deeplink/mcp/install?name=shop-remote&config=`, "It needs credentials", "X-Key")
	contains(t, html.UnescapeString(c.Get("/?entry=urn:air:shop.localhost:package").Body),
		">npx -y '@shop/mcp@1.2.0' --zone 'north sea'<", "claude mcp add shop-package -- npx -y")
	contains(t, c.Get("/").Body, "--url "+c.URL("/mcp"), `"chat.mcp.gallery.serviceUrl": "`+c.URL("")+`"`)
}
