package audit

import (
	"net/url"
	"testing"

	"github.com/caddyard/caddy-ard/internal/derive"
)

func TestAnSSEEndpointIsNotAskedWithAPost(t *testing.T) {
	at := &url.URL{Scheme: "https", Host: "shop.example", Path: "/tools/card.json"}
	for members, want := range map[string]bool{
		`"remotes": [{"type": "sse", "url": "https://shop.example/mcp"}]`:                             true,
		`"remotes": [{"type": "sse", "url": "https://mcp.shop.example"}]`:                             true,
		`"remotes": [{"type": "sse", "url": "events"}]`:                                               true,
		`"remotes": [{"type": "SSE", "url": "/events"}]`:                                              true,
		`"remotes": [{"url": "/sse/"}]`:                                                               true,
		`"transport": {"type": "http+sse", "endpoint": "/events"}`:                                    true,
		`"transport": "sse", "url": "https://shop.example/events"`:                                    true,
		`"remotes": [{"transport_type": "sse", "url": "/events"}]`:                                    true,
		`"url": "https://shop.example/sse"`:                                                           true,
		`"remotes": [{"url": "/mcp"}, {"type": "sse", "url": "https://old.shop.example/mcp"}]`:        false,
		`"remotes": [{"type": "sse", "url": "/mcp"}, {"type": "streamable-http", "url": "/mcp"}]`:     false,
		`"remotes": [{"type": "streamable-http", "url": "/mcp"}, {"type": "sse", "url": "/old/mcp"}]`: false,
	} {
		card := []byte(`{"name": "example.shop/bikes", "serverInfo": {"name": "bikes"}, ` + members + `}`)
		doc, err := derive.Read(card, derive.Location{Path: at.Path})
		if err != nil {
			t.Fatal(err)
		}
		endpoint, err := at.Parse(doc.Endpoints[0])
		if err != nil || usesSSE(card, at, endpoint) != want {
			t.Errorf("%s: want %t for %s: %v", members, want, endpoint, err)
		}
	}
}
