//go:build outside

package opensearch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/index/indextest"
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
)

// immediate is an index whose Replace takes effect before it returns.
type immediate struct {
	*Index
	store *memoryStore
}

func (ix immediate) Replace(ctx context.Context, source string, entries []index.Entry) error {
	ix.store.set(source, entries)
	// Flush has a time limit, which the largest sources of the suite would pass on a busy machine.
	err := retry(ctx, 8, func() error { return ix.flushOnce(ctx, ix.store, source) })
	return errors.Join(err, ix.updateCount(ctx))
}

func newImmediate(t *testing.T) index.Index {
	f := newFixture(t)
	return immediate{f.built(f.node), f.store}
}

func TestSuite(t *testing.T) {
	indextest.Suite{New: newImmediate, Shared: true}.Run(t)
}

// setShards stores an index template, as an operator would.
func (f *fixture) setShards(n int) {
	path := "/_index_template/" + f.alias
	f.call(http.MethodPut, path, fmt.Sprintf(`{"index_patterns":["%s.*"],"template":{"settings":{"number_of_shards":%d,"number_of_replicas":0}}}`, f.alias, n))
	f.Cleanup(func() { _, _ = f.admin.call(context.WithoutCancel(f.Context()), http.MethodDelete, path, nil) })
}

func TestASearchSurvivesAnotherServersSwitchToFewerShards(t *testing.T) {
	f := newFixture(t)
	ix := f.built(f.node)
	f.submit(ix, "source", "a")
	ix.cached.shards = 5
	if page, err := ix.Search(t.Context(), index.Query{Text: "maps"}, index.Paging{Size: 10}); len(page.Hits) != 1 {
		t.Errorf("got %+v, %v", page, err)
	}
}

func TestAnOperatorsTemplateSetsTheShards(t *testing.T) {
	f := newFixture(t)
	f.setShards(3)
	ix := f.built(f.node)
	if got := f.call(http.MethodGet, "/"+f.alias+"/_count", "").Get("_shards.total").Int(); got != 3 {
		t.Errorf("the index has %d shards", got)
	}
	// With one entry, two of the shards have no statistics.
	var names []string
	for _, n := range []int{1, 30} {
		for i := len(names); i < n; i++ {
			names = append(names, fmt.Sprint("n", i))
		}
		f.submit(ix, "source", names...)
		found := map[string]bool{}
		for paging := (index.Paging{Size: 4}); ; {
			page, err := ix.Search(t.Context(), index.Query{Text: "maps"}, paging)
			must(t, err)
			for _, hit := range page.Hits {
				found[string(hit.JSON)] = true
			}
			if paging.After = page.Next; page.Next == nil {
				break
			}
		}
		if len(found) != n {
			t.Errorf("the pages have %d of %d entries", len(found), n)
		}
	}
}

func TestScoresAreCloseToThoseOfTheEmbeddedIndex(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := func(n int) (text string) {
		for range n {
			text += fmt.Sprint(" w", random.IntN(1+random.IntN(300)))
		}
		return text
	}
	for _, c := range []struct{ shards, entries, usualLength int }{{1, 300, 15}, {1, 300, 40}, {1, 300, 100}, {5, 300, 40}, {5, 20, 40}, {5, 3, 15}} {
		var entries []index.Entry
		for i := range c.entries {
			const format = `{"identifier":"urn:air:shop.example:%d","description":%q,"representativeQueries":["w%d w%d"]}`
			entries = append(entries, index.Entry{JSON: fmt.Appendf(nil, format, i, words(c.usualLength/2+random.IntN(c.usualLength)), i, i+1)})
		}
		f := newFixture(t)
		f.setShards(c.shards)
		embedded, ours := new(memory.Index), immediate{f.built(f.node), f.store}
		must(t, errors.Join(embedded.Replace(t.Context(), "source", entries), ours.Replace(t.Context(), "source", entries)))
		for _, text := range []string{words(1), words(3), words(8), words(2) + " unknown words", "w7 w8", "w1 w2"} {
			want, wantErr := embedded.Search(t.Context(), index.Query{Text: text}, index.Paging{Size: 300})
			got, err := ours.Search(t.Context(), index.Query{Text: text}, index.Paging{Size: 300})
			must(t, errors.Join(wantErr, err))
			scores := map[string]int{}
			for _, hit := range got.Hits {
				scores[string(hit.JSON)] = hit.Score
			}
			for _, hit := range want.Hits {
				if score := scores[string(hit.JSON)]; len(got.Hits) != len(want.Hits) || score == 0 || max(score-hit.Score, hit.Score-score) > 5 {
					t.Fatalf("%+v, %q: %s scores %d among %d, want %d among %d", c, text, hit.JSON, score, len(got.Hits), hit.Score, len(want.Hits))
				}
			}
		}
	}
}

func TestInventedMembersDoNotGrowTheMapping(t *testing.T) {
	f := newFixture(t)
	ix := immediate{f.built(f.node), f.store}
	before := f.call(http.MethodGet, "/"+f.alias+"/_mapping", "").Raw
	var members strings.Builder
	for i := range 2 * maxValues {
		fmt.Fprintf(&members, `"m%d":{"x":%[1]d},`, i)
	}
	must(t, ix.Replace(t.Context(), "source", []index.Entry{{JSON: []byte(`{` + members.String() + `"identifier":"urn:air:shop.example:a"}`)}}))
	if after := f.call(http.MethodGet, "/"+f.alias+"/_mapping", "").Raw; after != before {
		t.Errorf("the mapping has become %s", after)
	}
	if _, found, err := index.Get(t.Context(), ix, "urn:air:shop.example:a"); !found {
		t.Errorf("the entry is not found: %v", err)
	}
}

func TestRemovedSourcesLeaveNoDocuments(t *testing.T) {
	f := newFixture(t)
	ix := immediate{f.built(f.node), f.store}
	var entries []index.Entry
	for version := range 2 * maxVersions {
		entries = append(entries, index.Entry{JSON: fmt.Appendf(nil, `{"identifier":"urn:air:shop.example:a","version":"%d"}`, version)})
	}
	for _, n := range []int{len(entries), 3, 0, 2, 0} {
		must(t, ix.Replace(t.Context(), "source", entries[:n]))
		if got, want := int(f.call(http.MethodGet, "/"+f.alias+"/_count", "").Get("count").Int()), min(n, maxVersions)+min(n, 1); got != want {
			t.Errorf("%d versions have %d documents, want %d", n, got, want)
		}
	}
}
