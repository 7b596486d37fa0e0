package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/html"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

var (
	longPage = strings.Replace(smallPage, "Welcome", strings.Repeat("<p>Bikes, locks and lights, since 1931. Caf\xe9 upstairs.</p>\n", 1500), 1)

	navigation = []string{"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,*/*;q=0.8", "Sec-Fetch-Dest: document", "Sec-Fetch-Mode: navigate"}
	browser    = slices.Clip(append(navigation, "Accept-Encoding: gzip, deflate, br, zstd"))
)

// compressingApp serves longPage in the best coding on offer.
func compressingApp(w http.ResponseWriter, r *http.Request) {
	coding := ""
	for _, candidate := range []string{"gzip", "zstd", "br"} {
		if strings.Contains(r.Header.Get("Accept-Encoding"), candidate) {
			coding = candidate
			w.Header().Set("Content-Encoding", coding)
		}
	}
	w.Header().Set("Content-Type", "text/html")
	files(map[string]string{r.URL.Path: codec.Encoded(coding, longPage)})(w, r)
}

func fastCGIApp(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { send(w, "text/html", longPage) }))
	}()
	return listener.Addr().String()
}

func TestSourcesCodingsAndMethods(t *testing.T) {
	root := t.TempDir()
	testbed.WriteFile(t, root, "index.html", longPage)
	testbed.WriteFile(t, root, "index.html.gz", codec.Encoded("gzip", longPage))
	testbed.WriteFile(t, root, "index.html.zst", codec.Encoded("zstd", longPage))
	testbed.WriteFile(t, root, "index.html.br", codec.Encoded("br", longPage))
	testbed.WriteFile(t, root, "index.php", "")
	sources := map[string]struct {
		directives         string
		compresses, hasTag bool // by itself; an ETag
	}{
		"reverse_proxy":   {"reverse_proxy " + testbed.App(t, files(map[string]string{"/": longPage})), false, true},
		"compressing app": {"reverse_proxy " + testbed.App(t, compressingApp), true, true},
		"file_server":     {"file_server", false, true},
		"precompressed":   {"file_server {\nprecompressed br zstd gzip\n}", true, true},
		"php_fastcgi":     {"php_fastcgi " + fastCGIApp(t), false, false},
		"templates":       {"templates\nfile_server", false, false},
	}
	encodes := map[string]testbed.Config{"no encode": {}, "encode inside": {Site: "encode\n"}, "encode outside": {Site: "encode\n", Global: "order encode before ard"}}
	offers := map[string]string{"identity": "", "gzip": "gzip", "zstd": "zstd", "gzip, deflate, br, zstd": "zstd"}

	for sourceName, source := range sources {
		for encodeName, cfg := range encodes {
			compressed := source.compresses || cfg.Site != ""
			cfg.Site += "root " + root + "\n" + ard() + source.directives
			t.Run(sourceName+"/"+encodeName, func(t *testing.T) {
				testbed.Start(t, cfg).EachProtocol(t, func(t *testing.T, c testbed.Client) {
					for offer, coding := range offers {
						if source.compresses && strings.Contains(offer, "br") {
							coding = "br"
						}
						t.Run(offer, func(t *testing.T) {
							headers := slices.Clip(append(navigation, "Accept-Encoding: "+offer))
							got := c.Get("/", headers...)
							expect(t, got, 200, "Link: "+ardLink, "Accept-Ranges:", "Content-Encoding: "+map[bool]string{true: coding}[compressed])
							equal(t, "page", got.Body, tagged(longPage))
							etag := got.Header.Get("Etag")
							equal(t, "has an ETag", etag != "", source.hasTag)

							head := c.Do("HEAD", "/", "", headers...)
							expect(t, head, 200, "Link: "+ardLink, "Accept-Ranges:", "Etag: "+etag, "Content-Type: "+got.Header.Get("Content-Type"))
							if length := head.Header.Get("Content-Length"); length != "" && length != strconv.Itoa(got.Length) {
								t.Errorf("HEAD says %s bytes, GET sent %d", length, got.Length)
							}
							resumed := c.Get("/", append(headers, "Range: bytes=100-")...)
							expect(t, resumed, 200)
							equal(t, "resumed page", resumed.Body, got.Body)
							if source.hasTag {
								expect(t, head, 200, "Content-Encoding: "+got.Header.Get("Content-Encoding"))
								again := c.Get("/", append(headers, "If-None-Match: "+etag)...)
								expect(t, again, 304)
								// With encode outside, Caddy leaves its own suffix off every 304.
								contains(t, etag, strings.TrimSuffix(again.Header.Get("Etag"), `"`))
								contains(t, again.Header.Get("Etag"), "-ard")
							}
							// file_server's own 405 for a precompressed file is cut short.
							if posted, _ := c.Try("POST", "/", "a=b", headers...); strings.Contains(posted.Body, ardTag) {
								t.Error("the answer to POST was edited")
							}
						})
					}
				})
			})
		}
	}
}

// A page that its app keeps plain may hold a secret that compression would give away (BREACH).
func TestAPageHasTheCodingThatItWouldHaveWithoutTheDirective(t *testing.T) {
	root := t.TempDir()
	testbed.WriteFile(t, root, "index.html", longPage)
	testbed.WriteFile(t, root, "index.html.br", codec.Encoded("br", longPage))
	testbed.WriteFile(t, root, "account/index.html", longPage)
	// speaking returns a proxy to an app that has one coding, and uses it only for the home page.
	speaking := func(coding string) string {
		return "reverse_proxy " + testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Vary", "Accept-Encoding")
			w.Header().Set("X-Offered", r.Header.Get("Accept-Encoding"))
			body := longPage
			if r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept-Encoding"), coding) {
				w.Header().Set("Content-Encoding", coding)
				body = codec.Encoded(coding, body)
			}
			send(w, "text/html", body)
		})
	}
	sources := map[string]string{"precompressed br": "file_server {\nprecompressed br\n}", "an app with br": speaking("br"), "an app with deflate": speaking("deflate")}
	for sourceName, source := range sources {
		for encodeName, encode := range map[string]string{"no encode": "", "encode": "encode\n", "encode for assets": "encode /assets/*\n"} {
			t.Run(sourceName+"/"+encodeName, func(t *testing.T) {
				site, port := "root "+root+"\n"+encode+source, testbed.FreePort()
				c := testbed.Start(t, testbed.Config{Site: ard("link_tag *") + site, Sites: "http://:" + port + " {\n" + site + "\n}"})
				without := testbed.NewClient(t, port)
				for _, path := range []string{"/", "/account/"} {
					for _, offer := range []string{"gzip, deflate, br, zstd", "br", "gzip", "br;q=0.5, gzip", "identity"} {
						headers := slices.Clip(append(navigation, "Accept-Encoding: "+offer))
						got, want := c.Get(path, headers...), without.Get(path, headers...)
						for _, name := range []string{"Content-Encoding", "Vary", "X-Offered"} {
							equal(t, fmt.Sprint(name, " of ", path, " for ", offer), got.Header[name], want.Header[name])
						}
						if want.Header.Get("Content-Encoding") != "" {
							equal(t, "the page is small", got.Length < len(longPage)/10, true)
						}
						equal(t, "page", got.Body, tagged(longPage))
					}
				}
			})
		}
	}
}

