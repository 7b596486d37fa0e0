package index

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestLatestVersionThatPasses(t *testing.T) {
	m := indexOf(t,
		entry{ID: "a", Version: "1.9", Name: "Maps", Tags: []string{"stable"}, More: `"region":"eu"`},
		entry{ID: "a", Version: "2.0-rc1", Name: "Maps"},
		entry{ID: "a", Version: "1.10", Name: "Maps", Tags: []string{"stable"}},
	)
	for want, q := range map[string]Query{"a 2.0-rc1": {}, "a 1.10": filtered(filter("tags", "stable")), "a 1.9": filtered(filter("region", "eu"))} {
		for _, q.Text = range []string{"", "maps"} {
			if got := find(t, m, q); !slices.Equal(got, []string{want}) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
	if m.Len() != 1 {
		t.Errorf("Len is %d, want 1", m.Len())
	}
}

func TestThePublishersOwnCopyWins(t *testing.T) {
	own, mirrored := entry{ID: "a", Version: "1", Authority: 2}, entry{ID: "a", Version: "9", Name: "Mirrored", Tags: []string{"mirrored"}}
	m := new(Memory)
	expect := func(want string) {
		t.Helper()
		hit, found, err := Get(t.Context(), m, own.identifier())
		if got := labels([]Hit{hit})[0]; got != want || found != (want != "") || err != nil {
			t.Errorf("got %q, %t, %v; want %q", got, found, err, want)
		}
	}
	replace(t, m, "a mirror", mirrored)
	expect("a 9")
	replace(t, m, "the publisher", own)
	replace(t, m, "another mirror", mirrored)
	expect("a 1")
	for _, q := range []Query{{Text: "mirrored"}, filtered(filter("tags", "mirrored"))} {
		if got := find(t, m, q); got != nil {
			t.Errorf("%+v finds the mirror's %q", q, got)
		}
	}
	replace(t, m, "the publisher")
	expect("a 9")
	replace(t, m, "a mirror")
	replace(t, m, "another mirror")
	expect("")
}

func TestOrders(t *testing.T) {
	var entries []Entry
	for i, e := range []entry{{ID: "c", Name: "Émile"}, {ID: "a", Name: "Zoo", More: `"updatedAt":"2030-01-01T00:00:00Z"`}, {ID: "b", Name: "apple"}} {
		entries = append(entries, Entry{JSON: e.encode().JSON, FirstSeen: time.Date(2026, 1, 1+i, 0, 0, 0, 0, time.UTC)})
	}
	m := new(Memory)
	if err := m.Replace(t.Context(), "source", entries); err != nil {
		t.Fatal(err)
	}
	for order, rising := range map[Order]string{ByRelevance: "a b c", ByIdentifier: "a b c", ByName: "b c a", ByFirstSeen: "c a b", ByUpdatedAt: "c b a"} {
		want := strings.Fields(rising)
		for _, descending := range []bool{false, true} {
			if got := labels(allPages(t, m, Query{}, Paging{Size: 1, Order: order, Descending: descending}, nil)); !slices.Equal(got, want) {
				t.Errorf("order %d, descending %t: got %q, want %q", order, descending, got, want)
			}
			slices.Reverse(want)
		}
	}
}

func TestAPageOfNoEntriesStillCounts(t *testing.T) {
	if page := search(t, indexOf(t, tools...), Query{}, Paging{Count: true}); page.Total != len(tools) || page.Hits != nil {
		t.Errorf("got %+v", page)
	}
}

func TestPagesHoldWhileOtherSourcesChange(t *testing.T) {
	var entries []entry
	for i := range 40 {
		entries = append(entries, entry{ID: fmt.Sprint(i), Description: "maps" + strings.Repeat(" road", i%7)})
	}
	m := indexOf(t, entries...)
	want, added := find(t, m, Query{Text: "maps"}), 0
	got := labels(allPages(t, m, Query{Text: "maps"}, Paging{Size: 3}, func() {
		added++
		replace(t, m, fmt.Sprint(added), entry{ID: fmt.Sprint("new", added), Description: strings.Repeat("other ", added%2*50)})
	}))
	if len(want) != len(entries) || !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
