package e2e

import (
	"os"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestEditedFiles(t *testing.T) {
	dir := t.TempDir()
	path := testbed.WriteFile(t, dir, "ard.json", document("one"))
	cfg := testbed.Config{Site: "ard {\nfile " + path + "\nrefresh 10ms\n}\nrespond app"}
	c := testbed.Start(t, cfg)
	const host = "shop.example"
	equal(t, "at first", c.Manifest(host).Names(), "one")

	testbed.WriteFile(t, dir, "ard.json", document("two"))
	await(t, c, host, "two")
	good := c.Manifest(host).Body

	for i, tc := range []struct{ content, says string }{
		{"{\"entries\": [\n  oops", "ard.json:2:3"},
		{documentOf(entryJSON("three"), entryJSON("four", `,"data":{}`)), "both a url and data"},
	} {
		testbed.WriteFile(t, dir, "ard.json", tc.content)
		testbed.Eventually(t, "the edit is logged", func() bool { return c.Manifest(host).Body == good && len(c.Logs(tc.says)) > 0 })
		const failures = `source_reads_total{outcome="failed",source="file"}`
		before := metric(c, failures)
		testbed.Eventually(t, "it has been read thrice more", func() bool {
			equal(t, "the last good copy", c.Manifest(host).Body, good)
			return metric(c, failures) >= before+3
		})
		equal(t, "log lines", len(c.Logs("a file is broken")), i+1)
		equal(t, "state", c.Admin.Get("/ard/sites/"+host).JSON("sources.0.state"), "stale")
	}

	if err := c.Load(cfg); err == nil {
		t.Error("a reload took the broken file")
	}
	testbed.Must(t, os.Remove(path))
	awaitFailure(t, c, host, "no such file")
	equal(t, "after a refused reload and a removal", c.Manifest(host).Body, good)

	testbed.WriteFile(t, dir, "ard.json", document())
	testbed.Eventually(t, "the site is left alone", func() bool { return c.Manifest(host).Body == "app" })
	expect(t, c.Get("/"), 200, "Link:")
	equal(t, "the former path", c.Get(legacyPath).Body, "app")
}

func TestGlobsAndPrecedence(t *testing.T) {
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "b.json", `{"host":{"displayName":"B"},`+documentOf(entryJSON("search", `,"version":"2"`), entryJSON("b"))[1:])
	testbed.WriteFile(t, dir, ".#b.json", "an editor's lock")
	c := testbed.Site(t, "%s", ard("file "+dir+"/*.json", "refresh 10ms"))
	got := c.Manifest("shop.example")
	equal(t, "entries", got.Names(), "search b")
	equal(t, "the winner", got.JSON("entries.0.displayName"), "Product search")
	equal(t, "host", got.JSON("host.displayName"), "B")

	added := testbed.WriteFile(t, dir, "a.json", document("a"))
	await(t, c, "shop.example", "search a b")
	testbed.Must(t, os.Remove(added))
	await(t, c, "shop.example", "search b")
}

func TestOnlyABrokenFileGives503(t *testing.T) {
	dir := t.TempDir()
	c := testbed.Site(t, "ard {\nfile %s/*.json\nrefresh 10ms\n}\nrespond app", dir)
	equal(t, "without a file", c.Get(ardPath).Body, "app")
	equal(t, "warnings", len(c.Logs("no-file-matches")), 1)
	testbed.WriteFile(t, dir, "a.json", "{")
	testbed.Eventually(t, "it is unavailable", func() bool { return c.Get(ardPath).Status == 503 })
}

func TestEditedDataFile(t *testing.T) {
	dir := t.TempDir()
	path := testbed.WriteFile(t, dir, "card.json", `{"v":1}`)
	c := testbed.Site(t, "ard {\nentry card {\ndisplay_name C\ntype mcp\ndata_file %s\n}\nrefresh 10ms\n}", path)
	testbed.WriteFile(t, dir, "card.json", `{"v":2}`)
	testbed.Eventually(t, "the edit is served", func() bool { return c.Get(ardPath).JSON("entries.0.data.v") == "2" })
	testbed.WriteFile(t, dir, "card.json", `[3]`)
	awaitFailure(t, c, "shop.example", "invalid-data-file")
	equal(t, "the last good copy", c.Get(ardPath).JSON("entries.0.data.v"), "2")
}
