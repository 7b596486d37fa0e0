package derive

import (
	"slices"
	"strings"
	"unicode"
)

// words splits a sentence or an identifier, in snake or camel case, into lower-case words.
func words(text string) []string {
	var spaced strings.Builder
	var last rune
	for _, r := range text {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
}

// wordSet is a set of lower-case words.
type wordSet map[string]bool

func setOf(text string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(text) {
		set[word] = true
	}
	return set
}

func (s wordSet) hasAny(words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return s[word] })
}

// isVersion reports whether a word is a version or a part of one, such as v2 or 0. A
// number of several digits, such as 365, counts only with the v.
func isVersion(word string) bool {
	digits := strings.TrimPrefix(word, "v")
	return digits != "" && strings.Trim(digits, "0123456789") == "" && (digits != word || len(digits) == 1)
}
