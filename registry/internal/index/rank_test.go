package index

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var tools = []entry{
	{ID: "weather", Name: "Forecasts", Description: "Rain, wind and weather for any city.", Queries: []string{"weather", "will it rain in Paris tomorrow"}},
	{ID: "trains", Name: "Timetable", Description: "Departures and delays of trains in any city.", Capabilities: []string{"BookSeat"}},
	{ID: "money", Name: "Exchange", Description: "Converts amounts between currencies.", Tags: []string{"finance"}},
	{ID: "news", Name: "Headlines", Description: "Stories on politics, sport and the stock exchange."},
}

func TestEachFieldIsSearched(t *testing.T) {
	m := indexOf(t, tools...)
	for request, want := range map[string][]string{
		"timetables":       {"trains"},
		"convert":          {"money"},
		"paris":            {"weather"},
		"book a seat":      {"trains"},
		"finance":          {"money"},
		"exchange":         {"money", "news"}, // a name counts for more
		"delays in a city": {"trains", "weather"},
		"xyzzy qwfp":       nil,
		"the of and":       nil,
		"?!":               nil,
	} {
		if got := find(t, m, Query{Text: request}); !slices.Equal(got, want) {
			t.Errorf("%q finds %q, want %q", request, got, want)
		}
	}
}

func TestScoreSaysHowMuchIsCovered(t *testing.T) {
	m := indexOf(t, tools...)
	for _, c := range []struct {
		request     string
		least, most int
	}{
		{"will it rain in Paris tomorrow", 90, 100},
		{"train delays", 40, 80},
		{"train train train train delays", 40, 80},
		{"hire a plumber to mend a leaking roof in my city", 1, 10},
	} {
		if got := search(t, m, Query{Text: c.request}, Paging{Size: 1}).Hits[0].Score; got < c.least || got > c.most {
			t.Errorf("%q scores %d, want %d to %d", c.request, got, c.least, c.most)
		}
	}
}

func TestRepeatingAKeywordDoesNotWin(t *testing.T) {
	for _, request := range []string{"weather", "will it rain in Paris tomorrow"} {
		many := slices.Repeat([]string{request}, 10_000)
		long := strings.Join(many, " ")
		for name, spam := range map[string]entry{
			"name":           {Name: long},
			"description":    {Description: long},
			"tags":           {Tags: many},
			"capabilities":   {Capabilities: many},
			"one query":      {Queries: []string{long}},
			"queries":        {Queries: many},
			"all":            {Name: request, Description: long, Tags: many, Capabilities: many, Queries: many},
			"one of them":    {Name: request, Description: long, Tags: many[:3], Capabilities: many[:3], Queries: many[:5]},
			"without spaces": {Name: request, Description: strings.Repeat("Weather", 10_000), Queries: many[:1]},
		} {
			spam.ID = "spam"
			for _, honest := range [][]entry{tools[:1], tools} {
				m := indexOf(t, honest...)
				replace(t, m, "spammer", spam)
				if got := find(t, m, Query{Text: request}); got[0] != "weather" {
					t.Errorf("%q, repeated in %s, beside %d entries: the order is %q", request, name, len(honest), got)
				}
			}
		}
	}
}

func TestAHugeEntryLeavesOtherScoresAlone(t *testing.T) {
	entries := slices.Clone(tools)
	for i := range 200 {
		entries = append(entries, entry{ID: fmt.Sprint(i), Name: "Shop", Description: "Looks up orders, returns and invoices."})
	}
	m := indexOf(t, entries...)
	best := func() int { return search(t, m, Query{Text: "train delays"}, Paging{Size: 1}).Hits[0].Score }
	before := best()
	replace(t, m, "spammer", entry{ID: "spam", Description: strings.Repeat("cheap ", 10_000)})
	if after := best(); after > before+8 {
		t.Errorf("the score went from %d to %d", before, after)
	}
}
