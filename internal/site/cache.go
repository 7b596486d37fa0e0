package site

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/caddyard/caddy-ard/internal/source"
)

// Budgets in bytes.
const (
	knownBudget   = 256 << 20
	unknownBudget = 64 << 20
	// What the structs of a site, of its app and of a rendered manifest take, with
	// the cache's own bookkeeping.
	siteOverhead     = 400
	appOverhead      = 200
	renderedOverhead = 200
)

// Cache holds the sites of a block, and outlives a reload that leaves the block as it is.
type Cache struct {
	// sites is made on first use, since a configuration may have thousands of blocks.
	sites func() *source.Cache[*site]
	// only is the one site of a block that serves the same to all hosts.
	only site
}

// NewCache returns an empty cache for blocks with cfg. onEvict is told whether an
// evicted host was known to be real.
func NewCache(cfg Config, onEvict func(known bool)) *Cache {
	return newCache(knownBudget, unknownBudget, !cfg.Plan.Empty(), onEvict)
}

func newCache(known, unknown uint64, hasApp bool, onEvict func(known bool)) *Cache {
	newSite := func(host string) *site {
		s := &site{host: host}
		if hasApp {
			s.app = new(source.State[struct{}])
		}
		s.weight.Store(siteOverhead)
		return s
	}
	return &Cache{sites: sync.OnceValue(func() *source.Cache[*site] { return source.NewCache(known, unknown, newSite, onEvict) })}
}

// site is all that is kept for one host. There may be 100,000, so it is small.
type site struct {
	host   string
	tenant source.State[tenantDocument]
	app    *source.State[struct{}]
	weight atomic.Uint32

	mu       sync.Mutex
	logged   bool      // the findings on its own documents are in the log
	rendered *Rendered // a list, with the most recently used first
}

// Weight implements source.Item.
func (s *site) Weight() uint32 { return s.weight.Load() }

// updateCache recomputes a site's size, and moves it to the budget that it
// belongs in. The block's own entries do not show that a host is real.
func (b *Block) updateCache(s *site) {
	if !b.perHost {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	tenant := s.tenant.Status()
	weight := siteOverhead + len(s.host) + tenant.Weight()
	known := tenant.Copy != nil || b.env.Names(s.host)
	if s.app != nil {
		app := s.app.Status()
		weight, known = weight+appOverhead+app.Weight(), known || app.Copy != nil
	}
	for r := s.rendered; r != nil; r = r.next {
		weight += r.weight()
	}
	s.weight.Store(uint32(min(weight, math.MaxInt32))) //nolint:gosec // it is in range
	b.env.Cache.sites().Update(s.host, s, known)
}

// newJob returns the part of a read that all of a site's sources share.
func newJob[T any](b *Block, s *site) source.Job[T] {
	return source.Job[T]{
		Host: s.host, Named: b.env.Names(s.host),
		Hold: func() func() { return b.env.Cache.sites().Hold(s.host, s) },
	}
}
