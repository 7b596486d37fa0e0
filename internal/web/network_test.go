package web

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"
)

// loopback resolves every name to 127.0.0.1.
type loopback struct{ SystemNetwork }

func (loopback) Lookup(context.Context, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func TestOnlyAListedURLGoesThroughTheProxy(t *testing.T) {
	site := httptest.NewTLSServer(http.NotFoundHandler())
	defer site.Close()
	tunnels := make(chan string, 10)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tunnels <- r.Method + " " + r.Host
		server, err := loopback{}.Dial(r.Context(), site.Listener.Addr().String())
		if err != nil {
			return
		}
		defer server.Close()
		if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer client.Close()
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(server, client) }()
			_, _ = io.Copy(client, server)
		}
	}))
	defer proxy.Close()
	t.Setenv("HTTPS_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "direct.test")

	_, port, _ := net.SplitHostPort(site.Listener.Addr().String())
	listed, guarded := ListedTransport(loopback{}), Guard{Network: loopback{}, Allow: func(a netip.Addr) bool { return !a.IsLoopback() }}.Transport()
	defer listed.CloseIdleConnections()
	listed.TLSClientConfig = site.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	listed.TLSClientConfig.ServerName = "127.0.0.1"
	for _, c := range []struct {
		transport *http.Transport
		host      string
		want      []string
		wantErr   error
	}{
		{listed, "shop.test", []string{"CONNECT shop.test:" + port}, nil},
		{listed, "direct.test", nil, nil},
		{listed, "shop.localhost", nil, nil},
		{listed, "127.0.0.1", nil, nil},
		{guarded, "shop.test", nil, ErrNotAllowed},
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+c.host+":"+port, nil)
		resp, err := c.transport.RoundTrip(req)
		if err == nil {
			_ = resp.Body.Close()
		}
		var got []string
		for len(tunnels) > 0 {
			got = append(got, <-tunnels)
		}
		if !errors.Is(err, c.wantErr) || !slices.Equal(got, c.want) {
			t.Errorf("%s: the proxy got %q, want %q; the error is %v, want %v", c.host, got, c.want, err, c.wantErr)
		}
	}
}
