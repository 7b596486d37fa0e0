package searchpage

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/api"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	pageSize = 10
	// shownTools is how many of its matching tools a result shows.
	shownTools = 3
	// maxPages limits the work, because showing page n sorts the results of all pages up
	// to n.
	maxPages = 100
	// shownValues is how many values a filter offers, and maxChosen is how many may be
	// selected.
	shownValues = 8
	maxChosen   = 32
	// maxLink limits a search as it is written in a link, because each choice of a filter repeats it.
	maxLink = 25 << 10
)

// facet is a filter that the page offers.
type facet struct {
	parameter, heading, key string
	label                   func(value string) string
}

var facets = []facet{
	{"type", "Kind", index.TypeKey, manifest.TypeName},
	{"publisher", "Publisher", index.PublisherKey, verbatim},
	{"tag", "Tag", "tags", verbatim},
}

func verbatim(value string) string { return value }

// search is what the query string asks for.
type search struct {
	Text string
	// Chosen holds the selected filter values, by the name of their query parameter.
	Chosen url.Values
	page   int
}

func parseSearch(parameters url.Values) (search, error) {
	s := search{Text: strings.TrimSpace(parameters.Get("q")), Chosen: url.Values{}}
	if err := api.CheckText(s.Text); err != nil {
		return search{}, err
	}
	// A value that is not a number gives the first page.
	page, _ := strconv.Atoi(parameters.Get("page"))
	s.page = min(max(page, 1), maxPages)
	for _, f := range facets {
		if len(parameters[f.parameter]) > maxChosen {
			return search{}, clientError(http.StatusBadRequest, fmt.Sprintf("a filter is past the limit of %d values", maxChosen))
		}
		for _, value := range parameters[f.parameter] {
			if f.key == index.TypeKey {
				value = manifest.TypeFamily(value)
			}
			if value != "" && !slices.Contains(s.Chosen[f.parameter], value) {
				s.Chosen.Add(f.parameter, value)
			}
		}
	}
	if len(strings.ReplaceAll(s.link(1), "+", "&#43;")) > maxLink {
		return search{}, clientError(http.StatusBadRequest, fmt.Sprintf("the search and its filters are past the limit of %d KiB", maxLink>>10))
	}
	return s, nil
}

func (s search) link(page int) string {
	parameters := url.Values{}
	maps.Copy(parameters, s.Chosen)
	if s.Text != "" {
		parameters.Set("q", s.Text)
	}
	if page > 1 {
		parameters.Set("page", strconv.Itoa(page))
	}
	return "?" + parameters.Encode()
}

// Unfiltered returns the link to the same text without filters.
func (s search) Unfiltered() string { return search{Text: s.Text}.link(1) }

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
	Entries           []summary
	Filters           []filter
	Total, Page, Last int
	// Previous and Next are links. IsCut is set on the last page if maxPages hides further
	// results.
	Previous, Next string
	IsCut          bool
}

type filter struct {
	Heading string
	Choices []choice
}

// choice is a value of a filter, and the link that turns it on or off.
type choice struct {
	Label, Link string
	Count       int
	IsChosen    bool
}

func (s search) run(ctx context.Context, reg api.Registry) (*results, error) {
	paging := index.Paging{Size: pageSize, Skip: (s.page - 1) * pageSize, Count: true, Tools: shownTools}
	if s.Text == "" {
		paging.Order, paging.Descending = index.ByFirstSeen, true
	}
	found, _, err := reg.Find(ctx, s.query(), paging, "")
	if err != nil {
		return nil, err
	}
	r := &results{Total: found.Total, Last: min(max((found.Total+pageSize-1)/pageSize, 1), maxPages)}
	if s.page > r.Last {
		s.page = r.Last
		return s.run(ctx, reg)
	}
	r.Page = s.page
	for _, hit := range found.Hits {
		r.Entries = append(r.Entries, summarize(reg, hit))
	}
	if r.Page > 1 {
		r.Previous = s.link(r.Page - 1)
	}
	if r.Page < r.Last {
		r.Next = s.link(r.Page + 1)
	}
	r.IsCut = r.Page == maxPages && r.Total > maxPages*pageSize
	for _, f := range facets {
		choices, err := s.choices(ctx, reg, f)
		if err != nil {
			return nil, err
		}
		// A filter is of no use if all results have its only value.
		if len(choices) > 1 || len(choices) == 1 && (choices[0].IsChosen || choices[0].Count < r.Total) {
			r.Filters = append(r.Filters, filter{f.heading, choices})
		}
	}
	return r, nil
}

// choices returns the values of a filter with their counts. The counts ignore the filter's
// own selection, because selecting a second value adds results. Selected values are always
// included, so that each can be turned off.
func (s search) choices(ctx context.Context, reg api.Registry, f facet) (choices []choice, _ error) {
	counts, err := reg.Count(ctx, s.with(f, nil).query(), []index.Facet{{Key: index.Key{Path: f.key}, Limit: shownValues, MinCount: 1}})
	if err != nil {
		return nil, err
	}
	buckets, chosen := counts[0].Buckets, s.Chosen[f.parameter]
	for _, value := range chosen {
		if err == nil && !slices.ContainsFunc(buckets, func(b index.Bucket) bool { return b.Value == value }) {
			var rare index.Page
			rare, _, err = reg.Find(ctx, s.with(f, []string{value}).query(), index.Paging{Count: true}, "")
			buckets = append(buckets, index.Bucket{Value: value, Count: rare.Total})
		}
	}
	for _, b := range buckets {
		toggled := slices.DeleteFunc(slices.Clone(chosen), func(value string) bool { return value == b.Value })
		isChosen := len(toggled) < len(chosen)
		if !isChosen {
			toggled = append(toggled, b.Value)
		}
		if isChosen || len(b.Value) <= maxLabel {
			choices = append(choices, choice{api.Shorten(f.label(b.Value), maxLabel), s.with(f, toggled).link(1), b.Count, isChosen})
		}
	}
	return choices, err
}
