package indextest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// testCountsAgreeWithLists pages through the tags of entries whose versions differ, and filters by each.
func (s Suite) testCountsAgreeWithLists(t *testing.T) {
	random, m := rand.New(rand.NewPCG(3, 4)), s.New(t)
	for number := range 8 {
		replace(t, m, fmt.Sprint("source", number), randomSource(random, nil, number%3)...)
	}
	replace(t, m, "versions",
		entry{ID: "a", Version: "1", Tags: []string{"w00", "w30"}, Description: "w01"},
		entry{ID: "a", Version: "2", Tags: []string{"w00"}, Description: "w02"},
	)
	for _, q := range []index.Query{{}, {Text: "w01"}, {Text: "w02 w05", Filters: []index.Filter{filter("tags", "w00", "w01")}}} {
		var want []index.Bucket
		for i := range 31 {
			tag, narrower := fmt.Sprintf("w%02d", i), q
			narrower.Filters = append(slices.Clip(q.Filters), filter("tags", tag))
			if total := search(t, m, narrower, index.Paging{Count: true}).Total; total > 0 {
				want = append(want, index.Bucket{Value: tag, Count: total})
			}
		}
		count := func(facet index.Facet) []index.Bucket {
			facet.Key, facet.MinCount, facet.AsFilter = index.Key{Path: "tags"}, 1, true
			counts, err := m.Facets(t.Context(), q, []index.Facet{facet})
			if err != nil {
				t.Fatal(err)
			}
			return counts[0].Buckets
		}
		var got []index.Bucket
		for page := count(index.Facet{Limit: 4, ByValue: true}); len(page) > 0 && len(got) < 100; {
			got = append(got, page...)
			page = count(index.Facet{Limit: 4, ByValue: true, After: page[len(page)-1].Value})
		}
		if !slices.Equal(got, want) || len(want) < 3 {
			t.Errorf("%+v: by value, the counts are %v, want %v", q, got, want)
		}
		slices.SortFunc(want, index.Facet{}.Compare)
		if got := count(index.Facet{Limit: 100}); !slices.Equal(got, want) {
			t.Errorf("%+v: the counts are %v, want %v", q, got, want)
		}
	}
}
