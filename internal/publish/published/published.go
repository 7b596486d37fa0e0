// Package published reports what a whole Caddy configuration publishes: which hosts it
// has, which ard block serves each of them, and the problems that involve more than one
// block. The admin API, caddy ard preview and the registry all use it.
package published

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// blocks maps each ard handler to its *site.Block, and gates each block to its *routes.Gate.
// Methods on the handler would be simpler, but they would become part of the public API.
var blocks, gates sync.Map

// Register associates a handler with its block and its gate, until unregister is called.
func Register(handler caddyhttp.MiddlewareHandler, block *site.Block, gate *routes.Gate) (unregister func()) {
	blocks.Store(handler, block)
	gates.Store(block, gate)
	return func() {
		blocks.Delete(handler)
		gates.Delete(block)
	}
}

// blocksOf returns the blocks of the ard handlers among handlers, without duplicates.
func blocksOf(handlers []caddyhttp.MiddlewareHandler) []*site.Block {
	return registered[*site.Block](&blocks, handlers)
}

// registered returns the values that a map has for handlers, without duplicates.
func registered[V any](values *sync.Map, handlers []caddyhttp.MiddlewareHandler) (found []V) {
	seen := map[caddyhttp.MiddlewareHandler]bool{}
	for _, handler := range handlers {
		// An ard handler is always a pointer. Using another type as a map key could panic.
		if reflect.TypeOf(handler).Kind() != reflect.Pointer {
			continue
		}
		if value, ok := values.Load(handler); ok && !seen[handler] {
			seen[handler] = true
			found = append(found, value.(V))
		}
	}
	return found
}

// Config is a configuration whose routes are provisioned.
type Config struct {
	listeners []routes.Listener
}

// Of returns the configuration that ctx belongs to.
func Of(ctx caddy.Context) Config { return Config{routes.Listeners(ctx)} }

// Match describes how one listener routes a request for a host's manifest.
type Match struct {
	routes.Listener
	// Request is an anonymous request for the manifest.
	Request *http.Request
	// Blocks holds the ard blocks that the request reaches, in order.
	Blocks []*site.Block
	// unreachable holds the host's blocks that only requests for other paths reach.
	unreachable []*site.Block
}

func matchRoutes(ctx context.Context, l routes.Listener, within caddyhttp.RouteList, host string) Match {
	m := Match{Listener: l, Request: l.Request(ctx, host, manifest.Path)}
	// An operator may restrict the manifest to some clients on purpose, so a block that only
	// those clients reach is not reported as unreachable.
	guarded := blocksOf(l.Handlers(within, m.Request, routes.AnyClient))
	m.Blocks = blocksOf(l.Handlers(within, m.Request, routes.ThisRequest))
	if len(m.Blocks) == 0 && len(guarded) > 0 {
		m.Blocks = guarded[:1]
	}
	// Identical blocks share a cache. If one of them is reachable, its copies in other
	// routes lose no entries, so they are not reported.
	m.unreachable = slices.DeleteFunc(blocksOf(l.Handlers(within, m.Request, routes.AnyRequest)), func(b *site.Block) bool {
		return slices.ContainsFunc(guarded, func(reached *site.Block) bool { return reached.Cache() == b.Cache() })
	})
	return m
}

// Outsider returns how far an anonymous outsider gets with the request, at the best of its blocks.
func (m Match) Outsider() routes.Access {
	access := routes.GuardedBefore
	for _, block := range m.Blocks {
		if gate, ok := gates.Load(block); ok {
			access = min(access, gate.(*routes.Gate).Outsider(m.Request, ""))
		}
	}
	return access
}

// Matches returns a Match for each listener on which an ard block applies to a host. If
// port is not zero, only listeners on that port count. Matches whose block has served the
// host come first, and then those with HTTPS.
func (c Config) Matches(ctx context.Context, host string, port uint16) []Match {
	var matches []Match
	for _, l := range c.listeners {
		if port != 0 && int(port) != l.Addr.Port {
			continue
		}
		if m := matchRoutes(ctx, l, l.Server.Routes, host); len(m.Blocks)+len(m.unreachable) > 0 {
			matches = append(matches, m)
		}
	}
	rank := func(m Match) int {
		if len(m.Blocks) == 0 {
			return 0
		}
		origin, inUse := m.origin(m.Blocks[0], host)
		rank := 1
		if inUse {
			rank += 2
		}
		if origin.HTTPS {
			rank++
		}
		return rank
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return rank(b) - rank(a) })
	return matches
}

