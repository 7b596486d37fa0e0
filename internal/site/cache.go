package site

import (
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"
)

// Budgets in bytes.
const (
	siteBudget     = 256 << 20
	strangerBudget = 16 << 20
	// What the structs of a site, of an edition and of one read of the app take,
	// with the cache's own bookkeeping.
	siteOverhead    = 400
	editionOverhead = 200
	resultOverhead  = 200
)

// Cache holds the sites of a block, and outlives a reload that leaves the block
// as it is. It starts no goroutine.
type Cache struct {
	sites *otter.Cache[string, *site]
	// strangers holds the hosts that have nothing to publish, or not yet. Anyone
	// can make those up, so they compete only with each other.
	strangers *otter.Cache[string, *site]
	epochs    atomic.Uint64
}

// NewCache returns an empty cache.
func NewCache() *Cache { return newCache(siteBudget, strangerBudget) }

func newCache(forSites, forStrangers uint64) *Cache {
	bounded := func(budget uint64) *otter.Cache[string, *site] {
		return otter.Must(&otter.Options[string, *site]{
			MaximumWeight: budget,
			Weigher:       func(_ string, s *site) uint32 { return s.weight.Load() },
			Executor:      func(maintain func()) { maintain() },
		})
	}
	return &Cache{sites: bounded(forSites), strangers: bounded(forStrangers)}
}

// site is all that is kept for one host. There may be 100,000, so it is small.
type site struct {
	host   string
	weight atomic.Uint32

	mu         sync.Mutex
	reported   bool          // the findings on its own documents have been logged
	generation uint16        // of its own documents
	building   chan struct{} // closed when the edition being built is ready
	tenant     tenantState
	app        *appState
	editions   *Edition // the most recently used first
}

func (c *Cache) find(host string) *site {
	if s, ok := c.sites.GetIfPresent(host); ok {
		return s
	}
	if s, ok := c.strangers.GetIfPresent(host); ok {
		return s
	}
	// It may have moved between the two looks.
	s, _ := c.sites.GetIfPresent(host)
	return s
}

func (c *Cache) site(host string) *site {
	s := c.find(host)
	if s == nil {
		s = &site{host: strings.Clone(host)}
		s.weight.Store(siteOverhead)
		s, _ = c.strangers.SetIfAbsent(s.host, s)
	}
	return s
}

// place files a site under its present size and standing. s.mu must be held.
func (c *Cache) place(s *site) {
	weight := siteOverhead + len(s.host) + len(s.tenant.packed) + len(s.tenant.version)
	publishes := s.tenant.hasCopy()
	for e := s.editions; e != nil; e = e.next {
		weight += e.weight()
		publishes = publishes || e.Body != nil
	}
	if s.app != nil && s.app.survey != nil {
		for _, result := range s.app.survey.Results {
			weight += resultOverhead + result.Weight()
			publishes = publishes || result.Document != nil
		}
	}
	s.weight.Store(uint32(min(weight, math.MaxInt32)))

	into, from := c.strangers, c.sites
	if publishes {
		into, from = from, into
	}
	into.Set(s.host, s)
	from.ComputeIfPresent(s.host, func(present *site) (*site, otter.ComputeOp) {
		if present != s && !publishes { // a twin, made while s was evicted, that has fared better
			return present, otter.CancelOp
		}
		return nil, otter.InvalidateOp
	})
}
