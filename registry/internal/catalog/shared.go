package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// SharedIndex returns nil if the index is embedded.
func (c *Catalog) SharedIndex() index.Shared { return c.shared }

// Rebuild starts to rebuild the index in the background. SharedIndex must not be nil.
func (r *Run) Rebuild(ctx context.Context) error { return r.shared.Rebuild(ctx, sharedRecord{r}) }

// flush returns once searches on every server see what has been stored for some sources.
// An embedded index needs nothing, since its Replace takes effect at once.
func (r *Run) flush(ctx context.Context, sources ...*source) error {
	if r.shared == nil {
		return nil
	}
	for _, s := range sources {
		if err := r.shared.Flush(ctx, sharedRecord{r}, s.key.String()); err != nil {
			return err
		}
	}
	return nil
}

// sharedRecord gives a shared index the stored entries, filtered by one run's configuration.
type sharedRecord struct{ run *Run }

// Owner implements index.Record.
func (sr sharedRecord) Owner(ctx context.Context) (string, error) {
	r := sr.run
	if r.hasSeenOwner.Load() {
		return r.Store.RequireOwner(ctx)
	}
	owner, err := r.Store.Owner(ctx)
	if err == nil {
		r.hasSeenOwner.Store(true)
	}
	return owner, err
}

// Lock implements index.Record.
func (sr sharedRecord) Lock(ctx context.Context) (unlock func(), err error) {
	return sr.run.Store.LockIndex(ctx, sr.run.shared.Status().Alias)
}

// Sources implements index.Record.
func (sr sharedRecord) Sources(ctx context.Context) (names []string, err error) {
	r := sr.run
	// A local site that has not been read yet would be missing from the new index.
	r.awaitLocal(ctx, 5*time.Minute)
	var keys []record.Key
	if r.Submit {
		if keys, err = r.Store.Keys(ctx, record.Submitted); err != nil {
			return nil, fmt.Errorf("listing the submissions: %w", err)
		}
	}
	for _, key := range keys {
		names = append(names, key.String())
	}
	for _, s := range r.sourcesWhere(func(*source) bool { return true }) {
		names = append(names, s.key.String())
	}
	return names, ctx.Err()
}

// Excludes implements index.Record.
func (sr sharedRecord) Excludes(name string) bool {
	key, valid := record.ParseKey(name)
	r := sr.run
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !valid:
		return true
	case key.Kind == record.Submitted:
		return !r.Submit
	case r.sources[key] != nil:
		return false
	}
	return key.Kind == record.Listed || !r.localListFailed || r.removedLocal[key]
}

// Entries implements index.Record.
func (sr sharedRecord) Entries(ctx context.Context, name string) ([]index.Entry, error) {
	if sr.Excludes(name) {
		return nil, nil
	}
	key, _ := record.ParseKey(name)
	r := sr.run
	var known source
	r.mu.Lock()
	if s := r.sources[key]; s != nil {
		known = *s
	}
	r.mu.Unlock()
	switch {
	case known.skipped, key.Kind == record.Local && known.State == record.Absent:
		return nil, nil
	case key.Kind == record.Local && known.loadedAt.IsZero():
		// The site may have been put behind authentication since its record was stored.
		return nil, index.ErrUnknownSource
	}

	rec, err := r.Store.Load(ctx, key)
	switch {
	case errors.Is(err, record.ErrNewer):
		return nil, index.ErrUnknownSource
	case errors.Is(err, record.ErrUnreadable):
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		// A storage that is not mounted reports every record as missing. That must not remove any entries.
		_, err = r.Store.RequireOwner(ctx)
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("loading the source's record from the storage: %w", err)
	}
	if known.host == "" { // another server has just stored this submission
		u, err := crawl.ParseTarget(rec.URL)
		if err != nil {
			return nil, nil //nolint:nilerr // a damaged record has no entries
		}
		known.host = submittedTarget(u).Host()
	}
	return r.entriesOf(known.host, rec), nil
}
