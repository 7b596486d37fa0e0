package compat

import (
	"context"
	"flag"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// releaseWithData has a Caddyfile with the options that 85ec66e added, and the data directory
// and the storage as a binary of 85ec66e left them. They hold every format that it stored,
// apart from the mapping of an index in OpenSearch.
const releaseWithData = "testdata/85ec66e"

var binary = flag.String("binary", "", "the `path` of the release's caddy, to run in the place of today's code")

const (
	appIsUp   = "APP=unix/app.sock"
	appIsDown = "APP=unix/missing.sock"
)

// The server starts while the app fails and the storage seems to have no tenants. It can only
// serve a manifest if it finds and reads the copies. It can only keep the tenant if it finds its
// note that the storage had a marker.
func TestSavedCopiesAreServedDuringAnOutage(t *testing.T) {
	dir := copyOf(t, releaseWithData)
	testbed.Must(t, os.RemoveAll(filepath.Join(dir, "storage/ard/tenants")))
	testbed.Must(t, os.Remove(filepath.Join(dir, "storage/ard/marker")))
	s := startOnSocket(t, dir, "Caddyfile", appIsDown)
	compareWithRecording(t, releaseWithData, "manifest.json", s.site.Manifest("ann.example").Body)
}

// With the marker in place, a missing document means that the tenant was removed.
func TestTheSavedMarkerIsRecognised(t *testing.T) {
	dir := copyOf(t, releaseWithData)
	testbed.Must(t, os.Remove(filepath.Join(dir, "storage/ard/tenants/ann.example.json")))
	if resp := startOnSocket(t, dir, "Caddyfile", appIsUp).site.Manifest("ann.example"); resp.Status != http.StatusNotFound {
		t.Errorf("status %d, want 404; body %s", resp.Status, resp.Body)
	}
}

// Neither the app nor the publishers can be reached, so all that is served comes from disk.
func TestStoredDataOpensWhole(t *testing.T) {
	if *record {
		if *binary == "" {
			t.Fatal("-record needs -binary")
		}
		recordData(t)
		return
	}
	for _, config := range []string{"Caddyfile", "caddy.json"} {
		t.Run(config, func(t *testing.T) {
			s := startOnSocket(t, copyOf(t, releaseWithData), config, appIsDown)
			compareWithRecording(t, releaseWithData, "manifest.json", s.site.Manifest("ann.example").Body)
			compareWithRecording(t, releaseWithData, "ann.example.json", s.admin.Get("/ard/tenants/ann.example").Body)
			compareWithRecording(t, releaseWithData, "registry.txt", s.askRegistry(t))
			for _, text := range []string{"last ferry", "high water", "cancel my bread", "open on Sunday"} {
				if s.services.received(text) {
					t.Errorf("the entry with %q has been embedded again", text)
				}
			}
			owner := gjson.Get(readFile(t, releaseWithData, "storage/ard/registry/shared/owner.json"), "owner").Str
			testbed.Eventually(t, "a new index is marked with the stored owner", func() bool { return s.services.received(`"` + owner + `"`) })
		})
	}
}

// askRegistry waits until the registry has all its entries and their vectors, and returns
// a transcript of what it knows.
func (s server) askRegistry(t *testing.T) string {
	const host = "Host: registry.example"
	search := func(text string) testbed.Response {
		return s.site.Do(http.MethodPost, "/search", `{"query":{"text":"`+text+`"}}`, host, "Content-Type: application/json")
	}
	// These searches share no word with the entries that they find.
	testbed.Eventually(t, "the entries are found by meaning", func() bool {
		return search("vessel schedule").JSON("results.0.identifier") == "urn:air:ferry.localhost:timetable" &&
			search("baguette").JSON("results.0.identifier") == "urn:air:bakery.localhost:orders" &&
			s.site.Get("/agents", host).JSON("total") == "5" &&
			strings.Contains(s.admin.Get("/metrics").Body, `caddy_ard_registry_entries_without_vector{id="default"} 0`)
	})
	recordedAt, err := time.Parse(time.RFC3339, strings.TrimSpace(readFile(t, releaseWithData, "recorded-at.txt")))
	testbed.Must(t, err)
	createdAfter := func(at time.Time) string {
		return s.site.Get("/agents?filter="+url.QueryEscape("createdAfter > '"+at.Format(time.RFC3339)+"'"), host).JSON("total")
	}
	return strings.Join([]string{
		gjson.Get(ownMembers.ReplaceAllString(s.site.Get("/agents?orderBy=identifier", host).Body, ""), "items|@pretty").Raw,
		"first seen since a minute before the recording: " + createdAfter(recordedAt.Add(-time.Minute)),
		"first seen since the recording: " + createdAfter(recordedAt),
		s.admin.Get("/ard/registry/sources?id=default").JSON(`sources.#.{host,kind,state,entries,"findings":findings.#(code!="tools-unread")#.code}|@pretty`),
	}, "\n")
}

// ownMembers matches what the registry adds to an entry, which the release did not.
var ownMembers = regexp.MustCompile(`,"@context":\{"caddyard":.*?"caddyard:status":\{.*?\}`)

// recordData runs the release's binary with sources that work, and keeps what it stores.
func recordData(t *testing.T) {
	kept := []string{"data/caddy/ard", "storage/ard"}
	for _, name := range kept {
		testbed.Must(t, os.RemoveAll(filepath.Join(releaseWithData, name)))
	}
	adapt := exec.CommandContext(t.Context(), *binary, "adapt", "--pretty")
	adapt.Dir = releaseWithData
	adapted, err := adapt.Output()
	testbed.Must(t, err)
	testbed.WriteFile(t, releaseWithData, "caddy.json", string(adapted))

	publishers := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		http.FileServer(http.Dir(filepath.Join(releaseWithData, "web", host))).ServeHTTP(w, r)
	}))
	testbed.Must(t, publishers.Listener.Close())
	publishers.Listener, err = net.Listen("tcp", "127.0.0.1:8471")
	testbed.Must(t, err)
	publishers.Start()
	defer publishers.Close()

	dir := copyOf(t, releaseWithData)
	s := startOnSocket(t, dir, "Caddyfile", appIsUp)
	s.admin.Do(http.MethodPut, "/ard/tenants/ann.example", readFile(t, dir, "ann.example.json"))
	testbed.WriteFile(t, releaseWithData, "manifest.json", s.site.Manifest("ann.example").Body)
	testbed.Eventually(t, "the submission is taken", func() bool {
		return s.site.Do(http.MethodPost, "/submit", `{"url":"http://bakery.localhost:8471"}`, "Host: registry.example").Status == http.StatusOK
	})
	testbed.WriteFile(t, releaseWithData, "recorded-at.txt", time.Now().Add(5*time.Second).UTC().Format(time.RFC3339)+"\n")
	time.Sleep(5 * time.Second) // for what the release stores in the background
	testbed.WriteFile(t, releaseWithData, "registry.txt", s.askRegistry(t))
	for _, name := range kept {
		testbed.Must(t, os.CopyFS(filepath.Join(releaseWithData, name), os.DirFS(filepath.Join(dir, name))))
	}
}

