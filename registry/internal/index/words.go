package index

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/lang/ar"
	"github.com/kljensen/snowball/english"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// maxWord is the length in bytes past which a word is ignored, as it is probably a key or a hash.
const maxWord = 64

// eachWord calls add for each word of a text, in order. Scripts without spaces give each pair of
// neighbouring characters.
//
// forms is set for an entry's text, and adds the other forms in which a request may have a word: the
// parts of "GitHub", the letters of "OAuth2", "e-mail" and "get_user" as one word, and each single
// character of a script without spaces. The words of a request do not depend on its case.
func eachWord(text string, forms bool, add func(word string)) {
	text = norm.NFKC.String(text)
	start, unspaced := -1, false
	compound := -1 // where the words start that have only a hyphen or an underscore between them
	end := func(at int) {
		switch {
		case start < 0:
		case unspaced:
			eachPair(text[start:at], forms, add)
		default:
			if at-start == 1 {
				at += len(languageSign(text[start:]))
			}
			eachPart(text[start:at], forms, add)
			if compound < 0 {
				compound = start
			}
			if !continuesCompound(text[at:]) {
				if forms && compound < start {
					add(withoutJoiners.Replace(text[compound:at]))
				}
				compound = -1
			}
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

var withoutJoiners = strings.NewReplacer("-", "", "_", "", "\u2010", "", "'", "", "’", "")

// continuesCompound reports whether a text starts with a hyphen or an underscore, and then a word.
func continuesCompound(text string) bool {
	joiner, size := utf8.DecodeRuneInString(text)
	next, _ := utf8.DecodeRuneInString(text[size:])
	return (joiner == '-' || joiner == '_' || joiner == '\u2010') && (unicode.IsLetter(next) || unicode.IsDigit(next)) && !isUnspaced(next)
}

// languageSign returns the sign after the first letter of a text that starts like "C++" or "F#".
func languageSign(text string) string {
	for _, sign := range []string{"++", "#"} {
		if unicode.IsLetter(rune(text[0])) && strings.HasPrefix(text[1:], sign) {
			return sign
		}
	}
	return ""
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

// eachPart splits a word at its apostrophes. If forms is set, it adds the Parts of each piece.
func eachPart(word string, forms bool, add func(string)) {
	if strings.ContainsFunc(word, isApostrophe) {
		parts := strings.FieldsFunc(word, isApostrophe)
		for _, part := range parts {
			// A short part is the end of "I'm" or the start of "l'eau", unless the word is "AI's" or in quotes.
			if len(part) > 2 || len(parts) == 1 || len(part) == 2 && parts[1] == "s" {
				eachPart(part, forms, add)
			}
		}
		return
	}
	if forms {
		for _, part := range Parts(word) {
			add(part)
		}
	}
	add(word)
}

// Parts returns the shorter words in a word. It leaves out the number at the end of "OAuth2", and
// splits before a capital that follows a small letter or starts the last word of "HTTPServer".
func Parts(word string) (parts []string) {
	const minLetters = 3 // "S3" and "EC2" are nothing without their numbers.
	if letters := strings.TrimRight(word, "0123456789"); len(letters) >= minLetters && letters != word {
		parts = append(parts, letters)
	}
	start, previous := 0, ' '
	for i, r := range word {
		if i > 0 && unicode.IsUpper(r) {
			rest := word[i+utf8.RuneLen(r):]
			next, _ := utf8.DecodeRuneInString(rest)
			if !unicode.IsUpper(previous) || unicode.IsLower(next) && rest != "s" { // "PDFs" is one word
				parts = append(parts, word[start:i])
				start = i
			}
		}
		previous = r
	}
	if start > 0 {
		parts = append(parts, word[start:])
	}
	return parts
}

// Stem removes a word's case, its accents, and its English ending or its attached article. It
// returns "" for an English stop word.
func Stem(word string) string {
	if len(word) > maxWord {
		return ""
	}
	if word = Fold(word); english.IsStopWord(word) {
		return ""
	}
	switch first, _ := utf8.DecodeRuneInString(word); {
	case unicode.Is(unicode.Arabic, first):
		tokens := ar.NewArabicNormalizeFilter().Filter(analysis.TokenStream{{Term: []byte(word)}})
		return string(ar.NewArabicStemmerFilter().Filter(tokens)[0].Term)
	case first == 'ה': // The Hebrew article. A word's own first letter looks the same, so that goes too.
		if rest := strings.TrimLeft(word, "ה"); utf8.RuneCountInString(rest) > 1 {
			return rest
		}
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
