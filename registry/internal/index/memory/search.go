package memory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// sortedDoc is a doc and its place in an order.
type sortedDoc struct {
	id docID
	index.Cursor
}

func compareCursors(a, b index.Cursor) int {
	return cmp.Or(cmp.Compare(a.Number, b.Number), strings.Compare(a.Text, b.Text), strings.Compare(a.Identifier, b.Identifier))
}

// Search implements index.Index.
func (m *Index) Search(ctx context.Context, q index.Query, paging index.Paging) (index.Page, error) {
	return m.SearchByMeaning(ctx, q, nil, paging)
}

// SearchByMeaning is Search with the embedding of the query's text, which may be nil.
func (m *Index) SearchByMeaning(ctx context.Context, q index.Query, meaning *Meaning, paging index.Paging) (page index.Page, err error) {
	err = inTurns(ctx, isCostly(q), func(t *turn) error {
		mt := m.match(t, q, meaning)
		defer mt.close()
		paging.After = mt.wholeCursor(paging.After)
		if needsScan(q) {
			mt.detach(paging.After)
		}
		page, err = mt.page(paging)
		return err
	})
	return page, err
}

func (mt *matcher) page(paging index.Paging) (index.Page, error) {
	byRelevance := mt.ranked && paging.Order == index.ByRelevance
	compare := compareCursors
	if paging.Descending && !byRelevance {
		compare = func(a, b index.Cursor) int { return compareCursors(b, a) }
	}
	after := paging.After
	if after != nil && byRelevance {
		after = new(mt.followCursor(*after))
	}

	var page index.Page
	// top holds the best so far, in order, and one more to show that a page follows.
	size := paging.Skip + paging.Size
	top := make([]sortedDoc, 0, size+2)
	err := mt.each(func(id docID) {
		full := len(top) > size
		if paging.Count {
			if !mt.matches(id) {
				return
			}
			page.Total++
		}
		// The cheap checks come first, and the filters last.
		if full && byRelevance && -float64(mt.relevance[id]) > top[size].Number {
			return
		}
		if mt.visibility[id] == hidden {
			return
		}
		cursor := mt.cursorAt(id, paging.Order)
		switch {
		case full && compare(cursor, top[size].Cursor) > 0: // It is on a later page.
			return
		case after != nil && compare(cursor, *after) <= 0: // It was on an earlier page.
			return
		case !paging.Count && !mt.matches(id):
			return
		}
		at, _ := slices.BinarySearchFunc(top, cursor, func(p sortedDoc, c index.Cursor) int { return compare(p.Cursor, c) })
		top = slices.Insert(top, at, sortedDoc{id, cursor})
		top = top[:min(len(top), size+1)]
		if len(top) > size && byRelevance && !paging.Count {
			mt.minRelevance = mt.relevance[top[size].id]
		}
	})
	if err != nil {
		return index.Page{}, err
	}
	top = top[min(paging.Skip, len(top)):]
	if n := paging.Fit(len(top), func(i int) int { return len(mt.docs[top[i].id].JSON) }); n < len(top) {
		top = top[:n]
		if len(top) > 0 {
			page.Next = &top[len(top)-1].Cursor
			page.Next.Identifier = shortIdentifier(page.Next.Identifier)
		}
	}
	for _, p := range top {
		d := mt.docs[p.id]
		page.Hits = append(page.Hits, index.Hit{JSON: []byte(d.JSON), FirstSeen: time.UnixMilli(d.FirstSeen).UTC(), Score: index.Score(mt.relevance[p.id])})
	}
	return page, nil
}

// cursorAt returns a doc's place in an order. Relevance is negated, so that the best doc sorts first.
func (mt *matcher) cursorAt(id docID, order index.Order) index.Cursor {
	d := mt.docs[id]
	c := index.Cursor{Identifier: d.Identifier}
	switch order {
	case index.ByRelevance:
		c.Number = -float64(mt.relevance[id])
	case index.ByName:
		c.Text = d.SortName()
	case index.ByFirstSeen:
		c.Number = float64(d.FirstSeen)
	case index.ByUpdatedAt:
		c.Number = float64(d.UpdatedAt)
	}
	return c
}

// maxCursorIdentifier keeps a page's token short enough to be sent back.
const maxCursorIdentifier = 1024

// shortIdentifier replaces the end of a huge identifier with a hash of all of it.
func shortIdentifier(identifier string) string {
	if len(identifier) <= maxCursorIdentifier {
		return identifier
	}
	// The NUL makes it sort before the identifier, so nothing is skipped if that entry has gone.
	return fmt.Sprintf("%s\x00%.8x", strings.ToValidUTF8(identifier[:maxCursorIdentifier], ""), sha256.Sum256([]byte(identifier)))
}

// wholeCursor undoes shortIdentifier, if the entry is still there.
func (mt *matcher) wholeCursor(c *index.Cursor) *index.Cursor {
	if c == nil || len(c.Identifier) <= maxCursorIdentifier {
		return c
	}
	start, whole := c.Identifier[:maxCursorIdentifier-utf8.UTFMax], *c
	for identifier := range mt.copies {
		if strings.HasPrefix(identifier, start) && shortIdentifier(identifier) == c.Identifier {
			whole.Identifier = identifier
		}
	}
	return &whole
}

// followCursor moves a cursor to where its entry is now. Every change to the index shifts
// all relevances a little, so the cursor's old relevance would make the next page repeat or
// skip entries.
func (mt *matcher) followCursor(c index.Cursor) index.Cursor {
	if id := mt.latestThatPasses(c.Identifier); id != noDoc && mt.relevance[id] > 0 {
		return mt.cursorAt(id, index.ByRelevance)
	}
	return c
}
