package index

import (
	"cmp"
	"math"
	"slices"
	"unicode/utf8"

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
	{TagsKey, 1, 3},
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

// Words returns the words of a request in order, without the small words of its language unless that is English.
func Words(request string) []string { return wordsOf(request, false) }

// wordsOf returns what eachWord gives for a text that stands alone, after dropSmallWords.
func wordsOf(text string, forms bool) []string {
	texts := [][]string{make([]string, 0, 16)}
	eachWord(text, forms, func(word string) { texts[0] = append(texts[0], word) })
	dropSmallWords(texts)
	return texts[0]
}

// Request returns the terms of a request's Words, sorted and each once.
func (a Analyzer[T]) Request(words []string) []T {
	terms := make([]T, 0, 16)
	for _, word := range words {
		terms = a.appendTerm(terms, word)
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

// Joined returns the terms of a request's neighbouring words written as one, so that "pet store" finds
// "Petstore". None of them is in own, the result of Request. One that no entry has must not count in a score.
func (a Analyzer[T]) Joined(words []string, own []T) (terms []T) {
	const maxPairs = 32
	var none T
	for i := 1; i < min(len(words), maxPairs+1); i++ {
		// "Log in" is a word, but "for me" is not "form".
		if first, _ := utf8.DecodeRuneInString(words[i-1]); a.Term(words[i-1]) == none || isUnspaced(first) {
			continue
		}
		if t := a.Term(words[i-1] + words[i]); t != none && !slices.Contains(own, t) && !slices.Contains(terms, t) {
			terms = append(terms, t)
		}
	}
	return terms
}

// Entry returns the terms of an entry, sorted and each once, and the length of its
// text. The terms include the Whole of each representative query.
func (a Analyzer[T]) Entry(x *Extract) (counts []TermCount[T], length uint16) {
	counts = make([]TermCount[T], 0, x.items)
	terms := make([]T, 0, 32)
	text, seen, start := make([]T, 0, 32), make(phrases[T], 32), 0
	for n, field := range textFields {
		terms = terms[:0]
		for _, words := range x.texts[start:x.ends[n]] {
			text = text[:0]
			for _, word := range words {
				text = a.appendTerm(text, word)
			}
			// A repeated text still adds to the length, so a copy that repeats ranks below the original.
			length = uint16(min(int(length)+int(field.weight)*len(text), maxWords)) //nolint:gosec // it is capped
			terms = seen.appendNew(terms, text)
		}
		start = x.ends[n]
		slices.Sort(terms)
		for i, t := range terms {
			if i < field.repeats || terms[i-field.repeats] != t {
				counts = append(counts, TermCount[T]{t, field.weight})
			}
		}
	}
	// The identifier mostly repeats the name, so it gives only the terms that are missing, and no length.
	for _, word := range x.identifierWords {
		var none T
		if t := a.Term(word); t != none && !slices.ContainsFunc(counts, func(c TermCount[T]) bool { return c.Term == t }) {
			counts = append(counts, TermCount[T]{t, 1})
		}
	}
	for _, query := range x.wholeQueries {
		counts = append(counts, TermCount[T]{a.Whole(a.Request(Words(query))), 1})
	}
	return sumByTerm(counts), length
}

// sumByTerm sorts counts in place, and adds up those of the same term.
func sumByTerm[T cmp.Ordered](counts []TermCount[T]) []TermCount[T] {
	slices.SortFunc(counts, func(a, b TermCount[T]) int { return cmp.Compare(a.Term, b.Term) })
	summed := counts[:0]
	for _, t := range counts {
		if last := len(summed) - 1; last >= 0 && summed[last].Term == t.Term {
			summed[last].Count += t.Count
		} else {
			summed = append(summed, t)
		}
	}
	return summed
}

// appendTerm appends the term of a word, unless that is a stop word.
func (a Analyzer[T]) appendTerm(terms []T, word string) []T {
	var none T
	if t := a.Term(word); t != none {
		return append(terms, t)
	}
	return terms
}

// phraseLength is how many terms in a row show that a text repeats another.
const phraseLength = 3

// phrases holds each run of phraseLength terms in an entry's texts, and each shorter text whole.
type phrases[T cmp.Ordered] map[[phraseLength]T]bool

// appendNew appends the terms of a text that are in no phrase of an earlier text, and then adds its phrases.
func (seen phrases[T]) appendNew(terms, text []T) []T {
	at := func(i int) (phrase [phraseLength]T) {
		copy(phrase[:], text[i:])
		return phrase
	}
	count, repeatedUntil := max(len(text)-phraseLength+1, 1), 0
	for i, t := range text {
		if i < count && seen[at(i)] {
			repeatedUntil = i + phraseLength
		}
		if i >= repeatedUntil {
			terms = append(terms, t)
		}
	}
	for i := range count {
		seen[at(i)] = true
	}
	return terms
}
