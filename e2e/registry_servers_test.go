package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/mcpregistry"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	serversPath = "/v0.1/servers"
	// officialMeta is the gjson path of a record's status.
	officialMeta = `_meta.io\.modelcontextprotocol\.registry/official`
	remoteCard   = `"data":{"remotes":[{"type":"streamable-http","url":"https://ferry.localhost/mcp"}]}`
)

// mcpEntry returns an MCP entry whose identifier ends in id.
func mcpEntry(id string, members ...string) string {
	return fmt.Sprintf(`{"identifier":"urn:air:%s","displayName":"Ferry","type":%q,%s}`, id, manifest.TypeMCP, strings.Join(members, ","))
}

// serverPages follows a list as VS Code does, with nothing but the limit and an unescaped cursor.
// It returns each page's records as name@version.
func serverPages(t *testing.T, c *testbed.Caddy, limit int, query string) (pages [][]string) {
	t.Helper()
	for {
		got := c.Get(fmt.Sprintf("%s?limit=%d&%s", serversPath, limit, query))
		expect(t, got, 200)
		if len(got.Body) > 4<<20 || !gjson.Get(got.Body, "servers").IsArray() || got.JSON("metadata.count") != got.JSON("servers.#") || len(pages) > 100 {
			t.Fatalf("page %d has %d bytes: %.500s", len(pages), len(got.Body), got.Body)
		}
		var page []string
		for _, server := range gjson.Get(got.Body, "servers.#.server").Array() {
			page = append(page, server.Get("name").Str+"@"+server.Get("version").Str)
		}
		if pages, query = append(pages, page), "cursor="+got.JSON("metadata.nextCursor"); query == "cursor=" {
			return pages
		}
	}
}

func listedServers(t *testing.T, c *testbed.Caddy, query string) string {
	t.Helper()
	return strings.Join(slices.Concat(serverPages(t, c, 2, query)...), " ")
}

func TestAServersNameComesFromItsIdentifier(t *testing.T) {
	c := startRegistry(t, registryOver(t, documentOf(
		mcpEntry("ferry.localhost:a", `"description":"`+strings.Repeat(`é\n`, 80)+`"`, `"data":{"name":"com.github/github","version":"3","remotes":["https://ferry.localhost/a"]}`),
		mcpEntry("ferry.localhost:b:mcp", remoteCard, `"version":"1"`),
		mcpEntry("ferry.localhost:c:mcp", remoteCard, `"version":"loses"`),
		mcpEntry("ferry.localhost:c--mcp", remoteCard, `"version":"wins"`),
		mcpEntry("ferry.localhost:d/e", remoteCard, `"version":"a/b+c"`),
		mcpEntry("Capitals.localhost:f", remoteCard, `"version":"latest"`),
		mcpEntry("ferry.localhost:"+strings.Repeat("g", 200), remoteCard),
		mcpEntry("ferry.localhost:h", remoteCard, `"version":"1/"`),
		mcpEntry("ferry.localhost:unknown", `"data":{"name":"a/b"}`),
	), "inspect off"))
	const want = "localhost.capitals/f@0.0.0 localhost.ferry/a@3 localhost.ferry/b--mcp@1 localhost.ferry/c--mcp@wins localhost.ferry/d_2Fe@a/b+c localhost.ferry/h@0.0.0"
	equal(t, "the list", listedServers(t, c, ""), want)
	for server := range strings.FieldsSeq(want) {
		name, version, _ := strings.Cut(server, "@")
		equal(t, "a search for the name", listedServers(t, c, "search="+name), server)
		for _, last := range []string{"latest", url.PathEscape(version)} {
			got := c.Get(serversPath + "/" + url.PathEscape(name) + "/versions/" + last)
			equal(t, "the record", got.JSON("server.name")+"@"+got.JSON("server.version"), server)
		}
	}
	equal(t, "the description", c.Get(serversPath+"/localhost.ferry%2Fa/versions/latest").JSON("server.description"), strings.Repeat("é ", 49)+"é…")
	for _, path := range []string{"com.github%2Fgithub/versions", "localhost.ferry%2Funknown/versions", "localhost.ferry%2Fa/versions/2", "localhost.ferry%2Fa", "a/versions"} {
		expect(t, c.Get(serversPath+"/"+path), 404, "Content-Type: application/json")
	}
}

