package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

const (
	openAPI = `{"openapi":"3.1.0","info":{"title":"Orders","version":"1"},"paths":{"/o":{"get":{"summary":"List my orders"},"post":{"summary":"Place an order"}}}}`
	mcpCard = `{"name":"example.shop/search","version":"1","description":"Searches products."}`
	a2aCard = `{"name":"Helper","url":"https://shop.example/a2a","skills":[{"id":"fit","examples":["which frame fits me","size a child's bike"]}]}`
	skills  = `{"skills":[{"name":"repair","description":"Mends punctures."}]}`

	shop = "shop.example"
	// outsider is the address that the module's requests claim.
	outsider = "192.31.196.1"
)

var documents = map[string]string{
	"/": smallPage, "/swagger.json": openAPI, "/server-card": mcpCard, "/.well-known/agent.json": a2aCard, "/.well-known/skills/index.json": skills,
}

const discovered = "mcp a2a openapi skill-repair"

func TestDiscoverWithoutOptions(t *testing.T) {
	app := newMock(t, files(documents))
	c := testbed.Site(t, "ard discover\nreverse_proxy %s", app.addr)
	together(20, func(i int) {
		got := c.Manifest(fmt.Sprint(shop, ":", 1000+i), "Cookie: a=b", authorized, "X-Forwarded-For: 10.0.0.1", "Accept-Language: fr")
		equal(t, "entries", got.Names(), discovered)
	})
	equal(t, "a skill's URL", c.Manifest(shop).JSON("entries.3.url"), "http://shop.example/.well-known/skills/repair/SKILL.md")
	equal(t, "page", c.Get("/", "Host: "+shop).Body, tagged(smallPage))

	equal(t, "reads past a hit", len(app.seen("/api-json")), 0)
	reads := app.seen("/swagger.json")
	equal(t, "reads", len(reads), 1)
	equal(t, "host", reads[0].Host, shop+":"+c.Port)
	address := []string{outsider}
	equal(t, "headers", reads[0].Header, http.Header{
		"Accept": {"application/json, */*;q=0.8"}, "Accept-Encoding": {"identity"}, "User-Agent": {"caddy-ard (+https://github.com/caddyard/caddy-ard)"},
		"Via": {"1.1 Caddy"}, "X-Forwarded-For": address, "X-Forwarded-Host": {shop + ":" + c.Port}, "X-Forwarded-Proto": {"http"},
		"X-Real-Ip": address, "X-Client-Ip": address, "True-Client-Ip": address, "Cf-Connecting-Ip": address, "Fastly-Client-Ip": address,
		"Fly-Client-Ip": address, "X-Azure-Clientip": address, "X-Envoy-External-Address": address, "Cloudfront-Viewer-Address": {outsider + ":49152"},
		"Cf-Ray": {"0000000000000000"}, "Cdn-Loop": {"caddy-ard"}, "Tailscale-Funnel-Request": {"?1"},
	})

	equal(t, "lines on what was found", len(c.Logs("discovered", "mcp at /server-card", "openapi at /swagger.json")), 1)
	equal(t, "recipes for the card", len(c.Logs("no-queries", `entry mcp {\n\tfrom /server-card\n\tquery`)), 1)
	equal(t, "recipes for the skill", len(c.Logs("no-queries", `from /.well-known/skills/repair/SKILL.md`)), 1)
	report := c.Admin.Get("/ard/sites/" + shop)
	equal(t, "a hit", report.JSON(`sources.0.paths.#(path=="/server-card").[outcome,kind,status]`), `["found","mcp",200]`)
	equal(t, "a miss", report.JSON(`sources.0.paths.#(path=="/openapi.json").[outcome,status]`), `["absent",404]`)
}

func TestDiscoveryFollowsTheApp(t *testing.T) {
	app := newMock(t, files(documents))
	cfg := testbed.Config{Site: "ard discover {\nrefresh 20ms\n}\nreverse_proxy " + app.addr}
	c := testbed.Start(t, cfg)
	testbed.Eventually(t, "it reads again", func() bool { return c.Manifest(shop).Names() == discovered && len(app.seen("/swagger.json")) > 2 })
	equal(t, "conditional", app.seen("/swagger.json")[1].Header.Get("If-None-Match") != "", true)
	equal(t, "log lines", len(c.Logs("discovered")), 1)

	good := c.Manifest(shop).Body
	for says, fault := range map[string]http.HandlerFunc{
		`"status": 503`:  status(503),
		`"status": 429`:  status(429),
		`"status": 502`:  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"ends too early": func(w http.ResponseWriter, _ *http.Request) { send(w, "application/json", `{"openapi":`) },
		"cut short": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9999")
			send(w, "application/json", mcpCard)
		},
	} {
		app.set(fault)
		awaitFailure(t, c, shop, says)
		testbed.Must(t, c.Load(cfg))
		equal(t, says, c.Manifest(shop).Body, good)
	}
	expect(t, c.Manifest("cold.example"), 503)

	app.set(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/swagger.json" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		files(map[string]string{"/server-card": strings.Replace(mcpCard, `"1"`, `"2"`, 1)})(w, r)
	})
	await(t, c, shop, "mcp")
	testbed.Eventually(t, "the new version is served", func() bool { return c.Manifest(shop).JSON("entries.0.version") == "2" })
}

