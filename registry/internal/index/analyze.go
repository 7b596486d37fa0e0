package index

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
)

const (
	// nameWeight is how many times a word of the display name counts.
	nameWeight = 2
	// maxRepeats is how often a word counts in one field. The field's length counts
	// in full, so repeating a word more than that lowers the entry's rank.
	maxRepeats = 3
	// maxQueries is how many of an entry's queries count as requests that it lists.
	maxQueries = 2 * manifest.MaxQueries
)

// listedKeys have a list of entries for each value, as has each key in metadata.
// Other keys are looked up in each entry's JSON.
var listedKeys = []string{TypeKey, PublisherKey, "tags", "capabilities", "version"}

const metadataPrefix = "metadata."

func (k Key) isListed() bool {
	return (slices.Contains(listedKeys, k.Path) || strings.HasPrefix(k.Path, metadataPrefix)) && k.plain()
}

// doc is an entry as the index keeps it.
type doc struct {
	json string
	// These three are parts of json, unless they have escapes.
	identifier, name, version string
	firstSeen, updatedAt      int64 // in Unix milliseconds
	source                    string
	authority                 int
}

func newDoc(source string, e Entry) *doc {
	d := &doc{json: string(e.JSON), firstSeen: e.FirstSeen.UnixMilli(), source: source, authority: e.Authority}
	d.identifier, d.name, d.version = gjson.Get(d.json, IdentifierKey).Str, gjson.Get(d.json, "displayName").Str, gjson.Get(d.json, "version").Str
	d.updatedAt = d.firstSeen
	if t, err := time.Parse(time.RFC3339, strings.ToUpper(gjson.Get(d.json, "updatedAt").Str)); err == nil {
		d.updatedAt = t.UnixMilli()
	}
	return d
}

// analysis is what a doc is found by.
type analysis struct {
	// terms holds each term's weighted count, and length their weighted total.
	terms  map[string]uint16
	length float32
	values []keyValue
}

type keyValue struct{ key, value string }

func analyze(d *doc) analysis {
	a := analysis{terms: make(map[string]uint16, 64)}
	inField := make(map[string]uint16, 64)
	field := func(value gjson.Result, weight, repeats uint16) {
		clear(inField)
		for _, text := range value.Array() {
			eachTerm(text.Str, true, func(term string) {
				if a.length += float32(weight); inField[term] < repeats {
					inField[term]++
					a.terms[term] += weight
				}
			})
		}
	}
	list := func(key string, values gjson.Result) {
		for _, value := range values.Array() {
			if value.Type != gjson.Null {
				a.values = append(a.values, keyValue{key, Key{Path: key}.normalize(scalar(value))})
			}
		}
	}
	a.values = append(a.values, keyValue{PublisherKey, manifest.Entry{Identifier: d.identifier}.Publisher()})
	gjson.Parse(d.json).ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "displayName":
			field(value, nameWeight, 1)
		case "description":
			field(value, 1, maxRepeats)
		case "representativeQueries":
			field(value, 1, manifest.MaxQueries)
			for _, query := range value.Array()[:min(len(value.Array()), maxQueries)] {
				a.terms[wholeRequest(requestTerms(query.Str))] = 1
			}
		case "capabilities", "tags":
			field(value, 1, maxRepeats)
			list(name.Str, value)
		case TypeKey, "version":
			list(name.Str, value)
		case "metadata":
			for key, item := range value.Map() {
				list(metadataPrefix+key, item)
			}
		}
		return true
	})
	return a
}

func scalar(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

// requestTerms returns the terms of a request, each once and in a fixed order.
func requestTerms(text string) (terms []string) {
	eachTerm(text, false, func(term string) { terms = append(terms, term) })
	slices.Sort(terms)
	return slices.Compact(terms)
}

// wholeRequest returns a term that stands for a whole request, and that no word
// can be. It is a hash, since every entry has several of its own.
func wholeRequest(terms []string) string {
	return string(binary.BigEndian.AppendUint64([]byte{0}, maphash.String(seed, strings.Join(terms, " "))))
}
