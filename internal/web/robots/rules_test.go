package robots

import (
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func allows(t testing.TB, rules Rules, path string) bool {
	t.Helper()
	u, err := url.Parse("https://shop.test" + path)
	if err != nil {
		t.Fatal(err)
	}
	return rules.Allows(u)
}

// The numbers are those of the sections of RFC 9309.
func TestRulesMatchAsRFC9309Says(t *testing.T) {
	const all = "User-agent: *\n"
	const groups = all + "Disallow: *.gif$\nDisallow: /example/\nAllow: /publications/\n\n" +
		"User-Agent: foobot\nDisallow:/\nAllow:/example/page.html\nAllow:/example/allowed.gif\n\n" +
		"User-Agent: barbot\nUser-Agent: bazbot\nDisallow: /example/page.html\n\nUser-Agent: quxbot\n"
	for _, c := range []struct{ name, agent, file, allowed, forbidden string }{
		{"5.1 any other crawler", "caddy-ard", groups, "/ /publications/a.gif /a.gifs", "/a/b.gif /example/a"},
		{"5.1 a group of its own", "foobot", groups, "/example/page.html /example/allowed.gif /robots.txt", "/ /publications/"},
		{"5.1 a shared group", "bazbot", groups, "/a.gif /example/", "/example/page.html"},
		{"5.1 an empty group", "quxbot", groups, "/a.gif /example/page.html", ""},
		{"5.2 the longest match", "a", all + "Allow: /example/page/\nDisallow: /example/page/disallowed.gif", "/example/page/a", "/example/page/disallowed.gif"},
		{"2.2.1 groups are merged", "a", "User-agent: A\nDisallow: /foo\nUser-agent: b\nDisallow: /b\nUser-agent: a/1.0\nDisallow: /baz", "/b", "/foo /baz"},
		{"2.2.1 the whole name", "caddy-ard", "User-agent: caddy\nUser-agent: caddy-ard-next\nDisallow: /\n" + all + "Disallow: /a", "/b", "/a"},
		{"2.2.2 a rule without a group", "a", "Disallow: /\n" + all + "Disallow: /a", "/b", "/a"},
		{"2.2.2 Allow wins a tie", "a", all + "Disallow: /a\nAllow: /a\nAllow: /b\nDisallow: /b", "/a /b", ""},
		{"2.2.2 from the first octet", "a", all + "Disallow: /a*c\nDisallow: /d$", "/x/abc /x/d /ABC", "/abc /d"},
		{"2.2.2 a query", "a", all + "Disallow: /foo/bar?baz=https://foo.bar", "/foo/bar", "/foo/bar?baz=https%3A%2F%2Ffoo.bar"},
		{"2.2.2 escapes", "a", all + "Disallow: /a/ツ\nDisallow: /b/%e3%83%84\nDisallow: /%62%61%7A\nDisallow: /c%2fd", "/c/d", "/a/%E3%83%84 /b/ツ /baz /c%2Fd"},
		{"2.2.3 special characters", "a", all + "Disallow: /a-%2A.html\nDisallow: /foo-%24 # price", "/a-b.html /foo-", "/a-*.html /foo-$"},
		{"2.2.3 a wildcard alone", "a", all + "Disallow: *", "/robots.txt", "/ /a"},
		{"2.2.4 other records", "a", "User-agent: a\nSitemap: /map\nUser-agent: b\nDisallow: /", "", "/a"},
		{"an empty rule ends the names", "a", "User-agent: a\nDisallow:\n" + all + "Disallow: /", "/a", ""},
		{"a byte-order mark and CR", "a", "\ufeffuser-agent : *\r\tDISALLOW : /a \rAllow: /a/b\r", "/a/b", "/a"},
	} {
		rules := Parse([]byte(c.file), c.agent)
		for want, paths := range map[bool]string{true: c.allowed, false: c.forbidden} {
			for path := range strings.FieldsSeq(paths) {
				if allows(t, rules, path) != want {
					t.Errorf("%s: %s is allowed: %t", c.name, path, !want)
				}
			}
		}
	}
}

func TestAPatternMatchesAsItsRegularExpressionDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) (text string) {
		for range random.IntN(7) {
			text += string(letters[random.IntN(len(letters))])
		}
		return "/" + text
	}
	for range 5000 {
		pattern, path := word("ab*")+[]string{"", "$"}[random.IntN(2)], word("ab")
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*")).MatchString(path)
		if allows(t, Parse([]byte("User-agent: *\nDisallow: "+pattern), "a"), path) == want {
			t.Fatalf("%s matches %s: %t", pattern, path, !want)
		}
	}
}

func largestFile(line string) []byte {
	return []byte("User-agent: *\n" + strings.Repeat(line+"\n", MaxBytes/(len(line)+1)))
}

func TestOnlyALongPathIsTooCostlyForTheLargestFile(t *testing.T) {
	rules := Parse(largestFile("Allow:*"), "a")
	if !allows(t, rules, "/.well-known/ai-catalog.json") || allows(t, rules, "/"+strings.Repeat("a", 4000)) {
		t.Error("a well-known path must be allowed, and one of 4,000 bytes refused")
	}
}

func BenchmarkHostileFile(b *testing.B) {
	for name, c := range map[string]struct {
		line       string
		pathLength int
	}{
		"many rules":     {"Allow:*aab", 40},
		"many wildcards": {"Allow:" + strings.Repeat("*a", 2000) + "b", 4096},
		"long pieces":    {"Allow:*" + strings.Repeat("a", 250) + "b", 1000},
	} {
		rules, path := Parse(largestFile(c.line), "a"), "/"+strings.Repeat("a", c.pathLength)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				allows(b, rules, path)
			}
		})
	}
}