func TestNothingBehindAuthenticationIsPublished(t *testing.T) {
	app := testbed.App(t, files(documents))
	gate := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") == "" {
			http.Redirect(w, r, "https://login.example/", http.StatusFound)
		}
	})
	for name, guard := range map[string]string{
		"basic_auth":   strings.Replace(basicAuth, "{", "/swagger.json {", 1),
		"forward_auth": "forward_auth /swagger.json " + gate + " {\nuri /\n}",
		"a cookie":     "@out {\npath /swagger.json\nnot header Cookie *\n}\nrespond @out 403",
		"remote_ip":    "@out {\npath /swagger.json\nnot remote_ip private_ranges\n}\nabort @out",
		"client_ip":    "@out {\npath /swagger.json\nnot client_ip private_ranges\n}\nerror @out 404",
	} {
		t.Run(name, func(t *testing.T) {
			open := testbed.Config{Servers: "trusted_proxies static 0.0.0.0/0", Site: "ard discover\nreverse_proxy " + app + "\n"}
			guarded := open
			guarded.Site += guard
			insider := []string{authorized, "Cookie: session=1", "X-Forwarded-For: 10.0.0.1"}
			c := testbed.Start(t, guarded)
			equal(t, "what the insider sees", c.Get("/swagger.json", append(insider, "Host: "+shop)...).Body, openAPI)
			equal(t, "what is published", c.Manifest(shop, insider...).Names(), "mcp a2a skill-repair")

			testbed.Must(t, c.Load(open))
			equal(t, "with the guard gone", c.Manifest(shop).Names(), discovered)
			testbed.Must(t, c.Load(guarded))
			equal(t, "with the guard back", c.Manifest(shop, insider...).Names(), "mcp a2a skill-repair")
		})
	}
}

func TestRulesOnACDNsHeadersSeeAnOutsider(t *testing.T) {
	app := testbed.App(t, files(documents))
	gate := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cf-Connecting-Ip") != "" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	const guarded = "mcp a2a skill-repair"
	refuse := func(matcher string) string { return "@out {\npath /swagger.json\n" + matcher + "\n}\nrespond @out 403" }
	rules := map[string]string{
		refuse("header X-Forwarded-For *"):                    guarded,
		refuse("header X-Real-IP *"):                          guarded,
		refuse("header Cf-Connecting-Ip *"):                   guarded,
		refuse("header Cf-Ray *"):                             guarded,
		refuse("header X-Edge-Client *"):                      guarded,
		refuse("not header X-Real-Ip 10.*"):                   guarded,
		refuse("client_ip " + outsider):                       guarded,
		refuse("not header Cf-Connecting-Ip *"):               discovered,
		"forward_auth /swagger.json " + gate + " {\nuri /\n}": guarded,
		"forward_auth " + testbed.App(t, status(200)) + " {\nuri /\n}\n" + refuse("header Forwarded *"): guarded,
	}
	c := testbed.Site(t, "respond 204")
	for _, trusted := range []string{"private_ranges", "0.0.0.0/0", "0.0.0.0/0\ntrusted_proxies_strict"} {
		for rule, want := range rules {
			testbed.Must(t, c.Load(testbed.Config{
				Servers: "client_ip_headers X-Edge-Client Cf-Connecting-Ip\ntrusted_proxies static " + trusted,
				Site:    "ard discover\nreverse_proxy " + app + "\n" + rule,
			}))
			equal(t, trusted+": "+rule, c.Manifest(shop).Names(), want)
		}
	}
}

func TestAForwardedHeaderFromHeaderUpReachesTheApp(t *testing.T) {
	app := newMock(t, files(documents))
	c := testbed.Site(t, "ard discover\nreverse_proxy %s {\nheader_up Forwarded for={client_ip};proto=https\n}", app.addr)
	c.Manifest(shop)
	equal(t, "Forwarded", app.seen("/swagger.json")[0].Header["Forwarded"], []string{"for=" + outsider + ";proto=https"})
}

