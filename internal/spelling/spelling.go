// Package spelling tells whether a name in a document is a mistake for a known one.
package spelling

import (
	"slices"
	"strings"
)

// otherWords holds, for a member, the folded names that other formats and habit put in its place.
var otherWords = map[string][]string{
	"entries":               {"entry", "resources", "items"},
	"aliasOf":               {"alias"},
	"discover":              {"discovery"},
	"identifier":            {"id", "urn"},
	"displayName":           {"name", "title"},
	"type":                  {"mediatype", "mimetype", "contenttype"},
	"url":                   {"uri", "href", "link", "endpoint"},
	"data":                  {"inline"},
	"description":           {"desc", "summary"},
	"representativeQueries": {"queries", "query", "representativequery", "examplequeries", "samplequeries", "examples"},
	"capabilities":          {"capability"},
	"tags":                  {"keywords"},
	"updatedAt":             {"updated", "lastupdated", "lastmodified", "modifiedat"},
	"metadata":              {"meta"},
	"trustManifest":         {"trust"},
	"documentationUrl":      {"documentation", "docs", "docsurl"},
	"logoUrl":               {"logo"},
}

// Name is a written name in lower case, without separators. The zero value means nothing.
type Name string

// Fold prepares a written name for comparison. A name that is marked as an extension, such as
// acme:tags, x-tags, _tags or @type, gives the zero Name.
func Fold(written string) Name {
	const maxLength = 32
	if len(written) > maxLength || strings.ContainsAny(written, ":./@$") || strings.HasPrefix(written, "_") {
		return ""
	}
	lower := strings.ToLower(written)
	if strings.HasPrefix(lower, "x-") || strings.HasPrefix(lower, "x_") {
		return ""
	}
	return Name(separators.Replace(lower))
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Means reports whether n is probably meant as a member: it is another word for it, or differs
// only in case, separators or a typo.
func (n Name) Means(member string) bool {
	written := string(n)
	if slices.Contains(otherWords[member], written) {
		return true
	}
	if written == "" || !strings.EqualFold(written[:1], member[:1]) {
		return false
	}
	edits := 1
	if len(member) >= 12 {
		edits = 2
	}
	// In a short name, another letter makes another word, as with date and data.
	return isWithin(written, strings.ToLower(member), edits, len(member) > 4)
}

// isWithin reports whether some edits turn a into b. An edit adds or drops a letter, swaps two
// neighbours, or replaces one if mayReplace is set.
func isWithin(a, b string, edits int, mayReplace bool) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || edits == 0 {
		return len(a)+len(b) <= edits
	}
	within := func(a, b string) bool { return isWithin(a, b, edits-1, mayReplace) }
	isSwap := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return within(a[1:], b) || within(a, b[1:]) || isSwap && within(a[2:], b[2:]) || mayReplace && within(a[1:], b[1:])
}
