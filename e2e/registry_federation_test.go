package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

const missedUpstreams = "ARD-Missed-Upstreams"

// manifestOf returns a manifest with an entry for each name. All match the text "entry" equally.
func manifestOf(names string) string {
	var identifiers []string
	for name := range strings.FieldsSeq(names) {
		identifiers = append(identifiers, "urn:air:ring.localhost:"+name)
	}
	return document(identifiers...)
}

// resultsOf returns an upstream that answers every search with an entry for each identifier.
func resultsOf(identifiers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		results := gjson.Get(document(identifiers...), "entries").Raw
		send(w, "application/json", `{"results":`+strings.ReplaceAll(results, `"/doc/`, `"https://ring.localhost/doc/`)+"}")
	}
}

func entrySearch(mode string, pageSize int, token string) string {
	return fmt.Sprintf(`{"query": {"text": "entry"}, "federation": %q, "pageSize": %d, "pageToken": %q}`, mode, pageSize, token)
}

// searchUntilMissing repeats a search until it misses just the given upstreams.
// On a loaded machine, a healthy upstream may be late too.
func searchUntilMissing(t *testing.T, c testbed.Client, body, missed string, headers ...string) (got testbed.Response) {
	t.Helper()
	testbed.Eventually(t, "the missed upstreams are: "+missed, func() bool {
		got = c.Do("POST", "/search", body, headers...)
		return got.Header.Get(missedUpstreams) == missed
	})
	return got
}

// searchCommand runs caddy ard search until it has nothing to say on standard error.
func searchCommand(t *testing.T, args ...string) (out string) {
	t.Helper()
	testbed.Eventually(t, "the command misses no upstream", func() bool {
		var errOut string
		_, out, errOut = caddyARD(t, "", append([]string{"search"}, args...)...)
		return errOut == ""
	})
	return out
}

func TestARingOfThreeRegistries(t *testing.T) {
	ids, ports := []string{"a", "b", "c"}, []string{testbed.FreePort(), testbed.FreePort(), testbed.FreePort()}
	var ring []testbed.Client
	var sites string
	for i, names := range []string{"a1 a2 shared", "b1 both shared", "both c1 c2 c3"} {
		ring = append(ring, testbed.NewClient(t, ports[i]))
		sites += fmt.Sprintf("http://:%s {\n%s}\n", ports[i], registryOver(t, manifestOf(names), "id "+ids[i],
			"upstream http://127.0.0.1:"+ports[(i+1)%3], "upstream http://127.0.0.1:"+ports[(i+2)%3]+"/search"))
	}
	server := testbed.Start(t, testbed.Config{Sites: sites, Site: "respond 404"})
	for _, id := range ids {
		awaitCrawls(t, server, id)
	}
	a, b, c := ring[0], ring[1], ring[2]

	for i, want := range []string{"a1 b1 both a2 c1 shared c2 c3", "b1 a1 both c1 a2 shared c2 c3", "both a1 b1 c1 a2 c2 shared c3"} {
		for _, pageSize := range []int{1, 3, 100} {
			var pages []string
			for token := ""; ; {
				page := searchUntilMissing(t, ring[i], entrySearch("", pageSize, token), "")
				pages = append(pages, namesAt(page, "results"))
				if token = page.JSON("pageToken"); token == "" {
					break
				}
			}
			equal(t, fmt.Sprintf("%s in pages of %d", ids[i], pageSize), strings.Join(pages, " "), want)
		}
	}
	all := searchUntilMissing(t, a, entrySearch("auto", 6, ""), "")
	equal(t, "sources", all.JSON("[results.0.source,results.1.source,results.2.source,results.5.source,referrals]"),
		fmt.Sprintf("[%q,%q,%q,%q,[]]", a.URL(""), b.URL(""), c.URL(""), a.URL("")))

	referred := a.Do("POST", "/search", entrySearch("referrals", 10, ""))
	equal(t, "results with referrals", namesAt(referred, "results"), "a1 a2 shared")
	equal(t, "referrals", referred.JSON("referrals.#.url"), fmt.Sprintf("[%q,%q]", b.URL("/search"), c.URL("/search")))
	alone := a.Do("POST", "/search", entrySearch("none", 10, ""))
	equal(t, "results and referrals with none", namesAt(alone, "results")+alone.JSON("referrals"), "a1 a2 shared[]")

	testbed.Eventually(t, "the MCP tool federates", func() bool {
		_, found := searchOverMCP(t, a.URL("/mcp"), entrySearch("auto", 10, ""))
		return found.Get("results.#").Int() == 8
	})
	_, found := searchOverMCP(t, a.URL("/mcp"), entrySearch("referrals", 10, ""))
	equal(t, "results and referrals over MCP", found.Get("[results.#,referrals.#]").Raw, "[3,2]")
}

