package memory

import (
	"fmt"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func TestAnUnknownWordFindsNearOnes(t *testing.T) {
	var entries []index.Entry
	for i, text := range []string{"Kubernetes", "Postgres", "weather forecasts", "horse", "house", "OAuth", "user id"} {
		entries = append(entries, index.Entry{JSON: fmt.Appendf(nil, `{"identifier":"urn:air:a.example:%d","description":%q}`, i, text)})
	}
	entries[3].Tools = []index.Tool{{Name: "saddle", Description: "Fits stirrups."}}
	m := new(Index)
	put(t, m, "source", entries)
	find := func(request string) (texts string, score int) {
		page, err := m.Search(t.Context(), index.Query{Text: request}, index.Paging{Size: 10})
		if err != nil {
			t.Fatal(err)
		}
		for _, hit := range page.Hits {
			texts, score = texts+gjson.GetBytes(hit.JSON, "description").Str, hit.Score
		}
		return texts, score
	}
	for want, requests := range map[string][]string{
		"Kubernetes":        {"kube", "KUBERN", "kuberentes"},
		"Postgres":          {"postgresql", "PostgreSQL"},
		"weather forecasts": {"wether", "weathher", "waether", "veather", "forcasting", "weatherforecast"},
		"horse":             {"horse", "stirr", "sadle"}, // A known word is not a typo of "house".
		"OAuth":             {"oauth2"},
		"user id":           {"getUserById"},
		"":                  {"kub", "wxathxr", "horsefeathers", "qzvkrt blorf"},
	} {
		for _, request := range requests {
			if got, _ := find(request); got != want {
				t.Errorf("%q finds %q, want %q", request, got, want)
			}
		}
	}
	_, exact := find("weather")
	if _, near := find("wether"); near >= exact {
		t.Errorf("a typo scores %d, and the word %d", near, exact)
	}
	put(t, m, "source", entries[1:])
	if got, _ := find("kube"); got != "" {
		t.Errorf("a prefix finds %q after its word has gone", got)
	}
}
