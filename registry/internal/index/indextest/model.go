package indextest

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// naive is an index that looks at every entry for every query. Its entries have
// versions of one digit, and no text but a description and tags.
type naive map[string][]entry

func (n naive) visible(passes func(entry) bool) []entry {
	owners, authority := map[string]string{}, map[string]int{}
	for _, source := range slices.Sorted(maps.Keys(n)) {
		for _, e := range n[source] {
			if owners[e.ID] == "" || e.Authority > authority[e.ID] {
				owners[e.ID], authority[e.ID] = source, e.Authority
			}
		}
	}
	newest := map[string]entry{}
	for id, source := range owners {
		for _, e := range n[source] {
			if e.ID == id && passes(e) && e.Version > newest[id].Version {
				newest[id] = e
			}
		}
	}
	return slices.Collect(maps.Values(newest))
}

// relevance returns BM25 as a share of the most that the request allows.
func (n naive) relevance(request []string) func(entry) float64 {
	var count, totalLength float64
	having := map[string]float64{}
	for _, entries := range n {
		for _, e := range entries {
			words := append(strings.Fields(e.Description), e.Tags...)
			count, totalLength = count+1, totalLength+float64(len(words))
			for _, word := range request {
				if slices.Contains(words, word) {
					having[word]++
				}
			}
		}
	}
	return func(e entry) float64 {
		var sum, most float64
		for _, word := range request {
			idf := math.Log(1 + (count-having[word]+0.5)/(having[word]+0.5))
			times := float64(min(strings.Count(e.Description, word), 3))
			if slices.Contains(e.Tags, word) && e.Description != word { // A text counts once.
				times++
			}
			length := float64(len(strings.Fields(e.Description)) + len(e.Tags))
			sum, most = sum+idf*times/(times+index.K1*(1-index.B+index.B*length*count/totalLength)), most+idf
		}
		return sum / most
	}
}

func randomWords(random *rand.Rand, n int) (words []string) {
	for range n {
		words = append(words, fmt.Sprintf("w%02d", random.IntN(1+random.IntN(30))))
	}
	return words
}

// randomSource keeps some of the entries before, and shares identifiers with other sources.
func randomSource(random *rand.Rand, before []entry, authority int) (entries []entry) {
	for range []int{0, 1, 5, 60}[random.IntN(4)] {
		e := entry{
			ID: fmt.Sprint(random.IntN(60)), Version: fmt.Sprint(random.IntN(3)), Authority: authority, Tags: randomWords(random, random.IntN(3)),
			Description: strings.Join(randomWords(random, 1+random.IntN(8)), " "), More: fmt.Sprintf(`"data":{"zone":["z%d"]}`, random.IntN(3)),
		}
		if len(before) > 0 && random.IntN(2) == 0 {
			e = before[random.IntN(len(before))]
		}
		if !slices.ContainsFunc(entries, func(other entry) bool { return other.ID == e.ID && other.Version == e.Version }) {
			entries = append(entries, e)
		}
	}
	return entries
}

