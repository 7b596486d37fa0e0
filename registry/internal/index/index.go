// Package index finds entries by their words, and filters and counts them by their members.
//
// In this package and its implementations, a request is the text of a search, such as
// "refund my ticket", and not an HTTP request.
package index

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"
	"unicode/utf8"
)

// ErrUnavailable means that an index cannot give a complete answer at the moment.
var ErrUnavailable = errors.New("the index cannot answer at the moment")

// MaxReply is the most bytes that a reply to a client may have.
const MaxReply = 4 << 20

// Index holds the entries of many sources. A query never sees half of a Replace, except in
// a [Shared] index. If several sources have the same identifier, a query sees only the
// source with the highest Authority. If that source has several versions, the query sees
// only the latest one that passes the filter.
type Index interface {
	// Replace replaces all entries of a source. If entries is empty, it removes the source.
	Replace(ctx context.Context, source string, entries []Entry) error
	// Search returns one page of the entries that match.
	Search(ctx context.Context, q Query, page Paging) (Page, error)
	// Facets counts the values of members over all entries that match.
	Facets(ctx context.Context, q Query, facets []Facet) ([]Counts, error)
	// Len returns the number of identifiers.
	Len() int
}

// Entry is a valid entry of a manifest.
type Entry struct {
	// JSON is the entry as published, on one line.
	JSON      json.RawMessage
	FirstSeen time.Time
	// Authority is highest for the publisher's own copy.
	Authority int
	// Submitter is the registered domain that has submitted the entry. It is empty for one that the
	// operator lists.
	Submitter string

	// These come from the entry's document and server. No two Tools have one name.
	Tools    []Tool
	Endpoint string
	State    State
}

// Query says which entries match. The zero Query matches all.
type Query struct {
	// Text is a request in plain words. An entry must share a word with it.
	Text string
	// An entry must pass every filter.
	Filters []Filter
	// Names, if set, requires the display name to contain one of these texts, ignoring case.
	Names []string
	// SeenAfter and UpdatedAfter apply unless they are zero. An entry without
	// updatedAt counts as updated when it was first seen.
	SeenAfter, UpdatedAfter time.Time
}

// Filter passes an entry that has one of the values at the key.
type Filter struct {
	Key    Key
	Values []string
}

// Order is what a page is sorted by. Ties go by identifier.
type Order int

// These are the orders. ByRelevance is that of Arrange, and the same as ByIdentifier for a query without text.
const (
	ByRelevance Order = iota
	ByIdentifier
	ByName
	ByFirstSeen
	ByUpdatedAt
)

// Paging chooses a page.
type Paging struct {
	Size int
	// MaxBytes, unless it is zero, limits the JSON of all hits together. A page may then have
	// fewer than Size hits although more follow, but it has at least one.
	MaxBytes int
	// Skip is how many entries to leave out before the page.
	Skip       int
	Order      Order
	Descending bool
	// After is the Next of the page before, or nil.
	After *Cursor
	// Tools is how many of its best matching tools each hit has at most.
	Tools int
	// Count asks for Page.Total.
	Count bool
	// Ranking, if set, makes this search rank in the same way as the earlier one that returned
	// it in Page.Ranking.
	Ranking Ranking
}

// Fit returns how many of n hits go on the page. length returns the bytes of a hit's JSON.
func (p Paging) Fit(n int, length func(i int) int) int {
	n, total := min(n, p.Size), 0
	for i := range n {
		if total += length(i); i > 0 && p.MaxBytes > 0 && total > p.MaxBytes {
			return i
		}
	}
	return n
}

// Ranking says how an index with embeddings has matched and ranked a text. In Paging, zero
// leaves the choice to the index. In a Page, zero means that embeddings are off or that
// there was no text.
type Ranking uint8

// These are the rankings.
const (
	// KeywordsOnly is the fallback for when the text cannot be embedded.
	KeywordsOnly Ranking = iota + 1
	KeywordsAndMeaning
)

