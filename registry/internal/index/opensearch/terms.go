package opensearch

import (
	"math"
	"strconv"
	"strings"

	"github.com/maypok86/otter/v2"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// stems remembers the stems of common words, since stemming is most of the work of analysis.
var stems = otter.Must(&otter.Options[string, string]{MaximumSize: 50_000})

// A stem starts with a letter or a digit and has no space, so it equals none of the other terms in this file.
var analyzer = index.Analyzer[string]{
	Term: func(word string) string {
		stem, known := stems.GetIfPresent(word)
		if !known {
			word = strings.Clone(word) // or the cache would keep the whole entry in memory
			stem = index.Stem(word)
			stems.Set(word, stem)
		}
		return stem
	},
	Whole: func(request []string) string { return wholePrefix + hash(strings.Join(request, " "))[:16] },
	Exact: func(name string) string { return wholePrefix + wholePrefix + hash(name)[:16] },
}

// wholePrefix starts a term that stands for a whole representative query or name.
const wholePrefix = "="

// counter is a number that each entry has. The entry has a term for each bit of it that is set. Lucene
// counts the entries that have each term, so the sum over all entries is known without reading any.
type counter struct {
	prefix string
	bits   int
}

// toolBits is enough to count the tools of an entry.
const toolBits = 11

var (
	// entryLength has room for index.MaxUsualLength.
	entryLength = counter{"#", 9}
	toolCount   = counter{"#tools ", toolBits}
	// toolLengths is the sum of the lengths of an entry's tools, in whole words.
	toolLengths = counter{"#tool lengths ", toolBits + entryLength.bits}
)

// toolsWith counts the tools that have a term. OpenSearch gives no statistics for nested documents.
func toolsWith(term string) counter { return counter{term + " ", toolBits} }

func (c counter) term(bit int) string { return c.prefix + strconv.Itoa(bit) }

// appendValue appends the terms of an entry whose number is n.
func (c counter) appendValue(terms []string, n int) []string {
	n = min(n, 1<<c.bits-1)
	for bit := range c.bits {
		if n>>bit&1 == 1 {
			terms = append(terms, c.term(bit))
		}
	}
	return terms
}

// appendAll appends the terms of all bits. An entry has one of them unless its number is zero.
func (c counter) appendAll(terms []string) []string { return c.appendValue(terms, math.MaxInt) }

// sum adds up the numbers of all entries. docFreq is the number of entries that have each term.
func (c counter) sum(docFreq map[string]int) (sum int) {
	for bit := range c.bits {
		sum += docFreq[c.term(bit)] << bit
	}
	return sum
}

// referenceLength stands in for the average length, which is not known when an entry is written.
const referenceLength = 40

func lengthFactor(length float64) float64 { return 1 - index.B + index.B*length/referenceLength }

// frequency returns the rank feature for a term that counts so many times in a text of some length.
func frequency(count, length float64) float32 {
	// Lucene keeps nine significant bits, so more digits would only lengthen the request.
	return float32(math.Ceil(1e4*count/lengthFactor(length)) / 1e4)
}

// termsOf returns the contents of termsField and frequenciesField, leaving aside the entry's tools.
func termsOf(doc *index.Doc) (terms []string, frequencies map[string]float32) {
	counts, length := analyzer.Entry(index.NewExtract(doc.JSON))
	terms, frequencies = analyzer.Names(doc), make(map[string]float32, len(counts))
	for _, t := range counts {
		terms = append(terms, t.Term)
		if !strings.HasPrefix(t.Term, wholePrefix) {
			frequencies[t.Term] = frequency(float64(t.Count), float64(length))
		}
	}
	return entryLength.appendValue(terms, min(int(length), index.MaxUsualLength)), frequencies
}

// request is the analyzed text of a query.
type request struct {
	// terms has those of its words, and from joinedAt on those of its neighbouring words written as one.
	terms    []string
	joinedAt int
	// whole is the term of an entry that has the text as a representative query.
	whole string
	// name is the term of an entry or a tool that has the whole text as its name. It may be empty.
	name string
}

func newRequest(text string) request {
	words := index.Words(text)
	terms := analyzer.Request(words)
	return request{terms: append(terms, analyzer.Joined(words, terms)...), joinedAt: len(terms), whole: analyzer.Whole(terms), name: analyzer.Name(text)}
}

// matchingTerms returns the terms of which an entry must have one.
func (r request) matchingTerms() []string {
	terms := append([]string{r.name}, r.terms...)
	for _, term := range r.terms {
		terms = toolsWith(term).appendAll(terms)
	}
	return terms
}
