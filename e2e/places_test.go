package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/canned"
)

// api returns an OpenAPI file. Each further member must start with a comma.
func api(title string, more ...string) string {
	return strings.TrimSuffix(strings.Replace(openAPI, "Orders", title, 1), "}") + strings.Join(more, "") + "}"
}

func apiApp(t *testing.T, path, title string, more ...string) string {
	return testbed.App(t, files(map[string]string{path: api(title, more...)}))
}

// listing returns each entry's name and display name.
func listing(got testbed.Response) string {
	return got.Names() + " " + got.JSON("entries.#.displayName")
}

func TestDocumentsUnderPrefixes(t *testing.T) {
	c := testbed.Start(t, testbed.Config{
		Sites: fmt.Sprintf(`http://other.example:$PORT {
			reverse_proxy /elsewhere/* %s
		}
		http://shop.example:$PORT {
			ard discover
			header /styled/* X-A b
			handle_path /billing/* {
				reverse_proxy %s
			}
			handle_path /v2/* {
				handle /stock/* {
					reverse_proxy %s
				}
			}
			handle {
				reverse_proxy /agent/* %s
				reverse_proxy %s
			}
		}`, apiApp(t, "/elsewhere/openapi.json", "Elsewhere"), apiApp(t, "/openapi.json", "Billing", `,"servers":[{"url":"/billing"}]`),
			apiApp(t, "/stock/v3/api-docs", "Stock"), testbed.App(t, files(map[string]string{"/agent" + agentCardPath: a2aCard})),
			testbed.App(t, files(map[string]string{"/swagger.v1.json": api("Shop"), "/styled/openapi.json": api("Unrouted"), "/elsewhere/openapi.json": api("Unrouted")}))),
	})
	got := c.Manifest(shop)
	equal(t, "entries", listing(got), `openapi a2a openapi-billing openapi-v2-stock ["Shop","Helper","Billing","Stock"]`)
	equal(t, "url", got.JSON("entries.2.url"), "http://shop.example/billing/openapi.json")
}

func TestAFailedReadRenamesNothing(t *testing.T) {
	first := newMock(t, status(502))
	cfg := testbed.Config{Site: fmt.Sprintf("ard discover {\nrefresh 20ms\n}\nreverse_proxy /a/* %s\nreverse_proxy /b/* %s", first.addr, apiApp(t, "/b/openapi.json", "B"))}
	c := testbed.Start(t, cfg)
	equal(t, "while the first app is down", listing(c.Manifest(shop)), `openapi-b ["B"]`)
	first.set(files(map[string]string{"/a/openapi.json": api("A")}))
	await(t, c, shop, "openapi openapi-b")
	first.set(status(502))
	awaitFailure(t, c, shop, `"status": 502`)
	equal(t, "when it is down again", listing(c.Manifest(shop)), `openapi openapi-b ["A","B"]`)
	first.set(http.NotFound)
	await(t, c, shop, "openapi-b")
}

func TestOneDocumentIsOneEntry(t *testing.T) {
	const inYAML = "openapi: 3.1.0\ninfo: {title: Orders, version: '1'}\npaths:\n  /o:\n    get: {summary: List my orders}\n    post: {summary: Place an order}\n"
	app := testbed.App(t, files(map[string]string{"/spec.yaml": inYAML, "/spec.json": openAPI, "/api/openapi.json": openAPI, "/other.json": api("Other")}))
	c := testbed.Site(t, "ard {\ndiscover /spec.json /spec.yaml /other.json\n}\nreverse_proxy /api/* %s\nreverse_proxy %[1]s", app)
	equal(t, "entries", listing(c.Manifest(shop)), `openapi ["Orders"]`)
	equal(t, "findings", c.Admin.Get("/ard/sites/"+shop).JSON("findings.#.[code,file]|@ugly"), `[["second-document","/other.json"]]`)
}

