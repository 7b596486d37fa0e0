package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/schedule"
)

// list says which sources of one kind exist. Each configuration has its own, which only one
// goroutine uses at a time.
type list interface {
	// read returns what has changed since the last call. A listing counts even if there is an error.
	read(context.Context) (listing, error)
}

const listCount = 4

var newLists = [listCount]func(*Run) list{newListedList, newLocalList, newSubmittedList, newMirroredList}

// listing is the answer of a list. The zero value means that nothing has changed.
type listing struct {
	// targets holds sources that exist. A nil target is to be taken from the source's record.
	targets map[record.Key]*target
	// all, if set, is the kind of which targets has every source.
	all record.Kind
	// changed holds the sources whose records are to be loaded again, if they exist.
	changed []record.Key
	// isFinal is set if the list cannot change under this configuration.
	isFinal bool
}

type watchedList struct {
	list
	lastErr string // An error that repeats is logged only once.
}

// readList applies the changes of one list, and schedules its next read.
func (a *activeRun) readList(ctx context.Context, i int) error {
	began, l := time.Now(), &a.lists[i]
	found, err := l.read(ctx)
	if ctx.Err() != nil { // The answer may lack sources, so the next read starts afresh.
		l.list = newLists[i](a.Run)
		return ctx.Err()
	}
	if err != nil && err.Error() != l.lastErr {
		a.Log.Error("the list of sources cannot be brought up to date", zap.Error(err))
	}
	l.lastErr = fmt.Sprint(err)
	for _, s := range a.apply(found) {
		if a.withdraw(ctx, s) != nil {
			a.syncSoon(s)
		}
	}
	if found.isFinal {
		return nil
	}
	// The pause grows with the time that the work takes, so that long lists do not occupy a core.
	a.scheduler.After(min(max(time.Second, 20*time.Since(began)), time.Minute), &a.listJobs[i], schedule.Place{Lane: &a.listing})
	return nil
}

// apply schedules the work that a listing calls for, and returns the sources that are gone.
func (a *activeRun) apply(found listing) (gone []*source) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.active.Load() != a {
		return nil
	}
	for key, t := range found.targets {
		before := a.sources[key]
		isNew := before == nil || !before.wanted
		hasNewTarget := isNew || before.target != t
		hasMoved := !isNew && t != nil && t.partOf != nil && t.partOf.authority != before.target.partOf.authority
		if s := a.want(key, t); s.isLocal() && hasNewTarget {
			a.scheduler.Restart(&s.crawlJob, schedule.Place{Lane: &a.firstPolls})
			if len(s.inspected) > 0 {
				a.syncSoon(s) // That makes its inspections due.
			}
		} else if isNew || hasMoved {
			a.syncSoon(s)
		}
	}
	for _, key := range found.changed {
		if s := a.sources[key]; s != nil {
			a.syncSoon(s)
		}
	}
	if found.all == "" {
		return nil
	}
	for key, s := range a.sources {
		if _, exists := found.targets[key]; !exists && key.Kind == found.all {
			s.wanted = false
			gone = append(gone, s)
		}
	}
	return gone
}

// deleteUnusedRecords deletes the records that no configuration has crawled for a long time. It
// runs after each start, and then daily.
func (r *Run) deleteUnusedRecords(ctx context.Context) error {
	r.scheduler.After(24*time.Hour, &r.cleanupJob, schedule.Place{Lane: &r.polls})
	var errs []error
	for _, kind := range []record.Kind{record.Listed, record.Local, record.Mirrored} {
		keys, err := r.Store.Keys(ctx, kind)
		errs = append(errs, err)
		for _, key := range keys {
			if r.stateOf(key).wanted {
				continue
			}
			if rec, err := r.Store.Load(ctx, key); err == nil && time.Since(rec.CrawledAt) > 2*max(record.KeepFailing, r.Recrawl) {
				errs = append(errs, r.Store.Delete(ctx, key))
			}
		}
	}
	return errors.Join(errs...)
}
