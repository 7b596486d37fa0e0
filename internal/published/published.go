// Package published tells what a whole configuration publishes: which hosts there
// are, which ard block answers for each, and what is wrong across blocks. The
// admin API, caddy ard preview and the registry all go by it.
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

	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/manifest"
)

// blocks leads from an ard handler to its block. A method would have to be exported.
var blocks sync.Map

// Register makes a handler's block known until the result is called.
func Register(handler caddyhttp.MiddlewareHandler, block *site.Block) (unregister func()) {
	blocks.Store(handler, block)
	return func() { blocks.Delete(handler) }
}

func blocksOf(handlers []caddyhttp.MiddlewareHandler) (found []*site.Block) {
	seen := map[caddyhttp.MiddlewareHandler]bool{}
	for _, handler := range handlers {
		if reflect.TypeOf(handler).Kind() != reflect.Pointer { // and may not be hashable
			continue
		}
		if block, ok := blocks.Load(handler); ok && !seen[handler] {
			seen[handler], found = true, append(found, block.(*site.Block))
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

// Match is the way of a request for a host's manifest on one listener.
type Match struct {
	routes.Listener
	// Request is an anonymous request for the manifest.
	Request *http.Request
	// Blocks holds the ard blocks that it passes, in order.
	Blocks []*site.Block
	// unreachable holds the blocks that only other requests to the host pass.
	unreachable []*site.Block
}

func match(ctx context.Context, l routes.Listener, within caddyhttp.RouteList, host string) Match {
	m := Match{Listener: l, Request: l.Request(ctx, host, manifest.Path)}
	// A guard may keep the manifest for some clients, and that is no slip.
	guarded := blocksOf(l.Handlers(within, m.Request, routes.AnyClient))
	if m.Blocks = blocksOf(l.Handlers(within, m.Request, routes.Exactly)); len(m.Blocks) == 0 {
		m.Blocks = guarded[:min(len(guarded), 1)]
	}
	// A copy of a block that is reached, in another handle, costs no entry.
	m.unreachable = slices.DeleteFunc(blocksOf(l.Handlers(within, m.Request, routes.AnyRequest)), func(b *site.Block) bool {
		return slices.ContainsFunc(guarded, func(reached *site.Block) bool { return reached.Cache() == b.Cache() })
	})
	return m
}

// Matches returns the listeners on which an ard block applies to a host. A port
// other than zero chooses among them. The one in use comes first, and then one with TLS.
func (c Config) Matches(ctx context.Context, host string, port uint16) []Match {
	var matches []Match
	for _, l := range c.listeners {
		if port != 0 && int(port) != l.Addr.Port {
			continue
		}
		if m := match(ctx, l, l.Server.Routes, host); len(m.Blocks)+len(m.unreachable) > 0 {
			matches = append(matches, m)
		}
	}
	rank := func(m Match) int {
		if len(m.Blocks) == 0 {
			return 0
		}
		origin, inUse := m.origin(m.Blocks[0], host)
		return 1 + map[bool]int{true: 2}[inUse] + map[bool]int{true: 1}[origin.HTTPS]
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return rank(b) - rank(a) })
	return matches
}

// origin returns the origin under which a host was last asked for, or else the listener's.
func (m Match) origin(block *site.Block, host string) (origin site.Origin, inUse bool) {
	if origin, inUse = block.LastOrigin(host); !inUse {
		origin, _ = site.NewOrigin(m.TLS, m.Request.Host)
	}
	return origin, inUse
}

// answering asks each block in turn, as requests do, until one does not leave the
// host alone. It returns that answer, or else the first, with the findings on the routes.
func answering[T any](matches []Match, host string, ask func(*site.Block, Match, site.Origin) (T, site.State)) (first T, onRoutes manifest.Findings, asked bool) {
	var unreachable []*site.Block
	for _, m := range matches {
		unreachable = append(unreachable, m.unreachable...)
	}
	for _, m := range matches {
		for i, block := range m.Blocks {
			origin, _ := m.origin(block, host)
			answer, state := ask(block, m, origin)
			if state != site.Off {
				return answer, misplaced(host, m.Blocks[i:], unreachable), true
			}
			if !asked {
				first, asked = answer, true
			}
		}
	}
	return first, misplaced(host, nil, unreachable), asked
}

// Report says what a host serves, reading its sources as a manifest request would.
// With toTheEnd, it waits for them however long they take. It reports false if no
// ard block applies to the host.
func (c Config) Report(ctx context.Context, host string, port uint16, toTheEnd bool) (site.Report, bool) {
	report, ok := c.report(ctx, host, port, toTheEnd)
	report.Findings = append(report.Findings, followAlias(host, report.AliasOf, func(target string) (site.State, string) {
		next, _ := c.report(ctx, target, 0, toTheEnd)
		return next.State, next.AliasOf
	})...)
	return report, ok
}

func (c Config) report(ctx context.Context, host string, port uint16, toTheEnd bool) (site.Report, bool) {
	matches := c.Matches(ctx, host, port)
	if len(matches) == 0 {
		return site.Report{}, false
	}
	report, onRoutes, asked := answering(matches, host, func(block *site.Block, m Match, origin site.Origin) (site.Report, site.State) {
		if toTheEnd {
			block.ReadAll(m.Request, origin)
		}
		report := block.Report(m.Request, origin)
		return report, report.State
	})
	if !asked {
		origin, _ := site.NewOrigin(matches[0].TLS, matches[0].Request.Host)
		report = site.Report{Host: host, Origin: origin.String(), Publisher: manifest.PublisherFor(host), State: site.Off, Sources: []site.SourceReport{}}
	}
	report.Findings = append(append(manifest.Findings{}, onRoutes...), report.Findings...)
	return report, true
}

// TenantSite returns the identity under which a host's document is judged.
func (c Config) TenantSite(ctx context.Context, host string) manifest.Site {
	var configured manifest.Site
	for _, m := range c.Matches(ctx, host, 0) {
		for _, block := range m.Blocks {
			configured = cmp.Or(configured, block.TenantSite(site.Origin{Host: host, HTTPS: true}))
		}
	}
	return cmp.Or(configured, DefaultTenantSite(host))
}

// DefaultTenantSite is TenantSite without the options origin and publisher.
func DefaultTenantSite(host string) manifest.Site {
	return manifest.Site{Origin: site.Origin{Host: host, HTTPS: true}.String(), Publisher: manifest.PublisherFor(host)}
}

// Expire makes a change to a host's document count at once on this server.
func (c Config) Expire(ctx context.Context, host string) {
	for _, m := range c.Matches(ctx, host, 0) {
		for _, block := range m.Blocks {
			block.Expire(ctx, host)
		}
	}
}
