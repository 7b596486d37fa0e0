package indextest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

var (
	forge = entry{ID: "forge", Name: "Forge", Description: "Hosts source code.", Endpoint: "https://shop.example/api", State: index.Up, Tools: []index.Tool{
		{Name: "listBranches", Description: "Lists the branches of a repository.", Parameters: "owner Whose repository it is"},
		{Name: "createWikiPage", Description: "Adds a page to a wiki.", Method: "POST", Path: "/wiki/drafts"},
		{Name: "deleteWikiPage", Description: "Removes a page from a wiki for good."},
		{Name: "close_milestone", Description: "Marks a milestone as reached.", Parameters: "deadline When it was due"},
	}}
	planner = entry{ID: "planner", Name: "Planner", Description: "Plans projects.", Tools: []index.Tool{
		{Name: "move_deadline", Description: "Sets another deadline for a task."},
		{Name: "add_task", Description: "Adds a task."},
	}}
)

// findTools returns each hit's ID, followed by the names of its best tools.
func findTools(t *testing.T, m index.Index, text string, limit int) string {
	t.Helper()
	var found []string
	for _, hit := range search(t, m, index.Query{Text: text}, index.Paging{Size: 10, Tools: limit}).Hits {
		names, previous := labels([]index.Hit{hit}), hit.Relevance
		for _, tool := range hit.Tools {
			if tool.Relevance <= 0 || tool.Relevance > previous+1e-3 {
				t.Errorf("%q: %s has a relevance of %f after %f", text, tool.Name, tool.Relevance, previous)
			}
			names, previous = append(names, tool.Name), tool.Relevance
		}
		found = append(found, strings.Join(names, " "))
	}
	return strings.Join(found, ", ")
}

func (s Suite) testAnEntryIsFoundByItsTools(t *testing.T) {
	m := s.indexOf(t, append([]entry{forge, planner}, tools...)...)
	for _, c := range []struct {
		request string
		limit   int
		want    string
	}{
		{"milestones", 5, "forge close_milestone"},
		{"remove a wiki page", 5, "forge deleteWikiPage createWikiPage"},
		{"remove a wiki page", 1, "forge deleteWikiPage"},
		{"remove a wiki page", 0, "forge"},
		{"drafts", 5, "forge createWikiPage"},
		{"deadline", 5, "planner move_deadline, forge close_milestone"}, // a parameter counts for less
		{"forge milestone", 1, "forge close_milestone"},
		{"source code", 5, "forge"},
		{"xyzzy", 5, ""},
	} {
		if got := findTools(t, m, c.request, c.limit); got != c.want {
			t.Errorf("%q with %d tools finds %q, want %q", c.request, c.limit, got, c.want)
		}
	}
	page := search(t, m, index.Query{Text: "drafts"}, index.Paging{Size: 5, Tools: 5, Count: true})
	if len(page.Hits) != 1 || page.Total != 1 || len(page.Hits[0].Tools) != 1 {
		t.Fatalf("the page is %+v", page)
	}
	if hit := page.Hits[0]; hit.Tools[0].Tool != forge.Tools[1] || hit.ToolCount != 4 || hit.Source != "source" || hit.Endpoint != forge.Endpoint || hit.State != index.Up || hit.Score != index.Score(hit.Relevance) {
		t.Errorf("the hit is %+v", hit)
	}
	if got := facetOf(t, m, index.Query{Text: "deadline"}, index.PublisherKey, 5).Buckets; !slices.Equal(got, []index.Bucket{{Value: "shop.example", Count: 2}}) {
		t.Errorf("the facet is %v", got)
	}
	if hit, _, err := index.Get(t.Context(), m, planner.identifier()); err != nil || hit.ToolCount != 2 || hit.Tools != nil || hit.State != index.Unchecked {
		t.Errorf("without a text, the hit is %+v: %v", hit, err)
	}
}

func (s Suite) testToolsChangeWithTheirEntry(t *testing.T) {
	m, changed := s.indexOf(t, forge, planner), forge
	changed.Tools = []index.Tool{{Name: "tag_release", Description: "Publishes a release."}, forge.Tools[3]}
	for step, c := range []struct {
		entries []entry
		want    string
	}{
		{[]entry{changed, planner}, "forge tag_release"},
		{[]entry{planner}, ""},
		{[]entry{planner, forge}, "forge listBranches"},
		{[]entry{{ID: forge.ID, Name: forge.Name, Description: forge.Description}}, ""},
	} {
		replace(t, m, "source", c.entries...)
		if got := findTools(t, m, "release branches", 5); got != c.want {
			t.Errorf("step %d finds %q, want %q", step, got, c.want)
		}
	}
	// The tools of a copy that has lost the identifier are not the winner's.
	replace(t, m, "source", entry{ID: forge.ID, Name: "Forge", Authority: 1})
	replace(t, m, "stranger", forge)
	if got := findTools(t, m, "branches", 5); got != "" {
		t.Errorf("a hidden copy's tool finds %q", got)
	}
}

