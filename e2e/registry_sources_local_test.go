package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func sourcesSite(address, body string) string { return address + " {\n" + body + "\n}\n" }

// sourcesAwaitState waits until the admin API gives a local site's state.
func sourcesAwaitState(t *testing.T, c *testbed.Caddy, host, state string) {
	t.Helper()
	testbed.Eventually(t, host+" is "+state, func() bool {
		return c.Admin.Get("/ard/registry/sources").JSON(fmt.Sprintf("sources.#(host==%q).state", host)) == state
	})
}

func TestLocalFollowsNamedSitesAndTenantsButNoMadeUpHost(t *testing.T) {
	tenants := t.TempDir()
	testbed.WriteFile(t, tenants, "ann.localhost.json", document("old"))
	leaving := testbed.WriteFile(t, tenants, "bob.localhost.json", document("a"))
	c := testbed.Start(t, testbed.Config{
		Site: sourcesRegistry("local"),
		Sites: sourcesSite("http://shop.localhost:$PORT", ard()) +
			sourcesSite("http://plain.localhost:$PORT", "respond Hello") +
			sourcesSite("http://*.any.localhost:$PORT", ard()) +
			sourcesSite("http://*.localhost:$PORT", "ard {\nrefresh 1s\ntenant file "+tenants+"/{host}.json\n}"),
	})
	if reply := c.Manifest("made-up.any.localhost"); reply.Status != http.StatusOK {
		t.Fatalf("the wildcard site answers %d", reply.Status)
	}
	sourcesAwait(t, c.Client, "", "ann:old bob:a shop:search")

	testbed.WriteFile(t, tenants, "ann.localhost.json", document("new"))
	testbed.WriteFile(t, tenants, "cat.localhost.json", document("a"))
	testbed.Must(t, os.Remove(leaving))
	sourcesAwait(t, c.Client, "", "ann:new cat:a shop:search")
}

func TestLocalLeavesOutHiddenSites(t *testing.T) {
	tlsPort, folder := testbed.FreePort(), t.TempDir()
	// In this process, Caddy could still be storing certificates after the test.
	c := testbed.Spawn(t, testbed.Config{
		Sites: sourcesSite("http://:$PORT", sourcesRegistry("local *.localhost")) +
			sourcesSite("https://open.localhost:"+tlsPort, ard()) +
			sourcesSite("https://mutual.localhost:"+tlsPort, "tls {\nclient_auth {\nmode require\n}\n}\n"+ard()) +
			sourcesSite("http://login.localhost:$PORT", "route {\n"+basicAuth+ard()+"}") +
			sourcesSite("http://socket.localhost:$PORT", "bind unix/"+filepath.Join(folder, "s")+"\n"+ard()) +
			sourcesSite("http://deep.down.localhost:$PORT", ard()),
	})
	sourcesAwaitState(t, c, "open.localhost", "indexed")
	sourcesAwaitState(t, c, "mutual.localhost", "skipped")
	sourcesAwaitState(t, c, "socket.localhost", "skipped")
	sourcesAwaitState(t, c, "login.localhost", "absent")
	sourcesAwaitState(t, c, "deep.down.localhost", "")
	sourcesWant(t, c.Client, "", "open:search")
}

func TestLocalDropsASiteOnceItIsGuarded(t *testing.T) {
	guards := map[string]string{
		"login":    basicAuth,
		"abort":    "abort\n",
		"page":     "respond \"Please log in\"\n",
		"status":   "respond 400\n",
		"redirect": "redir * /login\n",
	}
	open, guarded := testbed.Config{Site: sourcesRegistry("local")}, testbed.Config{Site: sourcesRegistry("local")}
	for name, guard := range guards {
		open.Sites += sourcesSite("http://"+name+".localhost:$PORT", ard())
		guarded.Sites += sourcesSite("http://"+name+".localhost:$PORT", "route {\n"+guard+ard()+"}")
	}
	c := testbed.Start(t, open)
	sourcesAwait(t, c.Client, "", "abort:search login:search page:search redirect:search status:search")
	testbed.Must(t, c.Load(guarded))
	sourcesAwait(t, c.Client, "", "")
}
