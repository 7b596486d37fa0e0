package e2e

import (
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// preview runs caddy ard preview on a Caddyfile.
func preview(t *testing.T, caddyfile string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	return caddyARD(t, "", append([]string{"preview", "--config", testbed.WriteFile(t, t.TempDir(), "Caddyfile", caddyfile)}, args...)...)
}

func TestPreviewOutput(t *testing.T) {
	file := testbed.WriteFile(t, t.TempDir(), "ard.json", document("filed"))
	app := testbed.App(t, files(map[string]string{"/server-card": strings.Replace(mcpCard, "search", "parts", 1), "/openapi.json": openAPI, agentCardPath: a2aCard}))
	code, out, _ := preview(t, fmt.Sprintf("shop.example {\n%srespond %s 401\nreverse_proxy %s\n}\nplain.example {\nrespond ok\n}", ard("discover", "file "+file), agentCardPath, app))
	equal(t, "exit code", code, 0)
	equal(t, "output", strings.ReplaceAll(out, file, "FILE"), `shop.example serves 4 entries at https://shop.example/.well-known/ard.json
  search  Product search (from entry)
    MCP server at https://shop.example/mcp/server-card
    - find a red bike
    - which locks are in stock
  filed  Entry (from file FILE)
    application/json at https://shop.example/doc/filed
    - ask one thing
    - ask another thing
  mcp  parts (from app /server-card)
    MCP server at https://shop.example/server-card
  openapi  Orders (from app /openapi.json)
    OpenAPI at https://shop.example/openapi.json
    - List my orders
    - Place an order
  warning /server-card: entry "mcp": there are no representativeQueries, so the entry is harder to find [no-queries]
          fix: add this to the ard block:
               entry mcp {
                   from /server-card
                   query "<a request, as a user would word it>"
                   query "<another>"
               }

1 host (1 serving), 4 entries: 0 errors, 1 warning, 0 notes
`)
}

func TestPreviewHasNoEffects(t *testing.T) {
	home, storage := t.TempDir(), t.TempDir()
	t.Setenv("XDG_DATA_HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	testbed.WriteFile(t, storage, "ard/tenants/ann.example.json", document("own"))
	app := newMock(t, files(documents))
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	code, out, errOut := preview(t, fmt.Sprintf(`{
		admin %[1]s
		default_bind 127.0.0.1
		skip_install_trust
		acme_ca http://%[2]s/acme
		storage file_system %[3]s
		log {
			output file %[4]s/caddy.log
		}
	}
	inside.localhost:%[5]s, shop.example:%[5]s {
		tls internal
		acme_server
		log {
			output file %[4]s/access.log
		}
		ard discover
		reverse_proxy %[2]s {
			health_uri /health
			health_interval 1ms
		}
	}
	https://:%[5]s {
		ard {
			tenant storage
		}
	}`, taken.Addr(), app.addr, storage, home, port), "--json")
	equal(t, "exit code: "+errOut, code, 0)
	equal(t, "sites", testbed.Response{Body: out}.JSON("#.[host,state,manifest.entries.#]|@ugly"), `[["ann.example","serving",1],["inside.localhost","serving",4],["shop.example","serving",4]]`)
	equal(t, "origin", testbed.Response{Body: out}.JSON("2.origin"), "https://shop.example:"+port)
	equal(t, "health checks and certificates", len(app.seen("/health"))+len(app.seen("/acme")), 0)
	var written []string
	for _, dir := range []string{home, storage} {
		testbed.Must(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
			if !entry.IsDir() {
				written = append(written, entry.Name())
			}
			return err
		}))
	}
	equal(t, "files", written, []string{"ann.example.json"})
}

func TestPreviewExitCodes(t *testing.T) {
	noQueries := "shop.example {\nard {\nentry a {\ndisplay_name A\ntype mcp\nurl /a\n}\n}\n}"
	for _, tc := range []struct {
		caddyfile, args string
		code            int
		says            string
	}{
		{":80 {\n" + hosting("file "+filepath.Dir(testbed.WriteFile(t, t.TempDir(), "Shop.Example.json", document("a")))+"/{host}.json") + "}", "--strict", 1, "name it after shop.example"},
		{"{\nskip_install_trust\npki {\nca local\n}\n}\nshop.example {\n" + ard() + "reverse_proxy https://127.0.0.1:1 {\ntransport http {\ntls_trust_pool pki_root local\n}\n}\n}", "", 0, "serves 1 entry"},
		{noQueries, "", 0, "1 warning"},
		{noQueries, "--strict", 1, "no-queries"},
		{noQueries, "other.example", 2, "no ard directive applies to other.example"},
		{noQueries, "a/b", 2, "is not a host name"},
		{"shop.example {\nard\n}", "", 2, "ard has no source"},
		{":80 {\n" + ard() + "}", "", 2, "for a wildcard or catch-all block, name one"},
		{":80 {\n" + ard() + "}", "Any.Example", 0, "any.example serves 1 entry at http://any.example/"},
		{"shop.example {\nard discover\nreverse_proxy " + testbed.App(t, status(503)) + "\n}", "", 1, "paths cannot be read (/.well-known/ard.json: status 503"},
		{"shop.example {\nard discover\nreverse_proxy " + testbed.App(t, appWithCard(status(500))) + "\n}", "--strict", 0, "serves 1 entry"},
		{"shop.example {\nard discover /api/spec.json\nreverse_proxy " + apiApp(t, "/api/spec.json", "Given") + "\n}", "--strict", 0, "Given (from app /api/spec.json)"},
		{"shop.example {\nard discover /typo.json\nreverse_proxy " + apiApp(t, "/openapi.json", "Usual") + "\n}", "--strict", 1, "/typo.json: there is no document at this path (status 404)"},
	} {
		code, out, errOut := preview(t, tc.caddyfile, strings.Fields(tc.args)...)
		equal(t, tc.says, code, tc.code)
		contains(t, out+errOut, tc.says)
	}
}