func TestSkipsHaveReasons(t *testing.T) {
	cases := map[string]struct{ header, body string }{
		"not_html":     {"Content-Type: text/plain", smallPage},
		"charset":      {"Content-Type: text/html; charset=UTF-16", smallPage},
		"coding":       {"Content-Encoding: compress", smallPage},
		"attachment":   {`Content-Disposition: attachment; filename="a.html"`, smallPage},
		"no_transform": {"Cache-Control: public, no-transform", smallPage},
		"signed":       {"Content-Digest: sha-256=:AA==:", smallPage},
		"status":       {"", smallPage},
		"fragment":     {"", "<li>one</li></head>"},
		"present":      {"", strings.Replace(smallPage, "<title>", "<link href=/own rel=ard><title>", 1)},
		"no_body":      {"", ""},
		"long_head":    {"", "<html><head><style>" + strings.Repeat("x", 1<<20) + "</style></head>"},
	}
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		tc := cases[r.URL.Path[1:]]
		w.Header().Set("Content-Type", "text/html")
		if name, value, ok := strings.Cut(tc.header, ": "); ok {
			w.Header().Set(name, value)
		}
		if r.URL.Path == "/status" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, tc.body)
	})
	c := testbed.Start(t, testbed.Config{Debug: true, Site: ard("link_tag *") + "reverse_proxy " + app})
	for reason, tc := range cases {
		equal(t, reason, c.Get("/"+reason).Body, tc.body)
		testbed.Eventually(t, reason+" is logged", func() bool { return len(c.Logs(`"reason":"`+reason+`"`, `"path":"/`+reason+`"`)) == 1 })
	}
}

func TestWhichPagesGetTheTag(t *testing.T) {
	app := testbed.App(t, singlePageApp)
	for option, want := range map[string]string{
		"": "/ /?q=1", "link_tag off": "", "link_tag /docs/* *.htm": "/Docs/a /a.htm", "link_tag *": "/ /?q=1 /index.html /Docs/a /a.htm",
	} {
		// The rewrite comes first, and the patterns still see what the client asked for.
		c := testbed.Site(t, "rewrite * /app\nhandle {\n%sreverse_proxy %s\n}", ard(option), app)
		edited := slices.DeleteFunc(strings.Fields("/ /?q=1 /index.html /Docs/a /a.htm"), func(path string) bool { return c.Get(path).Body == smallPage })
		equal(t, option, strings.Join(edited, " "), want)
	}
}

func TestBaseOnAnotherOrigin(t *testing.T) {
	c := testbed.Site(t, "%sreverse_proxy %s", ard(), testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		send(w, "text/html", `<html><head><base target=_top><base href="`+html.EscapeString(r.FormValue("base"))+`"></head>`)
	}))
	for base, origin := range map[string]string{"/app/": "", "http://shop.example/a/": "", "https://cdn.example/": "http://shop.example", "//cdn.example": "http://shop.example"} {
		contains(t, c.Get("/?base="+base, "Host: shop.example").Body, `<link rel="ard" href="`+origin+ardPath+`"></head>`)
	}
}

func TestTwoDirectivesAdvertiseOnce(t *testing.T) {
	c := testbed.Site(t, "%shandle {\n%[1]sreverse_proxy %s\n}", everywhere, testbed.App(t, singlePageApp))
	got := c.Get("/")
	expect(t, got, 200, "Link: "+ardLink)
	equal(t, "tags and scripts", []int{strings.Count(got.Body, ardTag), strings.Count(got.Body, "<script")}, []int{1, 1})
	equal(t, "warnings", len(c.Logs("two ard directives")), 1)
}

