package index

import (
	"cmp"
	"math"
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

// textMembers differ from entry to entry, so lists of their values would only take
// memory. They are looked up in each entry's JSON, as are long paths and IRIs.
var textMembers = []string{IdentifierKey, "displayName", "description", "representativeQueries", "url", "data", "updatedAt", "@context"}

const maxListedPath = 100

// isListed reports whether there is a list of entries for each value at a path.
func isListed(path string) bool {
	member, _, _ := strings.Cut(path, ".")
	return len(path) <= maxListedPath && !slices.Contains(textMembers, member)
}

func (k Key) isListed() bool { return isListed(k.Path) && k.plain() }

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
	// terms holds each term once, with its weighted count. length is their weighted total.
	terms  []termCount
	length uint16
	values []keyValue
}

type termCount struct {
	term  term
	count uint16
}

type keyValue struct{ key, value string }

func compareKeyValues(a, b keyValue) int {
	return cmp.Or(strings.Compare(a.key, b.key), strings.Compare(a.value, b.value))
}

func analyze(d *doc) *analysis {
	a := &analysis{terms: make([]termCount, 0, 64)}
	a.values = append(make([]keyValue, 0, 8), keyValue{PublisherKey, manifest.Entry{Identifier: d.identifier}.Publisher()})
	gjson.Parse(d.json).ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "displayName":
			a.addField(value.Array(), nameWeight, 1)
		case "description", "capabilities", "tags":
			a.addField(value.Array(), 1, maxRepeats)
		case "representativeQueries":
			queries := value.Array()
			a.addField(queries, 1, manifest.MaxQueries)
			for _, query := range queries[:min(len(queries), maxQueries)] {
				a.terms = append(a.terms, termCount{wholeRequest(requestTerms(query.Str)), 1})
			}
		}
		a.addValues(name.Str, value)
		return true
	})
	slices.SortFunc(a.terms, func(a, b termCount) int { return cmp.Compare(a.term, b.term) })
	summed := a.terms[:0]
	for _, t := range a.terms {
		if last := len(summed) - 1; last >= 0 && summed[last].term == t.term {
			summed[last].count += t.count
		} else {
			summed = append(summed, t)
		}
	}
	a.terms = summed
	return a
}

func (a *analysis) addField(texts []gjson.Result, weight uint16, repeats int) {
	terms := make([]term, 0, 32)
	for _, text := range texts {
		terms = appendTerms(terms, text.Str, true)
	}
	a.length = uint16(min(int(a.length)+int(weight)*len(terms), math.MaxUint16)) //nolint:gosec // it is capped
	slices.Sort(terms)
	for i, t := range terms {
		if i < repeats || terms[i-repeats] != t {
			a.terms = append(a.terms, termCount{t, weight})
		}
	}
}

// addValues adds all that Key.walk would find at a path, and at the paths below it.
func (a *analysis) addValues(path string, value gjson.Result) {
	switch {
	case !isListed(path):
	case value.Type == gjson.JSON:
		value.ForEach(func(name, item gjson.Result) bool {
			if name.Type == gjson.String {
				a.addValues(path+"."+name.Str, item)
			} else {
				a.addValues(path, item)
			}
			return true
		})
	case value.Type == gjson.Null, path == PublisherKey:
	case value.Type == gjson.String:
		a.values = append(a.values, keyValue{path, Key{Path: path}.normalize(value.Str)})
	default:
		a.values = append(a.values, keyValue{path, value.Raw})
	}
}
