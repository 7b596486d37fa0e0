package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/certmagic"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	ardregistry "github.com/caddyard/caddy-ard/registry"
)

const sourcesRoute = "/ard/registry/sources"

func TestInvalidRegistryCaddyfiles(t *testing.T) {
	block := func(lines string) string { return "ard_registry {\n" + lines + "\nlocal\n}" }
	for directive, want := range map[string]string{
		"ard_registry":         "Caddyfile:2: ard_registry has no source",
		"ard_registry /find/*": "Caddyfile:2: ard_registry takes no path; to put it under one, write in its block: base_path /find",
		"ard_registry local":   `Caddyfile:2: ard_registry takes only a named matcher, not "local"`,
		"ard_registry @nobody": "Caddyfile:2: unrecognized matcher name",

		block("crawl-file a"):                           `Caddyfile:3: unknown option "crawl-file" in ard_registry; did you mean crawl_file?`,
		block("local"):                                  "Caddyfile:4: local is already set on line 3",
		block("name Our registry"):                      "Caddyfile:3: name takes 1 argument, not 2",
		block("name {path}"):                            "Caddyfile:3: the placeholder {http.request.uri.path} is not available",
		block("base_path find"):                         `Caddyfile:3: "find" is not a plain path`,
		block("base_path /find/*"):                      "is not a plain path",
		block("base_path //"):                           "is not a plain path",
		block("id ../Other"):                            `Caddyfile:3: "../Other" is not a valid name`,
		block("crawl"):                                  "Caddyfile:3: crawl needs a target",
		block("crawl ftp://a.localhost"):                `Caddyfile:3: "ftp://a.localhost" is neither a domain nor`,
		block("crawl {host}"):                           "Caddyfile:3: {host} is not available here",
		block("crawl {env.ARD_UNSET}"):                  "ARD_UNSET is not set",
		block("crawl a.localhost {\npublishers\n}"):     "Caddyfile:4: publishers takes at least 1 argument",
		block("crawl a.localhost {\npublishers a/b\n}"): `Caddyfile:4: "a/b" is not a domain`,
		block("crawl a.localhost {\nheader A: b\n}"):    `Caddyfile:4: header "A:" has a character that HTTP does not allow`,
		block("crawl_file " + t.TempDir() + "/none"):    "no such file",
		block("local a.localhost:80"):                   `Caddyfile:3: "a.localhost:80" is not a host pattern`,
		block("submit on"):                              "Caddyfile:3: submit takes 0 arguments",
		block("submit {\nallow lan\n}"):                 `Caddyfile:4: "lan" is not a network`,
		block("block https://a.localhost"):              `Caddyfile:3: "https://a.localhost" is not a domain`,
		block("recrawl 0"):                              `Caddyfile:3: recrawl "0" is not a positive duration`,
		block("page on"):                                `Caddyfile:3: page "on" is unknown; write page off`,
	} {
		if err := validate(directive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", directive, err, want)
		}
	}
}

func TestInvalidRegistryJSON(t *testing.T) {
	for options, want := range map[string]string{
		`"name":"a"`:                  "ard_registry has no source",
		`"local":{},"basepath":"/a"`:  "unknown field",
		`"local":{},"recrawl":-1`:     "recrawl is negative",
		`"local":{},"id":"A"`:         `id: "A" is not a valid name`,
		`"crawls":[{}]`:               "a crawl has no target",
		`"submit":{"allow":["lan"]}`:  `allow: "lan" is not a network`,
		`"local":{},"block":["a b"]`:  `block: "a b" is not a domain`,
		`"local":{},"base_path":"a/"`: `base_path: "a/" is not a plain path`,
	} {
		err := testbed.Validate(withHandler(`{"handler":"ard_registry",` + options + "}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", options, err, want)
		}
	}
}

