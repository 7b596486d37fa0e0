// Package memory implements index.Index as an inverted index in the memory of this process.
// The Caddyfile calls it "index embedded".
package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Index is an inverted index in memory. The zero value is empty.
type Index struct {
	// writeMu is held for the whole of a change, and mu only while the change is applied.
	// Queries therefore go on while a change is being prepared.
	writeMu sync.Mutex
	sources map[string][]docID // the docs of each source
	free    []docID            // the IDs of removed docs, to be used again

	mu   sync.RWMutex
	docs []*doc // nil for a free ID
	// visibility has an item for each doc. It is kept apart, because a query reads it for every candidate.
	visibility []visibility

	// count is the number of docs, and totalLength the sum of their lengths. BM25 needs the average.
	count       int
	totalLength float64
	// terms lists the docs for each word, and for each value that is not in values.
	terms termLists
	// values lists the docs for each of index.CountedKeys, and then for each value.
	values map[string]map[string]postings
	// copies holds the docs of each identifier, with the latest of the winning source first.
	copies map[string][]docID
	tools  toolIndex

	embedded
}

type docID = uint32

// largeSource is in bytes of JSON and of tools.
const largeSource = 1 << 20

// visibility says whether queries see a doc.
type visibility uint8

const (
	hidden visibility = iota // the ID is free, or another source has the identifier
	latest
	older // a version that is seen only if no later one passes the filter
)

// docChange replaces the doc that has an ID. old is nil for a new doc, and next for a removed one.
type docChange struct {
	id        docID
	old, next *doc
	analysis  *analysis      // the terms and values of next
	tools     []toolAnalysis // the terms of its tools
	growth    float64        // what the change adds to totalLength
}

// Replace implements index.Index. Entries that have not changed, or only in State or Endpoint, are not indexed again.
func (m *Index) Replace(_ context.Context, source string, entries []index.Entry) error {
	wanted := make(map[content]*docChange, len(entries))
	var added []*docChange
	size := 0
	for _, e := range entries {
		c := &docChange{next: newDoc(source, e)}
		size += len(e.JSON) + len(c.next.tools) + len(c.next.parameters)
		if wanted[c.next.indexed()] == nil {
			wanted[c.next.indexed()] = c
			added = append(added, c)
		}
	}
	// A new source is analysed before the lock is taken, so that many can load in parallel. Large
	// ones take turns, since an analysis can be many times the size of its entry.
	if size < largeSource && !m.hasSource(source) {
		for _, c := range added {
			c.analysis, c.tools = analyze(c.next), analyzeTools(c.next)
		}
	}
	var kept, removed []docID
	restated := map[docID]*doc{} // the docs whose status alone changes
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	for _, id := range m.sources[source] {
		if c := wanted[m.docs[id].indexed()]; c != nil {
			if d := *m.docs[id]; d.State != c.next.State || d.Endpoint != c.next.Endpoint {
				d.State, d.Endpoint = c.next.State, c.next.Endpoint
				restated[id] = &d
			}
			c.next = nil // The index has this doc already.
			kept = append(kept, id)
		} else {
			removed = append(removed, id)
		}
	}
	added = slices.DeleteFunc(added, func(c *docChange) bool { return c.next == nil })
	changes := m.assignIDs(added, removed)
	for _, c := range changes {
		if c.next != nil {
			kept = append(kept, c.id)
		}
	}
	if m.sources == nil {
		m.sources = map[string][]docID{}
	}
	m.sources[source] = kept
	if len(kept) == 0 {
		delete(m.sources, source)
	}
	if len(changes)+len(restated) > 0 {
		commitTools := m.tools.prepare(changes)
		terms, values := postingChanges(changes)
		termEdits, commitValues, copies := m.terms.prepare(byList(terms, cmp.Compare)), m.prepareValues(values), m.sortCopies(changes)

		// This is the only part that makes queries wait.
		m.mu.Lock()
		defer m.mu.Unlock()
		m.terms.commit(termEdits)
		commitValues()
		commitTools()
		m.commit(changes, copies)
		for id, d := range restated {
			m.docs[id] = d
		}
	}
	return nil
}

// postingChanges returns the edits to the posting lists that the changes need, and sets each
// change's growth. An old doc is analysed again, because the index does not keep its terms.
func postingChanges(changes []*docChange) ([]change[term], []change[index.Value]) {
	terms := make([]change[term], 0, 64*len(changes))
	values := make([]change[index.Value], 0, 8*len(changes))
	// The counts are multiplied by one of these, and a count of zero removes a posting.
	const remove, add = 0, 1
	edit := func(id docID, a *analysis, factor uint16) {
		for _, t := range a.terms {
			terms = append(terms, change[term]{t.Term, posting{id, t.Count * factor, a.length}})
		}
		for _, kv := range a.values {
			values = append(values, change[index.Value]{kv, posting{id, factor, a.length}})
		}
	}
	for _, c := range changes {
		if c.old != nil {
			old := analyze(c.old)
			edit(c.id, old, remove)
			c.growth -= float64(min(old.length, index.MaxUsualLength))
		}
		if c.next != nil {
			if c.analysis == nil {
				c.analysis = analyze(c.next)
			}
			edit(c.id, c.analysis, add)
			c.growth += float64(min(c.analysis.length, index.MaxUsualLength))
			c.analysis = nil
		}
	}
	return terms, values
}