func TestANameGoesToThePublishersOwnEntry(t *testing.T) {
	own := testbed.App(t, files(map[string]string{ardPath: documentOf(
		mcpEntry("agent.localhost:a:mcp", remoteCard, `"version":"own"`), mcpEntry("agent.localhost:b/c", remoteCard, `"version":"own"`))}))
	// Every site at an IP address has this publisher.
	stranger := testbed.App(t, files(map[string]string{ardPath: documentOf(
		mcpEntry("agent.localhost:a--mcp", remoteCard, `"version":"other"`), mcpEntry("agent.localhost:b_2Fc", remoteCard, `"version":"other"`),
		mcpEntry("agent.localhost:d", remoteCard, `"version":"other"`))}))
	c := startRegistry(t, "ard_registry {\ncrawl "+strings.Replace("http://"+own, "127.0.0.1", "localhost", 1)+"\ninspect off\nsubmit {\nallow 127.0.0.0/8\n}\n}")
	expect(t, c.Do("POST", "/submit", `{"url":"http://`+stranger+`"}`), 200)
	equal(t, "the list", strings.ReplaceAll(listedServers(t, c, ""), "localhost.agent/", ""), "a--mcp@own b_2Fc@own d@other")
	equal(t, "the record", c.Get(serversPath+"/localhost.agent%2Fa--mcp/versions/latest").JSON("server.version"), "own")
}

func TestEveryVersionOfAServerIsListed(t *testing.T) {
	entries := []string{mcpEntry("ferry.localhost:b", remoteCard, `"version":"1.9"`)}
	for _, version := range []string{"1.9", "2.0", "1.10"} {
		entries = append(entries, mcpEntry("ferry.localhost:a", remoteCard, `"version":"`+version+`"`))
	}
	c := startRegistry(t, registryOver(t, documentOf(entries...), "inspect off"))
	for query, want := range map[string]string{
		"": "a@2.0 a@1.10 a@1.9 b@1.9", "search=ferry": "a@2.0 a@1.10 a@1.9 b@1.9", "version=latest&include_deleted=true&other=1": "a@2.0 b@1.9",
		"version=1.9": "a@1.9 b@1.9", "version=7": "", "search=volcano": "",
	} {
		equal(t, query, strings.ReplaceAll(listedServers(t, c, query), "localhost.ferry/", ""), want)
	}
	got := c.Get(serversPath + "/localhost.ferry%2Fa/versions")
	equal(t, "the versions", got.JSON("servers.#.[server.version,"+officialMeta+".isLatest]"), `[["2.0",true],["1.10",false],["1.9",false]]`)
}

func TestPagesOfServersAreFull(t *testing.T) {
	var entries []string
	for i := range 700 {
		id := fmt.Sprintf("ferry.localhost:s%03d", i)
		switch {
		case i%100 == 99:
			entries = append(entries, mcpEntry(id, remoteCard, `"description":"Says when the tide is in"`))
		case i%2 == 0:
			entries = append(entries, mcpEntry(id, `"url":"https://ferry.localhost/unread"`, `"description":"Tide"`))
		default:
			entries = append(entries, strings.Replace(mcpEntry(id, remoteCard, `"description":"Tide"`), manifest.TypeMCP, manifest.TypeOpenAPI, 1))
		}
	}
	for i := range 100 {
		entries = append(entries, mcpEntry(fmt.Sprintf("bakery.localhost:l%d", i), remoteCard))
	}
	c := startRegistry(t, registryOver(t, documentOf(entries...), "inspect off"))
	pages := serverPages(t, c, 3, "search=tide")
	equal(t, "the search", strings.NewReplacer("localhost.ferry/", "", "@0.0.0", "").Replace(fmt.Sprint(pages)), "[[s099 s199 s299] [s399 s499 s599] [s699]]")
	pages = serverPages(t, c, 1000, "")
	equal(t, "the pages", fmt.Sprint(len(pages), len(pages[0]), len(pages[1])), "2 100 7")
	equal(t, "the default limit", c.Get(serversPath).JSON("metadata.count"), "30")
}

func TestASearchKeepsItsPlaceWhenServersChange(t *testing.T) {
	site := func(names string) http.HandlerFunc {
		entries := []string{mcpEntry("agent.localhost:b0", `"data":{"name":"a/b"}`)}
		for name := range strings.FieldsSeq(names) {
			entries = append(entries, mcpEntry("agent.localhost:"+name, remoteCard))
		}
		return files(map[string]string{ardPath: documentOf(entries...)})
	}
	publisher := newMock(t, site("b1 b2 b3 b4 b5 b6 b7 b8 b9 c1 c2 c3 c4 c5"))
	c := startRegistry(t, "ard_registry {\ncrawl http://"+publisher.addr+"\ninspect off\n}")
	first := c.Get(serversPath + "?search=ferry&limit=11")
	equal(t, "the last of the first page", first.JSON("servers.10.server.name"), "localhost.agent/c2")
	publisher.set(site("b1 b2 b3 b4 b5 b6 b7 b8 b9 c1 c3 c4 c5"))
	c.Admin.Do("POST", "/ard/registry/sources/127.0.0.1", "")
	testbed.Eventually(t, "one has gone", func() bool { return c.Get(serversPath).JSON("metadata.count") == "13" })
	rest := listedServers(t, c, "cursor="+first.JSON("metadata.nextCursor"))
	equal(t, "the rest", strings.NewReplacer("localhost.agent/", "", "@0.0.0", "").Replace(rest), "c3 c4 c5")
}