// server is a Caddy that runs a configuration of releaseWithData.
type server struct {
	site, admin testbed.Client
	services    *services
}

// startOnSocket runs a configuration in dir.
func startOnSocket(t *testing.T, dir, config, app string) server {
	adminPort := testbed.FreePort()
	s := server{site: testbed.NewClient(t, "80"), admin: testbed.NewClient(t, adminPort), services: new(services)}
	cmd := testbed.Command(t.Context(), "run", "--config", config)
	if *binary != "" {
		cmd.Path = *binary
	}
	cmd.Dir = dir
	cmd.Env = append(cmd.Env, "XDG_DATA_HOME="+filepath.Join(dir, "data"), app,
		"ADMIN=127.0.0.1:"+adminPort, "SERVICES="+testbed.App(t, s.services.ServeHTTP))
	testbed.Run(t, cmd, adminPort)
	testbed.Eventually(t, "the configuration is loaded", func() bool { return s.admin.Get("/config/").Status == http.StatusOK })

	// The path of a socket may only be about 100 bytes long, which dir can exceed.
	link, err := os.MkdirTemp("", "ard") //nolint:usetesting // t.TempDir has a long path too
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(link)) })
	socket := filepath.Join(link, "s")
	testbed.Must(t, os.Symlink(filepath.Join(dir, "site.sock"), socket))
	s.site.Transport = &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}
	return s
}
