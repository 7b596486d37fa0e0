package registry

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
)

// localSites finds the sites of this Caddy that the local option puts in the
// registry. It is not safe for concurrent use.
type localSites struct {
	*Handler
	outside *published.Outside
	// reader is the client that the sites are read as, or nil for an outsider.
	reader            *routes.Reader
	registryListeners []routes.Listener
	abandoned         atomic.Int32
	// matchesPatterns reports whether a host matches an argument of the local option.
	matchesPatterns func(host string) bool
}

func newLocalSites(h *Handler, reader *routes.Reader) *localSites {
	return &localSites{
		Handler:           h,
		reader:            reader,
		outside:           published.OutsideOf(h.ctx),
		registryListeners: h.listeners(),
		matchesPatterns:   routes.HostMatcher(h.localHosts),
	}
}

// Hosts returns the names that the configuration or a tenant source has. It never includes a
// host that is only known from a request, because any client can make one up.
func (l *localSites) Hosts(ctx context.Context) (names []string, err error) {
	names, err = l.outside.Names(ctx)
	// A pattern without a wildcard counts as a host name too. That is how a host of a
	// catch-all block gets listed.
	for _, pattern := range l.localHosts {
		if name, ok := hostname.Normalize(pattern); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// Target returns the crawl target for a host's manifest, if the host matches the patterns and has
// an ard block. It only uses a listener that everyone who can reach the registry can also reach,
// so that the registry does not reveal an internal site.
func (l *localSites) Target(ctx context.Context, host string) (crawl.Target, bool) {
	if !l.isChosen(host) {
		return crawl.Target{}, false
	}
	var ports []int
	for _, listener := range l.registryListeners {
		ports = append(ports, listener.Addr.Port)
	}
	matches := l.outside.Preferred(ctx, host, ports)
	for _, m := range matches {
		if isLessReachable(m, matches, l.registryListeners) || l.outside.AsksForCertificate(m, host) {
			continue
		}
		if to := l.outside.MovedTo(m); to != "" && l.isChosen(to) {
			return crawl.Target{}, false
		}
		origin, _ := web.NewOrigin(m.TLS, m.Request.Host)
		address, err := url.Parse(origin.String() + manifest.Path)
		var publishers, origins, excluded []string
		for _, block := range m.Blocks {
			publishers = append(publishers, block.Site(origin).Publisher)
			origins = append(origins, block.Site(origin).Origin)
			excluded = append(excluded, block.Excluded()...)
		}
		exclusions := func(path string) (all []derive.Exclusion) {
			for _, block := range m.Blocks {
				all = append(all, block.Exclusion(host, path))
			}
			return all
		}
		client := routes.AnonymousClient{Host: host, Listener: m.Local, TLS: m.TLS, ClientIPHeaders: m.Server.ClientIPHeaders, SeesManifest: true, Abandoned: &l.abandoned}
		// A host that only a wildcard covers is a tenant's, whose app must not get the header.
		if l.outside.Routes(m).Names(host) || slices.Contains(l.localHosts, host) {
			client.As = l.reader
		}
		// Without patterns, local covers every site, and one may be a proxy to a third party.
		if len(l.localHosts) == 0 && len(client.As.HeaderNames()) > 0 && !m.ExpectsHeader(ctx, client) {
			client = client.WithoutHeader()
		}
		client.Server = unlessRefused(m, client, l.outside.Routes(m))
		listener := ""
		if len(matches) > 1 && m.Bind != "" {
			listener = " " + m.Local.String()
		}
		return crawl.Target{
			URL: address, Listener: listener, Origins: origins, Listed: true, Publishers: publishers, MaxEntries: manifest.MaxEntries,
			InMemory: client, WithoutHeader: client.WithoutHeader(), HeaderNames: client.As.HeaderNames(), Excluded: excluded, Exclusions: exclusions,
		}, err == nil
	}
	return crawl.Target{}, len(matches) > 0
}

func (l *localSites) isChosen(host string) bool {
	return len(l.localHosts) == 0 || l.matchesPatterns(host)
}

// unlessRefused answers 403 while a site keeps its manifest from a client. Its own refusal may be
// a 5xx or a hang, which the crawler would take for an outage, and so keep the entries.
func unlessRefused(m published.Match, client routes.AnonymousClient, server http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if client.As == nil && m.Outsider() != routes.Open || client.As != nil && !m.Admits(r.Context(), client) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server.ServeHTTP(w, r)
	}
}

// isLessReachable reports whether some clients of the registry could not reach a site's listener,
// or the same port of its server on another address. Each port may show other entries.
func isLessReachable(chosen published.Match, matches []published.Match, registry []routes.Listener) bool {
	return slices.ContainsFunc(registry, func(l routes.Listener) bool {
		return !slices.ContainsFunc(matches, func(m published.Match) bool {
			return m.Server == chosen.Server && m.Addr.Port == chosen.Addr.Port && covers(m.Listener, l)
		})
	})
}

// covers reports whether every client that can reach listener b can also reach a.
func covers(a, b routes.Listener) bool {
	onAllAddresses := a.Bind == "" || a.Addr.IP.IsUnspecified()
	if onAllAddresses || a.Bind == b.Bind {
		return true
	}
	// A client on loopback is on this machine, so it can reach any IP address that the
	// machine listens on. It may still lack permission for a Unix socket.
	return published.IsLoopback(b) && (a.Addr.IP != nil || published.IsLoopback(a))
}
