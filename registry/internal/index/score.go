package index

import "math"

// An entry's relevance lies between 0 and 1. It is the entry's BM25 score as a share of the
// sum of the IDF of the request's terms, so it means the same for every request. A term
// that no entry has still counts in that sum.
const (
	// K1 and B are the usual parameters of BM25.
	K1 = 1.2
	B  = 0.75
	// MaxUsualLength caps an entry's length when the average length is computed. One huge entry
	// would otherwise raise the average so much that all others look short.
	MaxUsualLength = 500
	// ListedBonus applies if the request is one of an entry's representative queries. The
	// entry's relevance then moves this fraction of the way towards 1.
	ListedBonus = 0.75
)

// EntryShare is the part of a tool's relevance that comes from its entry. The rest is the tool's own, which
// is computed as for an entry, with the statistics of all tools. An entry ranks by the higher of its own
// relevance and its best tool's, so having tools gives it no bonus.
const EntryShare = 0.2

// ToolRelevance returns the relevance of a tool that matches.
func ToolRelevance(own, entry float32) float32 { return (1-EntryShare)*own + EntryShare*entry }

// NamedBonus applies, as ListedBonus does, if the request is the exact name of an entry or a tool.
const NamedBonus = 0.99

// Named returns the relevance of an entry or a tool whose name is the request.
func Named(relevance float32) float32 { return relevance + (1-relevance)*NamedBonus }

// IDF returns the inverse document frequency of a term. some is the number of entries that
// have the term, and all is the total number of entries.
func IDF(some, all int) float64 {
	return math.Log(1 + (float64(all-some)+0.5)/(float64(some)+0.5))
}

// Score turns a relevance into Hit.Score. An entry that has each word of the request once,
// and is of average length, gets about 55.
func Score(relevance float32) int {
	const full = 0.85
	return min(int(math.Ceil(float64(relevance)*100/full)), 100)
}
