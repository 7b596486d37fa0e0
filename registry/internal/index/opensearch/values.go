package opensearch

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Each value in an entry is indexed as one keyword: a hash of its path, and then the
// value. The hash has a fixed length and only hexadecimal digits, so a path needs
// no escaping, even in the regular expression with which a facet selects it.
const (
	// maxValue is the length in bytes past which a value is shortened.
	maxValue = 512
	// maxValues is how many values of an entry are indexed besides those of its index.Extract.
	// Most of them are in its data.
	maxValues = 5000
	// maxSpellings is how many paths one value is indexed at. Each member that has an IRI doubles them.
	maxSpellings = 8
	// iriMark sets an IRI in a path apart from a member that has that name.
	iriMark = "\x00"
)

// A facet reads all values in its field, so those that are often counted have fields
// of their own, and those that differ for each entry are kept apart from the rest.
const (
	distinctField = "distinct_values"
	otherField    = "other_values"
)

var valueFields = append([]string{distinctField, otherField}, index.CountedKeys...)

// location says where the values at a path are indexed.
type location struct{ field, prefix string }

func locatePath(path string) location {
	at := location{field: otherField, prefix: hash(path)[:16]}
	if index.IsDistinct(path) {
		at.field = distinctField
	} else if slices.Contains(index.CountedKeys, path) {
		at.field = path
	}
	return at
}

// isDerived reports whether the registry gives the value at a path, whatever members an entry has.
func isDerived(path string) bool { return path == index.PublisherKey || path == index.StateKey }

// locate returns where a key's values are indexed. A name that the key's context defines is replaced by its IRI.
func locate(key index.Key) location {
	if isDerived(key.Path) {
		return locatePath(key.Path)
	}
	names := strings.Split(key.Path, ".")
	for i, name := range names {
		if strings.Contains(name, "://") { // an IRI that is written out takes the rest of the path
			names = append(names[:i], iriMark+strings.Join(names[i:], ".")+iriMark)
			break
		}
		if iri := key.Context.Expand(name); iri != "" {
			names[i] = iriMark + iri + iriMark
		}
	}
	return locatePath(strings.Join(names, "."))
}

func (l location) keyword(value string) string { return l.prefix + shorten(value, maxValue) }

// shorten keeps a text below Lucene's limit for a term. It ends in a hash, so different texts stay different.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…" + hash(text)
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// valueCollector gathers the keywords of an entry.
type valueCollector struct {
	context index.Context
	byField map[string][]string
	// listed holds the values of the entry's index.Extract that are yet to be added, and others
	// counts the values that have been added besides.
	listed map[index.Value]bool
	others int
}

// valuesOf returns, by field, what index.Key.Each would find in an entry for any key.
func valuesOf(doc *index.Doc) map[string][]string {
	entry := gjson.Parse(doc.JSON)
	c := valueCollector{context: index.ParseContext(entry.Get(gjson.Escape("@context"))), byField: map[string][]string{}}
	c.listed = map[index.Value]bool{}
	for _, value := range index.NewExtract(doc.JSON).Values {
		c.listed[value] = true
	}
	c.add(index.PublisherKey, manifest.Entry{Identifier: doc.Identifier}.Publisher())
	c.add(index.IdentifierKey, doc.Identifier) // An entry is found by it even if it has too many values.
	c.add(index.StateKey, string(doc.State))
	c.walk(entry, nil)
	for field, keywords := range c.byField {
		slices.Sort(keywords)
		c.byField[field] = slices.Compact(keywords)
	}
	return c.byField
}

// walk adds all values in value. paths has each spelling of the path to value, and is nil for the entry itself.
func (c *valueCollector) walk(value gjson.Result, paths []string) {
	if c.others >= maxValues && paths != nil && (len(paths) == 0 || !index.IsListed(paths[0])) {
		return
	}
	if value.Type == gjson.JSON {
		value.ForEach(func(name, item gjson.Result) bool {
			if name.Type == gjson.String {
				c.walk(item, c.extend(paths, name.Str))
			} else {
				c.walk(item, paths)
			}
			return true
		})
		return
	}
	if value.Type == gjson.Null || len(paths) == 0 {
		return
	}
	text := value.Raw
	if value.Type == gjson.String {
		text = value.Str
	}
	if !c.admit(paths[0], text) {
		return
	}
	for _, path := range paths {
		if !isDerived(path) {
			c.add(path, text)
		}
	}
}

// admit counts a value, and reports whether it is to be added.
func (c *valueCollector) admit(path, text string) bool {
	if !index.IsListed(path) {
		c.others++
		return true
	}
	value := index.Value{Path: path, Text: index.Key{Path: path}.Normalize(text)}
	defer delete(c.listed, value)
	return c.listed[value]
}

// extend adds a member to each path, by its name and by its IRI if it has one.
func (c *valueCollector) extend(paths []string, member string) (extended []string) {
	const maxPath = 1024
	names := []string{member}
	if iri := c.context.Expand(member); iri != "" {
		names = append(names, iriMark+iri+iriMark)
	}
	if paths == nil {
		extended = names
	}
	for _, path := range paths {
		for _, name := range names {
			extended = append(extended, path+"."+name)
		}
	}
	// Hashing a huge path for each value below it would take too long.
	extended = slices.DeleteFunc(extended, func(path string) bool { return len(path) > maxPath })
	return append([]string{}, extended[:min(len(extended), maxSpellings)]...)
}

func (c *valueCollector) add(path, value string) {
	if value == "" && path == index.TypeKey {
		return
	}
	at := locatePath(path)
	c.byField[at.field] = append(c.byField[at.field], at.keyword(index.Key{Path: path}.Normalize(value)))
}
