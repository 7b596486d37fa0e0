package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

const sourcesSubmit = "submit {\nallow 127.0.0.0/8\n}"

func registryDirective(options ...string) string {
	return "ard_registry {\n" + strings.Join(options, "\n") + "\n}\n"
}

// manifestServer serves a manifest with one entry on every host under .localhost.
type manifestServer struct {
	*httptest.Server
	mu      sync.Mutex
	fetches map[string]int
}

func newManifestServer(t *testing.T) *manifestServer {
	web := &manifestServer{fetches: map[string]int{}}
	web.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != ardPath {
			http.NotFound(w, r)
			return
		}
		host, _, _ := net.SplitHostPort(r.Host)
		web.mu.Lock()
		web.fetches[host]++
		web.mu.Unlock()
		send(w, "application/json", document("urn:air:"+host+":a"))
	}))
	t.Cleanup(web.Close)
	return web
}

func (web *manifestServer) origin(name string) string {
	return strings.Replace(web.URL, "127.0.0.1", name+".localhost", 1)
}

func (web *manifestServer) submit(t *testing.T, c testbed.Client, base, name string) {
	t.Helper()
	if reply := c.Do(http.MethodPost, base+"/submit", fmt.Sprintf(`{"url":%q}`, web.origin(name)), "Content-Type: application/json"); reply.Status != http.StatusOK {
		t.Fatalf("submitting %s gives %d %s", name, reply.Status, reply.Body)
	}
}

// indexedNames returns a registry's identifiers in the form host:name, without .localhost.
// If the request fails, it returns the response instead.
func indexedNames(c testbed.Client, base string) string {
	reply := c.Get(base + "/agents?pageSize=100")
	if reply.Status != http.StatusOK {
		return fmt.Sprint(reply.Status, " ", reply.Body)
	}
	var names []string
	for _, id := range gjson.Get(reply.Body, "items.#.identifier").Array() {
		names = append(names, strings.NewReplacer("urn:air:", "", ".localhost", "").Replace(id.Str))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func awaitIndexed(t *testing.T, c testbed.Client, base, want string) {
	t.Helper()
	if !testbed.Within(func() bool { return indexedNames(c, base) == want }) {
		t.Fatalf("the registry has %q, want %q", indexedNames(c, base), want)
	}
}

// expectIndexed checks the first answer that the registry gives once it has loaded.
func expectIndexed(t *testing.T, c testbed.Client, base, want string) {
	t.Helper()
	var got string
	testbed.Within(func() bool {
		got = indexedNames(c, base)
		return !strings.HasPrefix(got, "503 ")
	})
	if got != want {
		t.Errorf("the registry has %q, want %q", got, want)
	}
}

func TestARegistrySurvivesAKillWithoutTheNetwork(t *testing.T) {
	web := newManifestServer(t)
	cfg := testbed.Config{Site: registryDirective("crawl "+web.origin("listed"), sourcesSubmit)}
	c := testbed.Spawn(t, cfg)
	awaitIndexed(t, c.Client, "", "listed:a")
	web.submit(t, c.Client, "", "guest")
	web.Close()
	c.Restart(cfg)
	expectIndexed(t, c.Client, "", "guest:a listed:a")
}

func TestAReloadKeepsTheRegistrysIndex(t *testing.T) {
	web := newManifestServer(t)
	configWith := func(option string) testbed.Config {
		return testbed.Config{
			Site:  registryDirective("crawl "+web.origin("listed"), "local", sourcesSubmit, option),
			Sites: "http://own.localhost:$PORT {\n" + ard() + "}",
		}
	}
	const all = "guest:a listed:a own:search"
	c := testbed.Start(t, configWith(""))
	web.submit(t, c.Client, "", "guest")
	awaitIndexed(t, c.Client, "", all)
	web.Close()
	for _, option := range []string{"", "name Renamed", "recrawl 1ms", "block other.localhost"} {
		testbed.Must(t, c.Load(configWith(option)))
		expectIndexed(t, c.Client, "", all)
	}
}

func TestARegistryIndexesOnlyItsOwnCrawlsAndTheSubmissionsUnderItsID(t *testing.T) {
	web := newManifestServer(t)
	others := registryDirective("base_path /same", "id default", sourcesSubmit) +
		registryDirective("base_path /closed", "crawl "+web.origin("two")) +
		registryDirective("base_path /other", "id other", sourcesSubmit)
	c := testbed.Start(t, testbed.Config{Site: registryDirective("crawl "+web.origin("one"), sourcesSubmit) + others})
	web.submit(t, c.Client, "", "guest")
	web.submit(t, c.Client, "/other", "stranger")
	for base, want := range map[string]string{"": "guest:a one:a", "/same": "guest:a", "/closed": "two:a", "/other": "stranger:a"} {
		awaitIndexed(t, c.Client, base, want)
	}

	testbed.Must(t, c.Load(testbed.Config{Site: registryDirective("crawl "+web.origin("two")) + others}))
	for base, want := range map[string]string{"": "two:a", "/same": "guest:a", "/closed": "two:a", "/other": "stranger:a"} {
		expectIndexed(t, c.Client, base, want)
	}
}

func TestRegistriesThatShareAStorageShareTheWork(t *testing.T) {
	web, storage, list := newManifestServer(t), t.TempDir(), t.TempDir()
	cfg := testbed.Config{Storage: storage, Site: registryDirective("crawl_file "+testbed.WriteFile(t, list, "list.txt", ""), sourcesSubmit)}
	first, second := testbed.Spawn(t, cfg), testbed.Spawn(t, cfg)
	testbed.WriteFile(t, list, "list.txt", web.origin("one")+"\n"+web.origin("two"))
	web.submit(t, first.Client, "", "ann")
	web.submit(t, second.Client, "", "bob")
	for _, c := range []*testbed.Caddy{first, second} {
		awaitIndexed(t, c.Client, "", "ann:a bob:a one:a two:a")
	}
	web.Close()
	for host, fetches := range web.fetches {
		if fetches != 1 {
			t.Errorf("%s has been crawled %d times", host, fetches)
		}
	}
}

func TestASubmissionsReplySaysWhyItIsRefusedOrRemoved(t *testing.T) {
	site := newMock(t, files(map[string]string{ardPath: document("urn:air:agent.localhost:a")}))
	c := testbed.Site(t, "%s", registryDirective("submit {\nallow 127.0.0.0/8\nmax_memory 100B\n}"))
	submit := func() (int, string) {
		code, out, _ := caddyARD(t, "", "submit", "http://"+site.addr, "--registry", c.URL(""))
		return code, out
	}
	_, out := submit()
	contains(t, out, "past the registry's max_memory of 100 B")

	testbed.Must(t, c.Load(testbed.Config{Site: registryDirective(sourcesSubmit)}))
	for _, remove := range []func(){
		func() {
			code, out := submit()
			equal(t, "exit code", code, 1)
			contains(t, out, "is no longer indexed, and has lost 1 entry")
		},
		func() {
			got := c.Do("POST", "/submit", `{"url": "http://`+site.addr+`"}`)
			equal(t, "the reply", fmt.Sprint(got.Status, got.JSON("[status,entries,removed]")), `200["removed",0,1]`)
		},
		func() {
			contains(t, c.Do("POST", "/", "site=http://"+site.addr, "Content-Type: application/x-www-form-urlencoded").Body, "1 has been removed")
		},
	} {
		site.set(files(map[string]string{ardPath: document("urn:air:agent.localhost:a")}))
		code, _ := submit()
		equal(t, "exit code", code, 0)
		site.set(http.NotFound)
		remove()
		expectIndexed(t, c.Client, "", "")
	}
}
