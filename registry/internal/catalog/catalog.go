// Package catalog keeps a registry's index up to date with its sources. It decides when
// each source is crawled, stores the result as a record, and then indexes the record.
package catalog

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/fetch"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// Config holds the options of an ard_registry block that concern its sources.
type Config struct {
	Store  record.Store
	Crawls []crawl.Target
	// Files holds the paths of the crawl_file options.
	Files []string
	// Local, if set, returns the sites that this server publishes.
	Local func(context.Context) ([]LocalSite, error)
	// LocalHost, if set, reports whether a host that Local has returned before is still
	// published. It is called only if Local has returned an error.
	LocalHost func(ctx context.Context, host string) (LocalSite, bool)
	// Submit enables submissions. They may name the private networks in Allow.
	Submit bool
	Allow  []netip.Prefix
	// Block holds the domains that are left out, with their subdomains.
	Block   []string
	Recrawl time.Duration

	Log *zap.Logger
	// OnCrawl is called with the outcome of each crawl.
	OnCrawl func(record.Kind, record.State)
	// Network and DNS replace the system's, if they are set.
	Network fetch.Network
	DNS     crawl.DNS
}

// LocalSite is a site that this server may publish.
type LocalSite struct {
	Host string
	// Target returns what to crawl, or false if the site must stay out of the registry. It is
	// called once for each configuration.
	Target func() (crawl.Target, bool)
}

// Catalog is an index and its sources. It survives a reload, which only starts
// another Run on it.
type Catalog struct {
	Index index.Index
	// shared is the same value as Index if other servers write to it too, and nil otherwise.
	shared index.Shared

	// runsMu guards runs, and is held for the whole of Start and Stop.
	runsMu sync.Mutex
	// runs has a Run for each configuration that has started and not stopped. Only the last one crawls.
	runs []*Run
	// nextCleanup is when unused records are next deleted. It is kept here so that a reload
	// does not postpone it. Only the last run uses it.
	nextCleanup time.Time

	mu      sync.Mutex
	sources map[record.Key]*source
	byHost  map[string][]*source
	// submissions counts the submitted hosts under each registered domain. The key "" has the total.
	submissions map[string]int
	limiter     submitLimiter
}

// New returns a catalog without sources.
func New(ix index.Index) *Catalog {
	shared, _ := ix.(index.Shared)
	return &Catalog{Index: ix, shared: shared, sources: map[record.Key]*source{}, byHost: map[string][]*source{}, submissions: map[string]int{}}
}

// Close releases the index, once all runs have stopped.
func (c *Catalog) Close() {
	if c.shared != nil {
		c.shared.Close()
	}
}

// Run is a catalog together with one configuration, and the background work for it.
type Run struct {
	*Catalog
	Config
	crawler *crawl.Crawler

	// loaded is closed once the stored records of this configuration's sources have been loaded.
	loaded     chan struct{}
	markLoaded func()
	stop       func()

	// localListFailed is set while the local sites cannot all be listed. removedLocal then
	// holds the sites that are nevertheless known to be gone. The catalog's mutex guards both.
	localListFailed bool
	removedLocal    map[record.Key]bool

	// hasSeenOwner is set once the owner of the shared index has been read from the storage.
	hasSeenOwner atomic.Bool
}

// ErrUnavailable means that the stored records are still being loaded.
var ErrUnavailable = errors.New("the registry is still loading its entries")

// Start makes cfg the catalog's configuration, and returns at once.
func (c *Catalog) Start(cfg Config) *Run {
	r := &Run{Catalog: c, Config: cfg, crawler: crawl.New(cfg.Allow, cfg.Network, cfg.DNS), loaded: make(chan struct{})}
	r.markLoaded = sync.OnceFunc(func() { close(r.loaded) })
	c.runsMu.Lock()
	defer c.runsMu.Unlock()
	if len(c.runs) > 0 {
		c.runs[len(c.runs)-1].stop()
	}
	c.runs = append(c.runs, r)
	r.activate()
	return r
}

// Stop ends a run. If it was the active one, as after a failed reload, the run before it becomes active again.
func (r *Run) Stop() {
	r.runsMu.Lock()
	defer r.runsMu.Unlock()
	wasActive := r.runs[len(r.runs)-1] == r
	r.stop()
	r.crawler.Close()
	r.runs = slices.DeleteFunc(r.runs, func(other *Run) bool { return other == r })
	if wasActive && len(r.runs) > 0 {
		r.runs[len(r.runs)-1].activate()
	}
}

// activate starts the run's background work.
func (r *Run) activate() {
	ctx, cancel := context.WithCancel(context.Background())
	var work sync.WaitGroup
	r.stop = func() {
		cancel()
		work.Wait()
	}
	if r.shared != nil {
		work.Go(func() { r.shared.Watch(ctx, sharedRecord{r}, r.Log) })
	}
	work.Go(func() { r.loadAndCrawl(ctx, &work) })
}

// Ready returns nil if the index can answer a query. A shared index does not need this
// server to have loaded the records.
func (r *Run) Ready(ctx context.Context) error {
	if r.shared != nil {
		return r.shared.Ready(ctx)
	}
	return r.Loaded(ctx)
}

// Loaded returns nil once the stored records have been loaded. It waits up to three
// seconds for that, so that a request just after a start gets an answer instead of a 503.
func (r *Run) Loaded(ctx context.Context) error {
	select {
	case <-r.loaded:
		return nil
	default:
	}
	select {
	case <-r.loaded:
		return nil
	case <-ctx.Done():
	case <-time.After(3 * time.Second):
	}
	return ErrUnavailable
}
