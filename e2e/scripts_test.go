package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// entriesWithScripts returns an entry named good, and others whose URLs run code. Each
// identifier starts with prefix.
func entriesWithScripts(prefix string) string {
	at := func(name, url string) string {
		return strings.Replace(entryJSON(prefix+name), "/doc/"+name, url, 1)
	}
	entries := []string{at("good", "https://shop.example/good")}
	for i, url := range []string{"javascript:alert(1)", " JavaScript:alert(1)", `java\tscript:alert(1)`, "vbscript:msgbox(1)", "data:text/html;base64,PHNjcmlwdD4="} {
		entries = append(entries, at(fmt.Sprint("bad", i), url))
	}
	nested := fmt.Sprintf(`{"identifier":"%snested","displayName":"Entry","type":"application/ai-catalog+json","data":%s}`, prefix, documentOf(at("inner", "javascript:alert(1)")))
	return strings.Join(append(entries, nested), ",")
}

func TestASiteLeavesOutURLsThatRunCode(t *testing.T) {
	sent := `{"host":{"displayName":"Shop","logoUrl":"javascript:alert(1)"},"entries":[` + entriesWithScripts("") + "]}"
	dir := t.TempDir()
	file := testbed.WriteFile(t, dir, shop+".json", sent)
	for name, site := range map[string]string{
		"a tenant": hosting("file " + dir + "/{host}.json"),
		"an app":   "ard discover\nreverse_proxy " + testbed.App(t, files(map[string]string{ardPath: sent})),
	} {
		t.Run(name, func(t *testing.T) {
			c := testbed.Start(t, testbed.Config{Site: site})
			got := c.Manifest(shop)
			equal(t, "entries", got.Names(), "good")
			equal(t, "logo", got.JSON("host.logoUrl"), "")
			contains(t, c.Admin.Get("/ard/sites/"+shop).JSON(`findings.#(code=="unusual-scheme")#.severity`), "error")
		})
	}
	for name, site := range map[string]string{
		"a file":   "ard {\nfile " + file + "\n}",
		"an entry": strings.Replace(ard(), "/mcp/server-card", "javascript:alert(1)", 1),
	} {
		t.Run(name, func(t *testing.T) {
			err := testbed.Site(t, "respond app").Load(testbed.Config{Site: site})
			contains(t, fmt.Sprint(err), `"javascript:alert(1)" can run code`)
		})
	}
}

func TestARegistryLeavesOutURLsThatRunCode(t *testing.T) {
	upstream := testbed.App(t, func(w http.ResponseWriter, _ *http.Request) {
		send(w, "application/json", `{"results":[`+entriesWithScripts("urn:air:far.localhost:")+"]}")
	})
	c := startRegistry(t, registryOver(t, documentOf(entriesWithScripts("urn:air:near.localhost:")), "upstream http://"+upstream))
	got := searchUntilMissing(t, c.Client, entrySearch("auto", 100, ""), "")
	equal(t, "results", got.JSON("results.#.identifier"), `["urn:air:near.localhost:good","urn:air:far.localhost:good"]`)
}

// Records of version 1 may hold such an entry, and their publisher may be down or answer 304.
func TestARegistryLeavesOutAStoredURLThatRunsCode(t *testing.T) {
	storage, publisher := t.TempDir(), newMock(t, files(map[string]string{ardPath: manifestOf("good bad")}))
	cfg := testbed.Config{Storage: storage, Site: "ard_registry {\ncrawl http://" + publisher.addr + " {\npublishers *\n}\n}"}
	c := testbed.Spawn(t, cfg)
	awaitCrawls(t, c, "")
	records, err := filepath.Glob(storage + "/ard/registry/*/listed/*.json")
	testbed.Must(t, err)
	stored, err := os.ReadFile(records[0])
	testbed.Must(t, err)
	testbed.WriteFile(t, "", records[0], strings.Replace(string(stored), "http://"+publisher.addr+"/doc/bad", "javascript:alert(1)", 1))
	publisher.set(status(502))
	c.Restart(cfg)
	awaitCrawls(t, c, "")
	equal(t, "results", namesAt(c.Do("POST", "/search", entrySearch("none", 100, "")), "results"), "good")
}
