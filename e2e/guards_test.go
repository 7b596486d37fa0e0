package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// insider holds the headers of a client that every guard in these tests lets in.
var insider = []string{authorized, "X-Forwarded-For: 10.0.0.1", "X-Key: open"}

// guardSites maps a name to the routes of a site. In them, $HERE is where the directive stands.
type guardSites map[string]string

var sitesWithGuards = guardSites{
	"basic-auth":               "$BASIC $APP",
	"basic-auth-alone":         "$BASIC",
	"basic-auth-in-handle":     "handle {\n$BASIC $APP }",
	"basic-auth-in-route":      "route {\n$BASIC $APP }",
	"basic-auth-in-named":      "invoke login\n$APP",
	"basic-auth-before":        "$BASIC request_header -Authorization\nhandle {\n$HERE $APP }",
	"basic-auth-for-outsiders": "handle @outside {\n$BASIC $APP }\nhandle {\n$APP }",
	"basic-auth-after-rewrite": "route {\nrewrite * /app{uri}\nhandle /app/* {\n$BASIC $APP }\n}",
	"basic-auth-after-www":     "@any host *.*.test\nhandle @any {\nredir https://example.com\n}\nhandle {\n$BASIC $APP }",
	"forward-auth":             "$FORWARD $APP",
	"forward-auth-in-handle":   "handle {\n$FORWARD $APP }",
	"forward-auth-and-role":    "route {\n$FORWARD @guest not header Remote-User ann\nrespond @guest 403\n$APP }",
	"forward-auth-redirects":   "route {\nforward_auth $AUTH {\nuri /\n@no status 401\nhandle_response @no {\nredir * /login\n}\n}\n$APP }",
	"forward-auth-by-hand":     "reverse_proxy $AUTH {\nrewrite /\n@ok status 2xx\nhandle_response @ok {\n$APP }\n}",
	"abort":                    "abort @outside\n$APP",
	"abort-alone":              "abort @outside",
	"error":                    "error @outside 404\n$APP",
	"respond":                  "respond @outside 403\nrespond app",
	"respond-200":              "respond @outside \"Staff only\"\n$APP",
	"redir":                    "redir @outside https://example.com\n$APP",
	"redir-in-route":           "route {\nredir @outside https://example.com\n$APP }",
	"maintenance-page":         "route {\nrewrite @outside /soon.html\n$APP }",
	"header":                   "@nokey not header X-Key open\nrespond @nokey 401\n$APP",
	"expression":               "@nokey `{header.X-Key} != 'open' && !path('/health')`\nabort @nokey\n$APP",
	"expression-of-matchers":   "@out `!path('/health') && !client_ip('10.0.0.0/8')`\nabort @out\n$APP",
	"map":                      "map {header.X-Key} {known} {\nopen yes\ndefault no\n}\n@unknown vars {known} no\nabort @unknown\n$APP",
	"vars-in-route":            "route {\nvars @outside stranger yes\n@stranger vars stranger yes\nabort @stranger\n$APP }",
	"inside":                   "handle @inside {\n$APP }",
	"inside-or-abort":          "handle @inside {\n$APP }\nhandle {\nabort\n}",
	"inside-or-text":           "handle @inside {\n$APP }\nrespond \"Staff only\"",
	"inside-text-or-403":       "handle @inside {\nrespond app\n}\nrespond 403",
	"inside-proxy":             "reverse_proxy @inside $UPSTREAM\nrespond 404",
	"inside-with-dotfiles":     "handle @inside {\nrespond /.* 403\n$APP }",
	"inside-with-api":          "handle @inside {\nhandle /api/* {\n$APP }\nhandle {\nabort\n}\n}",
	"inside-plugin-app":        "handle @inside {\nscripts\n}",
	"outside-only-hooks":       "handle @outside {\nreverse_proxy /hooks/* $UPSTREAM\nhandle /x {\nrespond x\n}\nrespond 403\n}",
	"plugin-provider":          "route {\ntoken_provider\n$APP }",
	"plugin":                   "route {\ndoor\n$APP }",
	"plugin-before-plugin-app": "route {\ndoor\nscripts\n}",
	"plugin-alone":             "route {\ndoor_auth\n}",
	"after-dotfiles":           "route {\nrespond /.* 403\n$BASIC $APP }",
	"after-dotfile-handle":     "handle /.* {\nrespond 403\n}\nhandle {\n$BASIC $APP }",
	"after-https-redir":        "@plain not header X-Forwarded-Proto https\nhandle @plain {\nredir https://{host}{uri}\n}\nhandle {\n$BASIC $APP }",
	"after-missing-file":       "root $ROOT\n@missing not file\nroute {\nerror @missing 404\nabort @outside\nfile_server\n}",
	"outsiders-to-https":       "route {\nredir @outside https://{host}{uri}\n$APP }",
	"inside-or-one-file":       "root $ROOT\nhandle @inside {\n$APP }\nhandle {\nrewrite * /index.php\nfile_server\n}",
	"outside-gets-403-file":    "root $ROOT\nhandle @outside {\ntry_files /index.php\nfile_server {\nstatus 403\n}\n}\n$APP",
	"inside-or-login":          "handle @inside {\n$APP }\nhandle {\n$FORWARD $APP }",
	"forward-auth-catch-all":   "reverse_proxy $AUTH {\nrewrite /\n@no status 4xx 5xx\nhandle_response @no {\nrespond 401\n}\nhandle_response {\n$APP }\n}",
	"forward-auth-to-plugin":   "reverse_proxy $AUTH {\nrewrite /\n@ok status 2xx\nhandle_response @ok {\nscripts\n}\n}",
	"forward-auth-outpost":     "route {\nreverse_proxy /outpost/* $AUTH\n$FORWARD $APP }",
	"after-taken-group":        "handle /* {\nvars in 1\n$HERE }\nhandle {\n$APP }\nabort @outside",
}

