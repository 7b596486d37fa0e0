package index

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Facets implements Index.
func (m *Memory) Facets(ctx context.Context, q Query, facets []Facet) ([]Counts, error) {
	all, docs, err := m.listedFacets(ctx, q, facets)
	if err != nil {
		return nil, err
	}
	// This is slow, so it holds no lock: a Replace that waited would hold up all queries.
	for i, facet := range facets {
		if !facet.Key.isListed() {
			all[i] = commonest(lookUpBuckets(ctx, facet.Key, docs), facet)
		}
	}
	return all, ctx.Err()
}

// listedFacets counts the facets that have lists. If there are others, it returns the docs that match too.
func (m *Memory) listedFacets(ctx context.Context, q Query, facets []Facet) (all []Counts, docs []*doc, _ error) {
	mt := m.match(ctx, q)
	defer mt.close()
	needsDocs := slices.ContainsFunc(facets, func(f Facet) bool { return !f.Key.isListed() })
	matching := make([]bool, len(m.docs))
	err := mt.each(func(id docID) {
		if matching[id] = mt.matches(id); matching[id] && needsDocs {
			docs = append(docs, m.docs[id])
		}
	})
	if err != nil {
		return nil, nil, err
	}
	all = make([]Counts, len(facets))
	for i, facet := range facets {
		if facet.Key.isListed() {
			all[i] = commonest(listedBuckets(m.values[facet.Key.Path], matching), facet)
		}
	}
	return all, docs, nil
}

func listedBuckets(lists map[string]postings, matching []bool) (buckets []Bucket) {
	for value, list := range lists {
		count := 0
		for _, p := range list {
			if matching[p.doc] {
				count++
			}
		}
		if count > 0 {
			buckets = append(buckets, Bucket{value, count})
		}
	}
	return buckets
}

func lookUpBuckets(ctx context.Context, key Key, docs []*doc) (buckets []Bucket) {
	type tally struct{ bucket, lastDoc int }
	tallies := map[string]tally{}
	for i, d := range docs {
		if ctx.Err() != nil {
			break
		}
		key.each(gjson.Parse(d.json), func(value string) {
			t, known := tallies[value]
			if !known {
				t.bucket, buckets = len(buckets), append(buckets, Bucket{Value: value})
			}
			if !known || t.lastDoc != i {
				buckets[t.bucket].Count++
			}
			tallies[value] = tally{t.bucket, i}
		})
	}
	return buckets
}

// commonest keeps the best buckets without sorting them all.
func commonest(buckets []Bucket, facet Facet) Counts {
	compare := func(a, b Bucket) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Value, b.Value)) }
	counts := Counts{Buckets: []Bucket{}}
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
