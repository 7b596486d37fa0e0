//go:build outside

package opensearch

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap/zaptest"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// fixture is an alias of a test's own in the real OpenSearch, and a store.
type fixture struct {
	*testing.T
	node, alias string
	store       *memoryStore
	// admin is for what an operator would do.
	admin *client
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, node: os.Getenv("ARD_TEST_OPENSEARCH"), alias: "test-" + strings.ToLower(rand.Text()), store: newStore()}
	if f.node == "" {
		t.Fatal("ARD_TEST_OPENSEARCH must be the URL of an OpenSearch node for tests; .ci/run opensearch starts one")
	}
	f.admin = newIndex(t, f.alias, nil, f.node).client
	t.Cleanup(func() {
		_, err := f.admin.call(context.WithoutCancel(t.Context()), http.MethodDelete, "/"+f.alias+"*", nil)
		must(t, err)
	})
	return f
}

func (f *fixture) call(method, path, body string) gjson.Result {
	f.Helper()
	reply, err := f.admin.send(f.Context(), method, path, []byte(body))
	must(f.T, err)
	return reply
}

// built returns an index that has the store's sources, and does no background work.
func (f *fixture) built(node string) *Index {
	f.Helper()
	ix := newIndex(f.T, f.alias, nil, node)
	must(f.T, ix.rebuild(f.Context(), f.store))
	must(f.T, ix.updateState(f.Context(), f.store))
	return ix
}

// start does an index's background work as a server would, until stop is called or the test ends.
func (f *fixture) start(ix *Index, store index.Store) (stop func()) {
	f.Helper()
	ctx, cancel := context.WithCancel(f.Context())
	sources, _ := store.Sources(ctx)
	for _, source := range sources {
		entries, _ := f.store.Entries(ctx, source)
		must(f.T, ix.Replace(ctx, source, entries))
	}
	var work sync.WaitGroup
	work.Go(func() { ix.Watch(ctx, store, zaptest.NewLogger(f.T)) })
	work.Go(func() { ix.Sync(ctx, store) })
	stop = func() {
		cancel()
		work.Wait()
	}
	f.Cleanup(stop)
	return stop
}

// server returns an index that does its background work.
func (f *fixture) server() *Index {
	ix := newIndex(f.T, f.alias, nil, f.node)
	f.start(ix, f.store)
	return ix
}

// proxy returns the URL of a proxy to the node. handle may pass a request on to next.
func (f *fixture) proxy(handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) string {
	node, err := url.Parse(f.node)
	must(f.T, err)
	next := httputil.NewSingleHostReverseProxy(node)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, next) }))
	f.Cleanup(server.Close)
	return server.URL
}

// submit stores a source, and returns once it can be found.
func (f *fixture) submit(ix *Index, source string, names ...string) {
	f.Helper()
	f.store.set(source, entriesNamed(names...))
	must(f.T, ix.Flush(f.Context(), f.store, source))
}

// names returns the names of all entries, with spaces between, or the error.
func (f *fixture) names(ix *Index) string {
	page, err := ix.Search(f.Context(), index.Query{}, index.Paging{Size: 1000})
	if err != nil {
		return err.Error()
	}
	var names []string
	for _, hit := range page.Hits {
		names = append(names, gjson.GetBytes(hit.JSON, "displayName").Str)
	}
	return strings.Join(names, " ")
}

func (f *fixture) want(ix *Index, names string) {
	f.Helper()
	if got := f.names(ix); got != names {
		f.Errorf("the index has %q, want %q", got, names)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (f *fixture) await(ix *Index, names string) {
	f.Helper()
	f.eventually("the index has "+names, func() bool { return f.names(ix) == names })
}
