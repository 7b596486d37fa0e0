package manifest_test

import (
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/manifest"
)

func hints(findings manifest.Findings) (all []string) {
	for _, f := range findings {
		if _, meant, ok := strings.Cut(f.Message, "probably meant as "); ok {
			all = append(all, meant)
		}
	}
	return all
}

func TestAMisspeltMemberGetsTheNameThatWasMeant(t *testing.T) {
	for meant, names := range map[string]string{
		"representativeQueries": "queries Queries representative_queries representative-queries representativeQuery representativeQuerys representitiveQueries examples",
		"displayName":           "title display_name Name dispalyName displyName",
		"identifier":            "ID identifir indentifier",
		"type":                  "media_type mimeType tpye",
		"url":                   "uri href ulr",
		"description":           "desc descrption summary",
		"tags":                  "keywords tag",
		"capabilities":          "capability capabilitis",
		"updatedAt":             "updated_at lastModified",
	} {
		for name := range strings.FieldsSeq(names) {
			served, findings := publish(document(entry(with{meant: "", name: `"zq"`})), manifest.Operator)
			if got := hints(findings); len(got) != 1 || got[0] != meant {
				t.Errorf("%s gets the hints %v, want %s", name, got, meant)
			}
			if strings.Contains(served, `"zq"`) && !strings.Contains(served, `"`+name+`":`) {
				t.Errorf("%s is renamed: %s", name, served)
			}
		}
	}
	for doc, meant := range map[string]string{
		`{"entry": {}}`: "entries", `{"resources": []}`: "entries", `{"Entries": []}`: "entries", `{"entires": []}`: "entries",
		`{"Host": {}, "entries": []}`:                                     "host",
		`{"host": {"name": "A"}, "entries": []}`:                          "displayName",
		`{"host": {"displayName": "A", "logo_url": "/a"}, "entries": []}`: "logoUrl",
		document(entry(with{"trust_manifest": `{}`})):                     "trustManifest",
	} {
		if _, findings := manifest.Verify("", []byte(doc), shop.Publisher); strings.Join(hints(findings), " ") != meant {
			t.Errorf("%s gets %v, want a hint at %s", doc, findings, meant)
		}
	}
}

func TestAnExtensionGetsNoHint(t *testing.T) {
	for _, members := range []with{
		{"title": `"A"`, "name": `"a"`, "queries": `["a"]`, "mediaType": `"a/b"`, "endpoint": `"/a"`, "inline": `{}`},
		{"tags": `["a"]`, "keywords": `["b"]`},
		{"x-tags": `["a"]`, "acme:tags": `["a"]`, "_tags": `["a"]`, "@type": `"A"`, "com.acme.tags": `["a"]`},
		{"keywords": `["a"]`, "@context": `["https://acme.example/", {"keywords": "https://schema.org/keywords"}]`},
		{"versions": `["1"]`, "summary": `{"calls": 1}`, "keywords": `[{"a": 1}]`},
		{"date": `{}`, "tabs": `["a"]`, "tasks": `["a"]`, "createdAt": `"a"`, "updatedBy": `"a"`, "versionId": `"a"`, "descriptor": `"a"`, "": `"a"`},
		{"url": "", "data": `{}`, "href": `"/a"`},
	} {
		if _, findings := publish(document(entry(members)), manifest.Operator); len(findings) > 0 {
			t.Errorf("%v gets %v", members, findings)
		}
	}
}
