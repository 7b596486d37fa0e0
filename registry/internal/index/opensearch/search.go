package opensearch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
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

func hasText(q index.Query) bool { return strings.TrimSpace(q.Text) != "" }

// queryFilter returns the filter that selects the entries that a query matches, without scoring them.
func queryFilter(q index.Query) object { return withText(q, conditionFilter(q)) }

// withText narrows a filter to the documents that share a word with a query's text, if it has one.
func withText(q index.Query, filter object) object {
	if !hasText(q) {
		return allOf(filter)
	}
	return allOf(filter, anyOf(termsField, newRequest(q.Text).matchingTerms()...))
}

// Search implements index.Index.
func (ix *Index) Search(ctx context.Context, q index.Query, paging index.Paging) (page index.Page, err error) {
	search := ix.list
	if hasText(q) {
		search = ix.searchText
	}
	err = ix.retryQuery(ctx, func() error {
		page, err = search(ctx, q, paging)
		// The size of the hits is known only once they arrive, so a long reply is given up for a smaller page.
		for errors.Is(err, errLongReply) {
			paging.Size = max(1, paging.Size/6)
			page, err = search(ctx, q, paging)
		}
		return err
	})
	return page, err
}

// list answers a query without text.
func (ix *Index) list(ctx context.Context, q index.Query, paging index.Paging) (index.Page, error) {
	order := orderOf(paging)
	body := order.search(queryFilter(q), paging)
	body["track_total_hits"] = paging.Count
	reply, err := ix.readEntries(ctx, "", body, paging)
	if err != nil {
		return index.Page{}, err
	}
	page, hits := index.Page{Total: totalOf(reply)}, reply.Get("hits.hits").Array()
	n := paging.Fit(len(hits), func(i int) int { return shownLength(hits[i]) })
	if 0 < n && n < len(hits) {
		page.Next = new(order.cursor(hits[n-1]))
	}
	for _, found := range hits[:n] {
		hit, err := hitOf(found)
		if err != nil {
			return index.Page{}, err
		}
		page.Hits = append(page.Hits, hit)
	}
	return page, nil
}

// readEntries runs a search for the entries of a page. It returns errLongReply if they are far more than paging.MaxBytes.
func (ix *Index) readEntries(ctx context.Context, preference string, body object, paging index.Paging) (gjson.Result, error) {
	body["_source"] = object{"includes": []string{"stored.shown"}, "excludes": []string{"stored.shown.tools"}}
	client := *ix.client
	if paging.MaxBytes > 0 && paging.Size > 1 {
		const slack = 4 << 20 // for escapes, tools, and the hit after the page
		client.maxReply = int64(paging.MaxBytes) + slack
	}
	return client.search(ctx, ix.alias, preference, body)
}

func totalOf(reply gjson.Result) int { return int(reply.Get("hits.total.value").Int()) }

func shownLength(found gjson.Result) int { return len(found.Get("_source.stored.shown.json").Raw) }

// hitOf reads a hit of readEntries.
func hitOf(found gjson.Result) (index.Hit, error) {
	var shown entryCopy
	if json.Unmarshal([]byte(found.Get("_source.stored.shown").Raw), &shown) != nil || !gjson.Valid(shown.JSON) {
		return index.Hit{}, errMalformed
	}
	return index.Hit{
		JSON: []byte(shown.JSON), FirstSeen: time.UnixMilli(shown.FirstSeen).UTC(),
		Source: shown.Source, Endpoint: shown.Endpoint, State: cmp.Or(shown.State, index.Unchecked), ToolCount: shown.ToolCount,
	}, nil
}
