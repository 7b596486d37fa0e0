package site

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
)

const testSiteSize = 10

// newTestMap returns a map whose parts each hold the given number of sites, and the
// number of evictions from each part.
func newTestMap(sites int64) (*hostMap, *[2]atomic.Int32) {
	evictions := new([2]atomic.Int32)
	m := &hostMap{onEvict: func(p part) { evictions[p].Add(1) }}
	m.setLimit(knownHosts, sites*testSiteSize)
	m.setLimit(unknownHosts, sites*testSiteSize)
	return m, evictions
}

func newTestSite(host string) *site { return &site{entry: mapEntry{key: host, size: testSiteSize}} }

func flood(m *hostMap, hosts int) {
	for i := range hosts {
		m.get(fmt.Sprint("made-up", i), newTestSite)
	}
}

func TestUnknownHostsEvictOnlyEachOther(t *testing.T) {
	m, evictions := newTestMap(100)
	kept := m.get("real", newTestSite)
	m.update(kept, testSiteSize, knownHosts)
	flood(m, 10_000)
	if known, unknown := evictions[knownHosts].Load(), evictions[unknownHosts].Load(); m.peek("real") != kept || known != 0 || unknown != 9900 {
		t.Errorf("%d known and %d unknown hosts were evicted, want 0 and 9900", known, unknown)
	}
}

func TestSitesThatAreUsedAgainOutlastThoseUsedOnce(t *testing.T) {
	m, _ := newTestMap(1000)
	for i := range 2 * 100 {
		m.get(fmt.Sprint(i%100), newTestSite)
	}
	flood(m, 10_000)
	for i := range 100 {
		if m.peek(fmt.Sprint(i)) == nil {
			t.Errorf("host %d was evicted", i)
		}
	}
}

func TestAPinnedSiteIsNotEvicted(t *testing.T) {
	m, _ := newTestMap(1)
	a, b := m.get("a", newTestSite), newTestSite("b")
	unpinA, unpinB := m.pin(a), m.pin(b) // b stands for a site that was just evicted
	flood(m, 100)
	if m.peek("a") != a || m.peek("b") != b {
		t.Error("a pinned site was evicted")
	}
	unpinA()
	if m.peek("a") != nil || m.usage(unknownHosts) != 1 {
		t.Errorf("the usage is %.1f after a site has been unpinned", m.usage(unknownHosts))
	}
	unpinB()
}

func TestUpdateDoesNotReplaceANewerSite(t *testing.T) {
	m, _ := newTestMap(10)
	newer := m.get("a", newTestSite)
	m.update(newTestSite("a"), testSiteSize, knownHosts)
	if m.peek("a") != newer {
		t.Error("an evicted site has replaced its successor")
	}
}

func TestASiteThatCanNeverFitEvictsNoOther(t *testing.T) {
	m, evictions := newTestMap(10)
	flood(m, 9)
	m.update(m.get("huge", newTestSite), 11*testSiteSize, unknownHosts)
	if n := evictions[unknownHosts].Load(); m.peek("huge") != nil || n != 1 {
		t.Errorf("%d sites were evicted, want only the huge one", n)
	}
}

func TestHostsWithTheSameHashKeepTheirOwnSites(t *testing.T) {
	// It takes about 80,000 names to find two with the same hash.
	var first, second string
	for i, seen := 0, map[uint32]string{}; first == ""; i++ {
		second = fmt.Sprint("host", i)
		first = seen[hashOf(second)]
		seen[hashOf(second)] = second
	}
	m, _ := newTestMap(10)
	a := m.get(first, newTestSite)
	if m.peek(second) != nil {
		t.Fatalf("%s got the site of %s", second, first)
	}
	b := m.get(second, newTestSite)
	m.update(a, testSiteSize, knownHosts)
	if a == b || m.peek(first) != a || m.peek(second) != b {
		t.Errorf("%s and %s do not each have their own site", first, second)
	}
}

func TestSizesAddUpAfterConcurrentUse(t *testing.T) {
	m, _ := newTestMap(50)
	var workers sync.WaitGroup
	for seed := range uint64(4) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 2000 {
				host := fmt.Sprint(random.IntN(200))
				s := m.get(host, newTestSite)
				unpin := m.pin(s)
				m.update(s, 1+random.Int32N(3*testSiteSize), part(random.IntN(2)))
				unpin()
			}
		})
	}
	workers.Wait()
	var sizes [2]int64
	for _, s := range m.all() {
		if m.peek(s.entry.key) != s {
			t.Errorf("%s cannot be found", s.entry.key)
		}
		sizes[s.entry.part] += int64(s.entry.size)
	}
	for p, size := range sizes {
		if used := m.parts[p].used; used != size || m.usage(part(p)) > 1 {
			t.Errorf("part %d counts %d bytes, has %d, and may have %d", p, used, size, m.parts[p].limit)
		}
	}
}
