package searchpage

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/api"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	// shownValues is how many values a filter offers beside the results, and listedValues how
	// many are on a page of all its values.
	shownValues  = 8
	listedValues = 100
	// maxActive is how many selected values are repeated above the results.
	maxActive = 12
	// maxValue is the most bytes of a value that gets a link.
	maxValue = 500
)

// facet is a filter that the page offers.
type facet struct {
	parameter, heading, plural, key string
	name                            func(value string) string
}

var facets = []facet{
	{"type", "Kind", "kinds", index.TypeKey, manifest.TypeName},
	{"publisher", "Publisher", "publishers", index.PublisherKey, verbatim},
	{"tag", "Tag", "tags", index.TagsKey, verbatim},
}

func verbatim(value string) string { return value }

type filter struct {
	Heading, Plural string
	Choices         []choice
	// All is the link to all values, if there are more.
	All string
}

// choice is a value of a filter, and the link that turns it on or off.
type choice struct {
	Heading, Label, Link string
	// Count is not shown if upstreams may add results to it.
	Count              int
	HasCount, IsChosen bool
}

// count returns values of a filter with their counts. The counts ignore the filter's own
// selection, because selecting a second value adds results.
func (s search) count(ctx context.Context, reg api.Registry, f facet, wanted index.Facet) ([]index.Bucket, error) {
	wanted.Key, wanted.MinCount, wanted.AsFilter = index.Key{Path: f.key}, 1, true
	counts, err := reg.Count(ctx, s.with(f, nil).query(), []index.Facet{wanted})
	if err != nil {
		return nil, err
	}
	return counts[0].Buckets, nil
}

func (s search) choices(reg api.Registry, f facet, buckets []index.Bucket) (choices []choice) {
	chosen, hasCount := s.Chosen[f.parameter], !reg.AsksUpstreams(s.query())
	for _, b := range buckets {
		toggled := slices.DeleteFunc(slices.Clone(chosen), func(value string) bool { return value == b.Value })
		isChosen := len(toggled) < len(chosen)
		if !isChosen {
			toggled = append(toggled, b.Value)
		}
		if isChosen || b.Value != "" && len(b.Value) <= maxValue {
			choices = append(choices, choice{f.heading, labelOf(f.name(b.Value)), s.with(f, toggled).link(), b.Count, hasCount, isChosen})
		}
	}
	return choices
}

// addFilters offers the commonest values of each filter, and always the selected ones.
func (s search) addFilters(ctx context.Context, reg api.Registry, r *results) error {
	for _, f := range facets {
		buckets, err := s.count(ctx, reg, f, index.Facet{Limit: shownValues + 1})
		if err != nil {
			return err
		}
		offered := filter{Heading: f.heading, Plural: f.plural}
		if len(buckets) > shownValues {
			buckets, offered.All = buckets[:shownValues], s.link("all", f.parameter)
		}
		for _, value := range s.Chosen[f.parameter] {
			if !slices.ContainsFunc(buckets, func(b index.Bucket) bool { return b.Value == value }) {
				rare, _, err := reg.Find(ctx, s.with(f, []string{value}).query(), index.Paging{Count: true}, "")
				if err != nil {
					return err
				}
				buckets = append(buckets, index.Bucket{Value: value, Count: rare.Total})
			}
		}
		offered.Choices = s.choices(reg, f, buckets)
		r.Active = append(r.Active, slices.DeleteFunc(slices.Clone(offered.Choices), func(c choice) bool { return !c.IsChosen })...)
		// A filter is of no use if all results have its only value.
		if c := offered.Choices; len(c) > 1 || offered.All != "" || len(c) == 1 && (c[0].IsChosen || c[0].Count < r.Total) {
			r.Filters = append(r.Filters, offered)
		}
	}
	r.Active = r.Active[:min(len(r.Active), maxActive)]
	return nil
}

// valueList is a page of all values of a filter, in alphabetical order.
type valueList struct {
	Plural  string
	Choices []choice
	// Letters jump into a list that has several pages.
	Letters    []link
	Back, Next string
}

type link struct{ Text, URL string }

func (s search) listValues(ctx context.Context, reg api.Registry, parameter, from string) (*valueList, error) {
	at := slices.IndexFunc(facets, func(f facet) bool { return f.parameter == parameter })
	if at < 0 {
		return nil, clientError(http.StatusNotFound, "the page has no such filter")
	}
	f := facets[at]
	buckets, err := s.count(ctx, reg, f, index.Facet{Limit: listedValues + 1, ByValue: true, After: from})
	if err != nil {
		return nil, err
	}
	list := &valueList{Plural: f.plural, Back: s.link()}
	if len(buckets) > listedValues {
		buckets = buckets[:listedValues]
		last := buckets[listedValues-1].Value
		if len(last) > maxValue {
			last = justAfter(strings.ToValidUTF8(last[:maxValue], ""))
		}
		list.Next = s.link("all", parameter, "from", last)
	}
	if list.Next != "" || from != "" {
		list.Letters = []link{{"0–9", s.link("all", parameter)}}
		for letter := 'a'; letter <= 'z'; letter++ {
			list.Letters = append(list.Letters, link{string(letter), s.link("all", parameter, "from", justAfter(string(letter-1)))})
		}
	}
	list.Choices = s.choices(reg, f, buckets)
	return list, nil
}

// justAfter returns a text that sorts after the values that start with prefix.
func justAfter(prefix string) string { return prefix + "\U0010FFFF" }
