package federation

import (
	"math"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// candidate is a result that may go on the page.
type candidate struct {
	Result
	identifier string
	// rank is the result's place in its registry's whole list, counted from 0.
	rank int
	// at is where the upstream's list continues if this is its first unused result.
	at position
	// indexed is set for an upstream's result whose identifier is in our own index too.
	indexed bool
}

// merged is a page of results, and how much of each list has gone into it.
type merged struct {
	results []Result
	// used counts the candidates taken from each list: first our own, and then one for each
	// batch.
	used []int
	// fromUpstreams holds the identifiers of the results that upstreams have found.
	fromUpstreams []digest
}

// merge fills a page with the candidates of the lowest ranks, and takes each identifier
// once. Scores play no part, because each registry has its own scale. At equal rank our
// own index comes first, and then the upstreams in the order of the configuration. Our own
// entries that are down come after all others.
func (s *search) merge(own index.Page, batches []batch) merged {
	lists := make([][]candidate, 1, 1+len(batches))
	for i, hit := range own.Hits {
		c := candidate{Result: OwnResult(&hit, s.Base), identifier: identifierOf(hit.JSON), rank: s.State.OwnRank + i}
		if c.isDown() {
			c.rank = math.MaxInt
		}
		lists[0] = append(lists[0], c)
	}
	for _, b := range batches {
		lists = append(lists, b.candidates)
	}

	m := merged{used: make([]int, len(lists))}
	taken := map[string]bool{}
	isRepeat := func(c candidate) bool { return taken[c.identifier] || s.seen[digestOf(c.identifier)] }
	for {
		best := -1
		for i, list := range lists {
			for m.used[i] < len(list) && isRepeat(list[m.used[i]]) {
				m.used[i]++
			}
			if m.used[i] < len(list) && (best < 0 || list[m.used[i]].rank < lists[best][m.used[best]].rank) {
				best = i
			}
		}
		if best < 0 || len(m.results) == s.PageSize {
			return m
		}
		c := lists[best][m.used[best]]
		taken[c.identifier] = true
		m.results = append(m.results, c.Result)
		if best > 0 {
			m.fromUpstreams = append(m.fromUpstreams, digestOf(c.identifier))
		}
	}
}
