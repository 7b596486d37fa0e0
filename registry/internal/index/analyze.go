package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/caddyard/caddy-ard/manifest"
)

const (
	// maxQueries is how many of an entry's queries can earn the ListedBonus.
	maxQueries = 2 * manifest.MaxQueries
	// maxQueryLength is the length in bytes past which a query is longer than any request.
	maxQueryLength = 8 << 10
	// maxWords is how many words of a field are read, and the most that an entry's length can be.
	maxWords = math.MaxUint16
)

// textFields are the members whose words a request matches. The description comes last, so
// that a long one loses only its own end when an entry runs out of room.
var textFields = [...]struct {
	member string
	// weight is how many times a word counts.
	weight uint16
	// repeats is how often one word counts. The field's length counts in full, so repeating
	// a word more than that lowers the entry's rank.
	repeats int
}{
	{"displayName", 2, 1},
	{"representativeQueries", 1, manifest.MaxQueries},
	{"tags", 1, 3},
	{"capabilities", 1, 3},
	{"description", 1, 3},
}

// Analyzer turns entries and requests into terms. Every index uses it, so that all
// give the same matches. T is the form in which an index keeps a term.
type Analyzer[T cmp.Ordered] struct {
	// Term returns the term for the Stem of a word. It returns the zero T if the stem is empty.
	Term func(word string) T
	// Whole returns one term that stands for all the terms of a request together. It finds the
	// entries that have the whole request as a representative query.
	Whole func(request []T) T
	// Exact returns the term for a whole name, which differs from that of any word.
	Exact func(name string) T
}

// TermCount is a term of an entry, and how many times it counts there.
type TermCount[T cmp.Ordered] struct {
	Term  T
	Count uint16
}

// Request returns the terms of a request, sorted and each once.
func (a Analyzer[T]) Request(text string) []T {
	terms := make([]T, 0, 16)
	eachWord(text, false, func(word string) { terms = a.appendTerm(terms, word) })
	slices.Sort(terms)
	return slices.Compact(terms)
}

// Entry returns the terms of an entry, sorted and each once, and the length of its
// text. The terms include the Whole of each representative query.
func (a Analyzer[T]) Entry(x *Extract) (counts []TermCount[T], length uint16) {
	counts = make([]TermCount[T], 0, x.items)
	terms := make([]T, 0, 32)
	for n, field := range textFields {
		terms = terms[:0]
		for _, word := range x.words[n] {
			terms = a.appendTerm(terms, word)
		}
		length = uint16(min(int(length)+int(field.weight)*len(terms), maxWords)) //nolint:gosec // it is capped
		slices.Sort(terms)
		for i, t := range terms {
			if i < field.repeats || terms[i-field.repeats] != t {
				counts = append(counts, TermCount[T]{t, field.weight})
			}
		}
	}
	for _, query := range x.wholeQueries {
		counts = append(counts, TermCount[T]{a.Whole(a.Request(query)), 1})
	}
	slices.SortFunc(counts, func(a, b TermCount[T]) int { return cmp.Compare(a.Term, b.Term) })
	summed := counts[:0]
	for _, t := range counts {
		if last := len(summed) - 1; last >= 0 && summed[last].Term == t.Term {
			summed[last].Count += t.Count
		} else {
			summed = append(summed, t)
		}
	}
	return summed, length
}

// appendTerm appends the term of a word, unless that is a stop word.
func (a Analyzer[T]) appendTerm(terms []T, word string) []T {
	var none T
	if t := a.Term(word); t != none {
		return append(terms, t)
	}
	return terms
}
