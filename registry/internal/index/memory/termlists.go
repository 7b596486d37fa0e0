package memory

import (
	"iter"
	"slices"
	"sort"
)

const (
	// maxRare is the most docs that a rare term has.
	maxRare = 32
	// bucketBits is how many of a term's first bits choose its bucket.
	bucketBits = 16
	// maxMoved is how many postings a change moves at most while queries wait, which takes about 10 ms.
	// It edits copies of any further lists.
	maxMoved = 2 << 20
)

// termLists holds the postings of each term. Most terms are rare, and a publisher can invent any
// number of them. A list in a map costs up to 100 bytes before its first posting, so the rare
// terms share lists, at 16 bytes for each posting. The zero value is empty.
type termLists struct {
	common map[term]postings
	// rare has the buckets, each sorted by term and then by doc.
	rare [][]rarePosting
}

type rarePosting struct {
	term term
	posting
}

func bucketOf(t term) int { return int(t >> (64 - bucketBits)) }

// get returns the postings of a term, which the caller must not change.
func (l *termLists) get(t term) postings {
	if list, ok := l.common[t]; ok {
		return list
	}
	_, list, _ := cut(l.bucket(bucketOf(t)), t)
	return list
}

func (l *termLists) bucket(n int) []rarePosting {
	if l.rare == nil {
		return nil
	}
	return l.rare[n]
}

// cut returns the postings of a term, and the parts of a bucket before and after them.
func cut(bucket []rarePosting, t term) (before []rarePosting, list postings, after []rarePosting) {
	at := sort.Search(len(bucket), func(i int) bool { return bucket[i].term >= t })
	for before, after = bucket[:at], bucket[at:]; len(after) > 0 && after[0].term == t; after = after[1:] {
		list = append(list, after[0].posting)
	}
	return before, list, after
}

// termEdits is a change that is ready to be committed.
type termEdits struct {
	// edited holds the edits to long lists, which are changed in place. replaced holds the other
	// common lists that change, and nil for one that goes.
	edited, replaced map[term]postings
	// rare holds the buckets that replace the present ones.
	rare map[int][]rarePosting
}

// prepare does most of the work of a change, and only reads l. The terms must come in order.
func (l *termLists) prepare(changes iter.Seq2[term, postings]) termEdits {
	e := termEdits{map[term]postings{}, map[term]postings{}, map[int][]rarePosting{}}
	// Bucket n is being rebuilt in done, and rest is what remains of its former content.
	n, moved := -1, 0
	var done, rest []rarePosting
	finish := func() {
		if n >= 0 {
			e.rare[n] = slices.Concat(done, rest)
		}
	}
	for t, edits := range changes {
		list, isCommon := l.common[t]
		if isCommon {
			if len(list)-len(edits) > maxRare { // It stays common, whatever the edits are.
				if cost := list.editCost(edits); moved+cost <= maxMoved {
					e.edited[t], moved = slices.Clone(edits), moved+cost
				} else {
					e.replaced[t] = append(make(postings, 0, len(list)+len(list)/16+len(edits)), list...).edit(edits)
				}
				continue
			}
			list = slices.Clone(list)
		}
		if bucketOf(t) != n {
			finish()
			n = bucketOf(t)
			done, rest = done[:0], l.bucket(n)
		}
		before, rare, after := cut(rest, t)
		done, rest = append(done, before...), after
		list = append(list, rare...).edit(edits)
		if len(list) > maxRare {
			e.replaced[t] = list
			continue
		}
		if isCommon {
			e.replaced[t] = nil
		}
		for _, p := range list {
			done = append(done, rarePosting{t, p})
		}
	}
	finish()
	return e
}

func (l *termLists) commit(e termEdits) {
	if l.common == nil {
		l.common, l.rare = map[term]postings{}, make([][]rarePosting, 1<<bucketBits)
	}
	for t, edits := range e.edited {
		apply(l.common, t, edits)
	}
	for t, list := range e.replaced {
		if list == nil {
			delete(l.common, t)
		} else {
			l.common[t] = list
		}
	}
	for n, bucket := range e.rare {
		l.rare[n] = bucket
	}
}
