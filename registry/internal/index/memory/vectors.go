package memory

import (
	"maps"
	"slices"

	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

// embedded holds the embeddings of an Index, all from one model.
type embedded struct {
	model string
	// vectors has a set for each doc, with the entry's own vector first, and then one for each
	// tool. It may be shorter than docs.
	vectors []vector.Set
	// vectorCount counts the vectors, and completeCount the docs that lack none.
	vectorCount, completeCount int
}

// Item is what gets a vector: an entry, or one of its tools.
type Item struct {
	// EntryJSON is empty for a tool, and the others for an entry.
	EntryJSON, ToolName, ToolDescription string
}

// IsTool reports whether the item is a tool.
func (it Item) IsTool() bool { return it.EntryJSON == "" }

// items returns a doc's items in the order of its vectors.
func (d *doc) items() []Item {
	items := []Item{{EntryJSON: d.JSON}}
	for _, t := range d.shownTools() {
		items = append(items, Item{ToolName: t.Name, ToolDescription: t.Description})
	}
	return items
}

// UseModel drops all vectors, unless they are from the named model. An empty name
// means that the index is to have none.
func (m *Index) UseModel(model string) {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.model != model {
		m.embedded = embedded{model: model}
	}
}

// Sources returns the names of the sources that have entries.
func (m *Index) Sources() []string {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	return slices.Sorted(maps.Keys(m.sources))
}

// IncompleteItems returns all items of a source if any of them lacks a vector.
func (m *Index) IncompleteItems(source string) (items []Item) {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	if slices.ContainsFunc(m.sources[source], m.lacksVector) {
		for _, id := range m.sources[source] {
			items = append(items, m.docs[id].items()...)
		}
	}
	return items
}

// AddVectors gives vectors to those of a source's items that have none. Vectors from another
// model than the one in use are ignored.
func (m *Index) AddVectors(model, source string, byItem map[Item]vector.Vector) {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	if model != m.model || len(byItem) == 0 {
		return
	}
	sets := map[docID]vector.Set{}
	for _, id := range m.sources[source] {
		if !m.lacksVector(id) {
			continue
		}
		old, vectors := m.setOf(id), make([]vector.Vector, 1+m.docs[id].toolCount())
		for at, it := range m.docs[id].items() {
			if vectors[at] = old.At(at); vectors[at].IsZero() {
				vectors[at] = byItem[it]
			}
		}
		sets[id] = vector.NewSet(vectors)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.vectors = append(m.vectors, make([]vector.Set, len(m.docs)-len(m.vectors))...)
	for id, set := range sets {
		m.dropVector(id)
		m.vectors[id] = set
		if m.vectorCount += set.Count(); !m.lacksVector(id) {
			m.completeCount++
		}
	}
}

// WithoutVector returns the number of entries that lack a vector of their own or of a tool.
func (m *Index) WithoutVector() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.count - m.completeCount
}

func (m *Index) setOf(id docID) *vector.Set {
	if int(id) < len(m.vectors) {
		return &m.vectors[id]
	}
	return new(vector.Set)
}

func (m *Index) lacksVector(id docID) bool { return m.setOf(id).Count() <= m.docs[id].toolCount() }

// dropVector forgets the vectors of a doc, before its ID is freed or given to another. Both locks
// must be held.
func (m *Index) dropVector(id docID) {
	if !m.lacksVector(id) {
		m.completeCount--
	}
	m.vectorCount -= m.setOf(id).Count()
	*m.setOf(id) = vector.Set{}
}
