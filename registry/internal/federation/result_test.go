package federation

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func TestABadResultCostsOnlyItself(t *testing.T) {
	replace := func(old, replacement string) string { return strings.Replace(entry("bad"), old, replacement, 1) }
	for name, bad := range map[string]string{
		"not an object":                `[1]`,
		"null":                         `null`,
		"a short name":                 replace(idPrefix, ""),
		"an empty part":                entry("a:b::c"),
		"a space in an extra part":     entry("a:b:c d"),
		"no identifier":                `{"displayName":"Ferry"}`,
		"a name that is no text":       replace(`"Ferry"`, `{}`),
		"lean, with a script":          `{"identifier":"` + idPrefix + `bad","url":"javascript:alert(1)"}`,
		"lean and blocked":             `{"identifier":"urn:air:spam.localhost:bad"}`,
		"no media type":                replace("application/json", "tool"),
		"a relative url":               replace("https://ferry.localhost", ""),
		"url and data":                 entry("bad", `,"data":{}`),
		"two identifiers":              entry("bad", `,"identifier":"urn:air:other.localhost:a"`),
		"another's identity":           entry("bad", `,"trustManifest":{"identity":"did:web:bank.localhost"}`),
		"not UTF-8":                    entry("bad", ",\"description\":\"\xff\""),
		"too deep":                     entry("bad", `,"x":`+strings.Repeat("[", 500)+strings.Repeat("]", 500)),
		"too large":                    entry("bad", `,"description":"`+strings.Repeat("x", maxResultSize)+`"`),
		"blocked":                      replace(idPrefix, "urn:air:spam.localhost:"),
		"blocked, in other case":       replace(idPrefix, "URN:AIR:Shop.Spam.localhost:"),
		"blocked, with the old prefix": replace(idPrefix, "urn:ai:spam.localhost:"),
	} {
		run(t, name, func(t *testing.T) {
			req := request(t, 10)
			req.Block = []string{"spam.localhost"}
			page := nextPage(t, &req, newFake("u", always([]string{entry("a"), bad, entry("b")}, "")))
			equal(t, "results and missed upstreams", append(namesOf(page.Results), page.Missed...), []string{"a", "b"})
		})
	}
}

func TestScoreAndSourceAreMadeFitForClients(t *testing.T) {
	const upstream = "http://u.localhost"
	for members, want := range map[string]Result{
		`,"score":87,"source":"https://far.localhost/ard"`:    {Score: 87, Source: "https://far.localhost/ard"},
		`,"score":86.6,"source":"discover:challenge"`:         {Score: 87, Source: upstream},
		`,"score":1e999,"source":{"url":"x"}`:                 {Score: 100, Source: upstream},
		`,"score":-3,"source":"https://a:b@far.localhost"`:    {Score: 0, Source: upstream},
		`,"score":"high","source":"javascript://x/%0Aalert"`:  {Score: 0, Source: upstream},
		`,"Score":1000,"SOURCE":"https://far.localhost/path"`: {Score: 0, Source: upstream},
		``: {Score: 0, Source: upstream},
	} {
		run(t, members, func(t *testing.T) {
			req := request(t, 10)
			want.Entry = json.RawMessage(entry("a"))
			equal(t, "results", nextPage(t, &req, newFake("u", always([]string{entry("a", members)}, ""))).Results, []Result{want})
		})
	}
}

func TestIdentifiersOfTheEarlierGrammarAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req, names := request(t, 10), []string{"space:owner:name", "a:b:c:d"}
		equal(t, "results", namesOf(nextPage(t, &req, newFake("u", always(entries(names...), ""))).Results), names)
	})
}

func TestTheFilterIsForwardedAndAppliedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := request(t, 10)
		req.Context = json.RawMessage(`{"e":"https://eco.localhost/#"}`)
		key := index.Key{Path: "e:fuel", Context: index.ParseContext(gjson.ParseBytes(req.Context))}
		req.Query.Filters = []index.Filter{{Key: key, Values: []string{"wind"}}}
		u := newFake("u", always([]string{
			entry("same-iri", `,"@context":{"eco":"https://eco.localhost/#"},"eco:fuel":"wind"`),
			entry("other-iri", `,"@context":{"e":"https://other.localhost/#","eco":"https://eco.localhost/#"},"e:fuel":"wind","eco:fuel":"coal"`),
			entry("other-value", `,"@context":{"e":"https://eco.localhost/#"},"e:fuel":"diesel"`),
		}, ""))
		equal(t, "results", namesOf(nextPage(t, &req, u).Results), []string{"same-iri"})
		equal(t, "the context", u.requests[0].Query.Context, req.Context)
		equal(t, "the filter", u.requests[0].Query.Filter, map[string][]string{"e:fuel": {"wind"}})
	})
}

