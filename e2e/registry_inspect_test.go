package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

func TestALocalSitesToolsAreThoseThatItShowsAnOutsider(t *testing.T) {
	app := testbed.App(t, newBikeServer().at("/mcp", anyHost, http.NotFound))
	tenants := t.TempDir()
	for host, endpoint := range map[string]string{"bikes": "bikes", "borrower": "bikes"} {
		testbed.WriteFile(t, tenants, host+".shops.test.json", documentOf(fmt.Sprintf(
			`{"identifier":"mcp","displayName":"Shop","type":%q,"data":{"name":"test.shops/a","version":"1","description":"A shop","remotes":[{"type":"streamable-http","url":"https://%s.shops.test/mcp"}]}}`,
			manifest.TypeMCP, endpoint)))
	}
	configWith := func(guard string) testbed.Config {
		return testbed.Config{
			Site:  registryDirective("local"),
			Sites: siteBlock("http://*.shops.test:$PORT", "ard {\ntenant file "+tenants+"/{host}.json\n}\n"+guard+"reverse_proxy "+app),
		}
	}
	awaitTools := func(c *testbed.Caddy, want string) {
		t.Helper()
		var got string
		if !testbed.Within(func() bool {
			got = c.Admin.Get("/ard/registry/sources").JSON(`sources.#.[tools,findings.#(code=="tools-unread")#.code]|@ugly`)
			return got == want
		}) {
			t.Fatalf("the tools are %s, want %s", got, want)
		}
	}
	c := testbed.Start(t, configWith(""))
	awaitTools(c, fmt.Sprintf(`[[%d,[]],[0,["tools-unread"]]]`, strings.Count(bikeTools, ",")+1))
	testbed.Must(t, c.Load(configWith(strings.Replace(basicAuth, "{", "/mcp {", 1))))
	awaitTools(c, `[[0,[]],[0,["tools-unread"]]]`)
}
