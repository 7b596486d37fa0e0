package manifest_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caddyard/caddy-ard/manifest"
)

var shop = manifest.Site{Origin: "https://shop.example.com", Publisher: "shop.example.com"}

// with maps member names to JSON text. An empty text removes the member.
type with map[string]string

func entry(changes with) string {
	members := with{
		"identifier":            `"urn:air:shop.example.com:search"`,
		"displayName":           `"Search"`,
		"type":                  `"application/json"`,
		"url":                   `"https://shop.example.com/a.json"`,
		"representativeQueries": `["find a red bike","which locks are in stock"]`,
	}
	maps.Copy(members, changes)
	raw := map[string]json.RawMessage{}
	for name, value := range members {
		if value != "" {
			raw[name] = json.RawMessage(value)
		}
	}
	out, err := json.Marshal(raw)
	if err != nil {
		panic(err)
	}
	return string(out)
}

func document(entries ...string) string { return `{"entries":[` + strings.Join(entries, ",\n") + `]}` }

// publish takes a document through every step. served is empty if Parse refuses it.
func publish(doc string, author manifest.Author) (served string, findings manifest.Findings) {
	parsed, findings := manifest.Parse("ard.json", []byte(doc))
	if parsed == nil {
		return "", findings
	}
	valid, more := parsed.Complete(shop).Check(shop, author)
	return string(valid.Encode("shop")), append(findings, more...)
}

func summary(findings manifest.Findings) string {
	var parts []string
	for _, f := range findings {
		parts = append(parts, string(f.Severity)+" "+string(f.Code))
	}
	return strings.Join(parts, ", ")
}

func TestRepairs(t *testing.T) {
	for _, tc := range []struct {
		code           string
		written, clean with
	}{
		{"incomplete-date", with{"updatedAt": `"2026-03-31"`}, with{"updatedAt": `"2026-03-31T00:00:00Z"`}},
		{"incomplete-date", with{"updatedAt": `"2026-03-31 09:30"`}, with{"updatedAt": `"2026-03-31T09:30:00Z"`}},
		{"incomplete-date", with{"updatedAt": `"2026-03-31T09:30:01.5+0200"`}, with{"updatedAt": `"2026-03-31T09:30:01.5+02:00"`}},
		{"old-urn-prefix", with{"identifier": `"urn:ai:shop.example.com:search"`}, nil},
		{"urn-spelling", with{"identifier": `" URN:Air: Shop.Example.com :Search "`}, with{"identifier": `"Search"`}},
		{"urn-spelling", with{"identifier": `" search "`}, nil},
		{"old-member-name", with{"identifier": "", "id": `"search"`}, nil},
		{"old-member-name", with{"displayName": "", "name": `"Search"`}, nil},
		{"old-member-name", with{"type": "", "mediaType": `"application/json"`}, nil},
		{"old-type", with{"type": `"application/mcp-server+json"`}, with{"type": `"application/mcp-server-card+json"`}},
		{"empty-member", with{"tags": `null`}, nil},
		{"empty-member", with{"data": `null`}, nil},
		{"empty-member", with{"trustManifest": `null`}, nil},
		{"empty-member", with{"updatedAt": `""`}, nil},
		{"string-for-list", with{"tags": `"bikes"`}, with{"tags": `["bikes"]`}},
		{"numeric-version", with{"version": `1.10`}, with{"version": `"1.10"`}},
		{"url-characters", with{"url": `" https://bücher.example/ä b?q=é "`}, with{"url": `"https://xn--bcher-kva.example/%C3%A4%20b?q=%C3%A9"`}},
	} {
		doc := document(entry(tc.written))
		got, findings := publish(doc, manifest.Operator)
		want, none := publish(document(entry(tc.clean)), manifest.Operator)
		if got != want || summary(findings) != "note "+tc.code || len(none) > 0 {
			t.Errorf("%v: %v\n got %s\nwant %s", tc.written, findings, got, want)
		}
		if _, asReceived := manifest.Verify("", []byte(doc), shop.Publisher); asReceived[0].Severity == manifest.Note {
			t.Errorf("%v: Verify forgave it: %v", tc.written, asReceived)
		}
	}
}

