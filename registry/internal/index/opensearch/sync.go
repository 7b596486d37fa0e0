package opensearch

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	// writers is the number of writes that a server has under way in the background.
	writers = 2
	// A writer takes up to maxBatchSources at once, and writes whenever it has read maxBatchBytes of entries.
	maxBatchSources = 200
	maxBatchBytes   = 2 << 20
	// unknownDigest equals no digest, so a source that is pending with it is always read from the store.
	unknownDigest = "?"
)

// Replace implements index.Shared.
func (ix *Index) Replace(_ context.Context, source string, entries []index.Entry) error {
	digest := digestOf(entries)
	ix.remember(source, digest)
	ix.enqueue(source, digest)
	return nil
}

func (ix *Index) remember(source, digest string) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if digest == "" {
		delete(ix.digests, source)
	} else {
		ix.digests[source] = digest
	}
}

func (ix *Index) enqueue(source, digest string) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if other, waiting := ix.pending[source]; waiting && other != digest {
		digest = unknownDigest
	}
	ix.pending[source] = digest
	select {
	case ix.changed <- struct{}{}:
	default:
	}
}

// dequeue takes some pending sources. Their order is random, so two servers rarely write the same one at once.
func (ix *Index) dequeue() map[string]string {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	batch := map[string]string{}
	for source, digest := range ix.pending {
		// Without a live index, the server that builds one writes all sources.
		if len(batch) == maxBatchSources || ix.cached.live == "" {
			break
		}
		batch[source] = digest
		delete(ix.pending, source)
	}
	ix.writing += len(batch)
	return batch
}

// Sync implements index.Shared.
func (ix *Index) Sync(ctx context.Context, store index.Store) {
	var work sync.WaitGroup
	failures := &rate.Sometimes{Interval: time.Minute}
	for range writers {
		work.Go(func() { ix.writePending(ctx, store, failures) })
	}
	work.Go(func() { ix.compareRegularly(ctx, store) })
	work.Go(func() { ix.rebuildWhenNeeded(ctx, store) })
	work.Wait()
}

func (ix *Index) writePending(ctx context.Context, store index.Store, logFailure *rate.Sometimes) {
	for failures := 0; ctx.Err() == nil; {
		batch := ix.dequeue()
		if len(batch) == 0 {
			select {
			case <-ix.changed:
				web.Sleep(ctx, 20*time.Millisecond) // More sources may join the batch meanwhile.
			case <-time.After(ix.timing.watch):
			case <-ctx.Done():
			}
			continue
		}
		// The state is read after the sources were stored. An index that is not in it
		// yet will be built from a store that has them.
		s, err := ix.readState(ctx, store)
		if err == nil {
			err = ix.syncBatch(ctx, store, s.targets, batch)
		}
		ix.noteAccess(writing, err)
		if err != nil {
			for source := range batch {
				ix.enqueue(source, unknownDigest)
			}
		}
		ix.mu.Lock()
		ix.writing -= len(batch)
		ix.mu.Unlock()
		if err == nil {
			failures = 0
			continue
		}
		failures++
		if ctx.Err() == nil && !errors.Is(err, errOverlap) {
			logFailure.Do(func() {
				ix.log.Load().Error("sources cannot be written to OpenSearch, and will be tried again", zap.Error(err))
			})
		}
		web.Sleep(ctx, backoff(failures))
	}
}

// syncBatch writes the sources of a batch that are not up to date. batch maps each source to its digest.
func (ix *Index) syncBatch(ctx context.Context, store index.Store, targets []target, batch map[string]string) error {
	var contents []sourceContent
	var readErr error
	size := 0
	for source := range ix.outdatedSources(ctx, targets, batch) {
		entries, err := store.Entries(ctx, source)
		if errors.Is(err, index.ErrUnknownSource) {
			continue
		}
		if err != nil {
			// The other sources are still written.
			readErr = err
			continue
		}
		content := newSourceContent(source, entries)
		contents, size = append(contents, content), size+content.size
		if size >= maxBatchBytes {
			if err := ix.writeSkippingRejected(ctx, store, targets, contents); err != nil {
				return err
			}
			contents, size = nil, 0
		}
	}
	return errors.Join(readErr, ix.writeSkippingRejected(ctx, store, targets, contents))
}

// outdatedSources returns the sources of a batch that are not up to date in every index. If an
// index cannot be read, it returns them all, and the write that follows reports the error.
func (ix *Index) outdatedSources(ctx context.Context, targets []target, batch map[string]string) map[string]bool {
	var ids []string
	for source := range batch {
		ids = append(ids, sourceID(source))
	}
	outdated := map[string]bool{}
	for _, target := range targets {
		current, err := get[storedSource](ctx, ix.client, target.alias, sourceSummary, ids)
		for source, digest := range batch {
			if _, interrupted := ix.wasInterrupted(target.alias, source); err != nil || interrupted || !isUpToDate(current[sourceID(source)], digest) {
				outdated[source] = true
			}
		}
	}
	return outdated
}

// writeSkippingRejected keeps a source that OpenSearch refuses from holding up the others.
func (ix *Index) writeSkippingRejected(ctx context.Context, store index.Store, targets []target, contents []sourceContent) error {
	err := ix.writeAndVerify(ctx, store, targets, contents)
	if !errors.Is(err, errRejected) {
		return err
	}
	for _, c := range contents {
		if err := ix.writeAndVerify(ctx, store, targets, []sourceContent{c}); errors.Is(err, errRejected) {
			ix.log.Load().Error("a source is left out of the index", zap.String("record", c.source), zap.Error(err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// writeAndVerify writes contents, and then reads the store again. Another server may have stored
// and indexed later entries meanwhile, which this write has replaced. Such a source is written again.
func (ix *Index) writeAndVerify(ctx context.Context, store index.Store, targets []target, contents []sourceContent) error {
	const attempts = 5
	for range attempts {
		var errs []error
		for _, target := range targets {
			errs = append(errs, ix.write(ctx, target, contents))
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		var changed []sourceContent
		for _, c := range contents {
			switch entries, err := store.Entries(ctx, c.source); {
			case errors.Is(err, index.ErrUnknownSource):
			case err != nil:
				return err
			case digestOf(entries) != c.digest:
				changed = append(changed, newSourceContent(c.source, entries))
			default:
				ix.remember(c.source, c.digest)
			}
		}
		contents = changed
		if len(changed) == 0 {
			return nil
		}
	}
	return errOverlap
}
