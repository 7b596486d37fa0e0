package audit

import (
	"net/url"
	"testing"

	"github.com/caddyard/caddy-ard/internal/mcpprobe"
)

func TestAnEndpointIsAskedInItsOwnTransport(t *testing.T) {
	const mcp, events = "https://shop.example/mcp", "SSE https://shop.example/events"
	at := &url.URL{Scheme: "https", Host: "shop.example", Path: "/tools/card.json"}
	for members, want := range map[string]string{
		`"remotes": [{"type": "sse", "url": "https://shop.example/mcp"}]`:                             "SSE " + mcp,
		`"remotes": [{"type": "sse", "url": "https://mcp.shop.example"}]`:                             "SSE https://mcp.shop.example",
		`"remotes": [{"type": "sse", "url": "events"}]`:                                               "SSE https://shop.example/tools/events",
		`"remotes": [{"type": "SSE", "url": "/events"}]`:                                              events,
		`"remotes": [{"url": "/sse/"}]`:                                                               "SSE https://shop.example/sse/",
		`"transport": {"type": "http+sse", "endpoint": "/events"}`:                                    events,
		`"transport": "sse", "url": "https://shop.example/events"`:                                    events,
		`"remotes": [{"transport_type": "sse", "url": "/events"}]`:                                    events,
		`"remotes": [{"type": "websocket", "url": "/socket"}]`:                                        "",
		`"remotes": [{"url": "https://shop.example/{team}/mcp"}]`:                                     "",
		`"url": "https://shop.example/sse"`:                                                           "",
		`"url": "https://shop.example/"`:                                                              "",
		`"url": "https://code.example/shop/bikes", "transport": "stdio"`:                              "",
		`"url": "https://shop.example/mcp"`:                                                           mcp,
		`"url": "https://shop.example/", "endpoint": "/mcp"`:                                          mcp,
		`"url": "https://shop.example/rpc", "transport": "http"`:                                      "https://shop.example/rpc",
		`"remotes": [{"url": "/mcp"}, {"type": "sse", "url": "https://old.shop.example/mcp"}]`:        mcp,
		`"remotes": [{"type": "sse", "url": "/mcp"}, {"type": "streamable-http", "url": "/mcp"}]`:     mcp,
		`"remotes": [{"type": "streamable-http", "url": "/mcp"}, {"type": "sse", "url": "/old/mcp"}]`: mcp,
	} {
		var got string
		u, protocol := endpointToAsk([]byte(`{"name": "example.shop/bikes", "serverInfo": {"name": "bikes"}, `+members+`}`), at)
		if u != nil {
			got = u.String()
		}
		if protocol == mcpprobe.SSE {
			got = "SSE " + got
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", members, got, want)
		}
	}
}
