package derive

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caddyard/caddy-ard/manifest"
)

// api writes an OpenAPI file from lines of "method path|summary|description|id|tag".
func api(title string, lines ...string) string {
	var paths []string
	for _, line := range lines {
		f := strings.Split(line+"||||", "|")
		method, path, _ := strings.Cut(f[0], " ")
		paths = append(paths, fmt.Sprintf(`%q:{%q:{"summary":%q,"description":%q,"operationId":%q,"tags":[%q]}}`, path, method, f[1], f[2], f[3], f[4]))
	}
	return fmt.Sprintf(`{"openapi":"3.1.0","info":{"title":%q},"paths":{%s}}`, title, strings.Join(paths, ","))
}

func skillSaying(description string) string {
	return fmt.Sprintf(`{"skills":[{"name":"s","description":%q}]}`, description)
}

var queryCases = map[string]struct {
	body string
	want []string
}{
	"generated summaries": {
		api("FastAPI",
			"post /bikes|Create Bike Space||create_bike_space_bikes_post",
			"get /seats/{id}|Read One Seat|Find the coach of a seat\nArgs:\n  id: its number|read_one_seat_seats__id__get",
			"post /swaps|Make Seat Swap|\n    Swap a seat for another.\n\n    More.|swap",
			"get /fares|Price a journey by rail|Uses the cache when it can.|fares",
			"put /cards|Renew the railcard|This can only be done by its owner.|renewTheRailcard"),
		[]string{"Find the coach of a seat", "Swap a seat for another.", "Price a journey by rail", "Create Bike Space", "Renew the railcard"},
	},
	"only housekeeping": {
		api("Rail", "get /|Read The Root", "get /health/live|Is anyone at home", "get /health/ready|Can it take traffic", "get /rail/healthz|Tell if all is well",
			"get /api/v1/metrics|Show all the counters", "get /version|Tell what was built", "post /auth/token|Swap a code for one",
			"post /session|Log in a user", "post /sign-out|ログアウトする", "get /users/me|Read Users Me", "get /actuator/env|Show the environment here",
			"get /status|Get the service status", "delete /users/{id}/tokens/{t}|Delete an access token"),
		nil,
	},
	"the words of housekeeping in real work": {
		api("Rail", "get /engines/{id}/health|Show an engine's health", "get /orders/status|Check an order's status",
			"get /lines/metrics|Compare punctuality by line", "get /api/versions|List past timetable versions", "get /logins|List failed login attempts"),
		[]string{"Show an engine's health", "Check an order's status", "Compare punctuality by line", "List past timetable versions", "List failed login attempts"},
	},
	"an API about health": {
		api("Crew health", "get /healthz|Run the liveness probe", "get /health|Show my sleep and pulse", "post /health-check|Book a health check"),
		[]string{"Show my sleep and pulse", "Book a health check"},
	},
	"an API about metrics, with no title": {
		api("", "get /metrics|List the metrics", "post /metrics/{name}|Record a data point", "get /version|Show the API version"),
		[]string{"List the metrics", "Record a data point"},
	},
	"an API about travel tokens": {
		api("Token market", "post /login|Open a new session", "get /tokens|List the tokens", "get /tokens/{id}/price|Price a travel token"),
		[]string{"List the tokens", "Price a travel token"},
	},
	"an API about access tokens": {
		api("Token service", "post /token|Issue an access token", "get /health|Run the health check"),
		[]string{"Issue an access token"},
	},
	"an API about versions": {
		api("Version tracker", "get /version|Find an app's newest version"),
		[]string{"Find an app's newest version"},
	},
	"references, webhooks and extensions": {
		"openapi: 3.1.0\ninfo: {}\nwebhooks:\n  late: {post: {summary: Hear of a late train}}\npaths:\n" +
			"  x-draft: {get: {summary: Not a real path}}\n  /a: {$ref: '#/components/pathItems/a~1b%20c', put: {summary: Change a seat here}}\n" +
			"  /loop: {$ref: '#/paths/~1loop'}\n  /far: {$ref: 'other.yaml#/paths/~1a'}\n" +
			"components:\n  pathItems:\n    a/b c: {get: {tags: [seats], summary: List the free seats}, put: {summary: Not this one}}\n",
		[]string{"Change a seat here", "List the free seats", "Hear of a late train"},
	},
	"tools": {
		`{"name":"a/b","tools":[{"name":"ping","description":"See if it answers."},{"name":"get_version","description":"Tell what is running."},
		  {"name":"next","description":"\n\n    Find the next train\n    from a station\n    Args:\n        from: where\n"},
		  {"name":"fare","title":"Price a journey"},{"name":"seat","description":"Seat","annotations":{"title":"Reserve a seat"}},
		  {"name":"get_status","description":"Tell how late a train is"},
		  {"name":"plan","description":"Plan a whole trip: ` + strings.Repeat("by rail, ", 30) + `"}]}`,
		[]string{"Find the next train from a station", "Price a journey", "Reserve a seat", "Tell how late a train is", "Plan a whole trip"},
	},
	"names of an agent's skills": {
		`{"protocolVersion":"1","skills":[{"name":"Find lost luggage","description":"You are a helpful porter."},{"name":"book_a_berth","examples":["{}"]},
		  {"name":"Not this one","examples":["is my train late"]},{"name":"Seats"}]}`,
		[]string{"is my train late", "Find lost luggage", "book a berth"},
	},
	"quoted requests": {
		skillSaying(`Knows the line's '90s trains. Use for 'what's the next train', "book me a seat," “is it on time” or "fares". 或者「查询车票」。`),
		[]string{"what's the next train", "book me a seat", "is it on time", "查询车票"},
	},
	"apostrophes":                 {skillSaying(`Reads the station's boards and the drivers' rosters for 19" screens and 24" ones.`), nil},
	"quoted requests in SKILL.md": {"---\nname: s\ndescription: Use when asked \"where is my train\".\n---\n", []string{"where is my train"}},
}

