package opensearch

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// textSearch answers a query with text in two steps. It finds the order of the entries, for which it
// looks at more than a page has, and then reads the page's entries and their best tools.
type textSearch struct {
	ix *Index
	ranking
	// filter is the query's conditionFilter.
	filter object
}

// match is the document of an entry that matches.
type match struct {
	id        string
	relevance float32
}

func matchOf(found gjson.Result) match {
	return match{found.Get("_id").Str, float32(found.Get("_score").Num)}
}

func (ix *Index) searchText(ctx context.Context, q index.Query, paging index.Paging) (page index.Page, err error) {
	s, req, inCursor := textSearch{ix: ix, filter: conditionFilter(q)}, newRequest(q.Text), false
	if paging.Order == index.ByRelevance && paging.After != nil {
		s.ranking, inCursor = decodeRanking(req, paging.After.Text)
	}
	if !inCursor {
		if s.ranking, err = ix.newRanking(ctx, req); err != nil {
			return page, err
		}
	}
	matches, err := s.inOrder(ctx, paging)
	if err == nil {
		page, err = s.read(ctx, matches, paging)
	}
	if err == nil && paging.Count {
		var reply gjson.Result
		reply, err = ix.client.search(ctx, ix.alias, s.preference(), object{"query": queryFilter(q), "size": 0, "track_total_hits": true})
		page.Total = totalOf(reply)
	}
	return page, err
}

// inOrder returns the entries of a page, and one more if there is one.
func (s textSearch) inOrder(ctx context.Context, paging index.Paging) (matches []index.Ranked[match], err error) {
	if paging.Order == index.ByRelevance {
		matches, err = index.Arrange(paging, func(after *index.Cursor, n int, without []string) ([]index.Ranked[match], error) {
			return s.fetch(ctx, after, n, without)
		})
		return matches[min(paging.Skip, len(matches)):], err
	}
	order := orderOf(paging)
	hits, err := s.find(ctx, order.search(object{"bool": object{"must": s.query(), "filter": s.filter}}, paging))
	for _, found := range hits {
		matches = append(matches, index.Ranked[match]{Cursor: order.cursor(found), Item: matchOf(found)})
	}
	return matches, err
}

// find runs a search whose hits have scores, and no entries.
func (s textSearch) find(ctx context.Context, body object) ([]gjson.Result, error) {
	body["_source"], body["track_scores"], body["track_total_hits"] = false, true, false
	reply, err := s.ix.client.search(ctx, s.ix.alias, s.preference(), body)
	return reply.Get("hits.hits").Array(), err
}

// fetch is an index.Fetch. The entries that are down have a search of their own, since Lucene
// skips the entries that score too low only if it sorts by the score first.
func (s textSearch) fetch(ctx context.Context, after *index.Cursor, n int, without []string) (matches []index.Ranked[match], _ error) {
	state, encoded := locatePath(index.StateKey), s.encode()
	isDown := equals(state.field, state.keyword(string(index.Down)))
	for _, down := range []bool{false, true} {
		if len(matches) == n || !down && after != nil && after.Down {
			continue
		}
		required, excluded := []object{s.filter}, []object{anyOf(submitterField, without...)}
		if down {
			required = append(required, isDown)
		} else {
			excluded = append(excluded, isDown)
		}
		body := object{
			"query": object{"bool": object{"must": s.query(), "filter": required, "must_not": excluded}},
			"size":  n - len(matches), "docvalue_fields": []string{submitterField},
			// This is the order of index.CompareRanks.
			"sort": []object{
				{"_score": "desc"}, {submittedField: object{"unmapped_type": "long", "missing": 0}}, {firstSeenField: "asc"}, {keyField: "asc"},
			},
		}
		if after != nil && after.Down == down {
			body["search_after"] = rankValues(*after)
		}
		hits, err := s.find(ctx, body)
		if err != nil {
			return nil, err
		}
		for _, found := range hits {
			m := matchOf(found)
			matches = append(matches, index.Ranked[match]{Item: m, Submitter: found.Get("fields." + submitterField + ".0").Str, Cursor: index.Cursor{
				Down: down, Number: -found.Get("sort.0").Num, Submitted: found.Get("sort.1").Bool(),
				FirstSeen: found.Get("sort.2").Int(), Identifier: found.Get("sort.3").Str, Text: encoded,
			}})
		}
	}
	return matches, nil
}

// rankValues returns the sort values of fetch for a cursor. That comes from a client, so its relevance is clamped.
func rankValues(c index.Cursor) []any {
	submitted := 0
	if c.Submitted {
		submitted = 1
	}
	return []any{float32(min(max(-c.Number, 0), 2)), submitted, c.FirstSeen, c.Identifier}
}

// read returns the page that starts with matches. It leaves out an entry that has gone since it was found.
func (s textSearch) read(ctx context.Context, matches []index.Ranked[match], paging index.Paging) (page index.Page, _ error) {
	var ids []string
	for _, m := range matches[:min(len(matches), paging.Size)] {
		ids = append(ids, m.Item.id)
	}
	if len(ids) == 0 {
		return page, nil
	}
	query := object{"filter": []object{{"ids": object{"values": ids}}, s.filter}}
	if paging.Tools > 0 && (s.isNamed || s.tools.scored() > 0) {
		query["should"] = []object{s.entryQuery(), s.toolsQuery(paging.Tools)}
	}
	reply, err := s.ix.readEntries(ctx, s.preference(), object{"query": object{"bool": query}, "size": len(ids), "track_total_hits": false}, paging)
	if err != nil {
		return page, err
	}
	hits := make([]gjson.Result, len(ids))
	for _, found := range reply.Get("hits.hits").Array() {
		at := slices.Index(ids, found.Get("_id").Str)
		if at < 0 {
			return page, errMalformed
		}
		hits[at] = found
	}
	n := paging.Fit(len(hits), func(i int) int { return shownLength(hits[i]) })
	if n < len(matches) {
		page.Next = &matches[n-1].Cursor
	}
	for i, found := range hits[:n] {
		if !found.Exists() {
			continue
		}
		hit, err := hitOf(found)
		if err == nil {
			hit.Relevance = matches[i].Item.relevance
			hit.Score = index.Score(hit.Relevance)
			hit.Tools, err = toolHits(found, hit.Relevance)
		}
		if err != nil {
			return index.Page{}, err
		}
		page.Hits = append(page.Hits, hit)
	}
	return page, nil
}
