package memory

import (
	"iter"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

// Meaning is the embedding of a query's text.
type Meaning struct {
	// Model names the model that made Vector. The vectors of any other model are not compared with it.
	Model  string
	Vector *vector.Query
	// MinCosine is the cosine at or below which an entry or a tool counts as unrelated.
	MinCosine float32
}

// maxExact is the most vectors among which a query computes every cosine. Among more, it goes
// by their signs first.
const maxExact = 2000

// meaningMatcher is the part of a matcher that ranks by meaning. A doc's cosines are computed
// only when the query comes to it, and only if they may bring it onto the page. So no filter or
// later page depends on a short list that was made without it.
type meaningMatcher struct {
	// meaning is nil if the query goes by keywords alone.
	meaning *Meaning
	// sets is the Index's own until detach, and a copy after it.
	sets    []vector.Set
	isExact bool
	// isFused is set for each doc whose relevance includes its cosines.
	isFused []bool
}

// useMeaning must follow all ranking by keywords.
func (mt *matcher) useMeaning(meaning *Meaning) {
	if meaning == nil || meaning.Model != mt.model || meaning.MinCosine >= 1 || !mt.ranked {
		return
	}
	mt.meaningMatcher = meaningMatcher{meaning, mt.vectors, mt.vectorCount <= maxExact, make([]bool, len(mt.docs))}
	if mt.tools.count == 0 { // Otherwise rankTools has set it.
		mt.ownOfDoc = append(mt.ownOfDoc[:0], mt.relevance[:len(mt.docs)]...)
	}
}

// eachByMeaning is each for a query with a meaning.
func (mt *matcher) eachByMeaning(visit func(docID)) {
	for id := docID(0); int(id) < len(mt.docs); id++ {
		if mt.filtersPassed[id] != mt.indexedFilters {
			continue
		}
		if mt.relevance[id] >= mt.minRelevance || mt.mayReachPage(id) {
			if mt.fuseDoc(id); mt.relevance[id] > 0 && mt.relevance[id] >= mt.minRelevance {
				visit(id)
			}
		}
	}
}

// eachToCount is each for a caller that needs no relevances, so that one close vector is enough.
func (mt *matcher) eachToCount(visit func(docID)) error {
	if mt.meaning == nil {
		return mt.each(visit)
	}
	for id := docID(0); int(id) < len(mt.docs); id++ {
		if mt.filtersPassed[id] == mt.indexedFilters && (mt.relevance[id] > 0 || mt.hasCloseVector(id, mt.meaning.MinCosine)) {
			visit(id)
		}
	}
	return mt.turn.failure()
}

// mayReachPage reports whether a doc has a vector that is close enough to raise it to minRelevance.
func (mt *matcher) mayReachPage(id docID) bool {
	similarity := (mt.minRelevance - mt.relevance[id]) / (1 - mt.relevance[id])
	const rounding = 0.001
	return !mt.isFused[id] && mt.hasCloseVector(id, mt.meaning.MinCosine+similarity*(1-mt.meaning.MinCosine)-rounding)
}

func (mt *matcher) hasCloseVector(id docID, least float32) bool {
	for range mt.closeVectors(id, least) {
		return true
	}
	return false
}

// closeVectors yields the position and the cosine of each of a doc's vectors whose cosine is above least.
func (mt *matcher) closeVectors(id docID, least float32) iter.Seq2[int, float32] {
	return func(yield func(int, float32) bool) {
		if int(id) >= len(mt.sets) {
			return
		}
		set, q, bySigns := &mt.sets[id], mt.meaning.Vector, least
		if mt.isExact {
			bySigns = -1
		}
		for at := set.Next(q, 0, bySigns); at >= 0; at = set.Next(q, at+1, bySigns) {
			if cosine := q.Cosine(set.At(at)); cosine > least && !yield(at, cosine) {
				return
			}
		}
	}
}

// fuseDoc raises a doc's relevance by its own vector, and to that of its best tool.
func (mt *matcher) fuseDoc(id docID) {
	if mt.meaning == nil || mt.isFused[id] {
		return
	}
	mt.isFused[id] = true
	own := mt.ownOfDoc[id]
	if mt.relevance[id] >= index.Named(0) {
		own = mt.relevance[id]
	}
	for at, cosine := range mt.closeVectors(id, mt.meaning.MinCosine) {
		if at == 0 {
			mt.raise(id, mt.fuse(own, cosine))
		} else {
			mt.raise(id, mt.fuse(mt.toolRelevance(id, at-1), cosine))
		}
	}
}

// toolRelevances returns the relevance of each of a doc's tools, by keywords and by meaning.
func (mt *matcher) toolRelevances(id docID) []float32 {
	all := make([]float32, mt.docs[id].toolCount())
	for n := range all {
		all[n] = mt.toolRelevance(id, n)
	}
	if mt.meaning != nil {
		for at, cosine := range mt.closeVectors(id, mt.meaning.MinCosine) {
			if at > 0 {
				all[at-1] = mt.fuse(all[at-1], cosine)
			}
		}
	}
	return all
}

// fuse adds a cosine to a relevance by keywords. A similarity of s moves the relevance the fraction
// s of the way towards 1. So it never falls or exceeds 1, and without a vector it stays as it is.
func (mt *matcher) fuse(relevance, cosine float32) float32 {
	similarity := min((cosine-mt.meaning.MinCosine)/(1-mt.meaning.MinCosine), 1)
	fused := relevance + (1-relevance)*similarity
	if named := index.Named(0); relevance < named { // An exact name stays ahead.
		return max(relevance, min(fused, named-0.001))
	}
	return fused
}
