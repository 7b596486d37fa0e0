package opensearch

import (
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// sortOrder converts between an index.Cursor and OpenSearch's sort values.
type sortOrder struct {
	// field is sorted by before the identifier. It may be empty.
	field      string
	descending bool
}

// orderOf returns the order of a page that does not go by relevance.
func orderOf(paging index.Paging) sortOrder {
	fields := map[index.Order]string{index.ByName: sortNameField, index.ByFirstSeen: firstSeenField, index.ByUpdatedAt: updatedAtField}
	return sortOrder{field: fields[paging.Order], descending: paging.Descending}
}

// search returns the body of a search for a page, and for one more hit that shows whether a page follows.
func (o sortOrder) search(query object, paging index.Paging) object {
	body := object{"query": query, "sort": o.sort(), "from": paging.Skip, "size": paging.Size + 1}
	if paging.After != nil {
		body["search_after"] = o.after(*paging.After)
	}
	return body
}

func (o sortOrder) sort() []object {
	direction := "asc"
	if o.descending {
		direction = "desc"
	}
	if o.field == "" {
		return []object{{keyField: direction}}
	}
	return []object{{o.field: direction}, {keyField: direction}}
}

// after returns the value of search_after. A cursor comes from a client, so its number is clamped.
func (o sortOrder) after(c index.Cursor) []any {
	const maxTime = 1 << 60
	switch o.field {
	case "":
		return []any{c.Identifier}
	case sortNameField:
		return []any{c.Text, c.Identifier}
	}
	return []any{int64(min(max(c.Number, -maxTime), maxTime)), c.Identifier}
}

// cursor returns the cursor for a hit.
func (o sortOrder) cursor(found gjson.Result) index.Cursor {
	first, c := found.Get("sort.0"), index.Cursor{Identifier: found.Get("sort.1").Str}
	switch o.field {
	case "":
		c.Identifier = first.Str
	case sortNameField:
		c.Text = first.Str
	default:
		c.Number = first.Num
	}
	return c
}