func (s Suite) testManyToolsGiveNoBonus(t *testing.T) {
	many := entry{ID: "many", Name: "Warehouse"}
	for i := range 300 {
		many.Tools = append(many.Tools, index.Tool{Name: fmt.Sprint("op", i), Description: []string{"Counts parcels on a shelf.", "Tracks forklifts in an aisle."}[i%2]})
	}
	plain := entry{ID: "plain", Name: "Courier", Description: "Tracks parcels."}
	m := s.indexOf(t, append([]entry{many, plain}, tools...)...)
	if got := find(t, m, index.Query{Text: "track parcels"}); !slices.Equal(got, []string{"plain", "many"}) {
		t.Errorf("the order is %q", got)
	}
}

func (s Suite) testAnExactNameComesFirst(t *testing.T) {
	m := s.indexOf(t,
		entry{ID: "help", Name: "IT", Description: "Resets passwords."},
		entry{ID: "named", Name: "Pet Shop", Description: "Sells food, toys, leads, baskets and all else that animals need."},
		entry{ID: "listed", Name: "Memory", Capabilities: []string{"search_graph"}, Description: "Knows a code base and who calls each function."},
		entry{ID: "live", Name: "Shell", Tools: []index.Tool{{Name: "file_read", Description: "Reads a file."}, {Name: "read_file", Description: "Returns what is stored at a path."}, {Name: "which"}}},
		entry{ID: "rival", Name: "Pet shop graph search", Queries: []string{"pet shop", "search graph", "read file"}},
	)
	for request, want := range map[string]string{
		"IT": "help", " it ": "help", "pet  shop": "named", "search_graph": "listed", "READ_FILE": "live read_file", "which": "live which",
		"urn:air:shop.example:named": "named",
	} {
		if got, _, _ := strings.Cut(findTools(t, m, request, 1), ","); got != want {
			t.Errorf("%q finds %q first, want %q", request, got, want)
		}
	}
}

func (s Suite) testAnEntryThatIsDownComesLast(t *testing.T) {
	var entries []entry
	for i := range 100 {
		entries = append(entries, entry{ID: fmt.Sprint(i), Description: "maps" + strings.Repeat(" road", i%7), Tools: planner.Tools})
	}
	m, q := s.indexOf(t, entries...), index.Query{Text: "maps"}
	before := search(t, m, q, index.Paging{Size: 100}).Hits
	for _, isDown := range []func(i int) bool{func(i int) bool { return i%7 < 2 }, func(i int) bool { return i < 96 }} {
		for i := range entries {
			if entries[i].State = index.Up; isDown(i) {
				entries[i].State = index.Down
			}
		}
		replace(t, m, "source", entries...)
		var up, down []string
		scores := map[string]int{}
		for at, id := range labels(before) {
			if scores[id] = before[at].Score; isDown(slices.IndexFunc(entries, func(e entry) bool { return e.ID == id })) {
				down = append(down, id)
			} else {
				up = append(up, id)
			}
		}
		hits := allPages(t, m, q, index.Paging{Size: 7}, nil)
		if got, want := labels(hits), slices.Concat(up, down); !slices.Equal(got, want) {
			t.Fatalf("the order is %q, want %q", got, want)
		}
		for at, id := range labels(hits) {
			if off := hits[at].Score - scores[id]; off != 0 && !s.Shared || off*off > 4 {
				t.Errorf("the score of %s went from %d to %d", id, scores[id], hits[at].Score)
			}
		}
	}
}

func (s Suite) testStateInFiltersAndFacets(t *testing.T) {
	entries := []entry{{ID: "a", State: index.Up}, {ID: "b", State: index.Up}, {ID: "c", State: index.Login}, {ID: "d"}}
	m := s.indexOf(t, entries...)
	entries[1].State, entries[1].Endpoint = index.Down, "https://shop.example/moved"
	entries = append(entries, entry{ID: "e", State: index.Up})
	replace(t, m, "source", entries...)
	for want, q := range map[string]index.Query{
		"ae": filtered(filter(index.StateKey, "up")),
		"bd": filtered(filter(index.StateKey, "down", "unchecked")),
		"c":  filtered(filter(index.StateKey, "up", "login"), filter(index.StateKey, "login", "down")),
		"":   filtered(filter(index.StateKey, "asleep")),
	} {
		if got := strings.Join(find(t, m, q), ""); got != want {
			t.Errorf("%+v finds %q, want %q", q.Filters, got, want)
		}
	}
	want := []index.Bucket{{Value: "up", Count: 2}, {Value: "down", Count: 1}, {Value: "login", Count: 1}, {Value: "unchecked", Count: 1}}
	if got := facetOf(t, m, index.Query{}, index.StateKey, 5).Buckets; !slices.Equal(got, want) {
		t.Errorf("the facet is %v", got)
	}
	if hit, _, err := index.Get(t.Context(), m, entries[1].identifier()); err != nil || hit.State != index.Down || hit.Endpoint != entries[1].Endpoint {
		t.Errorf("the hit is %+v: %v", hit, err)
	}
}