func TestTheRegistryHasAJSONFormAndValidatesOffline(t *testing.T) {
	publisher := newMock(t, singlePageApp)
	origin := "http://" + publisher.addr
	list := testbed.WriteFile(t, t.TempDir(), "list", origin)
	t.Setenv("ARD_KEY", "secret")
	adapted, err := testbed.Adapt(fmt.Sprintf(`http://:1 {
		ard_registry {
			name Town
			base_path /find
			id town
			crawl %s {
				publishers *
				header X-Key {env.ARD_KEY}
			}
			crawl_file %s
			local *.localhost
			submit {
				allow 127.0.0.0/8
			}
			block a.localhost
			block b.localhost
			recrawl 1s
			page off
		}
	}`, origin, list))
	testbed.Must(t, err)
	written := gjson.GetBytes(adapted, "apps.http.servers.srv0.routes.0.handle.0").Raw
	equal(t, "JSON", written, fmt.Sprintf(`{"base_path":"/find","block":["a.localhost","b.localhost"],"crawl_files":[%q],`+
		`"crawls":[{"headers":{"X-Key":["{env.ARD_KEY}"]},"publishers":["*"],"targets":[%q]}],"handler":"ard_registry","id":"town",`+
		`"local":{"hosts":["*.localhost"]},"name":"Town","page":false,"recrawl":1000000000,"submit":{"allow":["127.0.0.0/8"]}}`, list, origin))

	options, handler := strings.Replace(written, `"handler":"ard_registry",`, "", 1), new(ardregistry.Handler)
	testbed.Must(t, caddy.StrictUnmarshalJSON([]byte(options), handler))
	again, err := json.Marshal(handler)
	testbed.Must(t, err)
	equal(t, "JSON after a round trip", gjson.ParseBytes(again).Value(), gjson.Parse(options).Value())

	testbed.Must(t, testbed.Validate(withHandler(written)))
	equal(t, "requests", len(publisher.seen("")), 0)
}

func TestTheAdminAPIListsCrawlsAndForgetsSources(t *testing.T) {
	listed := newMock(t, files(map[string]string{ardPath: document("urn:air:agent.localhost:a")}))
	submitted := strings.Replace(testbed.App(t, files(map[string]string{ardPath: document("urn:air:shop.localhost:b")})), "127.0.0.1", "shop.localhost", 1)
	c := startRegistry(t, "ard_registry {\nid town\ncrawl http://"+listed.addr+"\n"+openSubmit+"\n}")
	expect(t, c.Do("POST", "/submit", `{"url": "http://`+submitted+`"}`), 200)

	const summary = "sources.#.[host,kind,state,entries]"
	first := c.Admin.Get(sourcesRoute + "?limit=1")
	equal(t, "the first page", first.JSON(summary), `[["127.0.0.1","listed","indexed",1]]`)
	equal(t, "its age and findings", first.JSON("sources.0.[age_seconds,findings].#"), "2")
	second := c.Admin.Get(sourcesRoute + "?id=town&limit=1&after=" + first.JSON("next"))
	equal(t, "the last page", second.JSON(summary)+second.JSON("next"), `[["shop.localhost","submitted","indexed",1]]`)

	listed.set(files(map[string]string{ardPath: document("urn:air:agent.localhost:a", "urn:air:agent.localhost:c")}))
	equal(t, "a crawl", c.Admin.Do("POST", sourcesRoute+"/"+listed.addr, "").JSON(summary), `[["127.0.0.1","listed","indexed",2]]`)
	expect(t, c.Admin.Do("DELETE", sourcesRoute+"/Shop.localhost", ""), 204)
	equal(t, "entries", namesAt(c.Get("/agents"), "items"), "a c")

	for _, tc := range []struct {
		method, rest string
		status       int
		says         string
	}{
		{"GET", "?id=other", 404, "the ids are: town"},
		{"GET", "?limit=0", 400, "not a number from 1"},
		{"GET", "?page=2", 400, "is unknown"},
		{"POST", "", 405, "takes GET"},
		{"GET", "/shop.localhost", 405, "takes POST, DELETE"},
		{"POST", "/shop.localhost", 404, "no source is on shop.localhost"},
		{"POST", "/a/b", 400, "not a host name"},
		{"DELETE", "/127.0.0.1", 404, "has not been submitted"},
	} {
		got := c.Admin.Do(tc.method, sourcesRoute+tc.rest, "")
		expect(t, got, tc.status)
		contains(t, got.JSON("error"), tc.says)
	}
}

func TestTheAdminAPIChoosesARegistryByItsID(t *testing.T) {
	c := testbed.Start(t, testbed.Config{
		Site:  registryOver(t, townManifest),
		Sites: "http://small.localhost:$PORT {\n" + registryOver(t, document("urn:air:a.localhost:a"), "id small") + "}",
	})
	for id, entries := range map[string]string{"": "[4]", "default": "[4]", "small": "[1]"} {
		awaitCrawls(t, c, id)
		equal(t, "entries of "+id, c.Admin.Get(sourcesRoute+"?id="+id).JSON("sources.#.entries"), entries)
	}
	testbed.Must(t, c.Load(testbed.Config{Site: "respond app"}))
	contains(t, c.Admin.Get(sourcesRoute).JSON("error"), "the ids are: none")
}

