//go:build outside

package interop

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// browse runs a script that starts Chromium. The last argument gets Chromium's flags at its end.
func browse(t *testing.T, args ...string) []byte {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	testbed.Must(t, err)
	args[len(args)-1] += "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
	if os.Geteuid() == 0 {
		args[len(args)-1] += " --no-sandbox"
	}
	cmd := exec.CommandContext(t.Context(), "node", args...)
	cmd.Env = append(os.Environ(), "CHROME_PATH="+chromium)
	return output(t, cmd)
}

func lighthouse(t *testing.T, url, only string) gjson.Result {
	t.Helper()
	return gjson.ParseBytes(browse(t, "judge/node_modules/lighthouse/cli/index.js", url, only, "--no-enable-error-reporting", "--output=json", "--quiet", "--chrome-flags="))
}

func TestLighthouse(t *testing.T) {
	site := testbed.Example(t, "../..", "example/Caddyfile")["8480"]
	report := lighthouse(t, site.URL("/"), "--only-audits=ard-schema,robots-txt")
	for _, name := range []string{"ard-schema", "robots-txt"} {
		if result := report.Get("audits." + name); result.Get("score").Raw != "1" {
			t.Errorf("%s: %s", name, result.Raw)
		}
	}
}

func exampleRegistry(t *testing.T) (registry testbed.Client, unlisted string) {
	t.Helper()
	ports := testbed.Example(t, "../..", "example/registry/Caddyfile")
	testbed.Eventually(t, "the sites are indexed", func() bool {
		listed := ports["8470"].Get("/agents").Body
		return strings.Contains(listed, "ferry.localhost") && strings.Contains(listed, "library.localhost") && strings.Contains(listed, "weather.localhost") &&
			strings.Contains(listed, `"login"`) && strings.Contains(ports["8470"].Get("/v0.1/servers").Body, "localhost.ferry")
	})
	return ports["8470"], strings.Replace(ports["8472"].URL(""), "127.0.0.1", "tides.localhost", 1)
}

func TestThePageWorksInABrowserWithoutScripts(t *testing.T) {
	registry, unlisted := exampleRegistry(t)
	browse(t, "judge/browse.test.mjs", registry.URL("/"), unlisted, "")
}

func TestThePageGetsFullMarksForAccessibility(t *testing.T) {
	registry, _ := exampleRegistry(t)
	for _, path := range []string{"/", "/?q=ferry&tag=travel", "/?entry=urn:air:ferry.localhost:timetable", "/?entry=urn:air:weather.localhost:forecast", "/?all=tag", "/?submit"} {
		report := lighthouse(t, registry.URL(path), "--only-categories=accessibility")
		if score := report.Get("categories.accessibility.score"); score.Raw != "1" {
			t.Errorf("%s scores %s: %s", path, score.Raw, report.Get("audits|@values|#(score==0)#.{id,details.items.#.node.snippet}"))
		}
	}
}
