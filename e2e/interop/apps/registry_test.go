//go:build outside

package apps

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

const (
	lastBoat  = "when does the last boat leave"
	timetable = "urn:air:ferry.localhost:timetable"
)

// harbourRegistry starts a registry over the example's tenants, at an origin and
// with more options. It returns the registry's origin and the folder of its storage.
func harbourRegistry(t *testing.T, scheme, options string) (origin, storage string) {
	t.Helper()
	tenants, err := filepath.Abs("../../../example/registry/tenants")
	testbed.Must(t, err)
	storage = t.TempDir()
	c := testbed.Start(t, testbed.Config{Storage: storage, Sites: `
		` + scheme + `://127.0.0.1:$PORT {
			ard_registry {
				local
				` + options + `
			}
		}
		http://*.localhost:` + testbed.FreePort() + ` {
			ard {
				tenant file ` + tenants + `/{host}.json
			}
		}`})
	testbed.Eventually(t, "the tenants are indexed", func() bool {
		return c.Admin.Get("/ard/registry/sources").JSON("sources.#.entries") == "[2,2]"
	})
	if scheme == "https" {
		testbed.Eventually(t, "there is a certificate", func() bool {
			issued, _ := filepath.Glob(filepath.Join(storage, "certificates/*/*/*.json"))
			return len(issued) > 0
		})
	}
	return scheme + "://127.0.0.1:" + c.Port, storage
}

// runClient returns the JSON that an installed client prints.
func runClient(t *testing.T, env []string, program string, args ...string) gjson.Result {
	t.Helper()
	out := outputOf(t, exec.CommandContext(t.Context(), installed(t, program), args...), env...)
	if !gjson.Valid(out) {
		t.Fatalf("%s has printed no JSON:\n%s", program, out)
	}
	return gjson.Parse(out)
}

// outputOf returns what a client prints. Clients default to public registries, so
// every host but the loopback address leads to a proxy that fails the test.
func outputOf(t *testing.T, cmd *exec.Cmd, env ...string) string {
	t.Helper()
	proxy := "http://" + testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the client has tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	})
	var stderr strings.Builder
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "http_proxy=" + proxy, "https_proxy=" + proxy, "no_proxy=127.0.0.1"}, env...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, stderr.String())
	}
	return string(out)
}

func has(t *testing.T, output gjson.Result, path, want string) {
	t.Helper()
	if got := output.Get(path).String(); got != want {
		t.Errorf("%s is %s, want %s, in:\n%s", path, got, want, output)
	}
}

func TestHFDiscoverSearchesAndNavigatesTheRegistry(t *testing.T) {
	const program = "hf-discover/bin/hf-discover"
	origin, _ := harbourRegistry(t, "http", "base_path /registry")
	base := origin + "/registry"

	found := runClient(t, nil, program, "search", lastBoat, "--registry-url", base, "--json")
	has(t, found, "results.0.identifier", timetable)
	has(t, found, "results.0.source", base)

	found = runClient(t, nil, program, "search", "ferry", "--kind", "mcp", "--registry-url", base, "--json")
	has(t, found, "results.#.identifier", `["`+timetable+`"]`)

	found = runClient(t, nil, program, "navigate", origin, lastBoat, "--follow-referrals", "--json")
	has(t, found, "discovered.#.[kind,status]", `[["catalog","ok"],["registry","ok"]]`)
	has(t, found, "results.0.identifier", timetable)
	has(t, found, "results.0.source", base+"/search")
}

func TestNeurontoSearchesAndSubmits(t *testing.T) {
	const python = "ard-clients/bin/python"
	origin, _ := harbourRegistry(t, "http", "submit {\nallow 127.0.0.0/8\n}")
	env := []string{"NEURONTO_BASE=" + origin}
	has(t, runClient(t, env, python, "-m", "neuronto", "find", lastBoat, "--json"), "results.0.identifier", timetable)
	has(t, runClient(t, env, python, "-m", "neuronto", "find", "ferry", "--kind", "mcp", "--json"), "results.#.identifier", `["`+timetable+`"]`)
	has(t, runClient(t, env, python, "-m", "neuronto", "find", "ferry", "--kind", "api", "--json"), "results.#.displayName", `["Ferry tickets"]`)

	// The site that is submitted is the registry, which has a manifest of its own.
	const publish = "import json, neuronto; print(json.dumps(neuronto.publish(domain=neuronto.BASE)))"
	has(t, runClient(t, env, python, "-c", publish), "[status,entries]", `["indexed",2]`)
}

// The SDK takes only an https URL for a registry.
func TestTheARDSDKSearchesExploresAndLists(t *testing.T) {
	origin, storage := harbourRegistry(t, "https", "")
	got := runClient(t, nil, "ard-clients/bin/python", "python/ask_registry.py", origin, filepath.Join(storage, "pki/authorities/local/root.crt"), lastBoat)
	has(t, got, "best", timetable)
	has(t, got, "paged.#", "2")
	has(t, got, "publishers|@ugly", `{"bakery.localhost":2,"ferry.localhost":2}`)
	has(t, got, "listed|@ugly", `["Ferry timetable","Ferry tickets"]`)
	has(t, got, "refusal", "InvalidArgumentError")
}
