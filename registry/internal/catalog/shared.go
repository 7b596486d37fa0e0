package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// Rebuild starts to rebuild the index in the background. Shared must not be nil.
func (r *Run) Rebuild(ctx context.Context) error { return r.Shared.Rebuild(ctx, storedEntries{r}) }

// flush returns once searches on every server see what has been stored for a source. An embedded
// index needs nothing, since its Replace takes effect at once.
func (r *Run) flush(ctx context.Context, key record.Key) error {
	if r.Shared == nil {
		return nil
	}
	return r.Shared.Flush(ctx, storedEntries{r}, key.String())
}

// storedEntries implements index.Store with the records in the storage and one run's configuration.
type storedEntries struct{ *Run }

// Owner stores an owner if there is none, unless this run has seen one. The storage is then down
// or lost, and a new owner would disown the index.
func (r storedEntries) Owner(ctx context.Context) (string, error) {
	if r.hasSeenOwner.Load() {
		return r.Store.RequireOwner(ctx)
	}
	owner, err := r.Store.Owner(ctx)
	if err == nil {
		r.hasSeenOwner.Store(true)
	}
	return owner, err
}

func (r storedEntries) LockRebuild(ctx context.Context, alias string) (unlock func(), err error) {
	return r.Store.LockIndex(ctx, alias)
}

func (r storedEntries) Sources(ctx context.Context) (names []string, err error) {
	// A local site that has not been read yet would be missing from the new index.
	limited, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	r.scheduler.Drain(limited, &r.firstPolls)
	var keys []record.Key
	if r.Submit {
		if keys, err = r.Store.Keys(ctx, record.Submitted); err != nil {
			return nil, fmt.Errorf("listing the submissions: %w", err)
		}
	}
	for _, s := range r.allSources() {
		keys = append(keys, s.key)
	}
	for _, key := range keys {
		names = append(names, key.String())
	}
	return names, ctx.Err()
}

func (r storedEntries) Excludes(name string) bool {
	key, valid := record.ParseKey(name)
	if key.Kind == record.Submitted { // Another server may just have stored it.
		return !valid || !r.Submit
	}
	return !valid || !r.stateOf(key).wanted
}

func (r storedEntries) Entries(ctx context.Context, name string) ([]index.Entry, error) {
	key, _ := record.ParseKey(name)
	known := r.stateOf(key)
	switch {
	case r.Excludes(name), known.hidden && (!known.polledAt.IsZero() || !r.isCrawled(known)):
		return nil, nil
	case known.hidden:
		return nil, index.ErrUnknownSource
	case known.unsaved != nil:
		return r.withTools(ctx, key, known, known.unsaved.Record)
	}

	rec, err := r.Store.Load(ctx, key)
	switch {
	case errors.Is(err, record.ErrNewer):
		return nil, index.ErrUnknownSource
	case errors.Is(err, record.ErrUnreadable):
		return nil, nil
	case errors.Is(err, fs.ErrNotExist) && known.wanted && known.State != record.Pending && !r.isDeleted(ctx, key):
		return nil, fmt.Errorf("the record %s is missing from the storage", key)
	case errors.Is(err, fs.ErrNotExist):
		// A storage that is not mounted reports every record as missing. That must not remove any entries.
		_, err = r.Store.RequireOwner(ctx)
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("loading the record %s from the storage: %w", key, err)
	}
	return r.withTools(ctx, key, known, rec)
}

func (r storedEntries) withTools(ctx context.Context, key record.Key, known sourceState, rec *record.Record) ([]index.Entry, error) {
	t := targetFor(key, known, rec)
	tools, err := r.inspectionsOf(ctx, key, known, rec)
	if t == nil || err != nil {
		return nil, err
	}
	return r.entriesOf(t, rec, tools), nil
}
