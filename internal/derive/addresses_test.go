package derive

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func mustRead(t *testing.T, body string) *Document {
	t.Helper()
	doc, err := Read([]byte(body), here)
	if err != nil {
		t.Fatalf("%.80q: %v", body, err)
	}
	return doc
}

// stored returns a document as it is after a restart.
func stored(t *testing.T, doc *Document) *Document {
	t.Helper()
	data, err := json.Marshal(doc)
	if err != nil {
		t.Fatal(err)
	}
	var back Document
	if err := json.Unmarshal(data, &back); err != nil {
		t.Fatal(err)
	}
	return &back
}

func TestEndpoints(t *testing.T) {
	for body, want := range map[string][]string{
		`{"name":"a/b","url":"/home","remotes":[{"url":"https://rail.example/mcp"},{"url":"../mcp"},{"url":"https://{unset}.example"},{}]}`: {"https://rail.example/mcp", "/v2/mcp"},
		`{"serverInfo":{},"transport":{"endpoint":"/mcp"}}`: {"/mcp"},
		`{"serverInfo":{},"transport":{"url":"/sse"}}`:      {"/sse"},
		`{"serverInfo":{},"transport":"http","url":"/rpc"}`: {"/rpc"},
		`{"serverInfo":{}}`: nil,
		`{"url":"/a","additionalInterfaces":[{"url":"/a"},{"url":"/b"}],"supportedInterfaces":[{"url":"localhost:50051"}]}`: {"/a", "/b", "https://localhost:50051"},
		`{"openapi":"3.0.0","paths":{},"servers":[]}`: {"/"},
		"openapi: 3.0.0\ninfo: {}\nservers:\n- url: http://h:{port}/{v}\n  variables: {port: {default: 81}, v: {default: v1}}\n- url: .\n": {"http://h:81/v1", "/v2/skills/"},
		`{"swagger":"2.0","paths":{}}`:                                                       {"/"},
		`{"swagger":"2.0","paths":{},"schemes":["http"],"basePath":"/api"}`:                  {"/api"},
		`{"swagger":"2.0","paths":{},"host":"h:81"}`:                                         {"https://h:81/"},
		`{"swagger":"2.0","paths":{},"host":"h","schemes":["http","wss"],"basePath":"/api"}`: {"http://h/api", "wss://h/api"},
	} {
		if diff := cmp.Diff(want, stored(t, mustRead(t, body)).Endpoints); diff != "" {
			t.Errorf("%s: %s", body, diff)
		}
	}
	var many []string
	for i := range 30 {
		many = append(many, fmt.Sprintf(`{"url":"/%d"}`, i))
	}
	if got := mustRead(t, `{"supportedInterfaces":[`+strings.Join(many, ",")+`]}`).Endpoints; len(got) != maxEndpoints {
		t.Errorf("got %d endpoints", len(got))
	}
}

func TestOperation(t *testing.T) {
	doc := mustRead(t, `{"openapi":"3.1.0","webhooks":{"/hook":{"post":{}}},"paths":{"x-a":{"get":{}},"/empty":{},"/seats/{id}":{"get":{}}}}`)
	if got := stored(t, doc).Operation; got != "/seats/{id}" {
		t.Errorf("got %q", got)
	}
}

func TestFingerprint(t *testing.T) {
	seen := map[string]int{}
	for i, same := range [][]string{
		{
			`{"openapi":"3.1.0","info":{"title":"FastAPI","version":1.0},"servers":[{"url":"."}],"paths":{"/a":{"get":{"summary":"A"},"put":{}},"/b":{"get":{}}}}`,
			"paths:\n  /b: {get: {}}\n  /a:\n    put: {}\n    get:\n      summary: |\n        A\nservers: [{url: .}]\ninfo: {version: 1.0, title: FastAPI}\nopenapi: 3.1.0\n",
		},
		{`{"openapi":"3.1.0","info":{"title":"FastAPI"},"paths":{"/a":{"get":{}}}}`},
		{`{"openapi":"3.1.0","info":{"title":"FastAPI"},"paths":{"/b":{"get":{}}}}`},
		{`{"openapi":"3.1.0","info":{"title":"FastAPI"},"paths":{"/b":{"put":{}}}}`},
		{`{"openapi":"3.1.0","info":{"title":"FastAPI"},"paths":{"/b":{"put":{}}},"servers":[{"url":"/v2"}]}`},
		{`{"name":"a/b","remotes":[{"url":"/a","type":"sse"}]}`, `{"remotes": [{"type":"sse", "url":"\/a"}], "name":"a/b"}`},
		{`{"name":"a/b","remotes":[{"url":"/b","type":"sse"}]}`},
		{`{"specVersion":"1.0","entries":[]}`},
		{"---\nname: a\n---\nOne."},
		{"---\nname: a\n---\nTwo."},
	} {
		for j, body := range same {
			doc, err := Read([]byte(body), Location{Host: "rail.example", Path: fmt.Sprintf("/%d/doc", j)})
			if err != nil {
				t.Fatal(err)
			}
			got := stored(t, doc).Fingerprint
			if group, known := seen[got]; got == "" || known != (j > 0) || known && group != i {
				t.Errorf("%s: the fingerprint is %q, and those so far are %v", body, got, seen)
			}
			seen[got] = i
		}
	}
}

func TestOlderStoredDocument(t *testing.T) {
	var doc Document
	err := json.Unmarshal([]byte(`{"kind":"a2a","path":"/c","manifest":"{\"entries\":[{\"identifier\":\"a2a\",\"url\":\"/c\"}]}"}`), &doc)
	if err != nil || doc.Self.URL != "/c" || doc.Fingerprint != "" {
		t.Errorf("got %+v, %v", doc, err)
	}
}
