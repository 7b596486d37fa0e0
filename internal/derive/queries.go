package derive

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddyard/caddy-ard/manifest"
)

// isRequest reports whether a text can serve as a query.
func isRequest(text string) bool {
	text = strings.TrimSpace(text)
	return len(text) <= maxQuery && manifest.IsSentence(text) && text[0] != '{' && text[0] != '[' && !strings.Contains(text, `{"`)
}

// queries picks the texts that read as requests, shared among the groups. Each
// later set of groups fills only the places that those before it leave.
func queries(sets ...[]group) []string {
	picked := list{max: manifest.MaxQueries}
	for _, groups := range sets {
		requests := make([]group, len(groups))
		for i, g := range groups {
			own := list{max: manifest.MaxQueries}
			for _, text := range g.texts {
				if !own.full() && isRequest(text) {
					own.add(shorten(text, maxQuery))
				}
			}
			requests[i] = group{g.weight, own.items}
		}
		picked.add(share(requests)...)
	}
	return picked.items
}

var (
	// A remark is about an operation, but does not say what it does.
	remark    = regexp.MustCompile(`(?i)^(?:(?:note|warning|important|deprecated|todo)\s*[:.!-]|(?:note that|we (?:recommend|suggest)|requires|this (?:can only|requires|(?:endpoint|operation|method) requires))\b)`)
	clauseEnd = regexp.MustCompile(`\s[—–-]\s|[:;]\s|\s\(|, (?:including|such as|which|with)\s`)
)

// request returns the first sentence of a description if it can serve as a query,
// or the first clause of a sentence that is too long.
func request(text string) string {
	text = shorten(firstSentence(text), 4*maxQuery)
	if len(text) > maxQuery {
		if at := clauseEnd.FindStringIndex(text); at != nil {
			text = text[:at[0]]
		}
	}
	if !isRequest(text) || remark.MatchString(text) {
		return ""
	}
	return text
}

// spelledOut puts spaces into a name such as book_a_seat.
func spelledOut(name string) string {
	if strings.Contains(name, " ") {
		return name
	}
	return strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == '-' }), " ")
}

var closingQuote = map[rune]rune{'"': '"', '\'': '\'', '“': '”', '‘': '’', '„': '“', '«': '»', '「': '」', '『': '』'}

// quotations returns the passages that a text has in quotation marks.
func quotations(text string) []string {
	var (
		out           []string
		start         int
		closing, last rune
	)
	for i, r := range text {
		end := i + utf8.RuneLen(r)
		next, _ := utf8.DecodeRuneInString(text[min(end, len(text)):])
		switch {
		case closing != 0 && r == closing && (!isApostrophe(r) || !isInWord(next)):
			out, closing = append(out, strings.Trim(text[start:i], " \t\r\n\u00a0,;")), 0
		case closingQuote[r] != 0 && !isInWord(last) && (closing == 0 || isApostrophe(closing) && r == closing):
			// A mark that was never closed, as in '90s, gives way to the next one.
			start, closing = end, closingQuote[r]
		}
		last = r
	}
	return out
}

func isApostrophe(r rune) bool { return r == '\'' || r == '’' }

// isInWord is false of scripts without spaces, where a quotation touches the letters around it.
func isInWord(r rune) bool {
	return unicode.IsDigit(r) || unicode.In(r, unicode.Latin, unicode.Cyrillic, unicode.Greek)
}
