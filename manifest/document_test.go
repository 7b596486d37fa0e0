package manifest_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/caddyard/caddy-ard/manifest"
)

func TestUnusableDocuments(t *testing.T) {
	for doc, want := range map[string]string{
		"":                                  "ard.json:1:1: not JSON: the document is empty",
		"{\n  \"entries\": [\n  {},\n]}":    "ard.json:4:1: not JSON: unexpected ']'; remove the comma",
		"{\"é\": 1 // why\n}":               "ard.json:1:9: not JSON: unexpected '/'; remove the comment",
		"{“entries”: []}":                   "ard.json:1:2: not JSON: unexpected '“'; use straight double quotes",
		"{\"entries\": [":                   "ard.json:1:14: not JSON: the document ends too early",
		"```json\n{}\n```":                  "remove the Markdown fence",
		"<!doctype html>":                   "this is HTML",
		"{\"entries\":[],\n\"a\":\"\xe9\"}": "ard.json:2:6: the text is not UTF-8",
		`[]`:                                "the document is a list, not an object with entries",
		`{"services":[]}`:                   `without entries (it has "services")`,
		"\n{\n\"entries\":{}}":              "ard.json:3: entries is an object, not a list",
		`{"entries":null}`:                  "entries is null",
		`{"entries":[],"entries":[]}`:       "entries is written twice",
	} {
		if m, findings := manifest.Parse("ard.json", []byte(doc)); m != nil || !strings.Contains(fmt.Sprint(findings.Err()), want) {
			t.Errorf("%q: got %v; want %q", doc, findings, want)
		}
	}
}

func TestLimits(t *testing.T) {
	padded := func(n int) string { return document() + strings.Repeat(" ", n-len(document())) }
	entries := func(n int) string { return document(slices.Repeat([]string{"{}"}, n)...) }
	nested := func(n int) string {
		return `{"entries":[],"s":"[[\"[[","x":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + "}"
	}
	for _, tc := range []struct {
		build func(int) string
		limit int
		says  string
	}{{padded, manifest.MaxBytes, "8 MiB"}, {entries, manifest.MaxEntries, "10,000"}, {nested, manifest.MaxDepth, "100 levels"}} {
		if m, findings := manifest.Parse("", []byte(tc.build(tc.limit))); m == nil {
			t.Errorf("at the limit of %s: %v", tc.says, findings)
		}
		if m, findings := manifest.Parse("", []byte(tc.build(tc.limit+1))); m != nil || !strings.Contains(findings[0].Message, tc.says) {
			t.Errorf("past the limit of %s: %v", tc.says, findings)
		}
	}
}

func TestEncodingAndLineEndingsDoNotChangeTheOutput(t *testing.T) {
	clean := document(entry(with{"description": `"Vélos 🚲"`}), entry(with{"identifier": `"b"`}))
	want, _ := publish(clean, manifest.Operator)
	utf16 := func(order unicode.Endianness) string {
		s, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	for doc, notes := range map[string]string{
		"\ufeff" + clean:                        "note encoding",
		utf16(unicode.LittleEndian):             "note encoding",
		utf16(unicode.BigEndian):                "note encoding",
		strings.ReplaceAll(clean, "\n", "\r\n"): "",
	} {
		if got, findings := publish(doc, manifest.Operator); got != want || summary(findings) != notes {
			t.Errorf("%q: got %s and %v", doc, got, findings)
		}
	}
}

func TestAllFindingsAreReportedWithPositions(t *testing.T) {
	_, findings := publish(`
{"host": {"displayName": "Shop",
          "logoUrl": 3},
 "entries": [
  {"identifier": "a", "displayName": "A",
   "type": "tool",
   "url": "/a", "representativeQueries": ["one two three", "four five six"],
   "tags": 1},
  7
]}`, manifest.Operator)
	var got []manifest.Place
	for _, f := range findings {
		got = append(got, f.Place)
	}
	want := []manifest.Place{
		{File: "ard.json", Line: 3, Member: "host.logoUrl"},
		{File: "ard.json", Line: 8, Entry: "a", Member: "tags"},
		{File: "ard.json", Line: 9, Entry: "#2"},
		{File: "ard.json", Line: 6, Entry: "a", Member: "type"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestUnknownMembersAndDataStayAsWritten(t *testing.T) {
	const kept = `"data":{"z":12345678901234567890123,"@id":"{env.X}","a":[1.10,null,"<\u00e9>"]},"z:x":1e400,"name":"n","a:x":null`
	got, _ := publish(`{"extra":1,"entries":[{"identifier":"a","displayName":"<A&B>","type":"a/b","tags":[],"description":"","metadata":{ },`+
		strings.ReplaceAll(kept, ",", ", ")+`}]}`, manifest.Operator)
	want := `{"specVersion":"1.0","host":{"displayName":"shop"},"entries":[{"identifier":"urn:air:shop.example.com:a","displayName":"<A&B>","type":"a/b",` + kept + "}]}\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestLinkedDataKeepsAnEntrysOwnContext(t *testing.T) {
	const ard = `"https://agenticresourcediscovery.org/context/v1"`
	for own, want := range map[string]string{
		ard:                            ard,
		`{"acme":"https://a.b/"}`:      `[` + ard + `,{"acme":"https://a.b/"}]`,
		`["https://a.b/",` + ard + `]`: `[` + ard + `,"https://a.b/"]`,
	} {
		e := manifest.Entry{Identifier: "x", Extra: []manifest.Member{{Name: "@context", Value: json.RawMessage(own)}}}
		if got := string(e.LinkedData()); got != `{"@context":`+want+`,"identifier":"x"}` {
			t.Errorf("%s: got %s", own, got)
		}
	}
}

// FuzzParse checks that whatever is accepted is served as a consumer wants it,
// and that serving it again changes nothing.
func FuzzParse(f *testing.F) {
	f.Add(document(entry(nil), entry(with{"identifier": `"b:c"`, "url": `"../ä b"`, "updatedAt": `"2026-01-02 03:04"`, "version": "1"})))
	f.Add(document(entry(with{"url": "", "type": `"application/ard+json"`, "data": `{"entries":[{"identifier":"urn:ai:x:y"}]}`})))
	f.Add(document(entry(with{"trustManifest": `{"identity":"did:web:shop.example.com"}`, "metadata": `{"a":1}`, "@context": `[]`})))
	f.Add("\ufeff" + `{"host":{"displayName":"x","logoUrl":"//bücher.example/l"},"entries":[{"id":" URN:AI:A:b","name":"n","mediaType":"a/b; c=\"d\""}]}`)
	f.Fuzz(func(t *testing.T, doc string) {
		served, findings := publish(doc, manifest.Untrusted)
		for _, finding := range findings {
			if finding.Code == "" || finding.Message == "" || finding.Fix == "" {
				t.Fatalf("incomplete finding %#v", finding)
			}
		}
		if served == "" {
			return
		}
		if _, asReceived := manifest.Verify("", []byte(served), shop.Publisher); asReceived.Err() != nil {
			t.Fatalf("served %s\n%v", served, asReceived.Err())
		}
		if again, _ := publish(served, manifest.Untrusted); again != served {
			t.Fatalf("served %s\nthen %s", served, again)
		}
	})
}

func BenchmarkPublish(b *testing.B) {
	for _, n := range []int{1_000, 10_000} {
		var entries []string
		for i := range n {
			entries = append(entries, entry(with{"identifier": fmt.Sprintf(`"e%d"`, i)}))
		}
		doc := document(entries...)
		b.Run(fmt.Sprintf("entries=%d", n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				publish(doc, manifest.Operator)
			}
		})
	}
}
