//go:build soak

package e2e

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/codec"
	"github.com/caddyard/caddy-ard/manifest"
)

var soakFor = flag.Duration("soak", 5*time.Minute, "how long TestSoak runs")

const (
	soakTenants  = 50
	soakRegistry = "registry.localhost"
	// The health checks count visitors' requests, which fail while the upstream is down.
	healthChecks = "fail_duration 100ms\nmax_fails 20\nunhealthy_status 500"
)

// flaky is a server on a fixed port that can be stopped and started.
type flaky struct {
	addr    string
	handler http.HandlerFunc
	server  *http.Server
	open    atomic.Int64              // connections
	upSince atomic.Pointer[time.Time] // nil while it is stopped
}

// wasDown reports whether a passive health check may still have counted an outage at the
// given time.
func (f *flaky) wasDown(at time.Time) bool {
	since := f.upSince.Load()
	return since == nil || at.Sub(*since) < 500*time.Millisecond
}

func (f *flaky) toggle(t *testing.T) {
	if f.server != nil {
		f.upSince.Store(nil)
		_ = f.server.Close()
		f.server = nil
		return
	}
	listener, err := net.Listen("tcp", f.addr)
	if err != nil {
		t.Error(err)
		return
	}
	server := &http.Server{Handler: f.handler, ReadHeaderTimeout: time.Minute, ConnState: func(_ net.Conn, state http.ConnState) {
		f.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}}
	f.server = server
	f.upSince.Store(new(time.Now()))
	go func() { _ = server.Serve(listener) }()
}

// soak holds a tenant on each of two kinds of host: tN.file.example and tN.http.example.
type soak struct {
	t *testing.T
	c *testbed.Caddy
	// dir has the tenants' documents, and guests is the URL of the sites that are submitted.
	dir, storage, guests string
	app                  *flaky

	manifests, unavailable, edited, unedited, failed, hungUp, found, submitted atomic.Int64
}

func soakHost(random *rand.Rand) string {
	return fmt.Sprintf("t%d.%s.example", random.IntN(soakTenants), []string{"file", "http"}[random.IntN(2)])
}

// soakPage includes the host, so that a page that is served to the wrong tenant is
// noticed.
func soakPage(host string) string { return strings.Replace(longPage, "Shop", host, 1) }

