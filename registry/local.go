package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/published"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
)

// localSites finds the sites of the local option. One goroutine uses it at a time.
type localSites struct {
	*Handler
	config       published.Config
	own          []routes.Listener
	servers      map[*caddyhttp.Server]localServer
	abandoned    atomic.Int32
	fitsPatterns func(host string) bool
	// publishes remembers for each listed host whether an ard block applies to it.
	publishes map[string]bool
}

type localServer struct {
	routes *routes.Server
	tls    *tls.Config
}

func newLocalSites(h *Handler) *localSites {
	own := slices.DeleteFunc(routes.Listeners(h.ctx), func(l routes.Listener) bool { return l.Server != h.server() })
	return &localSites{Handler: h, config: published.Of(h.ctx), own: own, fitsPatterns: routes.HostMatcher(h.localHosts), servers: map[*caddyhttp.Server]localServer{}}
}

// list returns the hosts that the configuration or a tenant source names, and
// never one that only a request has.
func (l *localSites) list(ctx context.Context) (sites []catalog.LocalSite, err error) {
	hosts, err := l.config.Hosts(ctx, false)
	var names []string
	for _, host := range hosts {
		names = append(names, host.Name)
	}
	// A pattern without a wildcard names a host of a catch-all block.
	for _, pattern := range l.localHosts {
		if name, ok := hostname.Normalize(pattern); ok && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	publishes := make(map[string]bool, len(names))
	for _, name := range names {
		var known bool
		if publishes[name], known = l.publishes[name]; !known {
			_, publishes[name] = l.find(ctx, name)
		}
		if publishes[name] {
			sites = append(sites, l.site(ctx, name))
		}
	}
	l.publishes = publishes
	return sites, err
}

// find reports whether a host fits the patterns, and has an ard block.
func (l *localSites) find(ctx context.Context, host string) (catalog.LocalSite, bool) {
	return l.site(ctx, host), (len(l.localHosts) == 0 || l.fitsPatterns(host)) && len(l.matches(ctx, host)) > 0
}

func (l *localSites) site(ctx context.Context, host string) catalog.LocalSite {
	return catalog.LocalSite{Host: host, Target: func() (crawl.Target, bool) { return l.target(ctx, host) }}
}

func (l *localSites) matches(ctx context.Context, host string) []published.Match {
	return slices.DeleteFunc(l.config.Matches(ctx, host, 0), func(m published.Match) bool { return len(m.Blocks) == 0 })
}

// target returns the way to a host's manifest, on a listener that all who can
// reach the registry can reach too.
func (l *localSites) target(ctx context.Context, host string) (crawl.Target, bool) {
	matches := l.matches(ctx, host)
	// The choice must not depend on which listener has had traffic.
	slices.SortStableFunc(matches, func(a, b published.Match) int {
		rank := func(m published.Match) int { return map[bool]int{false: 1 << 16}[m.TLS] + m.Addr.Port }
		return rank(a) - rank(b)
	})
	for _, m := range matches {
		if _, known := l.servers[m.Server]; !known {
			l.servers[m.Server] = localServer{routes.New(m.Server), m.Server.TLSConnPolicies.TLSConfig(l.ctx)}
		}
		if isNarrower(m.Server, matches, l.own) || m.TLS && l.servers[m.Server].asksForCertificate(host, m.Addr) {
			continue
		}
		origin, _ := site.NewOrigin(m.TLS, m.Request.Host)
		address, err := url.Parse(origin.String() + manifest.Path)
		var publishers []string
		for _, block := range m.Blocks {
			publishers = append(publishers, block.Site(origin).Publisher)
		}
		return crawl.Target{
			URL: address, Listed: true, Publishers: publishers, MaxEntries: manifest.MaxEntries,
			InMemory: discover.AnonymousClient{Server: l.servers[m.Server], Host: host, Listener: m.Addr, TLS: m.TLS, SeesManifest: true, Abandoned: &l.abandoned},
		}, err == nil
	}
	return crawl.Target{}, false
}

// isNarrower reports whether the registry listens somewhere that a site's server does not.
func isNarrower(server *caddyhttp.Server, matches []published.Match, registry []routes.Listener) bool {
	return slices.ContainsFunc(registry, func(own routes.Listener) bool {
		return !slices.ContainsFunc(matches, func(m published.Match) bool {
			return m.Server == server && (m.Bind == own.Bind || m.Bind == "" || m.Addr.IP.IsUnspecified() || isLoopback(own) && (m.Addr.IP != nil || isLoopback(m.Listener)))
		})
	})
}

func isLoopback(l routes.Listener) bool { return l.Addr.IP.IsLoopback() || l.Bind == "localhost" }

// ServeHTTP answers 403 for a guard that aborts, which would otherwise pass for an
// outage and leave the site's entries in the index.
func (s localServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer func() {
		cause := recover()
		if err, _ := cause.(error); errors.Is(err, http.ErrAbortHandler) {
			w.WriteHeader(http.StatusForbidden)
		} else if cause != nil {
			panic(cause)
		}
	}()
	s.routes.ServeHTTP(w, r)
}

// asksForCertificate reports whether a stranger's handshake would meet client_auth.
func (s localServer) asksForCertificate(host string, listener net.Addr) bool {
	config, err := s.tls.GetConfigForClient(&tls.ClientHelloInfo{ServerName: host, Conn: strangersConn{local: listener}})
	return err != nil || config.ClientAuth != tls.NoClientCert
}

// strangersConn has the addresses that a TLS connection policy may match on.
type strangersConn struct {
	net.Conn
	local net.Addr
}

func (c strangersConn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns a documentation address (RFC 5737), which is never dialled.
func (strangersConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }
