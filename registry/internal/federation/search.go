// Package federation merges a registry's own search results with those of other
// registries, its upstreams.
//
// A search asks all upstreams at once (batch.go), keeps the results that are valid
// (result.go), and interleaves the lists by rank (merge.go). The server remembers
// nothing between pages: the client's page token holds a [State].
package federation

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// maxEmptyPages ends the paging after this many empty pages in a row. Otherwise an
// upstream that stays down, or sends useless results forever, would keep a client paging.
const maxEmptyPages = 5

// Request asks for one page of merged results.
type Request struct {
	// Index is this registry's own index, and Base its URL.
	Index index.Index
	Base  string
	// Block lists the publishers that are left out, with their subdomains.
	Block []string

	Query index.Query
	// Context is the query's @context as the client wrote it, or nil.
	Context  json.RawMessage
	PageSize int
	// MaxBytes limits what is read from Index at a time, as in index.Paging.
	MaxBytes int
	// Tools is how many matching tools each of our own hits has at most.
	Tools int
	// State is the Next of the previous page, or zero for the first page.
	State State
}

// Page is one page of merged results.
type Page struct {
	Results []Result
	// Next is nil on the last page.
	Next *State
	// Missed lists the base URLs of the upstreams whose results may be missing.
	Missed []string
	// KeywordsOnly is set if our own index could not rank by meaning.
	KeywordsOnly bool
}

// Result is an entry, with the two members that a search adds to it.
type Result struct {
	// Entry is a JSON object without score and source.
	Entry  json.RawMessage
	Score  int
	Source string
	// Own is set if the entry is from our own index.
	Own *index.Hit
}

// OwnResult returns the result for a hit of the registry at base.
func OwnResult(hit *index.Hit, base string) Result {
	return Result{Entry: hit.JSON, Score: hit.Score, Source: base, Own: hit}
}

func (r Result) isDown() bool { return r.Own != nil && r.Own.State == index.Down }

// search holds what the steps of one call to Search share.
type search struct {
	Request
	// seen holds the identifiers in State.Seen. It does not change during the search.
	seen map[digest]bool
	// ownPage returns a full page from our own index, which it searches only once.
	ownPage func() (index.Page, error)
}

