// Package catalog keeps a registry's index up to date with its sources.
//
// A list (lists.go) says which sources exist. One scheduler, which outlives
// reloads, says when there is work on them. A crawl (refresh.go) makes a new record, and one
// step (sync.go) stores that and makes the index agree with the lists and the records.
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
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/quota"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/schedule"
)

// Config holds the options of an ard_registry block that concern its sources.
type Config struct {
	Store record.Store
	// Place tells the block from others with the same Store, across restarts.
	Place  string
	Crawls []crawl.Target
	// Files holds the paths of the crawl_file options.
	Files []string
	// Mirrors holds the MCP registries whose servers are listed.
	Mirrors []crawl.Mirror
	// Local is nil without the local option.
	Local LocalSites
	// Submit enables submissions. They may name the private networks in Allow, and take up
	// MaxMemory bytes. The clients in Exempt are free of the limits for an hour and for a domain.
	Submit    bool
	Allow     []netip.Prefix
	Exempt    quota.Networks
	MaxMemory int64
	// Block holds the domains that are left out, with their subdomains.
	Block   []string
	Recrawl time.Duration
	// Inspect says which entries' documents and servers are read, and Recheck how often.
	Inspect inspect.Mode
	Recheck time.Duration

	Log *zap.Logger
	// OnCrawl is called with the outcome of each crawl.
	OnCrawl func(record.Kind, record.State)
	// Network and DNS replace the system's, if they are set.
	Network web.Network
	DNS     crawl.DNS
}

// Catalog is an index and its sources. It survives a reload, which only starts another Run on it.
type Catalog struct {
	Index index.Index
	// Shared is the same value as Index if other servers write to it too, and nil otherwise.
	Shared index.Shared
	// Servers follows the MCP entries in the index.
	Servers Servers

	scheduler *schedule.Scheduler
	// Lists are read in the lane listing, records loaded in loading, and local sites asked for
	// the first time under a configuration in firstPolls.
	listing, loading, firstPolls, polls schedule.Lane
	// crawling has the lanes for the work that goes to other servers.
	crawling   map[workClass]*schedule.Lane
	listJobs   [listCount]schedule.Job
	cleanupJob schedule.Job

	// runsMu guards runs, and is held for the whole of Start and Stop.
	runsMu sync.Mutex
	// runs has a Run for each configuration that has started and not stopped. The last is active.
	runs   []*Run
	active atomic.Pointer[activeRun]
	// hasLoaded is set once every source has been tried, and hasListed once the stored
	// submissions are known.
	hasLoaded, hasListed atomic.Bool
	clients              quota.Clients

	mu      sync.Mutex
	sources map[record.Key]*source
	byHost  map[string][]*source
	used    quota.Ledger
}

// Run is a catalog together with one configuration.
type Run struct {
	*Catalog
	Config
	crawler   *crawl.Crawler
	startedAt time.Time
	// hasSeenOwner is set once the owner of the shared index has been read from the storage.
	hasSeenOwner atomic.Bool
	// localSites counts the sites of the option local.
	localSites atomic.Int64
}

// activeRun is the run that the catalog's jobs work for.
type activeRun struct {
	*Run
	lists [listCount]watchedList
	since time.Time
	// settled is closed once its lists have been read, and their sources tried.
	settled chan struct{}
	stop    func()
}

// New returns a catalog without sources.
func New(ix index.Index) *Catalog {
	c := &Catalog{
		Index: ix, sources: map[record.Key]*source{}, byHost: map[string][]*source{}, used: quota.Ledger{},
		listing: schedule.Lane{Width: listCount, Limit: listCount}, loading: schedule.Lane{Width: 8, Limit: 8},
		firstPolls: schedule.Lane{Width: 32, Limit: 512}, polls: schedule.Lane{Width: 32, Limit: 512}, crawling: map[workClass]*schedule.Lane{},
	}
	c.Shared, _ = ix.(index.Shared)
	logFailure := &rate.Sometimes{Interval: time.Minute}
	c.scheduler = schedule.New(func(err error) {
		logFailure.Do(func() {
			c.active.Load().Log.Error("work on a source has failed, and will be tried again", zap.Error(err))
		})
	})
	for i := range c.listJobs {
		c.listJobs[i].Work = func(ctx context.Context) error { return c.active.Load().readList(ctx, i) }
	}
	c.cleanupJob.Work = func(ctx context.Context) error { return c.active.Load().deleteUnusedRecords(ctx) }
	return c
}

