package site

import (
	"context"
	"iter"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// Summary is one item in the admin API's list of sites.
type Summary struct {
	Host     string `json:"host"`
	State    State  `json:"state"`
	Entries  int    `json:"entries"`
	Errors   int    `json:"errors"`
	Warnings int    `json:"warnings"`
	// Stale marks a site that has the last good copy of a source that now fails.
	Stale bool `json:"stale,omitempty"`
	// CatchAll marks a host that is known only from a request, so a client may have made it up.
	CatchAll bool   `json:"catch_all,omitempty"`
	AliasOf  string `json:"-"`
}

// Count adds findings to the summary.
func (s *Summary) Count(findings manifest.Findings) {
	s.Errors += len(findings.Only(manifest.Error))
	s.Warnings += len(findings.Only(manifest.Warning))
}

// peek resolves a host from the cached copies, and starts no read. The state is Unread
// if a source that could change the result has never been read.
func (b *Block) peek(ctx context.Context, requested web.Origin, needsRendered bool) (lookup, respond.Resolution, State) {
	mayWait := needsRendered // for the build, since there is no read to wait for
	l := b.newLookup(ctx, requested, mayWait)
	l.site = b.cachedSite(l.host)
	l.takeCopies()
	if b.tenants != nil && !l.tenant.Attempted() || l.enabled() && l.readsApp() && !l.app.Attempted() {
		return l, respond.Resolution{}, Unread
	}
	res := l.resolve(needsRendered)
	return l, res, stateOf(res)
}

// State returns a host's state, and the host that it is an alias of. It starts no read.
func (b *Block) State(ctx context.Context, host string) (state State, aliasOf string) {
	_, res, state := b.peek(ctx, web.Origin{Host: host, HTTPS: true}, false)
	if res.Alias != nil {
		aliasOf = res.Alias.Host
	}
	return state, aliasOf
}

// Summarize describes a site. It starts no read.
func (b *Block) Summarize(ctx context.Context, requested web.Origin) Summary {
	l, res, state := b.peek(ctx, requested, true)
	summary := Summary{Host: requested.Host, State: state, Stale: l.hasStaleCopy()}
	if res.Alias != nil {
		summary.AliasOf = res.Alias.Host
	}
	if l.site != nil {
		if m, ok := l.site.findManifest(l.sum(), nil); ok && l.enabled() {
			summary.Entries, summary.Errors, summary.Warnings = int(m.entries), int(m.errors), int(m.warnings)
		}
	}
	summary.Count(l.sourceFindings())
	return summary
}

func (l *lookup) hasStaleCopy() bool {
	for _, f := range l.block.allFiles() {
		if isStale(f.Status) {
			return true
		}
	}
	return isStale(l.tenant) || isStale(l.app)
}

func isStale[T any](status source.Status[T]) bool { return status.HasCopy() && status.Err != nil }

// TenantHosts returns a function that lists the hosts of the block's tenant source, or
// nil if there is none. source is equal for blocks that have the same source.
func (b *Block) TenantHosts() (list func(context.Context) ([]string, error), source string) {
	if b.tenants == nil {
		return nil, ""
	}
	return b.env.Tenant.Hosts, b.env.Tenant.Config
}

// RequestedHosts yields the hosts that the block has served a manifest or an alias for.
func (b *Block) RequestedHosts() iter.Seq[string] {
	return func(yield func(string) bool) {
		if !b.perHost {
			return
		}
		for _, s := range b.env.Cache.sites.all() {
			m, _ := s.latestManifest()
			if (m.entries > 0 || s.hasDocument()) && !yield(s.host()) {
				return
			}
		}
	}
}
