package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

const (
	// Caddy trusts the test as a proxy, so that a request can claim to come from anywhere.
	trustTheTest = "trusted_proxies static 127.0.0.1/32"
	fromInside   = "X-Forwarded-For: 10.0.0.7"
	fromOutside  = "X-Forwarded-For: 203.0.113.7"
	onlyInside   = "@outside not client_ip 10.0.0.0/8\nrespond @outside 403\n"

	privateToken = "tk-5f1c9a/7be04d+2290aa=="
	asInsider    = "read_as 10.0.0.1\n"
	withKey      = "read_as 10.0.0.1 {\nheader X-Api-Key {env.READER_TOKEN}\n}\n"
)

func discoverWith(options ...string) string {
	return "ard discover {\n" + strings.Join(options, "\n") + "\n}\n"
}

func namedSite(name, body string) string { return siteBlock("http://"+name+".localhost:$PORT", body) }

func apiTitled(title string) string {
	return fmt.Sprintf(`{"openapi":"3.1.0","info":{"title":%q,"version":"1"},"paths":{"/a":{"get":{"operationId":"a","summary":"Read the %[1]s"}}}}`, title)
}

func isFromInside(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("X-Forwarded-For"), "10.") && r.Header.Get("Cf-Connecting-Ip")+r.Header.Get("Cf-Ray") == ""
}

// twoFacedApp shows insiders an MCP server, and another OpenAPI file than it shows outsiders.
func twoFacedApp(t *testing.T) *mock {
	t.Helper()
	rest := func(title string) http.HandlerFunc {
		return files(map[string]string{"/openapi.json": apiTitled(title)})
	}
	inside := newBikeServer().at("/mcp", anyHost, rest("Payroll"))
	return newMock(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/":
			singlePageApp(w, r)
		case isFromInside(r):
			inside(w, r)
		default:
			rest("Prices")(w, r)
		}
	})
}

func proxyTo(app *mock) string { return "reverse_proxy " + app.addr + "\n" }

// wanting answers 401 unless a request has the header.
func wanting(name, value string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(name) != value {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func lacks(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%s has %q: %.600s", what, part, text[max(at-300, 0):])
		}
	}
}

// expectPublicOnly checks that a reply has what twoFacedApp shows outsiders, and nothing else.
func expectPublicOnly(t *testing.T, what string, resp testbed.Response) {
	t.Helper()
	contains(t, resp.Body, "Prices")
	lacks(t, what, resp.Body, "Payroll", "Bike", "book_repair")
}

func awaitBody(t *testing.T, get func() testbed.Response, parts ...string) (resp testbed.Response) {
	t.Helper()
	for _, part := range parts {
		if !testbed.Within(func() bool { resp = get(); return strings.Contains(resp.Body, part) }) {
			t.Fatalf("%q is not in: %d %.2000s", part, resp.Status, resp.Body)
		}
	}
	return resp
}

// everythingIn returns the names and the decompressed contents of the files in a folder.
func everythingIn(t *testing.T, folder string) string {
	var all bytes.Buffer
	testbed.Must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // A folder has none, and a file may have gone.
		all.WriteString(path + "\n" + string(content))
		if at := bytes.Index(content, []byte{0x1f, 0x8b}); at >= 0 {
			if r, err := gzip.NewReader(bytes.NewReader(content[at:])); err == nil {
				plain, _ := io.ReadAll(r)
				all.Write(plain)
			}
		}
		return nil
	}))
	return all.String()
}

