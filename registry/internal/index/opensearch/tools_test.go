//go:build outside

package opensearch

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
)

func TestToolsScoreAsInTheEmbeddedIndex(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	words := func(n int) (text string) {
		for range n {
			text += fmt.Sprintf(" w%03d", random.IntN(1+random.IntN(200)))
		}
		return text
	}
	var entries []index.Entry
	for i := range 30 {
		e := index.Entry{JSON: fmt.Appendf(nil, `{"identifier":"urn:air:shop.example:%d","description":%q}`, i, words(20))}
		for n := range 2 * i {
			e.Tools = append(e.Tools, index.Tool{Name: fmt.Sprint("op", n), Description: words(10 + random.IntN(20)), Parameters: words(10)})
		}
		entries = append(entries, e)
	}
	f := newFixture(t)
	f.setShards(3)
	embedded, ours := new(memory.Index), immediate{f.built(f.node), f.store}
	must(t, errors.Join(embedded.Replace(t.Context(), "source", entries), ours.Replace(t.Context(), "source", entries)))
	for _, text := range []string{words(1), words(3), words(8), "op40"} {
		var relevances [2]map[string]float32
		for i, ix := range []index.Index{embedded, ours} {
			page, err := ix.Search(t.Context(), index.Query{Text: text}, index.Paging{Size: 30, Tools: 60})
			must(t, err)
			relevances[i] = map[string]float32{}
			for _, hit := range page.Hits {
				relevances[i][string(hit.JSON)] = hit.Relevance
				for _, tool := range hit.Tools {
					relevances[i][tool.Name+" of "+string(hit.JSON)] = tool.Relevance
				}
			}
		}
		want, got := relevances[0], relevances[1]
		if len(got) != len(want) || len(got) == 0 {
			t.Errorf("%q finds %d entries and tools, want %d", text, len(got), len(want))
		}
		for name := range want {
			if got[name] == 0 || math.Abs(float64(got[name]-want[name])) > 0.04 {
				t.Fatalf("%q: %s has a relevance of %f, want %f", text, name, got[name], want[name])
			}
		}
	}
}

func TestTheLargestQueryAmongTheMostTools(t *testing.T) {
	var words []string
	for i := range 2000 {
		words = append(words, fmt.Sprint("w", i))
	}
	text := strings.Join(words[:2*maxScoredTerms], " ")
	e := index.Entry{JSON: fmt.Appendf(nil, `{"identifier":"urn:air:shop.example:a","displayName":"Atlas","representativeQueries":[%q]}`, text)}
	for _, word := range words {
		e.Tools = append(e.Tools, index.Tool{Name: word})
	}
	ix := newImmediate(t)
	must(t, ix.Replace(t.Context(), "source", []index.Entry{e}))
	q := index.Query{Text: text, Names: append(words[:15:15], "atlas")}
	q.Filters = slices.Repeat([]index.Filter{{Key: index.Key{Path: index.PublisherKey}, Values: []string{"shop.example"}}}, 32)
	page, err := ix.Search(t.Context(), q, index.Paging{Size: 10, Tools: 2 * maxToolHits})
	must(t, err)
	if len(page.Hits) != 1 || len(page.Hits[0].Tools) != maxToolHits || page.Hits[0].ToolCount != len(words) {
		t.Errorf("got %+v", page.Hits)
	}
}