var sitesWithoutGuards = guardSites{
	"own-login":           "reverse_proxy $AUTH",
	"error-pages":         "reverse_proxy $AUTH {\nrewrite /app{uri}\n@down status 5xx\nhandle_response @down {\nrespond down 503\n}\n}",
	"accel-redirect":      "reverse_proxy $AUTH {\n@accel header X-Accel-Redirect *\nhandle_response @accel {\nfile_server\n}\n}",
	"dotfiles":            "respond /.* 403\n$APP",
	"dotfile-cel":         "@dot `{path}.startsWith('/.') || path_regexp('^/(search|mcp|agents)')`\nabort @dot\n$APP",
	"not-file":            "root $ROOT\n@missing not file\nrespond @missing 404\nfile_server\nabort @bot",
	"try-files-404":       "root $ROOT\nhandle {\ntry_files {path} =404\nfile_server\n}\nabort @bot",
	"php":                 "root $ROOT\nphp_fastcgi $AUTH\nabort @bot",
	"redir-all":           "handle {\nredir https://example.com{uri}\n}",
	"redir-to-https":      "@plain not header X-Forwarded-Proto https\nroute {\nredir @plain https://{host}{uri}\n$APP }",
	"api-or-abort":        "handle /api/* {\n$APP }\nhandle {\nabort\n}",
	"other-path":          "handle /admin/* {\n$BASIC $APP }\nhandle {\n$APP }",
	"other-path-inside":   "@admin {\npath /admin/*\nclient_ip 10.0.0.0/8\n}\nhandle @admin {\n$APP }\nrespond 404",
	"bad-bots":            "abort @bot\n$APP",
	"probe":               "respond @bot 200",
	"websockets":          "@ws header Upgrade websocket\nreverse_proxy @ws $UPSTREAM\n$APP",
	"canary":              "handle @inside {\n$APP }\nhandle {\n$APP }",
	"plugin-app":          "scripts",
	"plugin-app-or-404":   "handle @inside {\n$APP }\nroute {\nscripts\nrespond 404\n}",
	"plugin-for-php":      "root $ROOT\nroute {\ntry_files {path} index.php\n@php path *.php\nscripts @php\nfile_server\n}",
	"plugin-passes":       "route {\nstamp\n$APP }",
	"plugin-for-index":    "root $ROOT\nroute {\nrewrite * /index.php\nscripts /index.php\nfile_server\n}",
	"php-worker":          "root $ROOT\nroute {\nphp\nfile_server\n}",
	"redir-by-expression": "@plain `{header.X-Forwarded-Proto} != 'https'`\nroute {\nredir @plain https://{host}{uri}\n$APP }",
	"host-beside-guarded": "@a host a.test\n@own host *.*.test\nhandle @a {\n$BASIC $APP }\nhandle @own {\nhandle /api/* {\n$APP }\nhandle {\nabort\n}\n}",
	"host-before-guarded": "@own host *.*.test\nhandle @own {\nrespond app\n}\nhandle {\n$BASIC $APP }",
	"text-beside-guarded": "@a host a.test\nhandle @a {\n$BASIC $APP }\nrespond app",
	"own-host":            "@a host a.test\n@own host *.*.test\nroute {\nroute @own {\n$HERE }\nroute @a {\n$BASIC $APP }\nabort\n}",
	"websockets-or-page":  "root $ROOT\n@ws {\nheader Connection *Upgrade*\nheader Upgrade websocket\n}\nhandle @ws {\n$APP }\nhandle {\nrewrite * /index.php\nfile_server\n}",
	"rate-limit":          "route {\nrate_limit\n$APP }",
}