func TestRevalidation(t *testing.T) {
	dir := t.TempDir()
	file := testbed.WriteFile(t, dir, "ard.json", document("one"))
	app := newMock(t, files(map[string]string{"/": longPage, "/docs/a": longPage, "/feed/": `{"a":1}`}))
	c := testbed.Site(t, "ard {\nfile %s\nrefresh 10ms\njson_ld *\n}\nreverse_proxy %s", file, app.addr)
	original := testbed.NewClient(t, strings.Split(app.addr, ":")[1]).Get("/").Header.Get("Etag")
	etag := c.Get("/").Header.Get("Etag")

	expect(t, c.Get("/", "If-None-Match: "+etag), 304, "Etag: "+etag)
	expect(t, c.Get("/", "If-None-Match: "+original), 200, "Etag: "+etag)
	feed := c.Get("/feed/").Header.Get("Etag")
	expect(t, c.Get("/feed/", "If-None-Match: "+feed), 304, "Etag: "+feed)

	c.Do("PUT", "/", "new", "If-Match: "+etag)
	requests := app.seen("/")
	equal(t, "If-Match at the app", requests[len(requests)-1].Header.Get("If-Match"), original)

	// Nothing in this request says that it is for a page.
	whole := c.Get("/docs/a")
	for _, headers := range [][]string{{"Range: bytes=50-"}, {"Range: bytes=0-9,20-29"}, {"Range: bytes=50-", "If-Range: " + whole.Header.Get("Etag")}} {
		got := c.Get("/docs/a", headers...)
		expect(t, got, 200, "Content-Range:", "Link: "+ardLink)
		equal(t, "resumed page", got.Body, whole.Body)
	}

	testbed.WriteFile(t, dir, "ard.json", document("two"))
	await(t, c, "127.0.0.1:"+c.Port, "two")
	got := c.Get("/", "If-None-Match: "+etag)
	expect(t, got, 200)
	contains(t, got.Body, "urn:air:agent.localhost:two")
}

func TestOtherTypesAtTheRootKeepRangesAndRevalidation(t *testing.T) {
	archive := "PK" + strings.Repeat("\x00", 2<<20)
	c := testbed.Site(t, "%sreverse_proxy %s", ard(), testbed.App(t, files(map[string]string{"/": archive})))
	expect(t, c.Get("/?download=1", append(browser, "Range: bytes=100-199")...), 206, "Content-Length: 100")
	expect(t, c.Get("/", append(browser, "If-None-Match: "+c.Get("/").Header.Get("Etag"))...), 304)
}

func TestAPageWithOnlyADateRevalidatesUntilItsMarkupChanges(t *testing.T) {
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "a.html", time.Unix(1e9, 0), strings.NewReader(smallPage))
	})
	c := testbed.Site(t, "%sreverse_proxy %s", ard(), app)
	first := c.Get("/").Header
	conditions := []string{"If-None-Match: " + first.Get("Etag"), "If-Modified-Since: " + first.Get("Last-Modified")}
	expect(t, c.Get("/", conditions...), 304)
	expect(t, c.Get("/", conditions[0]), 304)
	testbed.Must(t, c.Load(testbed.Config{Site: ard("json_ld") + "reverse_proxy " + app}))
	expect(t, c.Get("/", conditions...), 200)
}

func TestTemplatesRunNothingButTheSitesOwnText(t *testing.T) {
	t.Setenv("ARD_SECRET", "hunter2")
	const action = "{{env `ARD_SECRET`}}"
	root := t.TempDir()
	testbed.WriteFile(t, root, "index.html", `<html><head></head>{{.Req.FormValue "q"}}`+strings.Repeat(" ", 1000))
	testbed.WriteFile(t, root, "whole.html", `{{httpInclude "/"}}`)
	directive := ard("json_ld *", "file "+testbed.WriteFile(t, root, "ard.json", documentOf(entryJSON("a", `,"description":"\\\"`+action+`"`))))

	c := testbed.Site(t, "root %s\nencode\ntemplates\nhandle {\n%sfile_server\n}", root, directive)
	for _, headers := range [][]string{{}, {"Range: bytes=0-"}} {
		got := c.Get("/?q="+url.QueryEscape(action), headers...).Body
		if contains(t, got, ardTag, "ARD_SECRET"); strings.Contains(got, "hunter2") {
			t.Errorf("%q: %s", headers, got)
		}
	}
	expect(t, c.Do("HEAD", "/", "", browser...), 200, "Content-Length:")

	c = testbed.Site(t, "root %s\ntemplates\n%sfile_server", root, directive)
	equal(t, "scripts in a page with an included head", strings.Count(c.Get("/whole.html").Body, "<script"), 2)
}

