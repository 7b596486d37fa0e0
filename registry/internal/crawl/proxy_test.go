package crawl

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
)

// realSockets resolves names on the fake internet, and dials loopback for real.
type realSockets struct{ *crawltest.Web }

func (realSockets) Dial(ctx context.Context, address string) (net.Conn, error) {
	if !netip.MustParseAddrPort(address).Addr().IsLoopback() {
		return nil, net.ErrClosed
	}
	return web.SystemNetwork{}.Dial(ctx, address)
}

func TestAProxyCarriesOnlyTheRequestsToAListedOrigin(t *testing.T) {
	const address = "http://app.internal" + manifest.Path
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != address {
			t.Errorf("the proxy gets %s %s", r.Method, r.RequestURI)
		}
		serve(nested("app.internal:a", "https://other.internal/a"), nested("app.internal:b", "http://other.internal/b"))(w, r)
	}))
	defer proxy.Close()
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("HTTPS_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "direct.test")
	web := crawltest.New(t)
	f := &fixture{T: t, Web: web, crawler: New(nil, realSockets{web}, web)}
	defer f.crawler.Close()
	f.want(f.crawl(listed(address)), "indexed app.internal:a app.internal:b !address-not-allowed !address-not-allowed")
	f.want(f.crawl(submitted("http://app.internal")), "failing !address-not-allowed")
	f.want(f.crawl(submitted("https://app.internal")), "failing !address-not-allowed")
}
