package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

var ownHeaders = []string{"Access-Control-Allow-Origin: *", "Access-Control-Expose-Headers: ETag", "Cache-Control: public, max-age=300"}

func TestManifest(t *testing.T) {
	c := testbed.Site(t, "%sreverse_proxy %s", ard(), testbed.App(t, singlePageApp))
	c.EachProtocol(t, func(t *testing.T, c testbed.Client) {
		got := c.Manifest("shop.example")
		equal(t, "body", got.Body, `{"specVersion":"1.0","host":{"displayName":"shop.example"},"entries":[{"identifier":"urn:air:shop.example:search",`+
			`"displayName":"Product search","type":"application/mcp-server-card+json","url":"http://shop.example/mcp/server-card",`+
			`"representativeQueries":["find a red bike","which locks are in stock"]}]}`+"\n")
		etag, length := got.Header.Get("Etag"), fmt.Sprint("Content-Length: ", len(got.Body))
		common := append([]string{"Vary: Accept, Accept-Encoding", "Etag: " + etag}, ownHeaders...)
		expect(t, got, 200, append(common, "Content-Type: application/json", "X-Content-Type-Options: nosniff", length)...)

		head := c.Do("HEAD", ardPath, "", "Host: shop.example")
		expect(t, head, 200, append(common, length)...)
		equal(t, "HEAD's body", head.Body, "")

		for _, match := range []string{etag, "W/" + etag, `"other", ` + etag, "*"} {
			expect(t, c.Manifest("shop.example", "If-None-Match: "+match), 304, common...)
		}
		expect(t, c.Manifest("shop.example", `If-None-Match: "other"`), 200)
		expect(t, c.Manifest("other.example", "If-None-Match: "+etag), 200)

		for _, path := range []string{ardPath, legacyPath} {
			expect(t, c.Do("OPTIONS", path, ""), 204, append(ownHeaders, "Access-Control-Allow-Headers: If-None-Match, *", "Access-Control-Allow-Methods: GET, HEAD, OPTIONS")...)
			expect(t, c.Do("POST", path, "{}"), 405, "Allow: GET, HEAD, OPTIONS", "Cache-Control: no-store")
		}
		for _, credential := range []string{"Cookie: a=b", authorized} {
			expect(t, c.Get(ardPath, credential), 200, "Cache-Control: private, max-age=300")
		}
	})
}

func TestNegotiation(t *testing.T) {
	c := testbed.Site(t, "%s", ard("legacy serve"))
	const plain, own, old = "application/json", "application/ard+json", "application/ai-catalog+json"
	for accept, want := range map[string]string{
		"*/*": plain, "text/html": plain, own: own, own + ", */*": own, own + ", " + plain: own, plain + ", " + own: plain,
		plain + ";q=0.5, " + own: own, own + ";q=0.5, */*": plain, own + ";q=0": plain, old: plain,
	} {
		expect(t, c.Get(ardPath, "Accept: "+accept), 200, "Content-Type: "+want)
	}
	expect(t, c.Get(legacyPath, "Accept: "+old), 200, "Content-Type: "+old)
	equal(t, "the former path's body", c.Get(legacyPath).Body, c.Get(ardPath).Body)
	expect(t, c.Get(ardPath, "Accept: "+own, "If-None-Match: "+c.Get(ardPath).Header.Get("Etag")), 200)
}

func TestGzip(t *testing.T) {
	file := testbed.WriteFile(t, t.TempDir(), "ard.json", document(strings.Fields("a b c d e f g h i j")...))
	for _, order := range []string{"", "order encode before ard"} {
		c := testbed.Start(t, testbed.Config{Global: order, Site: "encode gzip\n" + ard("file "+file)})
		plain, zipped := c.Get(ardPath), c.Get(ardPath, "Accept-Encoding: br, gzip")
		expect(t, zipped, 200, "Content-Encoding: gzip", fmt.Sprint("Content-Length: ", zipped.Length))
		equal(t, "decoded body", zipped.Body, plain.Body)
		if zipped.Header.Get("Etag") == plain.Header.Get("Etag") {
			t.Error("two codings share a strong ETag")
		}
		expect(t, c.Get(ardPath, "Accept-Encoding: gzip", "If-None-Match: "+zipped.Header.Get("Etag")), 304)
		expect(t, c.Get(ardPath, "Accept-Encoding: gzip;q=0, *"), 200, "Content-Encoding:")
	}
	expect(t, testbed.Site(t, "%s", ard()).Get(ardPath, "Accept-Encoding: gzip"), 200, "Content-Encoding:")
}

func TestLegacyOff(t *testing.T) {
	c := testbed.Site(t, "%srespond app", ard("legacy off"))
	equal(t, "body", c.Get(legacyPath).Body, "app")
}

