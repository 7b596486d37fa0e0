package federation

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// randomCase is an own index and up to three upstreams, whose lists overlap.
type randomCase struct {
	req      Request
	fakes    []*fake
	handlers []handler
	// want is the naive merge of the whole lists, as "name source".
	want []string
}

func newRandomCase(t *testing.T, rng *rand.Rand) randomCase {
	universe := numbered("e", 1+rng.IntN(160))
	sample := func() (names []string) {
		for _, i := range rng.Perm(len(universe))[:rng.IntN(len(universe)+1)] {
			names = append(names, universe[i])
		}
		return names
	}

	// The own entries that match are equally relevant, so they come by identifier.
	var own, ownMatches []string
	ownSynonym := map[string]bool{}
	for _, name := range slices.Sorted(slices.Values(sample())) {
		if rng.IntN(5) == 0 {
			own, ownSynonym[name] = append(own, strings.Replace(entry(name), `"Ferry"`, `"Boat"`, 1)), true
		} else {
			own, ownMatches = append(own, entry(name)), append(ownMatches, name)
		}
	}
	c := randomCase{req: request(t, 10, own...)}

	// In lists, an empty name stands for an invalid result.
	lists, sources := [][]string{ownMatches}, []string{ownBase}
	for i := range rng.IntN(4) {
		names := sample()
		results := entries(names...)
		for j := range names {
			if rng.IntN(10) == 0 {
				names[j], results[j] = "", `{"identifier": 7}`
			}
		}
		h := []handler{paged(100, results), paged(40, results), always(results, ""), always(results, "same")}[rng.IntN(4)]
		if len(results) <= fullPage && rng.IntN(3) == 0 {
			h = unpaged(results)
		}
		f := newFake(fmt.Sprint("u", i), h)
		c.fakes, c.handlers = append(c.fakes, f), append(c.handlers, h)
		lists, sources = append(lists, names), append(sources, f.URL())
	}

	taken := map[string]bool{"": true}
	for rank := range universe {
		for i, list := range lists {
			if rank >= len(list) || taken[list[rank]] || i > 0 && slices.Contains(ownMatches, list[rank]) {
				continue
			}
			name, source := list[rank], sources[i]
			if taken[name] = true; ownSynonym[name] {
				source = ownBase
			}
			c.want = append(c.want, name+" "+source)
		}
	}
	return c
}

func withSources(results []Result) []string {
	names := namesOf(results)
	for i, r := range results {
		names[i] += " " + r.Source
	}
	return names
}

func randomPageSize(rng *rand.Rand) int { return 1 + rng.IntN([]int{4, 30, 100}[rng.IntN(3)]) }

func TestPagesOfAnySizeJoinUpToTheNaiveMerge(t *testing.T) {
	for seed := range uint64(100) {
		run(t, fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			c := newRandomCase(t, rng)
			got := allPages(t, &c.req, func() { c.req.PageSize = randomPageSize(rng) }, c.fakes...)
			equal(t, "results", withSources(got), c.want)
		})
	}
}

func TestUpstreamsThatFailNowAndThenLoseAndRepeatNothing(t *testing.T) {
	for seed := range uint64(60) {
		run(t, fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 2))
			c := newRandomCase(t, rng)
			page := 0
			got := allPages(t, &c.req, func() {
				c.req.PageSize = randomPageSize(rng)
				time.Sleep(maxPause)
				page++
				for i, f := range c.fakes {
					// Each answers the first page, and every third one at least.
					if f.set(c.handlers[i]); page%3 != 1 && rng.IntN(2) == 0 {
						f.set([]handler{hang, answer(503, ""), answer(200, "<html>")}[rng.IntN(3)])
					}
				}
			}, c.fakes...)
			var want []string
			for _, result := range c.want {
				want = append(want, strings.Fields(result)[0])
			}
			equal(t, "results", slices.Sorted(slices.Values(namesOf(got))), slices.Sorted(slices.Values(want)))
		})
	}
}

func TestAnUpstreamThatIsBackCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		working := paged(100, entries("u1", "u2", "u3"))
		req, u := request(t, 2, entries("o1", "o2", "o3", "o4")...), newFake("u", working)
		equal(t, "page 1", namesOf(nextPage(t, &req, u).Results), []string{"o1", "u1"})
		u.set(answer(500, ""))
		page := nextPage(t, &req, u)
		equal(t, "page 2", append(namesOf(page.Results), page.Missed...), []string{"o2", "o3", "http://u.localhost"})
		u.set(working)
		equal(t, "the rest", namesOf(allPages(t, &req, nil, u)), []string{"u2", "u3", "o4"})
	})
}

func TestAChangeOfOrderWithinAnUpstreamsPageLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req, u := request(t, 2), newFake("u", paged(100, entries("a", "b", "c", "d", "e")))
		equal(t, "page 1", namesOf(nextPage(t, &req, u).Results), []string{"a", "b"})
		u.set(paged(100, entries("d", "c", "a", "e")))
		equal(t, "the rest", namesOf(allPages(t, &req, nil, u)), []string{"d", "c", "e"})
	})
}

func TestAnEntryThatIsIndexedBetweenPagesDoesNotComeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req, u := request(t, 2, entries("a", "b")...), newFake("u", paged(100, entries("c")))
		equal(t, "page 1", namesOf(nextPage(t, &req, u).Results), []string{"a", "c"})
		req.Index = request(t, 2, entries("a", "b", "c", "d")...).Index
		equal(t, "the rest", namesOf(allPages(t, &req, nil, u)), []string{"b", "d"})
	})
}

