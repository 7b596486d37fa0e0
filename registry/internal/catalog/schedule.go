package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/timeutil"
)

// tick is how often the scheduler looks for sources that are due.
const tick = 250 * time.Millisecond

// loadAndCrawl loads the stored records, and then starts the goroutines that crawl and poll for changes.
func (r *Run) loadAndCrawl(ctx context.Context, work *sync.WaitGroup) {
	lists := &sourceLists{Run: r}
	for wait := time.Second; ; wait = min(2*wait, 30*time.Second) {
		err := lists.loadAll(ctx)
		if err == nil {
			break
		}
		if ctx.Err() == nil {
			r.Log.Error("the sources cannot be loaded from the storage, so the registry answers 503", zap.Error(err))
		}
		if !timeutil.Sleep(ctx, wait) {
			return
		}
	}
	// Each kind has its own workers, so that slow submitted sites cannot delay a listed source.
	work.Go(func() { r.dispatch(ctx, work, record.Listed, 64, rate.Inf) })
	work.Go(func() { r.dispatch(ctx, work, record.Submitted, 32, rate.Inf) })
	work.Go(func() { r.dispatch(ctx, work, record.Local, 32, 1000) })
	work.Go(func() { lists.pollChanges(ctx) })
	if r.shared != nil {
		work.Go(func() { r.shared.Sync(ctx, sharedRecord{r}) })
	}
	r.awaitLocal(ctx, 2*time.Second)
	r.markLoaded()
}

// awaitLocal waits up to limit until each local site has been read once. Their stored records
// are not indexed before that, since a site may have been put behind authentication meanwhile.
func (r *Run) awaitLocal(ctx context.Context, limit time.Duration) {
	for end := time.Now().Add(limit); r.Local != nil && time.Now().Before(end); {
		unread := r.sourcesWhere(func(s *source) bool { return s.key.Kind == record.Local && !s.skipped && s.polledAt.IsZero() })
		if len(unread) == 0 || !timeutil.Sleep(ctx, 10*time.Millisecond) {
			return
		}
	}
}

// sourcesWhere returns the sources for which keep is true. keep is called with the catalog's mutex held.
func (c *Catalog) sourcesWhere(keep func(*source) bool) []*source {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []*source
	for s := range maps.Values(c.sources) {
		if keep(s) {
			found = append(found, s)
		}
	}
	return found
}

func (r *Run) isDue(s *source, now time.Time) bool {
	switch {
	case s.queued, s.skipped, r.blocks(s.host), s.key.Kind == record.Submitted && s.State == record.Pending:
		return false
	case s.key.Kind == record.Local:
		return s.run == r && now.Sub(s.polledAt) >= localPoll-tick
	case s.loadedAt.IsZero(): // a crawl would hold the source's lock, and so delay loadNew
		return false
	}
	return !now.Before(r.crawlAt(s.key, s.Schedule)) && now.Sub(s.polledAt) >= retryStorage
}

// retryStorage is how soon a source is tried again after a storage error.
const retryStorage = 10 * time.Second

// dispatch refreshes the sources of one kind when they are due.
func (r *Run) dispatch(ctx context.Context, work *sync.WaitGroup, kind record.Kind, workers int, perSecond rate.Limit) {
	slots, pace := make(chan struct{}, workers), rate.NewLimiter(perSecond, 1000)
	failures := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		began := time.Now()
		due := r.sourcesWhere(func(s *source) bool { return s.key.Kind == kind && r.isDue(s, began) })
		// The pause grows with the time that the scan takes, so that 100,000 sources do not occupy a core.
		pause := max(tick, 100*time.Since(began))
		for s := range slices.Values(due) {
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				return
			}
			if pace.Wait(ctx) != nil {
				return
			}
			r.update(s, func(s *source) { s.queued = true })
			work.Go(func() {
				err := r.withSourceLock(ctx, s, func() error { return r.refresh(ctx, s, false) })
				failed := err != nil && ctx.Err() == nil && !errors.Is(err, errRemoved)
				if failed {
					failures.Do(func() {
						r.Log.Error("a crawl's result cannot be stored or indexed", zap.String("host", s.host), zap.Error(err))
					})
				}
				r.update(s, func(s *source) {
					s.queued = false
					if failed {
						s.polledAt = time.Now()
					}
				})
				<-slots
			})
		}
		timeutil.Sleep(ctx, pause-time.Since(began))
	}
}
