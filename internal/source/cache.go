package source

import (
	"iter"
	"strings"
	"sync"

	"github.com/maypok86/otter/v2"
)

// Item is what a Cache keeps for one host.
type Item interface {
	comparable
	// Weight returns the bytes that the item keeps in memory.
	Weight() uint32
}

// Cache keeps an item for each host, within two budgets. Hosts that a client may
// have made up have their own, so they cannot push out the others. The cache
// starts no goroutine.
type Cache[V Item] struct {
	known, unknown *otter.Cache[string, V]
	newItem        func(host string) V

	mu   sync.Mutex
	held map[string]held[V]
}

type held[V any] struct {
	item  V
	count int
}

// NewCache returns an empty cache with budgets in bytes. onEvict is told whether
// the host of an evicted item was known.
func NewCache[V Item](known, unknown uint64, newItem func(host string) V, onEvict func(known bool)) *Cache[V] {
	bounded := func(budget uint64, isKnown bool) *otter.Cache[string, V] {
		return otter.Must(&otter.Options[string, V]{
			MaximumWeight: budget,
			Weigher:       func(_ string, item V) uint32 { return item.Weight() },
			Executor:      func(maintain func()) { maintain() },
			OnAtomicDeletion: func(e otter.DeletionEvent[string, V]) {
				if e.WasEvicted() {
					onEvict(isKnown)
				}
			},
		})
	}
	return &Cache[V]{known: bounded(known, true), unknown: bounded(unknown, false), newItem: newItem, held: map[string]held[V]{}}
}

// Find returns a host's item, if there is one.
func (c *Cache[V]) Find(host string) (V, bool) {
	if item, ok := c.known.GetIfPresent(host); ok {
		return item, true
	}
	if item, ok := c.unknown.GetIfPresent(host); ok {
		return item, true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if h, ok := c.held[host]; ok {
		return h.item, true
	}
	// It may have moved between the first two looks.
	return c.known.GetIfPresent(host)
}

// Get returns a host's item, and makes one if there is none.
func (c *Cache[V]) Get(host string) V {
	item, ok := c.Find(host)
	if !ok {
		host = strings.Clone(host)
		item, _ = c.unknown.SetIfAbsent(host, c.newItem(host))
	}
	return item
}

// All yields the hosts and their items. A host may come twice.
func (c *Cache[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, part := range [...]*otter.Cache[string, V]{c.known, c.unknown} {
			for host, item := range part.All() {
				if !yield(host, item) {
					return
				}
			}
		}
	}
}

// Hold makes Find return item until release is called, even if it is evicted. A
// host that is being read thus never has two items.
func (c *Cache[V]) Hold(host string, item V) (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held[host] = held[V]{item, c.held[host].count + 1}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if h := c.held[host]; h.count == 1 {
			delete(c.held, host)
		} else {
			c.held[host] = held[V]{h.item, h.count - 1}
		}
	}
}

// Update weighs an item again, and moves it to the budget that it belongs to. It
// puts back an evicted item, unless another has taken its place.
func (c *Cache[V]) Update(host string, item V, known bool) {
	if present, ok := c.Find(host); ok && present != item {
		return
	}
	into, from := c.unknown, c.known
	if known {
		into, from = from, into
	}
	into.Set(host, item)
	from.Invalidate(host)
}
