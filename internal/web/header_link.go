package web

import (
	"strings"
)

// HasRel reports whether a space-separated list of link relations holds rel.
func HasRel(list, rel string) bool {
	for candidate := range strings.FieldsFuncSeq(list, isHTMLSpace) {
		if strings.EqualFold(candidate, rel) {
			return true
		}
	}
	return false
}

func isHTMLSpace(r rune) bool { return r == ' ' || r == '\t' || r == '\n' || r == '\f' || r == '\r' }

// Links returns the targets of the links with the relation rel (RFC 8288).
func Links(values []string, rel string) (targets []string) {
	for item := range Items(values) {
		if list, _ := parameter(item, "rel"); HasRel(list, rel) {
			target, _, _ := strings.Cut(strings.TrimPrefix(item, "<"), ">")
			targets = append(targets, target)
		}
	}
	return targets
}

// Link returns the target of the first link with the relation rel.
func Link(values []string, rel string) (target string, ok bool) {
	targets := Links(values, rel)
	return First(targets), len(targets) > 0
}
