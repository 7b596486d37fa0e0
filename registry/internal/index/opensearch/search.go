package opensearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// errPartial means that a reply covers only a part of the index.
var errPartial = errors.New("some shards have failed or timed out")

// search runs a search, and refuses a reply that is not complete.
func (c *client) search(ctx context.Context, target, preference string, body object) (gjson.Result, error) {
	path := "/" + target + "/_search?allow_partial_search_results=false"
	if preference != "" {
		path += "&preference=" + preference
	}
	reply, err := c.call(ctx, http.MethodPost, path, body)
	if err != nil {
		return reply, err
	}
	shards := reply.Get("_shards")
	if total := shards.Get("total").Int(); total == 0 || shards.Get("successful").Int() < total || shards.Get("failed").Int() > 0 || reply.Get("timed_out").Bool() {
		return reply, errPartial
	}
	return reply, nil
}

// retryQuery calls query up to three times, and turns its last failure into index.ErrUnavailable.
// A search can fail just because a node stops or the alias is switched while it runs.
func (ix *Index) retryQuery(ctx context.Context, query func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := ix.Ready(ctx); err != nil {
		return err
	}
	err := retry(ctx, 3, query)
	ix.noteAccess(searching, err)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	ix.searchFailures.Do(func() { ix.log.Load().Error("a search in OpenSearch has failed", zap.Error(err)) })
	return fmt.Errorf("%w: %w", index.ErrUnavailable, err)
}

// queryFilter returns the filter that selects the entries that a query matches, without scoring them.
func queryFilter(q index.Query) object {
	if strings.TrimSpace(q.Text) == "" {
		return allOf(conditionFilter(q))
	}
	return allOf(conditionFilter(q), anyOf(termsField, analyzer.Request(q.Text)...))
}

// Search implements index.Index.
func (ix *Index) Search(ctx context.Context, q index.Query, paging index.Paging) (page index.Page, err error) {
	err = ix.retryQuery(ctx, func() error {
		page, err = ix.searchOnce(ctx, q, paging)
		return err
	})
	return page, err
}

func (ix *Index) searchOnce(ctx context.Context, q index.Query, paging index.Paging) (page index.Page, err error) {
	// One more hit than the page needs shows whether a page follows.
	body := object{"query": queryFilter(q), "size": paging.Size + 1, "track_total_hits": paging.Count, "_source": []string{"stored.shown"}}
	order := orderOf(paging)
	terms, shardPreference := analyzer.Request(q.Text), ""
	if len(terms) > 0 {
		r, inCursor := ranking{}, false
		if paging.Order == index.ByRelevance && paging.After != nil {
			r, inCursor = decodeRanking(terms, paging.After.Text)
		}
		if !inCursor {
			if r, err = ix.newRanking(ctx, terms); err != nil {
				return page, err
			}
		}
		if paging.Order == index.ByRelevance {
			order = sortOrder{field: scoreField, ranking: r.encode()}
		} else {
			body["track_scores"] = true
		}
		body["query"] = object{"bool": object{"must": r.query(), "filter": conditionFilter(q)}}
		shardPreference = preference(terms)
	}
	body["sort"] = order.sort()
	if paging.After != nil {
		body["search_after"] = order.after(*paging.After)
	}
	if paging.Skip > 0 {
		body["from"] = paging.Skip
	}
	// The size of the hits is known only once they arrive, so a long reply is given up for a smaller page.
	client := *ix.client
	if paging.MaxBytes > 0 && paging.Size > 1 {
		const slack = 4 << 20 // for escapes, and the hit after the page
		client.maxReply = int64(paging.MaxBytes) + slack
	}
	reply, err := client.search(ctx, ix.alias, shardPreference, body)
	if errors.Is(err, errLongReply) {
		paging.Size = max(1, paging.Size/6)
		return ix.searchOnce(ctx, q, paging)
	}
	if err != nil {
		return page, err
	}

	page.Total = int(reply.Get("hits.total.value").Int())
	hits := reply.Get("hits.hits").Array()
	if n := paging.Fit(len(hits), func(i int) int { return len(hits[i].Get("_source.stored.shown.json").Raw) }); n < len(hits) {
		if hits = hits[:n]; len(hits) > 0 {
			page.Next = order.cursor(hits[len(hits)-1].Get("sort").Array())
		}
	}
	for _, hit := range hits {
		shown := hit.Get("_source.stored.shown")
		found := index.Hit{JSON: []byte(shown.Get("json").Str), FirstSeen: time.UnixMilli(shown.Get("first_seen").Int()).UTC()}
		if !gjson.ValidBytes(found.JSON) {
			return index.Page{}, errMalformed
		}
		if len(terms) > 0 {
			found.Score = index.Score(float32(hit.Get("_score").Num))
		}
		page.Hits = append(page.Hits, found)
	}
	return page, nil
}

// Facets implements index.Index.
func (ix *Index) Facets(ctx context.Context, q index.Query, facets []index.Facet) ([]index.Counts, error) {
	aggregations := object{}
	for i, facet := range facets {
		at := locate(facet.Key)
		// Each shard reports only its commonest values. Asking it for many more keeps the sums right.
		terms := object{"field": at.field, "size": max(1, facet.Limit), "shard_size": 1000 + 2*facet.Limit}
		if at.field == distinctField || at.field == otherField {
			terms["include"] = at.prefix + ".*"
		}
		aggregations[strconv.Itoa(i)] = object{"terms": terms}
	}
	var reply gjson.Result
	err := ix.retryQuery(ctx, func() (err error) {
		reply, err = ix.client.search(ctx, ix.alias, "", object{"query": queryFilter(q), "size": 0, "track_total_hits": false, "aggs": aggregations})
		return err
	})
	if err != nil {
		return nil, err
	}
	var all []index.Counts
	for i, facet := range facets {
		prefix, found := locate(facet.Key).prefix, reply.Get("aggregations."+strconv.Itoa(i))
		counts := index.Counts{Buckets: []index.Bucket{}, OtherCount: int(found.Get("sum_other_doc_count").Int())}
		for _, bucket := range found.Get("buckets").Array() {
			if count := int(bucket.Get("doc_count").Int()); count >= facet.MinCount && len(counts.Buckets) < facet.Limit {
				counts.Buckets = append(counts.Buckets, index.Bucket{Value: strings.TrimPrefix(bucket.Get("key").Str, prefix), Count: count})
			} else {
				counts.OtherCount += count
			}
		}
		all = append(all, counts)
	}
	return all, nil
}
