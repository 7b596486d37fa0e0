package site

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/publish/source"
)

const (
	// DefaultCacheSize is how many bytes a cache may use for the hosts that are
	// known to be real.
	DefaultCacheSize = 256 << 20
	// unknownDivisor sizes the separate cache for all other hosts, at a quarter of that.
	unknownDivisor = 4
	// diskFactor is how many times the largest cache size the copies on disk may
	// take. A small copy takes a whole block of the disk.
	diskFactor = 4
)

// Cache holds the sites of a block. Blocks that serve the same manifests share one
// Cache, so it outlives a reload that leaves the block as it is.
type Cache struct {
	hasApp bool
	sites  hostMap
	// only is the one site of a block that serves the same manifest to all hosts.
	only site
	// tooSmall is set when a known host is evicted, and cleared by the block that warns of it.
	tooSmall atomic.Bool

	mu    sync.Mutex
	sizes []int64 // one for each block that uses the cache
	// listeners holds the sorted names of the listeners that have had a site.
	listeners []string
}

// NewCache returns an empty cache for blocks with cfg. onEvict is told whether an
// evicted host was known to be real.
func NewCache(cfg Config, onEvict func(known bool)) *Cache {
	c := &Cache{hasApp: !cfg.Plan.Empty()}
	c.sites.onEvict = func(p part) {
		if p == knownHosts {
			c.tooSmall.Store(true)
		}
		onEvict(p == knownHosts)
	}
	return c
}

// requestSize makes the cache at least size bytes large until release is called.
// The largest size that a block asks for applies. So a reload that changes the size
// keeps the sites, and a reload that fails changes nothing.
func (c *Cache) requestSize(size int64) (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sizes = append(c.sizes, size)
	c.resize()
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		at := slices.Index(c.sizes, size)
		c.sizes = slices.Delete(c.sizes, at, at+1)
		c.resize()
	})
}

// resize applies the largest size. After the last block has gone, the limits stay
// for the requests that outlive it. c.mu must be held.
func (c *Cache) resize() {
	if len(c.sizes) > 0 {
		size := slices.Max(c.sizes)
		c.sites.setLimit(knownHosts, size)
		c.sites.setLimit(unknownHosts, size/unknownDivisor)
	}
}

// Usage returns the fractions that are in use of the part for known hosts, and of
// the part for all others.
func (c *Cache) Usage() (known, unknown float64) {
	return c.sites.usage(knownHosts), c.sites.usage(unknownHosts)
}

func (c *Cache) newSite(host string) *site {
	s := new(site)
	if c.hasApp {
		s.app = new(source.State[struct{}])
	}
	s.entry.size = s.memorySize(host)
	return s
}

// site returns what is kept for a host on a listener, and makes it if there is nothing.
func (b *Block) site(host, listener string) *site {
	c := b.env.Cache
	if !b.perHost {
		return &c.only
	}
	return c.sites.get(siteKey(host, listener), func(key string) *site {
		if listener != "" {
			c.addListener(listener)
		}
		return c.newSite(key)
	})
}

func (c *Cache) addListener(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at, found := slices.BinarySearch(c.listeners, name); !found {
		c.listeners = slices.Insert(c.listeners, at, name)
	}
}

// cachedSites returns what is kept for a host, on all listeners.
func (b *Block) cachedSites(host string) (sites []*site) {
	c := b.env.Cache
	if !b.perHost {
		return []*site{&c.only}
	}
	c.mu.Lock()
	listeners := slices.Concat(c.listeners, []string{""})
	c.mu.Unlock()
	for _, listener := range listeners {
		if s := c.sites.peek(siteKey(host, listener)); s != nil {
			sites = append(sites, s)
		}
	}
	return sites
}

// cachedSite returns what is kept for a host on the first listener that has it, or nil.
func (b *Block) cachedSite(host string) *site {
	if sites := b.cachedSites(host); len(sites) > 0 {
		return sites[0]
	}
	return nil
}

// updateCache recomputes a site's size, and moves it to the cache's part for known
// or for unknown hosts. A host is known if it has a document or the configuration
// names it. The block's own entries do not count, since every host gets those.
func (b *Block) updateCache(host string, s *site) {
	if !b.perHost {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := unknownHosts
	if s.hasDocument() || b.env.Names(host) {
		p = knownHosts
	}
	b.env.Cache.sites.update(s, s.memorySize(host), p)
	if b.env.Cache.tooSmall.Swap(false) {
		b.cacheWarning.Do(func() {
			b.env.Log.Warn("the cache is full, so sites are dropped from memory with their last good copies; raise cache_size",
				zap.String("cache_size", humanize.IBytes(uint64(b.env.CacheSize)))) //nolint:gosec // it is positive
		})
	}
}

// diskLimit returns how many bytes the copies on disk may take for a cache's size.
func diskLimit(cacheSize int64) int64 { return diskFactor * min(cacheSize, math.MaxInt64/diskFactor) }
