package memory

import (
	"slices"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// request holds the terms of a query's text.
type request struct {
	words []string
	// terms and joined are from Analyzer.Request and Analyzer.Joined.
	terms, joined []term
	// near holds the terms that stand in for unknown words. Each weight is the part of its IDF that counts.
	near []weightedTerm
}

type weightedTerm struct {
	term   term
	weight float64
}

func newRequest(text string) *request {
	a := analyzer
	a.Term = requestTerm
	words := index.Words(text)
	terms := a.Request(words)
	return &request{words: words, terms: terms, joined: a.Joined(words, terms)}
}

// findNear finds near terms for the words that no entry or tool has.
func (r *request) findNear(isKnown func(term) bool) {
	var unknown []term
	for _, word := range r.words {
		t := requestTerm(word)
		if t == 0 || isKnown(t) || slices.Contains(unknown, t) {
			continue
		}
		near := nearTerms(word, isKnown)
		for _, other := range near {
			if !slices.Contains(r.terms, other) {
				// One counts half as much as the word would, and all together no more than the word.
				r.near = append(r.near, weightedTerm{other, 1 / float64(max(len(near), 2))})
			}
		}
		if unknown = append(unknown, t); len(unknown) == maxUnknown {
			break
		}
	}
}

// share is the list of a term, and the term's part of the request's IDF.
type share struct {
	list   postings
	weight float64
}

// shares returns a share for each term, among the count entries or tools in lists. They add up to 1 at most.
func (r *request) shares(lists *termLists, count int) []share {
	shares := make([]share, 0, len(r.terms)+len(r.joined)+len(r.near))
	var total float64
	for i, t := range slices.Concat(r.terms, r.joined) {
		if list := lists.get(t); len(list) > 0 || i < len(r.terms) {
			idf := index.IDF(len(list), count)
			shares, total = append(shares, share{list, idf}), total+idf
		}
	}
	for _, near := range r.near {
		list := lists.get(near.term)
		shares = append(shares, share{list, near.weight * index.IDF(len(list), count)})
	}
	for i := range shares {
		shares[i].weight /= total
	}
	return shares
}
