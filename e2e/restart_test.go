package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestCopiesSurviveAKill(t *testing.T) {
	plane := newMock(t, files(map[string]string{"/ann.example": document("own"), "/al.example": `{"aliasOf":"ann.example"}`, "/bob.example": document("own")}))
	app := newMock(t, files(documents))
	config := func(options, routes string) testbed.Config {
		return testbed.Config{Site: hosting("http http://"+plane.addr+"/{host}", "discover", options) + routes + "\nreverse_proxy " + app.addr}
	}
	c := testbed.Spawn(t, config("", ""))
	good := c.Manifest("ann.example")
	equal(t, "entries", good.Names(), "own "+discovered)
	c.Manifest("bob.example")
	c.Manifest("al.example")
	c.Manifest("off.example")
	equal(t, "copies, of three tenants and two apps", len(c.Copies()), 5)

	plane.set(status(500))
	app.set(closeConnection)
	c.Restart(config("legacy serve\nrefresh 1h", ""))
	restored := c.Manifest("ann.example")
	expect(t, restored, 200, "Etag: "+good.Header.Get("Etag"), "Cache-Control: no-cache")
	expect(t, c.Manifest("al.example"), 301)
	expect(t, c.Manifest("off.example"), 503)
	equal(t, "states", c.Admin.Get("/ard/sites/ann.example").JSON("sources.#.state"), `["stale","stale"]`)

	c.Restart(config("", "respond /swagger.json 401"))
	equal(t, "with a new guard", c.Manifest("ann.example").Names(), "own mcp a2a skill-repair")
	c.Restart(config("", ""))
	equal(t, "what that has left on disk", c.Manifest("ann.example").Names(), "own mcp a2a skill-repair")

	plane.set(status(404))
	c.Restart(config("", ""))
	equal(t, "a document that has gone", c.Manifest("bob.example").Names(), "")
	plane.set(status(500))
	c.Restart(config("", ""))
	expect(t, c.Manifest("bob.example"), 503)

	c.Restart(config("persist off", ""))
	expect(t, c.Manifest("ann.example"), 503)
}

func TestACopyBelongsToItsListenersAndSource(t *testing.T) {
	app, internal := newMock(t, files(documents)), testbed.FreePort()
	site := "ard discover\nreverse_proxy " + app.addr
	cfg := testbed.Config{Site: site, Sites: "http://:" + internal + " {\n" + site + "\n}"}
	c := testbed.Spawn(t, cfg)
	equal(t, "inside", testbed.NewClient(t, internal).Manifest(shop).Names(), discovered)
	app.set(status(502))
	c.Restart(cfg)
	expect(t, c.Manifest(shop), 503)
	equal(t, "inside, after a restart", testbed.NewClient(t, internal).Manifest(shop).Names(), discovered)

	plane := newMock(t, files(map[string]string{"/one/" + shop: document("own")}))
	c.Restart(testbed.Config{Site: hosting("http http://" + plane.addr + "/one/{host}")})
	equal(t, "from the first source", c.Manifest(shop).Names(), "own")
	plane.set(status(500))
	c.Restart(testbed.Config{Site: hosting("http http://" + plane.addr + "/two/{host}")})
	expect(t, c.Manifest(shop), 503)
}

func TestWhatIsNeverSaved(t *testing.T) {
	dir := t.TempDir()
	testbed.WriteFile(t, dir, shop+".json", document("own"))
	for name, tc := range map[string]struct{ site, names string }{
		"a file, with persist off": {"ard {\nfile " + dir + "/*.json\npersist off\n}", "own"},
		"persist off":              {"ard discover {\npersist off\n}\nreverse_proxy " + testbed.App(t, files(documents)), discovered},
		"a good tenant file":       {hosting("file " + dir + "/{host}.json"), "own"},
		"no documents":             {ard("discover") + "reverse_proxy " + testbed.App(t, singlePageApp), "search"},
	} {
		t.Run(name, func(t *testing.T) {
			c := testbed.Site(t, "%s", tc.site)
			equal(t, "entries", c.Manifest(shop).Names(), tc.names)
			equal(t, "copies", len(c.Copies()), 0)
		})
	}
}

func TestValidateAndPreviewWriteNothing(t *testing.T) {
	home, dir := t.TempDir(), t.TempDir()
	file := testbed.WriteFile(t, dir, shop+".json", document("own"))
	config := testbed.WriteFile(t, dir, "Caddyfile", siteBlock("http://other.example:1", hosting("storage", "discover"))+
		siteBlock("http://"+shop+":1", hosting("file "+dir+"/{host}.json", "file "+file)))
	for _, args := range [][]string{{"validate"}, {"ard", "preview", shop}} {
		cmd := testbed.Command(t.Context(), append(args, "--config", config)...)
		cmd.Env = append(cmd.Env, "XDG_DATA_HOME="+home)
		testbed.Must(t, cmd.Run())
		_, err := os.Stat(filepath.Join(home, "caddy", "ard"))
		equal(t, "the folder is missing", os.IsNotExist(err), true)
	}
}

func TestTheAdminAPIUpdatesTheSavedCopy(t *testing.T) {
	c := testbed.Site(t, "%s", hosting("storage"))
	const path = "/ard/tenants/ann.example"
	expect(t, c.Admin.Do("PUT", path, document("one")), 200)
	await(t, c, "ann.example", "one")
	equal(t, "copies", len(c.Copies()), 1)
	expect(t, c.Admin.Do("DELETE", path, ""), http.StatusNoContent)
	equal(t, "copies after a DELETE", len(c.Copies()), 0)
}

func TestDamagedCopiesLogOneWarning(t *testing.T) {
	plane, cfg := controlPlane(t, func(w http.ResponseWriter, _ *http.Request) { send(w, "application/json", document("one")) }, "refresh 10ms")
	c := testbed.Spawn(t, cfg)
	hosts := strings.Fields("a.example b.example")
	for _, host := range hosts {
		c.Manifest(host)
	}
	for _, path := range c.Copies() {
		testbed.Must(t, os.Truncate(path, 30))
	}
	plane.set(status(500))
	c.Restart(cfg)
	for _, host := range hosts {
		expect(t, c.Manifest(host), 503)
		equal(t, "a page", c.Get("/", "Host: "+host).Body, smallPage)
	}
	equal(t, "warnings", len(c.Logs("copies on disk")), 1)
}
