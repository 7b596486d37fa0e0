//go:build outside

package opensearch

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestTheManualsRecipeOnTwoServers(t *testing.T) {
	f := newFixture(t)
	const key = "YXJkOnMzY3JldA=="
	node := f.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Header.Get("Authorization") != "Basic "+key
		if refused {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	})
	manual, err := os.ReadFile("../../docs/opensearch.md")
	testbed.Must(t, err)
	blocks := regexp.MustCompile(`(?s)\tard_registry \{.*?\n\t\}`).FindAllString(string(manual), -1)
	at := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, "index opensearch") })
	if at < 0 {
		t.Fatal("docs/opensearch.md has no block with index opensearch")
	}
	// The third node is down.
	recipe := strings.NewReplacer(
		"https://search1:9200", node, "https://search2:9200", node+"/", "https://search3:9200", "http://127.0.0.1:"+testbed.FreePort(),
		"crawl example.com", "crawl "+f.publisher("listed"), "submit", "submit {\nallow 127.0.0.0/8\n}", "header", "name "+f.name+"\nheader",
	).Replace(blocks[at])
	cfg := testbed.Config{Storage: f.storage, Site: recipe, Debug: true}
	one, two := testbed.Spawn(t, cfg, "OPENSEARCH_AUTH="+key), testbed.Spawn(t, cfg, "OPENSEARCH_AUTH="+key)
	f.await(one, "listed")
	f.await(two, "listed")

	f.equal("the submission", submit(one, f.publisher("submitted")).Status, http.StatusOK)
	f.equal("the other server's entries", names(two), "listed submitted")
	f.equal("the best result", two.Do("POST", "/search", `{"query":{"text":"submitted ferries"}}`).JSON("results.0.identifier"), "urn:air:agent.localhost:submitted")
	f.equal("the facet", two.Do("POST", "/explore", `{"resultType":{"facets":[{"field":"type"}]}}`).JSON("facets.type.buckets.0.count"), "2")
	first := one.Get("/agents?pageSize=1&orderBy=name+DESC")
	f.equal("the total", first.JSON("total"), "2")
	f.equal("the next page, from the other server", two.Get("/agents?pageSize=1&orderBy=name+DESC&pageToken="+first.JSON("pageToken")).JSON("items.#.identifier"), `["urn:air:agent.localhost:listed"]`)
	f.equal("the entry", two.Get("/agents/urn:air:agent.localhost:listed").Status, http.StatusOK)
	f.equal("the page has it", strings.Contains(two.Get("/?q=ferry").Body, "Ferry agent.localhost:listed"), true)
	testbed.Eventually(t, "the metric counts both", func() bool {
		return strings.Contains(two.Admin.Get("/metrics").Body, `caddy_ard_registry_entries{id="default"} 2`)
	})

	before := one.Admin.Get(indexRoute).JSON("indexes.0.index")
	f.equal("the request for a rebuild", one.Admin.Do("POST", indexRoute, "").Status, http.StatusAccepted)
	testbed.Eventually(t, "the index is rebuilt", func() bool {
		f.equal("the entries during the rebuild", names(two), "listed submitted")
		return two.Admin.Get(indexRoute).JSON("indexes.0.index") != before
	})

	f.equal("forgetting the submission", one.Admin.Do("DELETE", "/ard/registry/sources/127.0.0.1", "").Status, http.StatusNoContent)
	f.equal("the entries after that", names(two), "listed")
	f.equal("log lines with the key", len(one.Logs(key))+len(two.Logs(key)), 0)
}

func TestADeletedIndexIsRebuiltFromTheStorage(t *testing.T) {
	f := newFixture(t)
	c := testbed.Spawn(t, f.config(crawl(f.publisher("listed")), f.index(f.node.String())))
	f.await(c, "listed")
	f.equal("the submission", submit(c, f.publisher("submitted")).Status, http.StatusOK)
	f.deleteIndexes()
	testbed.Eventually(t, "the entries are back", func() bool {
		got := names(c)
		if got != "503" {
			f.equal("the entries", got, "listed submitted")
		}
		return got != "503"
	})
}

