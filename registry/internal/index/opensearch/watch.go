package opensearch

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// cachedState is what this server last read from the cluster.
type cachedState struct {
	state
	entries int
	// incompleteSince is set while the live index lacks a shard.
	incompleteSince time.Time
	err             error
}

// Watch implements index.Shared.
func (ix *Index) Watch(ctx context.Context, store index.Store, log *zap.Logger) {
	ix.log.Store(log)
	var countAt time.Time
	for ; ctx.Err() == nil; web.Sleep(ctx, ix.timing.watch) {
		last := ix.lastState()
		err := ix.updateState(ctx, store)
		if ctx.Err() != nil {
			return
		}
		ix.markStateRead()
		if began := time.Now(); err == nil && ix.lastState().live != "" && (began.After(countAt) || last.err != nil) {
			err = ix.updateCount(ctx)
			// Counting a huge index must not keep the cluster busy.
			countAt = began.Add(min(20*time.Since(began), time.Minute))
		}
		ix.noteAccess(watching, err)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && last.err == nil:
			log.Error("the index in OpenSearch cannot be used", zap.Error(err))
		case err == nil && last.err != nil:
			log.Info("the index in OpenSearch can be used again")
		}
		ix.mu.Lock()
		ix.cached.err = err
		ix.mu.Unlock()
	}
}

// updateState reads the state and caches it. If it cannot be read, the cached state stays, because
// searches still work while the cluster elects a new manager or the storage is down.
func (ix *Index) updateState(ctx context.Context, store index.Store) error {
	ix.updateMu.Lock()
	defer ix.updateMu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	s, err := ix.readState(ctx, store)
	_, unusable := errors.AsType[unusableError](err)

	ix.mu.Lock()
	defer ix.mu.Unlock()
	if err != nil && !unusable {
		// The time in which the whole cluster is down does not count towards a shard being lost.
		ix.cached.incompleteSince = time.Time{}
		return err
	}
	if old := ix.cached.live; s.live != old {
		ix.cached.incompleteSince = time.Time{}
		maps.DeleteFunc(ix.interrupted, func(key targetSource, _ []string) bool { return key.target == writeAlias(old) })
	}
	ix.cached.state = s
	if s.live == "" {
		ix.cached.entries = 0
	}
	return err
}

func (ix *Index) updateCount(ctx context.Context) error {
	entries, err := ix.count(ctx, ix.alias)
	ix.mu.Lock()
	defer ix.mu.Unlock()
	switch {
	case err == nil:
		ix.cached.entries, ix.cached.incompleteSince = entries, time.Time{}
	case lacksShards(err) && ix.cached.incompleteSince.IsZero():
		ix.cached.incompleteSince = time.Now()
	}
	return err
}

func (ix *Index) count(ctx context.Context, target string) (int, error) {
	reply, err := ix.client.search(ctx, target, "", object{"query": equals(roleField, roleLatest), "size": 0, "track_total_hits": true})
	return totalOf(reply), err
}

func lacksShards(err error) bool {
	return errors.Is(err, errPartial) || hasStatus(err, http.StatusServiceUnavailable)
}
