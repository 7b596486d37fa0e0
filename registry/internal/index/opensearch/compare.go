package opensearch

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// compareRegularly queues the sources whose roleSource documents differ from the store. That
// repairs a write that a crash has cut short, and removes a source that has left the configuration.
func (ix *Index) compareRegularly(ctx context.Context, store index.Store) {
	// A configuration that has just started is assumed to be the latest, so the first
	// comparison removes all the sources that it excludes.
	var keepExcluded, pause time.Duration
	for web.Sleep(ctx, pause) {
		began, live := time.Now(), ix.lastState().live
		pause = ix.timing.watch
		if live == "" {
			continue
		}
		differing, err := ix.compare(ctx, store, writeAlias(live), keepExcluded)
		ix.noteAccess(comparing, err)
		if err != nil {
			pause *= 5 // Watch logs what is wrong with the cluster
			continue
		}
		for source, digest := range differing {
			ix.enqueue(source, digest)
		}
		keepExcluded, pause = ix.timing.keepExcluded, max(ix.timing.compare, 20*time.Since(began))
	}
}

// compare returns the sources whose digests in an index differ from those that this server knows.
// It leaves out an excluded source that was written less than keepExcluded ago, since a
// server with a later configuration may list it.
func (ix *Index) compare(ctx context.Context, store index.Store, target string, keepExcluded time.Duration) (map[string]string, error) {
	const pageSize = 5000
	ix.mu.Lock()
	differing := maps.Clone(ix.digests)
	ix.mu.Unlock()
	if err := ix.refresh(ctx, target); err != nil {
		return nil, err
	}
	body := object{
		"query": equals(roleField, roleSource), "size": pageSize, "sort": []string{keyField}, "track_total_hits": false,
		"_source": strings.Split(sourceSummary, ","),
	}
	for {
		reply, err := ix.client.search(ctx, target, "", body)
		if err != nil {
			return nil, err
		}
		hits := reply.Get("hits.hits").Array()
		for _, hit := range hits {
			source, stored := hit.Get("sort.0").Str, hit.Get("_source.stored")
			body["search_after"] = []string{source}
			switch digest := differing[source]; {
			case stored.Get("finished").Bool() && stored.Get("digest").Str == digest:
				delete(differing, source)
			case keepExcluded > 0 && store.Excludes(source) && time.Since(time.Unix(stored.Get("written_at").Int(), 0)) < keepExcluded:
			default:
				differing[source] = digest
			}
		}
		if len(hits) < pageSize {
			return differing, nil
		}
	}
}
