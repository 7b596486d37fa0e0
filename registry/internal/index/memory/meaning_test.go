package memory

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

// topics makes vectors of 384 dimensions. Each mixes two of many random directions with noise, so
// that a few are close to a query, and many somewhat.
type topics struct {
	*rand.Rand
	directions [200][384]float32
}

func newTopics() *topics {
	t := &topics{Rand: rand.New(rand.NewPCG(1, 2))}
	for i := range t.directions {
		for j := range t.directions[i] {
			t.directions[i][j] = float32(t.NormFloat64())
		}
	}
	return t
}

func (t *topics) vector() vector.Vector {
	var values [384]float32
	a, b, weight := &t.directions[t.IntN(len(t.directions))], &t.directions[t.IntN(len(t.directions))], t.Float32()
	for i := range values {
		values[i] = a[i] + weight*b[i] + 3*(t.Float32()-0.5)
	}
	return vector.New(values[:])
}

func (t *topics) meaning() *Meaning {
	return &Meaning{Model: "m", Vector: t.vector().Query(), MinCosine: 0.15}
}

// index returns n entries with their tools and vectors. Each hundredth has the same tag and zone.
func (t *topics) index(tb testing.TB, n, tools int) *Index {
	m := new(Index)
	m.UseModel("m")
	const perSource = 500
	for first := 0; first < n; first += perSource {
		var entries []index.Entry
		for i := first; i < first+perSource; i++ {
			e := index.Entry{JSON: fmt.Appendf(nil, `{"identifier":"urn:air:a.example:e%d","displayName":"w%d service","tags":["t%d"],"zone":"t%[3]d"}`, i, t.IntN(50), i%100)}
			for j := range tools {
				e.Tools = append(e.Tools, index.Tool{Name: fmt.Sprint("tool", j), Description: fmt.Sprintf("w%d of%d", t.IntN(500), i)})
			}
			entries = append(entries, e)
		}
		source, vectors := fmt.Sprint(first), map[Item]vector.Vector{}
		if err := m.Replace(tb.Context(), source, entries); err != nil {
			tb.Fatal(err)
		}
		for _, it := range m.IncompleteItems(source) {
			vectors[it] = t.vector()
		}
		m.AddVectors("m", source, vectors)
	}
	return m
}

func TestEstimatesLoseFewMatchesOnAnyPageAndWithAnyFilter(t *testing.T) {
	topics := newTopics()
	m := topics.index(t, 1500, 2)
	for name, filters := range map[string][]index.Filter{
		"no filter":        nil,
		"a narrow filter":  {{Key: index.Key{Path: "tags"}, Values: []string{"t1", "t2"}}},
		"a scanned filter": {{Key: index.Key{Path: "zone"}, Values: []string{"t1", "t2"}}},
	} {
		var kept, wanted int
		for i := range 10 {
			q, meaning := index.Query{Text: fmt.Sprint("w", i), Filters: filters}, topics.meaning()
			search := func(paging index.Paging) index.Page {
				page, err := m.SearchByMeaning(t.Context(), q, meaning, paging)
				if err != nil {
					t.Fatal(err)
				}
				return page
			}
			vectors := m.vectorCount
			m.vectorCount = 0 // A small index is exact.
			exact := search(index.Paging{Size: 1500}).Hits
			m.vectorCount = vectors

			var paged []string
			for page := search(index.Paging{Size: 10}); ; page = search(index.Paging{Size: 10, After: page.Next}) {
				for _, hit := range page.Hits {
					paged = append(paged, string(hit.JSON))
				}
				if page.Next == nil {
					break
				}
			}
			for at, hit := range exact {
				if wanted++; slices.Contains(paged[:min(len(paged), at/10*10+10)], string(hit.JSON)) {
					kept++
				}
			}
			total := search(index.Paging{Size: 10, Count: true}).Total
			counts, err := m.FacetsByMeaning(t.Context(), q, meaning, []index.Facet{{Key: index.Key{Path: "tags"}, MinCount: 1}})
			if err != nil || counts[0].OtherCount != total || len(paged) > total || len(paged) < total*97/100 {
				t.Errorf("with %s, the total is %d, the pages have %d, and the facet is %v: %v", name, total, len(paged), counts, err)
			}
			if n := len(paged); len(slices.Compact(slices.Sorted(slices.Values(paged)))) < n {
				t.Errorf("with %s, the pages repeat an entry", name)
			}
		}
		if wanted == 0 || kept < wanted*97/100 {
			t.Errorf("with %s, %d of %d entries are on their page", name, kept, wanted)
		}
	}
}

func BenchmarkSearchByMeaning(b *testing.B) {
	for _, tools := range []int{0, 10} {
		b.Run(fmt.Sprintf("100,000 entries with %d tools each", tools), func(b *testing.B) {
			topics := newTopics()
			m := topics.index(b, 100_000, tools)
			for name, count := range map[string]bool{"a page": false, "a page and the total": true} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						q := index.Query{Text: fmt.Sprint("w", topics.IntN(50))}
						if _, err := m.SearchByMeaning(b.Context(), q, topics.meaning(), index.Paging{Size: 10, Tools: 5, Count: count}); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		})
	}
}
