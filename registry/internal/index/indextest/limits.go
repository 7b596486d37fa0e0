package indextest

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always has a JSON form
	return string(quoted)
}

func facetOf(t *testing.T, m index.Index, q index.Query, path string, limit int) index.Counts {
	t.Helper()
	counts, err := m.Facets(t.Context(), q, []index.Facet{{Key: index.Key{Path: path}, Limit: limit, MinCount: 1}})
	if err != nil {
		t.Fatal(err)
	}
	return counts[0]
}

func (s Suite) testAnyTextIsOnlyData(t *testing.T) {
	texts := []string{"*", ".*", "?", `\`, `"`, "a\x00b", "a|b", "[a-z", "@", "~1", "<1-9>", "_id", "_source", "stored", "role", "x..y", "{{mustache}}", "a OR b", "line\nbreak", "😀"}
	var entries []entry
	for i, text := range texts {
		entries = append(entries, entry{ID: fmt.Sprint(i), Name: "(" + text + ")", Description: "common", More: fmt.Sprintf(`%s:%s`, quote(text), quote(text))})
	}
	m := s.indexOf(t, entries...)
	for i, text := range texts {
		want := []string{fmt.Sprint(i)}
		for _, q := range []index.Query{filtered(filter(text, texts...)), {Names: []string{"(" + text + ")"}}, {Text: "common " + text, Filters: []index.Filter{filter(text, text)}}} {
			if got := find(t, m, q); !slices.Equal(got, want) {
				t.Errorf("%+v finds %q, want %q", q, got, want)
			}
		}
		if got := facetOf(t, m, index.Query{}, text, 20); !slices.Equal(got.Buckets, []index.Bucket{{Value: text, Count: 1}}) || got.OtherCount != 0 {
			t.Errorf("the facet %q is %+v", text, got)
		}
	}
}

// testTheLargestQuery goes to the limits of the API.
func (s Suite) testTheLargestQuery(t *testing.T) {
	var text []rune
	for i := range 2000 {
		text = append(text, rune(0x4e00+i))
	}
	longName := strings.Repeat("a", 2000)
	m := s.indexOf(t,
		entry{ID: "all", Version: "1", Name: longName, Description: string(text), Tags: []string{"t7"}},
		entry{ID: "all", Version: "2"},
		entry{ID: "first", Name: "n7", Description: string(text[:2]), Tags: []string{"t7"}},
		entry{ID: "last", Name: "n8", Description: string(text[1998:]), Tags: []string{"t7"}},
		entry{ID: "none", Name: "n9", Description: "other", Tags: []string{"t7"}},
	)
	var tags, names []string
	for i := range 10_000 {
		tags, names = append(tags, fmt.Sprint("t", i)), append(names, fmt.Sprint("n", i))
	}
	q := index.Query{Text: string(text), Filters: append(slices.Repeat([]index.Filter{filter("tags", tags[:16]...)}, 31), filter("tags", tags...))}
	for _, q.Names = range [][]string{nil, append(names, longName[1:])} {
		got := labels(allPages(t, m, q, index.Paging{Size: 1}, nil))
		if slices.Sort(got); !slices.Equal(got, []string{"all 1", "first", "last"}) {
			t.Errorf("with %d names, it finds %q", len(q.Names), got)
		}
	}
}

func (s Suite) testAHugeValue(t *testing.T) {
	huge := strings.Repeat("é", 50_000)
	m := s.indexOf(t,
		entry{ID: huge + "a", Name: huge, Tags: []string{huge + "a"}, More: quote(huge) + `:1`},
		entry{ID: huge + "b", Name: huge, Tags: []string{huge + "b"}},
	)
	if got := find(t, m, filtered(filter("tags", huge+"b"))); !slices.Equal(got, []string{huge + "b"}) {
		t.Errorf("the filter finds %d entries, or the wrong one", len(got))
	}
	if got := allPages(t, m, index.Query{}, index.Paging{Size: 1, Order: index.ByName}, nil); len(got) != 2 {
		t.Errorf("the pages have %d entries", len(got))
	}
	if got := facetOf(t, m, index.Query{}, "tags", 20); len(got.Buckets) != 2 {
		t.Errorf("the facet has %d values", len(got.Buckets))
	}
}

// testAnyCursorIsTaken uses cursors that a client has made up, or has from another kind of index.
func (s Suite) testAnyCursorIsTaken(t *testing.T) {
	m := s.indexOf(t, tools...)
	for _, cursor := range []index.Cursor{{}, {Number: math.MaxFloat64, Text: "!"}, {Number: -math.MaxFloat64, Text: "AAAAAA", Identifier: "\x00"}, {Number: -0.5, Text: "_____w"}} {
		for _, order := range []index.Order{index.ByRelevance, index.ByName, index.ByUpdatedAt} {
			if hits := search(t, m, index.Query{Text: "city"}, index.Paging{Size: 5, Order: order, After: &cursor}).Hits; len(hits) > 2 {
				t.Errorf("%+v finds %q", cursor, labels(hits))
			}
		}
	}
}

func (s Suite) testMoreThanTenThousand(t *testing.T) {
	const n = 10_100
	var entries []entry
	for i := range n {
		entries = append(entries, entry{ID: fmt.Sprint(i), Description: "maps" + strings.Repeat(" road", i%3), Tags: []string{fmt.Sprint("t", i%100)}})
	}
	m := s.indexOf(t, entries...)
	for _, q := range []index.Query{{}, {Text: "maps"}} {
		found := labels(allPages(t, m, q, index.Paging{Size: 1000}, nil))
		total := search(t, m, q, index.Paging{Size: 1, Count: true}).Total
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(found)))); len(found) != n || distinct != n || total != n {
			t.Errorf("%q: the pages have %d entries, of which %d differ, and the total is %d", q.Text, len(found), distinct, total)
		}
		if got := facetOf(t, m, q, "tags", 1); got.OtherCount != n-n/100 {
			t.Errorf("%q: the facet is %+v", q.Text, got)
		}
	}
}

