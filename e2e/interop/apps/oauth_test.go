//go:build outside

package apps

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestTheTypeScriptServerBehindOAuth(t *testing.T) {
	port, authPort := testbed.FreePort(), testbed.FreePort()
	cmd := sdkExample(t, "simpleStreamableHttp", port, "--oauth")
	cmd.Env = append(cmd.Env, "MCP_AUTH_PORT="+authPort)
	upstream := start(t, cmd, port, authPort)
	s := fixedSite(t, upstream)
	entry := s.entry(`{
		"identifier": "urn:air:shop.example:mcp",
		"displayName": "MCP Demo Server",
		"data.remotes": [{
			"type": "streamable-http", "url": "$ORIGIN/mcp",
			"headers": [{"name": "Authorization", "isRequired": true, "isSecret": true}]
		}]
	}`)
	if entry.Get("capabilities").Exists() {
		t.Errorf("the tools are not public: %s", entry)
	}

	if _, err := connect(t, s.visitor(), entry); err == nil || !strings.Contains(err.Error(), "Unauthorized") {
		t.Errorf("without a token: %v", err)
	}
	authorized := oauth2.NewClient(context.WithValue(t.Context(), oauth2.HTTPClient, s.visitor()), oauth2.StaticTokenSource(logIn(t, authPort)))
	callTool(t, authorized, entry, "greet", map[string]any{"name": "Ada"}, "Hello, Ada!")

	// The example knows itself only as localhost.
	if message := s.finding("private-endpoint").Get("message").Str; !strings.Contains(message, "http://localhost:"+port+"/mcp") {
		t.Errorf("got %q", message)
	}
	s.passesCheck("no-queries")
	t.Run("the check has the same warnings", func(t *testing.T) {
		site{s.Caddy, t}.warns("no-queries", "private-endpoint")
	})

	t.Run("an entry with from adds the queries", func(t *testing.T) {
		s := site{s.Caddy, t}
		testbed.Must(t, s.Load(testbed.Config{Site: `ard discover {
			entry mcp {
				from /mcp
				query "greet a person by name"
				query "list the example files"
			}
		}
		reverse_proxy ` + upstream + ` {
			header_up Host {upstream_hostport}
		}`}))
		s.entry(`{"displayName": "MCP Demo Server", "representativeQueries.#": 2}`)
		s.reports("the admin API", s.Admin.Get("/ard/sites/"+host).Body, []string{"private-endpoint"})
	})
}

// logIn gets a token from the example's authorization server, which grants one to anybody.
func logIn(t *testing.T, port string) *oauth2.Token {
	t.Helper()
	server := testbed.NewClient(t, port)
	callback := server.URL("/callback")
	registered := server.Do(http.MethodPost, "/register", `{"redirect_uris": ["`+callback+`"], "token_endpoint_auth_method": "none"}`, "Content-Type: application/json")
	config := oauth2.Config{
		ClientID: registered.JSON("client_id"), RedirectURL: callback,
		Endpoint: oauth2.Endpoint{AuthURL: "/authorize", TokenURL: server.URL("/token"), AuthStyle: oauth2.AuthStyleInParams},
	}
	verifier := oauth2.GenerateVerifier()
	granted, err := url.Parse(server.Get(config.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier))).Header.Get("Location"))
	testbed.Must(t, err)
	token, err := config.Exchange(t.Context(), granted.Query().Get("code"), oauth2.VerifierOption(verifier))
	testbed.Must(t, err)
	return token
}