func TestTheListOfUpstreamsMayChangeBetweenPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newFake("a", paged(2, entries("a1", "a2", "a3", "a4"))), newFake("b", paged(2, entries("b1", "b2", "b3", "b4")))
		req := request(t, 5)
		equal(t, "page 1", namesOf(nextPage(t, &req, a, b).Results), []string{"a1", "b1", "a2", "b2", "a3"})
		added := newFake("c", paged(100, entries("a1", "c2")))
		equal(t, "the rest", namesOf(allPages(t, &req, nil, added, b)), []string{"c2", "b3", "b4"})
		equal(t, "the token that the new upstream got", added.requests[0].PageToken, "")
	})
}

func TestAHarvestGoesPastWhatATokenRemembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		names := numbered("e", maxSeen+700)
		// The second has the same entries a little later, all on one page.
		near := entries(append(numbered("x", 50), names...)...)
		req := request(t, 100)
		req.Query.Text = ""
		got := allPages(t, &req, nil, newFake("a", paged(100, entries(names...))), newFake("b", always(near, "")))
		equal(t, "results", slices.Sorted(slices.Values(namesOf(got))), append(names, numbered("x", 50)...))
	})
}

func TestResultsAreFoundBehindPagesThatAreFilteredOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := request(t, 10)
		req.Query.Filters = []index.Filter{{Key: index.Key{Path: "tags"}, Values: []string{"x"}}}
		var others []string
		for _, name := range numbered("e", 1000) {
			others = append(others, entry(name, `,"tags":["y"]`))
		}
		u := newFake("u", paged(100, append(others, entry("last", `,"tags":["x"]`))))
		equal(t, "results", namesOf(allPages(t, &req, nil, u)), []string{"last"})
	})
}

func TestPagingEndsWhateverAnUpstreamDoes(t *testing.T) {
	for name, afterFirstPage := range map[string]handler{
		"stays down": answer(500, ""),
		"sends new tokens forever": func(w http.ResponseWriter, _ *http.Request, req ardapi.SearchRequest) {
			sendResults(w, nil, req.PageToken+"x")
		},
		"goes round in a circle": func(w http.ResponseWriter, _ *http.Request, req ardapi.SearchRequest) {
			sendResults(w, entries("a"), map[string]string{"": "1", "1": "2", "2": "1"}[req.PageToken])
		},
	} {
		run(t, name, func(t *testing.T) {
			req, u := request(t, 1), newFake("u", paged(100, entries("a", "b")))
			page := nextPage(t, &req, u)
			u.set(afterFirstPage)
			for range maxEmptyPages {
				page = nextPage(t, &req, u)
			}
			equal(t, "the last page", page, Page{Missed: []string{u.URL()}})
		})
	}
}

func TestAnOrdinarySearchIsOneSmallRequest(t *testing.T) {
	for name, theirs := range map[string][]string{"other entries": numbered("u", 300), "the same entries": numbered("o", 300)} {
		run(t, name, func(t *testing.T) {
			req, u := request(t, 10, entries(numbered("o", 300)...)...), newFake("u", paged(100, entries(theirs...)))
			equal(t, "results", len(nextPage(t, &req, u).Results), 10)
			equal(t, "requests", u.requests, []ardapi.SearchRequest{{Query: ardapi.Query{Text: "ferry"}, Federation: "none", PageSize: 20}})
		})
	}
}

func TestTheLargestStateLeavesRoomInARequest(t *testing.T) {
	const large = 1<<30 - 1
	s := State{
		OwnAfter: &index.Cursor{Identifier: strings.Repeat("x", 1000)}, OwnRank: large, EmptyPages: large,
		Upstreams: map[string]position{}, Seen: appendSeen(nil, make([]digest, 3*maxSeen)),
	}
	for i := range MaxUpstreams {
		s.Upstreams[newFake(fmt.Sprint("u", i), nil).key] = position{Token: strings.Repeat("x", maxTokenSize), Rank: large, Offset: large}
	}
	encoded, _ := json.Marshal(s)
	if size := base64.RawURLEncoding.EncodedLen(len(encoded)); !s.Valid() || size > 47<<10 {
		t.Errorf("the token has %d bytes, and Valid is %t", size, s.Valid())
	}
}

func TestAForgedStateIsInvalidOrHarmless(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newFake("u", paged(100, entries("a")))
		at := func(p position) State { return State{Upstreams: map[string]position{u.key: p}} }
		for _, s := range []State{
			{OwnRank: -1}, {EmptyPages: -1}, {Seen: []byte("x")}, {Seen: make([]byte, (maxSeen+1)*digestSize)},
			at(position{Offset: -1}), at(position{Rank: 1 << 30}), at(position{Token: strings.Repeat("<", 500)}),
		} {
			if s.Valid() {
				t.Errorf("%.100v is valid", s)
			}
		}
		for _, s := range []State{at(position{Offset: 1e9}), at(position{Token: "\r\n"}), {Upstreams: map[string]position{"other": {}, u.key: {Done: true}}}} {
			req := request(t, 10, entry("own"))
			req.State = s
			equal(t, "results", namesOf(allPages(t, &req, nil, u)), []string{"own"})
		}
	})
}