func TestLinksLeadToDocuments(t *testing.T) {
	elsewhere := newMock(t, files(map[string]string{"/spec": api("Elsewhere")}))
	for name, tc := range map[string]struct {
		path    string
		handler http.HandlerFunc
	}{
		"a header": {"/", canned.Reply(200, smallPage, `Link: <http://`+elsewhere.addr+`/spec>; rel="service-desc", </docs/spec>; rel="service-desc"`)},
		"a tag":    {"/", canned.Reply(200, `<!doctype html><head><link rel="icon" href="/i"><link href="docs/spec" rel="Service-Desc"></head>`)},
		"a catalog": {"/.well-known/api-catalog", canned.Reply(200,
			`{"linkset":[{"anchor":"x"},{"service-desc":[{"href":"http://`+elsewhere.addr+`/spec"},{"href":"https://shop.example/docs/spec"}]}]}`)},
	} {
		t.Run(name, func(t *testing.T) {
			app := newMock(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == tc.path {
					tc.handler(w, r)
				} else {
					files(map[string]string{"/docs/spec": openAPI})(w, r)
				}
			})
			cfg := testbed.Config{Site: "ard discover\nreverse_proxy " + app.addr}
			c := testbed.Start(t, cfg)
			equal(t, "urls", c.Manifest(shop).JSON("entries.#.url"), `["http://shop.example/docs/spec"]`)
			app.set(status(502))
			testbed.Must(t, c.Load(testbed.Config{Site: strings.Replace(cfg.Site, "discover", "discover {\nrefresh 1h\n}", 1)}))
			equal(t, "from the copy on disk", c.Manifest(shop).Names(), "openapi")
		})
	}
	equal(t, "requests elsewhere", len(elsewhere.seen("")), 0)
}

func TestRequestCountForAnAppWithoutDocuments(t *testing.T) {
	toHome := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			singlePageApp(w, r)
		} else {
			http.Redirect(w, r, "/", http.StatusMovedPermanently)
		}
	}
	addSlash := func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/") {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			http.Redirect(w, r, r.URL.Path+"/", http.StatusPermanentRedirect)
		}
	}
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		factor  int
	}{"404": {http.NotFound, 1}, "400": {status(400), 1}, "401": {status(401), 1}, "a page": {singlePageApp, 1}, "to the home page": {toHome, 1}, "to a slash": {addSlash, 2}} {
		for _, prefixes := range []int{0, 20} {
			t.Run(fmt.Sprint(name, prefixes), func(t *testing.T) {
				app := newMock(t, tc.handler)
				site := "ard discover\nreverse_proxy " + app.addr
				for i := range prefixes {
					site += fmt.Sprintf("\nreverse_proxy /p%02d%s/* %s", i, map[int]string{0: "-mcp"}[i], app.addr)
				}
				c := testbed.Start(t, testbed.Config{Sites: "http://shop.example:$PORT {\n" + site + "\n}"})
				report := c.Admin.Get("/ard/sites/" + shop)
				equal(t, "state", report.JSON("sources.0.state"), "absent")
				equal(t, "findings", report.JSON("findings.#.code"), map[int]string{0: `["nothing-discovered"]`, 20: `["too-many-prefixes"]`}[prefixes])
				if n, most := len(app.seen("")), tc.factor*(48+8*min(prefixes, 16)); n > most || len(app.seen("/")) != 1 {
					t.Errorf("%d requests, of %d at most, and %d for the home page", n, most, len(app.seen("/")))
				}
			})
		}
	}
}

func TestExclude(t *testing.T) {
	app := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/openapi.json" {
			http.Redirect(w, r, "/internal/openapi.json", http.StatusFound)
		} else {
			files(documents)(w, r)
		}
	})
	c := testbed.Site(t, "ard discover {\nexclude skill-* a2a\nexclude /internal/* /mcp *.yaml\n}\nreverse_proxy /internal/* %s\nreverse_proxy %[1]s", app.addr)
	equal(t, "entries", c.Manifest(shop).Names(), "mcp openapi")
	for _, r := range app.seen("") {
		if path := r.URL.Path; strings.HasPrefix(path, "/internal/") || path == "/mcp" || strings.HasSuffix(path, ".yaml") {
			t.Errorf("%s was asked for", path)
		}
	}
	equal(t, "notes", c.Admin.Get("/ard/sites/"+shop).JSON(`findings.#(code=="excluded")#.entry`), `["a2a","skill-repair"]`)

	testbed.Must(t, c.Load(testbed.Config{Site: "ard discover {\nexclude /swagger.json\n}\nreverse_proxy " + app.addr}))
	equal(t, "a path that had a document", c.Manifest(shop).Names(), "mcp a2a skill-repair")
}

