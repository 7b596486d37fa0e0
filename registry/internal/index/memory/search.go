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
type sortedDoc = index.Ranked[docID]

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

func (mt *matcher) page(paging index.Paging) (page index.Page, err error) {
	if paging.Count {
		err = mt.eachToCount(func(id docID) {
			if mt.matches(id) {
				page.Total++
			}
		})
		if err != nil {
			return index.Page{}, err
		}
	}
	// top has one more than the page if another page follows.
	var top []sortedDoc
	if mt.ranked && paging.Order == index.ByRelevance {
		paging.After = mt.followCursor(paging.After)
		top, err = index.Arrange(paging, func(after *index.Cursor, n int, without []string) ([]sortedDoc, error) {
			return mt.first(index.Paging{Size: n, After: after}, without)
		})
	} else {
		top, err = mt.first(index.Paging{Size: paging.Skip + paging.Size + 1, After: paging.After, Order: paging.Order, Descending: paging.Descending}, nil)
	}
	if err != nil {
		return index.Page{}, err
	}
	top = top[min(paging.Skip, len(top)):]
	if n := paging.Fit(len(top), func(i int) int { return len(mt.docs[top[i].Item].JSON) }); n < len(top) {
		top = top[:n]
		if len(top) > 0 {
			page.Next = &top[len(top)-1].Cursor
			page.Next.Identifier = shortIdentifier(page.Next.Identifier)
		}
	}
	for _, p := range top {
		d, relevance := mt.docs[p.Item], mt.relevance[p.Item]
		page.Hits = append(page.Hits, index.Hit{
			JSON: []byte(d.JSON), FirstSeen: time.UnixMilli(d.FirstSeen).UTC(), Score: index.Score(relevance), Relevance: relevance,
			Source: d.Source, Endpoint: d.Endpoint, State: d.State, Tools: mt.bestTools(p.Item, paging.Tools), ToolCount: d.toolCount(),
		})
	}
	return page, nil
}

// first returns the first paging.Size docs that match and follow paging.After, less those of the submitters in without.
func (mt *matcher) first(paging index.Paging, without []string) ([]sortedDoc, error) {
	byRelevance, size, compare := mt.ranked && paging.Order == index.ByRelevance, paging.Size, compareCursors
	if byRelevance {
		compare = index.CompareRanks
	} else if paging.Descending {
		compare = func(a, b index.Cursor) int { return compareCursors(b, a) }
	}
	// top holds the best so far. It is sorted and cut to size whenever it has twice as many.
	top := make([]sortedDoc, 0, min(2*size, 256))
	var last *index.Cursor
	cut := func() {
		slices.SortFunc(top, func(a, b sortedDoc) int { return compare(a.Cursor, b.Cursor) })
		top = top[:min(len(top), size)]
	}
	mt.minRelevance = 0
	err := mt.each(func(id docID) {
		// The cheap checks come first, and the filters last.
		if mt.visibility[id] == hidden || slices.Contains(without, mt.docs[id].Submitter) {
			return
		}
		cursor := mt.cursorAt(id, paging.Order)
		switch {
		case last != nil && compare(cursor, *last) > 0: // It is on a later page.
			return
		case paging.After != nil && compare(cursor, *paging.After) <= 0: // It was on an earlier page.
			return
		case !mt.matches(id):
			return
		}
		if top = append(top, sortedDoc{Cursor: cursor, Submitter: mt.docs[id].Submitter, Item: id}); len(top) == 2*size {
			cut()
			if last = new(top[size-1].Cursor); byRelevance && !last.Down {
				mt.minRelevance = mt.relevance[top[size-1].Item]
			}
		}
	})
	cut()
	return top, err
}

// cursorAt returns a doc's place in an order.
func (mt *matcher) cursorAt(id docID, order index.Order) index.Cursor {
	d := mt.docs[id]
	c := index.Cursor{Identifier: d.Identifier}
	switch order {
	case index.ByRelevance:
		if mt.ranked {
			return d.RankAt(mt.relevance[id])
		}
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

// followCursor gives a cursor the relevance that its entry has now. Every change to the index shifts
// all relevances a little, so the cursor's old relevance would make the next page repeat or
// skip entries.
func (mt *matcher) followCursor(c *index.Cursor) *index.Cursor {
	if c == nil {
		return nil
	}
	moved := *c
	if id := mt.latestThatPasses(c.Identifier); id != noDoc {
		if mt.fuseDoc(id); mt.relevance[id] > 0 {
			moved.Number = -float64(mt.relevance[id])
		}
	}
	return &moved
}