func soakApp(w http.ResponseWriter, r *http.Request) {
	host, _, _ := strings.Cut(r.Host, ":")
	switch r.URL.Path {
	case "/", "/stream":
		coding := r.FormValue("coding")
		w.Header().Set("Content-Type", "text/html")
		if coding != "" {
			w.Header().Set("Content-Encoding", coding)
		}
		z, page := codec.Encode(coding, w), soakPage(host)
		if r.URL.Path == "/stream" {
			_, _ = io.WriteString(z, page[:40])
			_ = z.Flush()
			_ = http.NewResponseController(w).Flush()
			page = page[40:]
		}
		_, _ = io.WriteString(z, page)
		_ = z.Close()
	case "/openapi.json":
		send(w, "application/json", strings.Replace(openAPI, "Orders", host, 1))
	case ardPath:
		http.NotFound(w, r)
	default: // which must not count against the upstream
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// mayBeOff reports whether a host is made up, or one whose document comes and goes.
func (*soak) mayBeOff(host string) bool {
	return strings.HasPrefix(host, "made-up") || strings.HasPrefix(host, "t1")
}

func (s *soak) rewrite(random *rand.Rand) {
	host := soakHost(random)
	content := documentOf(entryJSON("own", fmt.Sprintf(`,"description":%q,"version":"%d"`, host, random.Int())))
	path := filepath.Join(s.dir, host+".json")
	switch action := random.IntN(10); {
	case action == 0 && s.mayBeOff(host):
		_ = os.Remove(path)
	case action == 1:
		_ = os.WriteFile(path, []byte(content[:random.IntN(len(content))]), 0o600)
	default: // in place, so that readers meet half-written files
		_ = os.WriteFile(path, []byte(content), 0o600)
	}
}

func (s *soak) getManifest(host string) {
	got, err := s.c.Try("GET", ardPath, "", "Host: "+host, "Accept-Encoding: gzip")
	switch {
	case err != nil: // a reload closes idle connections
		s.failed.Add(1)
	case got.Status == http.StatusOK:
		s.manifests.Add(1)
		m, findings := manifest.Verify("", []byte(got.Body), host)
		if findings.Err() != nil || m.Entries[0].Description != host || len(m.Entries) > 1 && m.Entries[1].DisplayName != host {
			s.t.Errorf("%s was served %s: %v", host, got.Body, findings.Err())
		}
	case got.Status == http.StatusServiceUnavailable:
		s.unavailable.Add(1)
	case got.Status == http.StatusNotFound && s.mayBeOff(host):
	case got.Status == http.StatusBadGateway && s.mayBeOff(host): // passed on to the app, which is down
	default:
		s.t.Errorf("%s: status %d for the manifest", host, got.Status)
	}
}

func (s *soak) getPage(host string, random *rand.Rand) {
	path := []string{"/", "/stream"}[random.IntN(2)] + "?coding=" + []string{"", "gzip", "zstd"}[random.IntN(3)]
	headers := []string{"Host: " + host, "Accept-Encoding: " + []string{"gzip, zstd", "gzip;q=1, zstd;q=0.5", "identity"}[random.IntN(3)]}
	if random.IntN(5) == 0 {
		if resp, err := s.c.Open(s.t.Context(), "GET", path, "", headers...); err == nil {
			_, _ = resp.Body.Read(make([]byte, 10))
			_ = resp.Body.Close()
			s.hungUp.Add(1)
		}
		return
	}
	start := time.Now()
	switch got, err := s.c.Try("GET", path, "", headers...); {
	// These failures are visible to the client, which is acceptable during an outage.
	case err != nil, got.Status == http.StatusBadGateway, got.Status == http.StatusServiceUnavailable && s.app.wasDown(start):
		s.failed.Add(1)
	case got.Body == soakPage(host):
		s.unedited.Add(1)
	case got.Body == tagged(soakPage(host)):
		s.edited.Add(1)
	default:
		s.t.Errorf("%s%s: status %d and a corrupt page of %d bytes: %.200q", host, path, got.Status, len(got.Body), got.Body)
	}
}

// search checks that each result appears once, is from the publisher that the filter
// names, and has that publisher's text.
func (s *soak) search(random *rand.Rand) {
	host := fmt.Sprintf("t%d.file.example", random.IntN(soakTenants))
	request := fmt.Sprintf(`{"query": {"text": "ask one thing", "filter": {"publisher": %q}}}`, host)
	switch got, err := s.c.Try("POST", "/search", request, "Host: "+soakRegistry); {
	case err != nil:
		s.failed.Add(1)
	case got.Status == http.StatusServiceUnavailable:
		s.unavailable.Add(1)
	case got.Status == http.StatusOK && got.JSON("results") == "[]": // its document is gone, or not yet read
	case got.Status == http.StatusOK && got.JSON("results.#.[identifier,description]") == fmt.Sprintf(`[["urn:air:%s:own",%[1]q]]`, host):
		s.found.Add(1)
	default:
		s.t.Errorf("a search for %s: status %d: %s", host, got.Status, got.Body)
	}
}

// submit submits one of some sites, whose manifests have another entry each time.
func (s *soak) submit(random *rand.Rand) {
	request := fmt.Sprintf(`{"url": %q}`, strings.Replace(s.guests, "127.0.0.1", fmt.Sprintf("g%d.localhost", random.IntN(100)), 1))
	got, err := s.c.Try("POST", "/submit", request, "Host: "+soakRegistry, fmt.Sprintf("X-Forwarded-For: 10.0.%d.%d", random.IntN(256), random.IntN(256)))
	switch {
	case err != nil, got.Status == http.StatusServiceUnavailable:
	case got.Status == http.StatusOK:
		s.submitted.Add(1)
	default:
		s.t.Errorf("a submission: status %d: %s", got.Status, got.Body)
	}
}

func serveGuest(w http.ResponseWriter, r *http.Request) {
	host, _, _ := strings.Cut(r.Host, ":")
	send(w, "application/json", document(fmt.Sprintf("urn:air:%s:e%d", host, time.Now().UnixNano())))
}

// compareIndexWithRecords waits until the registry lists just what its stored records hold.
func (s *soak) compareIndexWithRecords() {
	var stored, listed []string
	agree := func() bool {
		stored, listed = nil, nil
		paths, _ := filepath.Glob(filepath.Join(s.storage, "ard", "registry", "default", "*", "*.json"))
		for _, path := range paths {
			content, _ := os.ReadFile(path)
			host, _ := url.Parse(gjson.GetBytes(content, "url").Str)
			// The record of a tenant that has gone stays for some weeks.
			if _, err := os.Stat(filepath.Join(s.dir, host.Hostname()+".json")); err == nil || strings.HasSuffix(host.Hostname(), ".localhost") {
				for _, identifier := range gjson.GetBytes(content, "documents.#.entries.#.identifier|@flatten").Array() {
					stored = append(stored, identifier.Str)
				}
			}
		}
		for token, more := "", true; more; more = token != "" {
			page := s.c.Get("/agents?pageSize=100&pageToken="+token, "Host: "+soakRegistry)
			for _, identifier := range gjson.Get(page.Body, "items.#.identifier").Array() {
				listed = append(listed, identifier.Str)
			}
			token = page.JSON("pageToken")
		}
		slices.Sort(stored)
		slices.Sort(listed)
		return len(stored) > soakTenants/2 && slices.Equal(stored, listed)
	}
	if !testbed.Within(agree) {
		s.t.Errorf("the index differs from the %d stored entries: %s", len(stored), cmp.Diff(stored, listed))
	}
}

// registryGoroutines reports whether any goroutine is in the registry's code, or still keeps one
// of its locks fresh.
func registryGoroutines() bool {
	stacks := make([]byte, 16<<20)
	all := string(stacks[:runtime.Stack(stacks, true)])
	return strings.Contains(all, "caddy-ard/registry") || strings.Contains(all, "keepLockfileFresh")
}

// load runs the traffic and the faults for a while, and returns the resources that are
// still in use afterwards.
func (s *soak) load(duration time.Duration, seed uint64, reload func(withRegistry bool), app, plane *flaky) (goroutines int, heap uint64) {
	reload(true)
	testbed.Eventually(s.t, "the registry has most tenants", func() bool {
		return s.c.Get("/agents?pageSize=100", "Host: "+soakRegistry).JSON(fmt.Sprint("items.", soakTenants/2)) != ""
	})
	ctx, stop := context.WithTimeout(s.t.Context(), duration)
	defer stop()
	var loops sync.WaitGroup
	every := func(pause time.Duration, do func(*rand.Rand)) {
		seed++
		random := rand.New(rand.NewPCG(seed, 0))
		loops.Go(func() {
			for ; ctx.Err() == nil && !s.t.Failed(); time.Sleep(pause) {
				do(random)
			}
		})
	}
	every(time.Second, func(random *rand.Rand) {
		if random.IntN(3) == 0 { // a restart, which leaves nothing in memory
			if err := caddy.Stop(); err != nil {
				s.t.Error(err)
			}
			reload(true) // The next one comes while this one is loading its records.
		}
		reload(true)
	})
	every(5*time.Millisecond, s.rewrite)
	for i, server := range []*flaky{app, plane} {
		every(time.Duration(1100+600*i)*time.Millisecond, func(*rand.Rand) {
			server.toggle(s.t)
			time.Sleep(300 * time.Millisecond)
			server.toggle(s.t)
		})
	}
	for range 4 {
		every(0, func(random *rand.Rand) { s.getManifest(soakHost(random)) })
		every(0, func(random *rand.Rand) { s.getPage(soakHost(random), random) })
	}
	every(time.Millisecond, s.search)
	every(20*time.Millisecond, s.submit)
	every(10*time.Millisecond, func(random *rand.Rand) { s.getManifest(fmt.Sprintf("made-up%d.http.example", random.IntN(1000))) })
	loops.Wait()

	s.compareIndexWithRecords()
	// On a busy machine, restarts can leave the registry little time to answer.
	random := rand.New(rand.NewPCG(seed, 1))
	testbed.Eventually(s.t, "a search and a submission have succeeded", func() bool {
		if s.found.Load() == 0 || s.submitted.Load() == 0 {
			s.search(random)
			s.submit(random)
		}
		return s.found.Load() > 0 && s.submitted.Load() > 0
	})
	reload(false) // which ends every read, as a registry would start new ones
	testbed.Eventually(s.t, "the module's goroutines have ended", func() bool { return len(ownGoroutines()) == 0 && !registryGoroutines() })
	testbed.Eventually(s.t, "its connections are closed", func() bool { return plane.open.Load() == 0 })
	// reverse_proxy keeps up to 32 idle connections, which would blur the count.
	app.toggle(s.t)
	app.toggle(s.t)
	time.Sleep(time.Second)
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second one empties sync.Pools
	runtime.ReadMemStats(&stats)
	return runtime.NumGoroutine(), stats.HeapAlloc
}

// TestSoak sends mixed traffic while the server is reloaded and restarted, tenants'
// files are rewritten, the upstream and the control plane come and go, and
// clients hang up. A registry indexes the tenants and takes submissions meanwhile, and is searched.
func TestSoak(t *testing.T) {
	s := &soak{t: t, dir: t.TempDir(), storage: t.TempDir(), guests: "http://" + testbed.App(t, serveGuest)}
	app := &flaky{addr: "127.0.0.1:" + testbed.FreePort(), handler: soakApp}
	plane := &flaky{addr: "127.0.0.1:" + testbed.FreePort(), handler: http.FileServer(http.Dir(s.dir)).ServeHTTP}
	for _, server := range []*flaky{app, plane} {
		server.toggle(t)
		defer server.toggle(t)
	}
	s.app = app
	for i := range 2 * soakTenants {
		host := fmt.Sprintf("t%d.%s.example", i/2, []string{"file", "http"}[i%2])
		testbed.WriteFile(t, s.dir, host+".json", documentOf(entryJSON("own", fmt.Sprintf(`,"description":%q`, host))))
	}
	cfg := testbed.Config{Storage: s.storage, Servers: "trusted_proxies static 127.0.0.1/32"}
	for kind, source := range map[string]string{"file": s.dir, "http": "http://" + plane.addr} {
		cfg.Sites += fmt.Sprintf("http://*.%s.example:$PORT {\n%sencode\nreverse_proxy %s {\n%s\n}\n}\n",
			kind, hosting(kind+" "+source+"/{host}.json", "discover", "refresh 200ms", "link_tag *"), app.addr, healthChecks)
	}
	s.c = testbed.Start(t, cfg)
	reload := func(withRegistry bool) {
		next := cfg
		if withRegistry {
			next.Sites += "http://" + soakRegistry + ":$PORT {\n" + registryDirective("local", sourcesSubmit) + "}\n"
		}
		if err := s.c.Load(next); err != nil {
			t.Error(err)
		}
	}

	const rounds = 5
	var goroutines [rounds]int
	var heap [rounds]uint64
	for i := range rounds {
		goroutines[i], heap[i] = s.load(*soakFor/rounds, uint64(i)*100, reload, app, plane)
		t.Logf("after round %d: %d goroutines, %.1f MB of live heap", i+1, goroutines[i], float64(heap[i])/1e6)
	}
	t.Logf("%d manifests, %d answers of 503, %d pages edited and %d not, %d entries found, %d hang-ups, %d visible failures",
		s.manifests.Load(), s.unavailable.Load(), s.edited.Load(), s.unedited.Load(), s.found.Load(), s.hungUp.Load(), s.failed.Load())
	if s.manifests.Load() == 0 || s.edited.Load() == 0 || s.found.Load() == 0 || s.submitted.Load() == 0 || s.hungUp.Load() == 0 || s.failed.Load() == 0 {
		t.Error("some kind of traffic or fault never happened")
	}
	// The index of the last registry may still be reachable. A leak would keep one for each restart.
	const oneIndex = 5 << 20
	if goroutines[rounds-1] > goroutines[1]+20 || heap[rounds-1] > heap[1]+max(heap[1]/2, oneIndex) {
		t.Error("goroutines or heap did not level off")
	}
}
