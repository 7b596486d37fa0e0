//go:build outside

package apps

import (
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

// fixedSite puts Caddy in front of a server that refuses a public Host, and then
// adds the line that the finding gives.
func fixedSite(t *testing.T, upstream string) site {
	t.Helper()
	return siteFixedWith(t, upstream, "{upstream_hostport}")
}

// siteFixedWith is fixedSite for a finding that gives another Host.
func siteFixedWith(t *testing.T, upstream, wantedHost string) site {
	t.Helper()
	s := newSite(t, "reverse_proxy "+upstream)
	if got := s.fetch(s.origin() + manifest.Path); got.Names() != "" {
		t.Fatalf("a server that no client can use is listed: %s", got.Body)
	}
	fix := s.finding("host-refused").Get("fix").Str
	_, line, _ := strings.Cut(fix, ": ")
	if line != "header_up Host "+wantedHost {
		t.Fatalf("the fix is %q", fix)
	}
	testbed.Must(t, s.Load(discovering("reverse_proxy "+upstream+" {\n"+line+"\n}")))
	testbed.Eventually(t, "the server is listed", func() bool { return s.fetch(s.origin()+manifest.Path).Names() != "" })
	return s
}

// connect opens a session of the official client at the URL in an entry's card.
func connect(t *testing.T, client *http.Client, entry gjson.Result) (*mcp.ClientSession, error) {
	return mcp.NewClient(&mcp.Implementation{Name: "visitor", Version: "1"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: entry.Get("data.remotes.0.url").Str, HTTPClient: client}, nil)
}

// callTool wants a tool's answer to hold a text.
func callTool(t *testing.T, client *http.Client, entry gjson.Result, tool string, arguments map[string]any, want string) {
	t.Helper()
	session, err := connect(t, client, entry)
	testbed.Must(t, err)
	defer session.Close()
	if got := answerOf(t, session, tool, arguments); !strings.Contains(got, want) {
		t.Errorf("%s gave %s", tool, got)
	}
}

// answerOf calls a tool, and returns the text of its answer.
func answerOf(t *testing.T, session *mcp.ClientSession, tool string, arguments map[string]any) string {
	t.Helper()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	testbed.Must(t, err)
	if result.IsError || len(result.Content) == 0 {
		t.Fatalf("%s gave %+v", tool, result)
	}
	text, ok := result.Content[0].(*mcp.TextContent)
	if !ok {
		t.Fatalf("%s gave %+v", tool, result.Content[0])
	}
	return text.Text
}

func TestTheStatefulTypeScriptServer(t *testing.T) {
	s := fixedSite(t, startSDKExample(t, "simpleStreamableHttp"))
	entry := s.entry(`{
		"identifier": "urn:air:shop.example:mcp",
		"displayName": "simple-streamable-http-server",
		"type": "application/mcp-server-card+json",
		"capabilities": ["greet", "multi-greet", "collect-user-info", "collect-user-info-task", "start-notification-stream", "list-files", "delay"],
		"representativeQueries.#": 5,
		"representativeQueries.0": "A simple greeting tool",
		"data.$schema": "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json",
		"data.name": "example.shop/mcp",
		"data.version": "1.0.0",
		"data.remotes": [{"type": "streamable-http", "url": "$ORIGIN/mcp", "supportedProtocolVersions": ["2025-11-25"]}]
	}`)
	callTool(t, s.visitor(), entry, "greet", map[string]any{"name": "Ada"}, "Hello, Ada!")
	s.warns()
	s.passesCheck()
}

func TestTheStatelessTypeScriptServer(t *testing.T) {
	s := fixedSite(t, startSDKExample(t, "simpleStatelessStreamableHttp"))
	entry := s.entry(`{
		"displayName": "stateless-streamable-http-server",
		"capabilities": ["start-notification-stream"],
		"representativeQueries": ["Starts sending periodic notifications for testing resumability"],
		"data.remotes.0.url": "$ORIGIN/mcp"
	}`)
	callTool(t, s.visitor(), entry, "start-notification-stream", map[string]any{"interval": 1, "count": 1}, "every 1ms")
	// Its only tool gives only one query.
	s.warns("query-count")
	s.passesCheck("query-count")
}

func TestThePythonServer(t *testing.T) {
	s := fixedSite(t, startPython(t, "tides"))
	entry := s.entry(`{
		"identifier": "urn:air:shop.example:mcp",
		"displayName": "Tide tables",
		"description": "Knows the tides of the North Sea.",
		"version": "1.4.0",
		"capabilities": ["high_tide", "safe_crossing"],
		"representativeQueries": ["Find the next high tide in a harbour.", "Tell whether a causeway is safe to cross."],
		"data.remotes": [{"type": "streamable-http", "url": "$ORIGIN/mcp", "supportedProtocolVersions": ["2026-07-28"]}]
	}`)
	callTool(t, s.visitor(), entry, "high_tide", map[string]any{"harbour": "Whitby"}, "High tide in Whitby is at noon.")
	s.warns()
	s.passesCheck()
}
