package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const (
	// maxCrawl limits the total time of one source's fetches.
	maxCrawl = 5 * time.Minute
	// maxRetryAfter is the longest time for which a source can ask to be left alone.
	maxRetryAfter = 24 * time.Hour
)

// refresh crawls a source. If another server has just done so and force is not set, it
// indexes that server's record instead. The source's lock must be held.
func (r *Run) refresh(ctx context.Context, s *source, force bool) error {
	interruptible, cancel := context.WithCancel(ctx)
	defer cancel()
	r.update(s, func(s *source) {
		s.interrupt = cancel
		if s.pendingRemovals > 0 {
			cancel()
		}
	})
	defer r.update(s, func(s *source) { s.interrupt = nil })
	refresh := r.refreshRemote
	if s.key.Kind == record.Local {
		refresh = r.refreshLocal
	}
	err := refresh(interruptible, s, force)
	if err != nil && interruptible.Err() != nil && ctx.Err() == nil {
		return errRemoved
	}
	return err
}

func (r *Run) refreshRemote(ctx context.Context, s *source, force bool) error {
	unlock, err := r.Store.Lock(ctx, s.key)
	if err != nil {
		return fmt.Errorf("locking the source's record in the storage: %w", err)
	}
	defer unlock()
	last, err := r.load(ctx, s.key)
	switch {
	case err != nil:
		return fmt.Errorf("loading the source's record from the storage: %w", err)
	case last.State == record.Pending && s.key.Kind == record.Submitted:
		// The record is missing. Either another server has deleted it, or the storage is down.
		if r.Store.Announcement(ctx) == "" {
			return fmt.Errorf("the submission of %s is missing from the storage", s.host)
		}
		return r.remove(ctx, s)
	case !force && time.Now().Before(r.crawlAt(s.key, last.Schedule)):
		return r.indexRecord(ctx, s, last)
	}
	target := r.snapshot(s).target
	return r.storeAndIndex(ctx, s, last, nextRecord(last, target, r.crawl(ctx, s.key.Kind, target, last.Documents)))
}

// refreshLocal reads a local site. It uses the storage only if the site has changed.
func (r *Run) refreshLocal(ctx context.Context, s *source, force bool) error {
	known := r.snapshot(s)
	if known.skipped {
		return nil
	}
	defer r.update(s, func(s *source) { s.polledAt = time.Now() })
	if !force && known.State != record.Pending && time.Since(known.CrawledAt) < r.Recrawl && known.blockKey == r.blockKey() {
		quick, documents := known.target, []record.Document{}
		quick.SkipNestedIfUnchanged = true
		if known.root != nil {
			documents = append(documents, *known.root)
		}
		if result := r.crawler.Crawl(ctx, quick, documents); result.State == known.State && (result.Unchanged || result.State != record.Indexed) {
			return nil
		}
	}
	last, err := r.load(ctx, s.key)
	if err != nil {
		last = &record.Record{Schedule: record.Schedule{State: record.Pending}}
		err = fmt.Errorf("loading the source's record from the storage: %w", err)
	}
	result := r.crawl(ctx, record.Local, known.target, last.Documents)
	rec := nextRecord(last, known.target, result)
	if result.State == record.Absent && ctx.Err() == nil {
		// The site may have turned private, so its entries go whatever the storage does.
		err = errors.Join(err, r.indexRecord(ctx, s, rec))
	}
	if err != nil {
		return err
	}
	if result.State != record.Indexed && last.State == record.Pending && ctx.Err() == nil { // nothing is worth storing
		return r.indexRecord(ctx, s, rec)
	}
	return r.storeAndIndex(ctx, s, last, rec)
}

func (r *Run) crawl(ctx context.Context, kind record.Kind, target crawl.Target, last []record.Document) crawl.Result {
	limited, cancel := context.WithTimeout(ctx, maxCrawl)
	defer cancel()
	result := r.crawler.Crawl(limited, target, last)
	if ctx.Err() == nil {
		r.OnCrawl(kind, result.State)
	}
	return result
}

// nextRecord returns the record that results from a crawl.
func nextRecord(last *record.Record, target crawl.Target, result crawl.Result) *record.Record {
	now := time.Now().UTC()
	rec := &record.Record{
		URL: target.URL.String(), Findings: result.Findings,
		Schedule: record.Schedule{State: result.State, CrawledAt: now, IndexedAt: last.IndexedAt},
	}
	if result.RetryAfter > 0 {
		rec.NotBefore = now.Add(min(result.RetryAfter, maxRetryAfter))
	}
	if result.State != record.Indexed {
		// The time is counted from the first failure. The last success may be long ago, after a long recrawl interval or downtime.
		rec.FailingSince = cmp.Or(last.FailingSince, now)
	}
	switch result.State {
	case record.Indexed:
		rec.Documents, rec.IndexedAt = result.Documents, now
	case record.Failing:
		rec.Failures = last.Failures + 1
		if now.Sub(rec.FailingSince) < record.KeepFailing {
			rec.Documents = last.Documents
		}
	}
	rec.FirstSeen = map[string]time.Time{}
	for _, e := range rec.Entries() {
		rec.FirstSeen[e.Identifier] = cmp.Or(last.FirstSeen[e.Identifier], now.Truncate(time.Millisecond))
	}
	return rec
}

// storeAndIndex stores a record, and then indexes it. It deletes a submission that has
// had no manifest for record.KeepFailing.
func (r *Run) storeAndIndex(ctx context.Context, s *source, last, rec *record.Record) error {
	if err := ctx.Err(); err != nil { // a cancelled crawl is not a failure of the source
		return err
	}
	if s.key.Kind == record.Submitted && rec.State != record.Indexed && time.Since(rec.FailingSince) >= record.KeepFailing {
		return r.forget(ctx, s)
	}
	if !last.ReadOnly {
		if err := r.Store.Save(ctx, s.key, rec); err != nil {
			return fmt.Errorf("saving the source's record to the storage: %w", err)
		}
	}
	if errs := rec.AllFindings().Only(manifest.Error); s.key.Kind != record.Submitted && len(errs) > 0 && len(errs) != len(last.AllFindings().Only(manifest.Error)) {
		r.Log.Warn("a source is not indexed in full", zap.String("source", rec.URL), zap.String("state", string(rec.State)),
			zap.String("code", string(errs[0].Code)), zap.Stringer("finding", errs[0]), zap.Int("errors", len(errs)))
	}
	return r.indexRecord(context.WithoutCancel(ctx), s, rec)
}

// forget deletes a source's record and its entries. The source's lock must be held.
func (r *Run) forget(ctx context.Context, s *source) error {
	if err := r.Store.Delete(ctx, s.key); err != nil {
		return fmt.Errorf("deleting the source's record from the storage: %w", err)
	}
	return r.remove(ctx, s)
}
