package index

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
)

// Memory is an inverted index in memory. The zero value is empty.
type Memory struct {
	// writing lets one Replace prepare its change while queries go on.
	writing sync.Mutex
	sources map[string][]docID
	free    []docID

	mu   sync.RWMutex
	docs []*doc // nil for a free ID
	// These two are beside docs, since a search reads them for every candidate.
	lengths   []float32
	standings []standing

	count       int
	totalLength float64
	terms       map[string]postings
	values      map[string]map[string]postings // by key, then by value
	// copies holds the docs of each identifier, with the latest of the winning source first.
	copies map[string][]docID
}

type docID = uint32

// maxUsualLength is the most that one entry adds to totalLength. A huge entry
// would otherwise make its own length look usual, and all others look short.
const maxUsualLength = 500

// standing says whether queries see a doc.
type standing uint8

const (
	hidden standing = iota // the ID is free, or another source has the identifier
	latest
	older // a version that is seen only if no later one passes the filter
)

type posting struct {
	doc   docID
	count uint16
}

// postings is sorted by doc.
type postings []posting

func (ps postings) search(id docID) (int, bool) {
	return slices.BinarySearchFunc(ps, id, func(p posting, id docID) int { return cmp.Compare(p.doc, id) })
}

// edit takes changes sorted by doc. A count of zero removes a doc, and any other
// adds it or replaces its count.
func (ps postings) edit(changes postings) postings {
	if len(ps) == 0 || changes[0].doc > ps[len(ps)-1].doc {
		return append(ps, slices.DeleteFunc(changes, func(p posting) bool { return p.count == 0 })...)
	}
	// Each change in place moves the rest of the list, so many are merged in one pass.
	const few = 16
	if len(changes) > few {
		merged := make(postings, 0, len(ps)+len(changes))
		for _, change := range changes {
			at, found := ps.search(change.doc)
			if merged, ps = append(merged, ps[:at]...), ps[at:]; found {
				ps = ps[1:]
			}
			if change.count > 0 {
				merged = append(merged, change)
			}
		}
		return append(merged, ps...)
	}
	for _, change := range changes {
		switch at, found := ps.search(change.doc); {
		case found && change.count == 0:
			ps = slices.Delete(ps, at, at+1)
		case found:
			ps[at] = change
		case change.count > 0:
			ps = slices.Insert(ps, at, change)
		}
	}
	return ps
}

// changes holds the edits to lists of postings, in the order of their docs.
type changes[K comparable] map[K]postings

// set replaces any earlier change to the same doc.
func (c changes[K]) set(key K, p posting) {
	if list := c[key]; len(list) > 0 && list[len(list)-1].doc == p.doc {
		list[len(list)-1] = p
	} else {
		c[key] = append(list, p)
	}
}

func apply(lists map[string]postings, key string, edits postings) {
	before, known := lists[key]
	after := before.edit(edits)
	switch {
	case len(after) == 0:
		delete(lists, key)
	case !known || len(after) != len(before) || &after[0] != &before[0]:
		lists[strings.Clone(key)] = after // the key may be a part of an entry that goes
	}
}

// slot is the change to one ID.
type slot struct {
	id        docID
	old, next *doc
	length    float32 // of next
}

// Replace implements Index. Entries that have not changed cost nothing.
func (m *Memory) Replace(_ context.Context, source string, entries []Entry) error {
	wanted := make(map[doc]*slot, len(entries))
	var added []*slot
	for _, e := range entries {
		if s := (&slot{next: newDoc(source, e)}); wanted[*s.next] == nil {
			wanted[*s.next], added = s, append(added, s)
		}
	}
	var kept, removed []docID
	m.writing.Lock()
	defer m.writing.Unlock()
	for _, id := range m.sources[source] {
		if s := wanted[*m.docs[id]]; s != nil {
			s.next, kept = nil, append(kept, id)
		} else {
			removed = append(removed, id)
		}
	}
	slots := m.assignIDs(slices.DeleteFunc(added, func(s *slot) bool { return s.next == nil }), removed)

	terms, values := changes[string]{}, changes[keyValue]{}
	record := func(id docID, a analysis, present uint16) {
		for term, count := range a.terms {
			terms.set(term, posting{id, count * present})
		}
		for _, kv := range a.values {
			values.set(kv, posting{id, present})
		}
	}
	for _, s := range slots {
		if s.old != nil {
			record(s.id, analyze(s.old), 0)
		}
		if s.next != nil {
			a := analyze(s.next)
			record(s.id, a, 1)
			s.length, kept = a.length, append(kept, s.id)
		}
	}
	if m.sources == nil {
		m.sources = map[string][]docID{}
	}
	if m.sources[source] = kept; len(kept) == 0 {
		delete(m.sources, source)
	}
	m.commit(slots, terms, values)
	return nil
}

