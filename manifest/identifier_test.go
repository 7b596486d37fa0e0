package manifest_test

import (
	"fmt"
	"testing"

	"github.com/caddyard/caddy-ard/manifest"
)

func TestOnlyARegistryAcceptsMoreColons(t *testing.T) {
	const refused = "0 error invalid-identifier"
	for _, c := range []struct {
		author   manifest.Author
		id, want string
	}{
		{manifest.Crawled, "shop.test:team:repo:deploy", "1 warning identifier-colons"},
		{manifest.Crawled, "shop.test:repo:deploy", "1"},
		{manifest.Crawled, "shop.test:team::deploy", refused},
		{manifest.Crawled, "shop.test:team:repo:two words", refused},
		{manifest.Crawled, "other.test:team:repo:deploy", "0 error foreign-publisher warning identifier-colons"},
		{manifest.Untrusted, "shop.test:team:repo:deploy", refused},
		{manifest.Operator, "shop.test:team:repo:deploy", refused},
	} {
		m, _ := manifest.Parse("", fmt.Appendf(nil, `{"entries":[{"identifier":"urn:air:%s","displayName":"Deploy","type":"application/json",
			"url":"https://shop.test/a","representativeQueries":["ship a new release","roll a release back"]}]}`, c.id))
		valid, findings := m.Check(manifest.Site{Origin: "https://shop.test", Publisher: "shop.test"}, c.author)
		got := fmt.Sprint(len(valid.Entries))
		for _, f := range findings {
			got += fmt.Sprintf(" %s %s", f.Severity, f.Code)
		}
		if got != c.want {
			t.Errorf("%s by author %d gives %q, want %q", c.id, c.author, got, c.want)
		}
	}
}
