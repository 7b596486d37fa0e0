package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// ServersRoute names the routes of the MCP Registry API, and is their path below the base.
const ServersRoute = "v0.1/servers"

const (
	// maxFetched is how many entries one query fetches, of which some may not be listed.
	maxFetched = 500
	// recordOverhead is the most bytes that a record has besides its server.
	recordOverhead = 300
)

// serverList is a page of records.
type serverList struct {
	Servers  []serverRecord `json:"servers"`
	Metadata struct {
		Count      int    `json:"count"`
		NextCursor string `json:"nextCursor,omitempty"`
	} `json:"metadata"`

	bytes int
}

// add adds a record if the page has room for it. The first always fits.
func (l *serverList) add(rec serverRecord, limit int) bool {
	size := len(rec.Server) + recordOverhead
	if len(l.Servers) == limit || len(l.Servers) > 0 && l.bytes+size > maxEntryBytes {
		return false
	}
	l.Servers, l.bytes = append(l.Servers, rec), l.bytes+size
	return true
}

func (l *serverList) write(ctx context.Context, w http.ResponseWriter) error {
	l.Servers, l.Metadata.Count = append([]serverRecord{}, l.Servers...), len(l.Servers)
	return writeInTurn(ctx, w, l.bytes, func() []byte { return marshal(l) })
}

// serverCursor is a query and a place in its results. It has the query, because VS Code sends that
// only for the first page.
type serverCursor struct {
	Search  string    `json:"q,omitempty"`
	Version string    `json:"v,omitempty"`
	Since   time.Time `json:"u,omitzero"`

	// The list goes on after After. If the next entry is Partial, Sent of its versions have been sent.
	After   *index.Cursor `json:"a,omitempty"`
	Partial string        `json:"p,omitempty"`
	Sent    int           `json:"n,omitempty"`
}

// encode returns text that needs no escaping in a URL, since VS Code does none.
func (c serverCursor) encode() string {
	return base64.RawURLEncoding.EncodeToString(marshal(c))
}

// parseServerQuery reads the parameters of GET /v0.1/servers. include_deleted changes nothing,
// since a registry keeps no trace of an entry that has gone.
func parseServerQuery(parameters url.Values) (c serverCursor, limit int, _ error) {
	const defaultLimit = 30
	n, err := strconv.ParseUint(cmp.Or(parameters.Get("limit"), "0"), 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return c, 0, invalid("limit must be a whole number that is not negative")
	}
	if encoded := parameters.Get("cursor"); encoded != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(encoded)
		if err != nil || json.Unmarshal(decoded, &c) != nil || c.Sent < 0 {
			return c, 0, invalid("the cursor is not one of this registry; send a nextCursor as it came, or leave it out")
		}
	} else {
		c.Search, c.Version = strings.TrimSpace(parameters.Get("search")), parameters.Get("version")
		if since := parameters.Get("updated_since"); since != "" {
			// The plus of a time zone is often left unencoded, and so arrives as a space.
			if c.Since.UnmarshalText([]byte(strings.ReplaceAll(since, " ", "+"))) != nil {
				return c, 0, invalid("updated_since %.100q is not a time; write one such as 2026-01-31T09:30:00Z", since)
			}
			c.Since = time.UnixMilli(min(max(c.Since.UnixMilli(), 0), time.Now().AddDate(1, 0, 0).UnixMilli())).UTC()
		}
	}
	if utf8.RuneCountInString(c.Search) > maxText || len(c.Version) > maxText {
		return c, 0, invalid("search or version is past the limit of %d characters", maxText)
	}
	return c, min(cmp.Or(int(n), defaultLimit), maxPageSize), nil
}

// serveServers handles GET /v0.1/servers, and the paths below it.
func (reg Registry) serveServers(w *replyWriter, r *http.Request, _ []byte) error {
	ctx, cancel := context.WithTimeout(r.Context(), QueryTimeout)
	defer cancel()
	if path := strings.Trim(strings.TrimPrefix(r.URL.Path, "/"+ServersRoute), "/"); path != "" {
		return reg.serveVersions(ctx, w, path)
	}
	parameters, err := parseQueryString(r)
	if err != nil {
		return err
	}
	cursor, limit, err := parseServerQuery(parameters)
	if err != nil {
		return err
	}
	start := time.Now()
	list, err := reg.listServers(ctx, cursor, limit)
	if cursor.Search != "" {
		foundNothing := err == nil && len(list.Servers) == 0 && parameters.Get("cursor") == ""
		reg.Searched(Search{Text: cursor.Search, Results: len(list.Servers), FoundNothing: foundNothing, Took: time.Since(start)})
	}
	if err != nil {
		return err
	}
	return list.write(ctx, w)
}

