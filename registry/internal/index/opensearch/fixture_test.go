package opensearch

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newIndex returns an index whose background work has short intervals.
func newIndex(t *testing.T, alias string, header http.Header, nodes ...string) *Index {
	t.Helper()
	cfg := Config{Alias: alias, Header: header}
	for _, node := range nodes {
		u, err := url.Parse(node)
		must(t, err)
		cfg.URLs = append(cfg.URLs, u)
	}
	ix, err := New(cfg)
	must(t, err)
	ix.timing.watch, ix.timing.compare = 100*time.Millisecond, 200*time.Millisecond
	t.Cleanup(ix.Close)
	return ix
}

// memoryStore is an index.Store that has the sources that a test has set.
type memoryStore struct {
	owner string
	lock  chan struct{}

	mu      sync.Mutex
	sources map[string][]index.Entry
}

func newStore() *memoryStore {
	return &memoryStore{owner: "owner", lock: make(chan struct{}, 1), sources: map[string][]index.Entry{}}
}

func (r *memoryStore) set(source string, entries []index.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources[source] = entries
}

func (r *memoryStore) Owner(context.Context) (string, error) { return r.owner, nil }

func (r *memoryStore) LockRebuild(ctx context.Context, _ string) (func(), error) {
	select {
	case r.lock <- struct{}{}:
		return func() { <-r.lock }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *memoryStore) Sources(context.Context) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.sources)), nil
}

func (r *memoryStore) Excludes(source string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, listed := r.sources[source]
	return !listed
}

func (r *memoryStore) Entries(_ context.Context, source string) ([]index.Entry, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sources[source], nil
}

// entriesNamed returns an entry for each name, which is also the end of its identifier.
func entriesNamed(names ...string) (entries []index.Entry) {
	for _, name := range names {
		entries = append(entries, index.Entry{JSON: fmt.Appendf(nil, `{"identifier":"urn:air:shop.example:%s","displayName":%[1]q,"description":"maps"}`, name)})
	}
	return entries
}