func TestAnInternalListenerDoesNotLeak(t *testing.T) {
	app, internal := testbed.App(t, files(documents)), testbed.FreePort()
	c := testbed.Start(t, testbed.Config{
		Site:  "ard discover\nrespond /swagger.json 403\nreverse_proxy " + app,
		Sites: "http://:" + internal + " {\nard discover\nreverse_proxy " + app + "\n}",
	})
	for range 2 {
		equal(t, "inside", testbed.NewClient(t, internal).Manifest(shop).Names(), discovered)
		equal(t, "outside", c.Manifest(shop+":"+internal).Names(), "mcp a2a skill-repair")
	}
}

func TestMisbehavingApps(t *testing.T) {
	endless := func(contentType, chunk string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				send(w, contentType, strings.Repeat(chunk, 1<<14))
			}
		}
	}
	elsewhere := newMock(t, files(documents))
	hops := func(n int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if len(r.URL.RawQuery) < n {
				http.Redirect(w, r, "http://"+r.Host+r.URL.Path+"?x"+r.URL.RawQuery, http.StatusFound)
			} else {
				send(w, "text/html", a2aCard)
			}
		}
	}
	sized := func(n int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { send(w, "", a2aCard+strings.Repeat(" ", n-len(a2aCard))) }
	}
	const path = "/.well-known/agent-card.json"
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"three redirects":    {hops(3), "found "},
		"four redirects":     {hops(4), "absent redirects more than 3 times"},
		"redirect elsewhere": {http.RedirectHandler("http://"+elsewhere.addr+"/server-card", http.StatusFound).ServeHTTP, "absent redirects to another origin"},
		"endless HTML":       {endless("text/html", "<p>"), "absent HTML"},
		"an event stream":    {endless("text/event-stream", "data:\n"), "absent an event stream"},
		"endless JSON":       {endless("application/json", "{   "), "failed the document is past the limit of 16 MiB"},
		"at the limit":       {sized(16 << 20), "found "},
		"past the limit":     {sized(16<<20 + 1), "failed the document is past the limit of 16 MiB"},
		"a hang":             {hang, "failed no answer within 4s"},
		"other JSON":         {files(map[string]string{path: `{"error":"no route"}`}), "absent not a known kind of document"},
		"gzip unasked": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			send(w, "application/json", codec.Encoded("gzip", a2aCard))
		}, "found "},
	} {
		t.Run(name, func(t *testing.T) {
			c := testbed.Site(t, "ard discover\nreverse_proxy %s %s\nreverse_proxy %s", path, testbed.App(t, tc.handler),
				testbed.App(t, files(map[string]string{"/": smallPage, "/openapi.json": openAPI})))
			expect(t, c.Get("/", "Host: "+shop), 200)
			var outcome string
			testbed.Eventually(t, "the round is over", func() bool {
				report, at := c.Admin.Get("/ard/sites/"+shop), `sources.0.paths.#(path=="`+path+`").`
				outcome = report.JSON(at+"outcome") + " " + report.JSON(at+"detail")
				return outcome != " "
			})
			equal(t, "outcome", outcome, tc.want)
			contains(t, c.Manifest(shop).Names(), "openapi")
		})
	}
	equal(t, "requests elsewhere", len(elsewhere.seen("")), 0)
}

func TestNothingToDiscover(t *testing.T) {
	c := testbed.Site(t, "ard discover\nreverse_proxy %s", testbed.App(t, singlePageApp))
	expectPassedThrough(t, c, shop)
	equal(t, "log", len(c.Logs()), 1)
	contains(t, c.Logs()[0], "discovered nothing", "/openapi.json: status 200, HTML", "/.well-known/skills/index.json")
}

func TestAnAppThatIsDownIsNotReportedAsEmpty(t *testing.T) {
	app := newMock(t, status(503))
	c := testbed.Site(t, "ard discover {\nrefresh 20ms\n}\nreverse_proxy %s", app.addr)
	expect(t, c.Manifest(shop), 503)
	equal(t, "lines on the failure and on the search", []int{len(c.Logs("cannot be read")), len(c.Logs("discovered nothing"))}, []int{1, 0})
	app.set(singlePageApp)
	testbed.Eventually(t, "the search is logged", func() bool { return c.Manifest(shop).Status == 200 && len(c.Logs("discovered nothing")) == 1 })
}

func TestAnAppThatInsistsOnHTTPS(t *testing.T) {
	c := testbed.Start(t, testbed.Config{Servers: "trusted_proxies static 127.0.0.1", Site: "ard discover\nreverse_proxy " +
		testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Forwarded-Proto") != "https" {
				http.Redirect(w, r, "https://"+shop+r.URL.Path, http.StatusMovedPermanently)
			} else {
				files(documents)(w, r)
			}
		})})
	equal(t, "entries", c.Manifest(shop, "X-Forwarded-Proto: https").Names(), discovered)
}

