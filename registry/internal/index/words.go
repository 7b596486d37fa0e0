package index

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// maxWord is the length in bytes past which a word is ignored, as it is probably a key or a hash.
const maxWord = 64

// eachWord calls add for each word of a text, in order.
//
// A word in camelCase gives its parts and itself, so that "GitHub" and "github" find each
// other. Scripts without spaces give each pair of neighbouring characters. If singles is
// set, they also give each single character, so that a request of one character can match.
func eachWord(text string, singles bool, add func(word string)) {
	text = norm.NFKC.String(text)
	start, unspaced := -1, false
	end := func(at int) {
		switch {
		case start < 0:
		case unspaced:
			eachPair(text[start:at], singles, add)
		default:
			eachPart(text[start:at], add)
		}
		start = -1
	}
	for i, r := range text {
		switch {
		case unicode.IsLetter(r) || unicode.IsDigit(r):
			if start >= 0 && isUnspaced(r) != unspaced {
				end(i)
			}
			if start < 0 {
				start, unspaced = i, isUnspaced(r)
			}
		case start >= 0 && (isApostrophe(r) || r > unicode.MaxASCII && unicode.IsMark(r)):
		default:
			end(i)
		}
	}
	end(len(text))
}

func isApostrophe(r rune) bool { return r == '\'' || r == '’' }

func isUnspaced(r rune) bool {
	const prolongedSound = 'ー' // which belongs to no script
	return r >= 0xe00 && (r == prolongedSound || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func eachPair(run string, singles bool, add func(string)) {
	singles = singles || utf8.RuneCountInString(run) == 1
	previous := -1
	for i, r := range run {
		end := i + utf8.RuneLen(r)
		if singles {
			add(run[i:end])
		}
		if previous >= 0 {
			add(run[previous:end])
		}
		previous = i
	}
}

// eachPart splits a word at its apostrophes, and before a capital that follows a
// small letter or starts the last word of "HTTPServer".
func eachPart(word string, add func(string)) {
	if strings.ContainsFunc(word, isApostrophe) {
		parts := strings.FieldsFunc(word, isApostrophe)
		for _, part := range parts {
			// A short part is the end of "I'm" or the start of "l'eau", unless the word is "AI's" or in quotes.
			if len(part) > 2 || len(parts) == 1 || len(part) == 2 && parts[1] == "s" {
				eachPart(part, add)
			}
		}
		return
	}
	start, previous := 0, ' '
	for i, r := range word {
		if i > 0 && unicode.IsUpper(r) {
			rest := word[i+utf8.RuneLen(r):]
			next, _ := utf8.DecodeRuneInString(rest)
			if !unicode.IsUpper(previous) || unicode.IsLower(next) && rest != "s" { // "PDFs" is one word
				add(word[start:i])
				start = i
			}
		}
		previous = r
	}
	add(word[start:])
	if start > 0 {
		add(word)
	}
}

// Stem removes a word's case, its accents and its English ending. It returns "" for a stop word.
func Stem(word string) string {
	if len(word) > maxWord {
		return ""
	}
	if word = Fold(word); english.IsStopWord(word) {
		return ""
	}
	return english.Stem(word, true)
}

// Fold removes case, and the accents of the alphabets in which people leave them out.
func Fold(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return strings.ToLower(text)
	}
	optional := false
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if !unicode.Is(unicode.Mn, r) {
			optional = unicode.In(r, unicode.Latin, unicode.Greek, unicode.Cyrillic, unicode.Arabic, unicode.Hebrew)
		} else if optional {
			return -1
		}
		// These letters have a stroke, which Unicode does not take for an accent.
		if at := strings.IndexRune("øłđı", r); at >= 0 {
			return rune("oldi"[at/2]) // Each of the four letters has two bytes.
		}
		return r
	}, norm.NFD.String(cases.Fold().String(text))))
}