func TestReadAsPassesEachKindOfGuard(t *testing.T) {
	t.Setenv("READER_TOKEN", privateToken)
	server := newBikeServer().at("/mcp", anyHost, http.NotFound)
	proxy := "reverse_proxy " + testbed.App(t, server)
	login := testbed.App(t, wanting("Authorization", "Bearer "+privateToken, status(200)))
	const bearer = "read_as {\nheader Authorization \"Bearer {env.READER_TOKEN}\"\n}"
	// The test's own address, 127.0.0.1, passes the rules on remote_ip.
	sites := map[string]struct{ options, routes, credentials, wants string }{
		"basic":   {"read_as {\nheader Authorization \"Basic YW5uOnNlY3JldA==\"\n}", basicAuth + proxy, authorized, "Authorization"},
		"forward": {bearer, "forward_auth " + login + " {\nuri /\n}\n" + proxy, "Authorization: Bearer " + privateToken, "Authorization"},
		"abort":   {withKey, "@out not remote_ip private_ranges\nabort @out\n" + proxy, "X-None: 1", ""},
		"respond": {asInsider, "@out not client_ip private_ranges\nrespond @out 404\n" + proxy, "X-None: 1", ""},
		"header":  {withKey, "@in header X-Api-Key " + privateToken + "\nhandle @in {\n" + proxy + "\n}\nrespond 403", "X-Api-Key: " + privateToken, "X-Api-Key"},
		"app":     {bearer + "\npublic", "reverse_proxy " + testbed.App(t, wanting("Authorization", "Bearer "+privateToken, server)), "X-None: 1", "Authorization"},
	}
	var cfg testbed.Config
	for name, s := range sites {
		cfg.Sites += namedSite(name, "ard {\nentry mcp {\nfrom /mcp\n}\n"+s.options+"\n}\n"+s.routes)
	}
	c := testbed.Start(t, cfg)
	for name, s := range sites {
		got := c.Manifest(name+".localhost", s.credentials)
		equal(t, name+": tools", got.JSON("entries.0.capabilities|@ugly"), bikeTools)
		want := ""
		if s.wants != "" {
			want = `[{"name":"` + s.wants + `","isRequired":true,"isSecret":true}]`
		}
		equal(t, name+": headers", got.JSON("entries.0.data.remotes.0.headers|@ugly"), want)
		equal(t, name+": is private", strings.Contains(got.Header.Get("Cache-Control"), "private"), name != "app")
	}
	expect(t, c.Manifest("basic.localhost"), 401)
	equal(t, "warnings", len(c.Logs("private-withheld")), 0)
}

func TestAnOpenManifestWithholdsWhatOnlyTheReaderCanRead(t *testing.T) {
	app := twoFacedApp(t)
	cfg := testbed.Config{Servers: trustTheTest, Sites: namedSite("shop", discoverWith(asInsider, "legacy serve", "json_ld")+proxyTo(app))}
	c := testbed.Spawn(t, cfg)
	for _, path := range []string{ardPath, legacyPath, "/"} {
		expectPublicOnly(t, path, c.Get(path, "Host: shop.localhost", fromInside))
	}
	contains(t, c.Admin.Get("/ard/sites/shop.localhost").Body, "private-withheld", "an anonymous outsider can read", "add public")
	testbed.Eventually(t, "the finding is logged", func() bool { return len(c.Logs("private-withheld")) == 1 })
	out, err := c.Command(cfg, "ard", "preview").CombinedOutput()
	testbed.Must(t, err)
	contains(t, string(out), "private-withheld", "Prices")
	lacks(t, "the preview", string(out), "Payroll")
}

func TestOnlyTheGuardedWaysToAManifestHavePrivateEntries(t *testing.T) {
	app, otherPort := twoFacedApp(t), testbed.FreePort()
	directive := discoverWith(asInsider, "legacy serve", "json_ld") + proxyTo(app)
	guard := func(matcher string) string {
		return "@outside {\n" + matcher + "\nnot client_ip 10.0.0.0/8\n}\nrespond @outside 403\n"
	}
	c := testbed.Start(t, testbed.Config{Servers: trustTheTest, Sites: "" +
		siteBlock("http://in.localhost:$PORT, http://out.localhost:$PORT", guard("host in.localhost")+directive) +
		siteBlock("http://ports.localhost:$PORT, http://ports.localhost:"+otherPort, guard("expression {http.request.local.port} == $PORT")+directive) +
		namedSite("path", guard("path "+ardPath)+directive)})
	for _, host := range []string{"in.localhost", "ports.localhost", "path.localhost"} {
		contains(t, c.Manifest(host, fromInside).Body, "Payroll", "book_repair")
		contains(t, c.Get(legacyPath, "Host: "+host, fromInside).Body, "Payroll")
		expect(t, c.Manifest(host, fromOutside), 403)
		lacks(t, "the legacy path", c.Get(legacyPath, "Host: "+host, fromOutside).Body, "Payroll")
		lacks(t, "the page", c.Get("/", "Host: "+host, fromOutside).Body, "Payroll")
	}
	expect(t, c.Get("/", "Host: in.localhost", fromInside), 200, "Link: "+ardLink)
	expectPublicOnly(t, "the open host", c.Manifest("out.localhost", fromInside))
	expectPublicOnly(t, "its page", c.Get("/", "Host: out.localhost", fromOutside))
	expectPublicOnly(t, "the open listener", testbed.NewClient(t, otherPort).Manifest("ports.localhost:"+c.Port, fromOutside))
	contains(t, c.Admin.Get("/ard/sites/ports.localhost").Body, "private-withheld")
	contains(t, c.Admin.Get("/ard/sites/in.localhost").Body, "Payroll")
}