func TestLeanResultsReachEveryClient(t *testing.T) {
	upstream := "http://" + testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), `"pageToken":"more"`) {
			send(w, "application/json", `{"results": [{"identifier": "urn:air:ring.localhost:linked", "url": "https://ring.localhost/doc"}]}`)
			return
		}
		send(w, "application/json", `{"results": [{"identifier": "urn:air:ring.localhost:bare"}], "nextPageToken": "more"}`)
	})
	c := startRegistry(t, registryOver(t, manifestOf("near"), "upstream "+upstream))
	const filtered = `{"query": {"text": "entry", "filter": {"tags": ["far"]}}}`
	equal(t, "results", namesAt(searchUntilMissing(t, c.Client, filtered, ""), "results"), "bare linked")

	var found gjson.Result
	testbed.Eventually(t, "the MCP tool has both", func() bool {
		_, found = searchOverMCP(t, c.URL("/mcp"), filtered)
		return found.Get("results.#").Int() == 2
	})
	tools := c.Do("POST", "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`, "Content-Type: application/json", "Accept: application/json, text/event-stream")
	required := gjson.Get(tools.Body, `result.tools.#(name=="search").outputSchema.properties.results.items.required`)
	contains(t, required.Raw, "identifier")
	for _, member := range required.Array() {
		equal(t, "the result has "+member.Str+", which the tool's schema requires", found.Get("results.0."+member.Str).Exists(), true)
	}

	for _, registry := range []string{c.URL(""), upstream} {
		out := searchCommand(t, "nothing near", "--type", "text/plain", "--registry", registry)
		contains(t, out, "Unnamed (urn:air:ring.localhost:bare)\n", "Unnamed (urn:air:ring.localhost:linked)\n     at https://ring.localhost/doc\n")
		equal(t, "a result is called inline", strings.Contains(out, "inline"), false)
	}
}

func TestOnlyASearchInAutoModeAsksUpstreams(t *testing.T) {
	upstream := newMock(t, resultsOf("urn:air:ring.localhost:far"))
	c := startRegistry(t, registryOver(t, manifestOf("near"), "upstream http://"+upstream.addr))
	expect(t, c.Do("POST", "/explore", `{"query": {"text": "entry"}, "resultType": {"facets": [{"field": "type"}]}}`), 200)
	for _, path := range []string{"/agents", "/", "/?q=entry&all=tag", ardPath} {
		expect(t, c.Get(path), 200)
	}
	expect(t, c.Get("/agents/urn:air:ring.localhost:far"), 404)
	for mode, status := range map[string]int{"none": 200, "referrals": 200, "all": 400} {
		expect(t, c.Do("POST", "/search", entrySearch(mode, 10, "")), status)
	}
	equal(t, "requests", len(upstream.seen("")), 0)
}

func TestAnUpstreamGetsTheQueryAndNothingElseOfTheClients(t *testing.T) {
	const query = `{"text":"entry","filter":{"e:fuel":["wind"]},"@context":{"e":"urn:e:"}}`
	upstream := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			equal(t, "the request", string(body), `{"query":`+query+`,"federation":"none","pageSize":20}`)
		}
		resultsOf()(w, r)
	})
	c := startRegistry(t, registryOver(t, manifestOf("near"), "upstream http://"+upstream.addr+"/v1/ {\nheader X-Key ours\n}"))
	searchUntilMissing(t, c.Client, `{"query":`+query+`}`, "", "Authorization: theirs", "Cookie: theirs", "X-Key: theirs", "User-Agent: theirs")
	header := upstream.seen("/v1/search")[0].Header
	if header.Get("X-Key") != "ours" || strings.Contains(fmt.Sprint(header), "theirs") || header.Get("X-Forwarded-For") != "" {
		t.Errorf("the upstream got %v", header)
	}
}