// guardedServer runs each site four times: as <name>.ard.test, <name>.registry.test,
// <name>.public.test with both directives public, and <name>.plain.test with neither.
type guardedServer struct {
	*testbed.Caddy
	app, auth *mock
}

func startGuarded(t *testing.T, sites guardSites) guardedServer {
	s := guardedServer{app: newMock(t, singlePageApp), auth: newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		w.Header().Set("Remote-User", "ann")
	})}
	root := t.TempDir()
	testbed.WriteFile(t, root, "index.php", "<?php")
	const registry = "ard_registry {\nsubmit\nid default\n%s\n}\n"
	directives := map[string]string{
		"plain": "", "ard": ard(), "registry": fmt.Sprintf(registry, ""), "public": ard("public") + fmt.Sprintf(registry, "public"),
	}
	blocks := "&(login) {\n" + basicAuth + "}\n"
	for name, routes := range sites {
		if !strings.Contains(routes, "$HERE") {
			routes = "$HERE " + routes
		}
		for kind, directive := range directives {
			blocks += siteBlock("http://"+name+"."+kind+".test:$PORT", "@inside client_ip 10.0.0.0/8\n@outside not client_ip 10.0.0.0/8\n@bot header User-Agent BadBot\n"+
				strings.NewReplacer(
					"$HERE", directive, "$BASIC", basicAuth, "$APP", "reverse_proxy "+s.app.addr+"\n", "$UPSTREAM", s.app.addr, "$ROOT", root,
					"$FORWARD", "forward_auth "+s.auth.addr+" {\nuri /\ncopy_headers Remote-User\n}\n", "$AUTH", s.auth.addr,
				).Replace(routes))
		}
	}
	s.Caddy = testbed.Start(t, testbed.Config{Sites: blocks, Servers: "trusted_proxies static 127.0.0.1/32"})
	return s
}