func TestWhatOnlyLooksLikeAGuardShowsNothingPrivate(t *testing.T) {
	app := twoFacedApp(t)
	directive := discoverWith(asInsider) + proxyTo(app)
	// This login is optional, and its server fails for the module's own outsider.
	failing := func(code int) string {
		return "forward_auth " + testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Cf-Ray") != "" {
				w.WriteHeader(code)
			}
		}) + " {\nuri /\n}\n"
	}
	sites := map[string]string{
		"bots":    "@bot {\npath " + ardPath + "\nheader User-Agent caddy-ard*\n}\nabort @bot\n" + directive,
		"cdn":     "@direct not remote_ip 127.0.0.1 10.0.0.1\nabort @direct\n" + directive,
		"forged":  "@forged header X-Real-Ip *\nrespond @forged 400\n" + directive,
		"down":    failing(500) + directive,
		"limited": failing(429) + directive,
		"errors":  "basic_auth /admin {\nann $2a$04$/0yDBcT9S9Jlwd7u/p1BxuDOdHyWJb0oWfoCiZZKGmbv8wX/mqj42\n}\nerror " + ardPath + " 404\n" + proxyTo(app) + "handle_errors {\n" + discoverWith(asInsider) + "}",
	}
	var cfg testbed.Config
	for name, routes := range sites {
		cfg.Sites += namedSite(name, routes)
	}
	c := testbed.Start(t, cfg)
	for name := range sites {
		lacks(t, name, c.Manifest(name+".localhost", fromOutside).Body, "Payroll", "Bike")
		equal(t, name+": warnings", len(c.Logs("private-withheld", name+".localhost", "might have got in")), 1)
	}
}

func TestNoReloadOrRestartMakesAPrivateCopyPublic(t *testing.T) {
	configOf := func(app *mock, guard string, options ...string) testbed.Config {
		return testbed.Config{Servers: trustTheTest, Sites: namedSite("shop", guard+discoverWith(options...)+proxyTo(app))}
	}
	for name, configs := range map[string]func(*mock) [2]testbed.Config{
		"the guard": func(app *mock) [2]testbed.Config {
			return [2]testbed.Config{configOf(app, onlyInside, asInsider), configOf(app, "", asInsider)}
		},
		"public": func(app *mock) [2]testbed.Config {
			return [2]testbed.Config{configOf(app, "", asInsider, "public"), configOf(app, "", asInsider)}
		},
		"read_as": func(app *mock) [2]testbed.Config {
			return [2]testbed.Config{configOf(app, "", asInsider, "public"), configOf(app, "", "public")}
		},
	} {
		t.Run("without "+name, func(t *testing.T) {
			app := twoFacedApp(t)
			cfg := configs(app)
			c := testbed.Start(t, cfg[0])
			contains(t, c.Manifest("shop.localhost", fromInside).Body, "Payroll")
			app.set(status(503)) // A last good copy would now stay in service.
			testbed.Must(t, c.Load(cfg[1]))
			lacks(t, "the manifest", c.Manifest("shop.localhost", fromOutside).Body, "Payroll", "Bike")
			equal(t, "copies for a restart", len(c.Copies()), 0)
		})
	}
}