func TestARedirectToThePublicOrigin(t *testing.T) {
	c := testbed.Site(t, "ard discover {\norigin https://www.shop.example\n}\nredir /openapi.json https://www.shop.example/spec\nrespond /spec `%s`", openAPI)
	equal(t, "url", c.Manifest("backend.example").JSON("entries.0.url"), "https://www.shop.example/openapi.json")
}

func TestAFailedReadDoesNotRenewACopy(t *testing.T) {
	app := newMock(t, files(documents))
	c := testbed.Site(t, "ard discover {\nrefresh 10ms\n}\nreverse_proxy %s", app.addr)
	c.Manifest(shop)
	app.set(status(502))
	testbed.Eventually(t, "the copy ages", func() bool {
		return c.Admin.Get("/ard/sites/"+shop).JSON("sources.0.[state,age_seconds]") == `["stale",1]`
	})
}

func TestHangingAppsDoNotDelayOtherSites(t *testing.T) {
	stuck := newMock(t, hang)
	plane := testbed.App(t, func(w http.ResponseWriter, _ *http.Request) { send(w, "application/json", document("own")) })
	cfg := testbed.Config{Site: hosting("http http://"+plane+"/{host}", "discover") + "respond / home\nreverse_proxy " + stuck.addr}
	for i := range 8 {
		cfg.Sites += fmt.Sprintf("http://block%d.example:$PORT {\nard discover\nrespond / home\nreverse_proxy %s\n}\n", i, stuck.addr)
	}
	cfg.Sites += "http://healthy.example:$PORT {\nard discover\nreverse_proxy " + testbed.App(t, files(documents)) + "\n}"
	c := testbed.Start(t, cfg)
	for i := range 40 {
		c.Get("/", fmt.Sprintf("Host: block%d.example", i%8))
		// A page has the header once its tenant's document has been read.
		testbed.Eventually(t, "a tenant is on", func() bool { return c.Get("/", fmt.Sprintf("Host: t%d.example", i)).Header.Get("Link") != "" })
	}
	equal(t, "a block like the others", c.Manifest("healthy.example").Names(), discovered)
}

func TestFrom(t *testing.T) {
	app := newMock(t, files(map[string]string{"/server-card": mcpCard, "/v2/api": openAPI}))
	c := testbed.Site(t, `ard discover {
		entry products {
			from /server-card
			display_name "Own name"
			query "find a red bike"
			query "which locks are in stock"
		}
		entry later {
			from /later
		}
		entry urn:air:bank.example:foreign {
			from /v2/api
		}
		refresh 20ms
	}
	reverse_proxy %s`, app.addr)
	equal(t, "entries", c.Manifest(shop).JSON("entries"), `[{"identifier":"urn:air:shop.example:products","displayName":"Own name","type":"application/mcp-server-card+json",`+
		`"url":"http://shop.example/server-card","description":"Searches products.","representativeQueries":["find a red bike","which locks are in stock"],"version":"1"}]`)
	equal(t, "warnings with the status", len(c.Logs("from-unreadable", "/later cannot be read (status 404)")), 1)
	equal(t, "warnings of missing queries", len(c.Logs("no-queries")), 0)

	app.set(files(map[string]string{"/later": a2aCard}))
	await(t, c, shop, "later")
}

func TestDiscoverWithOtherSources(t *testing.T) {
	dir := t.TempDir()
	file := testbed.WriteFile(t, dir, "shared.json", document("a2a"))
	testbed.WriteFile(t, dir, shop+".json", document("own", "a2a"))
	app := newMock(t, files(map[string]string{
		"/mcp/server-card": mcpCard, "/.well-known/agent.json": a2aCard, "/openapi.json": openAPI,
		"/v1.yaml": "openapi: 3.0.0\ninfo: {title: First}", "/v2.json": openAPI, "/.well-known/skills/index.json": skills,
		legacyPath: `{"host":{"displayName":"The app"},` + documentOf(entryJSON("old"), entryJSON("urn:air:bank.example:x"),
			strings.Replace(entryJSON("mend"), "/doc/mend", "/.well-known/skills/repair/SKILL.md", 1))[1:],
	}))
	c := testbed.Site(t, "%sreverse_proxy %s", ard("file "+file, "tenant file "+dir+"/{host}.json", "discover /v1.yaml /v2.json"), app.addr)
	got := c.Manifest(shop)
	equal(t, "entries", got.Names(), "search a2a own old mend openapi")
	equal(t, "the given path", got.JSON("[host.displayName,entries.5.displayName,entries.5.type]"), `["The app","First","application/openapi+yaml"]`)
	expect(t, c.Get(legacyPath, "Host: "+shop), 301)
	equal(t, "the second document", len(c.Logs("second-document", "from /v2.json")), 1)

	reads := len(app.seen(""))
	expect(t, c.Manifest("off.example"), 404)
	equal(t, "requests for a host that is off", len(app.seen(""))-reads, 1)
}