// Close ends all work and releases the index, once all runs have stopped.
func (c *Catalog) Close() {
	c.scheduler.Close()
	if c.Shared != nil {
		c.Shared.Close()
	}
}

// Start makes cfg the catalog's configuration, and returns at once.
func (c *Catalog) Start(cfg Config) *Run {
	r := &Run{Catalog: c, Config: cfg, crawler: crawl.New(cfg.Allow, cfg.Network, cfg.DNS), startedAt: time.Now()}
	c.runsMu.Lock()
	defer c.runsMu.Unlock()
	c.runs = append(c.runs, r)
	r.activate()
	return r
}

// Stop ends a run. If it was the active one, as after a failed reload, the run before it becomes active again.
func (r *Run) Stop() {
	r.runsMu.Lock()
	defer r.runsMu.Unlock()
	r.crawler.Close()
	r.runs = slices.DeleteFunc(r.runs, func(other *Run) bool { return other == r })
	if active := r.active.Load(); len(r.runs) == 0 {
		active.stop()
	} else if active.Run == r {
		r.runs[len(r.runs)-1].activate()
	}
}

func (r *Run) activate() {
	ctx, cancel := context.WithCancel(context.Background())
	var work sync.WaitGroup
	a := &activeRun{Run: r, since: time.Now(), settled: make(chan struct{}), stop: func() { cancel(); work.Wait() }}
	for i, newList := range newLists {
		a.lists[i].list = newList(r)
	}
	previous := r.active.Swap(a)
	if previous != nil {
		previous.stop()
		if !slices.Equal(previous.Block, r.Block) || !slices.Equal(previous.Exempt, r.Exempt) ||
			previous.Recrawl != r.Recrawl || previous.Inspect != r.Inspect || previous.Recheck != r.Recheck {
			for _, s := range r.allSources() {
				r.syncSoon(s)
			}
		}
	}
	for i := range r.listJobs {
		r.scheduler.Restart(&r.listJobs[i], schedule.Place{Lane: &r.listing})
	}
	work.Go(func() { a.settle(ctx) })
	if r.Shared != nil {
		work.Go(func() { r.Shared.Watch(ctx, storedEntries{r}, r.Log) })
	}
}

// settle waits until the index has what the configuration says, as far as that can be read.
func (a *activeRun) settle(ctx context.Context) {
	a.scheduler.Drain(ctx, &a.listing)
	a.scheduler.Drain(ctx, &a.loading)
	// A local site may be waiting for its app.
	briefly, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	a.scheduler.Drain(briefly, &a.firstPolls)
	if ctx.Err() != nil {
		return
	}
	if !a.hasLoaded.Swap(true) {
		a.scheduler.After(0, &a.cleanupJob, schedule.Place{Lane: &a.polls})
	}
	close(a.settled)
	if a.Shared != nil {
		a.Shared.Sync(ctx, storedEntries{a.Run})
	}
}

// ErrUnavailable means that the stored records have not been loaded yet.
var ErrUnavailable = errors.New("the registry is still loading its entries")

// Ready returns nil if the index can answer a query. A shared index does not need this
// server to have loaded the records.
func (c *Catalog) Ready(ctx context.Context) error {
	if c.Shared != nil {
		return c.Shared.Ready(ctx)
	}
	// With the storage down since the start, an empty answer would be a wrong one.
	if err := c.Loaded(ctx); err != nil || !c.hasListed.Load() && c.Index.Len() == 0 {
		return ErrUnavailable
	}
	return nil
}

// Loaded returns nil once every source has been tried. It waits up to three seconds for that
// after a start, and until a second has passed after a reload, so that the answer reflects it.
func (c *Catalog) Loaded(ctx context.Context) error {
	a, wait := c.active.Load(), 3*time.Second
	if c.hasLoaded.Load() {
		wait = time.Second - time.Since(a.since)
	}
	if wait > 0 {
		select {
		case <-a.settled:
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
	if !c.hasLoaded.Load() {
		return ErrUnavailable
	}
	return nil
}
