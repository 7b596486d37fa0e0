package index

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
)

// These keys get special treatment in filters and facets.
const (
	IdentifierKey = "identifier"
	// TypeKey is the family of an entry's type.
	TypeKey = "type"
	// PublisherKey is the domain in an entry's identifier.
	PublisherKey = "publisher"
	// TagsKey is an entry's tags, in lower case.
	TagsKey = "tags"
)

// Key names values of an entry: a member, or a path of members with dots between.
// A list anywhere on the path stands for each of its items.
type Key struct {
	Path string
	// Context defines prefixes and terms in Path, which then match by their IRI.
	Context Context
}

// Context holds the terms and prefixes that a JSON-LD @context defines.
type Context map[string]string

// ParseContext reads the definitions that are written out. A context that is
// given by its URL is not fetched, and a definition of more than 1,024 bytes is ignored.
func ParseContext(value gjson.Result) (c Context) {
	const maxDefinition = 1024 // Expand copies a definition for each member that uses it.
	for _, part := range value.Array() {
		for term, definition := range part.Map() {
			if definition.IsObject() {
				definition = definition.Map()["@id"]
			}
			if definition.Str != "" && len(definition.Str) <= maxDefinition && !strings.HasPrefix(term, "@") {
				if c == nil {
					c = Context{}
				}
				c[term] = definition.Str
			}
		}
	}
	return c
}

// Expand returns the IRI that a name stands for, or "" if it has none.
func (c Context) Expand(name string) string {
	if defined, ok := c[name]; ok {
		name = defined
	}
	prefix, rest, _ := strings.Cut(name, ":")
	switch {
	case strings.HasPrefix(rest, "//"), prefix == "urn":
		return name
	case rest != "" && c[prefix] != "":
		return c[prefix] + rest
	}
	return ""
}

// Plain reports whether the path has only ordinary member names, and no IRI or name that
// the context expands to one.
func (k Key) Plain() bool {
	return !strings.Contains(k.Path, "://") && !slices.ContainsFunc(strings.Split(k.Path, "."), func(name string) bool { return k.Context.Expand(name) != "" })
}

// Normalize returns a value in the form in which the key's values are compared.
func (k Key) Normalize(value string) string {
	switch k.Path {
	case TypeKey:
		return manifest.TypeFamily(value)
	case TagsKey:
		return strings.ToLower(strings.ToUpper(value)) // Greek has two small forms of one capital.
	case PublisherKey:
		if name, ok := hostname.Normalize(value); ok {
			return name
		}
	}
	return value
}

// Each calls yield for each of an entry's values at the key. Numbers and booleans are given
// as their JSON text.
func (k Key) Each(entry gjson.Result, yield func(string)) {
	if k.Path == PublisherKey {
		yield(manifest.Entry{Identifier: entry.Get(IdentifierKey).Str}.Publisher())
		return
	}
	var own Context
	if !k.Plain() {
		own = ParseContext(entry.Get(gjson.Escape("@context")))
	}
	k.walk(entry, k.Path, own, func(value string) { yield(k.Normalize(value)) })
}

// walk calls yield for the values at a path below value. own is the entry's own context.
// A member's name may contain dots.
func (k Key) walk(value gjson.Result, path string, own Context, yield func(string)) {
	switch {
	case value.IsArray():
		value.ForEach(func(_, item gjson.Result) bool {
			k.walk(item, path, own, yield)
			return true
		})
	case value.IsObject() && path != "":
		first, rest, _ := strings.Cut(path, ".")
		iri := k.Context.Expand(first)
		if strings.Contains(first, "://") {
			iri, rest = path, ""
		}
		value.ForEach(func(name, member gjson.Result) bool {
			if iri != "" {
				if own.Expand(name.Str) == iri {
					k.walk(member, rest, own, yield)
				}
			} else if after, ok := strings.CutPrefix(path, name.Str); ok && (after == "" || after[0] == '.') {
				k.walk(member, strings.TrimPrefix(after, "."), own, yield)
			}
			return true
		})
	case path == "" && value.Type == gjson.String:
		yield(value.Str)
	case path == "" && (value.Type == gjson.Number || value.IsBool()):
		yield(value.Raw)
	}
}
