package crawl

import (
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed/mcpregistry"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

func TestAMirrorIsReadThroughTheOperatorsProxy(t *testing.T) {
	var hub mcpregistry.Registry
	hub.Publish("test.shop/a", "1", mcpregistry.Server("test.shop/a", "1", "A", "https://shop.test/mcp"), 0)
	proxy := httptest.NewServer(&hub)
	defer proxy.Close()
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "direct.test")
	web := crawltest.New(t)
	crawler := New(nil, realSockets{web}, web)
	defer crawler.Close()
	pass := Mirror{URL: &url.URL{Scheme: "http", Host: "hub.test", Path: mcpregistry.Path}}.NewPass(record.Mirror{}, time.Hour)
	if result := crawler.ReadPass(t.Context(), pass); result.State != record.Indexed || hub.Sent() != 1 {
		t.Errorf("the result is %+v", result)
	}
}

// Stored records depend on these.
func TestAnIdentifierKeepsItsPart(t *testing.T) {
	if got := partOf("urn:air:example.com:tides"); got != 53 || record.MirrorParts != 64 {
		t.Errorf("it is in part %d of %d", got, record.MirrorParts)
	}
}
