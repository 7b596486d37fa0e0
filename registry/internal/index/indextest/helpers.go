package indextest

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// entry makes an Entry. ID is the last part of its identifier.
type entry struct {
	ID        string `json:"-"`
	Publisher string `json:"-"`
	Authority int    `json:"-"`
	// Day is the one on which it was first seen, unless it is zero.
	Day       int          `json:"-"`
	Submitter string       `json:"-"`
	Endpoint  string       `json:"-"`
	State     index.State  `json:"-"`
	Tools     []index.Tool `json:"-"`
	// More holds further members, as JSON.
	More string `json:"-"`

	Identifier   string   `json:"identifier"`
	Name         string   `json:"displayName"`
	Type         string   `json:"type,omitempty"`
	Version      string   `json:"version,omitempty"`
	Description  string   `json:"description,omitempty"`
	Queries      []string `json:"representativeQueries,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	Tags         []string `json:"tags,omitempty"`
}

func (e entry) identifier() string {
	return "urn:air:" + cmp.Or(e.Publisher, "shop.example") + ":" + e.ID
}

func (e entry) encode() index.Entry {
	e.Identifier = e.identifier()
	encoded, _ := json.Marshal(e) // which holds only strings
	if e.More != "" {
		encoded = append(encoded[:len(encoded)-1], ","+e.More+"}"...)
	}
	result := index.Entry{JSON: encoded, Authority: e.Authority, Submitter: e.Submitter, Tools: e.Tools, Endpoint: e.Endpoint, State: e.State}
	if e.Day != 0 {
		result.FirstSeen = time.Date(2026, time.January, e.Day, 0, 0, 0, 0, time.UTC)
	}
	return result
}

func replace(t *testing.T, m index.Index, source string, entries ...entry) {
	t.Helper()
	var encoded []index.Entry
	for _, e := range entries {
		encoded = append(encoded, e.encode())
	}
	if err := m.Replace(t.Context(), source, encoded); err != nil {
		t.Error(err)
	}
}

func (s Suite) indexOf(t *testing.T, entries ...entry) index.Index {
	t.Helper()
	m := s.New(t)
	replace(t, m, "source", entries...)
	return m
}

func search(t *testing.T, m index.Index, q index.Query, paging index.Paging) index.Page {
	t.Helper()
	page, err := m.Search(t.Context(), q, paging)
	if err != nil {
		t.Error(err)
	}
	return page
}

// labels returns each hit's ID, with its version if it has one.
func labels(hits []index.Hit) (found []string) {
	for _, hit := range hits {
		identifier := gjson.GetBytes(hit.JSON, index.IdentifierKey).Str
		found = append(found, strings.TrimSpace(identifier[strings.LastIndex(identifier, ":")+1:]+" "+gjson.GetBytes(hit.JSON, "version").Str))
	}
	return found
}

func find(t *testing.T, m index.Index, q index.Query) []string {
	t.Helper()
	return labels(search(t, m, q, index.Paging{Size: 100}).Hits)
}

// allPages follows the cursors to the end. It calls between, if set, after each page.
func allPages(t *testing.T, m index.Index, q index.Query, paging index.Paging, between func()) (hits []index.Hit) {
	t.Helper()
	for range 1000 {
		page := search(t, m, q, paging)
		if hits, paging.After = append(hits, page.Hits...), page.Next; page.Next == nil {
			return hits
		}
		if between != nil {
			between()
		}
	}
	t.Fatal("the pages do not end")
	return nil
}

func filter(path string, values ...string) index.Filter {
	return index.Filter{Key: index.Key{Path: path}, Values: values}
}

func filtered(filters ...index.Filter) index.Query { return index.Query{Filters: filters} }
