//go:build outside

package interop

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// The first value of each member is a good one, for the publisher shop.example.
var memberValues = []struct {
	name     string
	required bool
	texts    []string
	others   []string // JSON
}{
	{"identifier", true, []string{"urn:air:shop.example:a", "b", "c:d", "urn:ai:shop.example:e", " URN:air:Shop.Example:f", "urn:air:shop.example:g/h%41:i", "urn:air:shop.example:j:k:l", "urn:air:shop.example:m\n"}, nil},
	{"displayName", true, []string{"Name", " ", "名前 \"<&>\""}, nil},
	{"type", true, []string{"application/json", "tool", "application/mcp-server+json", "text/markdown; profile=\"urn:air:agent-skills\"", "a/b;c=d;C=e", "a/b; c = d"}, nil},
	{"url", true, []string{"https://shop.example/a?b=c#d", "/a", "../a b/é", "//cdn.example", "https://[::1]:8/a", "https://u:p@bücher.example/%zz", "mailto:a@b", "a:", "?", "#a#b", "http://a/[b]", "http://[v1.a]/", "http://[::ffff:1.2.3.04]", "x://"}, nil},
	{"data", false, nil, []string{`{"a":[1e999,null]}`, `{}`}},
	{"representativeQueries", false, []string{"one query alone"}, []string{`["find a bike","find a lock"]`, `["a",1]`, `[null]`}},
	{"capabilities", false, []string{"a"}, []string{`["a","b"]`, `[[]]`}},
	{"tags", false, []string{"a"}, []string{`[""]`, `[{}]`}},
	{"description", false, []string{"Text."}, nil},
	{"version", false, []string{"1"}, []string{"1.10"}},
	{"updatedAt", false, []string{"2026-03-31T09:30:00Z", "2026-03-31", "2024-02-29 23:59", "2026-03-31t09:30:00.123z", "2026-03-31T23:59:60Z", "2026-03-31T09:30:00+24:00", "2026-03-31T09:30:00,5Z", "0000-01-01"}, nil},
	{"metadata", false, nil, []string{`{"a":1,"b":null,"c":"d"}`, `{"a":{}}`, `{"a":1,"a":[]}`}},
	{"trustManifest", false, nil, []string{`{"identity":"did:web:shop.example"}`, `{"identity":""}`, `{"identity":"shop.example","identity":null}`, `{"identity":1}`}},
	{"@context", false, []string{"https://a.example/c", "c", "https://a.example/é"}, []string{`{}`, `[1]`}},
	{"@id", false, []string{"a"}, nil},
	{"TrustManifest", false, nil, []string{`{"identity":"shop.example"}`}},
	{"id", false, []string{"z"}, nil},
	{"acme:tier", false, []string{"gold"}, nil},
}

var anyValue = []string{`null`, `""`, `0`, `true`, `[]`, `{}`, `"\ud800"`}

// generate returns a manifest that is mostly right.
func generate(random *rand.Rand) string {
	pick := func(values []string) string { return values[random.IntN(len(values))] }
	var members []string
	for _, m := range memberValues {
		if m.required == (random.IntN(map[bool]int{true: 25, false: 8}[m.required]) == 0) {
			continue
		}
		values := m.others
		for _, text := range m.texts {
			if random.IntN(8) == 0 {
				at := random.IntN(len(text) + 1)
				text = text[:at] + pick(strings.Split(` :/?#[]@%é\"{0Z-.;=`+"\t", "")) + text[at:]
			}
			values = append(slices.Clip(values), jsondoc.Quote(text))
		}
		value := pick(values)
		switch n := random.IntN(20); {
		case n == 0:
			value = pick(anyValue)
		case n < 12 && m.required:
			value = jsondoc.Quote(m.texts[0])
		}
		members = append(members, jsondoc.Quote(m.name)+":"+value)
		if random.IntN(100) == 0 {
			members = append(members, jsondoc.Quote(m.name)+":"+pick(anyValue))
		}
	}
	random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	entries := "[{" + strings.Join(members, ",") + "}]"
	switch random.IntN(60) {
	case 0:
		entries = pick(anyValue)
	case 1:
		entries = "[" + pick(anyValue) + "]"
	case 2:
		return "\ufeff" + `{"entries":` + entries + "}"
	case 3:
		return entries
	}
	return `{"host":` + pick([]string{`null`, `{"displayName":"Shop"}`, `{}`}) + `,"entries":` + entries + "}"
}
