// Package opensearch keeps a registry's index in an OpenSearch cluster, where
// many servers can share it.
//
// Searches go through an alias. Behind it is an index named <alias>.<time>-<random>, which
// is derived from the registry's store and can be replaced by a new one at any time.
//
// Start reading at write.go for how a source is written, search.go and search_text.go for how it is
// found, and rebuild.go for how an index is replaced.
package opensearch

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Config says where an index is.
type Config struct {
	URLs []*url.URL
	// Header is sent to those URLs alone.
	Header http.Header
	// Alias must be a valid name for an index, and have no dot.
	Alias string
}

// String returns a text that differs for different configurations. It does not reveal the header.
func (c Config) String() string {
	return fmt.Sprint(c.Alias, c.URLs, hash(fmt.Sprintf("%q", c.Header)))
}

// Index implements index.Shared. It keeps a few bytes for each source in memory, and no entries.
type Index struct {
	client *client
	alias  string
	timing timing

	log            atomic.Pointer[zap.Logger]
	searchFailures rate.Sometimes
	// stateRead is closed after Watch's first attempt to read the cluster's state.
	stateRead     chan struct{}
	markStateRead func()
	// updateMu is held while the state is read and cached, so that an older state never replaces a newer one.
	updateMu sync.Mutex
	// changed wakes the writers when a source is added to pending.
	changed chan struct{}

	mu     sync.Mutex
	cached cachedState
	// denied has the 401 or 403 that each task has got since it last succeeded.
	denied [taskCount]error
	// digests has the digest of each source that has entries, as this server last saw it in the store.
	digests map[string]string
	// pending has the sources that may differ from the index, each with the digest that it probably has.
	pending map[string]string
	// writing counts the sources that have left pending and are not yet written.
	writing int
	// interrupted has the entry IDs of each write that failed, or that overlapped with another server's. It may
	// have overwritten newer entries, so it is repeated even if the roleSource document looks up to date.
	interrupted map[targetSource][]string
}

// targetSource names a source in the index behind a write alias.
type targetSource struct{ target, source string }

// timing holds the intervals of the background work, which tests shorten.
type timing struct {
	// watch is how often the state of the indexes is read.
	watch time.Duration
	// compare is how often all sources are compared with the index.
	compare time.Duration
	// keepExcluded is how long this server leaves a source in the index that another server has written and this one does not list.
	keepExcluded time.Duration
	// lost is how long an index may lack shards before it is rebuilt.
	lost time.Duration
}

// New returns an index without contacting the cluster.
func New(cfg Config) (*Index, error) {
	c, err := newClient(cfg.URLs, cfg.Header)
	ix := &Index{
		client: c, alias: cfg.Alias,
		timing:         timing{watch: time.Second, compare: time.Minute, keepExcluded: time.Hour, lost: 5 * time.Minute},
		searchFailures: rate.Sometimes{Interval: time.Minute},
		stateRead:      make(chan struct{}), changed: make(chan struct{}, 1),
		digests: map[string]string{}, pending: map[string]string{}, interrupted: map[targetSource][]string{},
	}
	ix.markStateRead = sync.OnceFunc(func() { close(ix.stateRead) })
	ix.log.Store(zap.NewNop())
	return ix, err
}

// Close implements index.Shared.
func (ix *Index) Close() { ix.client.connections.CloseIdleConnections() }

// Ready implements index.Shared. Just after the start, it waits up to three seconds for the cluster's first reply.
func (ix *Index) Ready(ctx context.Context) error {
	if ix.lastState().live != "" {
		return nil
	}
	select {
	case <-ix.stateRead:
	case <-ctx.Done():
	case <-time.After(3 * time.Second):
	}
	if ix.lastState().live == "" {
		return fmt.Errorf("%w: OpenSearch has no index for %s that can be used", index.ErrUnavailable, ix.alias)
	}
	return nil
}

// Len implements index.Index. It returns the last count, and so never waits for the cluster.
func (ix *Index) Len() int { return ix.lastState().entries }

// Status implements index.Shared.
func (ix *Index) Status() index.Status {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	status := index.Status{Alias: ix.alias, Index: ix.cached.live, Building: ix.cached.building, Entries: ix.cached.entries, PendingSources: len(ix.pending) + ix.writing}
	if err := cmp.Or(ix.cached.err, cmp.Or(ix.denied[:]...)); err != nil {
		status.Error = err.Error()
	}
	return status
}

func (ix *Index) lastState() cachedState {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	return ix.cached
}

func (ix *Index) storeHasEntries() bool {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	return len(ix.digests) > 0
}

func (ix *Index) wasInterrupted(target, source string) (ids []string, interrupted bool) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ids, interrupted = ix.interrupted[targetSource{target, source}]
	return ids, interrupted
}

var _ index.Shared = (*Index)(nil)