func TestEntryRules(t *testing.T) {
	for _, tc := range []struct {
		changes   with
		want, say string
	}{
		{with{"identifier": ""}, "error missing-member", "identifier is missing"},
		{with{"displayName": `" "`}, "error missing-member", "displayName is missing"},
		{with{"type": `null`}, "error missing-member", "type is missing"},
		{with{"displayName": `7`}, "error wrong-type", "a number, not a string"},
		{with{"data": `{}`}, "error url-and-data", "keep one"},
		{with{"url": ""}, "error no-url-or-data", "add the url"},
		{with{"url": "", "data": `[1]`}, "error wrong-type", "data is not a JSON object"},
		{with{"type": `"tool"`}, "error invalid-type", `type "tool" is not a media type`},
		{with{"type": `"mcp"`}, "note type-shorthand", "write application/mcp-server-card+json"},
		{with{"type": `"a/b "`}, "error invalid-type", "remove the spaces"},
		{with{"type": `"a/b;x=1;X=2"`}, "error invalid-type", "not a media type"},
		{with{"identifier": `"urn:air:shop.example.com:a:b:c"`}, "error invalid-identifier", `write "urn:air:shop.example.com:a.b:c"`},
		{with{"identifier": `"urn:acme:mcp:weather"`}, "error invalid-identifier", `write "urn:air:shop.example.com:mcp:weather"`},
		{with{"identifier": `"my search"`}, "error invalid-identifier", `write "my-search"`},
		{with{"identifier": `"https://shop.example.com/x"`}, "error invalid-identifier", `write "urn:air:shop.example.com:x"`},
		{with{"identifier": `"urn:air:https://Shop.example.com:x"`}, "error invalid-identifier", `write "urn:air:shop.example.com:x"`},
		{with{"identifier": `"did:web:shop.example.com"`}, "error invalid-identifier", "neither"},
		{with{"identifier": `"urn:air:a..b:x"`}, "error invalid-identifier", "urn:air:shop.example.com:x"},
		{with{"url": `"https://shop.example.com/{id}"`}, "error invalid-url", "%7Bid%7D"},
		{with{"url": `"shop.example.com/a.json"`}, "error invalid-url", `write "https://shop.example.com/a.json"`},
		{with{"url": `"localhost:3000/a.json"`}, "error invalid-url", "https://localhost:3000"},
		{with{"url": `"https:///a"`}, "error invalid-url", "full URL"},
		{with{"url": `"/100%"`}, "error invalid-url", "percent-encode"},
		{with{"updatedAt": `"01/02/2026"`}, "error invalid-date", "1 February 2026 or 2 January 2026"},
		{with{"updatedAt": `"2026-02-30"`}, "error invalid-date", "RFC 3339"},
		{with{"updatedAt": `"2026-02-03T1:00:00Z"`}, "note date-notation", "RFC 3339"},
		{with{"metadata": `{"a":[1],"b":null}`}, "error invalid-metadata", `metadata "a" is a list`},
		{with{"metadata": `"x"`}, "error wrong-type", "not an object"},
		{with{"tags": `["a",1]`}, "error wrong-type", "holds a number"},
		{with{"@id": `1`}, "error wrong-type", "@id"},
		{with{"@context": `"not a url"`}, "error wrong-type", "@context"},
		{with{"Identifier": `"urn:air:bank.example:x"`}, "error member-case", "rename it to identifier"},
		{with{"trustManifest": `{}`}, "error trust-identity-missing", "did:web"},
		{with{"trustManifest": `{"identity":"did:web:bank.example"}`}, "error trust-domain", "did:web:shop.example.com"},
		{with{"trustManifest": `{"identity":"spiffe://bank.example/x"}`}, "error trust-domain", "bank.example"},
		{with{"trustManifest": `{"identity":"https://shop.example.com@bank.example/"}`}, "error trust-domain", "bank.example"},
		{with{"trustManifest": `{"identity":"bank.example"}`}, "error trust-domain", "bank.example"},
		{with{"trustManifest": `{"identity":"did:web:com"}`}, "error trust-domain", "did:web:com"},
		{with{"trustManifest": `{"identity":"did:web:example.com%3A8443:agents"}`}, "", ""},
		{with{"trustManifest": `{"identity":"did:key:z6Mk"}`}, "", ""},
		{with{"representativeQueries": ""}, "warning no-queries", "harder to find"},
		{with{"representativeQueries": `["find a red bike"]`}, "warning query-count", "only one"},
		{with{"representativeQueries": `["a b c","a b d","a b e","a b f","a b g","a b h"]`}, "warning query-count", "6 queries"},
		{with{"representativeQueries": `["find a bike","Find a  bike"]`}, "warning query-repeated", "repeated"},
		{with{"representativeQueries": `["find a bike","bikes & parts"]`}, "warning query-label", `"bikes & parts"`},
		{with{"representativeQueries": `["find a bike","List  bikes"]`}, "note query-label", "bikes"},
		{with{"representativeQueries": `["今天天气如何","自転車を探す","หาร้านอาหารใกล้ฉัน"]`}, "", ""},
		{with{"representativeQueries": `["今天天气如何","天气"]`}, "warning query-label", "天气"},
		{with{"identifier": `"tools/search"`}, "warning identifier-slash", "tools.search"},
		{with{"type": `"text/markdown"`}, "warning unusual-type", "agent-skills+md"},
		{with{"type": `"application/a2a-agent-card+json; v=1"`}, "warning unusual-type", "parameters"},
		{with{"type": `"text/markdown; profile=\"urn:air:agent-skills\""`}, "", ""},
		{with{"url": `"htps://shop.example.com/a"`}, "warning unusual-scheme", "write https://"},
		{with{"url": `"http://localhost:3000/a"`}, "warning private-url", "public URL"},
		{with{"url": `"http://[fd00::1]/a"`}, "warning private-url", "public URL"},
		{with{"identifier": `"urn:air:bank.example:x"`}, "warning foreign-publisher", "bank.example"},
	} {
		served, findings := publish(document(entry(tc.changes)), manifest.Operator)
		if summary(findings) != tc.want || len(findings) > 0 && !strings.Contains(findings[0].String(), tc.say) {
			t.Errorf("%v: got %v; want %s saying %q", tc.changes, findings, tc.want, tc.say)
		}
		if leftOut := strings.Contains(served, `"entries":[]`); leftOut != strings.HasPrefix(tc.want, "error") {
			t.Errorf("%v: served %s", tc.changes, served)
		}
	}
}

