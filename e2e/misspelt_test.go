package e2e

import (
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

const (
	withQueries = `{"entries": [{"identifier": "urn:air:shop.localhost:a", "displayName": "A", "type": "application/json", "url": "https://shop.localhost/a",
		"queries": ["open the door", "close the door"]}]}`
	hintAtQueries = `["warning",2,"queries","rename it to representativeQueries"]`
	firstHint     = `findings.#(code=="misspelt-member").[severity,line,member,fix]`
)

func TestAMisspeltMemberGetsAHintFromEverySource(t *testing.T) {
	app := testbed.App(t, files(map[string]string{ardPath: withQueries}))
	for name, site := range map[string]string{
		"file":   "ard {\nfile " + testbed.WriteFile(t, t.TempDir(), "ard.json", withQueries) + "\n}",
		"tenant": hosting("http http://" + app + ardPath + "?host={host}"),
		"app":    "ard discover\nreverse_proxy " + app,
	} {
		t.Run(name, func(t *testing.T) {
			c := testbed.Start(t, testbed.Config{Site: site})
			await(t, c, "shop.localhost", "a")
			report := c.Admin.Get("/ard/sites/shop.localhost")
			equal(t, "the hint", report.JSON(firstHint), hintAtQueries)
			equal(t, "hints", strings.Count(report.Body, "misspelt-member"), 1)
			equal(t, "the member as served", report.JSON("manifest.entries.0.queries.0"), "open the door")
		})
	}
	t.Run("crawled", func(t *testing.T) {
		got := testbed.Site(t, openToLoopback).Do("POST", "/submit", `{"url": "`+siteWith(t, withQueries)+`"}`)
		equal(t, "the hint", got.JSON(firstHint), hintAtQueries)
	})
}

func TestATenantsMisspeltOptionGetsAHint(t *testing.T) {
	c := testbed.Start(t, testbed.Config{Site: hosting("storage")})
	for doc, want := range map[string]string{
		`{"alias_of": "bob.example"}`:         "rename it to aliasOf",
		`{"entries": [], "discovery": false}`: "rename it to discover",
		`{"resources": []}`:                   "was probably meant as entries",
	} {
		contains(t, c.Admin.Do("PUT", "/ard/tenants/ann.example?dry_run=true", doc).Body, want)
	}
}
