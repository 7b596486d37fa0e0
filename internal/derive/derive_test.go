package derive

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/caddyard/caddy-ard/manifest"
)

var here = Location{Host: "rail.example", Path: "/doc", Final: "/v2/skills/index.json"}

type entries = []manifest.Entry

var documents = map[string]struct {
	body string
	want entries
}{
	"current MCP card": {
		`{"name":"example.rail/timetable","version":"2.0.1","description":"Trains and\n  platforms."}`,
		entries{{Identifier: "mcp", DisplayName: "timetable", Type: manifest.TypeMCP, URL: "/doc", Description: "Trains and platforms.", Version: "2.0.1"}},
	},
	"older MCP card": {
		`{"version":"1.0","description":"Outer.","serverInfo":{"name":"tt","title":"Timetable","version":3},"tools":[
		  {"name":"next","description":"Find the next train, e.g. Paris to Lyon. Returns a list.\n\nArgs: from, to"},
		  {"name":"ping","description":"Ping"},"bare",{"name":"zh","description":"查询下一班列车。返回列表。"}]}`,
		entries{{
			Identifier: "mcp", DisplayName: "Timetable", Type: manifest.TypeMCP, URL: "/doc", Description: "Outer.", Version: "3",
			Capabilities: []string{"next", "ping", "bare", "zh"}, Queries: []string{"Find the next train, e.g. Paris to Lyon.", "查询下一班列车。"},
		}},
	},
	"MCP card with dynamic tools": {
		`{"version":"1.0","serverInfo":{},"tools":"dynamic"}`,
		entries{{Identifier: "mcp", DisplayName: "rail.example MCP server", Type: manifest.TypeMCP, URL: "/doc"}},
	},
	"A2A 0.2": {
		`{"name":"Conductor","url":"https://rail.example/a2a","version":"1","capabilities":{"streaming":true},"skills":[
		  {"id":"book","tags":["tickets","seats"],"examples":["{\"to\": \"a b c\"}","book a seat to Lyon","book two seats","book a sleeper berth","book a bike space"]},
		  {"id":"delay","tags":"Tickets","examples":"is my train late"},
		  {"name":"Lost property","tags":null,"examples":["hi",{"input":"x"},"I left my coat","i left my coat"]}]}`,
		entries{{
			Identifier: "a2a", DisplayName: "Conductor", Type: manifest.TypeA2A, URL: "/doc", Version: "1",
			Capabilities: []string{"book", "delay", "Lost property"}, Tags: []string{"tickets", "seats"},
			Queries: []string{"book a seat to Lyon", "is my train late", "I left my coat", "book a sleeper berth", "book a bike space"},
		}},
	},
	"A2A 1.0 without skills": {
		"\ufeff" + `{"name":"Conductor","supportedInterfaces":[{"url":"x"}],"skills":null}`,
		entries{{Identifier: "a2a", DisplayName: "Conductor", Type: manifest.TypeA2A, URL: "/doc"}},
	},
	"A2A card without a name": {
		`{"protocolVersion":"0.3.0","skills":[{"id":"a","name":"Not an index"}]}`,
		entries{{Identifier: "a2a", DisplayName: "rail.example agent", Type: manifest.TypeA2A, URL: "/doc", Capabilities: []string{"a"}, Queries: []string{"Not an index"}}},
	},
	"OpenAPI 2": {
		`{"swagger":"2.0","info":{"title":"FastAPI","version":1.10,"description":"# Rail\n[![ci](x)](y)\n\nSee **all** [trains](/t) &amp; <b>fares</b>.\n\nMore."},
		  "tags":[{"name":"fares"}],"paths":{
		  "/t":{"parameters":[],"get":{"operationId":"list","tags":["trains"],"summary":"List all trains"},"post":{"tags":["trains"],"summary":"Add a train"}},
		  "/o":{"get":{"operationId":"old","deprecated":true,"summary":"List old trains"}},
		  "/f":{"get":{"operationId":"fare","tags":["fares"],"summary":"Price a journey"},"put":{"tags":["fares"],"summary":"Set Fare"}}}}`,
		entries{{
			Identifier: "openapi", DisplayName: "rail.example API", Type: manifest.TypeOpenAPI, URL: "/doc", Description: "See all trains & fares.", Version: "1.10",
			Capabilities: []string{"list", "old", "fare"}, Tags: []string{"fares", "trains"}, Queries: []string{"List all trains", "Price a journey", "Add a train", "Set Fare"},
		}},
	},
	"OpenAPI 3 in YAML": {
		"---\nx-base: &base {tags: [trains], summary: Not this one}\ninfo:\n  title: Rail\n  summary: Short.\n  description: Long.\n  version: 1.10\n" +
			"openapi: 3.1.0\npaths:\n  /t:\n    get:\n      <<: *base\n      summary: List all trains\n      responses: {200: {}}\n",
		entries{{
			Identifier: "openapi", DisplayName: "Rail", Type: manifest.TypeOpenAPIYAML, URL: "/doc", Description: "Short.", Version: "1.10",
			Tags: []string{"trains"}, Queries: []string{"List all trains"},
		}},
	},
	"skills index": {
		`{"skills":[{"name":"book","description":"Books."},{"name":"Plan trip","type":"archive","url":"/p"},{"name":"z","type":"archive","url":"https://cdn.example/z.zip"},{"url":"/nameless"},7]}`,
		entries{
			{Identifier: "skill-book", DisplayName: "book", Type: manifest.TypeSkill, URL: "/v2/skills/book/SKILL.md", Description: "Books."},
			{Identifier: "skill-Plan-trip", DisplayName: "Plan trip", Type: typeUnknownArchive, URL: "/p"},
			{Identifier: "skill-z", DisplayName: "z", Type: manifest.TypeSkillZip, URL: "https://cdn.example/z.zip"},
		},
	},
	"SKILL.md": {
		"---\r\nname: book\r\ndescription: Books seats. Use for: trains\r\nmetadata:\r\n  version: 0.10\r\n---\r\n# Book\r\nopenapi: 3.0.0\r\n",
		entries{{Identifier: "skill-book", DisplayName: "book", Type: manifest.TypeSkill, URL: "/doc", Description: "Books seats. Use for: trains", Version: "0.10"}},
	},
	"the app's manifest": {
		`{"specVersion":"1.0","entries":[{"identifier":"urn:ai:rail.example:x","displayName":"X","mediaType":"a/b","url":"/x"}]}`,
		entries{{Identifier: "urn:air:rail.example:x", DisplayName: "X", Type: "a/b", URL: "/x"}},
	},
}

