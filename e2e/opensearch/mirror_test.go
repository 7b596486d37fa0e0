//go:build outside

package opensearch

import (
	"net/http"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/mcpregistry"
)

func TestServersShareAMirror(t *testing.T) {
	f := newFixture(t)
	var hub mcpregistry.Registry
	for _, name := range []string{"localhost.agent/a", "localhost.agent/b", "localhost.agent/own"} {
		hub.Publish(name, "1", mcpregistry.Server(name, "1", "Mirrored", "https://ferry.localhost/mcp"), time.Hour)
	}
	addr := testbed.App(t, hub.ServeHTTP)
	cfg := f.config(f.index(f.node.String()), "mirror http://"+addr, crawl(f.publisher("own")))
	first := testbed.Spawn(t, cfg)
	f.await(first, "a b own")
	testbed.Eventually(t, "the crawled copy wins", func() bool {
		return first.Get("/agents/urn:air:agent.localhost:own").JSON("type") == "application/openapi+json"
	})
	second := testbed.Spawn(t, cfg)
	f.await(second, "a b own")

	hub.SetStatus("localhost.agent/a", "1", "deleted")
	f.equal("the status", second.Admin.Do(http.MethodPost, "/ard/registry/sources/"+addr+"?changes", "").Status, http.StatusOK)
	f.equal("the entries", names(first), "b own")
	f.equal("the records sent", hub.Sent(), 4)
}
