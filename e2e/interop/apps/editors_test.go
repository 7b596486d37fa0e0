//go:build outside && unix

package apps

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/canned"
)

// causeway has no word of the tide server's name or description. Only one of its tools matches.
const causeway = "is a causeway safe to cross"

// registryOfLiveServers returns the base URL of a registry that lists two real MCP servers. That
// of the tides is behind "ard discover", at the returned endpoint.
func registryOfLiveServers(t *testing.T) (base, endpoint string) {
	t.Helper()
	site := "http://127.0.0.1:" + testbed.FreePort()
	c := testbed.Start(t, testbed.Config{
		Site:  fmt.Sprintf("ard_registry {\nbase_path /catalog\nlocal\ncrawl http://%s/mcp\n}", startSDKExample(t, "simpleStreamableHttp")),
		Sites: fmt.Sprintf("%s {\nard discover\nreverse_proxy %s\n}", site, startPython(t, "tides")),
	})
	testbed.Eventually(t, "both servers are listed", func() bool { return c.Get("/catalog/v0.1/servers").JSON("metadata.count") == "2" })
	return c.URL("/catalog"), site + "/mcp"
}

func TestAddMCPWritesAConfigurationThatAClientConnectsWith(t *testing.T) {
	base, endpoint := registryOfLiveServers(t)
	settings, project := t.TempDir(), t.TempDir()
	testbed.WriteFile(t, settings, "add-mcp/config.json", `{"version": 1, "findRegistries": [{"url": "`+base+`/v0.1/servers", "label": "Harbour"}]}`)
	cmd := exec.CommandContext(t.Context(), "node", installed(t, "add-mcp/node_modules/add-mcp/dist/index.js"), "find", causeway, "-a", "claude-code", "-y")
	cmd.Dir = project
	out := outputOf(t, cmd, "XDG_CONFIG_HOME="+settings, "NODE_USE_ENV_PROXY=1", "DO_NOT_TRACK=1")

	written, err := os.ReadFile(filepath.Join(project, ".mcp.json"))
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	servers := gjson.GetBytes(written, "mcpServers.@values")
	has(t, servers, "#.[type,url]", `[["http","`+endpoint+`"]]`)
	if got := callAt(t, servers.Get("0.url").Str, "high_tide", map[string]any{"harbour": "Whitby"}); got != "High tide in Whitby is at noon." {
		t.Errorf("the tool gave %q", got)
	}
}

// runAPM runs apm in a project's folder.
func runAPM(t *testing.T, base, project string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), installed(t, "apm/bin/apm"), args...)
	cmd.Dir = project
	// APM_E2E_TESTS turns off its check for updates.
	return outputOf(t, cmd, "MCP_REGISTRY_URL="+base, "MCP_REGISTRY_ALLOW_HTTP=1", "APM_E2E_TESTS=1", "COLUMNS=200", "PATH="+os.Getenv("PATH"))
}

func TestAPMInstallsAServerSoThatVSCodeAsksForItsToken(t *testing.T) {
	const entry = `{"identifier":"urn:air:agent.localhost:payroll","displayName":"Payroll","type":"application/mcp-server-card+json",
		"data":{"name":"a/b","endpoint":"/mcp","authentication":{"required":true}}}`
	publisher := testbed.App(t, canned.Reply(http.StatusOK, `{"entries":[`+entry+`]}`, "Content-Type: application/json"))
	c := testbed.Site(t, "ard_registry {\ncrawl http://%s\ninspect off\n}", publisher)
	testbed.Eventually(t, "the server is listed", func() bool { return c.Get("/v0.1/servers").JSON("metadata.count") == "1" })
	project := t.TempDir()
	testbed.WriteFile(t, project, "apm.yml", "name: office\nversion: 1.0.0\ndependencies:\n  mcp: [localhost.agent/payroll]\n")
	testbed.WriteFile(t, project, ".github/copilot-instructions.md", "")
	out := runAPM(t, c.URL(""), project, "install", "--runtime", "vscode")

	written, err := os.ReadFile(filepath.Join(project, ".vscode/mcp.json"))
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	config := gjson.ParseBytes(written)
	has(t, config, "servers.@values.#.headers.Authorization", `["${input:`+config.Get("inputs.0.id").Str+`}"]`)
}

func TestAPMSearchesAndShowsAServer(t *testing.T) {
	base, endpoint := registryOfLiveServers(t)
	apm := func(want string, args ...string) {
		t.Helper()
		if out := runAPM(t, base, t.TempDir(), args...); !strings.Contains(out, want) {
			t.Errorf("apm %q lacks %q:\n%s", args, want, out)
		}
	}
	apm("Knows the tides", "mcp", "search", causeway)
	apm(endpoint, "mcp", "show", "localhost.agent/mcp")
}
