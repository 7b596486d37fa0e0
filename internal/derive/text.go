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

// How much of a document reaches its entry. Lengths are in bytes.
const (
	maxLabel        = 120
	maxQuery        = 200
	maxDescription  = 1000
	maxCapabilities = 50
	maxTags         = 20
	// maxItems is how far into a list of skills, tools or operations is read.
	maxItems = 5000
)

// items returns the start of a list. A lone string counts as a list of one.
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

// label returns a string, or a number as it is written: version 1.10 is not 1.1.
func label(value gjson.Result) string {
	if value.Type == gjson.Number {
		return shorten(value.Raw, maxLabel)
	}
	return shorten(value.Str, maxLabel)
}

// head keeps the work on a text in proportion to what is kept of it.
func head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// opening returns as much of a text as its first sentence is looked for in.
func opening(text string) string {
	return head(strings.TrimSpace(text), 4*maxQuery)
}

// shorten puts text on one line of at most limit bytes. The result is a copy,
// which does not keep the whole document in memory.
func shorten(text string, limit int) string {
	words := strings.FieldsFunc(head(text, 4*limit), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	text = strings.Clone(strings.Join(words, " "))
	if len(text) <= limit {
		return text
	}
	text = head(text, limit-len("…"))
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
	// A docstring's sections and lists may follow its first line without a blank one.
	docSection   = regexp.MustCompile(`(?m)^[ \t]*(?:(?:Args|Arguments|Parameters|Params|Returns?|Raises|Yields|Examples?):|[:@](?:param|returns?|raises|type)\b|[-*] )|\f`)
	abbreviation = regexp.MustCompile(`(?i)\b(?:e\.g|i\.e|vs)$`)
)

// plain drops the Markdown and HTML that registries would show as they are.
func plain(text string) string {
	text = image.ReplaceAllString(text, "")
	text = link.ReplaceAllString(text, "$1")
	text = bold.ReplaceAllString(text, "$1")
	text = tag.ReplaceAllStringFunc(text, func(t string) string {
		if strings.HasPrefix(strings.ToLower(t), "<br") {
			return " "
		}
		return ""
	})
	return html.UnescapeString(strings.ReplaceAll(text, "`", ""))
}

func description(text string) string {
	return shorten(plain(head(text, 4*maxDescription)), maxDescription)
}

// firstParagraph skips headings and badges.
func firstParagraph(text string) string {
	text = heading.ReplaceAllString(head(text, 16*maxDescription), "\n")
	for _, paragraph := range paragraphEnd.Split(text, -1) {
		if strings.TrimSpace(plain(paragraph)) != "" {
			return paragraph
		}
	}
	return ""
}

func firstSentence(text string) string {
	text = firstParagraph(opening(text))
	if at := docSection.FindStringIndex(text); at != nil {
		text = text[:at[0]]
	}
	text = plain(text)
	for _, at := range sentenceEnd.FindAllStringIndex(text, -1) {
		if !abbreviation.MatchString(text[max(0, at[0]-len(" e.g")):at[0]]) {
			_, width := utf8.DecodeRuneInString(text[at[0]:])
			return text[:at[0]+width]
		}
	}
	return text
}

// list collects up to max different, non-empty texts.
type list struct {
	max   int
	items []string
}

func (l *list) full() bool { return len(l.items) >= l.max }

func (l *list) add(texts ...string) {
	for _, text := range texts {
		if text != "" && !l.full() && !slices.ContainsFunc(l.items, func(have string) bool { return strings.EqualFold(have, text) }) {
			l.items = append(l.items, text)
		}
	}
}
