//go:build outside

package apps

import (
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// Nobody visits the site, and nobody submits it.
func TestFromNothingToFound(t *testing.T) {
	app := startPython(t, "tides")
	registry := testbed.Spawn(t, testbed.Config{Site: "ard_registry {\nsubmit {\nallow 127.0.0.0/8 ::1/128\n}\n}"})
	publisher := testbed.Spawn(t, testbed.Config{Sites: `http://tides.localhost:$PORT {
		ard discover {
			announce ` + registry.URL("") + `
		}
		reverse_proxy ` + app + ` {
			header_up Host {upstream_hostport}
		}
	}`})

	var found testbed.Response
	testbed.Eventually(t, "a search names the tool", func() bool {
		found = registry.Do("POST", "/search", `{"query": {"text": "is the causeway safe to cross"}}`)
		return found.JSON("results.0.caddyard:tools.0.name") == "safe_crossing"
	})
	if got, want := found.JSON("results.0.caddyard:endpoint"), "http://tides.localhost:"+publisher.Port+"/mcp"; got != want {
		t.Errorf("the endpoint is %q, want %q", got, want)
	}
	testbed.Eventually(t, "the admin API shows the registry's answer", func() bool {
		return publisher.Admin.Get("/ard/sites/tides.localhost").JSON("announcements.0.last.[status,message]") == `[200,"indexed"]`
	})
}
