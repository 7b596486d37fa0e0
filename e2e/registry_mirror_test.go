package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/mcpregistry"
)

// tidesServer has capitals in its name, no remote, and text that an encoder might respell.
const tidesServer = `{"$schema":"https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json","name":"localhost.Harbour/tide_tables",` +
	`"title":"Tide tables","description":"High & low water <by the hour>","version":"1.10","_meta":{"x/rank":1.50},` +
	`"packages":[{"registryType":"npm","identifier":"tides","version":"1.10","transport":{"type":"stdio"}}]}`

func newHub() *mcpregistry.Registry {
	hub := new(mcpregistry.Registry)
	hub.Publish("localhost.Harbour/tide_tables", "1.10", tidesServer, time.Hour)
	hub.Publish("localhost.bakery/orders", "1", mcpregistry.Server("localhost.bakery/orders", "1", "Order a loaf", "https://bakery.localhost/mcp"), time.Hour)
	return hub
}

func TestAMirrorListsAnMCPRegistrysServers(t *testing.T) {
	const key = "Bearer hub-secret"
	t.Setenv("HUB_KEY", key)
	hub := newHub()
	// The list is on another origin, which must not get the key.
	pages := newMock(t, hub.ServeHTTP)
	front := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != key {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, "http://"+pages.addr+strings.TrimPrefix(r.RequestURI, "/base"), http.StatusFound)
	})
	cfg := testbed.Config{Storage: t.TempDir(), Debug: true, Site: registryDirective(
		fmt.Sprintf("mirror http://%s/base {\nheader Authorization {env.HUB_KEY}\n}", front.addr), sourcesSubmit)}
	c := testbed.Start(t, cfg)
	awaitIndexed(t, c.Client, "", "bakery:orders harbour:tide_tables")
	awaitCrawls(t, c, "")

	found := c.Do(http.MethodPost, "/search", `{"query":{"text":"low water"}}`)
	equal(t, "entry", found.JSON("results.0.[identifier,type,displayName,version]"),
		`["urn:air:harbour.localhost:tide_tables","application/mcp-server-card+json","Tide tables","1.10"]`)
	equal(t, "data", found.JSON("results.0.data"), tidesServer)

	hub.Sent()
	hub.SetStatus("localhost.bakery/orders", "1", "deleted")
	report := c.Admin.Do(http.MethodPost, "/ard/registry/sources/"+front.addr+"?changes", "")
	equal(t, "report", report.JSON("sources.#.[kind,url,state,entries,findings]"), fmt.Sprintf(`[["mirrored","http://%s/base/v0.1/servers","indexed",1,[]]]`, front.addr))
	equal(t, "records sent", hub.Sent(), 1)
	expectIndexed(t, c.Client, "", "harbour:tide_tables")
	contains(t, c.Admin.Get("/metrics").Body, `caddy_ard_registry_crawls_total{id="default",kind="mirrored",outcome="indexed"}`)

	front.set(status(http.StatusNotFound))
	report = c.Admin.Do(http.MethodPost, "/ard/registry/sources/"+front.addr, "")
	equal(t, "report", report.JSON("sources.0.[state,entries,findings.0.code]"), `["failing",1,"crawl-failed"]`)

	written := c.Log() + report.Body + c.Admin.Get("/metrics").Body
	testbed.Must(t, filepath.WalkDir(filepath.Join(cfg.Storage, "ard", "registry", "default", "mirrored"), func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".json") {
			written += path + read(t, path)
		}
		return nil
	}))
	for _, r := range pages.seen("") {
		written += fmt.Sprint(r.Header)
	}
	contains(t, written, "tide_tables", "a source is not indexed in full")
	equal(t, "the key has leaked", strings.Contains(written, "hub-secret"), false)
}

func TestAMirrorsURLAndPatternsMayChange(t *testing.T) {
	hub := testbed.App(t, newHub().ServeHTTP)
	c := startRegistry(t, registryDirective("mirror http://"+hub+" localhost.harbour/*"))
	awaitIndexed(t, c.Client, "", "harbour:tide_tables")
	for _, step := range [][2]string{
		{"/ localhost.bakery/orders", "bakery:orders"},
		{"/v0.1/servers", "bakery:orders harbour:tide_tables"},
		{"/v0.1/ */Tide*", "harbour:tide_tables"},
		{"/v0/servers/ localhost.*\nblock harbour.localhost", "bakery:orders"},
	} {
		testbed.Must(t, c.Load(testbed.Config{Site: registryDirective("mirror http://" + hub + step[0])}))
		awaitIndexed(t, c.Client, "", step[1])
	}
}