// Cursor is the place of an entry in an order. Entries that come and go before
// that place do not shift the pages after it.
type Cursor struct {
	Number     float64 `json:"n,omitempty"`
	Text       string  `json:"t,omitempty"`
	Identifier string  `json:"i"`
	// The next four are only for a text's order by relevance. See CompareRanks and Arrange.
	Down      bool  `json:"d,omitempty"`
	Submitted bool  `json:"s,omitempty"`
	FirstSeen int64 `json:"f,omitempty"`
	// Placed marks the entries that have had the first places. Identifier is empty until others follow.
	Placed string `json:"p,omitempty"`
	// Ranking is that of the first page. The later pages must be ranked alike.
	Ranking Ranking `json:"m,omitempty"`
}

// Page is a part of the entries that match.
type Page struct {
	Hits []Hit
	// Total is the number of entries that match, if Paging.Count asked for it.
	Total int
	// Next is nil on the last page.
	Next    *Cursor
	Ranking Ranking
}

// Bytes returns the length of the JSON of all hits.
func (p Page) Bytes() (n int) {
	for _, hit := range p.Hits {
		n += len(hit.JSON)
	}
	return n
}

// Hit is an entry that matches.
type Hit struct {
	JSON      json.RawMessage
	FirstSeen time.Time
	// Score runs from 0 to 100, and says how much of the request the entry covers.
	// It is 0 for a query without text.
	Score int
	// Relevance is the same from 0 to 1. An entry with tools has at least that of its best tool.
	Relevance float32

	// Source, Endpoint and State are as given to Replace.
	Source, Endpoint string
	State            State
	// Tools holds the best tools that match, in order. ToolCount counts all that the entry has.
	Tools     []ToolHit
	ToolCount int
}

// Facet asks for the commonest values at a key.
type Facet struct {
	Key             Key
	Limit, MinCount int

	// The rest is only for one of CountedKeys as the only facet, in a query whose filters are on those too.

	// AsFilter makes each count the total that the query would have with the value as one more
	// filter. That differs if a value is only in an earlier version of an entry.
	AsFilter bool
	// ByValue asks for the first values that sort after After, instead of the commonest.
	// Counts.OtherCount then has no meaning.
	ByValue bool
	After   string
}

// Compare gives the order of the facet's buckets.
func (f Facet) Compare(a, b Bucket) int {
	if f.ByValue || a.Count == b.Count {
		return strings.Compare(a.Value, b.Value)
	}
	return b.Count - a.Count
}

// Counts is the answer to a Facet.
type Counts struct {
	// Buckets is sorted by Facet.Compare.
	Buckets []Bucket `json:"buckets"`
	// OtherCount is the sum of the counts that are left out.
	OtherCount int `json:"otherCount"`
}

// Fit leaves out each bucket for which maxBytes of JSON have no more room, and adds it to OtherCount.
func (c Counts) Fit(maxBytes int) Counts {
	kept := make([]Bucket, 0, len(c.Buckets))
	for _, b := range c.Buckets {
		if size := len(`{"value":"","count":2147483647},`) + EscapedLen(b.Value); size <= maxBytes {
			kept, maxBytes = append(kept, b), maxBytes-size
		} else {
			c.OtherCount += b.Count
		}
	}
	c.Buckets = kept
	return c
}

// EscapedLen returns the most bytes that encoding/json writes for a text, without the quotes.
func EscapedLen(text string) int {
	n := len(text)
	for _, r := range text {
		switch {
		case r == '"', r == '\\':
			n++
		case r < ' ', r == '<', r == '>', r == '&', r == '\u2028', r == '\u2029', r == utf8.RuneError:
			n += len(`\u0000`) - 1
		}
	}
	return n
}

// Bucket is a value, and the number of entries that have it.
type Bucket struct {
	Value string `json:"value"`
	Count int    `json:"count"`
}

// Get returns the latest version of an identifier.
func Get(ctx context.Context, ix Index, identifier string) (Hit, bool, error) {
	page, err := ix.Search(ctx, Query{Filters: []Filter{{Key{Path: IdentifierKey}, []string{identifier}}}}, Paging{Size: 1})
	if len(page.Hits) == 0 {
		return Hit{}, false, err
	}
	return page.Hits[0], true, nil
}