func TestUntrustedAuthorsMayOnlyNameTheirOwnDomain(t *testing.T) {
	nested := func(member string) with {
		return with{"url": "", "type": `"application/ai-catalog+json"`, "data": `{"entries":[{"data":{"entries":[{` + member + `}]}}]}`}
	}
	for doc, want := range map[string]string{
		document(entry(with{"identifier": `"urn:air:www.shop.example.com:x"`})):                                "",
		document(entry(with{"identifier": `"urn:air:example.com:x"`})):                                         "error foreign-publisher",
		document(entry(with{"identifier": `"urn:air:a.shop.example.com:x"`})):                                  "error foreign-publisher",
		document(entry(with{"trustManifest": `{"identity":"did:web:example.com"}`})):                           "error trust-domain",
		document(entry(with{"trustManifest": `{"identity":"shop.example.com","Identity":"bank.example"}`})):    "error trust-domain",
		document(entry(with{"trustManifest": `{"identity":"https://id.shop.example.com/"}`})):                  "",
		document(entry(nested(`"identifier":"urn:air:bank.example:x"`))):                                       "error foreign-publisher",
		document(entry(nested(`"identifier":"urn:air:shop.example.com:x"`))):                                   "",
		document(entry(nested(`"id":"urn:ai:bank.example:x"`))):                                                "error foreign-publisher",
		document(entry(nested(`"trustManifest":{"identity":"did:web:bank.example"}`))):                         "error trust-domain",
		document(entry(nested(`"data":{"host":{"identifier":"did:web:bank.example"}}`))):                       "error foreign-host",
		document(entry(with{"@id": `"urn:air:bank.example:x"`})):                                               "error foreign-publisher",
		document(strings.Replace(entry(nil), "{", `{"identifier":"x",`, 1)):                                    "error repeated-member",
		`{"host":{"displayName":"x","identifier":"did:web:bank.example"},"entries":[]}`:                        "error foreign-host",
		`{"host":{"displayName":"x","trustManifest":{"identity":"https://bank.example"}},"entries":[]}`:        "error trust-domain",
		`{"host":{"displayName":"x","identifier":"did:web:shop.example.com","logoUrl":"/l.png"},"entries":[]}`: "",
	} {
		served, findings := publish(doc, manifest.Untrusted)
		if summary(findings) != want || strings.Contains(served, "bank") {
			t.Errorf("%s\ngot %v and %s; want %q", doc, findings, served, want)
		}
	}
}

