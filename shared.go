package caddyard

import (
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/routes"
)

// pool holds what handlers share, with each other and across reloads. A value
// lasts as long as some handler uses it.
var pool = caddy.NewUsagePool()

type pooled[V any] struct{ value V }

// Destruct has nothing to do, since no pooled value holds more than memory.
func (pooled[V]) Destruct() error { return nil }

// share returns the pool's value for key, and keeps it there until h's Cleanup.
func share[K comparable, V any](h *Handler, key K, create func() V) V {
	// Neither call can fail, as the constructor and Destruct do not.
	value, _, _ := pool.LoadOrNew(key, func() (caddy.Destructor, error) { return pooled[V]{create()}, nil })
	h.release = append(h.release, sync.OnceFunc(func() { _, _ = pool.Delete(key) }))
	return value.(pooled[V]).value
}

// shareRoutes returns the routes of the server that h is being provisioned for,
// or nil if a program provisions h on its own.
func (h *Handler) shareRoutes(ctx caddy.Context) *routes.Server {
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return nil
	}
	return share(h, server, func() *routes.Server { return routes.New(server) })
}
