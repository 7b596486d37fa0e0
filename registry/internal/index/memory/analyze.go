package memory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// keyIsIndexed reports whether there is a posting list for each value at a key. The values at
// other keys are looked up in each entry's JSON.
func keyIsIndexed(k index.Key) bool { return index.IsListed(k.Path) && k.Plain() }

// keyIsState reports whether a key is answered by each doc's State.
func keyIsState(k index.Key) bool { return k.Path == index.StateKey }

// keyIsCounted reports whether Index.values has a key, so that a facet can go through its lists.
func keyIsCounted(k index.Key) bool { return slices.Contains(index.CountedKeys, k.Path) && k.Plain() }

// withValue returns the docs that have a value at an indexed key.
func (m *Index) withValue(path, text string) postings {
	if lists, ok := m.values[path]; ok {
		return lists[text]
	}
	return m.terms.get(valueTerm(index.Value{Path: path, Text: text}))
}

// analysis holds the keys under which a doc is listed in Index.terms and Index.values.
type analysis struct {
	terms []index.TermCount[term]
	// length is the weighted total of the words.
	length uint16
	values []index.Value
}

func compareValues(a, b index.Value) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Text, b.Text))
}

func analyze(d *doc) *analysis {
	a, extract := new(analysis), index.NewExtract(d.JSON)
	a.terms, a.length = analyzer.Entry(extract)
	for _, name := range analyzer.Names(&d.Doc) {
		a.terms = append(a.terms, index.TermCount[term]{Term: name, Count: 1})
	}
	for _, v := range extract.Values {
		if slices.Contains(index.CountedKeys, v.Path) {
			v.Text = strings.Clone(v.Text) // or the list's key would keep a removed entry's JSON in memory
			a.values = append(a.values, v)
		} else {
			a.terms = append(a.terms, index.TermCount[term]{Term: valueTerm(v), Count: 1})
		}
	}
	return a
}
