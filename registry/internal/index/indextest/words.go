package indextest

import (
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// expectFound checks the IDs that each request finds, in order and with spaces between.
func expectFound(t *testing.T, m index.Index, cases map[string]string) {
	t.Helper()
	for request, want := range cases {
		if got := strings.Join(find(t, m, index.Query{Text: request}), " "); got != want {
			t.Errorf("%q finds %q, want %q", request, got, want)
		}
	}
}

var spellings = []entry{
	{ID: "tide-table", Publisher: "harbourmaster.co.uk", Description: "High and low water."},
	{ID: "1", Description: "Compiles C."},
	{ID: "2", Description: "Compiles C++."},
	{ID: "3", Description: "Compiles C#."},
	{ID: "4", Description: "Forwards e-mail through OAuth2."},
	{ID: "5", Description: "A flowerpot on PostgreSQL, with wifi."},
	{ID: "6", Description: "Mirrors GitHub.", Capabilities: []string{"list_branches"}},
	{ID: "7", Description: "Explains git."},
	{ID: "8", Description: "مواعيد القطار"},
	{ID: "9", Description: "حجز فندق"},
	{ID: "10", Description: "זמני הרכבת"},
}

func (s Suite) testWordsAsPeopleTypeThem(t *testing.T) {
	expectFound(t, s.indexOf(t, spellings...), map[string]string{
		"harbourmaster": "tide-table", "tide-table": "tide-table", spellings[0].identifier(): "tide-table", "urn uk": "",
		"c": "1", "c++": "2", "C#": "3",
		"email": "4", "E-Mail": "4", "oauth": "4", "oauth2": "4",
		"postgresql": "5", "flower pot": "5", "Wi-Fi": "5", "listBranches": "6",
		"قطار": "8", "الفندق": "9", "רכבת": "10",
	})
}

func (s Suite) testToolsHaveTheSameWords(t *testing.T) {
	server := entry{ID: "1"}.encode()
	server.Tools = []index.Tool{
		{Name: "send", Description: "Forwards e-mail through OAuth2, from C++, PostgreSQL or a flowerpot."},
		{Name: "kochen", Description: "Rezepte für die Familie"},
	}
	m := s.New(t)
	if err := m.Replace(t.Context(), "source", []index.Entry{server}); err != nil {
		t.Fatal(err)
	}
	expectFound(t, m, map[string]string{"email": "1", "oauth": "1", "c++": "1", "c#": "", "postgresql": "1", "flower pot": "1", "familie": "1", "die": ""})
}

func (s Suite) testCaseNeverMatters(t *testing.T) {
	expectFound(t, s.indexOf(t, spellings...), map[string]string{"github": "6", "GitHub": "6", "GITHUB": "6", "gItHuB": "6"})

	m := s.indexOf(t, entry{ID: "a", Tags: []string{"Énergie"}}, entry{ID: "b", Tags: []string{"énergie", "ÉNERGIE"}})
	if got := find(t, m, filtered(filter("tags", "éNergie"))); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the filter finds %q", got)
	}
	counts, err := m.Facets(t.Context(), index.Query{}, []index.Facet{{Key: index.Key{Path: "tags"}, Limit: 10}})
	if err != nil || !slices.Equal(counts[0].Buckets, []index.Bucket{{Value: "énergie", Count: 2}}) {
		t.Errorf("got %+v, %v", counts, err)
	}
}

func (s Suite) testSmallWordsDoNotDecide(t *testing.T) {
	expectFound(t, s.indexOf(t,
		entry{ID: "1", Description: "Rezepte für die ganze Familie", Queries: []string{"ich will eine Suppe mit Linsen kochen", "Kuchen nach Omas Art"}},
		entry{ID: "2", Description: "Fahrkarte kaufen"},
		entry{ID: "3", Description: "Maps of the war, and where soldiers die."},
		entry{ID: "4", Description: "Die casting"},
		entry{ID: "5", Description: "Recettes de la semaine pour les enfants"},
	), map[string]string{
		"ich will eine Fahrkarte für die Reise nach Ulm": "2",
		"Fahrkarte nach Ulm":                             "2",
		"la Fahrkarte de Paris":                          "2",
		"eine Suppe mit Linsen":                          "1",
		"war":                                            "3",
		"war maps":                                       "3",
		"die":                                            "4 3",
	})
}

func (s Suite) testATextCountsOnce(t *testing.T) {
	queries := []string{"renew my parking permit", "pay a fine"}
	original := entry{ID: "2", Name: "Town hall", Description: "Forms for residents.", Queries: queries}
	m := s.New(t)
	for name, change := range map[string]func(*entry){
		"tags":         func(e *entry) { e.Tags = queries },
		"capabilities": func(e *entry) { e.Capabilities = []string{"Renew parking permits!", "PAY FINE"} },
		"queries":      func(e *entry) { e.Queries = slices.Repeat(queries, 2) },
		"description":  func(e *entry) { e.Description += " " + queries[0] },
	} {
		copied := original
		copied.ID = "1" // which would win a tie
		change(&copied)
		replace(t, m, "source", original, copied)
		t.Run(name, func(t *testing.T) { expectFound(t, m, map[string]string{"parking permit": "2 1", "fine": "2 1"}) })
	}
}
