package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// shipSchedule shares no word with the ferry timetable, which it asks for.
const shipSchedule = "ship schedule"

func searchFor(c *testbed.Caddy, text string, members ...string) testbed.Response {
	return c.Do("POST", "/search", fmt.Sprintf(`{%s}`, strings.Join(append(members, fmt.Sprintf(`"query": {"text": %q}`, text)), ", ")))
}

func bestResult(resp testbed.Response) string {
	name, _, _ := strings.Cut(namesAt(resp, "results"), " ")
	return name
}

func withoutVector(c *testbed.Caddy) int {
	return metric(c, `registry_entries_without_vector{id="default"}`)
}

// awaitVectors waits until every entry has a vector and searches use them.
func awaitVectors(t *testing.T, c *testbed.Caddy) {
	t.Helper()
	awaitCrawls(t, c, "")
	testbed.Eventually(t, "the entries are embedded", func() bool {
		resp := searchFor(c, shipSchedule)
		return resp.Status == 200 && resp.Header.Get("ARD-Ranking") == "" && withoutVector(c) == 0
	})
}

func countContaining(texts []string, part string) int {
	return len(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !strings.Contains(text, part) }))
}

func TestEmbeddingsFindWhatKeywordsCannot(t *testing.T) {
	server := newEmbeddingsServer(t)
	c := startRegistry(t, registryOver(t, townManifest))
	equal(t, "by keywords", namesAt(searchFor(c, shipSchedule), "results"), "")
	byKeywords := searchFor(c, "refund my crossing")
	expect(t, byKeywords, 200, "ARD-Ranking:")

	testbed.Must(t, c.Load(testbed.Config{Site: registryOver(t, townManifest, server.option())}))
	awaitVectors(t, c)
	found := searchFor(c, shipSchedule)
	equal(t, "by meaning", bestResult(found), "timetable")
	equal(t, "another request", bestResult(searchFor(c, "baguette")), "orders")
	equal(t, "nonsense", namesAt(searchFor(c, "vrtk splonq"), "results"), "")
	equal(t, "an empty text", searchFor(c, "").JSON("results.#"), "4")

	score := func(resp testbed.Response) int {
		n, _ := strconv.Atoi(resp.JSON("results.0.score"))
		return n
	}
	if weak, good, exact := score(searchFor(c, "gateau for a retirement party")), score(found), score(searchFor(c, "refund my crossing")); weak >= 30 || good < 40 || exact < score(byKeywords) {
		t.Errorf("a weak match scores %d, a good one %d, and a listed request %d, against %d by keywords", weak, good, exact, score(byKeywords))
	}

	filtered := c.Do("POST", "/search", `{"query": {"text": "ship", "filter": {"tags": "payments"}}, "pageSize": 1}`)
	equal(t, "a filter applies before ranking", namesAt(filtered, "results"), "tickets")
	counted := c.Do("POST", "/explore", `{"query": {"text": "ship schedule"}, "resultType": {"facets": [{"field": "publisher"}]}}`)
	equal(t, "explore", counted.JSON("facets.publisher.buckets"), `[{"value":"ferry.localhost","count":`+found.JSON("results.#")+`}]`)
	contains(t, c.Get("/?q=ship+schedule").Body, "Ferry timetable")
	_, overMCP := searchOverMCP(t, c.URL("/mcp"), `{"query": {"text": "ship schedule"}}`)
	equal(t, "over MCP", overMCP.Get("results.0.displayName").Str, "Ferry timetable")
}

