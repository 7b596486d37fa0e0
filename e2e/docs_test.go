package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(content)
}

func submatches(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

func TestEveryConfigurationInTheDocsLoads(t *testing.T) {
	t.Setenv("PANEL_TOKEN", "x")
	t.Setenv("CATALOG_TOKEN", "x")
	t.Setenv("OPENSEARCH_AUTH", "x")
	t.Setenv("MODELS_KEY", "x")
	t.Setenv("PARTNER_TOKEN", "x")
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "etc/caddy/ard.json", document("filed"))
	testbed.WriteFile(t, dir, "etc/caddy/card.json", mcpCard)
	inDir := strings.NewReplacer("/etc/caddy", dir+"/etc/caddy", "/mnt/", dir+"/mnt/")

	pages, err := filepath.Glob("../docs/*.md")
	testbed.Must(t, err)
	loaded := 0
	for _, page := range append(pages, "../README.md") {
		text := inDir.Replace(read(t, page))
		for _, caddyfile := range submatches("(?s)```caddyfile\n(.*?)\n```", text) {
			adapted, err := testbed.Adapt(caddyfile)
			if err == nil {
				err = testbed.Validate(adapted)
			}
			if loaded++; err != nil {
				t.Errorf("%s: %v\n%s", page, err, caddyfile)
			}
		}
		for _, handler := range submatches("(?s)```json\n(\\{\n  \"handler\".*?)\n```", text) {
			if err := testbed.Validate(withHandler(handler)); err != nil {
				t.Errorf("%s: %v\n%s", page, err, handler)
			}
		}
	}
	if loaded < 10 {
		t.Errorf("only %d Caddyfiles were found", loaded)
	}
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	pages, err := filepath.Glob("../docs/*.md")
	testbed.Must(t, err)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, page := range append(pages, "../README.md", "../CHANGELOG.md", "../bench/README.md") {
		for _, link := range submatches(`\]\(([^):]+)\)`, read(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			hasAnchor := func(heading string) bool {
				return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.ContainsFunc(submatches(`(?m)^#+ (.+)$`, read(t, target)), hasAnchor) {
				t.Errorf("%s: no heading for %s", page, link)
			}
		}
	}
}

// inSource returns the values of the constants of a type, in all of the module.
func inSource(t *testing.T, under, typeName string) (values []string) {
	testbed.Must(t, filepath.WalkDir(under, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			values = append(values, submatches(`\b`+typeName+` += "(.+)"`, read(t, path))...)
		}
		return err
	}))
	slices.Sort(values)
	return values
}

func TestTheDocsListEveryCodeAndReason(t *testing.T) {
	documented := submatches("(?m)^\\| `([a-z-]+)` \\|.+\\|.+\\|$", read(t, "../docs/findings.md"))
	slices.Sort(documented)
	equal(t, "codes", documented, inSource(t, "..", "Code"))
	for _, outcome := range inSource(t, "../internal/publish/inject", "Outcome") {
		if outcome != "edited" {
			contains(t, read(t, "../docs/signals.md"), "| `"+outcome+"` |")
		}
	}
}

func TestExample(t *testing.T) {
	sites := testbed.Example(t, "..", "example/Caddyfile")
	for port, names := range map[string]string{"8480": "catalogue loans", "8481": "mcp a2a openapi"} {
		site := sites[port]
		equal(t, "entries", site.Get(ardPath).Names(), names)
		contains(t, callTool(t, site.Get("/mcp/server-card").JSON("remotes.0.url"), "shelf_status"), "on the shelf")
		expect(t, site.Get(legacyPath), 301, "Location: "+ardPath)
		expect(t, site.Get("/"), 200, "Link: "+ardLink)
		if code, out, errOut := caddyARD(t, "", "check", "--strict", site.URL("")); code != 0 {
			t.Errorf("check --strict: exit %d\n%s%s", code, out, errOut)
		}
	}
}

func TestHostingExample(t *testing.T) {
	site := testbed.Example(t, "..", "example/hosting/Caddyfile")["8490"]
	equal(t, "identifier", site.Manifest("library.localhost").JSON("entries.0.identifier"), "urn:air:library.localhost:loans")
	expect(t, site.Manifest("books.localhost:8490"), 301, "Location: http://library.localhost:8490"+ardPath)
	expect(t, site.Manifest("bakery.localhost"), 404)
	if code, out, errOut := caddyARD(t, "", "check", "--strict", strings.Replace(site.URL(""), "127.0.0.1", "library.localhost", 1)); code != 0 {
		t.Errorf("check --strict: exit %d\n%s%s", code, out, errOut)
	}
}
