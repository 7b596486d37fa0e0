package memory

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Facets implements index.Index.
func (m *Index) Facets(ctx context.Context, q index.Query, facets []index.Facet) ([]index.Counts, error) {
	return m.FacetsByMeaning(ctx, q, nil, facets)
}

// FacetsByMeaning is Facets with the embedding of the query's text, which may be nil.
func (m *Index) FacetsByMeaning(ctx context.Context, q index.Query, meaning *Meaning, facets []index.Facet) ([]index.Counts, error) {
	all, docs, err := m.countIndexed(ctx, q, meaning, facets)
	if err != nil {
		return nil, err
	}
	// This is slow, so it runs without the read lock. Otherwise a Replace would wait for the
	// lock, and all new queries would wait behind it.
	for i, facet := range facets {
		if !keyIsCounted(facet.Key) {
			all[i] = topBuckets(scannedBuckets(ctx, facet.Key, docs), facet)
		}
	}
	return all, ctx.Err()
}

// countIndexed counts the facets that have posting lists. If there are others, it returns the docs that match too.
func (m *Index) countIndexed(ctx context.Context, q index.Query, meaning *Meaning, facets []index.Facet) (all []index.Counts, docs []*doc, _ error) {
	mt := m.match(ctx, q, meaning)
	defer mt.close()
	needsDocs := slices.ContainsFunc(facets, func(f index.Facet) bool { return !keyIsCounted(f.Key) })
	matching := make([]bool, len(m.docs))
	err := mt.each(func(id docID) {
		matching[id] = mt.matches(id)
		if matching[id] && needsDocs {
			docs = append(docs, m.docs[id])
		}
	})
	if err != nil {
		return nil, nil, err
	}
	all = make([]index.Counts, len(facets))
	for i, facet := range facets {
		if keyIsCounted(facet.Key) {
			all[i] = topBuckets(indexedBuckets(m.values[facet.Key.Path], matching), facet)
		}
	}
	return all, docs, nil
}

func indexedBuckets(lists map[string]postings, matching []bool) (buckets []index.Bucket) {
	for value, list := range lists {
		count := 0
		for _, p := range list {
			if matching[p.doc] {
				count++
			}
		}
		if count > 0 {
			buckets = append(buckets, index.Bucket{Value: value, Count: count})
		}
	}
	return buckets
}

// scannedBuckets counts the values at a key by reading each doc's JSON. A doc that repeats a value counts once.
func scannedBuckets(ctx context.Context, key index.Key, docs []*doc) (buckets []index.Bucket) {
	type tally struct{ bucket, lastDoc int }
	tallies := map[string]tally{}
	for i, d := range docs {
		if ctx.Err() != nil {
			break
		}
		key.Each(gjson.Parse(d.JSON), func(value string) {
			t, known := tallies[value]
			if !known {
				t.bucket = len(buckets)
				buckets = append(buckets, index.Bucket{Value: value})
			}
			if !known || t.lastDoc != i {
				buckets[t.bucket].Count++
			}
			tallies[value] = tally{t.bucket, i}
		})
	}
	return buckets
}

// topBuckets returns the buckets with the highest counts, without sorting them all.
func topBuckets(buckets []index.Bucket, facet index.Facet) index.Counts {
	compare := func(a, b index.Bucket) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Value, b.Value)) }
	counts := index.Counts{Buckets: []index.Bucket{}}
	for _, bucket := range buckets {
		counts.OtherCount += bucket.Count
		if n := len(counts.Buckets); bucket.Count < facet.MinCount || n > 0 && n == facet.Limit && compare(bucket, counts.Buckets[n-1]) > 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(counts.Buckets, bucket, compare)
		counts.Buckets = slices.Insert(counts.Buckets, at, bucket)
		counts.Buckets = counts.Buckets[:min(len(counts.Buckets), facet.Limit)]
	}
	for _, bucket := range counts.Buckets {
		counts.OtherCount -= bucket.Count
	}
	return counts
}