func TestTheHeaderStaysOnItsSiteAndOutOfAllOutput(t *testing.T) {
	t.Setenv("READER_TOKEN", privateToken)
	elsewhere, tenantApp := newMock(t, status(404)), newMock(t, files(map[string]string{"/openapi.json": apiTitled("Prices")}))
	server := newBikeServer()
	server.addTool("whoami", "You have the key "+privateToken)
	app := newMock(t, wanting("X-Api-Key", privateToken, server.at("/mcp", anyHost, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Api-Key")
		switch r.URL.Path {
		case "/openapi.json":
			w.Header().Set("Etag", `"`+key+`"`)
			send(w, "application/json", strings.NewReplacer("a/7", `a\/7`, "+", `\u002B`).Replace(apiTitled("Payroll for "+key)))
		case "/broken":
			send(w, "application/json", `{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"bad key `+key+`"}}`)
		case "/moved":
			http.Redirect(w, r, "http://"+elsewhere.addr+"/mcp?key="+key, http.StatusTemporaryRedirect)
		default:
			http.NotFound(w, r)
		}
	})))
	foreign := fmt.Sprintf("entry far {\ndisplay_name Far\ntype mcp\ndata `%s`\n}\nentry moved {\ndisplay_name Moved\ntype mcp\nurl /moved\n}",
		`{"name":"a/b","version":"1","description":"Far","remotes":[{"type":"streamable-http","url":"http://`+elsewhere.addr+`/mcp"}]}`)
	tenants, storage := t.TempDir(), t.TempDir()
	testbed.WriteFile(t, tenants, "ann.shops.localhost.json", document("own"))
	c := testbed.Start(t, testbed.Config{Debug: true, Storage: storage, Servers: trustTheTest, Sites: "" +
		namedSite("wiki", onlyInside+"ard discover /broken /moved {\n"+withKey+foreign+"\n}\n"+proxyTo(app)) +
		namedSite("*.shops", discoverWith(withKey, "public", "tenant file "+tenants+"/{host}.json")+proxyTo(tenantApp)) +
		namedSite("registry", onlyInside+registryDirective("local", withKey, "inspect all", "submit {\nallow 127.0.0.1/32\n}")),
		Site: discoverWith(withKey, "public") + proxyTo(tenantApp)})
	get := func(path string) func() testbed.Response {
		return func() testbed.Response { return c.Get(path, "Host: registry.localhost", fromInside) }
	}
	all := awaitBody(t, get("/agents/urn:air:wiki.localhost:mcp/tools"), "You have the key xxxxx").Body
	all += awaitBody(t, get("/agents"), "Payroll for xxxx", "ann.shops.localhost:openapi").Body
	awaitBody(t, get("/agents/urn:air:wiki.localhost:openapi"), `"login"`)
	awaitBody(t, get("/agents/urn:air:ann.shops.localhost:openapi/tools"), "Read the Prices")
	contains(t, c.Manifest("made-up.localhost").Body, "Prices")
	contains(t, c.Admin.Get("/ard/sites/made-up.localhost").Body, "does not name this host")
	testbed.Eventually(t, "the other site is inspected", func() bool { return len(elsewhere.seen("/mcp")) > 1 })

	for _, r := range append(elsewhere.seen(""), tenantApp.seen("")...) {
		lacks(t, "a request to "+r.Host, fmt.Sprint(r.URL, r.Header), "5f1c9a", "10.0.0.1")
	}
	all += c.Manifest("wiki.localhost", fromInside).Body + c.Admin.Get("/ard/sites/wiki.localhost").Body + c.Admin.Get("/ard/registry/sources").Body
	lacks(t, "the output", all+c.Log()+everythingIn(t, storage)+everythingIn(t, os.Getenv("XDG_DATA_HOME")), "5f1c9a", "7be04d", "2290aa")
	contains(t, c.Log(), "upstream roundtrip")
}

