package indextest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Costly is a kind of valid entry that is made to cost an index as much as it can.
type Costly struct {
	Name string
	// The entry ends in a member that has many items between start and end.
	start, end string
	item       func(n int) string
	// sharedBy is how many entries have the same items, and isVersion gives all the same identifier.
	sharedBy  int
	isVersion bool
}

func word(n int) string { return strconv.FormatInt(int64(n), 36) }

func character(n int) string {
	const first, count = 0x4e00, 20_000
	return string(rune(first + n%count*(1+n/count)%count))
}

func spaced(n int) string { return word(n) + " " }

func listed(n int) string { return `"` + word(n) + `",` }

// CostlyKinds has one kind for each part of an entry that an index spends memory or time on.
var CostlyKinds = []Costly{
	{Name: "members", start: `"x":{`, end: `"z":1}`, item: func(n int) string { return `"` + word(n) + `":1,` }},
	{Name: "values", start: `"x":[`, end: `""]`, item: listed},
	{Name: "tags", start: `"tags":[`, end: `""]`, item: listed},
	{Name: "long tags", start: `"tags":[`, end: `""]`, item: func(n int) string { return `"` + strings.Repeat("-", 250) + listed(n)[1:] }},
	{Name: "words", start: `"description":"`, end: `"`, item: spaced},
	{Name: "words in 33 entries", start: `"description":"`, end: `"`, item: spaced, sharedBy: 33},
	{Name: "escaped name", start: `"displayName":"\n`, end: `"`, item: spaced},
	{Name: "bigrams", start: `"description":"`, end: `"`, item: character},
	{Name: "versions", start: `"version":"`, end: `"`, item: func(n int) string { return strconv.Itoa(n) + "." }, isVersion: true},
}

// Entries returns count entries of about size bytes each. Those of another round share no items with them.
func (c Costly) Entries(round, count, size int) (entries []index.Entry) {
	for i := range count {
		id := i
		if c.isVersion {
			id = 0
		}
		json := fmt.Appendf(nil, `{"identifier":"urn:air:shop.example:%d","type":"text/plain","url":"https://shop.example/",%s`, id, c.start)
		for n := (round*count + i/max(c.sharedBy, 1)) * size / 3; len(json) < size; n++ {
			json = append(json, c.item(n)...)
		}
		entries = append(entries, index.Entry{JSON: append(json, c.end+"}"...)})
	}
	return entries
}
