package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/canned"
	"github.com/caddyard/caddy-ard/manifest"
)

// These tests check the load that the module puts on apps and control planes.

func TestACardIsFoundAmongPathsThatHang(t *testing.T) {
	c := testbed.Site(t, "ard discover\nreverse_proxy %s", testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/server-card" {
			send(w, "application/json", mcpCard)
		} else {
			hang(w, r)
		}
	}))
	await(t, c, shop, "mcp")
	expect(t, c.Manifest(shop), 200, "Cache-Control: no-cache")
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for _, code := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		for name, directive := range map[string]string{"app": "ard discover {\nrefresh 1ms\n}\n", "control plane": hosting("http http://BUSY/{host}", "refresh 1ms")} {
			t.Run(fmt.Sprint(name, code), func(t *testing.T) {
				busy := newMock(t, canned.Reply(code, "", "Retry-After: 600"))
				cfg := testbed.Config{Site: strings.ReplaceAll(directive+"reverse_proxy BUSY", "BUSY", busy.addr)}
				c := testbed.Start(t, cfg)
				visit := func(hosts int) int {
					for i := range 3 * hosts {
						time.Sleep(2 * time.Millisecond)
						expect(t, c.Manifest(fmt.Sprintf("h%d.example", i%hosts)), 503)
					}
					return len(busy.seen(""))
				}
				// The first few requests for a host may be sent at the same time.
				const atOnce = 4
				if one, all := visit(1), visit(30); one > atOnce || all <= one || all > 3*atOnce {
					t.Errorf("%d reads for one host, and %d for 30", one, all)
				}
				before := len(busy.seen(""))
				testbed.Must(t, c.Load(cfg))
				equal(t, "a reload ends the pause", visit(1) > before, true)
			})
		}
	}
}

func TestConcurrentReadsAreLimited(t *testing.T) {
	const blocks = 64
	var all gauge
	var each [blocks]gauge
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		var i int
		_, _ = fmt.Sscanf(r.Host, "s%d.", &i)
		leaveAll, leave := all.enter(), each[i].enter()
		time.Sleep(2 * time.Millisecond)
		leaveAll()
		leave()
		files(documents)(w, r)
	})
	var cfg testbed.Config
	for i := range blocks {
		cfg.Sites += fmt.Sprintf("http://s%d.example:$PORT {\nard discover {\nrefresh %dh\n}\nreverse_proxy %s\n}\n", i, i+1, app)
	}
	c := testbed.Start(t, cfg)
	for range 2 {
		together(blocks, func(i int) {
			equal(t, "listed", testbed.Within(func() bool { return c.Manifest(fmt.Sprintf("s%d.example", i)).Names() == discovered }), true)
		})
		testbed.Must(t, c.Load(cfg))
	}
	for i := range each {
		if all.peak.Load() > 32 || each[i].peak.Load() > 4 {
			t.Fatalf("%d reads at once, and %d for one site", all.peak.Load(), each[i].peak.Load())
		}
	}
}

func TestMadeUpHostsDoNotDelayRealOnes(t *testing.T) {
	app := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Host, "made-up") {
			http.NotFound(w, r)
		} else {
			files(documents)(w, r)
		}
	})
	site := "ard discover\nrespond /start ok\nreverse_proxy " + app.addr
	cfg := testbed.Config{Site: site, Sites: "http://named.example:$PORT {\n" + site + "\n}"}
	c := testbed.Start(t, cfg)
	await(t, c, "known.example", discovered)
	start, before := time.Now(), len(app.seen(""))
	for i := range 500 {
		c.Get("/start", fmt.Sprintf("Host: made-up%d.example", i))
	}
	testbed.Eventually(t, "the first reads are used up", func() bool { return len(app.seen(""))-before > 500 })
	if reads, most := len(app.seen(""))-before, 500+50*time.Since(start).Seconds(); float64(reads) > most {
		t.Errorf("%d reads, and the limit is %.0f", reads, most)
	}

	testbed.Must(t, c.Load(cfg))
	for i := range 500 {
		c.Get("/start", fmt.Sprintf("Host: made-up%d.example", i))
	}
	equal(t, "a named host", c.Manifest("named.example").Names(), discovered)
	app.set(files(map[string]string{"/server-card": mcpCard}))
	equal(t, "a host that has had a document", c.Manifest("known.example").Names(), "mcp")
}

func TestMissedGuessesAreRepeatedAfterAReloadAndAtAGivenRefresh(t *testing.T) {
	app := newMock(t, appWithCard(status(404)))
	cfg := testbed.Config{Site: "ard discover\nreverse_proxy " + app.addr}
	c := testbed.Start(t, cfg)
	for want := 1; want <= 2; want++ {
		c.Manifest(shop)
		c.Manifest(shop)
		equal(t, "guesses", len(app.seen("/openapi.json")), want)
		testbed.Must(t, c.Load(cfg))
	}
	testbed.Must(t, c.Load(testbed.Config{Site: "ard discover {\nrefresh 10ms\n}\nreverse_proxy " + app.addr}))
	c.Manifest(shop)
	app.set(appWithCard(files(map[string]string{"/openapi.json": openAPI})))
	await(t, c, shop, "a2a openapi")
}

