package manifest

import (
	"fmt"
	"strings"
	"unicode"
)

// MaxQueries is the most representative queries that an entry should have.
const MaxQueries = 5

const queryExample = `such as "find a train to Lyon tomorrow"`

// IsSentence reports whether a query is long enough to be a request, and not just a label.
// That takes three words, or four characters of Chinese or Japanese.
func IsSentence(query string) bool {
	// Length is counted in fifths of a word, so that a letter of a script without spaces can
	// count as part of a word.
	const word = 5
	total := 0
	for part := range strings.FieldsSeq(query) {
		unspaced, spaced := 0, 0
		for _, r := range part {
			switch {
			case r > unicode.MaxASCII && unicode.In(r, unicode.Han, unicode.Hiragana):
				unspaced += 4
			case r > unicode.MaxASCII && (unicode.Is(unicode.Katakana, r) || r == 'ー'):
				// Katakana is used for loan words, which need more letters, so each letter counts
				// for less.
				unspaced += 3
			case r > unicode.MaxASCII && unicode.In(r, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar):
				unspaced += 2
			case unicode.IsLetter(r) || unicode.IsDigit(r):
				spaced = word
			}
		}
		total += unspaced + spaced
		if total >= 3*word {
			return true
		}
	}
	return false
}

func (c *checker) checkQueries(queries []string) {
	switch n := len(queries); {
	case n == 0:
		c.add(Warning, codeNoQueries, memberQueries, "there are no representativeQueries, so the entry is harder to find",
			"add 2 to 5 requests as a user would word them, "+queryExample)
	case n == 1:
		c.add(Warning, codeQueryCount, memberQueries, "there is only one query", "give 2 to 5")
	case n > MaxQueries:
		c.add(Warning, codeQueryCount, memberQueries, fmt.Sprintf("there are %d queries", n), "keep the best 2 to 5")
	}
	seen := map[string]bool{}
	for _, query := range queries[:min(len(queries), maxFindingsPerObject)] {
		key := strings.ToLower(strings.Join(strings.Fields(query), " "))
		switch {
		case seen[key]:
			c.add(Warning, codeQueryRepeated, memberQueries, "query "+quote(query)+" is repeated", "replace it with a different request")
		case !IsSentence(query):
			severity := Warning
			if strings.Count(key, " ") == 1 {
				// Two words, such as "List trains", are often all that an app says of an operation.
				severity = Note
			}
			c.add(severity, codeQueryLabel, memberQueries, "query "+quote(query)+" is a label, not a request", "word it as a user would, "+queryExample)
		}
		seen[key] = true
	}
}