func TestNoRuleOnPathsHidesTheManifest(t *testing.T) {
	app := testbed.App(t, singlePageApp)
	root := t.TempDir()
	testbed.WriteFile(t, root, "index.html", smallPage)
	for name, tc := range map[string]struct {
		rest    string
		appPath string
		status  int
	}{
		"an app's fallback":    {"reverse_proxy " + app, "/x", 200},
		"a try_files fallback": {"root " + root + "\ntry_files {path} /index.html\nfile_server", "/x", 200},
		"a dotfile rule":       {"@dot path */.*\nhandle @dot {\nrespond 403\n}\nreverse_proxy " + app, "/.well-known/other", 403},
		"a site-wide redir":    {"redir https://elsewhere.example{uri}", "/x", 302},
		"a rewrite":            {"rewrite * /app{uri}\nreverse_proxy " + app, "/x", 200},
	} {
		t.Run(name, func(t *testing.T) {
			c := testbed.Site(t, "%s\n%s", tc.rest, ard())
			got := c.Get(ardPath)
			expect(t, got, 200, "Content-Type: application/json")
			equal(t, "entries", got.Names(), "search")
			expect(t, c.Get(legacyPath+"?a=b"), 301, append(ownHeaders, "Location: "+ardPath)...)
			expect(t, c.Get(tc.appPath), tc.status)
			expect(t, c.Get(ardPath+"/../../x"), map[bool]int{true: 200, false: tc.status}[tc.status == 403])
			expect(t, c.Do("HEAD", "/", ""), map[bool]int{true: 200, false: tc.status}[tc.status == 403], "Link: "+ardLink)
		})
	}
}

func TestGuardingTheManifest(t *testing.T) {
	c := testbed.Site(t, "%shandle /api/* {\nrespond api\n}\nhandle {\n%srespond app\n}", basicAuth, ard())
	for _, path := range []string{ardPath, legacyPath, "/", "/api/x"} {
		expect(t, c.Get(path), 401)
	}
	expect(t, c.Get(ardPath, authorized), 200, "Cache-Control: private, max-age=300")

	// The user is still known when the credentials have been removed.
	c = testbed.Site(t, "%srequest_header -Authorization\nrewrite * /moved\nhandle {\n%s}", basicAuth, ard())
	expect(t, c.Get(ardPath, authorized), 200, "Cache-Control: private, max-age=300", "Content-Type: application/json")
}

func TestHeaderDirectiveWins(t *testing.T) {
	for _, directive := range []string{"header Access-Control-Allow-Origin", "header +Access-Control-Allow-Origin", "header >Access-Control-Allow-Origin"} {
		c := testbed.Site(t, "%s https://a.example\nheader Cache-Control max-age=5\nheader Vary Origin\n%s", directive, ard())
		want := []string{"Access-Control-Allow-Origin: https://a.example", "Cache-Control: max-age=5"}
		expect(t, c.Get(ardPath), 200, append(want, "Vary: Origin | Accept, Accept-Encoding")...)
		expect(t, c.Get(legacyPath), 301, want...)
		expect(t, c.Do("PUT", ardPath, ""), 405, "Cache-Control: no-store")
	}
}

func TestLinkHeader(t *testing.T) {
	const preload, own = "</a.css>; rel=preload", `</own.json>; rel="help ARD"`
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", map[bool]string{false: preload, true: own}[r.URL.Path == "/own"])
		w.Header().Set("Content-Type", map[bool]string{false: "Text/HTML", true: "application/json"}[r.URL.Path == "/" || r.URL.Path == "/api"])
		w.WriteHeader(http.StatusTeapot)
	})
	c := testbed.Site(t, "%sreverse_proxy %s", ard(), app)
	for path, want := range map[string]string{"/": preload + " | " + ardLink, "/page": preload + " | " + ardLink, "/api": preload, "/own": own} {
		expect(t, c.Get(path), 418, "Link: "+want)
		expect(t, c.Do("POST", path, "", "Upgrade: h2c"), 418, "Link: "+want)
	}
	expect(t, testbed.Site(t, "%sreverse_proxy %s", ard("link_header off"), app).Get("/"), 418, "Link: "+preload)

	c = testbed.Site(t, "%serror 502\nhandle_errors {\nheader Content-Type text/html\nrespond `%s`\n}", ard(), smallPage)
	for _, path := range []string{"/", "/page"} {
		got := c.Get(path)
		expect(t, got, 502, "Link: "+ardLink)
		equal(t, "the error page", got.Body, smallPage)
	}
	expect(t, c.Get("/a.css"), 502, "Link:")
}