func TestAMirroredServerThatWouldSpoilAPageIsLeftOut(t *testing.T) {
	const remotes, github = `"remotes":[{"type":"sse","url":"https://odd.localhost/sse"}]`, `"_meta":{"io.modelcontextprotocol.registry/publisher-provided":{"github":%s}}`
	hub := new(mcpregistry.Registry)
	for i, members := range []string{
		fmt.Sprintf(github, `{"name":"a","nameWithOwner":"b/a"}`),
		fmt.Sprintf(github, `{"name":"a"}`), fmt.Sprintf(github, `{"name":1,"nameWithOwner":"b/a"}`),
		`"packages":[null]`, `"packages":{}`, `"icons":[null]`, `"icons":"a.png"`, `"title":{}`,
	} {
		name := fmt.Sprint("localhost.odd/", i)
		hub.Publish(name, "1", fmt.Sprintf(`{"name":%q,"description":"Odd","version":"1",%s,%s}`, name, remotes, members), time.Hour)
	}
	hub.Publish("localhost.odd/bare", "1", `{"name":"localhost.odd/bare",`+remotes+`}`, time.Hour)
	c := startRegistry(t, "ard_registry {\ninspect off\nmirror http://"+testbed.App(t, hub.ServeHTTP)+"\n}")
	equal(t, "the entries", c.Get("/agents").JSON("total"), "9")
	equal(t, "the list", listedServers(t, c, ""), "localhost.odd/0@1")
}

func TestMirroredServersAreServedAsTheyCame(t *testing.T) {
	hub := newHub()
	hub.SetStatus("localhost.Harbour/tide_tables", "1.10", "deprecated")
	hub.Publish("localhost.ferry/a--mcp", "mirrored", mcpregistry.Server("localhost.ferry/a--mcp", "mirrored", "A copy", "https://ferry.localhost/copy"), time.Hour)
	for i := range 6 {
		name := fmt.Sprint("localhost.large/", i)
		hub.Publish(name, "1", mcpregistry.Server(name, "1", "Large", "https://large.localhost/"+strings.Repeat("a", 900<<10)), time.Hour)
	}
	c := startRegistry(t, registryOver(t, documentOf(mcpEntry("ferry.localhost:a:mcp", remoteCard, `"version":"own"`)), "inspect off", "mirror http://"+testbed.App(t, hub.ServeHTTP)))
	equal(t, "pages of up to 4 MiB", strings.ReplaceAll(fmt.Sprint(serverPages(t, c, 100, "")), "localhost.", ""),
		"[[bakery/orders@1 ferry/a--mcp@own Harbour/tide_tables@1.10 large/0@1 large/1@1 large/2@1 large/3@1] [large/4@1 large/5@1]]")
	got := c.Get(serversPath + "/localhost.Harbour%2Ftide_tables/versions/1.10")
	equal(t, "the record", got.JSON("server")+got.JSON(officialMeta+".status"), tidesServer+"deprecated")
	expect(t, c.Get(serversPath+"/localhost.harbour%2Ftide_tables/versions/latest"), 404)
}

func TestUpdatedSinceFindsWhatChangedWithoutSayingSo(t *testing.T) {
	const old = `"updatedAt":"2020-01-01T00:00:00Z"`
	site := func(description, endpoint string) http.HandlerFunc {
		return files(map[string]string{
			"/card": `{"name":"a/b","version":"0.5","description":"From the card","remotes":[{"type":"sse","url":"` + endpoint + `"}]}`,
			ardPath: documentOf(
				mcpEntry("agent.localhost:card", `"url":"/card"`, old),
				mcpEntry("agent.localhost:same", `"data":{"name":"a/b","remotes":["/sse"]}`, old),
				mcpEntry("agent.localhost:text", remoteCard, old, `"description":"`+description+`"`)),
		})
	}
	publisher := newMock(t, site("Before", "/before"))
	c := startRegistry(t, "ard_registry {\ncrawl http://"+publisher.addr+"\n}")
	awaitURL := func(name, path string) {
		testbed.Eventually(t, name+" leads to "+path, func() bool {
			return c.Get(serversPath+"/localhost.agent%2F"+name+"/versions/latest").JSON("server.remotes.0.url") == "http://"+publisher.addr+path
		})
	}
	awaitURL("card", "/before")
	awaitURL("same", "/sse")
	equal(t, "the description", c.Get(serversPath+"/localhost.agent%2Fcard/versions/0.5").JSON("server.description"), "From the card")
	equal(t, "since long ago", len(strings.Fields(listedServers(t, c, "updated_since=2021-01-01T00:00:00+01:00"))), 3)

	var since string
	testbed.Eventually(t, "nothing has changed since now", func() bool {
		since = "updated_since=" + time.Now().UTC().Format(time.RFC3339Nano)
		return listedServers(t, c, since) == ""
	})
	publisher.set(site("After", "/after"))
	c.Admin.Do("POST", "/ard/registry/sources/127.0.0.1", "")
	awaitURL("card", "/after")
	testbed.Eventually(t, "the two changes are listed", func() bool {
		return listedServers(t, c, since) == "localhost.agent/card@0.5 localhost.agent/text@0.0.0"
	})
}

