//go:build outside

package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestTheManualsRecipeShowsWhoHasReadAManifest(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	testbed.Must(t, err)
	recipe := string(regexp.MustCompile(`(?s)jq -r .*? access\.log`).Find(manual))
	dir := t.TempDir()
	file := testbed.WriteFile(t, dir, "ard.json", `{"entries": [{"identifier": "a", "displayName": "A", "type": "openapi", "url": "/a.json"}]}`)
	c := testbed.Site(t, "log {\noutput file %q\n}\nard {\nfile %q\n}\nrespond app", filepath.Join(dir, "access.log"), file)
	c.Get("/", "User-Agent: visitor")
	etag := c.Manifest("shop.example", "User-Agent: first/1.0").Header.Get("Etag")
	c.Manifest("shop.example", "User-Agent: first/1.0", "If-None-Match: "+etag)
	c.Get("/.well-known/ai-catalog.json", "Host: shop.example", "User-Agent: older")
	testbed.Spawn(t, testbed.Config{Site: fmt.Sprintf("ard_registry {\ncrawl %s\ninspect off\n}", c.URL(""))})

	const read = `\d{4}-\S+Z\t%s\t%d\t127\.0\.0\.1\t%s\n`
	want := regexp.MustCompile("^" + fmt.Sprintf(read, "shop.example", 200, "first/1.0") + fmt.Sprintf(read, "shop.example", 304, "first/1.0") +
		fmt.Sprintf(read, "shop.example", 301, "older") + fmt.Sprintf(read, "127.0.0.1:"+c.Port, 200, ".*caddy-ard.*") + "$")
	var out []byte
	if !testbed.Within(func() bool {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", recipe)
		cmd.Dir = dir
		out, err = cmd.CombinedOutput()
		return err == nil && want.Match(out)
	}) {
		t.Errorf("the recipe gives %v:\n%s", err, out)
	}
}
