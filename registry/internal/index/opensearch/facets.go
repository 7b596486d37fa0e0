package opensearch

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Facets implements index.Index.
func (ix *Index) Facets(ctx context.Context, q index.Query, facets []index.Facet) ([]index.Counts, error) {
	filter, aggregations := queryFilter(q), object{}
	if len(facets) == 1 && facets[0].AsFilter {
		filter = withText(q, allOf(append(conditions(q, ""), anyOf(roleField, roleLatest, roleOlder))...))
	}
	for i, facet := range facets {
		aggregations[strconv.Itoa(i)] = valuesAggregation(facet)
	}
	reply, err := ix.aggregate(ctx, filter, aggregations)
	if err != nil {
		return nil, err
	}
	var all []index.Counts
	for i, facet := range facets {
		found := reply.Get(strconv.Itoa(i))
		buckets, err := ix.bucketsOf(ctx, q, facet, found)
		if err != nil {
			return nil, err
		}
		counts := index.Counts{Buckets: []index.Bucket{}, OtherCount: int(found.Get("sum_other_doc_count").Int())}
		for _, bucket := range buckets {
			if bucket.Count >= facet.MinCount && len(counts.Buckets) < facet.Limit {
				counts.Buckets = append(counts.Buckets, bucket)
			} else {
				counts.OtherCount += bucket.Count
			}
		}
		all = append(all, counts)
	}
	return all, nil
}

func (ix *Index) aggregate(ctx context.Context, filter, aggregations object) (reply gjson.Result, err error) {
	err = ix.retryQuery(ctx, func() (err error) {
		reply, err = ix.client.search(ctx, ix.alias, "", object{"query": filter, "size": 0, "track_total_hits": false, "aggs": aggregations})
		return err
	})
	return reply.Get("aggregations"), err
}

// valuesAggregation counts the documents that have each of a facet's values.
func valuesAggregation(facet index.Facet) object {
	at := locate(facet.Key)
	// Each shard reports only its commonest values. Asking it for many more keeps the sums right.
	terms := object{"field": at.field, "size": max(1, facet.Limit), "shard_size": 1000 + 2*facet.Limit}
	if at.field == distinctField || at.field == otherField {
		terms["include"] = at.prefix + ".*"
	}
	aggregation := object{"terms": terms}
	if facet.ByValue {
		aggregation = object{"composite": object{
			"size": max(1, facet.Limit), "after": object{"value": at.keyword(facet.After)},
			"sources": []object{{"value": object{"terms": object{"field": at.field}}}},
		}}
	}
	if facet.AsFilter {
		aggregation["aggs"] = object{roleOlder: object{"filter": equals(roleField, roleOlder)}}
	}
	return aggregation
}

// bucketsOf reads the reply to a valuesAggregation. An entry has a document for each version,
// so the values that an earlier version has are counted again, each as a filter.
func (ix *Index) bucketsOf(ctx context.Context, q index.Query, facet index.Facet, found gjson.Result) (buckets []index.Bucket, _ error) {
	prefix, filters := locate(facet.Key).prefix, object{}
	for i, bucket := range found.Get("buckets").Array() {
		key := bucket.Get("key")
		if facet.ByValue {
			key = key.Get("value")
		}
		value := strings.TrimPrefix(key.Str, prefix)
		buckets = append(buckets, index.Bucket{Value: value, Count: int(bucket.Get("doc_count").Int())})
		if bucket.Get(roleOlder+".doc_count").Int() > 0 {
			narrower := q
			narrower.Filters = append(slices.Clip(q.Filters), index.Filter{Key: facet.Key, Values: []string{value}})
			filters[strconv.Itoa(i)] = object{"filter": conditionFilter(narrower)}
		}
	}
	if len(filters) == 0 {
		return buckets, nil
	}
	exact, err := ix.aggregate(ctx, withText(q, anyOf(roleField, roleLatest, roleOlder)), filters)
	for i := range buckets {
		if count := exact.Get(strconv.Itoa(i) + ".doc_count"); count.Exists() {
			buckets[i].Count = int(count.Int())
		}
	}
	slices.SortStableFunc(buckets, facet.Compare)
	return buckets, err
}
