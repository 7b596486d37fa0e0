package catalog

import (
	"context"
	"errors"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// syncLocal adds and removes local sources to match the sites that this server publishes.
func (r *Run) syncLocal(ctx context.Context) error {
	var sites []LocalSite
	var listErr error
	if r.Local != nil {
		sites, listErr = r.Local(ctx)
	}
	wanted := map[record.Key]bool{}
	// If the listing has failed, a site that is missing from it may still exist. It stays,
	// unless it is from an earlier configuration and this one does not publish it.
	if listErr != nil {
		for _, s := range r.sourcesWhere(func(s *source) bool { return s.key.Kind == record.Local }) {
			if r.snapshot(s).run == r {
				wanted[s.key] = true
			} else if r.LocalHost != nil {
				if site, ok := r.LocalHost(ctx, s.host); ok {
					sites = append(sites, site)
				}
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var skipped []*source
	for _, site := range sites {
		key := record.NewKey(record.Local, site.Host)
		wanted[key] = true
		r.mu.Lock()
		s := r.ensureSource(key, site.Host)
		confirmed := s.run == r
		r.mu.Unlock()
		if !confirmed {
			target, ok := site.Target()
			r.update(s, func(s *source) { s.run, s.target, s.skipped, s.polledAt = r, target, !ok, time.Time{} })
			if !ok {
				skipped = append(skipped, s)
			}
		}
	}
	r.mu.Lock()
	if r.localListFailed = listErr != nil; listErr == nil || r.removedLocal == nil {
		r.removedLocal = map[record.Key]bool{}
	}
	r.mu.Unlock()
	err := errors.Join(r.forEachLocked(ctx, skipped, func(s *source) error {
		return r.indexRecord(ctx, s, &record.Record{Schedule: record.Schedule{State: record.Pending}})
	}), r.loadNew(ctx, record.Local))
	return errors.Join(listErr, err, r.removeUnwanted(ctx, record.Local, wanted, func(ctx context.Context, s *source) error {
		r.update(s, func(s *source) {
			if r.localListFailed {
				r.removedLocal[s.key] = true
			}
		})
		return r.remove(ctx, s)
	}))
}
