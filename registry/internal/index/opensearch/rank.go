package opensearch

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/maypok86/otter/v2"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// OpenSearch's own BM25 uses the statistics of whichever shard answers, and they change
// with every write. Scores would then shift between two pages, which would repeat or skip entries.
//
// So BM25 is computed from two parts. Each entry stores its term frequencies, already divided
// by its length, as rank features. The query supplies the part that depends on statistics, which
// is the type ranking. The cursor carries that, so all pages have the same scores on every replica.
const (
	// referenceLength stands in for the average length, which is not known when an entry is written.
	referenceLength = 40
	// maxScoredTerms keeps a query below OpenSearch's limit of 1,024 clauses. Further terms match, but add nothing.
	maxScoredTerms = 300
	// lengthBits is the number of bits in index.MaxUsualLength.
	lengthBits = 9
)

// stems remembers the stems of common words, since stemming is most of the work of analysis.
var stems = otter.Must(&otter.Options[string, string]{MaximumSize: 50_000})

// A stem has only letters, digits and marks, so no stem equals a term that starts with "=" or "#".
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
}

// wholePrefix starts the term that stands for a whole representative query.
const wholePrefix = "="

// lengthTerm returns the term that an entry has if the given bit of its length is set. Lucene counts
// the entries that have each term, so the average length can be computed without reading any entry.
func lengthTerm(bit int) string { return "#" + strconv.Itoa(bit) }

func lengthFactor(length float64) float64 { return 1 - index.B + index.B*length/referenceLength }

// termsOf returns the contents of termsField and frequenciesField.
func termsOf(doc *index.Doc) (terms []string, frequencies map[string]float32) {
	counts, length := analyzer.Entry(index.NewExtract(doc.JSON))
	frequencies = make(map[string]float32, len(counts))
	for _, t := range counts {
		terms = append(terms, t.Term)
		if !strings.HasPrefix(t.Term, wholePrefix) {
			// Lucene keeps nine significant bits, so more digits would only lengthen the request.
			frequencies[t.Term] = float32(math.Ceil(1e4*float64(t.Count)/lengthFactor(float64(length))) / 1e4)
		}
	}
	for bit := range lengthBits {
		if min(length, index.MaxUsualLength)>>bit&1 == 1 {
			terms = append(terms, lengthTerm(bit))
		}
	}
	return terms, frequencies
}

// ranking holds what a request's scores take from the index's statistics.
type ranking struct {
	terms []string
	// weights has each term's share of the request's total IDF, in units of 1/65535. Zero leaves it unscored.
	weights []uint16
	// averageLength is that of the entries.
	averageLength uint16
}

