package memory

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// term is the hash of a stem, or of a value with its path. The seed is random, so nobody can choose two words
// that have the same one. Zero stands for a stop word.
type term uint64

var analyzer = index.Analyzer[term]{Term: termOf, Whole: wholeRequest, Exact: nameTerm}

var seed = maphash.MakeSeed()

// recentTerms remembers the terms of words, since stemming is most of the work of
// indexing. check is the word's hash XOR the term, so a slot that two goroutines
// have written at once matches no word.
var recentTerms [1 << 18]struct{ check, term atomic.Uint64 }

// termOf returns the term of an entry's word.
func termOf(word string) term {
	hash := maphash.String(seed, word)
	t, ok := recentTerm(hash)
	if !ok {
		stem := index.Stem(word)
		addStarts(stem)
		t = stemTerm(stem)
		slot := &recentTerms[hash%uint64(len(recentTerms))]
		slot.term.Store(uint64(t))
		slot.check.Store(hash ^ uint64(t))
	}
	return t
}

// requestTerm is termOf for a request's word. It remembers nothing, so that requests cannot fill stemStarts.
func requestTerm(word string) term {
	if t, ok := recentTerm(maphash.String(seed, word)); ok {
		return t
	}
	return stemTerm(index.Stem(word))
}

func recentTerm(hash uint64) (term, bool) {
	slot := &recentTerms[hash%uint64(len(recentTerms))]
	known := slot.term.Load()
	return term(known), slot.check.Load() == hash^known
}

func stemTerm(stem string) term {
	if stem == "" {
		return 0
	}
	return term(maphash.String(seed, stem))
}

// wholeRequest returns a term that stands for all the terms of a request together.
func wholeRequest(terms []term) (whole term) {
	for _, t := range terms {
		whole = term(maphash.Comparable(seed, [2]term{whole, t}))
	}
	return whole
}

func nameTerm(name string) term { return valueTerm(index.Value{Path: "displayName", Text: name}) }

func valueTerm(v index.Value) term { return term(maphash.Comparable(seed, v)) }