func (s Suite) testSourcesWriteOneIdentifierAtOnce(t *testing.T) {
	const sources = 6
	m := s.New(t)
	var work sync.WaitGroup
	for i := range sources {
		work.Go(func() {
			replace(t, m, fmt.Sprint(i), entry{ID: "a", Version: fmt.Sprint(i, ".1"), Authority: i}, entry{ID: "a", Version: fmt.Sprint(i, ".0"), Authority: i, Tags: []string{"old"}})
		})
	}
	work.Wait()
	// Each source takes over from the one before, which shows that none of the writes was lost.
	for i := sources - 1; i >= 0; i-- {
		got := append(find(t, m, index.Query{}), find(t, m, filtered(filter("tags", "old")))...)
		if want := []string{fmt.Sprint("a ", i, ".1"), fmt.Sprint("a ", i, ".0")}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		replace(t, m, fmt.Sprint(i))
	}
}

// series returns a text for each number below n.
func series(n int, format string) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

func (s Suite) testARichEntryIsIndexedWhole(t *testing.T) {
	var chinese strings.Builder
	for i := range 150 {
		chinese.WriteString(character(i))
	}
	rich := entry{ID: "rich", Name: "Rich", Description: strings.Join(series(200, "the word%d"), " ") + chinese.String(), Tags: series(20, "tag%d"), Capabilities: series(100, "tool%d")}
	metadata := `"metadata":{` + strings.Join(series(30, `"key%d":true`), ",") + "}"
	card := `"data":{"tools":[` + strings.Join(series(2000, `{"name":"tool%d","description":"Does a thing."}`), ",") + "]},"
	for _, rich.More = range []string{metadata, card + metadata} {
		m := s.indexOf(t, rich)
		queries := []index.Query{
			{Text: "word199"}, {Text: character(148) + character(149)}, {Text: "tool99"},
			filtered(filter("tags", "tag19")), filtered(filter("capabilities", "tool99")), filtered(filter("metadata.key29", "true")),
		}
		if rich.More != metadata {
			queries = append(queries, filtered(filter("data.tools.name", "tool1999")))
		}
		for _, q := range queries {
			if len(find(t, m, q)) != 1 {
				t.Errorf("%+v does not find the entry", q)
			}
		}
		if index.NewExtract(string(rich.encode().JSON)).IsCut {
			t.Error("the entry counts as cut")
		}
	}
}

func (s Suite) testOnlyTheStartOfACostlyEntryIsIndexed(t *testing.T) {
	costly := entry{
		ID: "costly", Name: "Costly", Type: "text/plain", Description: strings.Join(series(20_000, "w%d"), " "), Queries: []string{"book a seat"},
		More: strings.Join(series(20_000, `"m%d":1`), ","),
	}
	// A card with more values than any index takes must not crowd out the members after it.
	card := entry{ID: "card", More: `"data":{"a":[` + strings.Join(series(6000, "%d"), ",") + `]},"after":1`}
	m := s.indexOf(t, costly, card)
	for _, c := range []struct {
		query index.Query
		want  int
	}{
		{index.Query{Text: "costly"}, 1},
		{index.Query{Text: "seat"}, 1},
		{index.Query{Text: "w0"}, 1},
		{index.Query{Text: "w19999"}, 0},
		{filtered(filter("type", "text/plain"), filter("publisher", "shop.example"), filter("m0", "1")), 1},
		{filtered(filter("m19999", "1")), 0},
		{filtered(filter("after", "1")), 1},
	} {
		if got := find(t, m, c.query); len(got) != c.want {
			t.Errorf("%+v finds %q", c.query, got)
		}
	}
	if hit, _, err := index.Get(t.Context(), m, costly.identifier()); err != nil || !slices.Equal(hit.JSON, costly.encode().JSON) {
		t.Errorf("the entry is not served whole: %v", err)
	}
}

// testAWordGrowsCommonAndRare crosses the sizes at which an index may change how it holds a list.
func (s Suite) testAWordGrowsCommonAndRare(t *testing.T) {
	m := s.New(t)
	for _, n := range []int{32, 33, 90, 89, 32, 1, 70, 0} {
		var entries []entry
		for i := range n {
			entries = append(entries, entry{ID: fmt.Sprint(i), Description: fmt.Sprint("maps ", i%2*n), Capabilities: []string{"draw"}})
		}
		replace(t, m, "source", entries...)
		if got := find(t, m, index.Query{Text: "maps", Filters: []index.Filter{filter("capabilities", "draw")}}); len(got) != n {
			t.Errorf("%d entries are found, want %d", len(got), n)
		}
	}
}