func TestAPartialManifestIsNotCached(t *testing.T) {
	app := newMock(t, status(502))
	c := testbed.Site(t, "%sreverse_proxy %s", ard("discover", "refresh 20ms"), app.addr)
	expect(t, c.Manifest(shop), 200, "Cache-Control: no-cache")
	expect(t, c.Manifest(shop, authorized), 200, "Cache-Control: private, no-cache")
	// These apps fail on every path that they lack.
	for host, unknown := range map[string]http.HandlerFunc{shop: status(500), "other.example": closeConnection} {
		app.set(appWithCard(unknown))
		testbed.Eventually(t, "it may be cached", func() bool { return c.Manifest(host).Header.Get("Cache-Control") == "public, max-age=300" })
	}
	app.set(status(502))
	awaitFailure(t, c, shop, `"status": 502`)
	equal(t, "in a later outage", c.Manifest(shop).Names(), "search a2a")
}

func TestADocumentWithNoUsableEntry(t *testing.T) {
	eachSource(t, searchEntry, func(t *testing.T, c *testbed.Caddy, set func(host, document string)) {
		unusable := documentOf(entryJSON("own", `,"tags":{}`))
		set(shop, document("own"))
		await(t, c, shop, "search own")
		set(shop, unusable)
		equal(t, "state", awaitFailure(t, c, shop, "wrong-type").JSON("sources.#(source==tenant).state"), "stale")
		equal(t, "the last good document", c.Manifest(shop).Names(), "search own")
		set(shop, document())
		await(t, c, shop, "search")

		set("new.example", unusable)
		equal(t, "without a good one", c.Manifest("new.example").Names(), "search")
	})
}

func TestMadeUpHostsAddNoLogLines(t *testing.T) {
	c := testbed.Site(t, "ard {\nentry urn:air:{host}:x {\ndisplay_name X\ntype mcp\nurl /x\n}\n}")
	for i := range 50 {
		equal(t, "entries", c.Manifest(fmt.Sprintf("made-up%d.example", i)).Names(), "x")
	}
	equal(t, "lines", len(c.Logs("no-queries")), 1)
}

func TestAFileIsReadOnceForAllBlocks(t *testing.T) {
	path := testbed.WriteFile(t, t.TempDir(), "ard.json", document("filed"))
	c := testbed.Site(t, "respond ok")
	var cfg testbed.Config
	for i := range 20 {
		cfg.Sites += fmt.Sprintf("http://s%d.example:$PORT {\nard {\nfile %s\norigin https://s%[1]d.example\n}\n}\n", i, path)
	}
	const found = `source_reads_total{outcome="found",source="file"}`
	testbed.Must(t, c.Load(cfg))
	before := metric(c, found)
	testbed.Must(t, c.Load(cfg))
	equal(t, "reads", metric(c, found)-before, 1)
	equal(t, "url", c.Manifest("s7.example").JSON("entries.0.url"), "https://s7.example/doc/filed")
}

func TestTheMergedManifestKeepsTheLimits(t *testing.T) {
	many := func(prefix string) string {
		var names []string
		for i := range manifest.MaxEntries/2 + 1 {
			names = append(names, fmt.Sprint(prefix, i))
		}
		return document(names...)
	}
	large := func(name string) string {
		return documentOf(entryJSON(name, `,"description":"`+strings.Repeat("x", 5<<20)+`"`), entryJSON(name+"-small"))
	}
	for code, tc := range map[string]struct {
		document func(string) string
		entries  string
	}{"too-many-entries": {many, "10000"}, "too-large": {large, "3"}} {
		t.Run(code, func(t *testing.T) {
			dir := t.TempDir()
			c := testbed.Site(t, "ard {\nfile %s\nfile %s\n}", testbed.WriteFile(t, dir, "a.json", tc.document("a")), testbed.WriteFile(t, dir, "b.json", tc.document("b")))
			var got testbed.Response
			testbed.Eventually(t, "it is built", func() bool { got = c.Manifest(shop); return got.Status == 200 })
			_, findings := manifest.Verify("", []byte(got.Body), shop)
			testbed.Must(t, findings.Err())
			equal(t, "entries", got.JSON("entries.#"), tc.entries)
			equal(t, "in gzip", c.Manifest(shop, "Accept-Encoding: gzip").Body == got.Body, true)
			equal(t, "log lines", len(c.Logs(code)), 1)
		})
	}
}

func TestADateOfTheSameSecondIsNotTrusted(t *testing.T) {
	const date = "Sat, 03 Jan 2026 10:00:00 GMT"
	for sent, want := range map[string]string{date: "", "Sat, 03 Jan 2026 10:00:01 GMT": date} {
		t.Run(sent, func(t *testing.T) {
			app := newMock(t, canned.Reply(200, mcpCard, "Last-Modified: "+date, "Date: "+sent))
			c := testbed.Site(t, "ard {\nentry a {\nfrom /card\n}\nrefresh 1ms\n}\nreverse_proxy %s", app.addr)
			testbed.Eventually(t, "it is read again", func() bool { return c.Manifest(shop).Status == 200 && len(app.seen("")) > 1 })
			equal(t, "condition", app.seen("")[1].Header.Get("If-Modified-Since"), want)
		})
	}
}
