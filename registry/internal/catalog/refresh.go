package catalog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/schedule"
)

const (
	// maxCrawl limits the total time of one source's fetches.
	maxCrawl = 5 * time.Minute
	// localPoll is how often a local site is asked whether its manifest has changed.
	localPoll = 2 * time.Second
)

// workClass names a lane. Each kind of source has one for its crawls, one for the crawls of those
// that are failing, and one for inspections.
type workClass struct {
	kind                    record.Kind
	isFailing, isInspection bool
}

// laneFor needs c.mu to be held.
func (c *Catalog) laneFor(class workClass) *schedule.Lane {
	if c.crawling[class] == nil {
		c.crawling[class] = &schedule.Lane{Width: 64, Limit: 512}
	}
	return c.crawling[class]
}

// scheduleCrawl makes a source's next crawl due.
func (r *Run) scheduleCrawl(s *source) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch class := (workClass{kind: s.key.Kind, isFailing: s.State == record.Failing}); {
	case !r.isCrawled(s.sourceState), s.target.partOf != nil:
	case s.isLocal(): // Together they are asked up to 1,000 times a second.
		r.scheduler.After(max(localPoll, time.Duration(r.localSites.Load())*time.Millisecond), &s.crawlJob, schedule.Place{Lane: &r.polls})
	default:
		r.scheduler.After(time.Until(s.DueAt(s.key, r.intervalOf(s.target))), &s.crawlJob, schedule.Place{Lane: r.laneFor(class), Host: s.target.URL.Host})
	}
}

// intervalOf returns how often a source that works is crawled.
func (r *Run) intervalOf(t *target) time.Duration {
	if t.mirror != nil {
		return min(r.Recrawl, mirrorPoll)
	}
	return r.Recrawl
}

// refreshIfDue is the work of a source's crawlJob.
func (r *Run) refreshIfDue(ctx context.Context, s *source) error {
	if s.isLocal() {
		r.poll(ctx, s)
		return nil
	}
	// The lock only keeps servers from doing the same crawl, so that goes on without it.
	if unlock, err := r.Store.Lock(ctx, s.key); err == nil {
		defer unlock()
	}
	return r.refresh(ctx, s, false)
}

// poll asks a local site whether it has changed, and only then uses the storage.
func (r *Run) poll(ctx context.Context, s *source) {
	known := r.snapshot(s)
	hide := func() {
		r.update(s, func() { s.hidden = true })
		if r.withdraw(ctx, s) != nil {
			r.syncSoon(s)
		}
	}
	if !r.isCrawled(known) {
		hide()
		return
	}
	defer r.scheduleCrawl(s)
	if !known.polledAt.IsZero() {
		quick, documents := known.target.Target, []record.Document{}
		quick.SkipNestedIfUnchanged = true
		if known.root != nil {
			documents = append(documents, *known.root)
		}
		result := r.crawler.Crawl(ctx, quick, documents)
		isAbsent := result.State == record.Absent
		if isAbsent && !known.hidden {
			hide() // The site may have turned private, so its entries go whatever the storage does.
		}
		isSame := result.State == known.State && isAbsent == known.hidden && (result.Unchanged || result.State != record.Indexed)
		if isSame && time.Since(known.CrawledAt) < r.Recrawl {
			r.update(s, func() { s.polledAt = time.Now() })
			return
		}
	}
	_ = r.refresh(ctx, s, true) // The next poll or the syncJob tries again.
}

// refresh crawls a source, and stores and indexes the result. Unless force is set, it only
// indexes the record if another server has just done so.
func (r *Run) refresh(ctx context.Context, s *source, force bool) error {
	if s.key.Kind == record.Mirrored {
		s.reading.Lock()
		defer s.reading.Unlock()
	}
	known := r.snapshot(s)
	if !r.isCrawled(known) {
		return nil
	}
	last, err := r.draftOf(ctx, s.key, known)
	isDue := force || !time.Now().Before(last.DueAt(s.key, r.intervalOf(known.target)))
	if !isDue || s.isSubmission() && last.State == record.Pending {
		r.syncSoon(s)
		return nil
	}
	next := &draft{r.crawlSource(ctx, s, known.target, last.Record), last.basis, last.isBlind}
	switch {
	case ctx.Err() != nil: // A cancelled crawl is not a failure of the source.
		return ctx.Err()
	case err != nil && next.State == record.Failing: // The entries that it should keep are not known.
		return fmt.Errorf("loading the record %s from the storage: %w", s.key, err)
	}
	// Only the operator's own sources are logged, and a local site need not have a manifest.
	isWatched := !s.isSubmission() && (!s.isLocal() || len(last.Documents)+len(next.Documents) > 0)
	if errs := next.AllFindings().Only(manifest.Error); isWatched && len(errs) > 0 && len(errs) != len(last.AllFindings().Only(manifest.Error)) {
		r.Log.Warn("a source is not indexed in full", zap.String("source", next.URL), zap.String("state", string(next.State)),
			zap.String("code", string(errs[0].Code)), zap.Stringer("finding", errs[0]), zap.Int("errors", len(errs)))
	}
	err = s.whileStoring(ctx, func() error {
		if reason := r.reserve(s, &s.usage, s.usageOf(next.Record)); reason != "" {
			next.Documents, next.FirstSeen, next.Findings = last.Documents, last.FirstSeen, refused("its earlier entries stay, because "+reason, askOperator)
		}
		r.update(s, func() {
			if s.unsaved = next; s.isLocal() && s.target == known.target {
				s.hidden, s.polledAt = next.State == record.Absent, time.Now()
			}
		})
		rec, err := r.latest(ctx, s)
		return cmp.Or(r.index(ctx, s, rec), err)
	})
	if err != nil {
		r.syncSoon(s) // The result is kept, so only storing it is tried again.
	}
	if force {
		return err
	}
	return nil
}

// draftOf returns a source's latest record, as the basis for the next. If there is an error, the
// draft is empty and blind.
func (r *Run) draftOf(ctx context.Context, key record.Key, known sourceState) (draft, error) {
	if known.unsaved != nil {
		return *known.unsaved, nil
	}
	rec, err := r.load(ctx, key, known.target)
	if err == nil {
		return draft{Record: rec, basis: rec.CrawledAt}, nil
	}
	if isBlank(err) && cmp.Or(known.State, record.Pending) == record.Pending {
		if rec, err = r.inherit(ctx, known.target); err == nil {
			return draft{Record: rec}, nil
		}
	}
	return draft{Record: &record.Record{Schedule: record.Schedule{State: record.Pending}}, isBlind: true}, err
}

func (r *Run) crawlSource(ctx context.Context, s *source, t *target, last *record.Record) *record.Record {
	if t.mirror != nil {
		return r.crawlMirror(ctx, s, t, last)
	}
	return r.crawl(ctx, s.key.Kind, t.Target, last)
}

// crawl returns the record that follows last.
func (r *Run) crawl(ctx context.Context, kind record.Kind, t crawl.Target, last *record.Record) *record.Record {
	limited, cancel := context.WithTimeout(ctx, maxCrawl)
	defer cancel()
	t.FailingSince = last.FailingSince
	result := r.crawler.Crawl(limited, t, last.Documents)
	if ctx.Err() == nil {
		r.OnCrawl(kind, result.State)
	}
	return result.Record(t, last)
}
