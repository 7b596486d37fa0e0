//go:build outside

package opensearch

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// testdata/version1.json is the mapping of version 1, and version1.ndjson what that version wrote for the source "listed".
func TestAnIndexOfVersion1ServesUntilItIsReplaced(t *testing.T) {
	f := newFixture(t)
	mapping, err := os.ReadFile("testdata/version1.json")
	must(t, err)
	documents, err := os.ReadFile("testdata/version1.ndjson")
	must(t, err)
	old := f.alias + ".old"
	f.call(http.MethodPut, "/"+old, fmt.Sprintf(`{"mappings":%s,"aliases":{%q:{"is_write_index":true},%q:{}}}`, mapping, f.alias, writeAlias(old)))
	f.call(http.MethodPost, "/"+old+"/_bulk?refresh=true", string(documents))
	f.store.set("listed", entriesNamed("a", "b"))

	ix, store := newIndex(t, f.alias, nil, f.node), paused(f.store)
	// The rebuild waits for this lock.
	release, err := f.store.LockRebuild(t.Context(), f.alias)
	must(t, err)
	f.start(ix, store)
	f.await(ix, "a b")

	submit := func(name string) {
		t.Helper()
		var versions []index.Entry
		for version := range 2 {
			versions = append(versions, index.Entry{
				JSON:      fmt.Appendf(nil, `{"identifier":"urn:air:other.example:%s","displayName":%[1]q,"description":"maps","version":"%d"}`, name, version),
				Submitter: "other.example", State: index.Up, Endpoint: "https://other.example/mcp", Tools: []index.Tool{{Name: "plan_route"}},
			})
		}
		f.store.set(name, versions)
		must(t, ix.Flush(t.Context(), f.store, name))
	}
	check := func(isOld bool, want int) {
		t.Helper()
		found := 0
		for paging := (index.Paging{Size: 2, Tools: 5}); ; {
			page, err := ix.Search(t.Context(), index.Query{Text: "maps route"}, paging)
			must(t, err)
			found += len(page.Hits)
			if paging.After = page.Next; page.Next == nil {
				break
			}
		}
		if name := ix.Status().Index; found != want || isOld != (name == old) {
			t.Errorf("%s finds %d entries, want %d", name, found, want)
		}
	}
	check(true, 2)
	for _, name := range []string{"c", "d", "e", "f"} {
		submit(name)
	}
	check(true, 6)

	// The rebuild has listed the sources before this one comes.
	store.armed.Store(true)
	release()
	<-store.listed
	submit("g")
	f.submit(ix, "listed", "a")
	check(true, 6)

	close(store.resumed)
	f.eventually("it is replaced", func() bool { return ix.Status().Index != old })
	check(false, 6)
	page, err := ix.Search(t.Context(), index.Query{Text: "route"}, index.Paging{Size: 10, Tools: 5})
	must(t, err)
	for _, hit := range page.Hits {
		if len(hit.Tools) != 1 || hit.State != index.Up {
			t.Errorf("got %+v", hit)
		}
	}
	if len(page.Hits) != 5 || f.indexes() != 1 {
		t.Errorf("%d entries have the tool, in %d indexes", len(page.Hits), f.indexes())
	}
}
