package indextest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func (s Suite) testAPageEndsAtMaxBytes(t *testing.T) {
	const size = 900_000
	var entries []entry
	for i := range 8 {
		entries = append(entries, entry{ID: fmt.Sprint(i), Name: "maps", More: `"data":` + quote(strings.Repeat("a", size))})
	}
	m := s.indexOf(t, entries...)
	for _, q := range []index.Query{{}, {Text: "maps"}} {
		for maxBytes, want := range map[int]int{1: 1, size * 5 / 2: 2} {
			paging := index.Paging{Size: 100, MaxBytes: maxBytes}
			if got := len(search(t, m, q, paging).Hits); got != want {
				t.Errorf("%q: a page of %d bytes has %d hits, want %d", q.Text, maxBytes, got, want)
			}
			if got := strings.Join(labels(allPages(t, m, q, paging, nil)), ""); got != "01234567" {
				t.Errorf("%q: the pages of %d bytes have %s", q.Text, maxBytes, got)
			}
		}
	}
}

func (s Suite) testSkip(t *testing.T) {
	m := s.indexOf(t, entry{ID: "a"}, entry{ID: "b"}, entry{ID: "c"}, entry{ID: "d"})
	for skip, want := range map[int][]string{1: {"b", "c"}, 3: {"d"}, 9: nil} {
		page := search(t, m, index.Query{}, index.Paging{Size: 2, Skip: skip, Count: true})
		if got := labels(page.Hits); !slices.Equal(got, want) || page.Total != 4 || (page.Next != nil) != (skip == 1) {
			t.Errorf("skipping %d gives %q of %d, and the cursor %v", skip, got, page.Total, page.Next)
		}
	}
}