func TestQueries(t *testing.T) {
	for name, tc := range queryCases {
		got := mustRead(t, tc.body).Manifest.Entries[0].Queries
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if slices.ContainsFunc(got, func(query string) bool { return !manifest.IsSentence(query) }) {
			t.Errorf("%s: a check would call one of %q a label", name, got)
		}
	}
}

func TestQueriesAreSharedByTopicSize(t *testing.T) {
	var lines []string
	add := func(tag string, n int) {
		for i := range n {
			lines = append(lines, fmt.Sprintf("get /%s/{id}/part%d|Read part %[2]d of %[1]s||%[1]s%[2]d|%[1]s", tag, i))
		}
	}
	for i := range 25 {
		add(fmt.Sprintf("admin%c", 'a'+i), 1)
	}
	add("trains", 149)
	add("seats", 90)
	lines = append(lines, "get /trains|Search for trains||search|trains")
	e := mustRead(t, api("Rail", lines...)).Self
	want := []string{"Search for trains", "Read part 0 of seats", "Read part 1 of trains", "Read part 2 of seats", "Read part 3 of trains"}
	if diff := cmp.Diff(want, e.Queries); diff != "" {
		t.Error(diff)
	}
	ids := strings.Join(e.Capabilities, " ")
	if strings.Count(ids, "seats") != 19 || strings.Contains(ids, "admin") || e.Tags[0] != "trains" || e.Tags[1] != "seats" {
		t.Errorf("got %s and %s", ids, e.Tags)
	}
}

func TestHousekeepingIsTheLastCapability(t *testing.T) {
	got := mustRead(t, api("Rail", "get /health|||health", "get /trains|||trains")).Self.Capabilities
	if diff := cmp.Diff([]string{"trains", "health"}, got); diff != "" {
		t.Error(diff)
	}
}
