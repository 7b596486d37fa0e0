package catalog

import (
	"context"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// deleteUnusedRecords deletes the records that no configuration has crawled for a long time.
// It does so an hour after the start and then once a day, and otherwise returns at once.
func (r *Run) deleteUnusedRecords(ctx context.Context) {
	if r.nextCleanup.IsZero() {
		r.nextCleanup = time.Now().Add(time.Hour)
	}
	if time.Now().Before(r.nextCleanup) {
		return
	}
	r.nextCleanup = time.Now().Add(24 * time.Hour)
	for _, kind := range []record.Kind{record.Listed, record.Local} {
		keys, _ := r.Store.Keys(ctx, kind) // after an error, the next day's run tries again
		for _, key := range keys {
			if r.hasSource(key) {
				continue
			}
			if rec, err := r.Store.Load(ctx, key); err == nil && time.Since(rec.CrawledAt) > 2*max(record.KeepFailing, r.Recrawl) {
				_ = r.Store.Delete(ctx, key)
			}
		}
	}
}
