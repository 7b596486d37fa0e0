package derive

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func cardWith(descriptions ...string) string {
	var tools []string
	for i, text := range descriptions {
		tools = append(tools, fmt.Sprintf(`{"name":"t%d","description":%q}`, i, text))
	}
	return `{"name":"a/b","tools":[` + strings.Join(tools, ",") + `]}`
}

const oddOneOut = "Claim money back after a delay"

// alike returns a card and an OpenAPI file with n operations that are alike, and then another.
func alike(n int) map[string]string {
	var texts, lines []string
	for i := range n {
		texts = append(texts, fmt.Sprintf("Show the departures from platform %d", i))
	}
	texts = append(texts, oddOneOut)
	for i, text := range texts {
		lines = append(lines, fmt.Sprintf("get /p%d|%s|||all", i, text))
	}
	return map[string]string{"card": cardWith(texts...), "OpenAPI": api("Rail", lines...)}
}

func TestQueriesDiffer(t *testing.T) {
	for _, n := range []int{5, 2000} {
		for name, body := range alike(n) {
			got := mustRead(t, body).Self.Queries
			if len(got) != 5 || !slices.Contains(got, oddOneOut) {
				t.Errorf("%s of %d: got %q", name, n, got)
			}
			if diff := cmp.Diff(got, mustRead(t, body).Self.Queries); diff != "" {
				t.Errorf("%s of %d, read again: %s", name, n, diff)
			}
		}
	}
	got := mustRead(t, cardWith("List the trains", "Lists trains today", "Lists the trains.")).Self.Queries
	if diff := cmp.Diff([]string{"List the trains", "Lists trains today"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheFirstToolIsAQuery(t *testing.T) {
	texts := []string{"Book a journey", "List the seats", "List the coaches", "Count the seats", "Count the coaches", "Clean the seats", "Clean the coaches"}
	if got := mustRead(t, cardWith(texts...)).Self.Queries; got[0] != texts[0] {
		t.Errorf("got %q", got)
	}
}

func BenchmarkQueries(b *testing.B) {
	for name, body := range alike(2000) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Read([]byte(body), here); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestTwoWordsAndCaveats(t *testing.T) {
	for body, want := range map[string][]string{
		api("Rail", "post /a|Reserve berths", "post /b|Price a journey", "post /c|Seats"):    {"Price a journey", "Reserve berths"},
		api("Rail", "delete /a|Delete coach|Coach 1 cannot be deleted."):                     {"Delete coach"},
		api("Rail", "delete /a|Delete coach|Only a guard can do this."):                      {"Delete coach"},
		api("Rail", "delete /a|Delete coach|You must own the train."):                        {"Delete coach"},
		api("Rail", "delete /a|Delete coach|Take a coach out of its train."):                 {"Take a coach out of its train."},
		api("Rail", "get /a|List coaches|List the coaches that cannot be moved."):            {"List the coaches that cannot be moved."},
		cardWith("Reserve berths", "Price a journey", "The date must be in the future."):     {"Price a journey", "Reserve berths"},
		`{"protocolVersion":"1","skills":[{"name":"find_luggage"},{"name":"Book a berth"}]}`: {"Book a berth", "find luggage"},
	} {
		if diff := cmp.Diff(want, mustRead(t, body).Self.Queries); diff != "" {
			t.Errorf("%s: %s", body, diff)
		}
	}
}

func TestLineBreaks(t *testing.T) {
	for text, want := range map[string]string{
		"Fetch a ticket\nError Responses:\n400: Bad request": "Fetch a ticket",
		"Fetch a ticket\r\n404: no such ticket":              "Fetch a ticket",
		"Fetch a ticket<br>Slow at night":                    "Fetch a ticket",
		"Fetch a ticket\nid: its number":                     "Fetch a ticket",
		"Fetch a ticket including:\n- its price":             "Fetch a ticket",
		"Tickets\nFetch one by its number":                   "Fetch one by its number",
		"Fetch a ticket\n    by its number. Slow.":           "Fetch a ticket by its number.",
		"Fetch a ticket from the\nInterrail office\nSlow":    "Fetch a ticket from the Interrail office",
		"Find trains to Lyon,\nParis or Nice":                "Find trains to Lyon, Paris or Nice",
		"查询下一班列车\n返回列表":                                      "查询下一班列车",
	} {
		if got := queryFrom(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestTheSchemaIsHousekeeping(t *testing.T) {
	for line, isQuery := range map[string]bool{
		"get /doc/|Describe all of this":                    false, // It is where the file was read.
		"get /api/schema/||OpenApi3 description of the API": false,
		"get /api/schema/|Show the columns of a table":      true,
	} {
		if got := mustRead(t, api("Rail", line)).Self.Queries; len(got) > 0 != isQuery {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestASkillOfUnknownTypeAtASkillFile(t *testing.T) {
	lines, codes := served(t, `{"skills":[{"name":"a","type":"prompt","url":"a/SKILL.md?v=2"},{"name":"b","type":"prompt","url":"b.md"}]}`)
	if diff := cmp.Diff([]string{"a application/agent-skills+md /v2/skills/a/SKILL.md?v=2"}, lines); diff != "" || len(codes) != 2 {
		t.Error(diff, codes)
	}
}