// newRanking adds up the term statistics of all shards. One shard is no fair sample for a rare term, or in a small index.
func (ix *Index) newRanking(ctx context.Context, terms []string) (ranking, error) {
	const maxRequests = 8
	statistics := make([]gjson.Result, max(1, ix.lastState().shards))
	var group errgroup.Group
	group.SetLimit(maxRequests)
	for shard := range statistics {
		group.Go(func() (err error) {
			statistics[shard], err = ix.termStatistics(ctx, shard, terms)
			if shard > 0 {
				// Another server may have just switched the alias to an index with fewer
				// shards. If the shard exists and is down, the search itself will fail.
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return ranking{}, err
	}
	docFreq, all := map[string]int{}, 0
	for _, ofShard := range statistics {
		all += int(ofShard.Get("field_statistics.doc_count").Int())
		for term, counts := range ofShard.Get("terms").Map() {
			docFreq[term] += int(counts.Get("doc_freq").Int())
		}
	}
	return rank(terms, docFreq, max(1, all)), nil
}

// termStatistics reads from one shard how many entries have each of the terms, and each lengthTerm.
func (ix *Index) termStatistics(ctx context.Context, shard int, terms []string) (gjson.Result, error) {
	asked := slices.Clone(terms)
	for bit := range lengthBits {
		asked = append(asked, lengthTerm(bit))
	}
	// The copies of a shard differ a little in their statistics, so equal requests must read the same one.
	where := url.QueryEscape(fmt.Sprintf("_shards:%d|_primary_first", shard))
	reply, err := ix.client.call(ctx, http.MethodPost, "/"+ix.alias+"/_termvectors?realtime=false&preference="+where, object{
		"doc": object{termsField: asked}, "fields": []string{termsField}, "term_statistics": true, "positions": false, "offsets": false,
	})
	return reply.Get("term_vectors." + termsField), err
}

// rank returns the ranking for some terms. docFreq is the number of entries that have each term, and all is the total.
func rank(terms []string, docFreq map[string]int, all int) ranking {
	totalLength, totalIDF := 0, 0.0
	for bit := range lengthBits {
		totalLength += docFreq[lengthTerm(bit)] << bit
	}
	for _, term := range terms {
		totalIDF += index.IDF(docFreq[term], all)
	}
	r := ranking{terms: terms, weights: make([]uint16, len(terms)), averageLength: uint16(math.Round(float64(totalLength) / float64(all)))}
	// The rarest terms are scored. Those that no entry seems to have come last.
	rarity := func(term string) int { return cmp.Or(docFreq[term], math.MaxInt) }
	scored := slices.SortedStableFunc(slices.Values(terms), func(a, b string) int { return cmp.Compare(rarity(a), rarity(b)) })
	for _, term := range scored[:min(len(scored), maxScoredTerms)] {
		at, _ := slices.BinarySearch(terms, term)
		r.weights[at] = uint16(max(1, math.MaxUint16*index.IDF(docFreq[term], all)/totalIDF))
	}
	return r
}

// preference sends equal requests to the same replicas, which may each have been refreshed at another time.
func preference(terms []string) string { return hash(strings.Join(terms, " "))[:8] }

// query returns the query whose score is an entry's relevance.
func (r ranking) query() object {
	// With this pivot, an entry of the average length scores as it does in the embedded index.
	saturation := object{"pivot": index.K1 / lengthFactor(float64(r.averageLength))}
	var clauses []object
	var unscored []string
	for i, term := range r.terms {
		if r.weights[i] == 0 {
			unscored = append(unscored, term)
			continue
		}
		clauses = append(clauses, object{"rank_feature": object{
			"field": frequenciesField + "." + term, "saturation": saturation, "boost": float32(r.weights[i]) / math.MaxUint16,
		}})
	}
	if len(unscored) > 0 {
		clauses = append(clauses, constantScore(anyOf(termsField, unscored...), 1e-6))
	}
	listed := object{"bool": object{"must": []object{
		constantScore(equals(termsField, analyzer.Whole(r.terms)), index.ListedBonus),
		{"bool": object{"should": clauses, "boost": 1 - index.ListedBonus}},
	}}}
	return object{"dis_max": object{"queries": []object{{"bool": object{"should": clauses}}, listed}}}
}

func constantScore(filter object, score float32) object {
	return object{"constant_score": object{"filter": filter, "boost": score}}
}

// encode returns the ranking as text for a cursor.
func (r ranking) encode() string {
	encoded, _ := binary.Append(nil, binary.BigEndian, append([]uint16{r.averageLength}, r.weights...)) // It cannot fail for a slice of numbers.
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// decodeRanking reports false for a text that encode cannot have made for these terms.
func decodeRanking(terms []string, text string) (ranking, bool) {
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	numbers := make([]uint16, 1+len(terms))
	if n, decodeErr := binary.Decode(encoded, binary.BigEndian, numbers); err != nil || decodeErr != nil || n != len(encoded) {
		return ranking{}, false
	}
	r, scored := ranking{terms: terms, averageLength: numbers[0], weights: numbers[1:]}, 0
	for _, weight := range r.weights {
		scored += int(min(weight, 1))
	}
	return r, scored <= maxScoredTerms
}
