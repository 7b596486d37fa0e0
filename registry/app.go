package registry

import (
	"cmp"
	"fmt"
	"math"
	"runtime/debug"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/embeddings"
	"github.com/caddyard/caddy-ard/registry/internal/index/opensearch"
)

const appID = "ard_registry"

func init() { caddy.RegisterModule(app{}) }

// app starts and stops the background work of a configuration's registries, because Caddy gives
// handlers no Start and Stop. It has no options, and the first handler loads it.
type app struct {
	handlers []*Handler
	stops    []func()
}

// CaddyModule returns the Caddy module information.
func (app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appID, New: func() caddy.Module { return new(app) }}
}

// catalogs keeps each catalog and its index across reloads.
var catalogs = caddy.NewUsagePool()

type pooledCatalog struct {
	*catalog.Catalog
	// private holds what a reader has read of the local sites.
	private *storageutil.Memory
}

// Destruct is called when no configuration uses the catalog any more.
func (c pooledCatalog) Destruct() error {
	c.Close()
	return nil
}

// add registers a handler that has been provisioned.
func (a *app) add(h *Handler) error {
	if err := checkSharedIndex(h, a.handlers); err != nil {
		return err
	}
	a.handlers = append(a.handlers, h)
	return checkSharedSubmissions(a.handlers, mayBeOneBlock)
}

// newCatalog returns a catalog with an index of the kind that is configured.
func (h *Handler) newCatalog() (caddy.Destructor, error) {
	if h.openSearch == nil {
		return pooledCatalog{catalog.New(new(embeddings.Index)), new(storageutil.Memory)}, nil
	}
	ix, err := opensearch.New(*h.openSearch)
	return pooledCatalog{Catalog: catalog.New(ix)}, err
}

// Start gives each registry the index that it had before a reload, or a new one.
func (a *app) Start() error {
	if err := checkSharedSubmissions(a.handlers, haveLikeGuards); err != nil {
		return err
	}
	// Two blocks in one site may have the same location, so each gets a number too.
	var locations []string
	for _, h := range a.handlers {
		locations = append(locations, h.location())
	}
	for i, h := range a.handlers {
		h.config.Place = fmt.Sprintf("%s %d of %d", locations[i], count(locations[:i+1], locations[i]), count(locations, locations[i]))
		h.config.MaxMemory = cmp.Or(h.config.MaxMemory, a.defaultMaxMemory(h))
		// A registry keeps its index as long as it is served at the same place, and its storage and index stay the same.
		key := fmt.Sprint(routes.StorageIdentity(h.config.Store.Storage), h.config.Store.ID, h.openSearch, locations[i], count(locations[:i], locations[i]))
		reader := h.reader
		if !h.Public && !h.gate.HasGuards() { // Nobody could be shown what it reads.
			reader = nil
		}
		var local *localSites
		if h.Local != nil {
			local = newLocalSites(h, reader)
		}
		run, stop, err := h.startCatalog(key, local)
		if err != nil {
			return err
		}
		a.stops = append(a.stops, stop)
		if reader != nil && !h.Public {
			h.open = newOpenCatalog(h, key)
			a.stops = append(a.stops, h.open.close)
		}
		h.run.Store(run)
		close(h.started)
		go h.logIfPrivate(h.listeners())
	}
	return nil
}

// startCatalog starts the pool's catalog for key. local is nil without that option.
func (h *Handler) startCatalog(key string, local *localSites) (run *catalog.Run, stop func(), err error) {
	isPrivate := local != nil && local.reader != nil
	if isPrivate {
		key += fmt.Sprintf(" as %s %q", local.reader.Addr, local.reader.Header)
	}
	loaded, _, err := catalogs.LoadOrNew(key, h.newCatalog)
	if err != nil {
		return nil, nil, err
	}
	pooled, config := loaded.(pooledCatalog), h.config
	if isPrivate {
		config.Store.Storage = pooled.private.Over(config.Store.Storage, isLocalKey(config.Store))
	}
	if local != nil {
		config.Local = local
	}
	stopEmbedding := h.startEmbedding(pooled.Index, config.Store)
	run = pooled.Start(config)
	return run, func() {
		run.Stop()
		stopEmbedding()
		_, _ = catalogs.Delete(key) // Delete fails only if Destruct does.
	}, nil
}

func count(all []string, one string) (n int) {
	for _, item := range all {
		if item == one {
			n++
		}
	}
	return n
}

// defaultMaxMemory shares a quarter of the process's memory limit between the registries that
// keep submissions in memory.
func (a *app) defaultMaxMemory(h *Handler) int64 {
	if h.openSearch != nil {
		return math.MaxInt64
	}
	sharing := slices.DeleteFunc(slices.Clone(a.handlers), func(h *Handler) bool { return h.Submit == nil || h.openSearch != nil })
	// Caddy sets the limit from the container's or the machine's memory, unless GOMEMLIMIT does.
	return debug.SetMemoryLimit(-1) / 4 / int64(max(len(sharing), 1))
}

// Stop ends the crawls under way.
func (a *app) Stop() error {
	for _, stop := range a.stops {
		stop()
	}
	return nil
}

func (h *Handler) server() *caddyhttp.Server {
	return h.ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
}

// listeners returns those of the handler's server.
func (h *Handler) listeners() []routes.Listener {
	return slices.DeleteFunc(routes.Listeners(h.ctx), func(l routes.Listener) bool { return l.Server != h.server() })
}

// hostPatterns returns those of the handler's site block.
func (h *Handler) hostPatterns(listeners []routes.Listener) []string {
	if len(listeners) == 0 {
		return nil
	}
	return listeners[0].PatternsOf(h)
}

// logIfPrivate logs the note guarded if an anonymous outsider could not list the entries, and a
// warning if one could in spite of read_as.
func (h *Handler) logIfPrivate(listeners []routes.Listener) {
	for _, f := range h.withheldOn(h.ctx, listeners) {
		if h.logWarning(f.Site, f.Finding); h.open != nil {
			h.open.get() // so that it is ready for the first outsider
		}
	}
	patterns := h.hostPatterns(listeners)
	if len(patterns) == 0 {
		return
	}
	r := listeners[0].Request(h.ctx, routes.ExampleHost(patterns[0]), h.basePath+"/agents")
	for _, f := range published.GuardedFindings(h.gate.Outsider(r, "")) {
		f.Message = "the site refuses an anonymous outsider, so the registry does too"
		h.config.Log.Info("registry note", zap.String("site", patterns[0]), zap.String("code", string(f.Code)), zap.Stringer("finding", f))
	}
}

// location says where a registry is served.
func (h *Handler) location() string {
	return fmt.Sprintf("%q %q %q", h.server().Listen, h.hostPatterns(h.listeners()), h.basePath)
}

// running returns the registries of the active configuration.
func running() []*Handler {
	loaded, err := caddy.ActiveContext().AppIfConfigured(appID)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(loaded.(*app).handlers), func(h *Handler) bool { return h.run.Load() == nil })
}

var _ caddy.App = (*app)(nil)
