package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestAdminTenants(t *testing.T) {
	storage := t.TempDir()
	c := testbed.Start(t, testbed.Config{Storage: storage, Site: hosting("storage") + "respond app"})
	const path = "/ard/tenants/ann.example"
	equal(t, "an empty list", c.Admin.Get("/ard/tenants").Body, "[]\n")
	expect(t, c.Admin.Get(path), 404)
	equal(t, "before", c.Manifest("ann.example").Body, "app")

	sent := "\ufeff" + documentOf(entryJSON("one", `,"updatedAt":"2026-03-31"`)) + "\r\n"
	put := c.Admin.Do("PUT", "/ard/tenants/Ann.Example.", sent)
	expect(t, put, 200)
	equal(t, "notes", put.JSON("findings.#.code"), `["encoding","incomplete-date"]`)
	equal(t, "at once", c.Manifest("ann.example").Names(), "one")
	stored, err := os.ReadFile(filepath.Join(storage, "ard/tenants/ann.example.json"))
	testbed.Must(t, err)
	equal(t, "the stored format", string(stored), sent)

	for code, refused := range map[string]string{
		"not-json":          "{",
		"foreign-publisher": document("two", "urn:air:bob.example:x"),
		"url-and-data":      documentOf(entryJSON("two", `,"data":{}`)),
		"invalid-alias":     `{"aliasOf":7}`,
		"too-large":         document() + strings.Repeat(" ", 8<<20+1-len(document())),
	} {
		got := c.Admin.Do("PUT", path, refused)
		expect(t, got, 422)
		equal(t, "code", got.JSON("findings.0.code"), code)
		equal(t, "what is stored", c.Admin.Get(path).Body, sent)
	}
	for _, bad := range []string{"a%2Fb", "..%2F..%2Fkey", "a.example:80", "a_b"} {
		expect(t, c.Admin.Do("PUT", "/ard/tenants/"+bad, document()), 400)
	}
	expect(t, c.Admin.Do("POST", path, document()), 405, "Allow: GET, PUT, DELETE")

	expect(t, c.Admin.Do("PUT", "/ard/tenants/al.example", `{"aliasOf":"ann.example"}`), 200)
	equal(t, "list", c.Admin.Get("/ard/tenants").JSON("@ugly"), `["al.example","ann.example"]`)
	for range 2 {
		expect(t, c.Admin.Do("DELETE", path, ""), 204)
	}
	equal(t, "after", c.Manifest("ann.example").Body, "app")
}

func TestTwoProcessesShareStorageAndPutIsAtomic(t *testing.T) {
	cfg := testbed.Config{Storage: t.TempDir(), Site: hosting("storage", "refresh 1ms") + "respond app"}
	writer, reader := testbed.Spawn(t, cfg), testbed.Spawn(t, cfg)
	const path = "/ard/tenants/ann.example"
	version := func(i int) string {
		return documentOf(entryJSON("a", `,"description":"`+strings.Repeat("x", 50_000)+`"`), entryJSON("v"+strconv.Itoa(i)))
	}
	expect(t, writer.Admin.Do("PUT", path, version(0)), 200)
	await(t, reader, "ann.example", "a v0")

	var done atomic.Bool
	together(2, func(role int) {
		for i := 1; role == 0 && i <= 20; i++ {
			expect(t, writer.Admin.Do("PUT", path, version(i)), 200)
			done.Store(i == 20)
		}
		for !done.Load() {
			contains(t, reader.Admin.Get(path).JSON("entries.1.identifier"), "v")
			contains(t, reader.Admin.Get("/ard/tenants").Body, "ann.example")
			contains(t, reader.Manifest("ann.example").Names(), "a v")
		}
	})
	await(t, reader, "ann.example", "a v20")
	equal(t, "torn reads", reader.Logs("unusable"), []string{})

	expect(t, writer.Admin.Do("DELETE", path, ""), 204)
	testbed.Eventually(t, "the removal spreads", func() bool { return reader.Manifest("ann.example").Body == "app" })
}

func TestAdminFindsTheBlockOfAHost(t *testing.T) {
	file := testbed.WriteFile(t, t.TempDir(), "ard.json", document("filed"))
	c := testbed.Start(t, testbed.Config{Sites: fmt.Sprintf(`&(shared) {
		ard {
			file %s
		}
	}
	http://a.example:$PORT {
		%s
		handle {
			%s
		}
	}
	http://b.example:$PORT {
		invoke shared
	}
	http://c.example:$PORT {
		respond plain
	}`, file, basicAuth, ard())})
	equal(t, "a guarded host", c.Admin.Get("/ard/sites/a.example").JSON("[state,publisher,manifest.entries.0.identifier,sources.#.source,findings.#.code]"),
		`["serving","a.example","urn:air:a.example:search",["entry"],["guarded"]]`)

	served := c.Manifest("b.example")
	report := c.Admin.Get("/ard/sites/B.example")
	equal(t, "a named route", report.JSON("[origin,sources.0.name,sources.0.state]"), `["http://b.example","`+file+`","ok"]`)
	equal(t, "etag", report.JSON("etag"), served.Header.Get("Etag"))
	equal(t, "has an age", report.JSON("sources.0.age_seconds") != "", true)

	expect(t, c.Admin.Get("/ard/sites/c.example"), 404)
	expect(t, c.Admin.Get("/ard/sites/"), 400)
	expect(t, c.Admin.Do("DELETE", "/ard/sites/a.example", ""), 405)
}

// metric returns a sample's value, or 0.
func metric(c *testbed.Caddy, sample string) int {
	_, after, _ := strings.Cut(c.Admin.Get("/metrics").Body, "\ncaddy_ard_"+sample+" ")
	value, _, _ := strings.Cut(after, "\n")
	n, _ := strconv.ParseFloat(value, 64)
	return int(n)
}

func TestMetricsSurviveReloadsAndManyBlocks(t *testing.T) {
	var cfg testbed.Config
	app := testbed.App(t, singlePageApp)
	for i := range 3 {
		cfg.Sites += fmt.Sprintf("http://s%d.example:$PORT {\n%sreverse_proxy %s\n}\n", i, ard(fmt.Sprintf("refresh %dh", i+1)), app)
	}
	cfg.Sites += "http://:$PORT {\n" + hosting("storage") + "}"
	c := testbed.Start(t, cfg)
	growth := map[string]int{
		`manifest_answers_total{code="200"}`: 3, `manifest_answers_total{code="301"}`: 3, `pages_edited_total`: 3,
		`pages_skipped_total{reason="method"}`: 3, `source_reads_total{outcome="absent",source="tenant"}`: 3,
	}
	want := map[string]int{}
	for sample, n := range growth {
		want[sample] = metric(c, sample) + n
	}
	for i := range 3 {
		host := fmt.Sprintf("Host: s%d.example", i)
		for _, path := range []string{ardPath, legacyPath, "/"} {
			c.Get(path, host)
		}
		c.Do("POST", "/", "", host)
		c.Manifest(fmt.Sprintf("unknown%d.example", i))
		testbed.Must(t, c.Load(cfg))
	}
	for sample, n := range want {
		testbed.Eventually(t, fmt.Sprint(sample, " is ", n), func() bool { return metric(c, sample) == n })
	}
	for line := range strings.Lines(c.Admin.Get("/metrics").Body) {
		if strings.HasPrefix(line, "caddy_ard_") && strings.Contains(line, "example") {
			t.Errorf("a host in a label: %s", line)
		}
	}
}
