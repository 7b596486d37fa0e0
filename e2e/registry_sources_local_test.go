package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func siteBlock(address, body string) string { return address + " {\n" + body + "\n}\n" }

// awaitLocalState waits until the admin API gives a local site's state.
func awaitLocalState(t *testing.T, c *testbed.Caddy, host, state string) {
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
		Site: registryDirective("local"),
		Sites: siteBlock("http://shop.localhost:$PORT", ard()) +
			siteBlock("http://plain.localhost:$PORT", "respond Hello") +
			siteBlock("http://*.any.localhost:$PORT", ard()) +
			siteBlock("http://*.localhost:$PORT", "ard {\nrefresh 1s\ntenant file "+tenants+"/{host}.json\n}"),
	})
	if reply := c.Manifest("made-up.any.localhost"); reply.Status != http.StatusOK {
		t.Fatalf("the wildcard site answers %d", reply.Status)
	}
	awaitIndexed(t, c.Client, "", "ann:old bob:a shop:search")

	testbed.WriteFile(t, tenants, "ann.localhost.json", document("new"))
	testbed.WriteFile(t, tenants, "cat.localhost.json", document("a"))
	testbed.Must(t, os.Remove(leaving))
	awaitIndexed(t, c.Client, "", "ann:new cat:a shop:search")
}

func TestLocalLeavesOutHiddenSites(t *testing.T) {
	tlsPort, folder := testbed.FreePort(), t.TempDir()
	// In this process, Caddy could still be storing certificates after the test.
	c := testbed.Spawn(t, testbed.Config{
		Sites: siteBlock("http://:$PORT", registryDirective("local *.localhost")) +
			siteBlock("https://open.localhost:"+tlsPort, ard()) +
			siteBlock("https://mutual.localhost:"+tlsPort, "tls {\nclient_auth {\nmode require\n}\n}\n"+ard()) +
			siteBlock("http://login.localhost:$PORT", "route {\n"+basicAuth+ard()+"}") +
			siteBlock("http://socket.localhost:$PORT", "bind unix/"+filepath.Join(folder, "s")+"\n"+ard()) +
			siteBlock("http://deep.down.localhost:$PORT", ard()),
	})
	awaitLocalState(t, c, "open.localhost", "indexed")
	awaitLocalState(t, c, "mutual.localhost", "skipped")
	awaitLocalState(t, c, "socket.localhost", "skipped")
	awaitLocalState(t, c, "login.localhost", "absent")
	awaitLocalState(t, c, "deep.down.localhost", "")
	expectIndexed(t, c.Client, "", "open:search")
}

func TestLocalListsASiteWithTwoNamesOnce(t *testing.T) {
	config := func(local, routes string) testbed.Config {
		return testbed.Config{Site: registryDirective(local), Sites: siteBlock("http://old.localhost:$PORT, http://new.localhost:$PORT", ard()+routes)}
	}
	const moved = "@old host old.localhost\nredir @old http://new.localhost:$PORT{uri}\n"
	c := testbed.Start(t, config("local", ""))
	awaitIndexed(t, c.Client, "", "new:search old:search")
	testbed.Must(t, c.Load(config("local", moved)))
	awaitIndexed(t, c.Client, "", "new:search")
	testbed.Must(t, c.Load(config("local old.localhost", moved)))
	awaitIndexed(t, c.Client, "", "old:search")
}

func TestLocalDropsASiteOnceItIsGuarded(t *testing.T) {
	guards := map[string]string{
		"login":    basicAuth,
		"abort":    "abort\n",
		"page":     "respond \"Please log in\"\n",
		"status":   "respond 400\n",
		"redirect": "redir * /login\n",
	}
	open, guarded := testbed.Config{Site: registryDirective("local")}, testbed.Config{Site: registryDirective("local")}
	for name, guard := range guards {
		open.Sites += siteBlock("http://"+name+".localhost:$PORT", ard())
		guarded.Sites += siteBlock("http://"+name+".localhost:$PORT", "route {\n"+guard+ard()+"}")
	}
	c := testbed.Start(t, open)
	awaitIndexed(t, c.Client, "", "abort:search login:search page:search redirect:search status:search")
	testbed.Must(t, c.Load(guarded))
	awaitIndexed(t, c.Client, "", "")
}

func TestLocalDropsASiteThatTurnsPrivateWhateverFails(t *testing.T) {
	auth := newMock(t, status(200))
	forwardAuth := "forward_auth " + auth.addr + " {\nuri /\n}\n"
	cfg := testbed.Config{
		Site: registryDirective("local"), StorageModule: "failing_for_registry",
		Sites: siteBlock("http://open.localhost:$PORT", ard("public")+forwardAuth) +
			siteBlock("http://never.localhost:$PORT", ard()+basicAuth) +
			siteBlock("http://later.localhost:$PORT", ard()+forwardAuth) +
			siteBlock("http://earlier.localhost:$PORT", "route {\n"+forwardAuth+ard()+"}"),
	}
	c := testbed.Start(t, cfg)
	t.Cleanup(func() { failStoring.Store(false) })
	for _, refusal := range []http.HandlerFunc{status(500), hang} {
		auth.set(status(200))
		failStoring.Store(false)
		awaitIndexed(t, c.Client, "", "earlier:search later:search open:search")
		auth.set(refusal)
		failStoring.Store(true)
		awaitIndexed(t, c.Client, "", "open:search")
	}
}

func TestLocalReadsAHostOnTheListenerWhoseBlockNamesIt(t *testing.T) {
	tenants, lower, higher := t.TempDir(), testbed.FreePort(), testbed.FreePort()
	testbed.WriteFile(t, tenants, "ann.localhost.json", document("own"))
	c := testbed.Start(t, testbed.Config{
		Site: registryDirective("local"),
		Sites: siteBlock("http://:"+min(lower, higher), ard()) +
			siteBlock("http://:"+max(lower, higher), "ard {\ntenant file "+tenants+"/{host}.json\n}") +
			siteBlock("http://named.localhost:"+max(lower, higher), "ard {\nfile "+tenants+"/ann.localhost.json\n}"),
	})
	awaitIndexed(t, c.Client, "", "ann:own named:own")
}