func TestAServerThatWantsALoginAsksForAToken(t *testing.T) {
	publisher := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		const card = `"data":{"name":"a/b","remotes":["/mcp"]}`
		files(map[string]string{ardPath: documentOf(mcpEntry("agent.localhost:a", card), mcpEntry("agent.localhost:b", card))})(w, r)
	})
	c := startRegistry(t, "ard_registry {\ncrawl http://"+publisher+"\n}")
	var headers []gjson.Result
	testbed.Eventually(t, "both have a header", func() bool {
		headers = gjson.Get(c.Get(serversPath).Body, "servers.#.server.remotes.0.headers.0").Array()
		return len(headers) == 2
	})
	for _, header := range headers {
		variable := header.Get("variables").Map()[strings.TrimSuffix(strings.TrimPrefix(header.Get("value").Str, "${input:"), "}")]
		equal(t, "the header", header.Get("[name,isRequired,isSecret]").Raw+variable.Get("isSecret").Raw, `["Authorization",true,true]true`)
		contains(t, variable.Get("description").Str, "Bearer")
	}
	if value := headers[0].Get("value").Str; value == headers[1].Get("value").Str {
		t.Errorf("an editor would send both servers the same %s", value)
	}
}

func TestTheServersRouteBehavesAsTheOthersDo(t *testing.T) {
	const one = "/localhost.ferry%2Fa/versions/latest"
	registry := registryOver(t, documentOf(mcpEntry("ferry.localhost:a", remoteCard)), "inspect off", "base_path /find")
	c := startRegistry(t, registry+"respond app")
	for _, path := range []string{"", "/", one, "/localhost.ferry/a/versions/"} {
		expect(t, c.Get("/find"+serversPath+path), 200, "Content-Type: application/json", "Access-Control-Allow-Origin: *")
	}
	for _, path := range []string{serversPath, "/find/v0.1", "/find/v0.1/orders", "/find/v0.1/serversx", "/find/v0/servers"} {
		equal(t, path, c.Get(path).Body, "app")
	}
	expect(t, c.Do("OPTIONS", "/find"+serversPath+one, ""), 204, "Access-Control-Allow-Methods: GET, HEAD, OPTIONS", "Access-Control-Allow-Headers: Authorization, Content-Type, *")
	expect(t, c.Do("POST", "/find"+serversPath, "{}"), 405)
	for _, query := range []string{"limit=-1", "cursor=x", "cursor=eyJuIjotMX0", "updated_since=today", "search=" + strings.Repeat("a", 2001)} {
		expect(t, c.Get("/find"+serversPath+"?"+query), 400)
	}
	contains(t, c.Admin.Get("/metrics").Body, `caddy_ard_registry_requests_total{code="405",id="default",route="v0.1/servers"}`)

	// A guard on the list covers the paths below it.
	testbed.Must(t, c.Load(testbed.Config{Site: registry + strings.Replace(basicAuth, "{", "/find"+serversPath+" {", 1) + "\nrespond app"}))
	expect(t, c.Get("/find"+serversPath), 401)
	equal(t, "one server", c.Get("/find"+serversPath+one).Body, "app")

	// So does one on /agents, unless the list has a guard of its own.
	byPath := registry + strings.Replace(basicAuth, "{", "/find/agents* {", 1) + "\nrespond app\n"
	testbed.Must(t, c.Load(testbed.Config{Site: byPath}))
	equal(t, "the list", c.Get("/find"+serversPath).Body, "app")
	equal(t, "one server", c.Get("/find"+serversPath+one).Body, "app")
	expect(t, c.Get("/find"+serversPath, authorized), 200, "Cache-Control: private", "Content-Type: application/json")
	testbed.Must(t, c.Load(testbed.Config{Site: byPath + "@outside {\npath /find/v0.1/*\nnot remote_ip 127.0.0.0/8\n}\nrespond @outside 403"}))
	expect(t, c.Get("/find"+serversPath+one), 200, "Cache-Control: private")

	testbed.Must(t, c.Load(testbed.Config{Site: registry + "@outside not remote_ip 127.0.0.0/8\nrespond @outside 403"}))
	expect(t, c.Get("/find"+serversPath+one), 200, "Cache-Control: private")
}
