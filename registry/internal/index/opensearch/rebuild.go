package opensearch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// An index without the alias is one that is being built. While it exists, every server
// writes its changes to it too, and waits for a lock in Caddy's storage. The server that
// has the lock fills the index and switches the alias. If it dies, the next one goes on from there.

// Rebuild implements index.Shared.
func (ix *Index) Rebuild(ctx context.Context, store index.Store) error {
	s, err := ix.readState(ctx, store)
	if err == nil && s.building == "" {
		_, err = ix.create(ctx, s.owner)
	}
	if err != nil {
		return err
	}
	return ix.updateState(ctx, store)
}

// create makes an empty index. It gives no settings, so that those of an operator's index template apply.
func (ix *Index) create(ctx context.Context, owner string) (string, error) {
	name := ix.alias + "." + time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	_, err := ix.client.call(ctx, http.MethodPut, "/"+name, object{"mappings": mapping(owner), "aliases": object{writeAlias(name): object{}}})
	return name, err
}

func (ix *Index) needsRebuild(s state) bool {
	last := ix.lastState()
	isLost := last.live == s.live && !last.incompleteSince.IsZero() && time.Since(last.incompleteSince) > ix.timing.lost
	return s.live == "" || s.building != "" || s.outdated || isLost
}

func (ix *Index) rebuildWhenNeeded(ctx context.Context, store index.Store) {
	select {
	case <-ix.stateRead:
	case <-ctx.Done():
	}
	pause := web.Backoff{First: ix.timing.watch, Max: 32 * ix.timing.watch}
	for failures := 0; ctx.Err() == nil; web.Sleep(ctx, pause.After(failures+1)) {
		var err error
		// The cached state has no owner until the cluster has answered, or if the alias cannot be used.
		if last := ix.lastState(); last.owner != "" && ix.needsRebuild(last.state) {
			err = ix.rebuild(ctx, store)
		}
		ix.noteAccess(building, err)
		if err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			failures++
			ix.log.Load().Error("the index in OpenSearch cannot be built, and will be tried again", zap.Error(err))
		}
	}
}

func (ix *Index) rebuild(ctx context.Context, store index.Store) error {
	unlock, err := store.LockRebuild(ctx, ix.alias)
	if err != nil {
		return fmt.Errorf("taking the rebuild lock in the storage: %w", err)
	}
	defer unlock()
	s, err := ix.readState(ctx, store)
	if err != nil || !ix.needsRebuild(s) { // another server has done it meanwhile
		return err
	}
	name, err := ix.indexToFill(ctx, s)
	if err != nil {
		return err
	}
	began, log := time.Now(), ix.log.Load().With(zap.String("index", name))
	log.Info("building an index in OpenSearch from the crawl results in the storage")
	if err := ix.fill(ctx, store, writeAlias(name)); err != nil {
		return err
	}
	if err := ix.switchAlias(ctx, store, name); err != nil {
		return err
	}
	log.Info("the new index answers searches", zap.Duration("duration", time.Since(began)))
	return nil
}

// indexToFill returns the index that is being built. If there is none, or it has lost a shard, it creates a new one.
func (ix *Index) indexToFill(ctx context.Context, s state) (string, error) {
	if s.building != "" {
		// The shards of an index that has just been created take a moment to start.
		err := retry(ctx, 8, func() error {
			_, err := ix.count(ctx, writeAlias(s.building))
			return err
		})
		if !lacksShards(err) {
			return s.building, err
		}
		if _, err := ix.client.call(ctx, http.MethodDelete, "/"+s.building, nil); err != nil {
			return "", err
		}
	}
	return ix.create(ctx, s.owner)
}

// fill makes the index behind a write alias equal to the store.
func (ix *Index) fill(ctx context.Context, store index.Store, alias string) error {
	sources, err := store.Sources(ctx)
	if err != nil {
		return err
	}
	// An index that was begun earlier may have sources that have gone since.
	leftOver, err := ix.compare(ctx, store, alias, 0)
	if err != nil {
		return err
	}
	sources = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(sources, maps.Keys(leftOver)))))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for chunk := range slices.Chunk(sources, maxBatchSources) {
		group.Go(func() error {
			batch := map[string]string{}
			for _, source := range chunk {
				batch[source] = unknownDigest
			}
			return retry(groupCtx, 3, func() error { return ix.syncBatch(groupCtx, store, []target{{alias: alias}}, batch) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ix.refresh(ctx, alias)
}

// switchAlias gives an index the alias and deletes the registry's other indexes, in one atomic step.
func (ix *Index) switchAlias(ctx context.Context, store index.Store, name string) error {
	s, err := ix.readState(ctx, store)
	if err != nil {
		return err
	}
	if !slices.Contains(s.all, name) {
		return errors.New("the new index has been deleted")
	}
	// OpenSearch rejects every document if, for example, an index template names a pipeline that does not exist.
	if s.live != "" && ix.storeHasEntries() {
		entries, err := ix.count(ctx, writeAlias(name))
		if err != nil {
			return err
		}
		if entries == 0 {
			return fmt.Errorf("the new index %s is empty, so the old one stays; check the index templates that match it, and then delete it", name)
		}
	}
	// OpenSearch allows an alias one write index, so two servers cannot both add theirs.
	actions := []object{{"add": object{"index": name, "alias": ix.alias, "is_write_index": true}}}
	for _, other := range s.all {
		if other != name {
			actions = append(actions, object{"remove_index": object{"index": other}})
		}
	}
	if _, err := ix.client.call(ctx, http.MethodPost, "/_aliases", object{"actions": actions}); err != nil {
		return err
	}
	return ix.updateState(ctx, store)
}
