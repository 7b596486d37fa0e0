package caddyard

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// dataFolder returns the path of one of this module's folders in Caddy's data directory.
func dataFolder(name string) string { return filepath.Join(caddy.AppDataDir(), "ard", name) }

// environment connects a block to its server, its tenant source and its cache.
func (h *Handler) environment(ctx caddy.Context, cfg site.Config) (env site.Environment, err error) {
	// There is no server if a program provisions the handler on its own.
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	ardApp := new(app)
	if !ok {
		server = new(caddyhttp.Server)
	} else {
		loaded, err := ctx.App(appID)
		if err != nil {
			return env, err
		}
		ardApp = loaded.(*app)
		// The app logs its warnings when it starts. caddy validate never starts it, so Cleanup logs
		// them in that case.
		h.release = append(h.release, ardApp.warn)
	}
	routeCopy := share(h, server, func() *routes.Server { return routes.New(server) })
	env = site.Environment{Log: h.logger, Listeners: fmt.Sprint(server.Listen), Names: routeCopy.Names, Prefixes: routeCopy.Prefixes}
	if env.Ports, err = listenPorts(server); err != nil {
		return env, err
	}
	env.Client = func(r *http.Request) routes.AnonymousClient {
		listener, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		return routes.AnonymousClient{Server: routeCopy, Listener: listener, TLS: r.TLS != nil, ClientIPHeaders: server.ClientIPHeaders}
	}
	apps := share(h, processKey{}, site.NewAppLimiter)
	env.Shared = share(h, configKey(ctx.Done()), func() *site.Shared {
		ardApp.shared = site.NewShared(ctx.Context, h.logger, apps, dataFolder("copies"), countRead)
		ardApp.shared.AcceptBrokenFiles = isStarting()
		return ardApp.shared
	})

	// Blocks with the same key share their cache, also across reloads.
	key, err := json.Marshal(cfg)
	if err != nil {
		return env, err
	}
	if !cfg.Plan.Empty() { // The proxied app may show other documents on other listeners.
		key = append(key, env.Listeners...)
	}
	if h.TenantRaw != nil {
		if env.Tenant, err = h.loadTenant(ctx, cfg.Persist); err != nil {
			return env, err
		}
		key = append(key, env.Tenant.Config...)
	}
	env.CacheSize = cmp.Or(h.CacheSize, site.DefaultCacheSize)
	env.Cache = share(h, cacheKey(sha256.Sum256(key)), func() *site.Cache { return site.NewCache(cfg, countEviction) })
	return env, nil
}

// privateCache returns the cache for what read_as reads. Blocks share it only if they share their
// other cache, and read as the same client.
func (h *Handler) privateCache(public *site.Cache, cfg site.Config) *site.Cache {
	type key struct {
		public *site.Cache
		reader string
	}
	return share(h, key{public, fmt.Sprintf("%s %q", h.reader.Addr, h.reader.Header)}, func() *site.Cache { return site.NewCache(cfg, countEviction) })
}

// listenPorts returns the ports of each address that a server listens on. An address that is
// listed for both TCP and UDP counts once.
func listenPorts(server *caddyhttp.Server) (ports []site.PortRange, err error) {
	seen := map[caddy.NetworkAddress]bool{}
	for _, listen := range server.Listen {
		address, err := caddy.ParseNetworkAddress(listen)
		if err != nil {
			return nil, err
		}
		address.Network = strings.Replace(address.Network, "udp", "tcp", 1)
		if !seen[address] {
			seen[address] = true
			ports = append(ports, site.PortRange{First: address.StartPort, Last: address.EndPort})
		}
	}
	return ports, nil
}
