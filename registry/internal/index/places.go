package index

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
)

// Anybody can submit a copy of an entry, which then matches as well as the original. So the first
// places of a search do not go by relevance alone.
const (
	firstPlaces = 10
	// placesPerSubmitter is how many of them one submitter takes while other entries match.
	placesPerSubmitter = 3
	// A listed entry goes before a submission if it has this share of its relevance.
	listedShare = 0.8
	// A submission goes before another submitter's later one if it has this share of its relevance.
	earlierShare = 0.9
	// contenders is how many entries are fetched to compete for the first places.
	contenders = 40
)

// Ranked is an entry that matches a text. Item is whatever an index needs to make its Hit.
type Ranked[T any] struct {
	Cursor
	Submitter string
	Item      T
}

// RankAt returns a doc's place in the order of CompareRanks.
func (d *Doc) RankAt(relevance float32) Cursor {
	return Cursor{Down: d.State == Down, Number: -float64(relevance), Submitted: d.Submitter != "", FirstSeen: d.FirstSeen, Identifier: d.Identifier}
}

// CompareRanks orders the entries that match a text, before Arrange chooses the first places.
func CompareRanks(a, b Cursor) int {
	// Ties are rare, and reading the identifiers is slow.
	if order := cmp.Or(falseFirst(a.Down, b.Down), cmp.Compare(a.Number, b.Number)); order != 0 {
		return order
	}
	return cmp.Or(falseFirst(a.Submitted, b.Submitted), cmp.Compare(a.FirstSeen, b.FirstSeen), strings.Compare(a.Identifier, b.Identifier))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// Fetch returns the first n entries in the order of CompareRanks that come after a cursor, which may
// be nil. It leaves out the entries of the submitters in without.
type Fetch[T any] func(after *Cursor, n int, without []string) ([]Ranked[T], error)

// Arrange returns the entries that a page skips, those that it has, and one more if there is one.
// Each has the Cursor that continues after it.
func Arrange[T any](paging Paging, fetch Fetch[T]) ([]Ranked[T], error) {
	want := paging.Skip + paging.Size + 1
	var placed placedSet
	var after *Cursor
	if paging.After != nil {
		placed = placedSet(paging.After.Placed[:min(len(paging.After.Placed), firstPlaces*markLength)])
		if paging.After.Identifier != "" {
			after = paging.After
		}
	}
	rest, err := fetch(after, max(want+firstPlaces, contenders), nil)
	if err != nil {
		return nil, err
	}
	var arranged []Ranked[T]
	if after == nil {
		pool, err := widen(rest, fetch)
		if err != nil {
			return nil, err
		}
		arranged, placed = fillFirstPlaces(pool, placed)
	}
	for _, r := range rest {
		if len(arranged) < want && !placed.has(r.Identifier) {
			r.Placed = string(placed)
			arranged = append(arranged, r)
		}
	}
	return arranged[:min(len(arranged), want)], nil
}

// widen returns the contenders. If a few submitters crowd them, it adds the best of the other entries.
func widen[T any](best []Ranked[T], fetch Fetch[T]) (pool []Ranked[T], err error) {
	const maxFetches = 4
	best = best[:min(len(best), contenders)]
	pool = slices.Clone(best)
	var crowding []string
	for range maxFetches {
		counts, before := map[string]int{}, len(crowding)
		for _, r := range best {
			if counts[r.Submitter]++; r.Submitter != "" && counts[r.Submitter] == placesPerSubmitter+1 {
				crowding = append(crowding, r.Submitter)
			}
		}
		if len(best) < contenders || len(crowding) == before {
			break
		}
		if best, err = fetch(nil, contenders, crowding); err != nil {
			return nil, err
		}
		pool = append(pool, best...)
	}
	slices.SortFunc(pool, func(a, b Ranked[T]) int { return CompareRanks(a.Cursor, b.Cursor) })
	return slices.CompactFunc(pool, func(a, b Ranked[T]) bool { return a.Identifier == b.Identifier }), nil
}

// fillFirstPlaces gives out those of the first places that earlier pages have left.
func fillFirstPlaces[T any](pool []Ranked[T], placed placedSet) (first []Ranked[T], _ placedSet) {
	taken := map[string]int{}
	pool = slices.DeleteFunc(pool, func(r Ranked[T]) bool {
		isPlaced := placed.has(r.Identifier)
		if isPlaced {
			taken[r.Submitter]++
		}
		return isPlaced
	})
	for len(pool) > 0 && len(placed) < firstPlaces*markLength {
		at := nextPlace(pool, taken)
		r := pool[at]
		pool = slices.Delete(pool, at, at+1)
		taken[r.Submitter]++
		placed += mark(r.Identifier)
		r.Cursor = Cursor{Text: r.Text, Placed: string(placed)}
		first = append(first, r)
	}
	return first, placed
}

// nextPlace returns the position in pool of the entry that gets the next place. taken counts each submitter's places.
func nextPlace[T any](pool []Ranked[T], taken map[string]int) int {
	mayTake := func(r Ranked[T]) bool {
		return r.Down == pool[0].Down && (r.Submitter == "" || taken[r.Submitter] < placesPerSubmitter)
	}
	winner := slices.IndexFunc(pool, mayTake)
	if winner < 0 {
		return 0
	}
	best := pool[winner]
	for i, r := range pool {
		switch share := r.Number / best.Number; {
		case !mayTake(r):
		case r.Submitter == "" && share >= listedShare:
			return i
		case share >= earlierShare && r.Submitter != pool[winner].Submitter && r.FirstSeen < pool[winner].FirstSeen:
			winner = i
		}
	}
	return winner
}

// placedSet holds the mark of each entry that has had one of the first places.
type placedSet string

const markLength = 8

func mark(identifier string) placedSet {
	sum := sha256.Sum256([]byte(identifier))
	return placedSet(base64.RawURLEncoding.EncodeToString(sum[:markLength*3/4]))
}

func (s placedSet) has(identifier string) bool {
	for m := mark(identifier); len(s) >= markLength; s = s[markLength:] {
		if s[:markLength] == m {
			return true
		}
	}
	return false
}
