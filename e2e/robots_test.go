package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/canned"
	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

const (
	rules    = "User-agent: *\nDisallow: /private/\n"
	agentmap = "Agentmap: http://shop.example/.well-known/ard.json\n"
)

func TestRobotsFromAnApp(t *testing.T) {
	answer := func(code int, body string, headers ...string) http.HandlerFunc {
		return canned.Reply(code, body, append([]string{"Content-Type: text/plain"}, headers...)...)
	}
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	atLimit := strings.Repeat("#", 512<<10-1) + "\n"
	app := newMock(t, nil)
	c := testbed.Site(t, "%sencode\nreverse_proxy %s", ard("agentmap"), app.addr)
	for name, tc := range map[string]struct {
		app    http.HandlerFunc
		status int
		want   string
	}{
		"rules":              {files(map[string]string{"/robots.txt": rules}), 200, rules + agentmap},
		"no final newline":   {answer(200, "User-agent: *"), 200, "User-agent: *\n" + agentmap},
		"CRLF and a BOM":     {answer(200, "\ufeff"+crlf(rules)), 200, "\ufeff" + crlf(rules+agentmap)},
		"empty":              {answer(200, ""), 200, agentmap},
		"the line is there":  {answer(200, strings.ToLower(agentmap)+rules), 200, strings.ToLower(agentmap) + rules},
		"another line":       {answer(200, "Agentmap: /other\n# "+agentmap), 200, "Agentmap: /other\n# " + agentmap + agentmap},
		"labelled as HTML":   {answer(200, rules, "Content-Type: text/html"), 200, rules + agentmap},
		"a fallback page":    {singlePageApp, 200, agentmap},
		"404":                {answer(404, "gone", "Content-Encoding: br"), 200, agentmap},
		"410":                {answer(410, "gone"), 200, agentmap},
		"403":                {answer(403, "no"), 403, "no"},
		"503":                {answer(503, "later"), 503, "later"},
		"a redirect":         {answer(301, "", "Location: /r.txt"), 301, ""},
		"no-transform":       {answer(200, rules, "Cache-Control: no-transform"), 200, rules},
		"compressed unasked": {answer(200, codec.Encoded("gzip", rules), "Content-Encoding: gzip"), 200, rules},
		"UTF-16":             {answer(200, "\xff\xfeU\x00"), 200, "\xff\xfeU\x00"},
		"at the limit":       {answer(200, atLimit), 200, atLimit + agentmap},
		"past the limit":     {answer(200, atLimit+"#"), 200, atLimit + "#"},
	} {
		t.Run(name, func(t *testing.T) {
			app.set(tc.app)
			headers := []string{"Host: shop.example", "Accept-Encoding: gzip", "Range: bytes=5-", `If-None-Match: "stale"`}
			got := c.Get("/robots.txt", headers...)
			expect(t, got, tc.status)
			equal(t, "body", got.Body, tc.want)
			expect(t, c.Do("HEAD", "/robots.txt", "", headers...), tc.status, "Etag: "+got.Header.Get("Etag"))
			if strings.HasSuffix(tc.want, agentmap) {
				expect(t, got, 200, fmt.Sprint("Content-Length: ", len(tc.want)))
				expect(t, c.Get("/robots.txt", "Host: shop.example", "If-None-Match: "+got.Header.Get("Etag")), 304)
			}
		})
	}

	app.set(answer(200, "User-agent: *\nDisallow: /pri", "Content-Length: 100"))
	if got, err := c.Try("GET", "/robots.txt", ""); err == nil {
		t.Errorf("a file that was cut short came out whole: %q", got.Body)
	}
}

func TestRobotsFromCaddy(t *testing.T) {
	withRules := t.TempDir()
	testbed.WriteFile(t, withRules, "robots.txt", rules)
	testbed.WriteFile(t, withRules, "robots.txt.gz", codec.Encoded("gzip", rules))
	for rest, want := range map[string]string{
		"root " + withRules + "\nfile_server {\nprecompressed\n}":                  "200 " + rules + agentmap,
		"root " + t.TempDir() + "\nfile_server\nhandle_errors {\nrespond sorry\n}": "200 " + agentmap,
		"": "200 " + agentmap,
		"error 404\nhandle_errors {\nreverse_proxy " + testbed.App(t, files(map[string]string{"/robots.txt": rules})) + "\n}": "200 " + rules + agentmap,
		basicAuth: "401 ",
		"reverse_proxy 127.0.0.1:" + testbed.FreePort(): "502 ",
	} {
		c := testbed.Site(t, "%s%s", ard("agentmap"), rest)
		got := c.Get("/robots.txt", "Host: shop.example", "Accept-Encoding: gzip")
		equal(t, "warnings of a second directive", len(c.Logs("two ard directives")), 0)
		equal(t, rest, fmt.Sprint(got.Status, " ", got.Body), want)
	}
	equal(t, "without the option", testbed.Site(t, "%sroot %s\nfile_server", ard(), withRules).Get("/robots.txt").Body, rules)
}
