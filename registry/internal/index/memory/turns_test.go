package memory

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/turns"
)

// largeIndex returns an index that takes two turns to scan, and leaves one place for costly queries.
// It must be called in a synctest bubble.
func largeIndex(t *testing.T) *Index {
	oldRunning, oldLong := turns.Running, long
	turns.Running, long = make(turns.Places, 1), make(turns.Places, 1)
	t.Cleanup(func() { turns.Running, long = oldRunning, oldLong })
	var entries []index.Entry
	for i := range 12 {
		const format = `{"identifier":"urn:air:shop.example:%d","displayName":"maps","url":"u","data":"%s"}`
		entries = append(entries, index.Entry{JSON: fmt.Appendf(nil, format, i, strings.Repeat("a", turnBytes/8))})
	}
	m := new(Index)
	if err := m.Replace(t.Context(), "source", entries); err != nil {
		t.Fatal(err)
	}
	return m
}

var byURL = index.Query{Filters: []index.Filter{{Key: index.Key{Path: "url"}, Values: []string{"u"}}}}

// scans holds queries that read all of a largeIndex, and return the number of its entries.
var scans = map[string]func(context.Context, *Index) (int, error){
	"a filter": func(ctx context.Context, m *Index) (int, error) {
		page, err := m.Search(ctx, byURL, index.Paging{Count: true})
		return page.Total, err
	},
	"a facet": func(ctx context.Context, m *Index) (int, error) { return countAt(ctx, m, index.Query{}, "url") },
	"a facet behind a filter": func(ctx context.Context, m *Index) (int, error) {
		return countAt(ctx, m, byURL, index.PublisherKey)
	},
}

func countAt(ctx context.Context, m *Index, q index.Query, path string) (int, error) {
	counts, err := m.Facets(ctx, q, []index.Facet{{Key: index.Key{Path: path}}})
	if err != nil {
		return 0, err
	}
	return counts[0].OtherCount, nil
}

func TestAScanHoldsUpNoChangeAndSeesNoneOfIt(t *testing.T) {
	for name, scan := range scans {
		synctest.Test(t, func(t *testing.T) {
			m := largeIndex(t)
			turns.Running <- struct{}{}
			go func() {
				if n, err := scan(t.Context(), m); n != 12 || err != nil {
					t.Errorf("%s counts %d entries: %v", name, n, err)
				}
			}()
			synctest.Wait()
			// This takes the place that the scan gives up after its first turn.
			go func() { turns.Running <- struct{}{} }()
			synctest.Wait()
			turns.Running.Release()
			synctest.Wait()

			if len(long) != 1 || !m.mu.TryLock() {
				t.Fatalf("%s holds the lock, or has not stopped halfway", name)
			}
			m.mu.Unlock()
			if err := m.Replace(t.Context(), "source", nil); err != nil {
				t.Error(err)
			}
			turns.Running.Release()
			synctest.Wait()
		})
	}
}

func TestOnlyLongScansWaitForLongScans(t *testing.T) {
	for name, scan := range scans {
		synctest.Test(t, func(t *testing.T) {
			m := largeIndex(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			finds := func(q index.Query) {
				if page, err := m.Search(ctx, q, index.Paging{Size: 1}); len(page.Hits) != 1 {
					t.Errorf("%+v finds nothing: %v", q, err)
				}
			}
			long <- struct{}{}
			finds(index.Query{Names: []string{"map"}})
			turns.Running <- struct{}{}
			finds(index.Query{Text: "maps"})
			turns.Running.Release()

			time.AfterFunc(time.Second, long.Release)
			start := time.Now()
			if n, err := scan(ctx, m); n != 12 || err != nil || time.Since(start) != time.Second {
				t.Errorf("%s counts %d entries after %v: %v", name, n, time.Since(start), err)
			}
			for _, taken := range []turns.Places{long, turns.Running} {
				taken <- struct{}{}
				if _, err := scan(ctx, m); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("%s ends with %v", name, err)
				}
				taken.Release()
			}
			if len(turns.Running)+len(long) > 0 {
				t.Errorf("%s has kept a place", name)
			}
		})
	}
}
