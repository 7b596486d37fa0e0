package site

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// part is one of the two parts of a cache. Each has its own size limit, so a flood
// of made-up host names cannot evict a real site.
type part uint8

const (
	// unknownHosts is for the hosts that a client may have made up.
	unknownHosts part = iota
	// knownHosts is for the hosts that have a document, or that the configuration names.
	knownHosts
)

const (
	// evictionSample is how many sites are compared to choose one for eviction.
	evictionSample = 16
	// reuseBonus is how much longer a site counts as recently used if it has been used
	// more than once. A crawler that asks once for every host then evicts few others.
	reuseBonus = 5 * time.Minute
)

// hostMap holds sites by their siteKey, which is usually just the host name, within a size
// limit for each part. To make room, it compares a random sample of sites, and evicts the
// least recently used.
type hostMap struct {
	onEvict func(part)

	mu    sync.RWMutex
	parts [2]struct {
		sites       map[string]*site
		used, limit int64 // in bytes
	}
}

func newHostMap(onEvict func(part)) *hostMap {
	m := &hostMap{onEvict: onEvict}
	for p := range m.parts {
		m.parts[p].sites = map[string]*site{}
	}
	return m
}

// mapEntry is what a hostMap keeps in each site. size, pins and part are guarded by the
// map's mutex.
type mapEntry struct {
	key string // see siteKey
	// rank is the second of the last use, plus any reuseBonus.
	rank atomic.Uint32
	size int32
	pins int32
	part part
}

var processStart = time.Now()

// rankNow returns the rank of a site that is used now.
func rankNow(bonus time.Duration) uint32 {
	return uint32((time.Since(processStart) + bonus) / time.Second) //nolint:gosec // it lasts for 136 years
}

// find returns a host's site or nil. m.mu must be held.
func (m *hostMap) find(host string) *site {
	if s := m.parts[knownHosts].sites[host]; s != nil {
		return s
	}
	return m.parts[unknownHosts].sites[host]
}

// peek returns a host's site or nil. It does not count as a use of the site.
func (m *hostMap) peek(host string) *site {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.find(host)
}

// get returns a host's site. If there is none, it adds the result of create to the
// unknown hosts.
func (m *hostMap) get(host string, create func(host string) *site) *site {
	if s := m.peek(host); s != nil {
		// A store on every request would slow down a site that many cores serve.
		if rank := rankNow(reuseBonus); s.entry.rank.Load() != rank {
			s.entry.rank.Store(rank)
		}
		return s
	}
	s := create(host)
	// host may be part of a request's header, which must not stay in memory.
	s.entry.key = strings.Clone(host)
	s.entry.rank.Store(rankNow(0))
	m.mu.Lock()
	defer m.mu.Unlock()
	if other := m.find(host); other != nil {
		return other
	}
	m.insert(s)
	m.evict(unknownHosts)
	return s
}

// insert adds a site to the part that its entry names. It does nothing if the host
// already has a site. m.mu must be held.
func (m *hostMap) insert(s *site) {
	if m.find(s.entry.key) != nil {
		return
	}
	p := &m.parts[s.entry.part]
	if int64(s.entry.size) > p.limit {
		m.onEvict(s.entry.part) // A site that can never fit must not evict all the others first.
		return
	}
	p.sites[s.entry.key] = s
	p.used += int64(s.entry.size)
}

// remove deletes a site that is in the map. m.mu must be held.
func (m *hostMap) remove(s *site) {
	p := &m.parts[s.entry.part]
	delete(p.sites, s.entry.key)
	p.used -= int64(s.entry.size)
}

// update sets a site's size and part. If the site has been evicted, it is put back,
// unless the host has got another site since.
func (m *hostMap) update(s *site, size int32, p part) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.find(s.entry.key) == s {
		m.remove(s)
	}
	s.entry.size, s.entry.part = size, p
	m.insert(s)
	m.evict(p)
}

// pin protects a site from eviction until unpin is called. A site is pinned while a
// source is read for it, or else the host could get a second site and a second read.
func (m *hostMap) pin(s *site) (unpin func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.insert(s) // in case it was evicted just now
	s.entry.pins++
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		s.entry.pins--
		m.evict(s.entry.part)
	}
}

// setLimit changes a part's limit, and evicts the sites that no longer fit. It lowers the
// limit in steps, so that requests can use the map in between.
func (m *hostMap) setLimit(p part, limit int64) {
	const step = 256 << 10
	for done := false; !done; {
		m.mu.Lock()
		m.parts[p].limit = max(limit, min(m.parts[p].limit, m.parts[p].used)-step)
		m.evict(p)
		done = m.parts[p].limit == limit
		m.mu.Unlock()
	}
}

// usage returns the fraction of a part's limit that is in use.
func (m *hostMap) usage(p part) float64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return float64(m.parts[p].used) / float64(max(m.parts[p].limit, 1))
}

// evict removes sites until a part is within its limit, or has only pinned
// sites. m.mu must be held.
func (m *hostMap) evict(p part) {
	for m.parts[p].used > m.parts[p].limit {
		s := leastRecentlyUsed(m.parts[p].sites)
		if s == nil {
			return
		}
		m.remove(s)
		m.onEvict(p)
	}
}

// leastRecentlyUsed returns the site with the lowest rank in a sample, leaving out pinned
// sites. The sample is random because the order of a map is.
func leastRecentlyUsed(sites map[string]*site) (oldest *site) {
	sampled := 0
	for _, s := range sites {
		if s.entry.pins > 0 {
			continue
		}
		if oldest == nil || s.entry.rank.Load() < oldest.entry.rank.Load() {
			oldest = s
		}
		if sampled++; sampled == evictionSample {
			break
		}
	}
	return oldest
}

// all returns every site.
func (m *hostMap) all() (sites []*site) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, p := range m.parts {
		sites = slices.AppendSeq(sites, maps.Values(p.sites))
	}
	return sites
}