func TestEachTextIsEmbeddedOnce(t *testing.T) {
	server := newEmbeddingsServer(t)
	publisher := newMock(t, files(map[string]string{ardPath: townManifest}))
	config := testbed.Config{Site: fmt.Sprintf("ard_registry {\ncrawl http://%s {\npublishers *\n}\n%s\n}", publisher.addr, server.option())}
	c := testbed.Spawn(t, config)
	awaitVectors(t, c)
	equal(t, "embeddings of one query", countContaining(server.takeInputs(), "cancel my cake"), 1)

	c.Restart(config)
	expect(t, c.Admin.Do("POST", "/ard/registry/sources/127.0.0.1", ""), 200)
	equal(t, "entries without a vector after a restart", withoutVector(c), 0)
	equal(t, "a search after a restart", bestResult(searchFor(c, shipSchedule)), "timetable")
	// The second text checks that the server still has the same model.
	equal(t, "embedded after a restart and a crawl", server.takeInputs(), []string{shipSchedule, "Which train goes to the coast?"})

	publisher.set(files(map[string]string{ardPath: strings.NewReplacer("ferry.localhost/card", "ferry.localhost/v2", "Bread orders", "Zeppelin rides").Replace(townManifest)}))
	expect(t, c.Admin.Do("POST", "/ard/registry/sources/127.0.0.1", ""), 200)
	awaitVectors(t, c)
	inputs := server.takeInputs()
	equal(t, "embeddings of the entry with a new name", countContaining(inputs, "Zeppelin rides"), 1)
	equal(t, "embeddings of the entry with a new URL", countContaining(inputs, "Ferry"), 0)
	equal(t, "the new text", bestResult(searchFor(c, "airship")), "orders")
	equal(t, "the old text", namesAt(searchFor(c, "baguette"), "results"), "")
}

func TestServersThatShareAStorageEmbedOnceBetweenThem(t *testing.T) {
	server := newEmbeddingsServer(t)
	config := testbed.Config{Storage: t.TempDir(), Site: registryOver(t, townManifest, server.option())}
	first, second := testbed.Spawn(t, config), testbed.Spawn(t, config)
	for _, c := range []*testbed.Caddy{first, second} {
		awaitVectors(t, c)
		equal(t, "a search", bestResult(searchFor(c, shipSchedule)), "timetable")
	}
	equal(t, "embeddings of one query", countContaining(server.takeInputs(), "cancel my cake"), 1)
}

func TestANewModelEmbedsEverythingAgain(t *testing.T) {
	server := newEmbeddingsServer(t)
	site := registryOver(t, townManifest, server.option())
	c := startRegistry(t, site)
	awaitVectors(t, c)
	server.takeInputs()

	// The new model has been measured, but has embedded no entry yet.
	server.setFault(func(w http.ResponseWriter, _ *http.Request, inputs []string) bool {
		isEntry := countContaining(inputs, ", travel")+countContaining(inputs, ", food") > 0
		if isEntry {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return isEntry
	})
	testbed.Must(t, c.Load(testbed.Config{Site: strings.Replace(site, " small ", " large ", 1)}))
	testbed.Eventually(t, "the new model is in use", func() bool { return searchFor(c, shipSchedule).Header.Get("ARD-Ranking") == "" })
	equal(t, "entries without a vector", withoutVector(c), 4)
	equal(t, "by keywords meanwhile", bestResult(searchFor(c, "the last boat")), "timetable")

	server.setFault(nil)
	awaitVectors(t, c)
	equal(t, "with the new model", bestResult(searchFor(c, shipSchedule)), "timetable")
	equal(t, "embeddings of one query", countContaining(server.takeInputs(), "cancel my cake"), 1)

	testbed.Must(t, c.Load(testbed.Config{Site: site}))
	awaitVectors(t, c)
	equal(t, "back with the first model", bestResult(searchFor(c, shipSchedule)), "timetable")
	equal(t, "embeddings of one query after going back", countContaining(server.takeInputs(), "cancel my cake"), 0)
}

func TestAnotherModelUnderTheSameNameIsNoticed(t *testing.T) {
	server := newEmbeddingsServer(t)
	c := startRegistry(t, registryOver(t, townManifest, server.option()))
	awaitVectors(t, c)

	server.failWith(status(http.StatusServiceUnavailable))
	expect(t, searchFor(c, "vessel"), 200, "ARD-Ranking: keywords")
	server.swapModel()
	server.setFault(nil)
	testbed.Eventually(t, "the new model finds the entry", func() bool { return bestResult(searchFor(c, "baguette")) == "orders" })
	equal(t, "a request that was cached", bestResult(searchFor(c, shipSchedule)), "timetable")
	equal(t, "warnings", len(c.Logs("another model under the same name")), 1)
}

func TestSearchesGoOnByKeywordsWhileTheServerFails(t *testing.T) {
	reply := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { send(w, "application/json", body) }
	}
	for name, fault := range map[string]http.HandlerFunc{
		"slow": hang, "down": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"500": status(500), "429": status(429), "401": status(401), "not JSON": reply("<html>"), "no vectors": reply(`{"data": []}`),
		"an empty vector": reply(`{"data": [{"embedding": []}]}`), "a huge number": reply(`{"data": [{"embedding": [1e99]}]}`),
		"other dimensions": reply(`{"data": [{"embedding": [1, 2]}]}`),
	} {
		t.Run(name, func(t *testing.T) {
			server := newEmbeddingsServer(t)
			c := startRegistry(t, registryOver(t, townManifest, server.option()))
			awaitVectors(t, c)
			server.failWith(fault)
			for range 2 {
				found := searchFor(c, "the last boat")
				expect(t, found, 200, "ARD-Ranking: keywords")
				equal(t, "results", namesAt(found, "results"), "timetable")
			}
			expect(t, c.Get("/?q=boat"), 200)
			testbed.Eventually(t, "there is one warning", func() bool { return len(c.Logs("keywords alone")) == 1 })
		})
	}
}