// origin returns the origin of the last request for a host. If there has been none, it
// returns the listener's origin, and inUse is false.
func (m Match) origin(block *site.Block, host string) (origin web.Origin, inUse bool) {
	origin, inUse = block.LastOrigin(host)
	if !inUse {
		origin, _ = web.NewOrigin(m.TLS, m.Request.Host)
	}
	return origin, inUse
}

// candidate is a block that serves a host's manifest, unless its state is Off or an earlier
// candidate does.
type candidate struct {
	block  *site.Block
	match  Match
	origin web.Origin
	// shadows is set if the request would go on to another block.
	shadows bool
}

// candidates returns the blocks of matches, in the order in which a request reaches them.
func candidates(matches []Match, host string) (all []candidate) {
	for _, m := range matches {
		for i, block := range m.Blocks {
			block, _ = m.forClients(block, host)
			origin, _ := m.origin(block, host)
			all = append(all, candidate{block: block, match: m, origin: origin, shadows: i < len(m.Blocks)-1})
		}
	}
	return all
}

func (c candidate) report(waitForAll bool) site.Report {
	request := c.match.Request
	if waitForAll {
		c.block.ReadAll(request, c.origin)
	}
	report := c.block.Report(request, c.origin)
	if report.State != site.Off {
		report.Findings = append(GuardedFindings(c.match.Outsider()), report.Findings...)
	}
	if waitForAll {
		report.Findings = append(report.Findings, c.block.HiddenEntries(request, report)...)
	}
	return report
}

// Report describes what a host serves. It reads the host's sources as a manifest request
// would, except that with waitForAll it waits for them however long they take. It returns
// false if no ard block applies to the host.
func (c Config) Report(ctx context.Context, host string, port uint16, waitForAll bool) (site.Report, bool) {
	report, ok := c.report(ctx, host, port, waitForAll)
	report.Findings = append(report.Findings, checkAlias(host, report.AliasOf, func(target string) (site.State, string) {
		next, _ := c.report(ctx, target, 0, waitForAll)
		return next.State, next.AliasOf
	})...)
	return report, ok
}

func (c Config) report(ctx context.Context, host string, port uint16, waitForAll bool) (site.Report, bool) {
	matches := c.Matches(ctx, host, port)
	if len(matches) == 0 {
		return site.Report{}, false
	}
	origin, _ := web.NewOrigin(matches[0].TLS, matches[0].Request.Host)
	report := site.Report{Host: host, Origin: origin.String(), Publisher: manifest.PublisherFor(host), State: site.Off, Sources: []site.SourceReport{}}
	shadows := false
	for i, candidate := range candidates(matches, host) {
		own := candidate.report(waitForAll)
		if own.State != site.Off {
			report, shadows = own, candidate.shadows
			break
		}
		if i == 0 { // If all are off, the first says why.
			report = own
		}
	}
	report.Findings = append(withheld(host, matches...), report.Findings...)
	// Start from an empty slice, so that the JSON is [] and not null.
	report.Findings = append(append(manifest.Findings{}, placementFindings(host, shadows, matches...)...), report.Findings...)
	return report, true
}

// TenantSite returns the origin and publisher against which a host's tenant document is
// checked.
func (c Config) TenantSite(ctx context.Context, host string) manifest.Site {
	var configured manifest.Site
	for _, m := range c.Matches(ctx, host, 0) {
		for _, block := range m.Blocks {
			configured = cmp.Or(configured, block.TenantSite(web.Origin{Host: host, HTTPS: true}))
		}
	}
	return cmp.Or(configured, DefaultTenantSite(host))
}

// DefaultTenantSite returns what TenantSite does for a block that sets neither origin nor
// publisher.
func DefaultTenantSite(host string) manifest.Site {
	return manifest.Site{Origin: web.Origin{Host: host, HTTPS: true}.String(), Publisher: manifest.PublisherFor(host)}
}

// Expire reads a host's cached tenant document again, so that a change takes effect at once
// on this server.
func (c Config) Expire(ctx context.Context, host string) {
	for _, m := range c.Matches(ctx, host, 0) {
		for _, block := range m.Blocks {
			block.Expire(ctx, host)
			if twin := block.PrivateTwin(host); twin != nil {
				twin.Expire(ctx, host)
			}
		}
	}
}