// A proxy does not flush a body of known length, but passes on what fills its buffer.
func TestAPageOfKnownLengthIsNotHeldBack(t *testing.T) {
	var noise strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&noise, "%x", sha256.Sum256([]byte{byte(i), byte(i >> 8)}))
	}
	page := strings.Replace(smallPage, "Welcome", noise.String(), 1)
	for coding, first := range map[string]int{"identity": 4200, "gzip": 30_000} {
		body, proceed := codec.Encoded(coding, page), make(chan struct{})
		c := testbed.Site(t, "%sreverse_proxy %s", ard(), testbed.App(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", coding)
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			for _, part := range []string{"", body[:first]} {
				send(w, "text/html", part)
				_ = http.NewResponseController(w).Flush()
			}
			<-proceed
			send(w, "text/html", body[first:])
		}))
		resp, err := c.Open(t.Context(), "GET", "/", "", "Accept-Encoding: "+coding)
		testbed.Must(t, err)
		decoded, err := codec.Decode(coding, resp.Body)
		testbed.Must(t, err)
		equal(t, coding, readExactly(t, decoded, 1000), tagged(page)[:1000])
		close(proceed)
		testbed.Must(t, resp.Body.Close())
	}
}

// The app sends each part only after the client has had the one before.
func TestStreamingAndCuts(t *testing.T) {
	parts := []string{"<!doctype html><html><head><title>" + strings.Repeat("t", 600) + "</title><script>let a = 1", "</script></head><body>first", " second"}
	proceed := make(chan bool)
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		coding := r.FormValue("coding")
		w.Header().Set("Content-Type", "text/html")
		if coding != "" {
			w.Header().Set("Content-Encoding", coding)
		}
		z := codec.Encode(coding, w)
		for _, part := range parts {
			_, _ = io.WriteString(z, part)
			_ = z.Flush()
			_ = http.NewResponseController(w).Flush()
			if !<-proceed {
				panic(http.ErrAbortHandler)
			}
		}
		_ = z.Close()
	})
	stream := func(t *testing.T, c testbed.Client, query, offer string, dieAfter int) {
		resp, err := c.Open(t.Context(), "GET", "/"+query, "", "Accept-Encoding: "+offer)
		testbed.Must(t, err)
		defer resp.Body.Close()
		equal(t, "coding", resp.Header.Get("Content-Encoding"), strings.TrimPrefix(offer, "identity"))
		page, err := codec.Decode(offer, resp.Body)
		testbed.Must(t, err)
		for i, part := range parts[:min(dieAfter+1, len(parts))] {
			equal(t, "part", readExactly(t, page, len(tagged(part))), tagged(part))
			proceed <- i != dieAfter
		}
		if rest, err := io.ReadAll(page); len(rest) > 0 || (err != nil) != (dieAfter < len(parts)) {
			t.Errorf("%s, dying after part %d: the page ends with %q, %v", offer, dieAfter, rest, err)
		}
	}
	for _, order := range []string{"", "order encode before ard"} {
		testbed.Start(t, testbed.Config{Global: order, Site: ard() + "encode\nreverse_proxy " + app}).EachProtocol(t, func(t *testing.T, c testbed.Client) {
			for _, dieAfter := range []int{0, 1, len(parts)} {
				stream(t, c, "", "identity", dieAfter)
				for _, coding := range []string{"gzip", "zstd"} {
					stream(t, c, "", coding, dieAfter)
					stream(t, c, "?coding="+coding, coding, dieAfter)
				}
				stream(t, c, "?coding=br", "br", dieAfter)
			}
		})
	}
}

func TestEachVisitorGetsTheirOwnCompressedPage(t *testing.T) {
	pageOf := func(visitor string) string { return strings.Replace(longPage, "</body>", visitor+"</body>", 1) }
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		coding := r.Header.Get("Accept-Encoding")
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Content-Encoding", coding)
		w.Header().Set("Etag", `"the same for all"`)
		z, page := codec.Encode(coding, w), pageOf(r.Header.Get("Cookie"))
		_, _ = io.WriteString(z, page[:len(page)/2])
		_ = z.Flush()
		_ = http.NewResponseController(w).Flush()
		_, _ = io.WriteString(z, page[len(page)/2:])
		_ = z.Close()
	})
	testbed.Site(t, ard()+"reverse_proxy %s", app).EachProtocol(t, func(t *testing.T, c testbed.Client) {
		for _, coding := range []string{"gzip", "zstd", "br"} {
			for visitor := range strings.SplitSeq("a a a a b a b b b b a", " ") {
				equal(t, coding+" for "+visitor, c.Get("/", "Accept-Encoding: "+coding, "Cookie: "+visitor).Body, tagged(pageOf(visitor)))
			}
		}
	})
}

