package searchpage

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/caddyard/caddy-ard/registry/internal/api"
)

// isVisible reports whether the start of a text, as much as a label shows, has a character that leaves a mark.
func isVisible(text string) bool {
	return strings.ContainsFunc(strings.TrimSuffix(api.Shorten(text, maxLabel), "…"), func(r rune) bool {
		const blankBraille, nullNotehead, objectReplacement = '\u2800', '\U0001D159', '\uFFFC'
		return unicode.In(r, unicode.L, unicode.N, unicode.P, unicode.S) && !unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r) &&
			r != blankBraille && r != nullNotehead && r != objectReplacement
	})
}

// labelOf returns a text that can be seen and clicked.
func labelOf(text string) string {
	if !isVisible(text) {
		text = strconv.QuoteToASCII(text)
	}
	return api.Shorten(text, maxLabel)
}

var plainStart = regexp.MustCompile(`^(a|an|it|its|no|nothing|the|there|this|too) `)

// sentence gives a message a capital letter, unless it may start with a name, whose case matters.
func sentence(message string) string {
	if plainStart.MatchString(message) {
		message = strings.ToUpper(message[:1]) + message[1:]
	}
	return message + "."
}

// formatNumber formats n with commas between the thousands.
func formatNumber(n int) string { return message.NewPrinter(language.English).Sprint(n) }
