package searchpage

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyard/caddy-ard/registry/internal/api"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	pageSize = 10
	// shownTools is how many of its matching tools a result shows.
	shownTools = 3
	// maxChosen is how many values of a filter may be selected.
	maxChosen = 32
	// maxLink limits a search as it is written in a link, because each choice of a filter repeats it.
	maxLink = 25 << 10
)

// search is what the query string asks for.
type search struct {
	Text string
	// Chosen holds the selected filter values, by the name of their query parameter.
	Chosen url.Values
	// after is the token for where the page starts. Without one, the pages before are skipped.
	page  int
	after string
}

func parseSearch(parameters url.Values) (search, error) {
	s := search{Text: strings.TrimSpace(parameters.Get("q")), Chosen: url.Values{}}
	if err := api.CheckText(s.Text); err != nil {
		return search{}, err
	}
	// A value that is not a number gives the first page.
	page, _ := strconv.Atoi(parameters.Get("page"))
	s.page, s.after = min(max(page, 1), math.MaxInt32/pageSize), parameters.Get("after")
	for _, f := range facets {
		if len(parameters[f.parameter]) > maxChosen {
			return search{}, clientError(http.StatusBadRequest, fmt.Sprintf("a filter is past the limit of %d values", maxChosen))
		}
		for _, value := range parameters[f.parameter] {
			if value = (index.Key{Path: f.key}).Normalize(value); value != "" && !slices.Contains(s.Chosen[f.parameter], value) {
				s.Chosen.Add(f.parameter, value)
			}
		}
	}
	if len(strings.ReplaceAll(s.link(), "+", "&#43;")) > maxLink {
		return search{}, clientError(http.StatusBadRequest, fmt.Sprintf("the search and its filters are past the limit of %d KiB", maxLink>>10))
	}
	return s, nil
}

// link returns the link to the first page, with further parameters as pairs of a name and a value.
// It leaves out those whose value is empty.
func (s search) link(more ...string) string {
	parameters := url.Values{}
	maps.Copy(parameters, s.Chosen)
	for pair := range slices.Chunk(append(more, "q", s.Text), 2) {
		if pair[1] != "" {
			parameters.Set(pair[0], pair[1])
		}
	}
	return "?" + parameters.Encode()
}

func pageParameter(page int) []string {
	if page == 1 {
		return nil
	}
	return []string{"page", strconv.Itoa(page)}
}

// entryLink returns the link that opens a result. It keeps the filters, which choose among the
// versions. An upstream's result can only be had from the same page of the same search.
func (s search) entryLink(identifier string, isFromUpstream bool) string {
	if isFromUpstream {
		return s.link(append(pageParameter(s.page), "after", s.after, "entry", identifier)...)
	}
	return search{Chosen: s.Chosen}.link("entry", identifier)
}

// Unfiltered returns the link to the same text without filters.
func (s search) Unfiltered() string { return search{Text: s.Text}.link() }

// with returns the search with other values for one filter.
func (s search) with(f facet, values []string) search {
	s.Chosen = maps.Clone(s.Chosen)
	s.Chosen[f.parameter] = values
	return s
}

func (s search) query() index.Query {
	q := index.Query{Text: s.Text}
	for _, f := range facets {
		if values := s.Chosen[f.parameter]; len(values) > 0 {
			q.Filters = append(q.Filters, index.Filter{Key: index.Key{Path: f.key}, Values: values})
		}
	}
	return q
}

// results is one page of a search.
type results struct {
	Entries []summary
	// Filters offers values, and Active has those that are chosen.
	Filters []filter
	Active  []choice
	// IsMerged is set if upstreams were asked. Total is then zero unless there is only one page, and Last until the last.
	IsMerged          bool
	Total, Page, Last int
	// These are links. First stands in for Previous on a page that is too far to skip to.
	First, Previous, Next string
	Missed                []string
	KeywordsOnly          bool
}

func (s search) find(ctx context.Context, reg api.Registry) (api.Found, error) {
	paging := index.Paging{Size: pageSize, Skip: (s.page - 1) * pageSize, Count: true, Tools: shownTools}
	if s.Text == "" {
		paging.Order, paging.Descending = index.ByFirstSeen, true
	}
	return reg.Browse(ctx, s.query(), paging, s.after)
}

func (s search) run(ctx context.Context, reg api.Registry) (*results, error) {
	maxPage := reg.MaxSkip(s.query())/pageSize + 1
	if s.after == "" {
		s.page = min(s.page, maxPage)
	}
	found, err := s.find(ctx, reg)
	if err != nil {
		return nil, err
	}
	r := &results{
		IsMerged: reg.AsksUpstreams(s.query()), Total: found.Total, Page: s.page, Last: (found.Total + pageSize - 1) / pageSize,
		Missed: found.Missed, KeywordsOnly: found.KeywordsOnly,
	}
	if last := max(r.Last, 1); len(found.Results) == 0 && s.after == "" && s.page > last {
		s.page = last
		return s.run(ctx, reg)
	}
	err = api.InTurn(ctx, found.Results, func() {
		for _, result := range found.Results {
			e := summarize(reg, result)
			e.Link = s.entryLink(e.Identifier, result.Own == nil)
			r.Entries = append(r.Entries, e)
		}
	})
	if err != nil {
		return nil, err
	}

	switch {
	case s.page-1 > maxPage:
		r.First = s.link()
	case s.page > 1:
		r.Previous = s.link(pageParameter(s.page - 1)...)
	}
	switch {
	case found.PageToken == "":
		if r.Last = s.page; r.IsMerged && s.page == 1 {
			r.Total = len(r.Entries)
		}
	case !r.IsMerged:
		r.Last = max(r.Last, s.page+1) // Entries may have gone from the pages before.
		fallthrough
	default:
		r.Next = s.link(append(pageParameter(s.page+1), "after", found.PageToken)...)
	}
	return r, s.addFilters(ctx, reg, r)
}
