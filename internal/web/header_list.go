package web

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Items yields the comma-separated items of a field.
func Items(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for item := range split(value, ',') {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// split yields the non-empty parts of s. A separator inside "..." or <...> does not count.
func split(s string, separator byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, closer := 0, byte(0)
		for i := 0; i <= len(s); i++ {
			switch {
			case i == len(s), closer == 0 && s[i] == separator:
				if part := strings.TrimSpace(s[start:i]); part != "" && !yield(part) {
					return
				}
				start = i + 1
			case closer == '"' && s[i] == '\\' && i+1 < len(s):
				i++
			case closer != 0:
				if s[i] == closer {
					closer = 0
				}
			case s[i] == '"':
				closer = '"'
			case s[i] == '<':
				closer = '>'
			}
		}
	}
}

// parameter returns the first parameter of an item that has the given name.
func parameter(item, name string) (string, bool) {
	for part := range split(item, ';') {
		if key, value, _ := strings.Cut(part, "="); strings.EqualFold(strings.TrimSpace(key), name) {
			return strings.Trim(strings.TrimSpace(value), `"`), true
		}
	}
	return "", false
}

// Quality returns the weight that an Accept or Accept-Encoding field gives to
// the first of names that it lists, or 0. Pass the most specific name first.
func Quality(values []string, names ...string) float64 {
	best, weight := len(names), 0.0
	for item := range Items(values) {
		listed, _, _ := strings.Cut(item, ";")
		listed = strings.TrimSpace(listed)
		rank := slices.IndexFunc(names[:best], func(name string) bool { return strings.EqualFold(name, listed) })
		if rank < 0 {
			continue
		}
		best, weight = rank, 1
		if q, ok := parameter(item, "q"); ok {
			weight, _ = strconv.ParseFloat(q, 64) // a malformed weight counts as 0
		}
	}
	return weight
}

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
