package memory

import (
	"maps"
	"slices"

	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

// Meaning is the embedding of a query's text.
type Meaning struct {
	// Model names the model that made Vector. The vectors of any other model are not compared with it.
	Model  string
	Vector *vector.Query
	// MinCosine is the cosine at or below which an entry counts as unrelated.
	MinCosine float32
}

// rankByMeaning raises the relevance of each doc whose vector is close to the query's. A
// similarity of s moves the relevance the fraction s of the way towards 1. So the relevance
// never falls or exceeds 1, and a doc without a vector keeps its own.
func (mt *matcher) rankByMeaning(meaning *Meaning) {
	if meaning == nil || meaning.Model != mt.model || meaning.MinCosine >= 1 {
		return
	}
	for id := docID(0); int(id) < len(mt.vectors); id++ {
		if mt.filtersPassed[id] != mt.indexedFilters {
			continue
		}
		cosine := meaning.Vector.Cosine(mt.vectors[id])
		if cosine <= meaning.MinCosine {
			continue
		}
		if mt.relevance[id] == 0 {
			mt.candidates = append(mt.candidates, id)
		}
		similarity := min((cosine-meaning.MinCosine)/(1-meaning.MinCosine), 1)
		mt.relevance[id] += (1 - mt.relevance[id]) * similarity
	}
}

// UseModel drops all vectors, unless they are from the named model. An empty name
// means that the index is to have none.
func (m *Index) UseModel(model string) {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.model != model {
		m.model, m.vectors, m.vectorCount = model, nil, 0
	}
}

// Sources returns the names of the sources that have entries.
func (m *Index) Sources() []string {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	return slices.Sorted(maps.Keys(m.sources))
}

// Entries returns the JSON of a source's entries, and whether any of them lacks a vector.
func (m *Index) Entries(source string) (entries []string, lacksVectors bool) {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	for _, id := range m.sources[source] {
		entries = append(entries, m.docs[id].JSON)
		lacksVectors = lacksVectors || !m.hasVector(id)
	}
	return entries, lacksVectors
}

// AddVectors gives vectors to those of a source's entries that have none. byEntry is
// keyed by an entry's JSON. Vectors from another model than the one in use are ignored.
func (m *Index) AddVectors(model, source string, byEntry map[string]vector.Vector) {
	m.writeMu.Lock()
	defer m.writeMu.Unlock()
	if model != m.model || len(byEntry) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.vectors = append(m.vectors, make([]vector.Vector, len(m.docs)-len(m.vectors))...)
	for _, id := range m.sources[source] {
		if v := byEntry[m.docs[id].JSON]; !v.IsZero() && !m.hasVector(id) {
			m.vectors[id] = v
			m.vectorCount++
		}
	}
}

// WithoutVector returns the number of entries that have no vector.
func (m *Index) WithoutVector() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.count - m.vectorCount
}

func (m *Index) hasVector(id docID) bool { return int(id) < len(m.vectors) && !m.vectors[id].IsZero() }

// dropVector forgets the vector of an ID that is freed or given to another doc. Both locks
// must be held.
func (m *Index) dropVector(id docID) {
	if m.hasVector(id) {
		m.vectors[id] = vector.Vector{}
		m.vectorCount--
	}
}