func TestRegistryMetricsSurviveAReload(t *testing.T) {
	cfg := testbed.Config{Site: registryOver(t, townManifest, "id counted")}
	c := testbed.Start(t, cfg)
	awaitCrawls(t, c, "")
	want := map[string]int{
		`registry_requests_total{code="200",id="counted",route="search"}`:     2,
		`registry_requests_total{code="400",id="counted",route="explore"}`:    2,
		`registry_requests_total{code="400",id="counted",route="mcp"}`:        2,
		`registry_search_duration_seconds_count{id="counted"}`:                2,
		`registry_crawls_total{id="counted",kind="listed",outcome="indexed"}`: 2,
	}
	for sample := range want {
		want[sample] += metric(c, sample)
	}
	for range 2 {
		c.Do("POST", "/search", lastBoatSearch)
		c.Do("POST", "/explore", "{}")
		expect(t, c.Do("POST", "/mcp", "not JSON", asJSONBody, mcpAccept), 400)
		expect(t, c.Admin.Do("POST", sourcesRoute+"/127.0.0.1", ""), 200)
		testbed.Must(t, c.Load(cfg))
	}
	want[`registry_entries{id="counted"}`] = 4
	for sample, n := range want {
		equal(t, sample, metric(c, sample), n)
	}
}

// failingStorage is a folder that can be made to fail when it is listed or written.
type failingStorage struct{ *certmagic.FileStorage }

var (
	failListing, failStoring atomic.Bool
	errSecretDisk            = errors.New("the disk at a secret place has failed")
)

func init() { caddy.RegisterModule(failingStorage{}) }

func (failingStorage) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "caddy.storage.failing_for_registry", New: func() caddy.Module { return &failingStorage{new(certmagic.FileStorage)} }}
}

func (s failingStorage) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	d.Args(&s.Path)
	return nil
}

func (s failingStorage) CertMagicStorage() (certmagic.Storage, error) { return s, nil }

func (s failingStorage) List(ctx context.Context, prefix string, recursive bool) ([]string, error) {
	if failListing.Load() {
		return nil, errSecretDisk
	}
	return s.FileStorage.List(ctx, prefix, recursive)
}

func (s failingStorage) Store(ctx context.Context, key string, value []byte) error {
	if failStoring.Load() {
		return errSecretDisk
	}
	return s.FileStorage.Store(ctx, key, value)
}

func TestARegistryThatCannotReadItsRecordAnswers503(t *testing.T) {
	failListing.Store(true)
	defer failListing.Store(false)
	c := testbed.Start(t, testbed.Config{StorageModule: "failing_for_registry", Site: "ard_registry {\nsubmit\n}"})
	requests := [][3]string{{"POST", "/search", lastBoatSearch}, {"POST", "/explore", "{" + typeFacet + "}"}, {"GET", "/agents"}}
	together(len(requests), func(i int) {
		got := c.Do(requests[i][0], requests[i][1], requests[i][2])
		expectAPIError(t, got, 503, "UNAVAILABLE", "still loading")
		expect(t, got, 503, "Retry-After: 5")
	})
	failListing.Store(false)
	testbed.Eventually(t, "the registry answers", func() bool { return c.Get("/agents").Status == http.StatusOK })
}

func TestASubmissionThatCannotBeStoredIsA503WithTheCauseInTheLog(t *testing.T) {
	c := testbed.Start(t, testbed.Config{StorageModule: "failing_for_registry", Site: "ard_registry {\n" + openSubmit + "\n}"})
	failStoring.Store(true)
	defer failStoring.Store(false)
	got := c.Do("POST", "/submit", `{"url": "`+c.URL("")+`"}`)
	expectAPIError(t, got, 503, "UNAVAILABLE", "cannot take submissions")
	expect(t, got, 503, "Retry-After: 5")
	equal(t, "the client learns the cause", strings.Contains(got.Body, "secret"), false)
	equal(t, "the log has it", len(c.Logs("a request has failed", errSecretDisk.Error())), 1)
	equal(t, "entries", c.Get("/agents").JSON("total"), "0")
}

