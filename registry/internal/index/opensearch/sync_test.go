//go:build outside

package opensearch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// bulkItems returns the lines of each item of a bulk request, and nothing for another request.
func bulkItems(r *http.Request) (items []string) {
	if !strings.HasSuffix(r.URL.Path, "/_bulk") {
		return nil
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	for lines := slices.Collect(strings.Lines(string(body))); len(lines) > 0; {
		n := 2
		if strings.HasPrefix(lines[0], `{"delete"`) {
			n = 1
		}
		items, lines = append(items, strings.Join(lines[:n], "")), lines[n:]
	}
	return items
}

// failingItems returns a proxy that answers each item of a bulk request with the status that fail gives, unless that is zero.
func (f *fixture) failingItems(fail func(item string) int) string {
	return f.proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		var outcomes []string
		for _, item := range bulkItems(r) {
			if status := fail(item); status != 0 {
				outcomes = append(outcomes, fmt.Sprintf(`{"index":{"status":%d,"error":{"type":"some_exception"}}}`, status))
				continue
			}
			one, reply := r.Clone(r.Context()), httptest.NewRecorder()
			one.Body, one.ContentLength = io.NopCloser(strings.NewReader(item)), int64(len(item))
			next.ServeHTTP(reply, one)
			outcomes = append(outcomes, gjson.Get(reply.Body.String(), "items.0").Raw)
		}
		if outcomes == nil {
			next.ServeHTTP(w, r)
		} else {
			fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(outcomes, ","))
		}
	})
}

func isEntry(item string) bool { return strings.Contains(item, `"shown"`) }

func TestItemsThatFailAreSentAgain(t *testing.T) {
	f := newFixture(t)
	var sent atomic.Int32
	ix := f.built(f.failingItems(func(item string) int {
		if !isEntry(item) {
			return 0
		}
		return map[int32]int{1: 429, 3: 503, 5: 429}[sent.Add(1)]
	}))
	f.submit(ix, "source", "a", "b", "c", "d")
	if f.want(ix, "a b c d"); sent.Load() != 7 {
		t.Errorf("%d entries were sent, want 4 and the 3 that failed", sent.Load())
	}
}

func TestRequestsThatAreRefusedOrWhoseRepliesAreLostAreSentAgain(t *testing.T) {
	f := newFixture(t)
	f.built(f.node)
	var requests atomic.Int32
	ix := f.built(f.proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch requests.Add(1) % 3 {
		case 0:
			next.ServeHTTP(w, r)
		case 1:
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	f.submit(ix, "source", "a", "b")
	f.submit(ix, "source", "b", "c")
	f.want(ix, "b c")
}

func TestARejectedSourceCostsOnlyItself(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"a", "rejected", "b"} {
		f.store.set(name, entriesNamed(name))
	}
	ix := f.built(f.failingItems(func(item string) int {
		if isEntry(item) && strings.Contains(item, "rejected") {
			return http.StatusBadRequest
		}
		return 0
	}))
	f.want(ix, "a b")
	if err := ix.Flush(t.Context(), f.store, "rejected"); !errors.Is(err, index.ErrUnavailable) {
		t.Errorf("its submission gives %v", err)
	}
}

func TestAnotherServerFinishesAWriteThatWasCutShort(t *testing.T) {
	f := newFixture(t)
	f.store.set("source", entriesNamed("a"))
	f.built(f.node)
	dying := f.built(f.failingItems(func(item string) int {
		if isEntry(item) && strings.Contains(item, "unwritten") {
			return http.StatusForbidden
		}
		return 0
	}))
	f.store.set("source", entriesNamed("written", "unwritten"))
	if err := dying.flushOnce(t.Context(), f.store, "source"); err == nil {
		t.Fatal("the write has not failed")
	}
	f.store.set("source", entriesNamed("a"))
	must(t, dying.refresh(t.Context(), f.alias))
	f.want(dying, "written")
	f.await(f.server(), "a")
}

func TestAWriteThatIsOvertakenEndsWithTheLatestEntries(t *testing.T) {
	// The slow server pauses before each of its requests in turn, while the other writes later entries.
	f := newFixture(t)
	fast := f.built(f.node)
	var untilPause atomic.Int32
	slow := f.built(f.proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if untilPause.Add(-1) == 0 {
			f.submit(fast, "source", "kept", "later")
		}
		next.ServeHTTP(w, r)
	}))
	for n := int32(1); n <= 6; n++ {
		f.submit(fast, "source", "first", "kept")
		untilPause.Store(n)
		f.submit(slow, "source", "earlier")
		f.want(fast, "kept later")
	}
}

func TestARestartWritesOnlyWhatHasChanged(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"kept", "changed", "removed"} {
		f.store.set(name, entriesNamed(name, name+"2"))
	}
	f.built(f.node)
	restarted := newStore()
	restarted.set("kept", entriesNamed("kept", "kept2"))
	restarted.set("changed", entriesNamed("changed", "new"))
	f.store = restarted
	ix := newIndex(t, f.alias, nil, f.failingItems(func(item string) int {
		if strings.Contains(item, "kept") || isEntry(item) && strings.Contains(item, "example:changed") {
			t.Errorf("this is written again: %s", item)
		}
		return 0
	}))
	f.start(ix, restarted)
	f.await(ix, "changed kept kept2 new")
}

func TestDeletedDocumentsComeBack(t *testing.T) {
	f := newFixture(t)
	f.store.set("source", entriesNamed("a"))
	ix := f.server()
	f.await(ix, "a")
	f.call(http.MethodPost, "/"+f.alias+"/_delete_by_query?refresh=true", `{"query":{"match_all":{}}}`)
	f.await(ix, "a")
}

func TestASourceThatOnlyAnotherServerListsStaysForAWhile(t *testing.T) {
	f := newFixture(t)
	ix := f.built(f.node)
	f.submit(ix, "new", "a")
	for keep, want := range map[time.Duration]int{time.Hour: 0, time.Nanosecond: 1} {
		differing, err := newIndex(t, f.alias, nil, f.node).compare(t.Context(), newStore(), f.alias, keep)
		if len(differing) != want || err != nil {
			t.Errorf("keeping it for %s: got %v, %v", keep, differing, err)
		}
	}
}
