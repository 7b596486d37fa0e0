package site

import (
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/web"
)

// spareCacheSize is the size of a Watcher's own cache.
const spareCacheSize = 4 << 20

// Watcher reads the manifests of a block's hosts without a visitor. However many hosts it reads,
// it pushes none out of the block's cache.
type Watcher struct {
	block *Block
	// spare is like block, but has a small cache of its own, and neither logs nor saves copies.
	spare *Block
}

// NewWatcher returns a watcher, which needs no closing.
func (b *Block) NewWatcher() Watcher {
	spare := &Block{
		cfg: b.cfg, env: b.env, perHost: b.perHost, hasInlineEntries: b.hasInlineEntries,
		manifestFiles: b.manifestFiles, dataFiles: b.dataFiles,
	}
	spare.cfg.Persist = false
	spare.env.Log = zap.NewNop()
	spare.log = newLogger(spare.env.Log, &new(Shared).logged)
	spare.env.Cache = NewCache(b.cfg, func(bool) {})
	spare.env.Cache.requestSize(spareCacheSize)
	if b.tenants != nil {
		spare.tenants = spare.newTenantRefresher()
	}
	if b.apps != nil {
		spare.apps = spare.newAppRefresher()
	}
	return Watcher{b, spare}
}

// Observation is what a Watcher has found at a host.
type Observation struct {
	State State
	// ETag is set if the state is Serving.
	ETag string
	// Partial means that a source has not given all that it may have.
	Partial bool
}

// Observe reads a host's sources as a manifest request would. A host that has nothing while one
// of its sources fails is Unavailable.
func (w Watcher) Observe(r *http.Request, requested web.Origin) Observation {
	b := w.block
	if used, _ := b.env.Cache.Usage(); used > 0.5 && b.perHost && !b.env.Names(requested.Host) {
		b = w.spare
	}
	l := b.newLookup(r.Context(), requested, true)
	l.readSources(r)
	res := l.resolve(true)
	seen := Observation{State: stateOf(res), Partial: res.Partial}
	hasFailed := func(s SourceReport) bool { return s.State == "failed" }
	switch {
	case res.Rendered != nil:
		seen.ETag = res.Rendered.ETag
	case seen.State == Off && slices.ContainsFunc(l.sources(), hasFailed):
		seen.State = Unavailable
	}
	return seen
}

// PublicOrigin returns the origin under which a request is served, and whether the origin option
// has set it.
func (b *Block) PublicOrigin(requested web.Origin) (origin web.Origin, configured bool) {
	return b.cfg.Identity.originFor(requested), b.cfg.Identity.Origin.Host != ""
}

// OriginHost returns the host of the origin option, or "" if that is missing or has {host}.
func (b *Block) OriginHost() string {
	if host := b.cfg.Identity.Origin.Host; !directive.HasHost(host) {
		return host
	}
	return ""
}
