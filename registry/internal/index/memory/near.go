package memory

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	// A word has near words only if it has from minNear to maxNear letters, and from minTypo for a typo.
	// Shorter ones are near too much.
	minNear, minTypo, maxNear = 4, 5, 24
	// maxUnknown is how many of a request's unknown words are tried, and maxNearTerms how many terms each can give.
	maxUnknown, maxNearTerms = 8, 8

	alphabet = "abcdefghijklmnopqrstuvwxyz"
)

// stemStarts is a Bloom filter of the stems that have been indexed, and of their starts. Terms are hashes, so it is the
// only way from a prefix to its words. Its size is fixed. As it fills, fewer prefixes are completed, but none wrongly.
var stemStarts [1 << 18]atomic.Uint64

func startBits(start string) (*atomic.Uint64, uint64) {
	hash := maphash.String(seed, start)
	return &stemStarts[hash%uint64(len(stemStarts))], 1<<(hash>>58) | 1<<(hash>>52&63) | 1<<(hash>>46&63)
}

func addStarts(stem string) {
	if len(stem) > maxNear || !isPlain(stem) {
		return
	}
	for n := minNear; n <= len(stem); n++ {
		slot, bits := startBits(stem[:n])
		slot.Or(bits)
	}
}

func mayStartStem(start string) bool {
	slot, bits := startBits(start)
	return slot.Load()&bits == bits
}

func isPlain(word string) bool { return strings.Trim(word, alphabet) == "" }

// nearTerms returns the terms that a word may stand for, given that no entry has the word itself.
// isKnown reports whether an entry has a term.
func nearTerms(word string, isKnown func(term) bool) (terms []term) {
	letters := []rune(index.Fold(word))
	if len(letters) < minNear || len(letters) > maxNear || index.IsSmall(word) {
		return nil
	}
	add := func(t term) bool {
		known := isKnown(t)
		if known && len(terms) < maxNearTerms && !slices.Contains(terms, t) {
			terms = append(terms, t)
		}
		return known
	}
	if stem := index.Stem(word); isPlain(stem) {
		addStem := func(stem string) { add(stemTerm(stem)) }
		if len(letters) >= minTypo {
			eachTypo(stem, addStem)
		}
		eachCompletion(string(letters), addStem)
	}
	// It may be a longer form, as "postgresql" is of "postgres", or two words without their space.
	const maxEnding, minPart = 3, 3
	for n := len(letters) - 1; n >= minPart; n-- {
		start, rest := requestTerm(string(letters[:n])), string(letters[n:])
		if unicode.IsDigit(letters[n-1]) || !isKnown(start) { // A longer number is another number.
			continue
		}
		ending := utf8.RuneCountInString(rest)
		if ending >= minPart && len(letters) > 2*minPart && add(requestTerm(rest)) || ending <= maxEnding && n >= minNear {
			add(start)
			break
		}
	}
	if len(terms) == 0 {
		for _, part := range index.Parts(word) {
			if len(part) >= minPart {
				add(requestTerm(part))
			}
		}
	}
	return terms
}

// eachTypo calls try for the possible stems that have one letter more, less, changed or swapped with its neighbour.
func eachTypo(stem string, try func(string)) {
	check := func(other string) {
		if mayStartStem(other) {
			try(strings.Clone(other)) // so that the many others stay on the stack
		}
	}
	for i := range len(stem) {
		before, after := stem[:i], stem[i+1:]
		if i >= minNear && !mayStartStem(before) {
			return // The typo cannot come later.
		}
		check(before + after)
		if after != "" {
			check(before + after[:1] + stem[i:i+1] + after[1:])
		}
		for n := range len(alphabet) {
			check(before + alphabet[n:n+1] + after)
			check(before + alphabet[n:n+1] + stem[i:])
		}
	}
}

// eachCompletion calls try for the possible stems that start with a prefix, the shortest first.
func eachCompletion(prefix string, try func(string)) {
	const maxTries = 128
	starts := []string{prefix}
	for i := 0; i < min(len(starts), maxTries); i++ {
		try(starts[i])
		for n := range len(alphabet) {
			if mayStartStem(starts[i] + alphabet[n:n+1]) {
				starts = append(starts, starts[i]+alphabet[n:n+1])
			}
		}
	}
}