func TestRead(t *testing.T) {
	for name, tc := range documents {
		doc, err := Read([]byte(tc.body), here)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(tc.want, doc.Manifest.Entries, cmpopts.IgnoreUnexported(manifest.Entry{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func aliasBomb() string {
	bomb := "openapi: 3.0.0\na0: &a0 " + strings.Repeat("x", 1000) + "\n"
	for i := 1; i < 5; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 100))
	}
	return bomb
}

func TestUnknownAndBroken(t *testing.T) {
	for _, body := range []string{
		"", "OK", "<!doctype html>\nopenapi: 3.0.0", `[1]`, `{"error":"not found"}`, `{"name":"shop","version":"1"}`,
		`{"entries":[{"title":"a blog post"}]}`, `{"openapi":"/openapi.json"}`, "---\ntitle: a post\n---\n",
	} {
		if _, err := Read([]byte(body), here); !errors.Is(err, ErrUnknown) {
			t.Errorf("%q: %v; want it unknown", body, err)
		}
	}
	for body, want := range map[string]string{
		`{"openapi":"3.0.0",`:                              "ends too early",
		"openapi: 3.0.0\ninfo: [":                          "not YAML",
		`{"specVersion":"1.0","entries":{}}`:               "not a list",
		"openapi: 3.0.0\nx: [" + strings.Repeat("a,", 1e6): "1.5 million values",
		aliasBomb(): "16 MiB",
	} {
		if _, err := Read([]byte(body), here); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.40q: %v; want %q", body, err, want)
		}
	}
}

func TestLargeDocumentsGiveSmallEntries(t *testing.T) {
	var paths, skills []string
	for i := range 6000 {
		paths = append(paths, fmt.Sprintf(`"/%d":{"get":{"operationId":"op%[1]d","tags":["t%[1]d"],"summary":"Get thing %[1]d"}}`, i))
		skills = append(skills, fmt.Sprintf(`{"name":"s%d"}`, i))
	}
	doc, err := Read(fmt.Appendf(nil, `{"openapi":"3","info":{"description":%q},"paths":{%s}}`, strings.Repeat("é word ", 9999), strings.Join(paths, ",")), here)
	if err != nil {
		t.Fatal(err)
	}
	if e := doc.Self; len(e.Capabilities) != maxCapabilities || len(e.Tags) != maxTags || len(e.Queries) != 5 || len(e.Description) > maxDescription {
		t.Errorf("got %+v", e)
	}
	doc, err = Read([]byte(`{"skills":[`+strings.Join(skills, ",")+`]}`), here)
	if err != nil || len(doc.Manifest.Entries) != maxSkills || doc.Findings[0].Code != codeTooManySkills {
		t.Errorf("got %v", err)
	}
}

// FuzzRead checks that any body gives valid entries of a bounded size, or an error.
func FuzzRead(f *testing.F) {
	for _, tc := range documents {
		f.Add(tc.body)
	}
	for _, tc := range queryCases {
		f.Add(tc.body)
	}
	f.Add("%YAML 1.2\n--- {openapi: 3.1.0, paths: {}}")
	f.Add("openapi: 3.0.0\ninfo: &a {<<: [*a, *a], title: *a}\n")
	f.Fuzz(func(t *testing.T, body string) {
		doc, err := Read([]byte(body), here)
		if err != nil {
			return
		}
		site := manifest.Site{Origin: "https://rail.example", Publisher: "rail.example"}
		valid, findings := doc.Manifest.Complete(site).Check(site, manifest.Untrusted)
		served := valid.Encode("rail")
		if _, asReceived := manifest.Verify("", served, site.Publisher); asReceived.Err() != nil {
			t.Fatal(asReceived.Err())
		}
		if doc.Kind != Catalog && doc.Kind != Skills && (findings.Err() != nil || len(served) > 64<<10) {
			t.Fatalf("%d bytes, %v", len(served), findings.Err())
		}
	})
}