func TestEntriesAreFoundByKeywordsUntilTheServerIsUp(t *testing.T) {
	server := newEmbeddingsServer(t)
	server.failWith(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	c := startRegistry(t, registryOver(t, townManifest, server.option()))
	found := searchFor(c, "the last boat")
	expect(t, found, 200, "ARD-Ranking: keywords")
	equal(t, "results", namesAt(found, "results"), "timetable")
	equal(t, "entries without a vector", withoutVector(c), 4)

	server.setFault(nil)
	awaitVectors(t, c)
	equal(t, "by meaning", bestResult(searchFor(c, shipSchedule)), "timetable")
}

func TestAServersLimitsCostOnlyTheTextsThatItRefuses(t *testing.T) {
	server := newEmbeddingsServer(t)
	server.setFault(func(w http.ResponseWriter, _ *http.Request, inputs []string) bool {
		refused := len(inputs) > 5 || slices.ContainsFunc(inputs, func(text string) bool { return len(text) > 200 || strings.Contains(text, "sourdough") })
		if refused {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return refused
	})
	long := `"displayName": "Ferry timetable", "description": "` + strings.Repeat("The ferry timetable. ", 100) + `",`
	c := startRegistry(t, registryOver(t, strings.Replace(townManifest, `"displayName": "Ferry timetable",`, long, 1), server.option()))
	testbed.Eventually(t, "three entries are embedded", func() bool { return withoutVector(c) == 1 })
	contains(t, strings.Join(c.Logs("refuses an entry"), "\n"), "recipes/rye")
	equal(t, "the refused entry", bestResult(searchFor(c, "rye")), "recipes/rye")

	expect(t, searchFor(c, "sourdough"), 200, "ARD-Ranking: keywords")
	next := searchFor(c, shipSchedule)
	expect(t, next, 200, "ARD-Ranking:")
	equal(t, "the long entry, right after a refused request", bestResult(next), "timetable")
}

func TestAllPagesOfASearchAreRankedAlike(t *testing.T) {
	var entries []string
	for i := range 12 {
		entries = append(entries, fmt.Sprintf(`{"identifier": "urn:air:port.localhost:e%d", "displayName": "%s %s", "type": "application/openapi+json", "url": "https://port.localhost/"}`,
			i, []string{"Ferry", "Ship"}[i%2], strings.Repeat("quay ", i/6)))
	}
	server := newEmbeddingsServer(t)
	config := testbed.Config{Site: registryOver(t, documentOf(entries...), server.option())}
	c := testbed.Start(t, config)
	awaitVectors(t, c)
	// rest returns the names on a first page and on all that follow it.
	rest := func(text string, page testbed.Response, ranking string) string {
		names := namesAt(page, "results")
		for page.JSON("pageToken") != "" {
			page = searchFor(c, text, `"pageSize": 5`, `"pageToken": "`+page.JSON("pageToken")+`"`)
			expect(t, page, 200, ranking)
			names += " " + namesAt(page, "results")
		}
		return names
	}

	whole, byMeaning := searchFor(c, "ship", `"pageSize": 100`), searchFor(c, "ship", `"pageSize": 5`)
	equal(t, "results by meaning", whole.JSON("results.#"), "12")
	server.failWith(status(http.StatusServiceUnavailable))
	equal(t, "pages by meaning, while the server is down", rest("ship", byMeaning, "ARD-Ranking:"), namesAt(whole, "results"))

	// A reload empties the cache of requests. Keywords would give a wrong page.
	testbed.Must(t, c.Load(config))
	expect(t, searchFor(c, "ship", `"pageToken": "`+byMeaning.JSON("pageToken")+`"`), 503, "Retry-After: 5")

	whole, byKeywords := searchFor(c, "ferry", `"pageSize": 100`), searchFor(c, "ferry", `"pageSize": 5`)
	equal(t, "results by keywords", whole.JSON("results.#"), "6")
	server.setFault(nil)
	equal(t, "pages by meaning, with the server back", strings.Count(rest("ship", byMeaning, "ARD-Ranking:"), "e"), 12)
	equal(t, "pages by keywords, with the server back", rest("ferry", byKeywords, "ARD-Ranking: keywords"), namesAt(whole, "results"))
}

func TestPrefixesAndTheKeyGoToTheEmbeddingsServerAlone(t *testing.T) {
	const key = "sk-very-secret"
	t.Setenv("EMBEDDINGS_KEY", key)
	server := newEmbeddingsServer(t)
	server.setFault(func(_ http.ResponseWriter, r *http.Request, _ []string) bool {
		if r.Header.Get("Authorization") != "Bearer "+key || r.Header.Get("Cookie") != "" {
			t.Errorf("the server got the headers %v", r.Header)
		}
		return false
	})
	c := testbed.Start(t, testbed.Config{Debug: true, Site: registryOver(t, townManifest,
		server.option(`header Authorization "Bearer {env.EMBEDDINGS_KEY}"`, `query_prefix "query: "`, `document_prefix "passage: "`))})
	awaitVectors(t, c)
	expect(t, c.Do("POST", "/search", lastBoatSearch, "Cookie: a=b"), 200, "ARD-Ranking:")
	contains(t, strings.Join(server.takeInputs(), "\n"), "\nquery: ship schedule", "\npassage: Ferry timetable, travel\n", "\npassage: cancel my cake\n")

	elsewhere := newMock(t, status(200))
	var asked atomic.Int64
	server.failWith(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.Header().Set("Location", "http://"+elsewhere.addr+"/v1/embeddings")
		w.WriteHeader(http.StatusTemporaryRedirect)
		fmt.Fprintf(w, `{"error": {"message": "Incorrect API key: %s"}}`, key)
	})
	reply := searchFor(c, "bread")
	testbed.Eventually(t, "the failure is logged", func() bool { return asked.Load() > 0 && len(c.Logs("status 307")) > 0 })
	equal(t, "requests to the other host", len(elsewhere.seen("/v1/embeddings")), 0)
	if all := fmt.Sprint(reply, c.Logs(), c.Admin.Get("/metrics").Body); strings.Contains(all, "secret") {
		t.Errorf("the key is in:\n%s", all)
	}
}

func TestAServiceLikeAzureIsAskedWithItsQueryAndOneTextAtATime(t *testing.T) {
	t.Setenv("EMBEDDINGS_KEY", "secret")
	server := newEmbeddingsServer(t)
	server.url += "/embeddings?api-version=2024-10-21&key={env.EMBEDDINGS_KEY}"
	server.setFault(func(w http.ResponseWriter, r *http.Request, inputs []string) bool {
		if len(inputs) > 1 || r.URL.RawQuery != "api-version=2024-10-21&key=secret" {
			w.WriteHeader(http.StatusBadRequest)
			return true
		}
		if inputs[0] == "ship schedule" {
			time.Sleep(600 * time.Millisecond)
		}
		return false
	})
	c := testbed.Start(t, testbed.Config{Debug: true, Site: registryOver(t, townManifest, server.option("timeout 10s"))})
	awaitVectors(t, c)
	expect(t, searchFor(c, "ship schedule"), 200, "ARD-Ranking:")

	server.failWith(status(http.StatusBadRequest))
	expect(t, searchFor(c, "bread"), 200, "ARD-Ranking: keywords")
	testbed.Eventually(t, "the log points at the key", func() bool { return len(c.Logs("check the key")) > 0 })
	if logs := fmt.Sprint(c.Logs()); strings.Contains(logs, "secret") {
		t.Errorf("the key is in:\n%s", logs)
	}
}

func TestDamagedVectorsAreMadeAgain(t *testing.T) {
	server := newEmbeddingsServer(t)
	config := testbed.Config{Storage: t.TempDir(), Site: registryOver(t, townManifest, server.option())}
	c := testbed.Spawn(t, config)
	awaitVectors(t, c)
	for _, pattern := range []string{"*/listed/*.json", "*.json"} {
		paths, _ := filepath.Glob(filepath.Join(config.Storage, "ard/registry/default/vectors", pattern))
		equal(t, "documents at "+pattern, len(paths), 1)
		testbed.Must(t, os.Truncate(paths[0], 100))
		c.Restart(config)
		awaitVectors(t, c)
		equal(t, "a search", bestResult(searchFor(c, shipSchedule)), "timetable")
	}
}

func TestBadEmbeddingsOptionsAreRefused(t *testing.T) {
	for option, want := range map[string]string{
		"embeddings http://localhost:11434/v1":                   "write embeddings <base URL> <model>",
		"embeddings localhost:11434 small":                       "must start with http://",
		"embeddings https://me:secret@localhost/v1 small":        "use header",
		"embeddings http://localhost/v1 small {\nprefix a\n}":    "the options are document_prefix, header, query_prefix, timeout",
		"embeddings http://localhost/v1 small {\ntimeout 0\n}":   "not a positive duration",
		`embeddings "http://localhost/v1?key=secret a" small`:    "must be escaped",
		"embeddings http://localhost/v1 small {\nheader A: b\n}": "remove any colon",
	} {
		_, err := testbed.Adapt("localhost\nard_registry {\nlocal\n" + option + "\n}")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", option, err, want)
		}
	}
}

