package e2e

import (
	"fmt"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestSitesCanBeFilteredToErrorsAndStaleCopies(t *testing.T) {
	dir := t.TempDir()
	for i := range 200 {
		testbed.WriteFile(t, dir, fmt.Sprintf("b%d.example.json", i), document("unread"))
	}
	for host, doc := range map[string]string{"a": document("one", "urn:air:other.example:x"), "c": document("one"), "d": document("one"), "e": "{"} {
		testbed.WriteFile(t, dir, host+".example.json", doc)
	}
	c := testbed.Start(t, testbed.Config{Site: hosting("file "+dir+"/{host}.json", "refresh 1ms")})
	for _, host := range []string{"a", "c", "d", "e"} {
		c.Manifest(host + ".example")
	}
	testbed.WriteFile(t, dir, "d.example.json", "{")
	testbed.Eventually(t, "the copy is stale", func() bool { return c.Admin.Get("/ard/sites/d.example").JSON("sources.0.state") == "stale" })

	for query, want := range map[string]string{
		"has=stale":                          `[["d.example"],""]`,
		"has=errors":                         `[["a.example","d.example","e.example"],""]`,
		"has=errors,stale&state=serving":     `[["a.example","d.example"],""]`,
		"has=errors&limit=2":                 `[["a.example","d.example"],"d.example"]`,
		"has=errors&limit=2&after=d.example": `[["e.example"],""]`,
		"has=stale&limit=1":                  `[["d.example"],""]`,
	} {
		equal(t, query, c.Admin.Get("/ard/sites?"+query).JSON("[sites.#.host,next]"), want)
	}
	equal(t, "a stale site", c.Admin.Get("/ard/sites?has=stale").JSON("sites.0.[state,stale]"), `["serving",true]`)
	equal(t, "tenants that are still unread", c.Admin.Get("/ard/sites?state=unread&limit=1000").JSON("sites.#"), "200")
	expect(t, c.Admin.Get("/ard/sites?has=error"), 400)

	testbed.WriteFile(t, dir, "d.example.json", document("two"))
	await(t, c, "d.example", "two")
	equal(t, "after a repair", c.Admin.Get("/ard/sites?has=stale").JSON("sites.#"), "0")
}

func TestASiteWhoseAppIsDownHasAStaleCopy(t *testing.T) {
	app := newMock(t, files(documents))
	c := testbed.Site(t, "ard {\ndiscover\nrefresh 1ms\n}\nreverse_proxy %s", app.addr)
	await(t, c, shop, discovered)
	equal(t, "while it is up", c.Admin.Get("/ard/sites?has=stale").JSON("sites.#"), "0")
	app.set(status(502))
	testbed.Eventually(t, "the site is listed", func() bool {
		c.Manifest(shop)
		return c.Admin.Get("/ard/sites?has=stale").JSON("sites.0.host") == shop
	})
}
