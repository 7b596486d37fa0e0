// Package site turns the sources of an ard block into one cached, ready-to-send
// manifest for each host.
//
// Nothing runs on a timer. A request that finds a source due starts a read in
// the background, and waits for it only if it is for the manifest and the copy
// at hand will not do.
package site

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/expand"
)

const (
	// maxWait is how long a manifest request waits for sources. It leaves time to
	// answer within five seconds.
	maxWait = 4900 * time.Millisecond
	// diskWait is how long a page waits for the first look at a local file.
	diskWait = 250 * time.Millisecond

	fileRefresh   = 2 * time.Second
	tenantRefresh = time.Minute
	appRefresh    = 10 * time.Minute
)

// Config is an ard block with its placeholders resolved. Any text in it may hold
// the mark expand.Host.
type Config struct {
	Identity Identity
	Written  Written
	Files    []string
	Tenant   *Tenant
	Plan     discover.Plan
	// Refresh overrides each source's default, unless it is zero.
	Refresh time.Duration
	// LinkedData asks for Edition.LinkedData.
	LinkedData bool
}

// Hooks connect a block to the server that it runs in.
type Hooks struct {
	Log *zap.Logger
	// Visitor returns the way to the app that serves r.
	Visitor func(r *http.Request) discover.Visitor
	// OnRead is told of each read of a source.
	OnRead func(source string, outcome discover.Outcome)
}

// Block serves the sites of one ard block, for the life of one configuration.
type Block struct {
	cfg     Config
	hooks   Hooks
	log     logger
	cache   *Cache
	epoch   uint64
	perHost bool // or else all host names share one site
	files   files

	tenantSlots, appSlots slots

	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex // orders reading.Go before reading.Wait
	reading sync.WaitGroup
}

// New reads and checks the operator's sources, and nothing else. cache may come
// from an earlier block with an equal Config.
func New(cfg Config, hooks Hooks, cache *Cache) (*Block, error) {
	b := &Block{cfg: cfg, hooks: hooks, cache: cache, epoch: cache.epochs.Add(1)}
	b.log.init(hooks.Log)
	b.tenantSlots, b.appSlots = shareSlots(cfg)
	b.perHost = !cfg.Identity.fixed() || !cfg.Plan.Empty() || expand.HasHost(cfg.Written.document(nil, expand.Host))
	if err := b.loadFiles(); err != nil {
		return nil, err
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b, nil
}

// Close ends the reads under way. A source that ignores its context is given a
// moment, and then left behind, so that it cannot hold up a reload.
func (b *Block) Close() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	done := make(chan struct{})
	go func() {
		b.reading.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// Manifest returns the view for a request of the manifest, waiting for sources if it must.
func (b *Block) Manifest(r *http.Request, requested Origin) View {
	s, q := b.lookup(r, requested, true)
	return b.view(s, &q)
}

// Page returns the view for any other request. It waits for no network source.
// Its Edition may be another origin's, unless the block has LinkedData.
func (b *Block) Page(r *http.Request, requested Origin) View {
	s, q := b.lookup(r, requested, false)
	return b.view(s, &q)
}

// query is one request's look at a site.
type query struct {
	r         *http.Request
	requested Origin
	origin    Origin
	start     instant
	patient   bool
}

func (b *Block) lookup(r *http.Request, requested Origin, patient bool) (*site, query) {
	q := query{r: r, requested: requested, origin: b.cfg.Identity.originFor(requested), start: now(), patient: patient}
	s := b.cache.site(b.key(requested.Host))
	b.freshenFiles(&q)
	if b.cfg.Tenant != nil {
		b.freshenTenant(s, &q)
	}
	if !b.cfg.Plan.Empty() {
		b.freshenApp(s, &q)
	}
	return s, q
}

func (b *Block) key(host string) string {
	if b.perHost {
		return host
	}
	return b.cfg.Identity.Origin.Host
}

func (b *Block) refresh(byDefault time.Duration) time.Duration {
	return cmp.Or(b.cfg.Refresh, byDefault)
}
