package audit

import (
	"net/url"
	"testing"
)

func TestOnlyAnEndpointForStreamableHTTPIsAskedWithAPost(t *testing.T) {
	const mcp = "https://shop.example/mcp"
	at := &url.URL{Scheme: "https", Host: "shop.example", Path: "/tools/card.json"}
	for members, want := range map[string]string{
		`"remotes": [{"type": "sse", "url": "https://shop.example/mcp"}]`:                             "",
		`"remotes": [{"type": "sse", "url": "https://mcp.shop.example"}]`:                             "",
		`"remotes": [{"type": "sse", "url": "events"}]`:                                               "",
		`"remotes": [{"type": "SSE", "url": "/events"}]`:                                              "",
		`"remotes": [{"url": "/sse/"}]`:                                                               "",
		`"transport": {"type": "http+sse", "endpoint": "/events"}`:                                    "",
		`"transport": "sse", "url": "https://shop.example/events"`:                                    "",
		`"remotes": [{"transport_type": "sse", "url": "/events"}]`:                                    "",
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
		if u := endpointToAsk([]byte(`{"name": "example.shop/bikes", "serverInfo": {"name": "bikes"}, `+members+`}`), at); u != nil {
			got = u.String()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", members, got, want)
		}
	}
}