func TestUniqueness(t *testing.T) {
	v := func(version string) string { return entry(with{"version": version}) }
	for doc, want := range map[string]string{
		document(v(`"1"`), v(`"2"`)):                                "",
		document(v(`"1"`), v(`"1"`)):                                "error duplicate-identifier",
		document(v(`"1"`), v("")):                                   "error duplicate-identifier",
		document(v(""), v(`"1"`)):                                   "error duplicate-identifier",
		document(entry(nil), entry(with{"identifier": `"search"`})): "error duplicate-identifier",
	} {
		if _, findings := publish(doc, manifest.Operator); summary(findings) != want {
			t.Errorf("%s\ngot %v; want %q", doc, findings, want)
		}
	}
}

func TestCheckBeforeTheSiteIsKnown(t *testing.T) {
	parsed, _ := manifest.Parse("", []byte(document(
		entry(with{"identifier": `"mcp:search"`, "url": `"/a"`, "trustManifest": `{"identity":"any.example"}`}),
		entry(with{"identifier": `"a:b:c"`}),
	)))
	_, findings := parsed.Check(manifest.Site{}, manifest.Operator)
	if summary(findings) != "error invalid-identifier" || findings[0].Fix != `write "a.b:c"` {
		t.Errorf("got %v", findings)
	}
}

func TestVerifyExpandsNothing(t *testing.T) {
	_, findings := manifest.Verify("", []byte(document(
		entry(with{"identifier": `"search"`, "url": `"/a"`}),
		entry(with{"identifier": `"urn:air:bank.example:x"`, "description": `"` + strings.Repeat("x", 500_000) + `"`}),
	)), shop.Publisher)
	want := "error invalid-identifier, error invalid-url, error foreign-publisher, warning large-manifest"
	if diff := cmp.Diff(want, summary(findings)); diff != "" {
		t.Error(diff)
	}
}

func TestMerge(t *testing.T) {
	named := func(name, version string) manifest.Entry { return manifest.Entry{Identifier: name, Version: version} }
	merged, findings := manifest.Merge(
		&manifest.Manifest{File: "first", Entries: []manifest.Entry{named("a", "1"), named("a", "2")}},
		nil,
		&manifest.Manifest{File: "second", Host: &manifest.Host{DisplayName: "Second"}, Entries: []manifest.Entry{named("a", "3"), named("b", "")}},
		&manifest.Manifest{Host: &manifest.Host{DisplayName: "Third"}},
	)
	want := `{"specVersion":"1.0","host":{"displayName":"Second"},"entries":[{"identifier":"a","version":"1"},{"identifier":"a","version":"2"},{"identifier":"b"}]}` + "\n"
	if got := string(merged.Encode("")); got != want || summary(findings) != "note shadowed" {
		t.Errorf("got %s and %v", got, findings)
	}
}
