package memory

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Facets implements index.Index.
func (m *Index) Facets(ctx context.Context, q index.Query, facets []index.Facet) ([]index.Counts, error) {
	return m.FacetsByMeaning(ctx, q, nil, facets)
}

// FacetsByMeaning is Facets with the embedding of the query's text, which may be nil.
func (m *Index) FacetsByMeaning(ctx context.Context, q index.Query, meaning *Meaning, facets []index.Facet) (all []index.Counts, err error) {
	const manyFacets = 3
	err = inTurns(ctx, isCostly(q) || len(facets) > manyFacets || slices.ContainsFunc(facets, isScanned), func(t *turn) error {
		mt := m.match(t, q, meaning)
		defer mt.close()
		if needsScan(q) {
			mt.detach(nil)
		}
		all, err = mt.countFacets(facets)
		return err
	})
	return all, err
}

// isScanned reports whether a facet has no posting lists to count.
func isScanned(f index.Facet) bool { return !keyIsCounted(f.Key) && !keyIsState(f.Key) }

func (mt *matcher) countFacets(facets []index.Facet) ([]index.Counts, error) {
	matching := make([]bool, len(mt.docs))
	var earlier []docID
	err := mt.eachToCount(func(id docID) {
		if matching[id] = mt.matches(id); !matching[id] && mt.visibility[id] == older {
			earlier = append(earlier, id)
		}
	})
	if err != nil {
		return nil, err
	}
	all := make([]index.Counts, len(facets))
	var scanned []int
	for i, facet := range facets {
		switch {
		case keyIsState(facet.Key):
			all[i] = topBuckets(mt.stateBuckets(matching), facet)
		case mt.isDetached || isScanned(facet): // Posting lists can only be read under the lock.
			scanned = append(scanned, i)
		case facet.AsFilter:
			all[i] = topBuckets(indexedBuckets(mt.values[facet.Key.Path], matching, mt.versionsOf(earlier)), facet)
		default:
			all[i] = topBuckets(indexedBuckets(mt.values[facet.Key.Path], matching, nil), facet)
		}
	}
	if len(scanned) > 0 && !mt.isDetached {
		mt.detach(nil)
	}
	for _, i := range scanned {
		buckets, uncounted := mt.scannedBuckets(facets[i].Key, matching)
		if err := mt.turn.failure(); err != nil {
			return nil, err
		}
		all[i] = topBuckets(buckets, facets[i]).Fit(index.MaxReply)
		all[i].OtherCount += uncounted
	}
	return all, nil
}

func (mt *matcher) stateBuckets(matching []bool) (buckets []index.Bucket) {
	counts := map[index.State]int{}
	for id, d := range mt.docs {
		if matching[id] {
			counts[d.State]++
		}
	}
	for state, count := range counts {
		buckets = append(buckets, index.Bucket{Value: string(state), Count: count})
	}
	return buckets
}

// version is a doc that passes the filters, among the others of its identifier.
type version struct {
	// latest stands for the identifier. age is 1 for the latest version, and 0 for a doc that is of no interest.
	latest docID
	age    int32
	// isEarlierMatch is set if the doc would match, were it not for a later version.
	isEarlierMatch bool
}

// versionsOf returns, by docID, the versions of the identifiers of some earlier docs that have the query's text.
func (mt *matcher) versionsOf(earlier []docID) []version {
	if len(earlier) == 0 {
		return nil
	}
	versions := make([]version, len(mt.docs))
	for _, id := range earlier {
		if !mt.passes(id) {
			continue
		}
		if versions[id].age == 0 {
			copies := mt.copies[mt.docs[id].Identifier]
			for i, other := range copies {
				if mt.visibility[other] != hidden && mt.passes(other) {
					versions[other] = version{latest: copies[0], age: int32(i + 1)}
				}
			}
		}
		versions[id].isEarlierMatch = true
	}
	return versions
}

// countEarlier counts the identifiers whose latest version in a list is an earlier match.
func countEarlier(list postings, versions []version) (count int) {
	if versions == nil {
		return 0
	}
	latest := map[docID]version{}
	for _, p := range list {
		if v := versions[p.doc]; v.age > 0 && (latest[v.latest].age == 0 || v.age < latest[v.latest].age) {
			latest[v.latest] = v
		}
	}
	for _, v := range latest {
		if v.isEarlierMatch {
			count++
		}
	}
	return count
}

func indexedBuckets(lists map[string]postings, matching []bool, versions []version) (buckets []index.Bucket) {
	for value, list := range lists {
		count := countEarlier(list, versions)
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
// Once the buckets take 64 MiB, new values get none, and are only counted in uncounted.
func (mt *matcher) scannedBuckets(key index.Key, matching []bool) (buckets []index.Bucket, uncounted int) {
	const maxMemory, bucketMemory = 64 << 20, 128
	memory := 0
	type tally struct{ bucket, lastDoc int }
	tallies := map[string]tally{}
	for i, d := range mt.docs {
		if !matching[i] || !mt.turn.read(len(d.JSON)) {
			continue
		}
		key.Each(gjson.Parse(d.JSON), func(value string) {
			t, known := tallies[value]
			if !known {
				if memory > maxMemory {
					uncounted++
					return
				}
				memory += bucketMemory + len(value)
				t.bucket = len(buckets)
				buckets = append(buckets, index.Bucket{Value: value})
			}
			if !known || t.lastDoc != i {
				buckets[t.bucket].Count++
			}
			tallies[value] = tally{t.bucket, i}
		})
	}
	return buckets, uncounted
}

// topBuckets returns the first buckets in the facet's order, without sorting them all.
func topBuckets(buckets []index.Bucket, facet index.Facet) index.Counts {
	counts := index.Counts{Buckets: []index.Bucket{}}
	for _, bucket := range buckets {
		counts.OtherCount += bucket.Count
		if bucket.Count < facet.MinCount || facet.ByValue && bucket.Value <= facet.After {
			continue
		}
		if n := len(counts.Buckets); n > 0 && n == facet.Limit && facet.Compare(bucket, counts.Buckets[n-1]) > 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(counts.Buckets, bucket, facet.Compare)
		counts.Buckets = slices.Insert(counts.Buckets, at, bucket)
		counts.Buckets = counts.Buckets[:min(len(counts.Buckets), facet.Limit)]
	}
	for _, bucket := range counts.Buckets {
		counts.OtherCount -= bucket.Count
	}
	return counts
}
