package published

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// Outside shows a configuration's sites as someone outside finds them. A registry's local option
// and the announce option both use it. It is not safe for concurrent use.
type Outside struct {
	Config
	ctx caddy.Context
	// listed holds the last result of Hosts.
	listed  []Host
	servers map[*caddyhttp.Server]outsideServer
}

type outsideServer struct {
	routes *routes.Server
	tls    *tls.Config
}

// OutsideOf returns a view of the configuration that ctx belongs to.
func OutsideOf(ctx caddy.Context) *Outside {
	return &Outside{Config: Of(ctx), ctx: ctx, servers: map[*caddyhttp.Server]outsideServer{}}
}

// Names returns the hosts that the configuration or a tenant source has. It never includes one
// that is only known from a request, because any client can make one up.
func (o *Outside) Names(ctx context.Context) (names []string, err error) {
	o.listed, err = o.Hosts(ctx, false)
	for _, host := range o.listed {
		names = append(names, host.Name)
	}
	return names, err
}

// Preferred returns a host's own matches, in the order of SortByPreference.
func (o *Outside) Preferred(ctx context.Context, name string, ports []int) []Match {
	host := Host{Name: name}
	if i, ok := slices.BinarySearchFunc(o.listed, name, func(h Host, name string) int { return strings.Compare(h.Name, name) }); ok {
		host = o.listed[i]
	}
	matches := o.OwnMatches(ctx, host)
	SortByPreference(matches, ports)
	return matches
}

// SortByPreference puts first the listeners that are most likely public: those with TLS, on one
// of the ports, and not on loopback. Which of them has had traffic must not count.
func SortByPreference(matches []Match, ports []int) {
	demerits := func(m Match) (n int) {
		for _, isWorse := range []bool{!m.TLS, !slices.Contains(ports, m.Addr.Port), IsLoopback(m.Listener)} {
			if n *= 2; isWorse {
				n++
			}
		}
		return n
	}
	slices.SortStableFunc(matches, func(a, b Match) int {
		return cmp.Or(demerits(a)-demerits(b), a.Addr.Port-b.Addr.Port, strings.Compare(a.Bind, b.Bind))
	})
}

// IsLoopback reports whether a listener is bound to a loopback address.
func IsLoopback(l routes.Listener) bool { return l.Addr.IP.IsLoopback() || l.Bind == "localhost" }

func (o *Outside) server(m Match) outsideServer {
	if _, known := o.servers[m.Server]; !known {
		o.servers[m.Server] = outsideServer{routes.New(m.Server), m.Server.TLSConnPolicies.TLSConfig(o.ctx)}
	}
	return o.servers[m.Server]
}

// Routes returns the routes of a match's server, for requests in memory.
func (o *Outside) Routes(m Match) *routes.Server { return o.server(m).routes }

// MovedTo returns the name to which a redir sends all of a match's site, if that name has the same blocks,
// as with "www.example.com, example.com". The two are then one site. Otherwise it returns "".
func (o *Outside) MovedTo(m Match) string {
	// An origin already makes one site of all names, and each tenant has its own entries.
	decidesItself := func(block *site.Block) bool {
		_, tenants := block.TenantHosts()
		return block.OriginHost() != "" || tenants != ""
	}
	if slices.ContainsFunc(m.Blocks, decidesItself) {
		return ""
	}
	to := m.RedirectHost(m.Request)
	if to == "" || !o.Routes(m).Names(to) {
		return ""
	}
	if other := matchRoutes(m.Request.Context(), m.Listener, m.Server.Routes, to); !slices.Equal(other.Blocks, m.Blocks) || m.RedirectHost(other.Request) != "" {
		return ""
	}
	return to
}

// AsksForCertificate reports whether the TLS handshake of an anonymous client would ask
// for a client certificate.
func (o *Outside) AsksForCertificate(m Match, host string) bool {
	if !m.TLS {
		return false
	}
	config, err := o.server(m).tls.GetConfigForClient(&tls.ClientHelloInfo{ServerName: host, Conn: anonymousConn{local: m.Local}})
	return err != nil || config.ClientAuth != tls.NoClientCert
}

// anonymousConn is a net.Conn that has only the addresses that a TLS connection policy may
// match on.
type anonymousConn struct {
	net.Conn
	local net.Addr
}

func (c anonymousConn) LocalAddr() net.Addr { return c.local }

func (anonymousConn) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: routes.OutsiderAddress.AsSlice()}
}

// IsOpen reports whether one of a match's blocks would answer an anonymous outsider.
func (m Match) IsOpen(block *site.Block) bool {
	m.Blocks = []*site.Block{block}
	return m.Outsider() == routes.Open
}

// Blocks returns every ard block of the configuration.
func (c Config) Blocks() (all []*site.Block) {
	for _, l := range c.servers() {
		all = append(all, blocksOf(routes.AllHandlers(l.Server))...)
	}
	return all
}