func TestIdentity(t *testing.T) {
	identity := func(r testbed.Response) string {
		return strings.TrimSuffix(r.JSON("entries.0.identifier"), ":search") + " " + strings.TrimSuffix(r.JSON("entries.0.url"), "/mcp/server-card")
	}
	c := testbed.Site(t, "%srespond app", ard())
	for host, want := range map[string]string{
		"WWW.Shop.Example.:80":  "urn:air:www.shop.example http://www.shop.example",
		"www.shop.example:8080": "urn:air:www.shop.example http://www.shop.example:8080",
		"xn--bcher-kva.example": "urn:air:xn--bcher-kva.example http://xn--bcher-kva.example",
		"intranet":              "urn:air:agent.localhost http://intranet",
		"192.0.2.7:81":          "urn:air:agent.localhost http://192.0.2.7:81",
		"[::1]":                 "urn:air:agent.localhost http://[::1]",
	} {
		equal(t, host, identity(c.Manifest(host, "X-Forwarded-Proto: https", "X-Forwarded-Host: evil.example")), want)
	}
	equal(t, "warnings of the stand-in publisher", len(c.Logs("local-publisher")), 1)
	for _, host := range []string{"x'y.shop.example", ".shop.example", "a_b.example", "shop.example:99999"} {
		equal(t, host, c.Manifest(host).Body, "app")
		expect(t, c.Get("/", "Host: "+host), 200, "Link:")
	}
	for port := range 10 { // more origins than are kept
		host := fmt.Sprint("shop.example:", 1000+port%7)
		equal(t, host, identity(c.Manifest(host)), "urn:air:shop.example http://"+host)
	}

	c = testbed.Start(t, testbed.Config{Servers: "trusted_proxies static 127.0.0.1", Site: ard()})
	equal(t, "behind a terminator", identity(c.Manifest("shop.example:443", "X-Forwarded-Proto: https")), "urn:air:shop.example https://shop.example")
	equal(t, "beside it", identity(c.Manifest("shop.example")), "urn:air:shop.example http://shop.example")

	c = testbed.Site(t, "%s", ard("origin https://Bücher.example/"))
	equal(t, "origin", identity(c.Manifest("cdn.example:81")), "urn:air:xn--bcher-kva.example https://xn--bcher-kva.example")
	equal(t, "a second name", c.Manifest("a.example").Body, c.Manifest("b.example").Body)
	c = testbed.Site(t, "%s", ard("origin https://{host}:8443", "publisher example.org"))
	equal(t, "publisher", identity(c.Manifest("A.example:81")), "urn:air:example.org https://a.example:8443")
}

func TestMatcherLimitsTheWholeDirective(t *testing.T) {
	c := testbed.Site(t, "@shop host shop.example\nard @shop {\n%s}\nreverse_proxy %s", searchEntry, testbed.App(t, singlePageApp))
	equal(t, "the matching host", c.Manifest("shop.example").Names(), "search")
	equal(t, "another host", c.Manifest("blog.example").Body, smallPage)
	expect(t, c.Get("/", "Host: blog.example"), 200, "Link:")
}

func TestEveryMemberArrivesAsWritten(t *testing.T) {
	t.Setenv("ARD_TEAM", "Bikes {host} {env.HOME}")
	data := testbed.WriteFile(t, t.TempDir(), "card.json", "\ufeff{\n\"path\": \"/a/{path}\", \"h\": \"{host}\"\n}")
	c := testbed.Site(t, "%s", strings.ReplaceAll(`ard {
		host "{env.ARD_TEAM}" {
			identifier did:web:{host}
			documentation_url /docs
			logo_url "/my logo.svg"
		}
		entry mcp:full {
			display_name "Search at {host}"
			type openapi
			url /api.yaml
			description "GET \{path\} {id} <b>"
			capabilities a b
			tags c
			version 1.10
			updated_at 2026-03-31
			metadata big 12345678901234567890
			metadata on true
			metadata quoted "7"
			metadata zip 007
			metadata @id x
			member @id ~"urn:x"~
			member acme:tier ~{"z": 1, "@id": "y", "a": 12345678901234567890}~
		}
		entry inline {
			display_name Inline
			type a2a
			data <<END
				{"name": "{env.HOME}"}
				END
		}
		entry urn:air:other.example:filed {
			display_name Filed
			type catalog
			data_file `+data+`
		}
	}`, "~", "`"))
	equal(t, "body", c.Manifest("shop.example").Body, `{"specVersion":"1.0","host":{"displayName":"Bikes {host} {env.HOME}","identifier":"did:web:shop.example",`+
		`"documentationUrl":"http://shop.example/docs","logoUrl":"http://shop.example/my%20logo.svg"},"entries":[`+
		`{"identifier":"urn:air:shop.example:mcp:full","displayName":"Search at shop.example","type":"application/openapi+yaml","url":"http://shop.example/api.yaml",`+
		`"description":"GET {path} {id} <b>","capabilities":["a","b"],"tags":["c"],"version":"1.10","updatedAt":"2026-03-31T00:00:00Z",`+
		`"metadata":{"big":12345678901234567890,"on":true,"quoted":"7","zip":"007","@id":"x"},"@id":"urn:x","acme:tier":{"z":1,"@id":"y","a":12345678901234567890}},`+
		`{"identifier":"urn:air:shop.example:inline","displayName":"Inline","type":"application/a2a-agent-card+json","data":{"name":"{env.HOME}"}},`+
		`{"identifier":"urn:air:other.example:filed","displayName":"Filed","type":"application/ai-catalog+json","data":{"path":"/a/{path}","h":"{host}"}}]}`+"\n")
	c.Manifest("second.example")
	equal(t, "warnings of the other domain", len(c.Logs("foreign-publisher")), 1)
}
