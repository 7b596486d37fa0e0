package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

// firstRelease has a Caddyfile with every option of 814b903, the files that it
// names, and what 814b903 made of them.
const firstRelease = "testdata/814b903"

// The ports in the recorded configurations. A test replaces them with free ones.
const (
	sitePort  = "8480"
	adminPort = "8419"
)

func TestCaddyfileAdaptsToTheSameHandlers(t *testing.T) {
	for _, release := range []string{firstRelease, releaseWithData} {
		t.Run(filepath.Base(release), func(t *testing.T) {
			adapted, err := testbed.Adapt(readFile(t, release, "Caddyfile"))
			testbed.Must(t, err)
			if *record {
				var indented bytes.Buffer
				testbed.Must(t, json.Indent(&indented, adapted, "", "\t"))
				testbed.WriteFile(t, release, "caddy.json", indented.String()+"\n")
			}
			want := ardHandlers(gjson.Parse(readFile(t, release, "caddy.json")))
			if len(want) == 0 {
				t.Fatal("caddy.json has no ard handler")
			}
			if diff := cmp.Diff(want, ardHandlers(gjson.ParseBytes(adapted))); diff != "" {
				t.Errorf("handlers (-recorded +now):\n%s", diff)
			}
		})
	}
}

// ardHandlers returns the JSON of each ard and ard_registry handler in a configuration.
// The rest is left out, because it may change with Caddy's version.
func ardHandlers(config gjson.Result) (handlers []string) {
	if name := config.Get("handler").Str; name == "ard" || name == "ard_registry" {
		return []string{config.Get("@ugly").Raw}
	}
	if config.IsObject() || config.IsArray() {
		for _, child := range config.ForEach {
			handlers = append(handlers, ardHandlers(child)...)
		}
	}
	return handlers
}

func TestConfigurationsServeTheSameResponses(t *testing.T) {
	for _, config := range []string{"Caddyfile", "caddy.json"} {
		t.Run(config, func(t *testing.T) {
			site, admin, _ := startFirstRelease(t, config)
			var log transcript
			askSites(&log, site)
			askAdminAPI(&log, admin)
			_, port, _ := strings.Cut(site.URL(""), "127.0.0.1")
			compareWithRecording(t, firstRelease, "responses.txt", strings.ReplaceAll(log.String(), port+`"`, ":"+sitePort+`"`))
			checkMetrics(t, admin.Get("/metrics").Body)
		})
	}
}

// startFirstRelease runs one of the recorded configurations in a copy of its
// folder, and returns clients and the path of the copy.
func startFirstRelease(t *testing.T, config string) (site, admin testbed.Client, dir string) {
	dir = copyOf(t, firstRelease)
	documents := http.FileServer(http.Dir(filepath.Join(dir, "panel")))
	panel := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		documents.ServeHTTP(w, r)
	})
	ports := []string{testbed.FreePort(), testbed.FreePort()}
	testbed.WriteFile(t, dir, config, strings.NewReplacer(sitePort, ports[0], adminPort, ports[1]).Replace(readFile(t, dir, config)))

	cmd := testbed.Command(t.Context(), "run", "--config", config)
	cmd.Dir = dir
	cmd.Env = append(cmd.Env, "XDG_DATA_HOME="+t.TempDir(), "PANEL="+panel, "PANEL_TOKEN=token", "TEAM=web")
	testbed.Run(t, cmd, ports...)
	site, admin = testbed.NewClient(t, ports[0]), testbed.NewClient(t, ports[1])
	testbed.Eventually(t, "the configuration is loaded", func() bool { return admin.Get("/config/").Status == http.StatusOK })
	return site, admin, dir
}

// transcript is a list of requests and their responses, as text.
type transcript struct{ strings.Builder }

// add writes down a response, with the headers that the ard handler may set.
func (log *transcript) add(request string, resp testbed.Response) {
	fmt.Fprintf(log, "> %s\n%d\n", request, resp.Status)
	for _, name := range []string{"Content-Type", "Cache-Control", "Access-Control-Allow-Origin", "Allow", "Location", "Link"} {
		for _, value := range resp.Header.Values(name) {
			fmt.Fprintf(log, "%s: %s\n", name, value)
		}
	}
	fmt.Fprintf(log, "%s\n\n", strings.TrimSpace(resp.Body))
}

