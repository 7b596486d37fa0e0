package derive

import (
	"regexp"
	"slices"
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

// isTwoWords reports whether a text can serve as a query if there are too few requests.
func isTwoWords(text string) bool {
	return len(text) <= maxQuery && twoWords.MatchString(text) && !manifest.IsSentence(text)
}

// only returns the texts that pass a test.
func only(texts []string, passes func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !passes(text) })
}

var (
	// remarkPattern matches a sentence that is about an operation, but does not say what it
	// does.
	remarkPattern = regexp.MustCompile(`(?i)^(?:(?:note|warning|important|caution|deprecated|todo)\s*[:.!-]|(?:note that|we (?:recommend|suggest)|requires|` +
		`this (?:requires|(?:endpoint|operation|method) requires)|do not|don['’]t|you need|only (?:for|available|admin\w*)|admins? only|not (?:yet )?implemented|error responses)\b)`)
	// restriction matches the verb of a caveat, as in "Group 1 cannot be deleted".
	restriction = regexp.MustCompile(`(?i)\b(?:cannot|can['’]t|won['’]t|must|(?:can|may|will) (?:not|only)|(?:should|does) not|(?:is|are) (?:not|only|required|restricted))\b|^only\b.*\b(?:can|may)\b`)
	// subClause matches the start of a clause, as in "List the groups that cannot be deleted".
	subClause = regexp.MustCompile(`(?i)[,;:(—–]| - |\b(?:that|which|who|whose|what|when|where|why|how|if|whether|but)\b|\syou\b`)
	twoWords  = regexp.MustCompile(`^\pL[\pL\pM\pN'’_/-]* [\pL\pN]\S*$`)
	clauseEnd = regexp.MustCompile(`\s[—–-]\s|[:;]\s|\s\(|, (?:including|such as|which|with)\s`)
)

// queryFrom returns the first sentence of a description, or its first clause if the
// sentence is too long. It returns "" unless that is a request or two words.
func queryFrom(text string) string {
	text = shorten(firstSentence(text), 4*maxQuery)
	if len(text) > maxQuery {
		if at := clauseEnd.FindStringIndex(text); at != nil {
			text = text[:at[0]]
		}
	}
	// A sentence that leads into a list may end in mid-air.
	text = strings.TrimSuffix(strings.TrimRight(text, ":：, "), " including")
	if !isRequest(text) && !isTwoWords(text) || isRemark(text) {
		return ""
	}
	return text
}

// isRemark reports whether a sentence is a note or a caveat.
func isRemark(text string) bool {
	if at := restriction.FindStringIndex(text); at != nil && !subClause.MatchString(text[:at[0]]) {
		return true
	}
	return remarkPattern.MatchString(text)
}

// splitIdentifier turns a name such as book_a_seat into "book a seat".
func splitIdentifier(name string) string {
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
			// Start a quotation. This also replaces an apostrophe that was never closed, as in
			// '90s.
			start, closing = end, closingQuote[r]
		}
		last = r
	}
	return out
}

func isApostrophe(r rune) bool { return r == '\'' || r == '’' }

// isInWord reports whether r is a digit, or a letter of a script that puts spaces between
// words. In other scripts a quotation mark touches the letters around it.
func isInWord(r rune) bool {
	return unicode.IsDigit(r) || unicode.In(r, unicode.Latin, unicode.Cyrillic, unicode.Greek)
}