func TestPreviewOfNullConfig(t *testing.T) {
	code, _, errOut := caddyARD(t, "", "preview", "--config", testbed.WriteFile(t, t.TempDir(), "caddy.json", "null"))
	equal(t, "exit code", code, 2)
	contains(t, errOut, "the configuration is null, not a JSON object")
}

func TestPreviewOfManyTenants(t *testing.T) {
	dir := t.TempDir()
	for i := range 1000 {
		text := document("own")
		if i%100 == 0 {
			text = `{"\u001b[2J":1,` + documentOf(`{"identifier":"a","displayName":"\u001b[31m\u009b\u202e\r\nred","type":"application/json","url":"/a","representativeQueries":["\u001b]0;title\u0007 two more"]}`)[1:]
		}
		testbed.WriteFile(t, dir, fmt.Sprintf("t%03d.example.json", i), text)
	}
	for _, format := range []string{"--strict", "--json"} {
		_, out, _ := preview(t, ":80 {\n"+hosting("file "+dir+"/{host}.json")+"}", format)
		equal(t, "a terminal's controls", strings.ContainsAny(out, "\x1b\a\r\u009b\u202e"), false)
		if format == "--strict" {
			equal(t, "the end", out[strings.LastIndex(out, "\n\n"):], "\n\nwarning query-count: t000.example, t100.example, t200.example and 7 more\n"+
				"1000 hosts (1000 serving), 1000 entries: 0 errors, 10 warnings, 10 notes\n")
		}
	}
}

func TestMisplacedDirectives(t *testing.T) {
	extra := strings.Replace(searchEntry, "search", "extra", 1)
	sites := "(common) {\n" + ard() + "}\n(open) {\n" + ard("{block}") + "}\n"
	for host, body := range map[string]string{
		"twice":   "import common\nard {\n" + extra + "}",
		"merged":  "import open {\n" + extra + "}",
		"nested":  "handle_path /api/* {\nard discover\nrespond ok\n}",
		"late":    "handle /.well-known/* {\nrespond ok\n}\nhandle {\nimport common\n}",
		"moved":   "redir https://other.example{uri}\nhandle {\nimport common\n}",
		"not":     "@app not path /.well-known/*\nhandle @app {\nimport common\n}",
		"lan":     "@lan remote_ip private_ranges\nhandle @lan {\nimport common\n}",
		"*.wild":  "route {\nfile_server\nimport common\n}",
		"guarded": basicAuth + "handle /docs/* {\nimport common\n}\nhandle {\nimport common\n}",
	} {
		sites += "http://" + host + ".example:$PORT {\n" + body + "\n}\n"
	}
	const want = `[["guarded.example",["guarded"]],["lan.example",["guarded"]],["late.example",["unreachable-manifest"]],["merged.example",[]],` +
		`["moved.example",["unreachable-manifest"]],["nested.example",["unreachable-manifest"]],["not.example",["unreachable-manifest"]],` +
		`["twice.example",["shadowed"]],["*.wild.example",["unreachable-manifest"]]]`
	cfg := testbed.Config{Sites: sites}
	c := testbed.Spawn(t, cfg)
	equal(t, "lines at load", []int{len(c.Logs("shadowed", "twice.example")), len(c.Logs("unreachable-manifest", "nested.example")), len(c.Logs("manifest warning"))}, []int{1, 1, 6})
	equal(t, "with {block}", c.Manifest("merged.example").Names(), "search extra")
	equal(t, "the admin API", c.Admin.Get("/ard/sites/twice.example").JSON("findings.#.code"), `["shadowed"]`)
	equal(t, "the list", c.Admin.Get("/ard/sites").JSON("sites.#.warnings"), "[0,0,1,0,1,1,1,1]")
	_, out, _ := caddyARD(t, "", "preview", "--json", "--config", c.WriteCaddyfile(cfg))
	equal(t, "preview, beside the live server", testbed.Response{Body: out}.JSON("#.[host,findings.#.code]|@ugly"), want)

	validated, err := testbed.Command(t.Context(), "validate", "--config", testbed.WriteFile(t, t.TempDir(), "Caddyfile", strings.ReplaceAll(sites, "$PORT", "1"))).CombinedOutput()
	testbed.Must(t, err)
	contains(t, string(validated), "two ard directives apply to twice.example")
}

func TestAnEntryThatReplacesADiscoveredOne(t *testing.T) {
	c := testbed.Spawn(t, testbed.Config{Site: ard("discover") + "reverse_proxy " + testbed.App(t, files(map[string]string{"/mcp/server-card": mcpCard}))})
	contains(t, c.Admin.Get("/ard/sites/"+shop).JSON("findings.#.[code,severity,entry,message]|@ugly"), `[["replaced","note","mcp","the entry \"urn:air:shop.example:search\" has the same address`)
}