func TestATokenThatIsRefusedGetsAWarning(t *testing.T) {
	t.Setenv("READER_TOKEN", privateToken)
	documents := files(map[string]string{"/openapi.json": apiTitled("Prices")})
	tokens := map[string]string{"expired": "another", "valid": privateToken}
	var cfg testbed.Config
	for name, token := range tokens {
		app := http.NewServeMux()
		app.Handle("/", documents)
		app.Handle("/api/", status(401))
		app.Handle("/mcp", wanting("X-Api-Key", token, newBikeServer().at("/mcp", anyHost, http.NotFound)))
		cfg.Sites += namedSite(name, discoverWith(withKey, "public")+"reverse_proxy "+testbed.App(t, app.ServeHTTP))
	}
	c := testbed.Start(t, cfg)
	awaitBody(t, func() testbed.Response { return c.Admin.Get("/ard/sites/expired.localhost") }, "Prices", "reader-refused")
	testbed.Eventually(t, "it is logged", func() bool { return len(c.Logs("reader-refused", "expired.localhost")) == 1 })
	lacks(t, "the report", awaitBody(t, func() testbed.Response { return c.Admin.Get("/ard/sites/valid.localhost") }, "book_repair").Body, "reader-refused")
}

func TestNoHandlerLogsTheHeader(t *testing.T) {
	t.Setenv("READER_TOKEN", privateToken)
	app := newMock(t, wanting("X-Api-Key", privateToken, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/openapi.json" {
			send(w, "application/json", apiTitled("Payroll"))
			return
		}
		send(w, "text/html", `<html><head></head>{{httpInclude "/part"}}</html>`)
	}))
	home := "entry home {\ndisplay_name Home\ntype mcp\nurl /\n}"
	sites := map[string]string{
		"rewrite":   "rewrite * /v1{uri}\nroute {\n" + onlyInside + proxyTo(app) + "}",
		"templates": "templates\nrespond /part ok\nrewrite /openapi.json /v1{uri}\n" + proxyTo(app),
		"encode":    "encode gzip\n" + proxyTo(app),
		"fastcgi":   "reverse_proxy " + fastCGIApp(t) + " {\ntransport fastcgi\n}",
	}
	cfg := testbed.Config{Debug: true, Servers: trustTheTest, Site: registryDirective("local", withKey, "public")}
	for name, routes := range sites {
		cfg.Sites += namedSite(name, "log\n"+discoverWith(withKey, home)+routes)
	}
	c := testbed.Start(t, cfg)
	for name := range sites {
		awaitBody(t, func() testbed.Response { return c.Admin.Get("/ard/registry/sources") }, name+".localhost:"+c.Port+"/: ")
	}
	awaitBody(t, func() testbed.Response { return c.Get("/agents") }, "rewrite.localhost:openapi", "templates.localhost:openapi")
	lacks(t, "the log", c.Log(), "5f1c9a")
	contains(t, c.Log(), "Caddy-Templates-Include")
}

func TestLocalWithoutPatternsKeepsTheHeaderFromUnrelatedSites(t *testing.T) {
	t.Setenv("READER_TOKEN", privateToken)
	documents := files(map[string]string{"/openapi.json": apiTitled("Prices")})
	vendor, own := newMock(t, documents), newMock(t, wanting("X-Api-Key", privateToken, documents))
	written := "ard {\nentry openapi {\ndisplay_name API\ntype openapi\nurl /openapi.json\n}\n}\n"
	sites := map[string]string{
		"open":     written + proxyTo(vendor),
		"intranet": onlyInside + written + proxyTo(vendor),
		"otherkey": onlyInside + discoverWith("read_as 10.0.0.1 {\nheader X-Api-Key the-key-of-the-vendor\n}") + proxyTo(vendor),
		"samekey":  onlyInside + discoverWith(withKey) + proxyTo(own),
		"guarded":  "@keyless not header X-Api-Key " + privateToken + "\nabort @keyless\n" + written + proxyTo(own),
	}
	cfg := testbed.Config{Servers: trustTheTest, Site: onlyInside + registryDirective("local", withKey)}
	for name, routes := range sites {
		cfg.Sites += namedSite(name, routes)
	}
	c := testbed.Start(t, cfg)
	for name := range sites {
		awaitBody(t, func() testbed.Response { return c.Get("/agents/urn:air:"+name+".localhost:openapi/tools", fromInside) }, "Read the Prices")
	}
	for _, r := range vendor.seen("") {
		lacks(t, "a request to "+r.Host, fmt.Sprint(r.Header), "5f1c9a")
	}
}