// Search returns a page of results from our own index and the upstreams. It fails
// only if our own index does. An upstream that fails is listed in Page.Missed.
func Search(ctx context.Context, upstreams []*Upstream, req Request) (Page, error) {
	s := &search{Request: req, seen: req.State.seenSet()}
	batches := make([]batch, len(upstreams))
	group, groupCtx := errgroup.WithContext(ctx)
	s.ownPage = sync.OnceValues(func() (index.Page, error) { return s.searchOwn(groupCtx, req.PageSize) })
	group.Go(func() error {
		_, err := s.ownPage()
		return err
	})
	for i, u := range upstreams {
		group.Go(func() (err error) {
			batches[i], err = s.collect(groupCtx, u)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Page{}, err
	}
	own, _ := s.ownPage() // Wait has returned its error.
	s.State.OwnRanking = cmp.Or(s.State.OwnRanking, own.Ranking)
	if err := s.preferOwnCopies(ctx, own, batches); err != nil {
		return Page{}, err
	}

	m := s.merge(own, batches)
	for 0 < m.used[0] && m.used[0] < len(own.Hits) {
		// An index gives a cursor only for the end of a page, so ask for a page that
		// ends there. The index may have changed since, so merge again with its hits.
		var err error
		if own, err = s.searchOwn(ctx, m.used[0]); err != nil {
			return Page{}, err
		}
		m = s.merge(own, batches)
	}
	return s.page(own, batches, m), nil
}

// searchOwn returns the next size hits of our own index.
func (s *search) searchOwn(ctx context.Context, size int) (index.Page, error) {
	if s.State.OwnDone {
		return index.Page{}, nil
	}
	return s.Index.Search(ctx, s.Query, index.Paging{Size: size, MaxBytes: s.MaxBytes, Tools: s.Tools, After: s.State.OwnAfter, Ranking: s.State.OwnRanking})
}

// lookUp returns those of the identifiers that match q in our own index, with their hits.
// The hits past MaxBytes have no JSON.
func (s *search) lookUp(ctx context.Context, q index.Query, identifiers []string) (map[string]*index.Hit, error) {
	if len(identifiers) == 0 {
		return nil, nil
	}
	q.Filters = append(slices.Clip(q.Filters), index.Filter{Key: index.Key{Path: index.IdentifierKey}, Values: identifiers})
	paging := index.Paging{Size: len(identifiers), MaxBytes: s.MaxBytes, Ranking: s.State.OwnRanking}
	entries, total := map[string]*index.Hit{}, 0
	for {
		page, err := s.Index.Search(ctx, q, paging)
		for _, hit := range page.Hits {
			entries[identifierOf(hit.JSON)] = &hit
			if total += len(hit.JSON); s.MaxBytes > 0 && total > s.MaxBytes {
				hit.JSON = nil
			}
		}
		if paging.After = page.Next; err != nil || page.Next == nil {
			return entries, err
		}
	}
}

func identifierOf(entry json.RawMessage) string {
	return gjson.GetBytes(entry, index.IdentifierKey).Str
}

// preferOwnCopies makes sure that an identifier in our own index is never served from an
// upstream. If our own copy matches the query, it comes at its own rank, and the upstream's
// result is dropped. If only the upstream matched the text, our own copy takes the result's
// place, provided that it passes the filter.
func (s *search) preferOwnCopies(ctx context.Context, own index.Page, batches []batch) error {
	onPage := map[string]bool{}
	for _, hit := range own.Hits {
		onPage[identifierOf(hit.JSON)] = true
	}
	var identifiers []string
	for _, b := range batches {
		for _, c := range b.candidates {
			if c.indexed && !onPage[c.identifier] {
				identifiers = append(identifiers, c.identifier)
			}
		}
	}
	// Unless our own results have only this page, a copy may match on another one.
	if s.State.OwnAfter != nil || s.State.OwnDone || own.Next != nil {
		matching, err := s.lookUp(ctx, s.Query, identifiers)
		if err != nil {
			return err
		}
		identifiers = slices.DeleteFunc(identifiers, func(identifier string) bool { return matching[identifier] != nil })
	}
	replacements, err := s.lookUp(ctx, index.Query{Filters: s.Query.Filters}, identifiers)
	for i := range batches {
		b := &batches[i]
		b.candidates = slices.DeleteFunc(b.candidates, func(c candidate) bool {
			hit := replacements[c.identifier]
			return c.indexed && (hit == nil || hit.JSON == nil)
		})
		for j := range b.candidates {
			if c := &b.candidates[j]; c.indexed {
				c.Own = replacements[c.identifier]
				c.Entry, c.Source = c.Own.JSON, s.Base
			}
		}
	}
	return err
}

// page works out where each list continues, and whether another page follows.
func (s *search) page(own index.Page, batches []batch, m merged) Page {
	// A copy of ours that has taken an upstream's place may be down too.
	down := slices.DeleteFunc(slices.Clone(m.results), func(r Result) bool { return !r.isDown() })
	page := Page{Results: append(slices.DeleteFunc(slices.Clone(m.results), Result.isDown), down...), KeywordsOnly: s.State.OwnRanking == index.KeywordsOnly}
	next := State{
		OwnAfter: s.State.OwnAfter, OwnRank: s.State.OwnRank + m.used[0], OwnRanking: s.State.OwnRanking,
		Upstreams: map[string]position{}, Seen: appendSeen(s.State.Seen, m.fromUpstreams),
	}
	if m.used[0] == len(own.Hits) {
		next.OwnAfter, next.OwnDone = own.Next, own.Next == nil
	}
	if len(m.results) == 0 {
		next.EmptyPages = s.State.EmptyPages + 1
	}
	givingUp := next.EmptyPages >= maxEmptyPages

	more := !next.OwnDone
	for i, b := range batches {
		at := b.end
		if used := m.used[i+1]; used < len(b.candidates) {
			at = b.candidates[used].at
		}
		if b.failed || givingUp && !at.Done {
			page.Missed = append(page.Missed, b.upstream.URL())
		}
		// An upstream that has never answered is tried again on the next page,
		// but it is no reason to have a next page.
		if _, known := s.State.Upstreams[b.upstream.key]; known || b.answered {
			next.Upstreams[b.upstream.key] = at
			more = more || !at.Done && !givingUp
		}
	}
	if more {
		page.Next = &next
	}
	return page
}