func TestAMirrorSurvivesAKillWithoutAFetch(t *testing.T) {
	hub := newMock(t, newHub().ServeHTTP)
	cfg := testbed.Config{Site: registryDirective("mirror http://" + hub.addr)}
	c := testbed.Spawn(t, cfg)
	awaitCrawls(t, c, "")
	c.Restart(cfg)
	expectIndexed(t, c.Client, "", "bakery:orders harbour:tide_tables")
	equal(t, "requests", len(hub.seen("")), 1)
}

func TestOneRegistryMirrorsAnother(t *testing.T) {
	hub := newHub()
	hubAddr := testbed.App(t, hub.ServeHTTP)
	card := mcpregistry.Server("com.example/any-name", "3", "When the last boat leaves", "https://ferry.localhost/mcp")
	ferry := documentOf(`{"identifier":"urn:air:ferry.localhost:boats:mcp","displayName":"Boats","type":"application/mcp-server-card+json","data":` + card + `}`)
	first := testbed.Spawn(t, testbed.Config{Site: registryOver(t, ferry, "mirror http://"+hubAddr, "base_path /catalog")})
	awaitIndexed(t, first.Client, "/catalog", "bakery:orders ferry:boats:mcp harbour:tide_tables")
	second := testbed.Start(t, testbed.Config{Site: registryDirective("mirror " + first.URL("/catalog"))})
	awaitIndexed(t, second.Client, "", "bakery:orders ferry:boats--mcp harbour:tide_tables")
	equal(t, "names", second.Get("/v0.1/servers").JSON("servers.#.server.name"), first.Get("/catalog/v0.1/servers").JSON("servers.#.server.name"))
	equal(t, "server", second.Get("/v0.1/servers/localhost.Harbour%2Ftide_tables/versions/latest").JSON("server"), tidesServer)

	// The first registry tells of a change, but only a full pass finds that a server has gone.
	hub.Publish("localhost.bakery/cakes", "1", mcpregistry.Server("localhost.bakery/cakes", "1", "Order a cake", "https://bakery.localhost/cakes"), 0)
	hub.SetStatus("localhost.bakery/orders", "1", "deleted")
	expect(t, first.Admin.Do(http.MethodPost, "/ard/registry/sources/"+hubAddr, ""), http.StatusOK)
	expect(t, second.Admin.Do(http.MethodPost, "/ard/registry/sources/127.0.0.1?changes", ""), http.StatusOK)
	contains(t, indexedNames(second.Client, ""), "bakery:cakes")
	expect(t, second.Admin.Do(http.MethodPost, "/ard/registry/sources/127.0.0.1", ""), http.StatusOK)
	awaitIndexed(t, second.Client, "", "bakery:cakes ferry:boats--mcp harbour:tide_tables")
}

func TestAWrongMirrorIsRefused(t *testing.T) {
	for option, want := range map[string]string{
		"mirror":                                                      "mirror needs the URL",
		"mirror hub.localhost":                                        "must start with http:// or https://",
		"mirror http://me:secret@hub.localhost":                       "must have no password",
		"mirror http://hub.localhost?key=secret":                      "must have no query",
		"mirror http://hub.localhost com.example":                     `"com.example" is not a server's name`,
		"mirror http://hub.localhost com.example/[a-z]*":              "is not a server's name",
		"mirror http://hub.localhost {\nheaders a b\n}":               "header",
		"mirror http://hub.localhost\nmirror http://HUB.localhost/v0": "is listed twice",
	} {
		config, err := testbed.Adapt("{\nadmin off\n}\nhttp://127.0.0.1:1 {\n" + registryDirective(option) + "}")
		if err == nil {
			err = testbed.Validate(config)
		}
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "secret") {
			t.Errorf("%q gives %v, want %q", option, err, want)
		}
	}
}