// ownRequests holds, for each directive, a request of every kind that it answers.
var ownRequests = map[string][]struct {
	method, path, body string
	status             int
}{
	"ard": {{"GET", ardPath, "", 200}, {"HEAD", ardPath, "", 200}, {"GET", legacyPath, "", 301}, {"OPTIONS", ardPath, "", 204}},
	"registry": {
		{"GET", ardPath, "", 200}, {"GET", "/", "", 200}, {"GET", "/agents", "", 200}, {"GET", "/agents/urn:air:a.test:b", "", 404},
		{"POST", "/search", lastBoatSearch, 200}, {"POST", "/search/", lastBoatSearch, 200}, {"POST", "/submit", "{}", 400},
		{"POST", "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`, 200},
	},
}

// expectAnswered checks that a directive answers all its requests, privately or not.
func (s guardedServer) expectAnswered(t *testing.T, kind, host string, private bool, headers ...string) {
	t.Helper()
	headers = append(headers, "Host: "+host, "Origin: https://page.example", "Content-Type: application/json", "Accept: application/json, text/event-stream")
	for _, r := range ownRequests[kind] {
		got := s.Do(r.method, r.path, r.body, headers...)
		want := map[bool]string{false: "*"}[private || r.path == "/"]
		if private && r.path == "/submit" {
			r.status = http.StatusForbidden
		}
		if got.Status != r.status || got.Header.Get("X-Content-Type-Options") == "" || got.Header.Get("Access-Control-Allow-Origin") != want ||
			private && !strings.HasPrefix(got.Header.Get("Cache-Control"), "private") {
			t.Errorf("%s %s%s: %d %v", r.method, host, r.path, got.Status, got.Header)
		}
	}
}

// expectAsWithout checks that a client gets what it gets from the same site without the directive.
func (s guardedServer) expectAsWithout(t *testing.T, kind, name string, headers ...string) {
	t.Helper()
	for _, r := range ownRequests[kind] {
		outcome := func(kind string) string {
			resp, err := s.Try(r.method, r.path, r.body, append(headers, "Host: "+name+"."+kind+".test")...)
			return fmt.Sprint(resp.Status, resp.Body, resp.Header["Www-Authenticate"], strings.ReplaceAll(resp.Header.Get("Location"), "."+kind+".test", ""), err != nil)
		}
		equal(t, kind+" "+r.method+" "+r.path, outcome(kind), outcome("plain"))
	}
}

func TestWhatGuardsASiteGuardsItsManifestAndItsRegistry(t *testing.T) {
	s := startGuarded(t, sitesWithGuards)
	for name := range sitesWithGuards {
		t.Run(name, func(t *testing.T) {
			for kind := range ownRequests {
				s.expectAsWithout(t, kind, name)
				s.expectAsWithout(t, kind, name, "X-Key: wrong", "X-Forwarded-For: 203.0.113.1", "Remote-User: ann")
				asked := len(s.app.seen("")) + int(scriptRuns.Load())
				s.expectAnswered(t, kind, name+"."+kind+".test", true, insider...)
				equal(t, "requests to the app", len(s.app.seen(""))+int(scriptRuns.Load()), asked)
			}
		})
	}
	if !t.Failed() {
		testbed.Eventually(t, "each site has its note", func() bool {
			return len(s.Logs(`"guarded"`, `.ard.test"`)) == len(sitesWithGuards) && len(s.Logs(`"guarded"`, `.registry.test"`)) == len(sitesWithGuards)
		})
	}
}

func TestWhatIsNoGuardLeavesBothPublic(t *testing.T) {
	s := startGuarded(t, sitesWithoutGuards)
	scriptRuns.Store(0)
	for name := range sitesWithoutGuards {
		for kind := range ownRequests {
			s.expectAnswered(t, kind, name+"."+kind+".test", false)
		}
	}
	equal(t, "requests to the apps", len(s.app.seen(""))+len(s.auth.seen(""))+int(scriptRuns.Load()), 0)
	equal(t, "notes", len(s.Logs(`"guarded"`)), 0)
	for kind := range ownRequests {
		s.expectAsWithout(t, kind, "bad-bots", "User-Agent: BadBot")
	}
}

func TestPublicSkipsOnlyTheGuardsThatComeLater(t *testing.T) {
	s := startGuarded(t, sitesWithGuards)
	// These guards come before ard_registry in the order of directives.
	earlier := " basic-auth basic-auth-alone basic-auth-before basic-auth-in-named forward-auth redir "
	for name := range sitesWithGuards {
		host := name + ".public.test"
		if name != "basic-auth-before" {
			s.expectAnswered(t, "ard", host, false)
		}
		if !strings.Contains(earlier, " "+name+" ") {
			s.expectAnswered(t, "registry", host, false)
		}
	}
	expect(t, s.Manifest("basic-auth-before.public.test"), 401)
	s.expectAnswered(t, "ard", "basic-auth-before.public.test", true, insider...)
	expect(t, s.Get("/agents", "Host: basic-auth.public.test"), 401)
}

func TestAGuardThatFailsAdmitsNobody(t *testing.T) {
	s := startGuarded(t, guardSites{
		"broken":     "handle {\n$FORWARD $APP }",
		"error-page": "route {\nforward_auth $AUTH {\nuri /\n@down status 5xx\nhandle_response @down {\n$APP }\n}\n$APP }",
		"down":       "route {\nforward_auth 127.0.0.1:" + testbed.FreePort() + " {\nuri /\n}\n$APP }",
	})
	s.auth.set(status(500))
	for _, name := range []string{"broken", "error-page", "down"} {
		for kind := range ownRequests {
			s.expectAsWithout(t, kind, name, insider...)
		}
	}
}

func TestAnotherHostOrSchemeIsNoWayAroundAGuard(t *testing.T) {
	sites := guardSites{
		"unknown-host":        "@a host a.test\nhandle @a {\n$BASIC $APP }\nhandle {\nabort\n}",
		"no-fallback":         "@a host a.test\nhandle @a {\nabort @outside\n$APP }",
		"alias":               "@a host a.test\n@alias host *.*.test\nhandle @alias {\nredir https://a.test{uri}\n}\nhandle @a {\n$BASIC $APP }",
		"plain-http-for-acme": "@plain protocol http\nhandle @plain {\nreverse_proxy /acme/* $UPSTREAM\nrespond 403\n}\nhandle {\n$BASIC $APP }",
		"plain-http":          "@tls protocol https\nhandle @tls {\n$BASIC $APP }\nhandle {\nredir https://{host}{uri}\n}",
	}
	s := startGuarded(t, sites)
	for name := range sites {
		t.Run(name, func(t *testing.T) {
			for kind := range ownRequests {
				s.expectAsWithout(t, kind, name)
			}
		})
	}
}

func TestARegistryAheadOfEveryHostInJSONIsGuardedHostByHost(t *testing.T) {
	storage := t.TempDir()
	c := testbed.Site(t, "respond app") // for its port, and to stop Caddy at the end
	const page = `{"handler": "static_response", "body": "app"}`
	testbed.Must(t, caddy.Load(fmt.Appendf(nil, `{"admin": {"disabled": true, "config": {"persist": false}}, "storage": {"module": "file_system", "root": %q}, "apps": {"http": {"servers": {"a": {
		"listen": ["127.0.0.1:%s"], "automatic_https": {"disable": true}, "routes": [
			{"handle": [{"handler": "ard_registry", "submit": {}}]},
			{"match": [{"host": ["private.test"]}], "terminal": true, "handle": [{"handler": "door"}, %s]},
			{"match": [{"host": ["public.test"]}], "terminal": true, "handle": [%[3]s]}
		]}}}}}`, storage, c.Port, page), true))
	equal(t, "the private host", c.Get("/agents", "Host: private.test").Body, "Password?")
	equal(t, "an unknown host", c.Get("/agents", "Host: unknown.test").Body, "")
	expect(t, c.Get("/agents", "Host: public.test"), 200, "Access-Control-Allow-Origin: *")
}

func TestAnOptionalLoginLeavesBothPublic(t *testing.T) {
	s := startGuarded(t, guardSites{
		"optional": "forward_auth $AUTH {\nuri /\n@guest status 401\nhandle_response @guest {\nrequest_header Remote-User guest\n}\n}\n$APP",
	})
	for kind := range ownRequests {
		s.expectAnswered(t, kind, "optional."+kind+".test", false)
	}
}

func TestADirectiveInANamedRouteIsGuardedByEachSiteThatInvokesIt(t *testing.T) {
	c := testbed.Start(t, testbed.Config{Sites: "&(common) {\n" + ard() + "}\n" +
		siteBlock("http://open.test:$PORT", "invoke common\nrespond app") +
		siteBlock("http://later.test:$PORT", "invoke common\nhandle {\n"+basicAuth+"respond app\n}") +
		siteBlock("http://earlier.test:$PORT", basicAuth+"request_header -Authorization\ninvoke common\nrespond app") +
		siteBlock("http://errors.test:$PORT", "error 404\nhandle_errors {\n"+ard()+"}") +
		siteBlock("http://denied.test:$PORT", basicAuth+"handle_errors {\n"+ard()+"}"),
	})
	expect(t, c.Manifest("open.test"), 200, "Access-Control-Allow-Origin: *")
	expect(t, c.Manifest("errors.test"), 200, "Content-Type: application/json")
	expect(t, c.Manifest("denied.test"), 401)
	for _, host := range []string{"later.test", "earlier.test"} {
		expect(t, c.Manifest(host), 401)
		expect(t, c.Manifest(host, authorized), 200, "Content-Type: application/json", "Access-Control-Allow-Origin:")
	}
}

func TestAGuardOnOnePathCoversTheOtherWaysToTheSameAnswer(t *testing.T) {
	guard := "@guarded path " + ardPath + " /submit /search\n" + strings.Replace(basicAuth, "{", "@guarded {", 1)
	for _, routes := range []string{guard, "handle {\n" + guard + "}"} {
		c := testbed.Site(t, "%sard_registry {\nsubmit\n}\n%s\nrespond site 404", ard("legacy serve", "json_ld /page"), routes)
		for _, r := range [][]string{{"POST", "/submit/"}, {"POST", "/"}, {"POST", "/search/"}} {
			equal(t, r[1], c.Do(r[0], r[1], "{}").Body, "site")
			expect(t, c.Do(r[0], r[1], "{}", authorized), 400)
		}
		equal(t, "entries at the former path", strings.Contains(c.Get(legacyPath).Body, "Product search"), false)
		expect(t, c.Get(legacyPath, authorized), 200, "Access-Control-Allow-Origin:")
		expect(t, c.Get("/agents"), 200, "Access-Control-Allow-Origin: *")
	}
}

func TestThePublicPagesOfAPrivateSiteHaveNoEntries(t *testing.T) {
	rest := "@private not path /login\n" + strings.Replace(basicAuth, "{", "@private {", 1) + "reverse_proxy " + testbed.App(t, singlePageApp)
	c := testbed.Site(t, "%s%s", ard("json_ld /login"), rest)
	equal(t, "the page", c.Get("/login").Body, smallPage)
	c = testbed.Site(t, "%s%s", ard("json_ld /login", "public"), rest)
	contains(t, c.Get("/login").Body, "Product search")
}

func TestLookingAheadDoesNotChangeTheRequest(t *testing.T) {
	c := testbed.Site(t, `%s
		handle {
			route {
				request_header +X-Seen 1
				vars seen "{vars.seen}1"
				rewrite * /app{uri}
				@outside not client_ip 10.0.0.0/8
				respond @outside "{uri} {header.X-Seen} {vars.seen} {http.request.body}" 403
			}
		}`, ard())
	equal(t, "what the site saw", c.Do("POST", ardPath, "body").Body, "/app"+ardPath+" 1 1 body")
}

func TestWhoMayReadAPrivateReply(t *testing.T) {
	registry := strings.Replace(registryOver(t, townManifest), "ard_registry", "ard_registry @inside", 1)
	site := "@inside remote_ip 127.0.0.0/8\n" + registry
	c := startRegistry(t, site)
	for origin, allowed := range map[string]bool{
		"vscode-file://vscode-app": true, "chrome-extension://abc": true,
		"https://page.example": false, "HTTP://page.example": false, "null": false, "file://": false,
	} {
		want := "Access-Control-Allow-Origin: " + map[bool]string{true: origin}[allowed]
		expect(t, c.Do("POST", "/search", lastBoatSearch, "Origin: "+origin), 200, want, "Cache-Control: private", "Vary: Origin")
		expect(t, c.Do("OPTIONS", "/mcp", "", "Origin: "+origin, "Access-Control-Request-Method: POST"), 204, want)
		expect(t, c.Get(ardPath, "Origin: "+origin), 200, want, "Cache-Control: private, max-age=300")
	}
	for _, prefix := range []string{"", ">"} {
		c := startRegistry(t, fmt.Sprintf("%sheader %sAccess-Control-Allow-Origin https://page.example\nheader %[2]sCache-Control max-age=5", site, prefix))
		for _, r := range ownRequests["registry"] {
			got := c.Do(r.method, r.path, r.body, "Origin: https://page.example", "Content-Type: application/json", "Accept: application/json, text/event-stream")
			equal(t, r.path, got.Header.Get("Access-Control-Allow-Origin")+" "+got.Header.Get("Cache-Control"), "https://page.example max-age=5")
		}
	}
}

func TestPreviewNotesAPrivateSite(t *testing.T) {
	code, out, _ := preview(t, siteBlock("shop.example, *.shops.example", ard()+basicAuth), "--strict")
	equal(t, "exit code", code, 0)
	contains(t, out, "crawlers cannot read its manifest [guarded]", "add the option public")
	_, out, _ = preview(t, siteBlock("*.shops.example", ard()+basicAuth))
	contains(t, out, "[guarded]")
	_, out, _ = preview(t, siteBlock("shop.example", ard("public")+basicAuth))
	contains(t, out, "0 notes")
}

func TestPreviewWarnsOfAnAppsOwnManifest(t *testing.T) {
	for _, path := range []string{ardPath, legacyPath} {
		app := "reverse_proxy " + testbed.App(t, files(map[string]string{path: document("urn:air:shop.example:search", "urn:air:shop.example:own")}))
		_, out, _ := preview(t, siteBlock("shop.example", ard()+app))
		contains(t, out, `lacks 1 of its entries, such as "urn:air:shop.example:own" [app-manifest-hidden]`, "add discover")
		_, out, _ = preview(t, siteBlock("shop.example", ard("discover")+app))
		contains(t, out, "2 entries: 0 errors, 0 warnings")
	}
	root := t.TempDir()
	file := testbed.WriteFile(t, root, ardPath, document("own"))
	_, out, _ := preview(t, siteBlock("shop.example", ard("file "+file)+"root "+root+"\nfile_server"))
	contains(t, out, "0 warnings")
}

func TestTwoRegistriesShareSubmissionsOnlyIfBothSaySo(t *testing.T) {
	other := testbed.FreePort()
	two := func(a, b string) testbed.Config {
		return testbed.Config{Site: "ard_registry {\nsubmit\n" + a + "\n}", Sites: siteBlock("http://:"+other, "ard_registry {\nsubmit\n"+b+"\n}")}
	}
	c := testbed.Start(t, two("id default", "id default"))
	testbed.Must(t, c.Load(two("", "id staff")))
	testbed.Must(t, c.Load(testbed.Config{Sites: siteBlock("http://:$PORT, http://:"+other, "ard_registry {\nsubmit\n}")}))
	contains(t, fmt.Sprint(c.Load(two("", ""))), "Caddyfile:", "two registries have submit and no id")

	const registry, guard = `{"handler": "ard_registry", "submit": {}}`, `{"handler": "authentication", "providers": {"token": {}}}`
	for _, second := range []string{
		fmt.Sprintf(`"listen": ["127.0.0.2:%s"], "routes": [{"handle": [%s]}]`, other, registry),
		fmt.Sprintf(`"listen": ["127.0.0.1:%s"], "routes": [{"handle": [%s, %s]}]`, other, registry, guard),
		fmt.Sprintf(`"listen": ["127.0.0.1:%s"], "routes": [{"handle": [%s, %[2]s]}]`, other, registry),
	} {
		config := fmt.Sprintf(`{"admin": {"disabled": true}, "apps": {"http": {"servers": {"a": {"listen": ["127.0.0.1:%s"], "routes": [{"handle": [%s]}]}, "b": {%s}}}}}`, c.Port, registry, second)
		contains(t, fmt.Sprint(caddy.Load([]byte(config), true)), "two registries have submit and no id")
	}
}
