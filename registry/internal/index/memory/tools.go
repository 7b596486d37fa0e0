package memory

import (
	"cmp"
	"math"
	"slices"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// toolID numbers the tools of all docs. It takes the place of a docID in their postings.
type toolID = uint32

// toolIndex is the inverted index of the tools, in which each is a document of its own.
type toolIndex struct {
	terms termLists
	// owners has the doc of each tool.
	owners []docID
	// count and totalLength are as in Index.
	count       int
	totalLength float64
	// free holds the IDs of removed tools. Only writers use it.
	free []toolID
}

// toolAnalysis holds the terms of a tool.
type toolAnalysis struct {
	terms  []index.TermCount[term]
	length uint16
}

func analyzeTools(d *doc) []toolAnalysis {
	all := make([]toolAnalysis, d.toolCount())
	for i, t := range d.allTools() {
		all[i].terms, all[i].length = analyzer.Tool(d.Name, t)
	}
	return all
}

// prepare gives IDs to the tools of the new docs, and returns a function that makes the changes.
// As with docs, new tools take the IDs of removed ones first.
func (x *toolIndex) prepare(changes []*docChange) (commit func()) {
	var terms []change[term]
	count, totalLength, end := x.count, x.totalLength, len(x.owners)
	// edit adds a doc's tools if factor is 1, and removes them if it is 0.
	edit := func(d *doc, tools []toolAnalysis, factor uint16) {
		sign := 2*int(factor) - 1
		for i, a := range tools {
			for _, t := range a.terms {
				terms = append(terms, change[term]{t.Term, posting{d.toolIDs[i], t.Count * factor, a.length}})
			}
			count += sign
			totalLength += float64(sign * int(min(a.length, index.MaxUsualLength*index.ToolUnit)))
		}
	}
	for _, c := range slices.Backward(changes) {
		if c.old != nil {
			edit(c.old, analyzeTools(c.old), 0)
			for _, id := range slices.Backward(c.old.toolIDs) {
				x.free = append(x.free, id)
			}
		}
	}
	for _, c := range changes {
		if c.next == nil {
			continue
		}
		for i := range c.next.toolIDs {
			if last := len(x.free) - 1; last >= 0 {
				c.next.toolIDs[i], x.free = x.free[last], x.free[:last]
			} else {
				c.next.toolIDs[i], end = toolID(end), end+1 //nolint:gosec // memory runs out long before the IDs do
			}
		}
		if c.tools == nil {
			c.tools = analyzeTools(c.next)
		}
		edit(c.next, c.tools, 1)
		c.tools = nil
	}
	if count == 0 && x.count == 0 {
		return func() {}
	}
	edits := x.terms.prepare(byList(terms, cmp.Compare))
	return func() {
		x.terms.commit(edits)
		x.count, x.totalLength = count, totalLength
		x.owners = append(x.owners, make([]docID, end-len(x.owners))...)
		for _, c := range changes {
			if c.next != nil {
				for _, id := range c.next.toolIDs {
					x.owners[id] = c.id
				}
			}
		}
	}
}

// toolScratch is the part of a query's scratch that ranks tools.
type toolScratch struct {
	// ownOfTool is each tool's own relevance, and bestTool the highest of these in each doc.
	// They are all zero between queries, and while anyTool is not set.
	ownOfTool, bestTool []float32
	anyTool             bool
	// ownOfDoc is each doc's relevance without its tools.
	ownOfDoc []float32
	// namedTools holds the tools whose name is the request.
	namedTools postings
}

func (s *toolScratch) reset() {
	if s.anyTool {
		clear(s.ownOfTool)
		clear(s.bestTool)
	}
	s.anyTool, s.namedTools = false, s.namedTools[:0]
}

// rankTools raises each doc to the relevance of its best tool, as index/score.go defines it.
func (mt *matcher) rankTools(r *request) {
	x := &mt.tools
	if x.count == 0 || !mt.ranked {
		return
	}
	if n := len(x.owners); len(mt.ownOfTool) < n {
		mt.ownOfTool = make([]float32, n+n/8)
	}
	if len(mt.bestTool) < len(mt.relevance) {
		mt.bestTool = make([]float32, len(mt.relevance))
	}
	mt.ownOfDoc = append(mt.ownOfDoc[:0], mt.relevance[:len(mt.docs)]...)

	for _, s := range r.shares(&x.terms, x.count) {
		mt.addToTools(s.list, float32(s.weight))
	}
	if !mt.anyTool {
		return
	}
	for id := docID(0); int(id) < len(mt.docs); id++ {
		if best := mt.bestTool[id]; best > 0 {
			mt.raise(id, index.ToolRelevance(best, mt.relevance[id]))
		}
	}
}

// addToTools adds one term's share. Searches among many tools spend most of their time here.
func (mt *matcher) addToTools(list postings, weight float32) {
	const k1 = index.K1 * index.ToolUnit
	perLength := float32(k1 * index.B * float64(mt.tools.count) / mt.tools.totalLength)
	own, best, owners := mt.ownOfTool, mt.bestTool, mt.tools.owners
	for _, p := range list {
		count := float32(p.count)
		sum := own[p.doc] + weight*count/(count+k1*(1-index.B)+perLength*float32(p.length))
		own[p.doc] = sum
		// Positive numbers compare as their bits do, which needs no branch.
		owner := owners[p.doc]
		best[owner] = math.Float32frombits(max(math.Float32bits(best[owner]), math.Float32bits(sum)))
	}
	mt.anyTool = mt.anyTool || len(list) > 0
}

// rankNames puts first the docs and the tools whose name is the request. name is its term, or zero.
func (mt *matcher) rankNames(name term) {
	for _, p := range mt.terms.get(name) {
		mt.raise(p.doc, index.Named(mt.relevance[p.doc]))
	}
	mt.namedTools = append(mt.namedTools, mt.tools.terms.get(name)...)
	for _, p := range mt.namedTools {
		owner := mt.tools.owners[p.doc]
		mt.raise(owner, index.Named(index.ToolRelevance(mt.ownOfTool[p.doc], mt.ownOfDoc[owner])))
	}
}

// raise gives a doc at least this relevance, which must be above zero.
func (mt *matcher) raise(id docID, relevance float32) {
	if mt.relevance[id] == 0 {
		mt.candidates = append(mt.candidates, id)
	}
	mt.relevance[id] = max(mt.relevance[id], relevance)
}

// toolRelevance returns the relevance of a doc's tool n to the query's words, or zero if it does not match.
func (mt *matcher) toolRelevance(id docID, n int) float32 {
	tool := mt.docs[id].toolIDs[n]
	own := mt.ownOfTool[tool]
	if at := mt.namedTools.from(tool); at < len(mt.namedTools) && mt.namedTools[at].doc == tool {
		return index.Named(index.ToolRelevance(own, mt.ownOfDoc[id]))
	}
	if own == 0 {
		return 0
	}
	return index.ToolRelevance(own, mt.ownOfDoc[id])
}

// bestTools returns at most limit of a doc's tools that match, with the best first.
func (mt *matcher) bestTools(id docID, limit int) (hits []index.ToolHit) {
	if limit <= 0 || !mt.ranked {
		return nil
	}
	relevances := mt.toolRelevances(id)
	for n, tool := range mt.docs[id].shownTools() {
		r := relevances[n]
		at := len(hits)
		for at > 0 && hits[at-1].Relevance < r {
			at--
		}
		if r > 0 && at < limit {
			hits = slices.Insert(hits[:min(len(hits), limit-1)], at, index.ToolHit{Tool: tool, Relevance: r})
		}
	}
	return hits
}
