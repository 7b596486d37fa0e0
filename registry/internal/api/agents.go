package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// serveAgents handles GET /agents, and the paths below it.
func (reg Registry) serveAgents(w *replyWriter, r *http.Request, _ []byte) error {
	if path := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/agents"), "/"); path != "" {
		return reg.serveEntry(w, r, path)
	}
	parameters, err := parseQueryString(r)
	if err != nil {
		return err
	}
	q, paging, err := parseListing(parameters)
	if err != nil {
		return err
	}
	page, next, err := reg.Find(r.Context(), q, paging, parameters.Get("pageToken"))
	if err != nil {
		return err
	}
	return writeInTurn(r.Context(), w, page.Bytes(), func() []byte { return reg.encodeListing(page, next) })
}

// encodeListing returns the reply of GET /agents. Like that of a search, it does not validate the entries again.
func (reg Registry) encodeListing(page index.Page, pageToken string) []byte {
	const usualOwnMembers = 256
	out := append(make([]byte, 0, 1<<10+page.Bytes()+len(page.Hits)*usualOwnMembers), `{"items":[`...)
	for i, hit := range page.Hits {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, withOwnMembers(hit, reg.StatusOf(hit))...)
	}
	out = strconv.AppendInt(append(out, `],"total":`...), int64(page.Total), 10)
	if pageToken != "" {
		out = append(out, `,"pageToken":"`+pageToken+`"`...)
	}
	return append(out, '}')
}

func parseQueryString(r *http.Request) (url.Values, error) {
	if len(r.URL.RawQuery) > maxBody {
		return nil, errTooLarge
	}
	// url.ParseQuery refuses a semicolon, which a media type in a filter may contain.
	parameters, err := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, ";", "%3B"))
	if err != nil {
		return nil, invalid("the query string is malformed: %v", err)
	}
	return parameters, nil
}

// serveEntry handles GET /agents/<identifier> and GET /agents/<identifier>/tools. An identifier may
// itself end in /tools, and then comes first.
func (reg Registry) serveEntry(w *replyWriter, r *http.Request, path string) error {
	hit, err := reg.Entry(r.Context(), path)
	if err == nil {
		return writeInTurn(r.Context(), w, len(hit.JSON), func() []byte { return withOwnMembers(hit, reg.StatusOf(hit)) })
	}
	if missing, ok := errors.AsType[*Error](err); ok && len(missing.Findings) == 0 {
		if identifier, ok := strings.CutSuffix(strings.TrimSuffix(path, "/"), "/tools"); ok {
			return reg.serveTools(w, r, identifier)
		}
	}
	return err
}

// Entry returns the latest version of an identifier. If the entry was left out of the
// index because it is invalid, the 404 error carries its findings.
func (reg Registry) Entry(ctx context.Context, identifier string) (index.Hit, error) {
	ctx, cancel := context.WithTimeout(ctx, QueryTimeout)
	defer cancel()
	hit, found, err := index.Get(ctx, reg.Index, identifier)
	if err != nil || found {
		return hit, err
	}
	missing := notFound("no entry has that identifier")
	if missing.Findings = reg.WhyLeftOut(ctx, identifier); len(missing.Findings) > 0 {
		missing.Message = "the entry is left out, because " + missing.Findings[0].Message
	}
	return hit, missing
}

// normalizeName makes the camelCase and snake_case spellings of a name equal.
func normalizeName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

var orders = map[string]index.Order{
	"identifier": index.ByIdentifier, "name": index.ByName, "displayname": index.ByName, "createdat": index.ByFirstSeen, "updatedat": index.ByUpdatedAt,
}

func parsePageSize(parameters url.Values, defaultSize int) (int, error) {
	size, err := strconv.ParseUint(cmp.Or(parameters.Get("pageSize"), "0"), 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, invalid("pageSize must be a whole number that is not negative")
	}
	return min(cmp.Or(int(size), defaultSize), maxPageSize), nil
}

