package federation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// The limits on what one upstream may cost for one merged page.
const (
	// An upstream may delay a search by 700 ms. timeout leaves a little of that for merging.
	timeout = 680 * time.Millisecond
	// maxRequests and maxExamined limit the work on an upstream whose results are mostly
	// invalid or repeated.
	maxRequests = 5
	maxExamined = 500
)

// fullPage is the largest pageSize that ARD allows. Asking for it gets the most from an
// upstream that has no paging, and keeps its tokens valid if the client's pageSize changes.
const fullPage = 100

var errLongToken = fmt.Errorf("%w: its pageToken is past the limit of %d bytes", ardapi.ErrBadReply, maxTokenSize)

// batch is what one upstream offers for one merged page.
type batch struct {
	upstream   *Upstream
	candidates []candidate
	// end is where the upstream's list continues if all candidates are used.
	end position
	// examined counts the results that were checked, usable or not.
	examined int
	// answered is set if a request succeeded, and failed if one failed or none was allowed.
	answered, failed bool
}

// collect fetches as many of an upstream's results as the page can use. It returns an error
// only if our own index fails. A failure of the upstream only sets batch.failed.
func (s *search) collect(ctx context.Context, u *Upstream) (batch, error) {
	b := batch{upstream: u, end: s.State.Upstreams[u.key]}
	if b.end.Done {
		return b, nil
	}
	isProbe, allowed := u.breaker.allow()
	if !allowed {
		u.onOutcome(Paused)
		b.failed = true
		return b, nil
	}
	try := attempt{isProbe: isProbe, clientToken: b.end.Token != ""}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var indexErr error
	for range maxRequests {
		known := len(b.candidates)
		if try.err = s.readPage(limited, &b); try.err != nil {
			try.timedOut = errors.Is(limited.Err(), context.DeadlineExceeded)
			b.failed = true
		}
		var enough bool
		if indexErr = s.markIndexed(ctx, b.candidates[known:]); indexErr == nil {
			enough, indexErr = s.hasEnough(&b)
		}
		if enough || indexErr != nil || b.failed || b.end.Done || b.examined >= maxExamined {
			break
		}
	}
	try.answered, try.canceled = b.answered, ctx.Err() != nil
	u.record(try)
	return b, indexErr
}

// readPage fetches the upstream's page at b.end, adds its usable results to b, and moves b.end on.
func (s *search) readPage(ctx context.Context, b *batch) error {
	size := fullPage
	if b.end == (position{}) && !b.answered {
		// Most clients want only the first page, so start with a small request.
		size = min(2*s.PageSize, fullPage)
	}
	reply, err := b.upstream.client.Search(ctx, s.upstreamRequest(size, b.end.Token))
	if err != nil {
		return err
	}
	b.answered = true

	if reached := s.addCandidates(ctx, b, reply.Results); reached < len(reply.Results) {
		// The rest of this page is left for the next merged page.
		b.end.Offset = max(b.end.Offset, reached)
		return ctx.Err()
	}
	b.end, err = b.end.afterPage(reply, size)
	return err
}

// addCandidates adds the valid and new results of the page at b.end to b. It returns the offset
// that it has reached, which is short of the page's end if it runs out of time or meets maxExamined.
func (s *search) addCandidates(ctx context.Context, b *batch, results []json.RawMessage) (reached int) {
	at := b.end
	if s.State.seenIsComplete() {
		// The upstream's order may have changed since the page was last fetched. Going
		// back finds the results that have moved up, and Seen keeps out the repeats.
		at.Offset = max(0, at.Offset-fullPage)
	}
	for ; at.Offset < len(results) && b.examined < maxExamined && ctx.Err() == nil; at.Offset++ {
		b.examined++
		c, ok := s.check(results[at.Offset], b.upstream)
		if !ok || s.seen[digestOf(c.identifier)] || slices.ContainsFunc(b.candidates, func(have candidate) bool { return have.identifier == c.identifier }) {
			continue
		}
		c.rank, c.at = at.Rank+at.Offset, at
		b.candidates = append(b.candidates, c)
	}
	return at.Offset
}

// afterPage returns where an upstream's list continues once the whole page at p has been
// read. size is the pageSize that was asked for.
func (p position) afterPage(reply ardapi.SearchReply, size int) (position, error) {
	count, token := len(reply.Results), reply.PageToken
	// An upstream without paging sends no token even if it has more. One that
	// sends more than it was asked for ignores pageSize, so a larger one is no use.
	largerPageHasMore := count == size || count < size && token != ""
	switch {
	case size < fullPage && largerPageHasMore:
		// The token of a small page may not work with another pageSize. So ask
		// for a full first page, and skip what has been read.
		return position{Offset: count}, nil
	case token == "" || token == p.Token:
		return position{Done: true}, nil
	case !tokenFits(token):
		return position{Done: true}, errLongToken
	}
	return position{Token: token, Rank: p.Rank + count}, nil
}

// upstreamRequest returns the request to send. It always has the federation mode none, so
// that a ring of registries cannot loop.
func (s *search) upstreamRequest(size int, token string) ardapi.SearchRequest {
	query := ardapi.Query{Text: s.Query.Text, Filter: map[string][]string{}, Context: s.Context}
	for _, f := range s.Query.Filters {
		query.Filter[f.Key.Path] = f.Values
	}
	return ardapi.SearchRequest{Query: query, Federation: ardapi.FederationNone, PageSize: size, PageToken: token}
}

// markIndexed marks the candidates whose identifier is in our own index.
func (s *search) markIndexed(ctx context.Context, candidates []candidate) error {
	identifiers := make([]string, len(candidates))
	for i, c := range candidates {
		identifiers[i] = c.identifier
	}
	entries, err := s.lookUp(ctx, index.Query{}, identifiers)
	for i := range candidates {
		candidates[i].indexed = entries[candidates[i].identifier] != nil
	}
	return err
}

// hasEnough reports whether the page can be filled from the batch and from our own hits
// that rank ahead of the upstream's next result.
func (s *search) hasEnough(b *batch) (bool, error) {
	own, err := s.ownPage()
	nextRank := b.end.Rank + b.end.Offset
	n := min(max(nextRank+1-s.State.OwnRank, 0), len(own.Hits))
	if firstDown := slices.IndexFunc(own.Hits, func(hit index.Hit) bool { return hit.State == index.Down }); firstDown >= 0 {
		n = min(n, firstDown)
	}
	for _, c := range b.candidates {
		if !c.indexed {
			n++
		}
	}
	return n >= s.PageSize, err
}
