package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

const openToLoopback = "ard_registry {\nsubmit {\nallow 127.0.0.0/8\n}\n}"

// siteWith returns the URL of www.shop.localhost, which has a manifest and answers conditional requests.
func siteWith(t *testing.T, manifestJSON string) string {
	return "http://" + strings.Replace(testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != ardPath {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Etag", `"1"`)
		http.ServeContent(w, r, "ard.json", time.Time{}, strings.NewReader(manifestJSON))
	}), "127.0.0.1", "www.shop.localhost", 1)
}

// mostlyBroken has two valid entries, and 120 with one error each.
func mostlyBroken() string {
	const rest = `"type": "application/json", "url": "https://shop.example/doc", "representativeQueries": ["open the door", "close the door"]}`
	return documentOf(
		numbered(2, `{"identifier": "urn:air:shop.localhost:good%d", "displayName": "Good", `+rest),
		numbered(120, `{"identifier": "urn:air:shop.localhost:bad%d", `+rest))
}

func TestASubmissionGivesTrueTotals(t *testing.T) {
	c, site := testbed.Site(t, openToLoopback), siteWith(t, mostlyBroken())
	for range 2 { // The second time, the manifest is unchanged.
		got := c.Do("POST", "/submit", `{"url": "`+site+`/about/us?from=mail"}`)
		equal(t, "the totals", got.JSON("[entries,leftOut,findings.#,moreFindings]"), "[2,120,100,20]")
	}
	_, out, _ := caddyARD(t, "", "submit", site, "--registry", c.URL(""))
	contains(t, out, "2 listed, 120 left out", site+ardPath+": line ", "the first 100 of 120 findings")

	refused := c.Do("POST", "/submit", `{"url": "`+siteWith(t, documentOf("{}", "{}"))+`"}`)
	expect(t, refused, 422)
	equal(t, "left out of a refusal", refused.JSON("leftOut"), "2")
}

func TestASubmissionSaysWhyADocumentIsNoManifest(t *testing.T) {
	c := testbed.Site(t, openToLoopback)
	for body, want := range map[string]string{
		"{\"entries\": [\n{},\n]}": `["not-json",3,"the document is not valid JSON","remove the comma before it"]`,
		"\n{\"zq7\": []}":          `["entries-missing",2,"the document has no member named entries"`,
		`[{"identifier": "zq7"}]`:  `["entries-missing",1,"the document is a list, not an object with entries"`,
		`[{"zq7": 1},]`:            `["not-json",1,`,
		`[]`:                       `["entries-missing",1,"the document is a list, not`,
		`"zq7"`:                    `["entries-missing",1,"the document is a string, not`,
		`null`:                     `["entries-missing",1,"the document is null, not`,
		`{"resources": ["zq7"]}`:   `"list the entries in a member named entries"]`,
		`{"entries": "zq7"}`:       `["entries-not-array",1,"entries is not a list"`,
	} {
		site := siteWith(t, body)
		got := c.Do("POST", "/submit", `{"url": "`+site+`"}`)
		contains(t, got.JSON("findings.0.[code,line,message,fix]"), want)
		equal(t, "the URL", got.JSON("findings.0.file"), site+ardPath)
		equal(t, "whether it repeats the document", strings.Contains(got.Body, "zq7"), false)
	}
}
