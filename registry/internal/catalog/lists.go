package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/timeutil"
)

// sourceLists keeps the set of sources up to date with the configuration, the crawl files,
// the local sites and the submissions that other servers have stored. Only one goroutine uses it.
type sourceLists struct {
	*Run
	files []listFile
	// announcement is the last value of Store.Announcement whose changes have been applied.
	announcement string
}

// loadAll loads the sources of a configuration that has just become active.
func (l *sourceLists) loadAll(ctx context.Context) error {
	l.files, l.announcement = nil, l.Store.Announcement(ctx)
	for _, path := range l.Files {
		l.files = append(l.files, listFile{path: path})
	}
	l.readFiles(ctx)
	if err := errors.Join(l.syncListed(ctx), l.syncSubmitted(ctx)); err != nil {
		return err
	}
	if err := l.syncLocal(ctx); err != nil && ctx.Err() == nil {
		l.Log.Error("the local sites cannot all be listed", zap.Error(err))
	}
	return ctx.Err()
}

// pollChanges applies the changes that need no reload, until ctx ends.
func (l *sourceLists) pollChanges(ctx context.Context) {
	var lastErr string // An error that repeats is logged only once.
	var listedErr error
	for pause := time.Second; timeutil.Sleep(ctx, pause); {
		began := time.Now()
		var errs []error
		if l.readFiles(ctx) || listedErr != nil {
			listedErr = l.syncListed(ctx)
			errs = append(errs, listedErr)
		}
		errs = append(errs, l.syncAnnounced(ctx), l.syncLocal(ctx))
		// The pause grows with the time that the work takes, so that long lists do not occupy a core.
		pause = min(max(time.Second, 20*time.Since(began)), time.Minute)
		l.deleteUnusedRecords(ctx)
		if err := errors.Join(errs...); fmt.Sprint(err) != lastErr && ctx.Err() == nil {
			lastErr = fmt.Sprint(err)
			if err != nil {
				l.Log.Error("the list of sources cannot be brought up to date", zap.Error(err))
			}
		}
	}
}

// syncAnnounced applies the changes in the storage, if a server has announced any.
func (l *sourceLists) syncAnnounced(ctx context.Context) error {
	announcement := l.Store.Announcement(ctx)
	if announcement == "" || announcement == l.announcement {
		return nil
	}
	if err := errors.Join(l.syncSubmitted(ctx), l.reindexModified(ctx)); err != nil {
		return err
	}
	l.announcement = announcement
	return nil
}

// readFiles reads the crawl files again, and reports whether any has changed.
func (l *sourceLists) readFiles(ctx context.Context) (changed bool) {
	for i := range l.files {
		fileChanged, err := l.files[i].read(ctx)
		changed = changed || fileChanged
		if err != nil {
			l.Log.Error("a crawl_file is broken; its last good copy stays in service", zap.Error(err))
		}
	}
	return changed
}