// parseListing reads the query parameters of GET /agents.
func parseListing(parameters url.Values) (index.Query, index.Paging, error) {
	size, err := parsePageSize(parameters, 20)
	paging := index.Paging{Size: size, Order: index.ByIdentifier, Count: true, MaxBytes: maxEntryBytes - size*maxOwnMembers}
	if err != nil {
		return index.Query{}, paging, err
	}

	// The index breaks ties by identifier, so only the first of several keys is used.
	first, _, _ := strings.Cut(parameters.Get("orderBy"), ",")
	if words := strings.Fields(normalizeName(first)); len(words) > 0 {
		order, known := orders[words[0]]
		direction := strings.Join(words[1:], " ")
		if !known || direction != "" && direction != "asc" && direction != "desc" {
			return index.Query{}, paging, invalid("orderBy %.100q is unknown; use name, displayName, created_at, updatedAt or identifier, with ASC or DESC", first)
		}
		paging.Order, paging.Descending = order, direction == "desc"
	}
	filters := slices.DeleteFunc(slices.Clone(parameters["filter"]), func(filter string) bool { return strings.TrimSpace(filter) == "" })
	q, err := parseFilter(strings.Join(filters, " AND "))
	return q, paging, err
}

// clause matches the first condition of a filter, and the AND after it.
var clause = regexp.MustCompile(`(?is)^\s*(\w+)\s*(=|>=?|:)\s*(?:'([^']*)'\s*|"([^"]*)"\s*|([^'"\s].*?)(?:\s+|$))(?:\bAND\b|$)`)

// unsupportedOperator matches an unquoted value that is really the rest of an == or an OR.
// Such a filter is refused, because it would otherwise silently match nothing.
var unsupportedOperator = regexp.MustCompile(`(?i)^=|\sOR\s+\w+\s*[=>:]`)

// parseFilter reads conditions such as: type = 'a,b' AND createdAfter > '2026-01-01'.
func parseFilter(filter string) (q index.Query, _ error) {
	for conditions := 0; strings.TrimSpace(filter) != ""; conditions++ {
		m := clause.FindStringSubmatch(filter)
		switch {
		case m == nil, unsupportedOperator.MatchString(m[5]):
			return q, invalid("the filter is malformed at %.100q; write one such as: type = 'a,b' AND createdAfter > '2026-01-01'", filter)
		case conditions == maxFilters:
			return q, invalid("the filter is past the limit of %d keys", maxFilters)
		}
		filter = filter[len(m[0]):]
		if err := addCondition(&q, m[1], m[2], m[3]+m[4]+m[5]); err != nil {
			return q, err
		}
	}
	return q, checkValues(q)
}

// addCondition adds one condition of an /agents filter to q.
func addCondition(q *index.Query, field, operator, value string) error {
	name := normalizeName(field)
	if after := map[string]*time.Time{"createdafter": &q.SeenAfter, "updatedafter": &q.UpdatedAfter}[name]; after != nil {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
			// The plus of a time zone is often left unencoded, and so arrives as a space.
			if t, err := time.Parse(layout, strings.ReplaceAll(value, " ", "+")); err == nil {
				if t.After(*after) {
					*after = t
				}
				return nil
			}
		}
		return invalid("%s %.100q is not a date; write one such as 2026-01-31 or 2026-01-31T09:30:00Z", field, value)
	}

	var values []string
	for item := range strings.SplitSeq(value, ",") {
		values = append(values, strings.TrimSpace(item))
	}
	switch {
	case operator[0] == '>':
		return invalid("%.100s takes =, and only createdAfter and updatedAfter take >", field)
	case name == "displayname" && q.Names == nil:
		q.Names = values
	case name == "displayname":
		return invalid("the filter has displayName twice; keep one of the two")
	case name == "type":
		// The plus of a type's suffix is often left unencoded too.
		for i := range values {
			if base, parameters, _ := strings.Cut(values[i], ";"); parameters == "" {
				values[i] = strings.ReplaceAll(base, " ", "+")
			}
		}
		q.Filters = append(q.Filters, index.Filter{Key: index.Key{Path: index.TypeKey}, Values: values})
	case name == "publisherid", name == "publisher":
		q.Filters = append(q.Filters, index.Filter{Key: index.Key{Path: index.PublisherKey}, Values: values})
	default:
		return invalid("the filter's field %.100q is unknown; use displayName, type, publisherId, createdAfter or updatedAfter", field)
	}
	return nil
}