func TestSearchAndSubmitCommands(t *testing.T) {
	c := startRegistry(t, registryOver(t, townManifest, openSubmit))
	at := " --registry " + c.URL("")
	good := "http://" + testbed.App(t, files(map[string]string{ardPath: document("urn:air:agent.localhost:a")}))
	empty := "http://" + testbed.App(t, http.NotFound)
	anyJSON := " --registry http://" + testbed.App(t, func(w http.ResponseWriter, _ *http.Request) { send(w, "application/json", "{}") })
	for _, tc := range []struct {
		args string
		code int
		says string
	}{
		{"search last boat" + at, 0, "Ferry timetable (urn:air:ferry.localhost:timetable)\n     MCP server at https://ferry.localhost/card\n"},
		{"search last boat" + at + "/search/", 0, "Ferry timetable"},
		{"search ferry --type openapi --limit 1" + at, 0, "Ferry tickets"},
		{"search ferry --type a2a,skill" + at, 1, "Nothing found"},
		{"search xyzzy --json" + at, 1, `"results": []`},
		{"search ferry", 2, "there is no default registry"},
		{"search" + at, 2, "say what to search for"},
		{"search ferry --type tool" + at, 2, `--type "tool" is unknown`},
		{"search ferry --limit 0" + at, 2, "--limit must be from 1"},
		{"search ferry --header key" + at, 2, "has no colon"},
		{"search ferry --registry 127.0.0.1", 2, "not an http or https URL"},
		{"search ferry --registry " + empty, 2, "status 404"},
		{"search ferry --registry http://127.0.0.1:" + testbed.FreePort(), 2, "cannot reach http://127.0.0.1:"},
		{"search ferry" + anyJSON, 2, "not a list of search results"},
		{"search " + strings.Repeat("a", 2001) + at, 2, "limit of 2000 characters"},

		{"submit " + good + at, 0, good + " is indexed"},
		{"submit --json " + good + at, 0, `"entries": 1`},
		{"submit " + empty + at, 1, empty + " is not indexed"},
		{"submit --json " + empty + at, 1, `"status": "refused"`},
		{"submit " + good + "/a.json" + at, 2, "must be an origin"},
		{"submit " + good + anyJSON, 2, "does not say that the site is indexed"},
		{"submit " + good, 2, "there is no default registry"},
		{"submit" + at, 2, "one argument is needed"},
	} {
		if code, out, errOut := caddyARD(t, "", strings.Fields(tc.args)...); code != tc.code || !strings.Contains(out+errOut, tc.says) {
			t.Errorf("%.200s: exit %d, want %d and %q\n%s%s", tc.args, code, tc.code, tc.says, out, errOut)
		}
	}
}

func TestTheSearchCommandPagesThroughAPrivateRegistry(t *testing.T) {
	c := startRegistry(t, registryOver(t, documentOf(numbered(130, entryJSON("urn:air:many.localhost:e%03[1]d"))))+basicAuth)
	for _, access := range [][]string{
		{"--registry", c.URL(""), "--header", authorized},
		{"--registry", strings.Replace(c.URL(""), "//", "//ann:secret@", 1)},
	} {
		_, out, errOut := caddyARD(t, "", append([]string{"search", "", "--json", "--limit", "120"}, access...)...)
		equal(t, "results"+errOut, gjson.Get(out, "[results.#,results.119.identifier]").Raw, `[120,"urn:air:many.localhost:e119"]`)
	}
	code, _, errOut := caddyARD(t, "", "search", "entry", "--registry", strings.Replace(c.URL(""), "//", "//ann:wrong@", 1))
	if code != 2 || !strings.Contains(errOut, "status 401") || strings.Contains(errOut, "wrong") {
		t.Errorf("exit %d: %s", code, errOut)
	}
}

func TestTheSearchCommandKeepsItsHeadersFromAnotherOrigin(t *testing.T) {
	other := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		equal(t, "the request", r.Method+" "+gjson.GetBytes(body, "query.text").Str+r.Header.Get("X-Key")+r.Header.Get("Authorization"), "POST ferry")
		send(w, "application/json", `{"results": []}`)
	})
	moved := newMock(t, http.RedirectHandler("http://"+other.addr+"/search", http.StatusMovedPermanently).ServeHTTP)
	code, _, _ := caddyARD(t, "", "search", "ferry", "--header", "X-Key: secret", "--registry", "http://ann:secret@"+moved.addr)
	equal(t, "the exit code and the requests", []int{code, len(moved.seen("/search")), len(other.seen("/search"))}, []int{1, 1, 1})
}

func TestARegistryCannotWriteToTheTerminal(t *testing.T) {
	answer := strings.ReplaceAll(`{"status": "indexed", "message": "$", "findings": [{"code": "$", "severity": "$", "entry": "$", "message": "$", "fix": "$"}],
		"results": [{"identifier": "$", "displayName": "$", "description": "$", "type": "$", "url": "$", "score": "$", "caddyard:endpoint": "$",
		"caddyard:status": {"state": "$"}, "caddyard:tools": [{"name": "$", "description": "$", "method": "$", "path": "$"}]}]}`, "$", `\u001b]0;x\u0007`+"\u009b2J\u202e"+`\r\n`)
	for _, status := range []int{200, 500} {
		registry := testbed.App(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, answer)
		})
		for _, command := range []string{"search a", "search a --json", "submit a.localhost", "submit a.localhost --json"} {
			_, out, errOut := caddyARD(t, "", strings.Fields(command+" --registry http://"+registry)...)
			if out += errOut; !strings.Contains(out, "]0;x") || strings.ContainsAny(out, "\x1b\a\u009b\u202e\r") {
				t.Errorf("%s after status %d: %q", command, status, out)
			}
		}
	}
}