func TestARestartWritesNothingAndAppliesWhatHasChangedMeanwhile(t *testing.T) {
	f := newFixture(t)
	var writes atomic.Int32
	index := f.index(f.proxy(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/_bulk") || r.Method == http.MethodPut {
			writes.Add(1)
		}
		return false
	}))
	kept, removed := crawl(f.publisher("a.localhost:kept", "b.localhost:blocked")), crawl(f.publisher("c.localhost:removed"))
	c := testbed.Spawn(t, f.config(kept, removed, index))
	f.await(c, "kept blocked removed")
	f.equal("the submission", submit(c, f.publisher("submitted")).Status, http.StatusOK)
	awaitWrites := func() {
		testbed.Eventually(t, "nothing is pending", func() bool { return c.Admin.Get(indexRoute).JSON("indexes.0.pending_sources") == "0" })
	}
	awaitWrites()

	writes.Store(0)
	c.Restart(f.config(kept, removed, index))
	f.await(c, "kept submitted blocked removed")
	awaitWrites()
	f.equal("writes after the restart", writes.Load(), int32(0))

	c.Restart(f.config(kept, "block b.localhost", index))
	f.await(c, "kept submitted")
}

func TestCaddyServesWhileOpenSearchIsDown(t *testing.T) {
	f := newFixture(t)
	var down atomic.Bool
	down.Store(true)
	c := testbed.Spawn(t, f.config(crawl(f.publisher("listed")), f.index(f.switchable(&down))))
	f.equal("the site", c.Get("/other").Body, "Hello")
	f.equal("a search", names(c), "503")
	f.equal("the page", c.Get("/?q=ferry").Status, http.StatusServiceUnavailable)
	f.equal("the metrics", c.Admin.Get("/metrics").Status, http.StatusOK)
	testbed.Eventually(t, "the status has the error", func() bool { return c.Admin.Get(indexRoute).JSON("indexes.0.error") != "" })
	down.Store(false)
	f.await(c, "listed")

	down.Store(true)
	f.equal("a search", names(c), "503")
	f.equal("a submission", submit(c, f.publisher("submitted")).Status, http.StatusServiceUnavailable)
	down.Store(false)
	f.await(c, "listed submitted")
}

func TestAReloadChangesTheIndexOption(t *testing.T) {
	f := newFixture(t)
	c := testbed.Spawn(t, f.config())
	f.equal("the first submission", submit(c, f.publisher("a")).Status, http.StatusOK)
	f.equal("the index route", c.Admin.Get(indexRoute).Status, http.StatusNotFound)

	var key atomic.Value
	node := f.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Header.Get("Key") != key.Load()
		if refused {
			w.WriteHeader(http.StatusForbidden)
		}
		return refused
	})
	key.Store("first")
	f.reload(c, f.config(f.index(node, "header Key first")))
	f.await(c, "a")
	f.equal("the second submission", submit(c, f.publisher("b")).Status, http.StatusOK)

	key.Store("second")
	f.equal("a search with the old key", names(c), "503")
	f.reload(c, f.config(f.index(node, "header Key second")))
	f.await(c, "a b")

	key.Store("third")
	f.reload(c, f.config(f.index(f.node.String())))
	f.await(c, "a b")
	f.reload(c, f.config(crawl(f.publisher("c")), f.index(f.node.String())))
	f.await(c, "a b c")
	f.reload(c, f.config())
	f.await(c, "a b")
}

func TestALocalSiteThatGetsAPasswordWhileCaddyIsDownLeavesTheIndex(t *testing.T) {
	f := newFixture(t)
	const ard = "ard {\nentry NAME {\ndisplay_name Shop\ntype openapi\nurl /api\n}\n}\n"
	site := func(name, guard string) string {
		return "http://" + name + ".localhost:$PORT {\nroute {\n" + guard + strings.Replace(ard, "NAME", name, 1) + "}\n}\n"
	}
	cfg := f.config("local", f.index(f.node.String()))
	cfg.Sites = site("guarded", "") + site("open", "") + site("removed", "")
	c := testbed.Spawn(t, cfg)
	f.await(c, "guarded open removed")
	cfg.Sites = site("guarded", "basic_auth {\n}\n") + site("open", "")
	c.Restart(cfg)
	f.await(c, "open")
}

func TestAServerWithAnotherStorageLeavesTheIndexAlone(t *testing.T) {
	f := newFixture(t)
	c := testbed.Spawn(t, f.config(crawl(f.publisher("listed")), f.index(f.node.String())))
	f.await(c, "listed")
	f.storage = t.TempDir()
	other := testbed.Spawn(t, f.config(crawl(f.publisher("staging")), f.index(f.node.String())))
	testbed.Eventually(t, "it logs why", func() bool { return len(other.Logs("another storage or id")) > 0 })
	f.equal("its search", names(other), "503")
	f.equal("the first server's search", names(c), "listed")
}
