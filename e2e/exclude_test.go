package e2e

import (
	"net/http"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestExcludedOperationsAreNotListed(t *testing.T) {
	documents := files(map[string]string{"/openapi.json": `{"openapi":"3.1.0","info":{"title":"Rail","version":"1"},"paths":{
		"/trains":{"get":{"operationId":"trains","summary":"List trains","tags":["travel"]}},
		"/signals":{"get":{"operationId":"signals","summary":"Show every signal","x-internal":true}},
		"/staff/pay":{"get":{"operationId":"pay","summary":"Show a driver's pay","tags":["crew"]}},
		"/depot/keys":{"get":{"operationId":"keys","summary":"Hand out a key","tags":["depot"]}}}}`})
	app, storage := newMock(t, documents), t.TempDir()
	config := func(excluded string) testbed.Config {
		return testbed.Config{Storage: storage, Sites: namedSite("registry", registryDirective("local")) +
			namedSite("rail", "ard discover {\nexclude "+excluded+"\n}\nhandle_path /rail/* {\nreverse_proxy "+app.addr+"\n}")}
	}
	c := testbed.Start(t, config("/rail/staff/*"))
	awaitWords := func(want string) {
		t.Helper()
		testbed.Eventually(t, "the entry has "+want, func() bool {
			return c.Manifest("rail.localhost").JSON("entries.0.[representativeQueries,capabilities,tags]") == want
		})
	}
	awaitTools := func(want string) {
		t.Helper()
		testbed.Eventually(t, "the registry has "+want, func() bool {
			return c.Get("/agents/urn:air:rail.localhost:openapi/tools", "Host: registry.localhost").JSON("tools.#.name") == want
		})
	}
	awaitWords(`[["Hand out a key","List trains"],["trains","keys"],["travel","depot"]]`)
	awaitTools(`["trains","keys"]`)
	equal(t, "two words", c.Admin.Get("/ard/sites/rail.localhost").JSON(`findings.#(code=="query-label").severity`), "note")

	// The file is the same, so a conditional request would get a 304.
	testbed.Must(t, c.Load(config("/rail/depot")))
	awaitWords(`[["Show a driver's pay","List trains"],["trains","pay"],["travel","crew"]]`)
	awaitTools(`["trains","pay"]`)

	app.set(status(http.StatusServiceUnavailable))
	testbed.Must(t, c.Load(config("/rail/depot /rail/staff/*")))
	awaitWords(`[["List trains"],["trains"],["travel"]]`)
	awaitTools(`[]`)
}
