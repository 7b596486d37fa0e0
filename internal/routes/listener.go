package routes

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Listener is one address of a server. Each port of a range is a Listener.
type Listener struct {
	Server *caddyhttp.Server
	// Bind is the address as configured, without its port. It is empty for all interfaces.
	Bind string
	// Addr has no IP address and no port for a Unix socket.
	Addr *net.TCPAddr
	// Local is the local address of the listener's connections.
	Local net.Addr
	TLS   bool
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
			address, err := caddy.ParseNetworkAddress(listen)
			if err != nil {
				continue
			}
			for port := int(address.StartPort); port <= int(address.EndPort); port++ {
				addr := &net.TCPAddr{IP: net.ParseIP(address.Host), Port: port}
				usesTLS := len(server.TLSConnPolicies) > 0 && port != cmp.Or(app.HTTPPort, caddyhttp.DefaultHTTPPort)
				l := Listener{Server: server, Bind: address.Host, Addr: addr, Local: addr, TLS: usesTLS}
				if address.IsUnixNetwork() {
					path, _, _ := strings.Cut(address.Host, "|") // The socket's permissions may follow.
					l.Local = &net.UnixAddr{Net: address.Network, Name: path}
				}
				listeners = append(listeners, l)
			}
		}
	}
	return listeners
}

// Request returns an anonymous GET as the listener's routes would see it.
func (l Listener) Request(ctx context.Context, host, path string) *http.Request {
	client := AnonymousClient{Host: host, Listener: l.Local, TLS: l.TLS, ClientIPHeaders: l.Server.ClientIPHeaders}
	return caddyhttp.PrepareRequest(client.Request(ctx, &url.URL{Path: path}), caddy.NewReplacer(), nil, l.Server)
}
