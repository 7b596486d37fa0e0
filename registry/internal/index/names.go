package index

import (
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// maxExactName is the length in bytes past which nobody types a name.
	maxExactName = 300
	// maxNamedCapabilities is how many of an entry's capabilities count as names of its tools.
	maxNamedCapabilities = 50
	// maxNamedText is the bytes of text past which an entry counts as stuffed with keywords.
	maxNamedText = 32 << 10
)

// Name returns the term for a whole name, which a request has only if it is that name, whatever its
// case and spacing. It returns the zero T for a text that cannot be a name.
func (a Analyzer[T]) Name(text string) (term T) {
	if len(text) > maxExactName {
		return term
	}
	if name := strings.Join(strings.Fields(Fold(text)), " "); name != "" {
		return a.Exact(name)
	}
	return term
}

// Names returns the terms for an entry's display name, its identifier and its capabilities.
// An entry that is stuffed with keywords has only the one for its identifier.
func (a Analyzer[T]) Names(d *Doc) (terms []T) {
	add := func(name string) {
		var none T
		if t := a.Name(name); t != none {
			terms = append(terms, t)
		}
	}
	add(d.Identifier)
	if isStuffed(d.JSON) {
		return terms
	}
	add(d.Name)
	left := maxNamedCapabilities
	gjson.Get(d.JSON, "capabilities").ForEach(func(_, name gjson.Result) bool {
		add(name.Str)
		left--
		return left > 0
	})
	return terms
}

func isStuffed(entry string) bool {
	if len(entry) <= maxNamedText {
		return false
	}
	size := 0
	for _, field := range textFields {
		size += len(gjson.Get(entry, field.member).Raw)
	}
	return size > maxNamedText
}
