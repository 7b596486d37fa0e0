package site

import (
	"hash/maphash"
	"math/rand/v2"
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
//
// Its layout is chosen for the garbage collector, whose work is a large cost of having
// many sites. A Go map of pointers, or a cache library's linked lists, make it visit the
// sites in random order, with several cache misses for each. Here the table has no
// pointers, and the slices have the sites in about the order in which they were allocated.
type hostMap struct {
	onEvict func(part)

	mu sync.RWMutex
	// table maps the hash of a host name to its site's position in parts.
	table hashTable
	parts [2]struct {
		sites       []*site
		used, limit int64 // in bytes
	}
}

// position says where a site is in a hostMap. Its lowest bit is the part, and the others
// are the index in that part's sites.
type position uint32

func newPosition(p part, index int) position { return position(index<<1) | position(p) } //nolint:gosec // the index fits in 31 bits
func (pos position) part() part              { return part(pos & 1) }
func (pos position) index() int              { return int(pos >> 1) }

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

// hashOf returns the hash of a host name, which is never zero.
func hashOf(host string) uint32 { return max(uint32(maphash.String(seed, host)>>32), 1) }

// find returns a host's site and its item in the table, or a nil site. m.mu must be held.
func (m *hostMap) find(host string) (*site, item) {
	for candidate := range m.table.lookup(hashOf(host)) {
		if s := m.parts[candidate.pos.part()].sites[candidate.pos.index()]; s.entry.key == host {
			return s, candidate
		}
	}
	return nil, item{}
}

// peek returns a host's site or nil. It does not count as a use of the site.
func (m *hostMap) peek(host string) *site {
	m.mu.RLock()
	defer m.mu.RUnlock()
	s, _ := m.find(host)
	return s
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
	if other, _ := m.find(host); other != nil {
		return other
	}
	m.insert(s)
	m.evict(unknownHosts)
	return s
}

// insert adds a site to the part that its entry names. It does nothing if the host
// already has a site. m.mu must be held.
func (m *hostMap) insert(s *site) {
	if other, _ := m.find(s.entry.key); other != nil {
		return
	}
	p := &m.parts[s.entry.part]
	if int64(s.entry.size) > p.limit {
		m.onEvict(s.entry.part) // A site that can never fit must not evict all the others first.
		return
	}
	m.table.add(item{hashOf(s.entry.key), newPosition(s.entry.part, len(p.sites))})
	p.sites = append(p.sites, s)
	p.used += int64(s.entry.size)
}

// remove deletes a site that is in the map, and moves the part's last site into the gap.
// m.mu must be held.
func (m *hostMap) remove(s *site) {
	p := &m.parts[s.entry.part]
	_, removed := m.find(s.entry.key)
	m.table.remove(removed)
	last := len(p.sites) - 1
	if moved := p.sites[last]; moved != s {
		hash := hashOf(moved.entry.key)
		m.table.remove(item{hash, newPosition(s.entry.part, last)})
		m.table.add(item{hash, removed.pos})
		p.sites[removed.pos.index()] = moved
	}
	p.sites = slices.Delete(p.sites, last, last+1)
	p.used -= int64(s.entry.size)
}

// update sets a site's size and part. If the site has been evicted, it is put back,
// unless the host has got another site since.
func (m *hostMap) update(s *site, size int32, p part) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if current, _ := m.find(s.entry.key); current == s {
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

// evict removes sites until a part is within its limit, or until a sample has only pinned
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

// leastRecentlyUsed returns the site with the lowest rank in a random sample, leaving out
// pinned sites. If there are only a few sites, the sample is all of them.
func leastRecentlyUsed(sites []*site) (oldest *site) {
	for i := range min(len(sites), evictionSample) {
		if len(sites) > evictionSample {
			i = rand.IntN(len(sites)) //nolint:gosec // the choice is no secret
		}
		if s := sites[i]; s.entry.pins == 0 && (oldest == nil || s.entry.rank.Load() < oldest.entry.rank.Load()) {
			oldest = s
		}
	}
	return oldest
}

// all returns every site.
func (m *hostMap) all() []*site {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Concat(m.parts[knownHosts].sites, m.parts[unknownHosts].sites)
}
