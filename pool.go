package caddyard

import (
	"crypto/sha256"
	"sync"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/publish/site"
)

// pool holds what handlers share, with each other and across reloads. A value
// lasts as long as some handler uses it.
var pool = caddy.NewUsagePool()

// pooled wraps a value as the caddy.Destructor that the pool requires.
type pooled[V any] struct{ value V }

// Destruct has nothing to do, since no pooled value holds more than memory.
func (pooled[V]) Destruct() error { return nil }

// share returns the pool's value for key, and calls create if there is none. The value
// stays in the pool at least until h's Cleanup.
func share[K comparable, V any](h *Handler, key K, create func() V) V {
	// LoadOrNew and Delete cannot fail here, because the constructor and Destruct never do.
	value, _, _ := pool.LoadOrNew(key, func() (caddy.Destructor, error) { return pooled[V]{create()}, nil })
	h.release = append(h.release, sync.OnceFunc(func() { _, _ = pool.Delete(key) }))
	return value.(pooled[V]).value
}

// The keys of the pool's values.
type (
	// processKey is the key of what all configurations share.
	processKey struct{}
	// configKey identifies a configuration by the Done channel of its context.
	configKey <-chan struct{}
	// tailsKey is like configKey, for the copies of a configuration's routes.
	tailsKey <-chan struct{}
	// cacheKey is a hash of everything that a block's cached sites depend on.
	cacheKey [sha256.Size]byte
)

// fullestCaches returns the highest usage of any block's cache, for the part with
// the known hosts and for the part with all others.
func fullestCaches() (known, unknown float64) {
	pool.Range(func(_, value any) bool {
		if cache, ok := value.(pooled[*site.Cache]); ok {
			k, u := cache.value.Usage()
			known, unknown = max(known, k), max(unknown, u)
		}
		return true
	})
	return known, unknown
}