func TestPageTokensAcrossServersReloadsAndModes(t *testing.T) {
	const names = "a1 a2 a3"
	upstream := "upstream http://" + testbed.App(t, resultsOf("urn:air:ring.localhost:u1", "urn:air:ring.localhost:u2"))
	plain, federated := registryOver(t, manifestOf(names)), registryOver(t, manifestOf(names), upstream)
	c := startRegistry(t, plain)
	plainToken := c.Do("POST", "/search", entrySearch("auto", 1, "")).JSON("pageToken")

	other := testbed.Spawn(t, testbed.Config{Site: federated})
	awaitCrawls(t, other, "")
	rest := func(c *testbed.Caddy, token string) string {
		return namesAt(searchUntilMissing(t, c.Client, entrySearch("auto", 10, token), ""), "results")
	}
	equal(t, "after an upstream is added", rest(other, plainToken), "a2 u1 a3 u2")
	mergedToken := searchUntilMissing(t, other.Client, entrySearch("auto", 2, ""), "").JSON("pageToken")
	equal(t, "after the upstream is removed", rest(c, mergedToken), "a2 a3")
	testbed.Must(t, c.Load(testbed.Config{Site: federated}))
	testbed.Eventually(t, "the token works on another server", func() bool { return rest(c, mergedToken) == "a2 u2 a3" })

	decoded, err := base64.RawURLEncoding.DecodeString(mergedToken)
	testbed.Must(t, err)
	forged := base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(decoded), `"r":1`, `"r":-1`, 1)))
	for _, body := range []string{
		entrySearch("auto", 10, forged), entrySearch("none", 10, mergedToken), strings.Replace(entrySearch("auto", 10, mergedToken), "entry", "other", 1),
	} {
		got := c.Do("POST", "/search", body)
		expect(t, got, 400)
		contains(t, got.JSON("message"), "the pageToken is")
	}
}

func TestFailingUpstreamsAreNamedPausedAndNeverLeakTheirKey(t *testing.T) {
	const key = "s3cret-key"
	t.Setenv("UPSTREAM_KEY", key)
	elsewhere := newMock(t, resultsOf("urn:air:ring.localhost:redirected"))
	var failing []string
	for _, fault := range []http.HandlerFunc{
		hang,
		func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"message": "%s is wrong"}`, r.Header.Get("X-Key"))
		},
		func(w http.ResponseWriter, r *http.Request) { send(w, "text/html", r.Header.Get("X-Key")) },
		func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+elsewhere.addr+"/"+r.Header.Get("X-Key"), http.StatusTemporaryRedirect)
		},
		func(w http.ResponseWriter, r *http.Request) { // This one redirects to itself, and then does not speak HTTP.
			if r.URL.Path == "/search" {
				http.Redirect(w, r, "/"+r.Header.Get("X-Key"), http.StatusTemporaryRedirect)
			} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprintf(conn, "%s\r\n\r\n", r.Header.Get("X-Key"))
				conn.Close()
			}
		},
		func(w http.ResponseWriter, _ *http.Request) { // This reply never ends.
			for spaces := []byte(strings.Repeat(" ", 1<<16)); ; {
				if _, err := w.Write(spaces); err != nil {
					return
				}
			}
		},
	} {
		failing = append(failing, "http://"+testbed.App(t, fault))
	}
	failing = append(failing, "http://127.0.0.1:"+testbed.FreePort()+"/a,b")
	options := []string{"block spam.localhost", "upstream http://" + testbed.App(t, resultsOf("urn:air:spam.localhost:spam", "urn:air:ring.localhost:far"))}
	for _, address := range failing {
		options = append(options, "upstream "+address+" {\nheader X-Key {env.UPSTREAM_KEY}\n}")
	}
	c := testbed.Start(t, testbed.Config{Debug: true, Site: registryOver(t, manifestOf("near"), options...)})
	awaitCrawls(t, c, "")

	missed := strings.Replace(strings.Join(failing, ", "), "a,b", "a%2Cb", 1)
	var seen []string
	for range 4 {
		got := searchUntilMissing(t, c.Client, entrySearch("auto", 10, ""), missed)
		expect(t, got, 200, "Access-Control-Expose-Headers: Retry-After, ARD-Ranking, "+missedUpstreams)
		equal(t, "the reply", namesAt(got, "results")+got.JSON("@keys"), `near far["results","referrals"]`)
		seen = append(seen, fmt.Sprint(got))
	}
	overMCP := c.Do("POST", "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": `+entrySearch("auto", 10, "")+`}}`,
		"Content-Type: application/json", "Accept: application/json, text/event-stream")
	contains(t, overMCP.Header.Get(missedUpstreams), missed)
	code, out, errOut := caddyARD(t, "", "search", "entry", "--registry", c.URL(""))
	equal(t, "the exit code", code, 0)
	contains(t, errOut, "upstream registry "+failing[0]+" may be missing")

	metrics := c.Admin.Get("/metrics").Body
	contains(t, metrics, `caddy_ard_registry_upstream_searches_total{id="default",outcome="timeout",upstream="`+failing[0]+`"}`)
	for _, address := range failing {
		equal(t, "warnings about "+address, len(c.Logs(`"warn"`, `"`+address+`"`)), 1)
		contains(t, metrics, `outcome="paused",upstream="`+address+`"`)
	}
	for _, text := range slices.Concat(seen, c.Logs(), []string{overMCP.Body, out, errOut, metrics}) {
		if strings.Contains(text, key) {
			t.Errorf("the key is in %.500s", text)
		}
	}
	equal(t, "requests to another origin", len(elsewhere.seen("")), 0)
}

