//go:build outside

package apps

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

// startFramework serves one of the modules that need frameworks.txt.
func startFramework(t *testing.T, module string) string {
	t.Helper()
	port := testbed.FreePort()
	return start(t, exec.CommandContext(t.Context(), installed(t, "frameworks/bin/python"), "-B", "-m", "uvicorn",
		"--app-dir", "python", "--host", "127.0.0.1", "--port", port, module+":app"), port)
}

func startGradio(t *testing.T, mount string) string {
	t.Helper()
	port := testbed.FreePort()
	cmd := exec.CommandContext(t.Context(), installed(t, "frameworks/bin/python"), "-B", "python/letters.py")
	cmd.Env = append(os.Environ(), "PORT="+port, "MOUNT="+mount, "GRADIO_TEMP_DIR="+t.TempDir(), "no_proxy=*",
		"GRADIO_ANALYTICS_ENABLED=False", "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1")
	return start(t, cmd, port)
}

func TestGradio(t *testing.T) {
	upstream := startGradio(t, "")
	for prefix, routes := range map[string]string{
		"":         "reverse_proxy " + upstream,
		"/letters": "handle_path /letters/* {\nreverse_proxy " + upstream + "\n}\nrespond 404",
	} {
		t.Run("at "+prefix, func(t *testing.T) {
			s := newSite(t, routes)
			entry := s.entry(`{
				"identifier": "urn:air:shop.example:mcp",
				"capabilities": ["count_letters", "reverse_word"],
				"representativeQueries": ["Count how often a letter occurs in a word.", "Spell a word from its end."],
				"data.remotes.0.type": "streamable-http",
				"data.remotes.0.url": "$ORIGIN` + prefix + `/gradio_api/mcp/"
			}`)
			s.showsTools(entry)
			s.warns()
		})
	}
}

func TestGradioMountedInFastAPI(t *testing.T) {
	s := newSite(t, "reverse_proxy "+startGradio(t, "/gradio"))
	got := s.fetch(s.origin() + manifest.Path)
	if want := `[["count_letters","reverse_word"],["list_alphabets_alphabets_get"]]`; got.JSON("entries.#.capabilities") != want {
		t.Fatalf("got %s", got.Body)
	}
	s.showsTools(gjson.Get(got.Body, "entries.0"))
}

// listsAPI wants the site's only entry, and that a client can call one of its operations.
func listsAPI(t *testing.T, upstream, operation, want string) {
	t.Helper()
	s := newSite(t, "reverse_proxy "+upstream)
	if status := s.callOperation(s.entry(want), operation); status != http.StatusOK {
		t.Errorf("got status %d", status)
	}
	s.warns()
}

func TestLitestar(t *testing.T) {
	listsAPI(t, startFramework(t, "orchard"), "/trees", `{
		"displayName": "shop.example API",
		"url": "$ORIGIN/schema/openapi.json",
		"representativeQueries": ["List the trees in the orchard", "Record the harvest of a tree"]
	}`)
}

func TestDjangoRESTFramework(t *testing.T) {
	listsAPI(t, startFramework(t, "kennels"), "/api/stays/", `{
		"displayName": "Kennels",
		"url": "$ORIGIN/api/schema/",
		"representativeQueries": ["List the dogs that are staying tonight.", "Book a kennel for a holiday."]
	}`)
}

func TestFastify(t *testing.T) {
	port := testbed.FreePort()
	cmd := exec.CommandContext(t.Context(), "node", "node/lockers.cjs")
	cmd.Env = append(os.Environ(), "PORT="+port, "NODE_PATH="+installed(t, "mcp-sdk/node_modules"))
	listsAPI(t, start(t, cmd, port), "/lockers", `{
		"displayName": "Lockers",
		"url": "$ORIGIN/documentation/json",
		"representativeQueries": ["Find a free locker at a station", "Rent a locker for a day"]
	}`)
}

func TestTheTypeScriptSSEServer(t *testing.T) {
	s := fixedSite(t, startSDKExample(t, "simpleSseServer"))
	entry := s.entry(`{
		"displayName": "simple-sse-server",
		"capabilities": ["start-notification-stream"],
		"data.remotes.0.type": "sse",
		"data.remotes.0.url": "$ORIGIN/mcp"
	}`)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "visitor", Version: "1"}, nil).Connect(t.Context(),
		&mcp.SSEClientTransport{Endpoint: entry.Get("data.remotes.0.url").Str, HTTPClient: s.visitor()}, nil)
	testbed.Must(t, err)
	defer session.Close()
	if got := answerOf(t, session, "start-notification-stream", map[string]any{"interval": 1, "count": 1}); !strings.Contains(got, "every 1ms") {
		t.Errorf("the tool gave %s", got)
	}
	s.warns("query-count")
}

func TestPlaywright(t *testing.T) {
	port := testbed.FreePort()
	cmd := exec.CommandContext(t.Context(), "node", installed(t, "mcp-sdk/node_modules/@playwright/mcp/cli.js"),
		"--host", "127.0.0.1", "--port", port, "--headless", "--isolated")
	cmd.Dir = t.TempDir()
	s := siteFixedWith(t, start(t, cmd, port), "localhost:"+port)
	entry := s.entry(`{"displayName": "Playwright", "representativeQueries.#": 5, "data.remotes.0.url": "$ORIGIN/mcp"}`)
	s.showsTools(entry)
	s.warns()
}

// showsTools wants the official client to get an entry's tools from its endpoint. It calls none,
// since Playwright would need a browser, and Gradio may call itself at its public address.
func (s site) showsTools(entry gjson.Result) {
	s.t.Helper()
	session, err := connect(s.t, s.visitor(), entry)
	testbed.Must(s.t, err)
	defer session.Close()
	tools, err := session.ListTools(s.t.Context(), nil)
	testbed.Must(s.t, err)
	if first := entry.Get("capabilities.0").Str; len(tools.Tools) == 0 || tools.Tools[0].Name != first {
		s.t.Errorf("the client's first tool is not %s", first)
	}
}
