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
		s, isNewlySkipped := r.addLocal(site)
		wanted[s.key] = true
		if isNewlySkipped {
			skipped = append(skipped, s)
		}
	}
	r.mu.Lock()
	r.localListFailed = listErr != nil
	if listErr == nil || r.removedLocal == nil {
		r.removedLocal = map[record.Key]bool{}
	}
	r.mu.Unlock()
	// An empty record takes a skipped site's entries out of the index.
	skipErr := r.forEachLocked(ctx, skipped, func(s *source) error {
		return r.indexRecord(ctx, s, &record.Record{Schedule: record.Schedule{State: record.Pending}})
	})
	return errors.Join(listErr, skipErr, r.loadNew(ctx, record.Local), r.removeUnwanted(ctx, record.Local, wanted, r.removeLocal))
}

// addLocal returns the source of a site, and adds it if it is new. The first call in each run
// also sets the source's target, and reports whether the site must stay out of the registry.
func (r *Run) addLocal(site LocalSite) (s *source, isNewlySkipped bool) {
	key := record.NewKey(record.Local, site.Host)
	r.mu.Lock()
	s = r.ensureSource(key, site.Host)
	hasTarget := s.run == r
	r.mu.Unlock()
	if hasTarget {
		return s, false
	}
	target, ok := site.Target()
	r.update(s, func(s *source) {
		s.run, s.target, s.skipped = r, target, !ok
		s.polledAt = time.Time{} // This makes it due at once.
	})
	return s, !ok
}

// removeLocal removes a local source. While the sites cannot all be listed, a shared index keeps
// those that this server does not know, so the removal is noted. The source's lock must be held.
func (r *Run) removeLocal(ctx context.Context, s *source) error {
	r.mu.Lock()
	if r.localListFailed {
		r.removedLocal[s.key] = true
	}
	r.mu.Unlock()
	return r.remove(ctx, s)
}
