//go:build outside

package apps

import (
	"context"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestTheTypeScriptServerIsReadWithAToken(t *testing.T) {
	port, authPort := testbed.FreePort(), testbed.FreePort()
	cmd := sdkExample(t, "simpleStreamableHttp", port, "--oauth")
	cmd.Env = append(cmd.Env, "MCP_AUTH_PORT="+authPort)
	upstream := start(t, cmd, port, authPort)
	token := logIn(t, authPort)
	t.Setenv("CATALOG_TOKEN", token.AccessToken)
	const private = `
		read_as 10.0.0.1 {
			header Authorization "Bearer {env.CATALOG_TOKEN}"
		}
	}
	@outside not remote_ip private_ranges
	abort @outside
	`
	s := site{testbed.Start(t, testbed.Config{
		Sites: "http://" + host + ":$PORT {\nard discover {" + private + "reverse_proxy " + upstream + " {\nheader_up Host {upstream_hostport}\n}\n}",
		Site:  "ard_registry {\nlocal" + private,
	}), t}

	entry := s.entry(`{"data.remotes.0.headers": [{"name": "Authorization", "isRequired": true, "isSecret": true}]}`)
	authorized := oauth2.NewClient(context.WithValue(t.Context(), oauth2.HTTPClient, s.visitor()), oauth2.StaticTokenSource(token))
	callTool(t, authorized, entry, "greet", map[string]any{"name": "Ada"}, "Hello, Ada!")
	testbed.Eventually(t, "a search finds the tool of a server that wants a token", func() bool {
		found := s.Do("POST", "/search", `{"query": {"text": "greet"}}`)
		return found.JSON("results.0.caddyard:tools.0.name") == "greet" && found.JSON("results.0.caddyard:status.state") == "login"
	})
	if strings.Contains(entry.Raw+s.Log(), token.AccessToken) {
		t.Error("the token is in the entry or the log")
	}
}