func TestLinkedData(t *testing.T) {
	const hostile = "</script><!--<script> & é 🚲 \u2028 {{y"
	big := `,"description":"` + strings.Repeat("x", 40<<10) + `"`
	file := testbed.WriteFile(t, t.TempDir(), "ard.json", documentOf(
		entryJSON("a", `,"description":"`+hostile+`","</SCRIPT>":{"`+hostile+`":1}`), entryJSON("b", big), entryJSON("c", big), entryJSON("d")))
	c := testbed.Site(t, "ard {\nfile %s\njson_ld\nlink_tag off\n}\nreverse_proxy %s", file, testbed.App(t, singlePageApp))
	got := c.Get("/", "Host: shop.example").Body
	if strings.ContainsFunc(got, func(r rune) bool { return r > '~' }) {
		t.Error("the page is no longer ASCII")
	}

	page, err := html.Parse(strings.NewReader(got))
	testbed.Must(t, err)
	head := page.LastChild.FirstChild
	var scripts []string
	for _, script := range slices.Collect(head.ChildNodes())[1:] {
		data := gjson.Parse(script.FirstChild.Data).Map()
		scripts = append(scripts, fmt.Sprintf("%s %s %s %.40s", script.Attr[0].Val, data["@context"], data["identifier"], strings.Trim(data["description"].Str, "x")))
		head.RemoveChild(script)
	}
	const start = "application/ld+json https://agenticresourcediscovery.org/context/v1 urn:air:shop.example:"
	equal(t, "scripts", scripts, []string{start + "a " + hostile, start + "b ", start + "d "})
	var rest strings.Builder
	testbed.Must(t, html.Render(&rest, page))
	equal(t, "the rest of the page", strings.ToLower(rest.String()), strings.ToLower(smallPage))
	equal(t, "warnings", len(c.Logs("json-ld-too-large", "1 of 4")), 1)
	equal(t, "another page", c.Get("/other").Body, smallPage)
}

func TestValidatorsOfAnEditedPage(t *testing.T) {
	const date = "Sat, 03 Jan 2026 10:00:00 GMT"
	app := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", `"v1"`)
		w.Header().Set("Last-Modified", date)
		switch {
		case r.Header.Get("If-None-Match") == `"v1"`, r.Header.Get("If-Modified-Since") == date:
			w.WriteHeader(http.StatusNotModified)
		case r.URL.RawQuery == "digest":
			w.Header().Set("Unencoded-Digest", "sha-256=:AAAA:")
			singlePageApp(w, r)
		default:
			w.Header().Set("Content-Encoding", "gzip")
			send(w, "text/html", codec.Encoded("gzip", smallPage))
		}
	})
	c := testbed.Site(t, "%sreverse_proxy %s", ard(), app.addr)
	etag := c.Get("/", "Accept-Encoding: gzip").Header.Get("Etag")
	equal(t, "a page that is compressed again has a weak ETag", strings.HasPrefix(etag, `W/"v1-ard`), true)
	expect(t, c.Get("/", "If-None-Match: "+etag), 304, "Etag: "+etag)
	c.Do("PUT", "/", "new", "If-Match: "+etag)
	equal(t, "If-Match", app.seen("/")[len(app.seen("/"))-1].Header.Get("If-Match"), `"v1"`)
	expect(t, c.Get("/", "If-Modified-Since: "+date), 304, "Etag:")
	equal(t, "a page with a digest", c.Get("/?digest").Body, smallPage)
}
