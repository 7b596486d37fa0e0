package memory

import (
	"cmp"
	"iter"
	"slices"
	"sort"
)

// posting says how many times a doc has a term or a value.
type posting struct {
	doc   docID
	count uint16
	// length is the length of the doc's text. It takes no extra space here, and saves a search one memory access.
	length uint16
}

// postings is sorted by doc.
type postings []posting

// from returns the position of the first doc that is not below id.
func (ps postings) from(id docID) int {
	return sort.Search(len(ps), func(i int) bool { return ps[i].doc >= id })
}

// edit applies changes, which must be sorted by doc. A count of zero removes a doc, and any
// other adds it or replaces its count. The rest of the list moves once at most.
func (ps postings) edit(changes postings) postings {
	start, end := len(ps), len(ps)
	if len(ps) > 0 && changes[0].doc <= ps[len(ps)-1].doc {
		start = ps.from(changes[0].doc)
		end = start
	}
	merged := make(postings, 0, 32)
	for _, change := range changes {
		for ; end < len(ps) && ps[end].doc <= change.doc; end++ {
			if ps[end].doc != change.doc {
				merged = append(merged, ps[end])
			}
		}
		if change.count > 0 {
			merged = append(merged, change)
		}
	}
	if ps = slices.Replace(ps, start, end, merged...); cap(ps) > 3*len(ps) {
		return slices.Clone(ps) // A list that has shrunk gives its memory back.
	}
	return ps
}

// editCost returns about how many postings edit moves.
func (ps postings) editCost(changes postings) int {
	switch {
	case len(ps)+len(changes) > cap(ps):
		return len(ps) + len(changes)
	case changes[0].doc > ps[len(ps)-1].doc:
		return len(changes)
	}
	return len(ps) - ps.from(changes[0].doc) + len(changes)
}

// change is an edit to the list of one key.
type change[K comparable] struct {
	key K
	posting
}

// byList groups changes by their key. It sorts them before it returns, so that the caller
// can iterate quickly under a lock. If a doc has several changes under one key, the one
// with the highest count is used. The yielded slice is reused.
func byList[K comparable](changes []change[K], compare func(a, b K) int) iter.Seq2[K, postings] {
	slices.SortFunc(changes, func(a, b change[K]) int {
		if a.key != b.key {
			return compare(a.key, b.key)
		}
		return cmp.Or(cmp.Compare(a.doc, b.doc), cmp.Compare(b.count, a.count))
	})
	return func(yield func(K, postings) bool) {
		var edits postings
		for i, c := range changes {
			if len(edits) == 0 || edits[len(edits)-1].doc != c.doc {
				edits = append(edits, c.posting)
			}
			if i == len(changes)-1 || changes[i+1].key != c.key {
				if !yield(c.key, edits) {
					return
				}
				edits = edits[:0]
			}
		}
	}
}

// apply edits the list of a key, and deletes the key if its list is then empty.
func apply[K comparable](lists map[K]postings, key K, edits postings) {
	if after := lists[key].edit(edits); len(after) > 0 {
		lists[key] = after
	} else {
		delete(lists, key)
	}
}