// forEachLocked calls work for several sources at a time, each with its lock held. It skips those that have been removed.
func (r *Run) forEachLocked(ctx context.Context, sources []*source, work func(*source) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, s := range sources {
		group.Go(func() error {
			if err := r.withSourceLock(ctx, s, func() error { return work(s) }); !errors.Is(err, errRemoved) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// interruptEach is like forEachLocked, but first cancels any crawl of the sources. It is
// for work that removes a source, which should not wait for a slow crawl.
func (r *Run) interruptEach(ctx context.Context, sources []*source, work func(*source) error) error {
	for _, s := range sources {
		r.update(s, func(s *source) {
			s.pendingRemovals++
			if s.interrupt != nil {
				s.interrupt()
			}
		})
	}
	err := r.forEachLocked(ctx, sources, work)
	for _, s := range sources {
		r.update(s, func(s *source) { s.pendingRemovals-- })
	}
	return err
}

// removeUnwanted removes the sources of a kind that are not wanted.
func (r *Run) removeUnwanted(ctx context.Context, kind record.Kind, wanted map[record.Key]bool, remove func(context.Context, *source) error) error {
	unwanted := r.sourcesWhere(func(s *source) bool {
		// A submission that is under way is not stored yet.
		return s.key.Kind == kind && !wanted[s.key] && (kind != record.Submitted || s.State != record.Pending)
	})
	return r.interruptEach(ctx, unwanted, func(s *source) error { return remove(ctx, s) })
}

// reindex loads a source's record and indexes it. The source's lock must be held.
func (r *Run) reindex(ctx context.Context, s *source) error {
	rec, err := r.load(ctx, s.key)
	if err != nil {
		return err
	}
	return r.indexRecord(ctx, s, rec)
}

// loadNew indexes the stored records of one kind of source, where that is needed: for
// listed sources that have not been loaded yet, and for sources that were indexed before
// the block option changed.
func (r *Run) loadNew(ctx context.Context, kind record.Kind) error {
	block := r.blockKey()
	outdated := r.sourcesWhere(func(s *source) bool {
		if s.loadedAt.IsZero() {
			return s.key.Kind == kind && kind == record.Listed
		}
		return s.key.Kind == kind && s.blockKey != block && !s.skipped
	})
	return r.forEachLocked(ctx, outdated, func(s *source) error { return r.reindex(ctx, s) })
}

// syncListed adds and removes listed sources to match crawl and crawl_file.
func (l *sourceLists) syncListed(ctx context.Context) error {
	targets := slices.Clone(l.Crawls)
	for _, file := range l.files {
		targets = append(targets, file.targets...)
	}
	wanted := map[record.Key]bool{}
	for _, target := range targets {
		key := keyOf(record.Listed, target)
		wanted[key] = true
		l.mu.Lock()
		l.ensureSource(key, target.Host()).target = target
		l.mu.Unlock()
	}
	return errors.Join(l.removeUnwanted(ctx, record.Listed, wanted, l.remove), l.loadNew(ctx, record.Listed))
}

// syncSubmitted adds and removes submitted sources to match the storage.
func (l *sourceLists) syncSubmitted(ctx context.Context) error {
	if !l.Submit {
		return l.removeUnwanted(ctx, record.Submitted, nil, l.remove)
	}
	keys, err := l.Store.Keys(ctx, record.Submitted)
	if err != nil {
		return fmt.Errorf("listing the submissions: %w", err)
	}
	stored := map[record.Key]bool{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, key := range keys {
		stored[key] = true
		if !l.hasSource(key) {
			group.Go(func() error { return l.loadSubmission(groupCtx, key) })
		}
	}
	return errors.Join(group.Wait(), l.loadNew(ctx, record.Submitted), l.removeUnwanted(ctx, record.Submitted, stored, l.removeIfDeleted))
}

// removeIfDeleted removes a submission that was missing from a listing of the storage, unless
// its record has been stored since. The source's lock must be held.
func (r *Run) removeIfDeleted(ctx context.Context, s *source) error {
	rec, err := r.load(ctx, s.key)
	if err != nil || rec.State != record.Pending {
		return err
	}
	// Every submission is announced, so a storage without an announcement is down or not mounted.
	if r.Store.Announcement(ctx) == "" {
		return nil
	}
	return r.remove(ctx, s)
}

// loadSubmission indexes a stored submission.
func (r *Run) loadSubmission(ctx context.Context, key record.Key) error {
	rec, err := r.load(ctx, key)
	if err != nil {
		return err
	}
	u, parseErr := crawl.ParseTarget(rec.URL)
	if parseErr != nil { // the record is damaged, or has gone since the listing
		return nil //nolint:nilerr // load has logged it
	}
	target := submittedTarget(u)
	r.mu.Lock()
	s := r.ensureSource(key, target.Host())
	r.mu.Unlock()
	return r.forEachLocked(ctx, []*source{s}, func(s *source) error {
		if !r.snapshot(s).loadedAt.IsZero() { // a new submission has loaded it meanwhile
			return nil
		}
		r.update(s, func(s *source) { s.target = target })
		return r.indexRecord(ctx, s, rec)
	})
}

// reindexModified indexes the records that other servers have stored since this one loaded
// them.
func (r *Run) reindexModified(ctx context.Context) error {
	const clockSkew = 5 * time.Second
	var modified []*source
	// A source whose lock is held is skipped, so that this does not wait for its crawl.
	idle := r.sourcesWhere(func(s *source) bool { return s.key.Kind != record.Local && !s.loadedAt.IsZero() && len(s.lock) == 0 })
	for _, s := range idle {
		if r.Store.Modified(ctx, s.key).After(r.snapshot(s).loadedAt.Add(-clockSkew)) {
			modified = append(modified, s)
		}
	}
	return r.forEachLocked(ctx, modified, func(s *source) error {
		rec, err := r.load(ctx, s.key)
		// The servers' clocks may differ, so an earlier time does not mean an older record.
		if err != nil || rec.State == record.Pending || rec.CrawledAt.Equal(r.snapshot(s).CrawledAt) {
			return err
		}
		return r.indexRecord(ctx, s, rec)
	})
}
