package announce

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/web"
)

// state is what a look at a host has shown.
type state int

const (
	// unknown means that a source fails, or has not answered yet.
	unknown state = iota
	// serving means that the registry can read a manifest, and should know of it.
	serving
	// gone means that the registry cannot read a manifest.
	gone
	// ignored means that there is a manifest, which is not to be announced under this host.
	ignored
)

// observation is the result of a look at a host.
type observation struct {
	state state
	// reason says why the state is not serving.
	reason string
	// registry has the header of the host's own block, if it still has one.
	registry Registry

	// These are set if the state is serving.
	origin  web.Origin
	etag    string
	partial bool
	// sharesOrigin means that the origin option names one other host for all of the block's hosts.
	sharesOrigin bool
}

// sites shows a configuration's sites as one registry would find them. It is not safe for
// concurrent use.
type sites struct {
	outside  *published.Outside
	registry Registry
	watchers map[*site.Block]site.Watcher
	// announcedAs holds the host that stands for an origin which is not its own name.
	announcedAs map[web.Origin]string
	// httpPort and httpsPort are Caddy's options of those names.
	httpPort, httpsPort int
}

func newSites(ctx caddy.Context, registry Registry) *sites {
	s := &sites{outside: published.OutsideOf(ctx), registry: registry, watchers: map[*site.Block]site.Watcher{}, announcedAs: map[web.Origin]string{}}
	loaded, _ := ctx.AppIfConfigured("http") // Without the app, there are no sites.
	if app, ok := loaded.(*caddyhttp.App); ok {
		s.httpPort, s.httpsPort = app.HTTPPort, app.HTTPSPort
	}
	return s
}

// hosts returns the names to look at. After an error, some may be missing.
func (s *sites) hosts(ctx context.Context) ([]string, error) {
	names, err := s.outside.Names(ctx)
	for _, block := range s.outside.Blocks() {
		if host := block.OriginHost(); host != "" {
			names = append(names, host)
		}
	}
	return names, err
}

// look reads a host's manifest as an anonymous outsider, and so never what read_as has read.
func (s *sites) look(ctx context.Context, host string) observation {
	seen := s.observe(ctx, host)
	if seen.state == gone {
		maps.DeleteFunc(s.announcedAs, func(_ web.Origin, other string) bool { return other == host })
	}
	if seen.state != serving || !seen.sharesOrigin {
		return seen
	}
	// Several hosts may have one origin, which must be announced only once.
	other := cmp.Or(s.announcedAs[seen.origin], host)
	if own := s.observe(ctx, seen.origin.Host); own.state != gone && own.origin == seen.origin {
		other = seen.origin.Host
	}
	if s.announcedAs[seen.origin] = other; other != host {
		seen.state, seen.reason = ignored, "it has the same origin as "+other
	}
	return seen
}

func (s *sites) observe(ctx context.Context, host string) observation {
	seen := observation{state: gone, reason: "it has no manifest", registry: s.registry}
	matches := s.outside.Preferred(ctx, host, []int{443, 80, s.httpsPort, s.httpPort})
	announces := func(m published.Match) bool { return slices.ContainsFunc(registriesOf(m.Blocks...), s.registry.isSame) }
	if len(matches) > 0 && !slices.ContainsFunc(matches, announces) {
		return observation{state: ignored, reason: notAsked}
	}
	for _, m := range matches {
		for _, block := range m.Blocks {
			// A block for any host must not give away the names that other servers have.
			if list, _ := block.TenantHosts(); list == nil && !s.outside.Routes(m).Names(host) && block.OriginHost() != host {
				seen.reason = "neither its site block, origin nor a tenant source names it"
				continue
			}
			own, isOff := s.observeBlock(m, block, host)
			if !isOff {
				return own
			}
			seen.reason, seen.registry = own.reason, own.registry
		}
		// What the most public listener keeps from outsiders is private, whatever another one does.
		if seen.reason == isPrivate {
			break
		}
	}
	return seen
}

const (
	isPrivate = "it is private"
	notAsked  = "the directive that serves it does not announce there"
)

// observeBlock reports isOff if the block leaves the registry's request to the next one.
func (s *sites) observeBlock(m published.Match, block *site.Block, host string) (seen observation, isOff bool) {
	requested := s.requestedOrigin(m, host)
	origin, isConfigured := block.PublicOrigin(requested)
	seen = observation{state: gone, origin: origin, registry: s.registry}
	own := registriesOf(block)
	i := slices.IndexFunc(own, s.registry.isSame)
	if i >= 0 {
		seen.registry = own[i]
	}
	switch from := scopeOf(s.registry.URL.Hostname()); {
	case s.outside.AsksForCertificate(m, host), !m.IsOpen(block):
		seen.reason = isPrivate
		return seen, true
	case scopeOf(origin.Host) < from:
		seen.reason = "the registry cannot reach the name " + origin.Host
		return seen, true
	case !isConfigured && listenerScope(m) < from:
		seen.reason = "the registry cannot reach the address that it is bound to; if a proxy leads there, set origin"
		return seen, true
	}

	if _, ok := s.watchers[block]; !ok {
		s.watchers[block] = block.NewWatcher()
	}
	movedTo := s.outside.MovedTo(m)
	switch found := s.watchers[block].Observe(m.Request, requested); {
	case found.State == site.Off:
		seen.reason = "it has no manifest"
		return seen, true
	case found.State == site.Alias:
		seen.reason = "it is an alias"
	case found.State != site.Serving:
		seen.state, seen.reason = unknown, "a source cannot be read"
	case i < 0:
		seen.state, seen.reason = ignored, notAsked
	case movedTo != "":
		seen.state, seen.reason = ignored, "it redirects to "+movedTo
	default:
		seen.state, seen.etag, seen.partial = serving, found.ETag, found.Partial
		seen.sharesOrigin = block.OriginHost() != "" && origin.Host != host
	}
	return seen, false
}

// requestedOrigin returns the origin that the registry would ask for. Caddy's http_port and
// https_port are where the internet's ports 80 and 443 are forwarded to.
func (s *sites) requestedOrigin(m published.Match, host string) web.Origin {
	origin, _ := web.NewOrigin(m.TLS, m.Request.Host)
	if scopeOf(host) == internet && (m.TLS && m.Addr.Port == s.httpsPort || !m.TLS && m.Addr.Port == s.httpPort) {
		origin.Port = 0
	}
	return origin
}

// scope says from how far a name or an address can be reached. A registry is taken to reach
// what has at least its own scope.
type scope int

const (
	machine scope = iota
	network
	internet
)

func scopeOf(host string) scope {
	addr, err := netip.ParseAddr(strings.Trim(host, "[]"))
	switch {
	case addr.IsLoopback(), strings.HasSuffix("."+host, ".localhost"):
		return machine
	case err == nil && hostname.IsPrivateAddr(addr), err != nil && hostname.IsPrivate(host):
		return network
	}
	return internet
}

func listenerScope(m published.Match) scope {
	switch {
	case m.Addr.Port == 0: // a Unix socket, or one that was passed in
		return machine
	case m.Bind == "", m.Addr.IP.IsUnspecified():
		return internet
	}
	return scopeOf(m.Bind)
}
