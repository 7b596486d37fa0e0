package derive

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// These limit how much of a document is copied into its entry. Lengths are in bytes.
//
// A text is first cut to a multiple of its limit, as in 4*maxLabel. That bounds the work,
// and leaves room for the markup and white space that are removed afterwards.
const (
	maxLabel        = 120
	maxQuery        = 200
	maxDescription  = 1000
	maxCapabilities = 50
	maxTags         = 20
	// maxItems is how many skills, tools or operations are read.
	maxItems = 5000
)

// items returns the first maxItems items of a list. A single string counts as a list of
// one.
func items(value gjson.Result) []gjson.Result {
	if !value.IsArray() && value.Type != gjson.String {
		return nil
	}
	var out []gjson.Result
	value.ForEach(func(_, item gjson.Result) bool {
		out = append(out, item)
		return len(out) < maxItems
	})
	return out
}

// shortText returns a string or a number as text of at most maxLabel bytes. A number stays
// as it was written, so that version 1.10 does not become 1.1.
func shortText(value gjson.Result) string {
	if value.Type == gjson.Number {
		return shorten(value.Raw, maxLabel)
	}
	return shorten(value.Str, maxLabel)
}

// prefixBytes returns at most the first limit bytes of text, without splitting a
// character. Callers use it to avoid processing text that they would not keep.
func prefixBytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// textStart returns the start of a text, in which its first sentence is searched for.
func textStart(text string) string {
	return prefixBytes(strings.TrimSpace(text), 4*maxQuery)
}

// shorten puts text on one line of at most limit bytes, and cuts it at the end of a
// sentence or word if it can. The result is a copy, so it does not keep the whole document
// in memory.
func shorten(text string, limit int) string {
	words := strings.FieldsFunc(prefixBytes(text, 4*limit), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	text = strings.Clone(strings.Join(words, " "))
	if len(text) <= limit {
		return text
	}
	text = prefixBytes(text, limit-len("…"))
	if end := strings.LastIndex(text, ". "); end > limit/2 {
		return text[:end+1]
	}
	if end := strings.LastIndexByte(text, ' '); end > limit/2 {
		text = text[:end]
	}
	return text + "…"
}

var (
	image        = regexp.MustCompile(`!\[[^\]]*\]\([^)]*\)`)
	link         = regexp.MustCompile(`\[([^\]]*)\]\([^)]*\)`)
	bold         = regexp.MustCompile(`\*\*([^*\s][^*]*)\*\*`)
	tag          = regexp.MustCompile(`(?i)</?(?:a|b|br|code|div|em|h[1-6]|i|img|li|p|span|strong|ul)(?:\s[^>]*)?/?>`)
	heading      = regexp.MustCompile(`(?m)^ {0,3}#{1,6} .*$|^.+\n[=-]{3,}\r?$|(?i:<h[1-6][^>]*>.*?</h[1-6]>)`)
	paragraphEnd = regexp.MustCompile(`\n\s*\n|(?i:</p>)`)
	sentenceEnd  = regexp.MustCompile(`[.!?]\s+[^\sa-z]|[。！？]`)
	// docSection matches the start of a docstring's section or list, which may follow its
	// first line without a blank line.
	docSection   = regexp.MustCompile(`(?m)^[ \t]*(?:(?:Args|Arguments|Parameters|Params|Returns?|Raises|Yields|Examples?):|[:@](?:param|returns?|raises|type)\b|[-*] )|\f`)
	abbreviation = regexp.MustCompile(`(?i)\b(?:e\.g|i\.e|vs)$`)
)

// stripMarkup removes common Markdown and HTML, which registries would show as raw text.
func stripMarkup(text string) string {
	if !strings.ContainsAny(text, "[*<&`") {
		return text
	}
	text = image.ReplaceAllString(text, "")
	text = link.ReplaceAllString(text, "$1")
	text = bold.ReplaceAllString(text, "$1")
	text = tag.ReplaceAllStringFunc(text, func(t string) string {
		if strings.HasPrefix(strings.ToLower(t), "<br") {
			return "\n"
		}
		return ""
	})
	return html.UnescapeString(strings.ReplaceAll(text, "`", ""))
}

func description(text string) string {
	return shorten(stripMarkup(prefixBytes(text, 4*maxDescription)), maxDescription)
}

// firstParagraph returns the first paragraph of Markdown or HTML that is not just a
// heading or badges.
func firstParagraph(text string) string {
	text = heading.ReplaceAllString(prefixBytes(text, 16*maxDescription), "\n")
	for _, paragraph := range paragraphEnd.Split(text, -1) {
		if strings.TrimSpace(stripMarkup(paragraph)) != "" {
			return paragraph
		}
	}
	return ""
}

func firstSentence(text string) string {
	text = firstParagraph(textStart(text))
	if at := docSection.FindStringIndex(text); at != nil {
		text = text[:at[0]]
	}
	text = firstLine(stripMarkup(text))
	for _, at := range sentenceEnd.FindAllStringIndex(text, -1) {
		if !abbreviation.MatchString(text[max(0, at[0]-len(" e.g")):at[0]]) {
			_, width := utf8.DecodeRuneInString(text[at[0]:])
			return text[:at[0]+width]
		}
	}
	return text
}

var (
	// joiningWords cannot end a sentence.
	joiningWords = setOf("a an the of to for from in into on at by with as via using and or that its their your given specified all each")
	// continuation matches a line that goes on with a sentence, and field one such as "id: a number".
	continuation = regexp.MustCompile(`^[\p{Ll}(]`)
	field        = regexp.MustCompile(`^[\w.-]+(?: \([^)]*\))?(?::| -+) `)
)

// firstLine returns a text up to its first line break, not counting those where a sentence
// is merely wrapped. A first line of one word is a heading, and is skipped.
func firstLine(text string) string {
	var kept []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(line)
		switch {
		case line == "":
			continue
		case len(kept) == 0 || isWrapped(kept[len(kept)-1], line):
		case len(kept) == 1 && !strings.Contains(kept[0], " ") && !isRequest(kept[0]):
			kept = nil
		default:
			return strings.Join(kept, " ")
		}
		kept = append(kept, line)
	}
	return strings.Join(kept, " ")
}

// isWrapped reports whether a line and the next are parts of one sentence.
func isWrapped(line, next string) bool {
	last, _ := utf8.DecodeLastRuneInString(line)
	isOpen := strings.ContainsRune(",，、", last) || joiningWords[line[strings.LastIndexByte(line, ' ')+1:]]
	return !field.MatchString(next) && !strings.HasSuffix(next, ":") && (isOpen || last != ':' && continuation.MatchString(next))
}

// uniqueList collects up to max non-empty texts that differ in more than case.
type uniqueList struct {
	max   int
	items []string
}

func (l *uniqueList) full() bool { return len(l.items) >= l.max }

func (l *uniqueList) add(texts ...string) {
	for _, text := range texts {
		if text != "" && !l.full() && !slices.ContainsFunc(l.items, func(have string) bool { return strings.EqualFold(have, text) }) {
			l.items = append(l.items, text)
		}
	}
}