func TestTheAppSeesThePublicOrigin(t *testing.T) {
	isPublic := func(r *http.Request) bool { return r.Host == shop && r.Header.Get("X-Forwarded-Proto") == "https" }
	card := func(w http.ResponseWriter, r *http.Request) {
		files(map[string]string{agentCardPath: strings.Replace(a2aCard, "https://shop.example", r.Header.Get("X-Forwarded-Proto")+"://"+r.Host, 1)})(w, r)
	}
	unlessPublic := func(otherwise http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if isPublic(r) {
				card(w, r)
			} else {
				otherwise(w, r)
			}
		}
	}
	for name, handler := range map[string]http.HandlerFunc{
		"421": unlessPublic(status(http.StatusMisdirectedRequest)),
		"a redirect": unlessPublic(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "https://"+shop+r.URL.Path, http.StatusMovedPermanently)
		}),
		"the address in its card": card,
	} {
		t.Run(name, func(t *testing.T) {
			proxy := "\nreverse_proxy " + testbed.App(t, handler)
			c := testbed.Site(t, "ard discover%s", proxy)
			c.Manifest(shop)
			equal(t, "without origin", c.Admin.Get("/ard/sites/"+shop).JSON("findings.#.code"), `["origin-needed"]`)
			equal(t, "log lines", len(c.Logs("origin-needed")), 1)

			testbed.Must(t, c.Load(testbed.Config{Site: "ard discover {\norigin https://shop.example\n}" + proxy}))
			equal(t, "with origin", c.Manifest(shop+":666").JSON("entries.#.url"), `["https://shop.example`+agentCardPath+`"]`)
			equal(t, "findings", c.Admin.Get("/ard/sites/"+shop).JSON("findings"), "[]")
		})
	}
}

func TestARedirectOfCaddysOwnToHTTPS(t *testing.T) {
	const fix = "not remote_ip 192.31.196.1"
	site := "ard discover {\norigin https://shop.example\n}\n@plain {\nnot header X-Forwarded-Proto https\n%s\n}\nredir @plain https://{host}{uri} 308\nreverse_proxy " + testbed.App(t, files(documents))
	c := testbed.Site(t, site, "")
	contains(t, c.Admin.Get("/ard/sites/"+shop).JSON("findings.0.[code,fix]"), "origin-needed", fix)
	testbed.Must(t, c.Load(testbed.Config{Site: fmt.Sprintf(site, fix)}))
	equal(t, "with that line", c.Manifest(shop).Names(), discovered)
}

func TestRoutesStillMatchTheListenerWhenOriginIsSet(t *testing.T) {
	app := newMock(t, files(documents))
	c := testbed.Site(t, `ard discover {
		origin https://www.shop.example:8443
	}
	forward_auth %s {
		uri /
	}
	@plain {
		path /swagger.json
		protocol http
		expression {port} == $PORT
	}
	respond @plain 403
	reverse_proxy %s {
		header_up X-Seen {scheme}://{hostport}
	}`, testbed.App(t, status(200)), app.addr)
	equal(t, "entries", c.Manifest(shop).Names(), "mcp a2a skill-repair")
	r := app.seen("/server-card")[0]
	equal(t, "what the app sees", []string{r.Host, r.Header.Get("X-Forwarded-Host"), r.Header.Get("X-Forwarded-Proto"), r.Header.Get("X-Seen")},
		[]string{"shop.example:8443", "shop.example:8443", "https", "https://shop.example:8443"})
}

func TestAddressesThatDoNotWork(t *testing.T) {
	for name, tc := range map[string]struct{ path, body, code string }{
		"a private agent":     {agentCardPath, strings.Replace(a2aCard, "https://shop.example", "http://0.0.0.0:8000", 1), "private-endpoint"},
		"a private API":       {"/openapi.json", api("A", `,"servers":[{"url":"http://localhost:8000"},{"url":"http://10.0.0.7"}]`), "private-endpoint"},
		"one public server":   {"/openapi.json", api("A", `,"servers":[{"url":"http://localhost:8000"},{"url":"https://api.shop.example"}]`), ""},
		"no servers":          {"/openapi.json", openAPI, "missing-prefix"},
		"servers with prefix": {"/openapi.json", api("A", `,"servers":[{"url":"/billing"}]`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			app := testbed.App(t, files(map[string]string{tc.path: tc.body, "/o": "[]"}))
			c := testbed.Site(t, "ard discover {\npublisher shop.example\n}\nhandle_path /billing/* {\nreverse_proxy %s\n}", app)
			equal(t, "entries", c.Manifest(shop).JSON("entries.#"), "1")
			equal(t, "the admin API", c.Admin.Get("/ard/sites/"+shop).JSON(`findings.#(severity=="warning").code`), tc.code)
			equal(t, "log lines", len(c.Logs("manifest warning")), min(len(tc.code), 1))
			_, out, _ := caddyARD(t, "", "check", "--json", "--publisher", shop, c.URL(""))
			equal(t, "check", testbed.Response{Body: out}.JSON(`findings.#(severity=="warning").code`), tc.code)
		})
	}
}