// serveVersions handles <name>/versions, and <name>/versions/<version>. The path is decoded, and
// a name has exactly one slash.
func (reg Registry) serveVersions(ctx context.Context, w http.ResponseWriter, path string) error {
	parts := append(strings.SplitN(path, "/", 4), "", "", "")
	name, version := parts[0]+"/"+parts[1], parts[3]
	if parts[2] != "versions" {
		return notFound("the path must be /" + ServersRoute + "/<name>/versions, or that and a version")
	}
	latest, found, err := reg.serverNamed(ctx, name)
	if err != nil {
		return err
	}
	if !found {
		return notFound("no server has that name")
	}
	records, err := reg.versionsOf(ctx, latest, version)
	switch {
	case err != nil:
		return err
	case len(records) == 0:
		return notFound("the server does not have that version")
	case version != "":
		return writeInTurn(ctx, w, len(records[0].Server), func() []byte { return marshal(records[0]) })
	}
	var list serverList
	for _, rec := range records {
		list.add(rec, len(records))
	}
	return list.write(ctx, w)
}

// queryFor returns the index's part of a cursor's query.
func (reg Registry) queryFor(ctx context.Context, c serverCursor) (index.Query, error) {
	// Clients look a server up by a search for its whole name.
	named, found, err := reg.serverNamed(ctx, c.Search)
	if found || err != nil {
		return mcpEntries(filterOn(index.IdentifierKey, named.identifier)), err
	}
	q := mcpEntries()
	if !c.Since.IsZero() {
		if changed, isFew := reg.Servers.ChangedSince(c.Since, maxValues); isFew {
			q = mcpEntries(filterOn(index.IdentifierKey, changed...))
		}
	}
	q.Text = c.Search
	return q, nil
}

// listServers returns the page at a cursor. Only some MCP entries are listed, so it fetches batches
// until the page is full, or half of the time is up.
func (reg Registry) listServers(ctx context.Context, c serverCursor, limit int) (list serverList, _ error) {
	start := time.Now()
	q, err := reg.queryFor(ctx, c)
	if err != nil {
		return list, err
	}
	for size := limit + 1; ; size = min(2*size, maxFetched) {
		page, err := reg.Index.Search(ctx, q, index.Paging{Size: size, MaxBytes: maxEntryBytes, After: c.After})
		if err != nil {
			return list, err
		}
		all, err := reg.recordsOf(ctx, page)
		if err != nil {
			return list, err
		}
		for n, latest := range all {
			records, err := reg.listed(ctx, latest, c)
			if err != nil {
				return list, err
			}
			for i, rec := range records {
				if wasSent := rec.identifier == c.Partial && i < c.Sent; wasSent || list.add(rec, limit) {
					continue
				}
				if c.Partial, c.Sent = "", i; i > 0 {
					c.Partial = rec.identifier
				}
				switch {
				case n == 0:
				case q.Text == "":
					c.After = &index.Cursor{Identifier: gjson.GetBytes(page.Hits[n-1].JSON, "identifier").Str}
				default: // Among ranked entries only the end of a batch has a cursor, so fetch one that ends here.
					if page, err = reg.Index.Search(ctx, q, index.Paging{Size: n, After: c.After, Ranking: page.Ranking}); page.Next == nil {
						return list, err
					}
					c.After = page.Next
				}
				list.Metadata.NextCursor = c.encode()
				return list, nil
			}
		}
		if c.After = page.Next; page.Next == nil {
			return list, nil
		}
		if time.Since(start) > QueryTimeout/2 {
			list.Metadata.NextCursor = c.encode()
			return list, nil
		}
	}
}

// listed returns the records of a server that a cursor's query asks for. latest may be nil.
func (reg Registry) listed(ctx context.Context, latest *serverRecord, c serverCursor) ([]serverRecord, error) {
	if latest == nil || latest.Meta.Official.UpdatedAt.Before(c.Since) {
		return nil, nil
	}
	if owns, err := reg.ownsName(ctx, *latest); !owns || err != nil {
		return nil, err
	}
	return reg.versionsOf(ctx, *latest, c.Version)
}