func (m *Index) hasSource(source string) bool {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	return m.sources[source] != nil
}

// assignIDs gives new docs the IDs of removed ones first, so that the lists of the terms
// that they share stay as they are. It returns all changes, sorted by ID.
func (m *Index) assignIDs(changes []*docChange, removed []docID) []*docChange {
	next := docID(len(m.docs)) //nolint:gosec // memory runs out long before the IDs do
	for _, c := range changes {
		switch {
		case len(removed) > 0:
			c.id, removed = removed[0], removed[1:]
			c.old = m.docs[c.id]
		case len(m.free) > 0:
			c.id, m.free = m.free[len(m.free)-1], m.free[:len(m.free)-1]
		default:
			c.id, next = next, next+1
		}
	}
	for _, id := range removed {
		changes = append(changes, &docChange{id: id, old: m.docs[id]})
		m.free = append(m.free, id)
	}
	slices.SortFunc(changes, func(a, b *docChange) int { return cmp.Compare(a.id, b.id) })
	return changes
}

// prepareValues returns a function that makes the changes to m.values. If there are so many
// that queries would notice, they are made to a copy beforehand.
func (m *Index) prepareValues(changes []change[index.Value]) (commit func()) {
	const many = 10_000
	lists := byList(changes, compareValues)
	if len(changes) < many && m.values != nil {
		return func() {
			for value, edits := range lists {
				apply(m.values[value.Path], value.Text, edits)
			}
		}
	}
	next := map[string]map[string]postings{}
	for _, key := range index.CountedKeys {
		next[key] = make(map[string]postings, len(m.values[key]))
		maps.Copy(next[key], m.values[key])
	}
	for value, edits := range lists {
		byText := next[value.Path]
		byText[value.Text] = slices.Clone(byText[value.Text]) // Queries are still reading the list.
		apply(byText, value.Text, edits)
	}
	return func() { m.values = next }
}

// sortCopies returns the docs that each identifier will have after the changes, in order, if they affect it.
func (m *Index) sortCopies(changes []*docChange) map[string][]docID {
	next := make(map[docID]*doc, len(changes))
	for _, c := range changes {
		next[c.id] = c.next
	}
	isChanged := func(id docID) bool { _, ok := next[id]; return ok }
	copies := map[string][]docID{}
	for _, c := range changes {
		for _, d := range []*doc{c.old, c.next} {
			if d == nil {
				continue
			}
			if _, ok := copies[d.Identifier]; !ok {
				copies[d.Identifier] = slices.DeleteFunc(slices.Clone(m.copies[d.Identifier]), isChanged)
			}
			if d == c.next {
				copies[d.Identifier] = append(copies[d.Identifier], c.id)
			}
		}
	}
	docOf := func(id docID) *doc {
		if isChanged(id) {
			return next[id]
		}
		return m.docs[id]
	}
	for _, ids := range copies {
		slices.SortFunc(ids, func(i, j docID) int {
			return cmp.Or(index.CompareCopies(&docOf(i).Doc, &docOf(j).Doc), cmp.Compare(i, j))
		})
	}
	return copies
}

// commit applies prepared changes to the docs. Both locks must be held.
func (m *Index) commit(changes []*docChange, copies map[string][]docID) {
	if m.copies == nil {
		m.copies = map[string][]docID{}
	}
	for _, c := range changes {
		if int(c.id) == len(m.docs) {
			m.docs, m.visibility = append(m.docs, nil), append(m.visibility, hidden)
		}
		if c.old != nil {
			m.count--
			m.dropVector(c.id)
		}
		if c.next != nil {
			m.count++
		}
		m.totalLength += c.growth
		m.docs[c.id], m.visibility[c.id] = c.next, hidden
	}
	for identifier, ids := range copies {
		m.setCopies(identifier, ids)
	}
}

// setCopies stores the sorted docs of an identifier, and sets the visibility of each.
func (m *Index) setCopies(identifier string, ids []docID) {
	// The key is set again from the winner, so that it does not keep a removed entry's JSON in memory.
	delete(m.copies, identifier)
	if len(ids) == 0 {
		return
	}
	winner := m.docs[ids[0]]
	for _, id := range ids {
		m.visibility[id] = hidden
		if m.docs[id].Source == winner.Source {
			m.visibility[id] = older
		}
	}
	m.visibility[ids[0]] = latest
	m.copies[winner.Identifier] = ids
}

// Len implements index.Index.
func (m *Index) Len() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.copies)
}

var _ index.Index = (*Index)(nil)