// registryAnswers returns what each route of a registry answers.
func registryAnswers(c *testbed.Caddy, headers ...string) map[string]testbed.Response {
	headers = append(headers, "Content-Type: application/json", "Accept: application/json, text/event-stream")
	return map[string]testbed.Response{
		"/":             c.Get("/?q=bike", headers...),
		"/search":       c.Do("POST", "/search", `{"query":{"text":"book a repair"}}`, headers...),
		"/explore":      c.Do("POST", "/explore", `{"resultType":{"facets":[{"field":"displayName"}]}}`, headers...),
		"/agents":       c.Get("/agents", headers...),
		"/mcp":          c.Do("POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","arguments":{"query":"book a repair"}}}`, headers...),
		"/v0.1/servers": c.Get("/v0.1/servers", headers...),
	}
}

func TestOnlyTheGuardedRoutesOfARegistryHavePrivateEntries(t *testing.T) {
	// The site is public, but shows more to the client that both directives read as.
	shop := namedSite("shop", discoverWith(asInsider)+proxyTo(twoFacedApp(t)))
	configOpenAt := func(path string) testbed.Config {
		guard := "@outside {\nnot path " + path + "\nnot client_ip 10.0.0.0/8\n}\nrespond @outside 403\n"
		return testbed.Config{Servers: trustTheTest, Sites: shop + namedSite("registry", guard+registryDirective("local", asInsider))}
	}
	c := testbed.Start(t, configOpenAt("/nothing"))
	const host = "Host: registry.localhost"
	awaitBody(t, func() testbed.Response { return c.Get("/agents/urn:air:shop.localhost:mcp/tools", host, fromInside) }, "book_repair")
	equal(t, "findings", c.Admin.Get("/ard/registry/sources").JSON("findings"), "")
	for open := range registryAnswers(c, host) {
		testbed.Must(t, c.Load(configOpenAt(open)))
		for path, got := range registryAnswers(c, host, fromInside) {
			expect(t, got, 200)
			equal(t, "with "+open+" open, "+path+" has the server", strings.Contains(got.Body, "Bike shop"), path != open)
		}
		for path, got := range registryAnswers(c, host, fromOutside) {
			lacks(t, path, got.Body, "Bike shop", "Payroll", "book_repair")
		}
		contains(t, c.Admin.Get("/ard/registry/sources").JSON("findings"), "private-withheld", "registry.localhost at "+open+`"`)
	}
	testbed.Must(t, c.Load(configOpenAt("/agents*")))
	expectPublicOnly(t, "the open route", awaitBody(t, func() testbed.Response { return c.Get("/agents", host, fromOutside) }, "Prices"))
	expect(t, c.Get("/agents/urn:air:shop.localhost:mcp/tools", host, fromOutside), 404)
	contains(t, strings.Join(c.Logs("registry warning"), ""), "private-withheld")
}

