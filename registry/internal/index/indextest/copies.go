package indextest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func (s Suite) testPrecedenceAtLikeRelevance(t *testing.T) {
	const text, longer = "Draws maps of any city for walkers", "Draws maps of any city for walkers today"
	for name, pair := range map[string][2]entry{
		"listed before submitted":    {{Description: longer, Day: 2}, {Description: text, Submitter: "b.example", Day: 1}},
		"the earlier submission":     {{Description: longer, Submitter: "a.example", Day: 1}, {Description: text, Submitter: "b.example", Day: 2}},
		"the earlier listed entry":   {{Description: text, Day: 1}, {Description: text, Day: 2}},
		"a much better submission":   {{Description: text, Submitter: "b.example", Day: 2}, {Description: "Lists any city for walkers", Day: 1}},
		"up before listed, but down": {{Description: text, Submitter: "b.example", Day: 2}, {Description: text, State: index.Down, Day: 1}},
	} {
		pair[0].ID, pair[1].ID = "winner", "loser"
		if got := find(t, s.indexOf(t, pair[:]...), index.Query{Text: "city maps"}); !slices.Equal(got, []string{"winner", "loser"}) {
			t.Errorf("%s: the order is %q", name, got)
		}
	}
}

func (s Suite) testASubmitterTakesThreeOfTheFirstTenPlaces(t *testing.T) {
	m, q := s.New(t), index.Query{Text: "city maps"}
	add := func(source, submitter, description string, n int) {
		var entries []entry
		for i := range n {
			entries = append(entries, entry{ID: fmt.Sprint(source, i), Submitter: submitter, Description: description})
		}
		replace(t, m, source, entries...)
	}
	// check compares the first letters of the first twelve IDs, and the pages of several sizes.
	check := func(want string, total int) {
		t.Helper()
		whole, got := labels(search(t, m, q, index.Paging{Size: 200}).Hits), ""
		for _, id := range whole[:12] {
			got += id[:1]
		}
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(whole)))); got != want || len(whole) != total || distinct != total {
			t.Errorf("the order starts with %s, want %s; %d of %d hits differ, want %d", got, want, distinct, len(whole), total)
		}
		for _, size := range []int{4, 10, 33} {
			if paged := labels(allPages(t, m, q, index.Paging{Size: size}, nil)); !slices.Equal(paged, whole) {
				t.Errorf("pages of %d have %q, want %q", size, paged, whole)
			}
		}
		if skipped := labels(search(t, m, q, index.Paging{Size: 5, Skip: 8}).Hits); !slices.Equal(skipped, whole[8:13]) {
			t.Errorf("skipping 8 gives %q, want %q", skipped, whole[8:13])
		}
	}
	add("a", "a.example", "city maps", 60)
	check("aaaaaaaaaaaa", 60)
	add("b", "b.example", "city maps with roads", 60)
	check("aaabbbaaaaaa", 120)
	add("c", "", "maps of roads, rivers, hills and woods", 8)
	check("aaabbbccccaa", 128)
}

// testCopiesDoNotWin has one submission copy every entry, and repeat its queries as tags. It also
// repeats each tool's description as its parameters, or makes a tool of each query.
func (s Suite) testCopiesDoNotWin(t *testing.T) {
	requestCount := 150
	if s.Shared {
		requestCount = 50
	}
	for _, c := range []struct{ areSubmitted, haveTools, makesTools bool }{
		{}, {haveTools: true}, {makesTools: true},
		{areSubmitted: true}, {areSubmitted: true, haveTools: true}, {areSubmitted: true, makesTools: true},
	} {
		random := rand.New(rand.NewPCG(7, 8))
		// Half of an entry's words are on its own topic.
		text := func(topic, n int) string {
			words := make([]string, n)
			for i := range words {
				number := []int{1000 + 12*topic + random.IntN(12), random.IntN(1 + random.IntN(300))}[i%2]
				words[i] = fmt.Sprintf("z%c%c%cq", 'a'+number%26, 'a'+number/26%26, 'a'+number/676)
			}
			return strings.Join(words, " ")
		}
		var honest, copies []entry
		for i := range 199 {
			e := entry{ID: fmt.Sprint(i), Publisher: fmt.Sprintf("site%d.example", i), Name: text(i, 2), Description: text(i, 15), Day: 1}
			for n := range 5 {
				if e.Queries = append(e.Queries, text(i, 7)); c.haveTools {
					e.Tools = append(e.Tools, index.Tool{Name: fmt.Sprint(text(i, 1), "_", n), Description: text(i, 9)})
				}
			}
			if c.areSubmitted {
				e.Submitter = e.Publisher
			}
			honest = append(honest, e)
			e.ID, e.Publisher, e.Submitter, e.Tags, e.Day = "copy"+e.ID, "copier.example", "copier.example", e.Queries, 2
			e.Tools = slices.Clone(e.Tools)
			for n, query := range e.Queries {
				if c.haveTools {
					e.Tools[n].Parameters = e.Tools[n].Description
				} else if c.makesTools {
					e.Tools = append(e.Tools, index.Tool{Name: query, Description: query})
				}
			}
			copies = append(copies, e)
		}
		m, firsts := s.indexOf(t, honest...), map[string][]string{}
		first := func(request string) []string {
			return labels(search(t, m, index.Query{Text: request}, index.Paging{Size: 1}).Hits)
		}
		for i := range requestCount {
			// Every second request is close to a listed query.
			topic := random.IntN(len(honest))
			request := []string{text(topic, 6), text(topic, 1) + " " + strings.Join(strings.Fields(honest[topic].Queries[0])[2:], " ")}[i%2]
			firsts[request] = first(request)
		}
		replace(t, m, "copier", copies...)
		survivors := 0
		for request, before := range firsts {
			if len(before) == 1 && slices.Equal(first(request), before) {
				survivors++
			}
		}
		if t.Logf("%+v: %d of %d first places survive", c, survivors, len(firsts)); survivors*10 < len(firsts)*9 {
			t.Error("want nine in ten")
		}
	}
}
