package published

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/manifest"
)

const codeWithheld manifest.Code = "private-withheld"

// Withheld returns the warning that read_as has no effect somewhere, for a reason.
func Withheld(because, fix string) manifest.Finding {
	return manifest.Finding{
		Code: codeWithheld, Severity: manifest.Warning,
		Message: "what only the client of read_as can read is withheld, because " + because, Fix: fix,
	}
}

// WithheldFromRequest is the warning for a request that routes.Gate.ShowsPrivate has doubts about.
var WithheldFromRequest = Withheld("an outsider might have got in with the same request as a client",
	"behind a proxy, guard with client_ip and trusted_proxies; check the login server; or add public if only insiders can connect")

// GuardOrPublic is the fix for a place that an outsider can reach.
const GuardOrPublic = "put a login or an address rule in front of it, or add public to show those entries to everyone who can connect"

// forClients returns the block that answers the clients whom the routes let in, which is the
// private twin if it can be. Otherwise the findings say why not.
func (m Match) forClients(block *site.Block, host string) (*site.Block, manifest.Findings) {
	loaded, ok := gates.Load(block)
	if !ok || block.Reader() == nil {
		return block, nil
	}
	switch gate, twin := loaded.(*routes.Gate), block.PrivateTwin(host); {
	case twin == nil:
		return block, manifest.Findings{Withheld("the configuration does not name this host, which may be a tenant's or made up",
			"write the host in full in the site's address, in a host matcher or in origin")}
	case gate.IsPublic() || gate.Outsider(m.Request, "") != routes.Open:
		return twin, nil
	}
	return block, manifest.Findings{Withheld("an anonymous outsider can read "+manifest.Path+" on "+m.Request.Host, GuardOrPublic)}
}

// withheld returns the first reason for which a block of the matches withholds entries.
func withheld(host string, matches ...Match) manifest.Findings {
	for _, m := range matches {
		for _, block := range m.Blocks {
			if _, why := m.forClients(block, host); why != nil {
				return why
			}
		}
	}
	return nil
}

// Admits reports whether one of the blocks would answer a reader's request for the manifest.
func (m Match) Admits(ctx context.Context, client routes.AnonymousClient) bool {
	for _, block := range m.Blocks {
		if gate, ok := gates.Load(block); ok && gate.(*routes.Gate).Answers(ctx, client, http.MethodGet, manifest.Path) {
			return true
		}
	}
	return false
}

// ExpectsHeader reports whether the configuration shows that a site is meant to get a reader's
// header: its own read_as has the same, or its guards refuse the reader's address alone.
func (m Match) ExpectsHeader(ctx context.Context, client routes.AnonymousClient) bool {
	hasSame := slices.ContainsFunc(m.Blocks, func(block *site.Block) bool { return block.Reader().HasHeaderOf(client.As) })
	return hasSame || !m.Admits(ctx, client.WithoutHeader())
}

// Check returns the findings on a handler of another package.
type Check func(context.Context) []BlockFinding

var checks sync.Map

// RegisterCheck adds a handler's findings to Config.Checked, until unregister is called.
func RegisterCheck(handler caddyhttp.MiddlewareHandler, check Check) (unregister func()) {
	checks.Store(handler, check)
	return func() { checks.Delete(handler) }
}

// Checked yields the findings of the checks on the configuration's handlers.
func (c Config) Checked(ctx context.Context) iter.Seq[BlockFinding] {
	return func(yield func(BlockFinding) bool) {
		for _, l := range c.servers() {
			for _, check := range registered[Check](&checks, routes.AllHandlers(l.Server)) {
				for _, f := range check(ctx) {
					if !yield(f) {
						return
					}
				}
			}
		}
	}
}