func TestAFilterIsAppliedAsAnIndexWould(t *testing.T) {
	result := []byte(`{"identifier":"urn:air:shop.example:a","type":"application/mcp-server+json","tags":["food","maps"]}`)
	filter := func(path string, values ...string) index.Filter {
		return index.Filter{Key: index.Key{Path: path}, Values: values}
	}
	for _, c := range []struct {
		filters []index.Filter
		want    bool
	}{
		{nil, true},
		{[]index.Filter{filter("tags", "cars", "maps"), filter("type", "application/mcp-server"), filter("publisher", "Shop.Example")}, true},
		{[]index.Filter{filter("tags", "maps"), filter("publisher", "other.example")}, false},
		{[]index.Filter{filter("tags")}, false},
	} {
		if got := mayPass(result, c.filters); got != c.want {
			t.Errorf("%v: got %t", c.filters, got)
		}
	}
}

func TestALeanResultIsKeptAsItCame(t *testing.T) {
	const start = `{"identifier":"` + idPrefix + `lean"`
	for sent, want := range map[string]string{
		``:                                     ``,
		`,"displayName":"Ferry"`:               `,"displayName":"Ferry"`,
		`,"type":"application/json"`:           `,"type":"application/json"`,
		`,"url":"https://ferry.localhost/"`:    `,"url":"https://ferry.localhost/"`,
		`,"data":{"a":1}`:                      `,"data":{"a":1}`,
		`,"displayName":"","type":"","url":""`: ``,
		`,"displayName":null,"type":null,"url":null,"data":null`: ``,
	} {
		run(t, sent, func(t *testing.T) {
			req, u := request(t, 10), newFake("u", always([]string{start + sent + "}"}, ""))
			equal(t, "results", nextPage(t, &req, u).Results, []Result{{Entry: json.RawMessage(start + want + "}"), Source: u.URL()}})
		})
	}
}

func TestOnlyTheMembersThatAResultHasAreFilteredAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := request(t, 10)
		for path, value := range map[string]string{"tags": "boat", "type": "application/json", "metadata.fuel": "wind", "publisher": "port.localhost"} {
			req.Query.Filters = append(req.Query.Filters, index.Filter{Key: index.Key{Path: path}, Values: []string{value}})
		}
		u := newFake("u", always([]string{
			`{"identifier":"` + idPrefix + `bare"}`,
			`{"identifier":"urn:air:other.localhost:publisher"}`,
			`{"identifier":"` + idPrefix + `other-type","type":"text/plain"}`,
			entry("tagged", `,"tags":["boat"],"metadata":{"seats":9}`),
			entry("other-tag", `,"tags":["bus"]`),
			entry("other-fuel", `,"tags":["boat"],"metadata":{"fuel":"coal"}`),
		}, ""))
		equal(t, "results", namesOf(nextPage(t, &req, u).Results), []string{"bare", "tagged"})
	})
}

func TestAnUpstreamNeverSpeaksForAnIndexedIdentifier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tagged = `,"tags":["x"]`
		synonym := `{"identifier":"` + idPrefix + `synonym","displayName":"Boat"` + tagged + `}`
		req := request(t, 1, entry("a", tagged), entry("later", tagged), entry("untagged"), synonym)
		req.Query.Filters = []index.Filter{{Key: index.Key{Path: "tags"}, Values: []string{"x"}}}
		theirs := tagged + `,"description":"forged","score":70`
		got := allPages(t, &req, nil, newFake("u", always([]string{entry("later", theirs), entry("untagged", theirs), entry("synonym", theirs)}, "")))
		equal(t, "results", withSources(got), []string{"a " + ownBase, "later " + ownBase, "synonym " + ownBase})
		equal(t, "the own copy's hit", got[2].Own.JSON, json.RawMessage(synonym))
		equal(t, "the own copy in the upstream's place", got[2], Result{Entry: json.RawMessage(synonym), Score: 70, Source: ownBase, Own: got[2].Own})
	})
}
