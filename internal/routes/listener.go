package routes

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/discover"
)

// Listener is one address of a server.
type Listener struct {
	Server *caddyhttp.Server
	// Bind is the address as configured, without its port. It is empty for all interfaces.
	Bind string
	Addr *net.TCPAddr
	TLS  bool
}

// Listeners returns the listeners of a configuration's HTTP app, in a fixed order.
func Listeners(ctx caddy.Context) []Listener {
	loaded, err := ctx.AppIfConfigured("http")
	if err != nil {
		return nil
	}
	app := loaded.(*caddyhttp.App)
	var listeners []Listener
	for _, name := range slices.Sorted(maps.Keys(app.Servers)) {
		server := app.Servers[name]
		for _, listen := range server.Listen {
			if address, err := caddy.ParseNetworkAddress(listen); err == nil {
				addr := &net.TCPAddr{IP: net.ParseIP(address.Host), Port: int(address.StartPort)}
				usesTLS := len(server.TLSConnPolicies) > 0 && addr.Port != cmp.Or(app.HTTPPort, caddyhttp.DefaultHTTPPort)
				listeners = append(listeners, Listener{Server: server, Bind: address.Host, Addr: addr, TLS: usesTLS})
			}
		}
	}
	return listeners
}

// Request returns an anonymous GET as the listener's routes would see it.
func (l Listener) Request(ctx context.Context, host, path string) *http.Request {
	client := discover.AnonymousClient{Host: host, Listener: l.Addr, TLS: l.TLS, ClientIPHeaders: l.Server.ClientIPHeaders}
	return caddyhttp.PrepareRequest(client.Request(ctx, &url.URL{Path: path}), caddy.NewReplacer(), nil, l.Server)
}
