package index

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/lang/ar"
	"github.com/blevesearch/bleve/v2/analysis/lang/de"
	"github.com/blevesearch/bleve/v2/analysis/lang/es"
	"github.com/blevesearch/bleve/v2/analysis/lang/fr"
	"github.com/blevesearch/bleve/v2/analysis/lang/it"
	"github.com/blevesearch/bleve/v2/analysis/lang/nl"
	"github.com/blevesearch/bleve/v2/analysis/lang/pt"
	"github.com/blevesearch/bleve/v2/analysis/lang/ru"
	"github.com/blevesearch/bleve/v2/analysis/lang/sv"
	"github.com/blevesearch/bleve/v2/analysis/lang/tr"
	"github.com/kljensen/snowball/english"
)

// stopLists holds the small words of languages other than English.
var stopLists = [...][]byte{
	ar.ArabicStopWords, de.GermanStopWords, es.SpanishStopWords, fr.FrenchStopWords, it.ItalianStopWords,
	nl.DutchStopWords, pt.PortugueseStopWords, ru.RussianStopWords, sv.SwedishStopWords, tr.TurkishStopWords,
}

// smallWords has a bit for each of the stopLists that a word is on.
var smallWords = sync.OnceValue(func() map[string]uint16 {
	words := map[string]uint16{}
	for language, list := range stopLists {
		tokens := analysis.NewTokenMap()
		if err := tokens.LoadBytes(list); err != nil {
			panic(err) // The lists are compiled in.
		}
		for word := range tokens {
			words[word] |= 1 << language
		}
	}
	return words
})

// IsSmall reports whether a word is a stop word of a language other than English.
func IsSmall(word string) bool { return smallWords()[strings.ToLower(word)] != 0 }

// dropSmallWords removes the small words of the language that some texts are in, each given as its words.
//
// "War" and "die" are small in German only, so one such word shows no language. It takes two, or one
// that is not ASCII. A text stays whole if it is plainly English, or has nothing but small words.
func dropSmallWords(texts [][]string) {
	small := smallWords()
	isEnglish := func(word string) bool {
		word = strings.ToLower(word)
		return english.IsStopWord(word) && small[word] == 0
	}
	var foreign []int
	var evidence [len(stopLists)]int
	seen := map[string]bool{}
	for i, words := range texts {
		if slices.ContainsFunc(words, isEnglish) || !slices.ContainsFunc(words, func(word string) bool { return !IsSmall(word) }) {
			continue
		}
		foreign = append(foreign, i)
		for _, word := range words {
			word = strings.ToLower(word)
			if small[word] == 0 || seen[word] || english.IsStopWord(word) {
				continue
			}
			seen[word] = true
			weight := 1
			if utf8.RuneCountInString(word) < len(word) {
				weight = 2
			}
			for language := range evidence {
				evidence[language] += weight * int(small[word]>>language&1)
			}
		}
	}
	var languages uint16
	for language, n := range evidence {
		if n >= 2 && n == slices.Max(evidence[:]) {
			languages |= 1 << language
		}
	}
	if languages == 0 {
		return
	}
	for _, i := range foreign {
		texts[i] = slices.DeleteFunc(texts[i], func(word string) bool { return small[strings.ToLower(word)]&languages != 0 })
	}
}