func TestUpstreamsAreCheckedAtLoadWithoutTheNetwork(t *testing.T) {
	upstream := newMock(t, resultsOf())
	address := "upstream http://" + upstream.addr
	for options, want := range map[string]string{
		address:                                 "",
		address + "\n" + address + "/v2":        "",
		address + "\n" + address + "/search/":   "is listed twice",
		address + "?key=s3cret":                 "use header",
		"upstream http://a:s3cret@b.localhost/": "use header",
		"upstream http://a.localhost\nupstream http://A.localhost:80": "is listed twice",
		strings.ReplaceAll(numbered(17, address+"/%[1]d"), ",", "\n"): "past the limit of 16",
	} {
		adapted, err := testbed.Adapt("http://127.0.0.1:1 {\nard_registry {\nlocal\n" + options + "\n}\n}")
		if err == nil {
			err = testbed.Validate(adapted)
		}
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("%s: %v, want %q", options, err, want)
		}
	}
	equal(t, "requests", len(upstream.seen("")), 0)
}

func TestTheFederationRecipe(t *testing.T) {
	t.Setenv("PARTNER_TOKEN", "x")
	indexPort, partnerPort := testbed.FreePort(), testbed.FreePort()
	index, partner := "http://127.0.0.1:"+indexPort, "http://127.0.0.1:"+partnerPort
	tickets := func(publisher string) string {
		return documentOf(entryJSON("urn:air:"+publisher+".localhost:tickets", `,"description":"Refund a ticket"`))
	}
	page := read(t, "../docs/federation.md")
	onLoopback := strings.NewReplacer(
		"registry.example.com {", "http://:$PORT {", "https://index.example.org", index, "https://partner.example.net", partner,
		"crawl example.com", "crawl http://"+testbed.App(t, files(map[string]string{ardPath: tickets("agent")})))
	c := testbed.Start(t, testbed.Config{Sites: onLoopback.Replace(submatches("```caddyfile\n([^`]*\tupstream [^`]*)```", page)[0]) + "\n" +
		index + " {\n" + registryOver(t, tickets("index"), "id index") + "}\n" +
		partner + " {\n@key header Authorization \"Bearer x\"\nhandle @key {\n" + registryOver(t, tickets("partner"), "id partner", "base_path /ard") + "}\n}\n"})
	for _, id := range []string{"default", "index", "partner"} {
		awaitCrawls(t, c, id)
	}

	var outputs []string
	for _, more := range submatches(`(?m)^caddy ard search "refund my ticket" --registry https://registry.example.com(.*)$`, page) {
		outputs = append(outputs, searchCommand(t, append([]string{"refund my ticket", "--registry", c.URL("")}, strings.Fields(more)...)...))
	}
	equal(t, "publishers", submatches(`\(urn:air:(\w+)`, outputs[0]), []string{"agent", "index", "partner"})
	equal(t, "sources", submatches(`from (\S+)`, outputs[0]), []string{index, partner + "/ard"})
	equal(t, "publishers with referrals", submatches(`\(urn:air:(\w+)`, outputs[1]), []string{"agent"})
	equal(t, "referrals", submatches(`registry at (\S+)`, outputs[1]), []string{index + "/search", partner + "/ard/search"})
	out := searchCommand(t, "refund", "--registry", c.URL(""), "--federation", "referrals", "--json")
	equal(t, "results and referrals as JSON", gjson.Get(out, "[results.#,referrals.#]").Raw, "[1,2]")
}

func TestTheSearchCommandPrintsNotesAndReferralsAsText(t *testing.T) {
	const hostile = "x\u009b2J\u202e"
	registry := "http://" + testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ARD-Ranking", "keywords")
		w.Header().Set(missedUpstreams, "http://a.localhost,http://"+hostile)
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "pageToken") {
			send(w, "application/json", `{"results": [], "pageToken": "more"}`)
			return
		}
		send(w, "application/json", strings.ReplaceAll(`{"results": [{"source": "http://b.localhost/$"}],
			"referrals": [7, {"displayName": "$\u001b\r", "url": "$\u001b"}]}`, "$", hostile))
	})
	code, out, errOut := caddyARD(t, "", "search", "a", "--registry", registry)
	contains(t, out, "from http://b.localhost/x", "Other registries to ask:")
	contains(t, errOut, "keywords alone")
	equal(t, "the exit code and the notes", []int{code, strings.Count(errOut, "Note:")}, []int{0, 3})
	if strings.ContainsAny(out+errOut, "\x1b\u009b\u202e\r") {
		t.Errorf("the terminal got %q", out+errOut)
	}

	code, _, errOut = caddyARD(t, "", "search", "a", "--registry", registry, "--federation", "all")
	equal(t, "the exit code", code, 2)
	contains(t, errOut, "use auto, referrals or none")
}
