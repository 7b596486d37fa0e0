package embeddings

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

func entryWithTools(name string, state index.State, tools ...string) []index.Entry {
	e := index.Entry{JSON: fmt.Appendf(nil, `{"identifier":"urn:air:port.localhost:%s","displayName":%[1]q}`, name), State: state}
	for _, tool := range tools {
		e.Tools = append(e.Tools, index.Tool{Name: tool})
	}
	return []index.Entry{e}
}

func TestAToolIsFoundByMeaningAndEmbeddedOnceAfterAllEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		replace := func(source string, entries []index.Entry) {
			must(t, f.config.Records.Save(t.Context(), record.Key{Kind: record.Listed, Name: source}, new(record.Record)))
			must(t, f.Replace(t.Context(), "listed/"+source, entries))
			synctest.Wait()
		}
		check := func(after string, want ...string) {
			t.Helper()
			if _, texts := f.take(); !slices.Equal(texts, want) || f.WithoutVector() > 0 {
				t.Errorf("after %s, %q are embedded, want %q; %d entries lack a vector", after, texts, want, f.WithoutVector())
			}
			page, err := f.Search(t.Context(), index.Query{Text: "ship"}, index.Paging{Size: 1, Tools: 1})
			if err != nil || len(page.Hits) != 1 || len(page.Hits[0].Tools) != 1 || page.Hits[0].Tools[0].Name != "Ferry" ||
				page.Hits[0].Relevance != page.Hits[0].Tools[0].Relevance {
				t.Errorf("after %s, the hits are %+v: %v", after, page.Hits, err)
			}
			f.take()
		}
		f.load()
		f.take()
		f.Index = new(Index)
		replace("a", entryWithTools("Harbor", index.Up, "Ferry"))
		replace("b", entryWithTools("Bakery", index.Up))
		f.load()
		check("the start", "Harbor", "Bakery", "Ferry")
		replace("a", entryWithTools("Harbor", index.Login, "Ferry"))
		check("a change of status")
		replace("a", entryWithTools("Harbor", index.Up, "Crane", "Ferry"))
		check("a new tool", "Crane")
		replace("a", entryWithTools("Docks", index.Up, "Crane", "Ferry"))
		check("a new name", "Docks")
		f.Index = new(Index)
		f.load()
		replace("a", entryWithTools("Docks", index.Up, "Crane", "Ferry"))
		check("a restart")
	})
}