func askSites(log *transcript, site testbed.Client) {
	ask := func(method, host, path string, headers ...string) {
		request := strings.Join(append([]string{method, host + path}, headers...), " ")
		log.add(request, site.Do(method, path, "", append(headers, "Host: "+host)...))
	}
	// The manifests come first, because a page does not wait for a site's sources.
	for _, host := range []string{
		"entries.example", "files.example", "discover.example", "paths.example", "matched.example",
		"ann.file.example", "alias.file.example", "none.file.example", "ann.http.example", "none.http.example",
		"ann.storage.example", "alias.storage.example", "none.storage.example", "ann.module.example", "none.module.example",
	} {
		ask("GET", host, manifest.Path)
	}
	for _, host := range []string{"entries.example", "files.example", "discover.example"} {
		for _, path := range []string{manifest.LegacyPath, "/", "/docs/", "/robots.txt"} {
			ask("GET", host, path)
		}
	}
	ask("GET", "entries.example", "/openapi.json")
	ask("GET", "matched.example", manifest.Path, "X-Agent: yes")
	ask("HEAD", "entries.example", manifest.Path, "Accept: "+manifest.MediaType)
	ask("HEAD", "entries.example", manifest.Path, "Cookie: session=1")
	ask("OPTIONS", "entries.example", manifest.Path)
	ask("POST", "entries.example", manifest.Path)
}

func askAdminAPI(log *transcript, admin testbed.Client) {
	// A release may add members to a JSON response and reword its messages, so only
	// the members that the gjson path selects are compared.
	ask := func(method, path, body, members string) {
		resp := admin.Do(method, path, body)
		if members != "" {
			resp.Body = resp.JSON(members + "|@ugly")
		}
		log.add(method+" "+path, resp)
	}
	const (
		findings = "findings.#.{code,severity,file,line,entry,member}"
		report   = `{state,origin,publisher,alias_of,etag,"entries":manifest.entries.#.identifier,"sources":sources.#.{source,state},"findings":` + findings + "}"
		valid    = `{"entries":[{"identifier":"new","displayName":"New","type":"application/json","url":"/new.json"}]}`
	)
	for _, host := range []string{"files.example", "ann.storage.example", "alias.storage.example", "none.storage.example"} {
		ask("GET", "/ard/sites/"+host, "", report)
	}
	ask("GET", "/ard/sites/discover.example", "", `sources.0.paths.#(path=="/openapi.json").{path,outcome,status,kind}`)
	ask("GET", "/ard/sites/unknown.example", "", "@keys")
	ask("GET", "/ard/tenants", "", "@this")
	ask("GET", "/ard/tenants/ann.storage.example", "", "")
	ask("PUT", "/ard/tenants/new.storage.example", valid, findings)
	ask("PUT", "/ard/tenants/new.storage.example", `{"entries":[{"identifier":"new"}]}`, findings)
	ask("GET", "/ard/tenants/new.storage.example", "", "")
	ask("DELETE", "/ard/tenants/new.storage.example", "", "")
	ask("GET", "/ard/tenants/new.storage.example", "", "@keys")
}

// checkMetrics checks that each series that was recorded is still exported, under
// the same name and with the same labels.
func checkMetrics(t *testing.T, metrics string) {
	series := regexp.MustCompile(`(?m)^caddy_ard_\S+`).FindAllString(metrics, -1)
	if *record {
		testbed.WriteFile(t, firstRelease, "metrics.txt", strings.Join(series, "\n")+"\n")
	}
	for want := range strings.FieldsSeq(readFile(t, firstRelease, "metrics.txt")) {
		if !slices.Contains(series, want) {
			t.Errorf("the series %s is not among %q", want, series)
		}
	}
}

// The other tests read the recorded documents. This one stores them again, because
// servers of two releases may share a storage during an upgrade.
func TestTenantDocumentsAreStoredTheSameWay(t *testing.T) {
	_, admin, dir := startFirstRelease(t, "caddy.json")
	const folder = "storage/ard/tenants"
	testbed.Must(t, os.RemoveAll(filepath.Join(dir, folder)))
	for host, document := range map[string]string{
		"ann.storage.example":   "{\n  \"entries\": [{\"identifier\": \"menu\", \"displayName\": \"R&D <café>\", \"type\": \"application/json\", \"url\": \"/menu.json\", \"updatedAt\": \"2026-03-31\"}]\n}\n",
		"alias.storage.example": `{"aliasOf": "ann.storage.example"}`,
	} {
		if resp := admin.Do("PUT", "/ard/tenants/"+host, document); resp.Status != http.StatusOK {
			t.Fatalf("storing %s: status %d: %s", host, resp.Status, resp.Body)
		}
		name := filepath.Join(folder, host+".json")
		compareWithRecording(t, firstRelease, name, readFile(t, dir, name))
	}
}
