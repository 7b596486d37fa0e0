package memory

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/index/indextest"
)

func TestSuite(t *testing.T) {
	indextest.Suite{New: func(*testing.T) index.Index { return new(Index) }}.Run(t)
}

func TestRemovedSourcesLeaveNothing(t *testing.T) {
	m := new(Index)
	for _, size := range []int{5, 20, 3, 40, 0} {
		for source := range 3 {
			var entries []index.Entry
			for i := range size {
				const format = `{"identifier":"urn:air:shop.example:%d","version":"%d","description":"maps w%d","tags":["t%d"]}`
				entries = append(entries, index.Entry{JSON: fmt.Appendf(nil, format, i/2, i, i+size, source), Authority: source})
			}
			if err := m.Replace(t.Context(), fmt.Sprint(source), entries); err != nil {
				t.Fatal(err)
			}
		}
	}
	if left := cmp.Or(m.Len(), len(m.terms.common), len(slices.Concat(m.terms.rare...)), len(m.values["tags"]), len(m.values[index.PublisherKey]), len(m.sources), m.count, int(m.totalLength)); left != 0 {
		t.Errorf("an index without sources still holds something: %+v", m)
	}
}