func TestAFederatedListKeepsItsRankingWhenTheServerRecovers(t *testing.T) {
	entry := func(id, name string) string {
		return fmt.Sprintf(`{"identifier": "urn:air:port.localhost:%s", "displayName": %q, "type": "application/openapi+json", "url": "https://port.localhost/"}`, id, name)
	}
	// Only the upstream finds c by keywords. Our own copy of it matches by meaning alone.
	upstream := "http://127.0.0.1:" + testbed.FreePort()
	server := newEmbeddingsServer(t)
	c := testbed.Start(t, testbed.Config{
		Site:  registryOver(t, documentOf(entry("a", "Ferry"), entry("c", "Ship")), server.option(), "upstream "+upstream),
		Sites: upstream + " {\n" + registryOver(t, documentOf(entry("b", "Ferry"), entry("c", "Ferry quay")), "id upstream") + "}\n",
	})
	awaitCrawls(t, c, "upstream")
	awaitVectors(t, c)
	server.failWith(status(http.StatusInternalServerError))
	page := searchFor(c, "ferry", `"pageSize": 1`)
	server.setFault(nil)
	names := namesAt(page, "results")
	for page.JSON("pageToken") != "" {
		page = searchFor(c, "ferry", `"pageSize": 1`, `"pageToken": "`+page.JSON("pageToken")+`"`)
		expect(t, page, 200, "ARD-Ranking: keywords")
		names += " " + namesAt(page, "results")
	}
	equal(t, "all pages", strings.TrimSpace(names), "a b c")
}