func TestAPrivateRegistryLeavesNothingForOthersToFind(t *testing.T) {
	app, storage := twoFacedApp(t), t.TempDir()
	var embedded atomic.Bool
	embedder := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Input []string }
		_ = json.NewDecoder(r.Body).Decode(&request)
		var data []string
		for i, text := range request.Input {
			data = append(data, fmt.Sprintf(`{"index":%d,"embedding":[1,%d,%d,%d]}`, i, len(text)%7, len(text)%5, len(text)%3))
			embedded.CompareAndSwap(false, strings.Contains(text, "Payroll"))
		}
		send(w, "application/json", `{"data":[`+strings.Join(data, ",")+"]}")
	})
	sites := namedSite("shop", discoverWith(asInsider)+proxyTo(app)) + namedSite("hr", onlyInside+discoverWith(asInsider)+proxyTo(app))
	configWith := func(registry string) testbed.Config {
		return testbed.Config{Servers: trustTheTest, Storage: storage, Sites: sites + namedSite("private", registry), Site: registryDirective("local")}
	}
	private := configWith(onlyInside + registryDirective("local", asInsider, "embeddings http://"+embedder+" model"))
	c := testbed.Start(t, private)
	list := func(host, from string) func() testbed.Response {
		return func() testbed.Response { return c.Get("/agents", "Host: "+host, from) }
	}
	awaitPrivate := func(from string) {
		for _, site := range []string{"hr", "shop"} {
			awaitBody(t, func() testbed.Response {
				return c.Get("/agents/urn:air:"+site+".localhost:mcp/tools", "Host: private.localhost", from)
			}, "book_repair")
		}
	}
	awaitPrivate(fromInside)
	testbed.Eventually(t, "the entries are embedded", embedded.Load)
	expectPublicOnly(t, "the public registry with the same id", awaitBody(t, list("public.localhost", fromInside), "Prices"))

	for without, registry := range map[string]string{"the guard": registryDirective("local", asInsider), "read_as": registryDirective("local", "public")} {
		testbed.Must(t, c.Load(configWith(registryDirective("local", asInsider, "public"))))
		awaitPrivate(fromOutside)
		testbed.Must(t, c.Load(configWith(registry)))
		lacks(t, "the registry without "+without, list("private.localhost", fromOutside)().Body, "Payroll", "Bike")
		expectPublicOnly(t, "the registry without "+without, awaitBody(t, list("private.localhost", fromOutside), "Prices"))
	}
	stored := everythingIn(t, storage)
	contains(t, stored, "Prices")
	lacks(t, "the storage", stored, "Payroll", "Bike", "book_repair")
	equal(t, "stored vectors", regexp.MustCompile(`vectors/\w+/local`).FindString(stored), "")
}

func TestEachDirectiveReadsAsItsOwnClient(t *testing.T) {
	t.Setenv("READER_TOKEN", privateToken)
	proxy := "reverse_proxy " + testbed.App(t, wanting("X-Api-Key", privateToken, newBikeServer().at("/mcp", anyHost, files(map[string]string{
		"/card": `{"name":"a/b","version":"1","description":"Bikes","remotes":[{"type":"streamable-http","url":"/mcp"}]}`,
	}))))
	written := "ard {\nentry mcp {\ndisplay_name Bikes\ntype mcp\nurl /card\n}\n}\n"
	configWith := func(guard string) testbed.Config {
		return testbed.Config{Servers: trustTheTest, Sites: "" +
			namedSite("found", discoverWith(withKey, "public")+proxy) + namedSite("written", guard+written+proxy) +
			namedSite("plain", registryDirective("local")) + namedSite("keyed", onlyInside+registryDirective("local *.localhost", withKey))}
	}
	c := testbed.Start(t, configWith(onlyInside))
	get := func(registry, path string) func() testbed.Response {
		return func() testbed.Response { return c.Get(path, "Host: "+registry+".localhost", fromInside) }
	}
	equal(t, "entries", awaitBody(t, get("plain", "/agents"), `"login"`).JSON("total"), "1")
	equal(t, "tools", get("plain", "/agents/urn:air:found.localhost:mcp/tools")().JSON("tools.#"), "0")

	awaitBody(t, get("keyed", "/agents/urn:air:written.localhost:mcp/tools"), "book_repair")
	contains(t, get("keyed", "/agents/urn:air:written.localhost:mcp")().Body, `"login"`)
	equal(t, "the header to ask for", get("keyed", "/v0.1/servers/localhost.written%2Fmcp/versions/latest")().JSON("server.remotes.0.headers.#.name"), `["X-Api-Key"]`)

	// A site may refuse with a status that otherwise means an outage.
	testbed.Must(t, c.Load(configWith("@reader remote_ip 10.0.0.1\nrespond @reader 503\n")))
	testbed.Eventually(t, "the site is dropped", func() bool { return get("keyed", "/agents")().JSON("total") == "1" })
}

func TestPreviewWarnsOfAnOpenRegistryWithReadAs(t *testing.T) {
	code, out, _ := preview(t, "http://registry.localhost:8080 {\n"+registryDirective("local", asInsider)+"}", "--strict")
	equal(t, "the exit code", code, 1)
	contains(t, out, "registry.localhost has a registry", "private-withheld", "/search")
}

