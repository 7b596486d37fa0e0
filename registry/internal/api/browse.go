package api

import (
	"context"
	"errors"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Found is a page of the search that /search makes by default.
type Found struct {
	Results   []federation.Result
	PageToken string
	// Total is zero if upstreams were asked, since ARD gives no totals.
	Total int
	// Missed has the upstreams that have failed. KeywordsOnly is set if the embeddings server has.
	Missed       []string
	KeywordsOnly bool
}

// AsksUpstreams reports whether Browse asks other registries. Without text it lists our own entries.
func (reg Registry) AsksUpstreams(q index.Query) bool { return len(reg.Upstreams) > 0 && q.Text != "" }

// MaxSkip returns the most results that Browse can skip, which bounds its work.
func (reg Registry) MaxSkip(q index.Query) int {
	if reg.AsksUpstreams(q) {
		return maxPageSize
	}
	return 1000
}

// Browse searches for a person, who is better served by a page than by an error. It continues at
// pageToken if it can, and otherwise skips paging.Skip results, or MaxSkip if that is less.
func (reg Registry) Browse(ctx context.Context, q index.Query, paging index.Paging, pageToken string) (Found, error) {
	req := searchRequest{query: query{Query: q}, federation: ardapi.FederationNone}
	if reg.AsksUpstreams(q) {
		req.federation, paging.MaxBytes = ardapi.FederationAuto, maxEntryBytes
	}
	skip := min(paging.Skip, reg.MaxSkip(q))
	paging.Skip = 0
	search := func(paging index.Paging, pageToken string) (Found, error) {
		t, err := decodeToken(q, paging, pageToken)
		if err != nil {
			return Found{}, err
		}
		reply, err := reg.searchPage(ctx, req, paging, t)
		return Found{reply.results, reply.pageToken, reply.total, reply.missed, reply.keywordsOnly}, err
	}

	if pageToken != "" {
		// The token may be from before a reload, or need an embeddings server that has failed since.
		found, err := search(paging, pageToken)
		if _, isRefused := errors.AsType[*Error](err); !isRefused && !errors.Is(err, index.ErrUnavailable) {
			return found, err
		}
	}
	if skip == 0 || !reg.AsksUpstreams(q) {
		paging.Skip = skip
		return search(paging, "")
	}
	skipped, err := search(index.Paging{Size: skip, MaxBytes: maxEntryBytes}, "")
	if err != nil || skipped.PageToken == "" {
		return Found{Missed: skipped.Missed, KeywordsOnly: skipped.KeywordsOnly}, err
	}
	return search(paging, skipped.PageToken)
}
