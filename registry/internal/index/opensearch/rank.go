package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// OpenSearch's own BM25 uses the statistics of whichever shard answers, and they change
// with every write. Scores would then shift between two pages, which would repeat or skip entries.
//
// So BM25 is computed from two parts. Each entry and tool stores its term frequencies, already divided
// by its length, as rank features. The query supplies the part that depends on statistics, which
// is the type ranking. The cursor carries that, so all pages have the same scores on every replica.
type ranking struct {
	request
	entries, tools weighting
	// These are set if some entry has the request as a representative query, or as a name.
	isListed, isNamed bool
}

// weighting holds what the scores of either entries or tools take from the index's statistics.
type weighting struct {
	// weights has each term's share of the request's total IDF, in units of 1/65535. Zero leaves it unscored.
	weights       []uint16
	averageLength uint16
}

// maxScoredTerms keeps a query below OpenSearch's limit of 1,024 clauses, of which a term takes
// three. Further terms match, but add nothing.
const maxScoredTerms = 300

// newRanking adds up the term statistics of all shards. One shard is no fair sample for a rare term, or in a small index.
func (ix *Index) newRanking(ctx context.Context, req request) (ranking, error) {
	const maxRequests = 8
	terms := append(req.matchingTerms(), req.whole)
	terms = toolLengths.appendAll(toolCount.appendAll(entryLength.appendAll(terms)))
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
	return rank(req, docFreq, max(1, all)), nil
}

// termStatistics reads from one shard how many entries have each of the terms.
func (ix *Index) termStatistics(ctx context.Context, shard int, terms []string) (gjson.Result, error) {
	// The copies of a shard differ a little in their statistics, so equal requests must read the same one.
	where := url.QueryEscape(fmt.Sprintf("_shards:%d|_primary_first", shard))
	reply, err := ix.client.call(ctx, http.MethodPost, "/"+ix.alias+"/_termvectors?realtime=false&preference="+where, object{
		"doc": object{termsField: terms}, "fields": []string{termsField}, "term_statistics": true, "positions": false, "offsets": false,
	})
	return reply.Get("term_vectors." + termsField), err
}

// rank returns the ranking for a request. docFreq is the number of entries that have each term, and all is the total.
func rank(req request, docFreq map[string]int, all int) ranking {
	var entries, tools []int
	for _, term := range req.terms {
		entries, tools = append(entries, docFreq[term]), append(tools, toolsWith(term).sum(docFreq))
	}
	r := ranking{
		request:  req,
		entries:  req.weigh(entries, all, entryLength.sum(docFreq)),
		tools:    req.weigh(tools, max(1, toolCount.sum(docFreq)), toolLengths.sum(docFreq)),
		isListed: len(req.terms) > 0 && docFreq[req.whole] > 0,
		isNamed:  docFreq[req.name] > 0,
	}
	for i, having := range tools {
		if having == 0 {
			r.tools.weights[i] = 0
		}
	}
	return r
}

// weigh returns the weighting for all texts of one kind. having is the number of them that have each term.
func (r request) weigh(having []int, all, totalLength int) weighting {
	w := weighting{weights: make([]uint16, len(having)), averageLength: uint16(math.Round(float64(totalLength) / float64(all)))}
	positions, totalIDF := make([]int, 0, len(having)), 0.0
	for i, n := range having {
		if n > 0 || i < r.joinedAt {
			positions, totalIDF = append(positions, i), totalIDF+index.IDF(n, all)
		}
	}
	// The rarest terms are scored. Those that no text seems to have come last.
	rarity := func(i int) int { return cmp.Or(having[i], math.MaxInt) }
	slices.SortStableFunc(positions, func(a, b int) int { return cmp.Compare(rarity(a), rarity(b)) })
	for _, i := range positions[:min(len(positions), maxScoredTerms)] {
		w.weights[i] = uint16(max(1, math.MaxUint16*index.IDF(having[i], all)/totalIDF))
	}
	return w
}

// preference sends equal requests to the same replicas, which may each have been refreshed at another time.
func (r request) preference() string { return hash(strings.Join(r.terms, " "))[:8] }