func (s Suite) testAgreesWithANaiveIndex(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m, model := s.New(t), naive{}
	steps := 500
	if s.Shared {
		steps = 40
	}
	for step := range steps {
		number := random.IntN(6)
		source := fmt.Sprint("source", number)
		model[source] = randomSource(random, model[source], number%3)
		replace(t, m, source, model[source]...)

		request := slices.Compact(slices.Sorted(slices.Values(randomWords(random, random.IntN(4)))))
		q := index.Query{Text: strings.Join(request, " ")}
		tag, zone := "", ""
		if random.IntN(3) == 0 {
			tag = randomWords(random, 1)[0]
			q.Filters = append(q.Filters, filter("tags", tag))
		}
		if random.IntN(3) == 0 {
			zone = fmt.Sprint("z", random.IntN(4))
			q.Filters = append(q.Filters, filter("data.zone", zone))
		}
		relevance, want, counts := model.relevance(request), map[string]float64{}, map[string]int{}
		for _, e := range model.visible(func(e entry) bool {
			return (tag == "" || slices.Contains(e.Tags, tag)) && strings.Contains(e.More, zone)
		}) {
			if len(request) == 0 || relevance(e) > 0 {
				want[string(e.encode().JSON)] = relevance(e)
				counts[gjson.Get("{"+e.More+"}", "data.zone.0").Str]++
				for _, tag := range slices.Compact(slices.Sorted(slices.Values(e.Tags))) {
					counts[tag]++
				}
			}
		}

		if total := search(t, m, q, index.Paging{Size: 1, Count: true}).Total; total != len(want) {
			t.Fatalf("step %d, %+v: the total is %d, want %d", step, q, total, len(want))
		}
		previous, previousScore := 1.0, 100
		for _, hit := range allPages(t, m, q, index.Paging{Size: 1 + random.IntN(20)}, nil) {
			r, wanted := want[string(hit.JSON)]
			off := hit.Score - index.Score(float32(r))
			if !wanted || hit.Score > previousScore || !s.Shared && len(request) > 0 && (r > previous+1e-5 || off*off > 1) {
				t.Fatalf("step %d, %+v: %s scores %d; wanted: %t, with a relevance of %f after %f", step, q, hit.JSON, hit.Score, wanted, r, previous)
			}
			previous, previousScore = r, hit.Score
			delete(want, string(hit.JSON))
		}
		facets, err := m.Facets(t.Context(), q, []index.Facet{{Key: index.Key{Path: "tags"}, Limit: 100, MinCount: 1}, {Key: index.Key{Path: "data.zone"}, Limit: 100, MinCount: 1}})
		if err != nil || len(want) > 0 {
			t.Fatalf("step %d, %+v: %v; missing: %v", step, q, err, want)
		}
		got := map[string]int{}
		for _, bucket := range append(facets[0].Buckets, facets[1].Buckets...) {
			got[bucket.Value] = bucket.Count
		}
		if !maps.Equal(got, counts) {
			t.Fatalf("step %d, %+v: the facets are %v, want %v", step, q, got, counts)
		}
	}

	for source := range model {
		replace(t, m, source)
	}
	if left := search(t, m, index.Query{}, index.Paging{Count: true}).Total; left != 0 {
		t.Errorf("an index without sources still holds %d entries", left)
	}
}

func (s Suite) testQueriesSeeEachSourceWhole(t *testing.T) {
	// Each revision of a source has as many entries as its number says.
	revision := func(source string, n int) (entries []entry) {
		for i := range n {
			entries = append(entries, entry{ID: fmt.Sprint(i), Publisher: source, Name: "Maps", Tags: []string{fmt.Sprint(n)}, More: fmt.Sprintf(`"data":{"of":%d,"shown":true}`, n)})
		}
		return entries
	}
	m, sources := s.New(t), []string{"a.example", "b.example"}
	var work sync.WaitGroup
	var writers atomic.Int32
	writers.Store(int32(len(sources)))
	for _, source := range sources {
		replace(t, m, source, revision(source, 1)...)
		work.Go(func() {
			defer writers.Add(-1)
			for i := range 200 {
				replace(t, m, source, revision(source, 1+i*7%30)...)
			}
		})
		work.Go(func() {
			for i := 0; writers.Load() > 0 && !t.Failed(); i++ {
				q := index.Query{Text: "maps", Filters: []index.Filter{filter(index.PublisherKey, source), filter("data.shown", "true")}[:1+i%2]}
				hits := search(t, m, q, index.Paging{Size: 100}).Hits
				if len(hits) == 0 || slices.ContainsFunc(hits, func(hit index.Hit) bool { return int(gjson.GetBytes(hit.JSON, "data.of").Int()) != len(hits) }) {
					t.Errorf("a search sees a part of a source: %q", labels(hits))
				}
				facets, err := m.Facets(t.Context(), q, []index.Facet{{Key: index.Key{Path: "tags"}, Limit: 100, MinCount: 1}, {Key: index.Key{Path: "data.of"}, Limit: 100, MinCount: 1}})
				if err != nil || len(facets[0].Buckets) != 1 || facets[0].Buckets[0].Value != fmt.Sprint(facets[0].Buckets[0].Count) || !slices.Equal(facets[0].Buckets, facets[1].Buckets) {
					t.Errorf("facets see a part of a source: %v, %v", facets, err)
				}
			}
		})
	}
	work.Wait()
}
