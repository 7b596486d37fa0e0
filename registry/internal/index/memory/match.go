package memory

import (
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// matcher applies one query to an Index, whose read lock it holds until detach or close.
type matcher struct {
	*Index
	*scratch
	meaningMatcher
	turn  *turn
	query index.Query

	// These are the Index's own until detach, and copies after it.
	docs       []*doc
	visibility []visibility
	copies     map[string][]docID
	isDetached bool

	// ranked is set if there is text. candidates then holds the docs with a relevance.
	ranked bool
	// minRelevance is the lowest relevance that can still reach the page.
	minRelevance float32
	// indexedFilters counts the filters that posting lists answer. A doc passes them
	// all if its item in filtersPassed has the same value.
	indexedFilters uint8
	// scannedFilters holds the other filters, which need a look into each doc's JSON.
	scannedFilters []valueSet
	// states holds those that pass the filters.
	states []index.State
	// latestPassing caches the latest version that passes the filters, by identifier.
	latestPassing map[string]docID
}

// valueSet is a filter that has no posting lists.
type valueSet struct {
	key    index.Key
	values map[string]bool
	// texts holds the values for mayBeIn. It is nil if there are many, or if the key's values
	// are normalised before they are compared.
	texts []string
}

// mayBeIn reports false if the JSON cannot contain any of the values. That rules out
// most entries without parsing them.
func (s valueSet) mayBeIn(json string) bool {
	return s.texts == nil || strings.Contains(json, `\`) || slices.ContainsFunc(s.texts, func(text string) bool { return strings.Contains(json, text) })
}

// scratch is the working memory of a query, which is pooled. relevance and filtersPassed
// are indexed by docID, and are all zero between queries.
type scratch struct {
	relevance     []float32
	filtersPassed []uint8
	candidates    []docID
	toolScratch
}

var allStates = []index.State{index.Up, index.Login, index.Down, index.Unchecked}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// needsScan reports whether a query has conditions that no posting list answers.
func needsScan(q index.Query) bool {
	return len(q.Names) > 0 || len(q.Filters) >= math.MaxUint8 || slices.ContainsFunc(q.Filters, func(f index.Filter) bool {
		return !keyIsIndexed(f.Key) && !keyIsState(f.Key) && (f.Key.Path != index.IdentifierKey || !f.Key.Plain())
	})
}

// isCostly reports whether a query scans entries, or goes through far more posting lists than is usual.
func isCostly(q index.Query) bool {
	const longText, manyFilters = 500, 8
	return len(q.Text) > longText || len(q.Filters) > manyFilters || needsScan(q)
}

// match takes the read lock, applies the filters that have posting lists, and ranks the docs.
// The caller must close the matcher.
func (m *Index) match(t *turn, q index.Query, meaning *Meaning) *matcher {
	r := newRequest(q.Text)
	mt := &matcher{Index: m, scratch: scratches.Get().(*scratch), turn: t, query: q, ranked: strings.TrimSpace(q.Text) != ""}
	mt.query.Names, mt.states = nil, slices.Clone(allStates)
	for _, name := range q.Names {
		mt.query.Names = append(mt.query.Names, index.Fold(name))
	}
	m.mu.RLock()
	mt.docs, mt.visibility, mt.copies = m.docs, m.visibility, m.copies
	if n := len(m.docs); len(mt.relevance) < n {
		mt.relevance, mt.filtersPassed = make([]float32, n+n/8), make([]uint8, n+n/8)
	}
	for _, f := range q.Filters {
		mt.addFilter(f)
	}
	r.findNear(func(t term) bool { return len(m.terms.get(t)) > 0 || len(m.tools.terms.get(t)) > 0 })
	mt.rank(r)
	mt.rankTools(r)
	mt.rankNames(analyzer.Name(q.Text))
	mt.useMeaning(meaning)
	return mt
}

// detach copies what a scan needs, and releases the read lock. Otherwise a Replace would wait for
// the scan, and all new queries would wait behind it. Docs never change, so they are not copied.
// Afterwards, copies has only the identifiers with several versions, and that of the cursor.
func (mt *matcher) detach(after *index.Cursor) {
	copies := map[string][]docID{}
	keep := func(identifier string) {
		if copies[identifier] == nil {
			copies[identifier] = slices.Clone(mt.copies[identifier])
		}
	}
	if after != nil {
		keep(after.Identifier)
	}
	for id, v := range mt.visibility {
		if v == older {
			keep(mt.docs[id].Identifier)
		}
	}
	mt.docs, mt.visibility, mt.copies, mt.isDetached = slices.Clone(mt.docs), slices.Clone(mt.visibility), copies, true
	mt.sets = slices.Clone(mt.sets)
	mt.mu.RUnlock()
}

// close releases the read lock, and zeroes the scratch for the next query.
func (mt *matcher) close() {
	if !mt.isDetached {
		mt.mu.RUnlock()
	}
	if relevance := mt.relevance; len(mt.candidates) > len(relevance)/16 {
		clear(relevance)
	} else {
		for _, id := range mt.candidates {
			relevance[id] = 0
		}
	}
	mt.candidates = mt.candidates[:0]
	mt.reset()
	if mt.indexedFilters > 0 {
		clear(mt.filtersPassed)
	}
	scratches.Put(mt.scratch)
}

// addFilter marks the docs that pass a filter, or keeps the filter for later if it has no posting lists.
func (mt *matcher) addFilter(f index.Filter) {
	// A doc moves on only if it has passed all earlier filters, and only once for this one.
	mark := func(id docID) {
		if mt.filtersPassed[id] == mt.indexedFilters {
			mt.filtersPassed[id]++
		}
	}
	values := map[string]bool{}
	for _, value := range f.Values {
		values[f.Key.Normalize(value)] = true
	}
	switch {
	case keyIsState(f.Key):
		mt.states = slices.DeleteFunc(mt.states, func(s index.State) bool { return !values[string(s)] })
		return
	case f.Key.Path == index.IdentifierKey && f.Key.Plain() && mt.indexedFilters < math.MaxUint8:
		for value := range values {
			for _, id := range mt.copies[value] {
				mark(id)
			}
		}
	case keyIsIndexed(f.Key) && mt.indexedFilters < math.MaxUint8:
		for value := range values {
			for _, p := range mt.withValue(f.Key.Path, value) {
				mark(p.doc)
			}
		}
	default:
		const few = 8
		set := valueSet{key: f.Key, values: values}
		if len(f.Values) <= few && !slices.Contains(index.CountedKeys, f.Key.Path) {
			set.texts = f.Values
		}
		mt.scannedFilters = append(mt.scannedFilters, set)
		return
	}
	mt.indexedFilters++
}

// rank gives each doc that has one of the terms a relevance between 0 and 1, as
// index/score.go defines it.
func (mt *matcher) rank(r *request) {
	// An entry can have the words of its identifier and no length.
	perLength := float32(index.K1 * index.B * float64(mt.count) / max(mt.totalLength, 1))
	relevance, candidates := mt.relevance, mt.candidates
	for _, s := range r.shares(&mt.terms, mt.count) {
		candidates = addRelevance(relevance, candidates, s.list, float32(s.weight), perLength)
	}
	// An entry that has the request among its representative queries gets a bonus.
	for _, p := range mt.terms.get(wholeRequest(r.terms)) {
		if relevance[p.doc] > 0 {
			relevance[p.doc] += (1 - relevance[p.doc]) * index.ListedBonus
		}
	}
	mt.candidates = candidates
}

// addRelevance adds one term's share, and appends the docs that had none so far.
// Searches spend most of their time here.
func addRelevance(relevance []float32, candidates []docID, list postings, weight, perLength float32) []docID {
	n := len(candidates)
	candidates = slices.Grow(candidates, len(list))[:n+len(list)]
	for _, p := range list {
		before, count := relevance[p.doc], float32(p.count)
		relevance[p.doc] = before + weight*count/(count+index.K1*(1-index.B)+perLength*float32(p.length))
		// This form compiles without a branch. A branch here would often be mispredicted.
		isNew := 0
		if math.Float32bits(before) == 0 {
			isNew = 1
		}
		candidates[n] = p.doc
		n += isNew
	}
	return candidates[:n]
}

// each calls visit for each doc that may match. visit must call matches to be sure.
// That can be slow, so visit should first rule the doc out in cheaper ways.
func (mt *matcher) each(visit func(docID)) error {
	switch {
	case mt.meaning != nil:
		mt.eachByMeaning(visit)
	case mt.ranked:
		relevance := mt.relevance
		for _, id := range mt.candidates {
			if relevance[id] >= mt.minRelevance && mt.filtersPassed[id] == mt.indexedFilters {
				visit(id)
			}
		}
	default:
		for id := docID(0); int(id) < len(mt.docs); id++ {
			if mt.filtersPassed[id] == mt.indexedFilters && mt.visibility[id] != hidden {
				visit(id)
			}
		}
	}
	return mt.turn.failure()
}

// matches reports whether a doc is the version of its identifier that the query finds.
func (mt *matcher) matches(id docID) bool {
	switch mt.visibility[id] {
	case latest:
		return mt.passes(id)
	case older:
		return mt.latestThatPasses(mt.docs[id].Identifier) == id
	}
	return false
}

// noDoc is an ID that no doc has.
const noDoc docID = math.MaxUint32

// latestThatPasses returns the first of an identifier's docs that passes the filters, or noDoc.
func (mt *matcher) latestThatPasses(identifier string) docID {
	if _, known := mt.latestPassing[identifier]; !known {
		if mt.latestPassing == nil {
			mt.latestPassing = map[string]docID{}
		}
		mt.latestPassing[identifier] = noDoc
		if at := slices.IndexFunc(mt.copies[identifier], mt.passes); at >= 0 {
			mt.latestPassing[identifier] = mt.copies[identifier][at]
		}
	}
	return mt.latestPassing[identifier]
}

// passes reports whether a doc meets all of the query's conditions except its text.
func (mt *matcher) passes(id docID) bool {
	q := &mt.query
	if mt.filtersPassed[id] != mt.indexedFilters ||
		len(mt.states) < len(allStates) && !slices.Contains(mt.states, mt.docs[id].State) ||
		!q.SeenAfter.IsZero() && mt.docs[id].FirstSeen <= q.SeenAfter.UnixMilli() ||
		!q.UpdatedAfter.IsZero() && mt.docs[id].UpdatedAt <= q.UpdatedAfter.UnixMilli() {
		return false
	}
	if len(q.Names) > 0 {
		// Folding a name costs about as much as looking through it four times.
		if !mt.turn.read(len(mt.docs[id].Name) * (4 + len(q.Names))) {
			return false
		}
		name := index.Fold(mt.docs[id].Name)
		if !slices.ContainsFunc(q.Names, func(part string) bool { return strings.Contains(name, part) }) {
			return false
		}
	}
	for _, f := range mt.scannedFilters {
		found := false
		if mt.turn.read(len(mt.docs[id].JSON)) && f.mayBeIn(mt.docs[id].JSON) {
			f.key.Each(gjson.Parse(mt.docs[id].JSON), func(value string) { found = found || f.values[value] })
		}
		if !found {
			return false
		}
	}
	return true
}
