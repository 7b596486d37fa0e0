//go:build outside

package opensearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// pausedStore waits after it has listed the sources, as if a rebuild took long.
type pausedStore struct {
	*memoryStore
	armed           atomic.Bool
	listed, resumed chan struct{}
}

func paused(store *memoryStore) *pausedStore {
	return &pausedStore{memoryStore: store, listed: make(chan struct{}), resumed: make(chan struct{})}
}

func (r *pausedStore) Sources(ctx context.Context) ([]string, error) {
	sources, err := r.memoryStore.Sources(ctx)
	if r.armed.Swap(false) {
		close(r.listed)
		select {
		case <-r.resumed:
		case <-ctx.Done():
		}
	}
	return sources, errors.Join(err, ctx.Err())
}

func (f *fixture) indexes() int { return len(f.call(http.MethodGet, "/"+f.alias+"*/_alias", "").Map()) }

func TestSearchesAndSubmissionsGoOnDuringARebuild(t *testing.T) {
	f := newFixture(t)
	f.store.set("listed", entriesNamed("a"))
	f.store.set("forgotten", entriesNamed("b"))
	other := f.built(f.node)
	first := other.Status().Index
	builder, store := newIndex(t, f.alias, nil, f.node), paused(f.store)
	f.start(builder, store)
	store.armed.Store(true)
	must(t, other.Rebuild(t.Context(), f.store))
	<-store.listed

	f.submit(other, "submitted", "c")
	f.submit(other, "forgotten")
	var searching sync.WaitGroup
	searching.Go(func() {
		for done := false; !done && !t.Failed(); {
			done = builder.Status().Index != first
			f.want(other, "a c")
		}
	})
	close(store.resumed)
	searching.Wait()
	if n := f.indexes(); n != 1 {
		t.Errorf("%d indexes are left", n)
	}
}

func TestASubmissionReachesEveryIndexThatMayGoLive(t *testing.T) {
	f := newFixture(t)
	ix := f.built(f.node)
	for range 2 {
		_, err := ix.create(t.Context(), f.store.owner)
		must(t, err)
	}
	f.submit(ix, "source", "a")
	if n, err := ix.count(t.Context(), f.alias+".*"); n != 3 {
		t.Errorf("%d of 3 indexes have the entry: %v", n, err)
	}
}

func TestARebuilderThatDiesIsReplaced(t *testing.T) {
	f := newFixture(t)
	f.store.set("listed", entriesNamed("a"))
	dying, store := newIndex(t, f.alias, nil, f.node), paused(f.store)
	stop := f.start(dying, store)
	f.await(dying, "a")
	store.armed.Store(true)
	f.call(http.MethodDelete, "/"+dying.Status().Index, "")
	<-store.listed

	other := f.server()
	if _, err := searchAll(t.Context(), other); !errors.Is(err, index.ErrUnavailable) {
		t.Errorf("without an index, a search gives %v", err)
	}
	begun := other.Status().Building
	stop()
	f.await(other, "a")
	if status := other.Status(); status.Index != begun || f.indexes() != 1 {
		t.Errorf("got %+v and %d indexes, want only %s", status, f.indexes(), begun)
	}
}

func TestAnIndexThatRejectsEveryEntryDoesNotReplaceTheLiveOne(t *testing.T) {
	f := newFixture(t)
	f.store.set("listed", entriesNamed("a"))
	var rejecting atomic.Bool
	ix := f.built(f.failingItems(func(item string) int {
		if rejecting.Load() && isEntry(item) {
			return http.StatusBadRequest
		}
		return 0
	}))
	rejecting.Store(true)
	must(t, ix.Rebuild(t.Context(), f.store))
	if err := ix.rebuild(t.Context(), f.store); err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Errorf("the rebuild gives %v", err)
	}
	f.want(ix, "a")
}

func TestAWriteDoesNotCreateAnIndex(t *testing.T) {
	f := newFixture(t)
	document := func() object { return object{} }
	for _, op := range []*operation{{id: "a", document: document}, {id: "a", document: document, version: 2}, {id: "a", expected: revision{1, 1}}} {
		if err := f.admin.bulk(t.Context(), writeAlias(f.alias), []*operation{op}); err == nil || f.indexes() > 0 {
			t.Errorf("%+v gives %v, and %d indexes", op, err, f.indexes())
		}
	}
}

func (f *fixture) setVersion(version int) {
	f.call(http.MethodPut, "/"+f.alias+"/_mapping", fmt.Sprintf(`{"_meta":{"ard_registry":{"version":%d,"owner":"owner"}}}`, version))
}

func TestAnIndexOfAnEarlierVersionIsRebuilt(t *testing.T) {
	f := newFixture(t)
	f.store.set("listed", entriesNamed("a"))
	first := f.built(f.node).Status().Index
	f.setVersion(mappingVersion - 1)
	ix := f.server()
	f.await(ix, "a")
	f.eventually("it is replaced", func() bool { return ix.Status().Index != first })
	f.want(ix, "a")
}

func TestAnIndexThatHasLostAShardIsRebuilt(t *testing.T) {
	f := newFixture(t)
	f.store.set("listed", entriesNamed("a"))
	// No node meets this requirement, so the shard is never there.
	name := f.alias + ".lost"
	_, err := f.admin.call(t.Context(), http.MethodPut, "/"+name+"?wait_for_active_shards=0", object{
		"settings": object{"routing.allocation.require._name": "absent"}, "mappings": mapping("owner"), "aliases": object{f.alias: object{}, writeAlias(name): object{}},
	})
	must(t, err)
	ix := newIndex(t, f.alias, nil, f.node)
	ix.timing.lost = time.Millisecond
	f.start(ix, f.store)
	f.await(ix, "a")
}

func TestAnIndexThatIsNotOursIsLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*fixture)
		want    string
	}{
		"an index": {func(f *fixture) { f.call(http.MethodPut, "/"+f.alias, "") }, "did not create"},
		"an alias": {func(f *fixture) { f.call(http.MethodPut, "/"+f.alias+"-logs", `{"aliases":{"`+f.alias+`":{}}}`) }, "did not create"},
		"another registry's": {func(f *fixture) {
			f.built(f.node)
			f.store.owner = "another"
		}, "another storage or id"},
		"a newer release's": {func(f *fixture) {
			f.built(f.node)
			f.setVersion(mappingVersion + 1)
		}, "newer release"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			c.prepare(f)
			f.store.set("listed", entriesNamed("a"))
			ix := newIndex(t, f.alias, nil, f.proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method != http.MethodGet {
					t.Errorf("there is a request for %s %s", r.Method, r.URL)
				}
				next.ServeHTTP(w, r)
			}))
			f.start(ix, f.store)
			f.eventually("the status says "+c.want, func() bool { return strings.Contains(ix.Status().Error, c.want) })
			if _, err := searchAll(t.Context(), ix); err == nil || ix.Rebuild(t.Context(), f.store) == nil || ix.flushOnce(t.Context(), f.store, "listed") == nil {
				t.Error("a search, a rebuild or a submission has succeeded")
			}
		})
	}
}

func TestARebuildKeepsOtherIndexesWithLikeNames(t *testing.T) {
	f := newFixture(t)
	f.call(http.MethodPut, "/"+f.alias+".backup", "")
	ix := f.built(f.node)
	must(t, errors.Join(ix.Rebuild(t.Context(), f.store), ix.rebuild(t.Context(), f.store)))
	if f.call(http.MethodGet, "/"+f.alias+".backup", ""); f.indexes() != 2 {
		t.Errorf("there are %d indexes", f.indexes())
	}
}