func TestMistakesInReadAs(t *testing.T) {
	for directive, says := range map[string]string{
		discoverWith("read_as"):                                          "names no client",
		discoverWith("read_as 10.0.0.0/8"):                               "Caddyfile:3: read_as: \"10.0.0.0/8\" is not an IP address",
		discoverWith("read_as 10.0.0.1 10.0.0.2"):                        "at most one address",
		discoverWith("read_as {\nheader X-Key: " + privateToken + "\n}"): "remove any colon",
		discoverWith("read_as {\nheader X-Key {env.NEVER_SET}\n}"):       "NEVER_SET is not set",
		discoverWith("read_as {\nheader Host a.localhost\n}"):            "always the site's",
		ard(asInsider): "applies to discover and from",
		registryDirective("crawl a.localhost", asInsider):                        "applies to local",
		registryDirective("local", asInsider, "index opensearch http://[::1]:1"): "cannot be used with index opensearch",
	} {
		adapted, err := testbed.Adapt("http://a.localhost:8080 {\n" + directive + "}")
		if err == nil {
			err = testbed.Validate(adapted)
		}
		contains(t, fmt.Sprint(err), says)
		lacks(t, "the error", fmt.Sprint(err), privateToken)
	}
}

// startRecipe runs a Caddyfile of docs/private.md over plain HTTP. apps has each upstream's handler.
func startRecipe(t *testing.T, number int, apps map[string]http.HandlerFunc) *testbed.Caddy {
	recipe := submatches("(?s)```caddyfile\n(.*?)\n```", read(t, "../docs/private.md"))[number]
	recipe = regexp.MustCompile(`(?m)^(\w+\.corp\.example) `).ReplaceAllString(recipe, "http://$1:$$PORT ")
	for name, app := range apps {
		recipe = strings.Replace(recipe, name+":3000", testbed.App(t, app), 1)
	}
	return testbed.Start(t, testbed.Config{Servers: trustTheTest, Sites: recipe})
}

func TestTheRecipeForAnIntranet(t *testing.T) {
	t.Setenv("CATALOG_TOKEN", privateToken)
	server := newBikeServer().at("/mcp", anyHost, http.NotFound)
	c := startRecipe(t, 0, map[string]http.HandlerFunc{"wiki": wanting("Authorization", "Bearer "+privateToken, server), "rooms": server})
	const host = "Host: registry.corp.example"
	found := awaitBody(t, func() testbed.Response {
		return c.Do("POST", "/search", `{"query":{"text":"what a spare part costs"}}`, host, fromInside)
	}, `"login"`, `"up"`)
	for site, want := range map[string][]string{"wiki": {"price_part", "login", "Authorization"}, "rooms": {"price_part", "up", ""}} {
		result := testbed.Response{Body: found.JSON(`results.#(identifier=="urn:air:` + site + `.corp.example:mcp")`)}
		equal(t, site, []string{result.JSON("caddyard:tools.0.name"), result.JSON("caddyard:status.state"), result.JSON("data.remotes.0.headers.0.name")}, want)
	}
	for _, path := range []string{"/agents", "/v0.1/servers"} {
		if got, err := c.Try("GET", path, "", host, fromOutside); err == nil {
			t.Errorf("an outsider gets %d %s", got.Status, got.Body)
		}
	}
	equal(t, "warnings", len(c.Logs("private-withheld")), 0)
}

func TestTheRecipeForTeams(t *testing.T) {
	server := newBikeServer().at("/mcp", anyHost, http.NotFound)
	c := startRecipe(t, 1, map[string]http.HandlerFunc{"crm": server, "builds": server})
	const host = "Host: registry.corp.example"
	teams := map[string]string{"X-Forwarded-For: 10.1.2.3": "crm", "X-Forwarded-For: 10.2.3.4": "builds"}
	for from, site := range teams {
		awaitBody(t, func() testbed.Response { return c.Get("/agents/urn:air:"+site+".corp.example:mcp/tools", host, from) }, "book_repair")
	}
	for from, site := range teams {
		equal(t, "the team's entries", c.Get("/agents", host, from).JSON("items.#.identifier"), `["urn:air:`+site+`.corp.example:mcp"]`)
	}
	expect(t, c.Get("/agents", host, fromInside), 403)
	equal(t, "warnings", len(c.Logs("private-withheld")), 0)
}