// assignIDs gives new docs the IDs of removed ones first, so that the lists of
// the terms that they share stay as they are. It returns all changes by ID.
func (m *Memory) assignIDs(slots []*slot, removed []docID) []*slot {
	next := docID(len(m.docs)) //nolint:gosec // memory ends long before the IDs do
	for _, s := range slots {
		switch {
		case len(removed) > 0:
			s.id, s.old, removed = removed[0], m.docs[removed[0]], removed[1:]
		case len(m.free) > 0:
			s.id, m.free = m.free[len(m.free)-1], m.free[:len(m.free)-1]
		default:
			s.id, next = next, next+1
		}
	}
	for _, id := range removed {
		slots, m.free = append(slots, &slot{id: id, old: m.docs[id]}), append(m.free, id)
	}
	slices.SortFunc(slots, func(a, b *slot) int { return cmp.Compare(a.id, b.id) })
	return slots
}

func (m *Memory) commit(slots []*slot, terms changes[string], values changes[keyValue]) {
	if len(slots) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.terms == nil {
		m.terms, m.values, m.copies = map[string]postings{}, map[string]map[string]postings{}, map[string][]docID{}
	}
	for term, edits := range terms {
		apply(m.terms, term, edits)
	}
	for kv, edits := range values {
		if m.values[kv.key] == nil {
			m.values[strings.Clone(kv.key)] = map[string]postings{}
		}
		if apply(m.values[kv.key], kv.value, edits); len(m.values[kv.key]) == 0 {
			delete(m.values, kv.key)
		}
	}

	touched := map[string][]docID{} // the new docs of each identifier that changes
	for _, s := range slots {
		if int(s.id) == len(m.docs) {
			m.docs, m.lengths, m.standings = append(m.docs, nil), append(m.lengths, 0), append(m.standings, hidden)
		}
		if s.old != nil {
			touched[s.old.identifier] = slices.Clip(touched[s.old.identifier]) // which adds the key
			m.count--
		}
		if s.next != nil {
			touched[s.next.identifier] = append(touched[s.next.identifier], s.id)
			m.count++
		}
		m.totalLength += float64(min(s.length, maxUsualLength) - min(m.lengths[s.id], maxUsualLength))
		m.docs[s.id], m.lengths[s.id], m.standings[s.id] = s.next, s.length, hidden
	}
	for identifier, added := range touched {
		m.rankCopies(identifier, added)
	}
}

// rankCopies decides which docs of an identifier are seen.
func (m *Memory) rankCopies(identifier string, added []docID) {
	ids := slices.DeleteFunc(append(m.copies[identifier], added...), func(id docID) bool { return m.docs[id] == nil || m.docs[id].identifier != identifier })
	delete(m.copies, identifier)
	slices.SortFunc(ids, func(i, j docID) int {
		a, b := m.docs[i], m.docs[j]
		return cmp.Or(b.authority-a.authority, strings.Compare(a.source, b.source), compareVersions(b.version, a.version), cmp.Compare(i, j))
	})
	if ids = slices.Compact(ids); len(ids) == 0 {
		return
	}
	winner := m.docs[ids[0]]
	for _, id := range ids {
		if m.standings[id] = hidden; m.docs[id].source == winner.source {
			m.standings[id] = older
		}
	}
	m.standings[ids[0]], m.copies[winner.identifier] = latest, ids
}

// Len implements Index.
func (m *Memory) Len() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.copies)
}

var _ Index = (*Memory)(nil)