// clauses returns the queries whose scores add up to a text's BM25, as a share of the most that the request allows.
func (w weighting) clauses(field string, terms []string) (clauses []object) {
	// With this pivot, a text of the average length scores as it does in the embedded index.
	saturation := object{"pivot": index.K1 / lengthFactor(float64(w.averageLength))}
	for i, term := range terms {
		if w.weights[i] > 0 {
			clauses = append(clauses, object{"rank_feature": object{
				"field": field + "." + term, "saturation": saturation, "boost": float32(w.weights[i]) / math.MaxUint16,
			}})
		}
	}
	return clauses
}

// entryQuery returns the query whose score is an entry's relevance by its own words.
func (r ranking) entryQuery() object {
	query := sumOf(r.entries.clauses(frequenciesField, r.terms)...)
	if r.isListed {
		return raise(query, r.whole, index.ListedBonus)
	}
	return query
}

// query returns the query whose score is an entry's relevance. It has only the parts that some
// entry needs, since Lucene can skip the entries that score too low only in a plain sum.
func (r ranking) query() object {
	query := r.entryQuery()
	if clauses := r.tools.clauses(inTool(frequenciesField), r.terms); len(clauses) > 0 {
		byTool := sumOf(times(bestTool(sumOf(clauses...), nil), index.ToolRelevance(1, 0)), times(query, index.ToolRelevance(0, 1)))
		query = object{"dis_max": object{"queries": []object{query, byTool}}}
	}
	if r.isNamed {
		query = raise(query, r.name, index.Named(0))
	}
	unscored := []string{r.name}
	for i, term := range r.terms {
		if r.entries.weights[i] == 0 {
			unscored = append(unscored, term)
		}
		if r.tools.weights[i] == 0 {
			unscored = toolsWith(term).appendAll(unscored)
		}
	}
	return sumOf(query, constantScore(anyOf(termsField, unscored...), 1e-9))
}

// raise moves the score of each entry that has a term some fraction of the way towards 1.
func raise(query object, term string, fraction float32) object {
	has := equals(termsField, term)
	return sumOf(
		constantScore(has, fraction),
		object{"function_score": object{"query": query, "functions": []object{{"filter": has, "weight": 1 - fraction}}}},
	)
}

// sumOf returns the query that adds the scores of others, and matches if one of them does.
func sumOf(queries ...object) object {
	if len(queries) == 0 {
		return object{"match_none": object{}}
	}
	return object{"bool": object{"should": queries}}
}

func times(query object, factor float32) object {
	return object{"bool": object{"must": query, "boost": factor}}
}

func constantScore(filter object, score float32) object {
	return object{"constant_score": object{"filter": filter, "boost": score}}
}

// rankingHead is the start of an encoded ranking. The weights follow it.
type rankingHead struct {
	EntryLength, ToolLength uint16
	IsListed, IsNamed       bool
}

// encode returns the ranking as text for a cursor.
func (r ranking) encode() string {
	head := rankingHead{r.entries.averageLength, r.tools.averageLength, r.isListed, r.isNamed}
	// These cannot fail for values of a fixed size.
	encoded, _ := binary.Append(nil, binary.BigEndian, head)
	encoded, _ = binary.Append(encoded, binary.BigEndian, slices.Concat(r.entries.weights, r.tools.weights))
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// decodeRanking reports false for a text that encode cannot have made for the request.
func decodeRanking(req request, text string) (ranking, bool) {
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	var head rankingHead
	reader, n := bytes.NewReader(encoded), len(req.terms)
	weights := make([]uint16, 2*n)
	if cmp.Or(err, binary.Read(reader, binary.BigEndian, &head), binary.Read(reader, binary.BigEndian, weights)) != nil || reader.Len() > 0 {
		return ranking{}, false
	}
	r := ranking{req, weighting{weights[:n], head.EntryLength}, weighting{weights[n:], head.ToolLength}, head.IsListed, head.IsNamed}
	return r, max(r.entries.scored(), r.tools.scored()) <= maxScoredTerms
}

func (w weighting) scored() (n int) {
	for _, weight := range w.weights {
		n += int(min(weight, 1))
	}
	return n
}
