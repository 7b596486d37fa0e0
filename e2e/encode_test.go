package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

var updateEncode = flag.Bool("update-encode", false, "record "+encodeRecording+" again")

// encodeRecording holds the responses that clients get from each of encodeSites.
// They were recorded from a version that decoded every compressed page, so they
// also show that the ETags which clients have cached from it still revalidate.
const encodeRecording = "testdata/encode.txt"

// encodeSite is one arrangement of the encode directive. In its text, $ARD,
// $ENCODE and $PROXY stand for the usual directives, and $APP for the upstream.
type encodeSite struct {
	name, site, global string
	// blocks holds further top-level blocks.
	blocks string
	// once is true if the home page reaches the client as the site's gzip 9 wrote it.
	once bool
}

var encodeSites = []encodeSite{
	{name: "plain", site: "$ARD $ENCODE $PROXY", once: true},
	{name: "no encode", site: "$ARD $PROXY"},
	{name: "order line", site: "$ARD $ENCODE $PROXY", global: "order encode before ard", once: true},
	{name: "request matcher", site: "$ARD @some not path /chunked /small\nencode @some {\ngzip 9\nzstd\n}\n$PROXY", once: true},
	{name: "match without HTML", site: "$ARD encode {\nmatch {\nheader Content-Type application/json*\n}\n}\n$PROXY"},
	{name: "match on status", site: "$ARD encode {\nzstd\ngzip 9\nmatch {\nstatus 200\n}\n}\n$PROXY", once: true},
	{name: "match on length", site: "$ARD encode {\nmatch {\nheader Content-Length *\n}\n}\n$PROXY"},
	{name: "low minimum_length", site: "$ARD encode {\nzstd\ngzip 9\nminimum_length 1\n}\n$PROXY", once: true},
	{name: "high minimum_length", site: "$ARD encode {\nminimum_length 1000000\n}\n$PROXY"},
	{name: "gzip preferred", site: "$ARD encode {\ngzip 9\nzstd\n}\n$PROXY", once: true},
	{name: "zstd only", site: "$ARD encode zstd\n$PROXY"},
	{name: "encode in handle", site: "$ARD handle /teapot {\nrespond 418\n}\nhandle {\n$ENCODE $PROXY}", once: true},
	{name: "ard in handle", site: "handle {\n$ARD $ENCODE $PROXY}\nhandle {\nrespond 418\n}", once: true},
	{name: "ard alone in route", site: "route {\nroute {\n$ARD}\nhandle /teapot {\nrespond 418\n}\n$ENCODE}\n$PROXY", once: true},
	{name: "encode around route", site: "$ENCODE route {\n$ARD $PROXY}", once: true},
	{name: "two encodes", site: "$ARD encode zstd\nhandle {\nencode gzip\n$PROXY}"},
	{name: "encode in named route", site: "$ARD invoke app", blocks: "&(app) {\n$ENCODE $PROXY}"},
	{name: "ard in named route", site: "route {\ninvoke publish\n$ENCODE $PROXY}", blocks: "&(publish) {\n$ARD}"},
	{name: "two ards", site: "$ARD $ENCODE handle {\n$ARD $PROXY}", once: true},
	{name: "nothing answers", site: "$ARD $ENCODE"},
	{name: "file_server", site: "$ARD $ENCODE file_server {\netag_file_extensions .etag\n}", once: true},
	{name: "precompressed", site: "$ARD $ENCODE file_server {\nprecompressed br gzip\netag_file_extensions .etag\n}"},
	{name: "templates", site: "$ARD $ENCODE templates\n$PROXY", once: true},
	{name: "templates around encode", site: "$ARD route {\ntemplates\n$ENCODE $PROXY}"},
	{name: "intercept around encode", site: "$ARD route {\nintercept {\n@gone status 404\nreplace_status @gone 410\n}\n$ENCODE $PROXY}"},
	{
		name: "readers of Accept-Encoding", once: true,
		site: "$ARD @zstd header Accept-Encoding *zstd*\n$ENCODE route {\nheader @zstd X-Note zstd\nheader +X-Note {header.Accept-Encoding}\n$PROXY}",
	},
	{name: "request_header", site: "$ARD request_header Accept-Encoding gzip\n$ENCODE $PROXY", once: true},
	{name: "deferred header outside", site: "$ARD header >X-Note {http.response.header.Content-Encoding}\n$ENCODE $PROXY", once: true},
	{name: "deferred header between", site: "$ARD handle {\nheader >X-Note {http.response.header.Etag}\n$ENCODE $PROXY}", once: true},
	{name: "no-transform added between", site: "$ARD handle {\nheader >Cache-Control no-transform\n$ENCODE $PROXY}", once: true},
	{name: "basic_auth", site: "$ARD " + basicAuth + "$ENCODE $PROXY", once: true},
	{name: "rewrite and redir", site: "$ARD redir /small /\nrewrite /json /\n$ENCODE $PROXY", once: true},
	{name: "handle_errors", site: "$ARD $ENCODE error /missing 404\n$PROXY handle_errors {\n$ENCODE rewrite * /\nfile_server {\netag_file_extensions .etag\n}\n}", once: true},
	{name: "metrics", site: "$ARD redir /teapot /\n$ENCODE $PROXY", global: "metrics", once: true},
}

// encodeRequests are sent to each site. They ask for gzip unless they say otherwise.
var encodeRequests = []string{
	"GET /", "GET / | Accept-Encoding: zstd", "GET / | Accept-Encoding: gzip, deflate, br, zstd", "GET / | Accept-Encoding: br",
	"GET / | Accept-Encoding: gzip;q=0, identity", "GET / | Accept-Encoding: ", "GET / | Authorization: none", "HEAD /", "POST /",
	`GET / | If-None-Match: "v1"`, `GET / | If-None-Match: "v1-gzip"`, "GET / | If-None-Match: *", "GET / | If-Modified-Since: " + encodeDate,
	"GET / | Range: bytes=100-", "GET /page | Range: bytes=100-", "GET /json | Range: bytes=100-199",
	"GET /small", "GET /512", "GET /513", "GET /chunked", "GET /chunked-512", "GET /chunked-513", "GET /incremental", "GET /trailer", "GET /hints",
	"GET /weak", "GET /dated", "GET /gzip", "GET /gzip-small", "GET /br", "GET /json", "GET /no-transform", "GET /attachment",
	"GET /present", "GET /fragment", "GET /head-only", "GET /empty", "GET /template", "GET /missing", "GET /cut", "GET /cut-in-head",
}

const encodeDate = "Sat, 03 Jan 2026 10:00:00 GMT"

// encodePage returns the body of a path of encodeApp, before any coding.
func encodePage(path string) string {
	switch path {
	case "/small", "/gzip-small":
		return smallPage
	case "/512", "/513": // either side of encode's default minimum_length
		length, _ := strconv.Atoi(path[1:])
		return longPage[:length]
	case "/chunked-513": // the first write ends inside </head>
		return strings.Replace(longPage, "Shop", strings.Repeat("x", 468), 1)
	case "/present":
		return strings.Replace(longPage, "<title>", "<link rel=ard href=/own><title>", 1)
	case "/fragment":
		_, body, _ := strings.Cut(longPage, "<body>")
		return body
	case "/head-only", "/cut-in-head":
		return "<html><head>" + strings.Repeat("<meta name=a>", 100)
	case "/empty":
		return ""
	case "/template":
		return longPage[:1000] + `{{.Req.Header.Get "Accept-Encoding"}}`
	}
	return longPage
}

// encodeApp answers in the way that the path names, and echoes Accept-Encoding.
func encodeApp(w http.ResponseWriter, r *http.Request) {
	h, body := w.Header(), encodePage(r.URL.Path)
	h.Set("Content-Type", "text/html")
	h.Set("Etag", `"v1"`)
	h.Set("X-Offered", r.Header.Get("Accept-Encoding"))
	stream := func(parts ...string) {
		for _, part := range parts {
			_, _ = io.WriteString(w, part)
			_ = http.NewResponseController(w).Flush()
		}
	}
	switch name := r.URL.Path[1:]; name {
	case "chunked":
		stream(body[:600], body[600:])
		return
	case "chunked-512", "chunked-513":
		length, _ := strconv.Atoi(name[len("chunked-"):])
		stream(body[:length])
		return
	case "trailer":
		h.Set("Trailer", "X-Note")
		stream(body[:600])
		h.Set("X-Note", "trailer")
		return
	case "cut", "cut-in-head":
		stream(body[:600])
		panic(http.ErrAbortHandler)
	case "missing":
		w.WriteHeader(http.StatusNotFound)
		stream(body[:600])
		return
	case "hints":
		w.WriteHeader(http.StatusEarlyHints)
	case "incremental": // It has no length, which would survive only if the body beat the proxy's first flush.
		h.Set("Incremental", "?1")
		stream(body[:600], body[600:])
		return
	case "weak":
		h.Set("Etag", `W/"v1"`)
	case "dated":
		h.Del("Etag")
	case "gzip", "gzip-small", "br":
		coding := strings.TrimSuffix(name, "-small")
		h.Set("Content-Encoding", coding)
		body = codec.Encoded(coding, body)
	case "json":
		h.Set("Content-Type", "application/json")
	case "no-transform":
		h.Set("Cache-Control", "no-transform")
	case "attachment":
		h.Set("Content-Disposition", "attachment")
	}
	modified, _ := http.ParseTime(encodeDate)
	http.ServeContent(w, r, "", modified, strings.NewReader(body))
}

// encodeRoot returns a folder of pages. Their ETags are in files, so that they are
// the same in every run.
func encodeRoot(t *testing.T) string {
	root := t.TempDir()
	for name, content := range map[string]string{"index.html": longPage, "index.html.gz": codec.Encoded("gzip", longPage), "index.html.br": codec.Encoded("br", longPage)} {
		testbed.WriteFile(t, root, name, content)
		testbed.WriteFile(t, root, name+".etag", `"`+name+`"`)
	}
	return root
}

// describe sends one of encodeRequests, and returns one line for the response.
// If that has an ETag, the line ends with the answer to a revalidation.
func describe(c testbed.Client, request string) string {
	line, header, _ := strings.Cut(request, " | ")
	method, path, _ := strings.Cut(line, " ")
	headers := []string{"Host: shop.example", "Accept-Encoding: gzip", authorized}
	if name, value, ok := strings.Cut(header, ": "); ok {
		headers = slices.DeleteFunc(headers, func(usual string) bool { return strings.HasPrefix(usual, name+":") })
		if value != "" {
			headers = append(headers, header)
		}
	}
	resp, err := c.Try(method, path, "", headers...)
	if err != nil {
		return "cut" // how much of the response arrives first depends on timing
	}
	fields := func(resp testbed.Response, names ...string) string {
		out := strconv.Itoa(resp.Status)
		for _, name := range names {
			if values := slices.Concat(resp.Header[name], resp.Trailer[name]); len(values) > 0 {
				out += fmt.Sprintf(" %s=%s", name, strings.ReplaceAll(strings.Join(values, "+"), ardLink, "ard"))
			}
		}
		return out
	}
	out := fields(resp, "Content-Encoding", "Vary", "Etag", "Accept-Ranges", "Link", "X-Offered", "X-Note")
	if resp.Header.Get("Content-Encoding") == "" && resp.Length > 0 { // a compressed length depends on the encoder
		out += " Content-Length=" + cmp.Or(resp.Header.Get("Content-Length"), "none")
	}
	before, after, isTagged := strings.Cut(resp.Body, ardTag)
	switch untagged := before + after; {
	case untagged == "":
	case strings.HasPrefix(encodePage(path), untagged):
		out += fmt.Sprintf(" body=%d", len(untagged))
	default:
		out += fmt.Sprintf(" body=%d,%q", len(untagged), untagged[max(len(untagged)-12, 0):])
	}
	if isTagged {
		out += fmt.Sprintf(" tag@%d", len(before))
	}
	if etag := resp.Header.Get("Etag"); etag != "" && resp.Status == http.StatusOK && line != "POST /" && !strings.HasPrefix(header, "If-") {
		again, _ := c.Try(method, path, "", append(headers, "If-None-Match: "+etag)...)
		out += ", then " + strings.ReplaceAll(fields(again, "Vary", "Etag"), etag, "same")
	}
	return out
}

// isBestGzip reports whether the home page is in gzip at level 9. A page that was
// decompressed and compressed again has a faster level.
func isBestGzip(t *testing.T, c testbed.Client) bool {
	resp, err := c.Open(t.Context(), http.MethodGet, "/", "", "Host: shop.example", "Accept-Encoding: gzip", authorized)
	testbed.Must(t, err)
	defer resp.Body.Close()
	const xflOffset, xflBest = 8, 2 // RFC 1952 section 2.3
	return resp.Header.Get("Content-Encoding") == "gzip" && readExactly(t, resp.Body, 10)[xflOffset] == xflBest
}

// TestEncodeArrangements compares each site's responses with the recording. For
// every site but the first, that lists only what differs from the first, and gives
// requests that have the same answer one line.
func TestEncodeArrangements(t *testing.T) {
	directives := strings.NewReplacer("$ARD", ard("link_tag *"), "$ENCODE", "encode {\nzstd\ngzip 9\n}\n", "$PROXY", "reverse_proxy "+testbed.App(t, encodeApp)+"\n")
	root := encodeRoot(t)
	recorded, err := os.ReadFile(encodeRecording)
	if !*updateEncode {
		testbed.Must(t, err)
	}

	// Caddy nests the routes of a block that names a host, and not those of a lone block for any host.
	for _, address := range []string{"http://:$PORT", "http://shop.example:$PORT"} {
		var sections []string
		first := map[string]string{}
		for _, site := range encodeSites {
			t.Run(site.name, func(t *testing.T) {
				blocks := site.blocks + "\n" + address + " {\nroot " + root + "\n" + site.site + "\n}\n"
				c := testbed.Start(t, testbed.Config{Global: site.global, Sites: directives.Replace(blocks)})
				var answers []string
				requests := map[string][]string{}
				for _, request := range encodeRequests {
					answer := describe(c.Client, request)
					if answer == first[request] {
						continue
					}
					first[request] = cmp.Or(first[request], answer)
					if requests[answer] == nil {
						answers = append(answers, answer)
					}
					requests[answer] = append(requests[answer], request)
				}
				section := "# " + site.name + "\n"
				for _, answer := range answers {
					section += strings.Join(requests[answer], " & ") + "\n\t" + answer + "\n"
				}
				sections = append(sections, section)
				equal(t, "the home page is compressed only once", isBestGzip(t, c.Client), site.once)
				if !*updateEncode {
					_, want, _ := strings.Cut(string(recorded), "# "+site.name+"\n")
					want, _, _ = strings.Cut("# "+site.name+"\n"+want, "\n# ")
					equal(t, "responses", strings.Split(section, "\n"), strings.Split(want, "\n"))
				}
			})
		}
		if *updateEncode {
			testbed.WriteFile(t, ".", encodeRecording, strings.Join(sections, "\n"))
			return
		}
	}
}

// The first requests arrive together, while the routes after ard are being copied.
func TestEditedPagesCountInCaddysMetrics(t *testing.T) {
	const visitors = 16
	// The redir splits the site into three routes, each of which has its own counter.
	c := testbed.Start(t, testbed.Config{Global: "metrics", Site: ard() + "redir /old /\nencode gzip\nreverse_proxy " + testbed.App(t, encodeApp)})
	together(visitors, func(int) { equal(t, "page", c.Get("/", "Accept-Encoding: gzip").Body, tagged(longPage)) })
	for _, handler := range []string{"ard", "encode"} {
		counter := fmt.Sprintf(`caddy_http_requests_total{handler=%q,server="srv0"} %d`+"\n", handler, visitors)
		testbed.Eventually(t, counter, func() bool { return strings.Contains(c.Admin.Get("/metrics").Body, counter) })
	}
}

func TestSkipsHaveReasonsUnderEncode(t *testing.T) {
	c := testbed.Start(t, testbed.Config{Debug: true, Site: ard("link_tag *") + "encode\nreverse_proxy " + testbed.App(t, encodeApp)})
	c.Get("/", "Accept-Encoding: gzip")
	reasons := map[string]string{"/present": "present", "/fragment": "fragment", "/json": "not_html", "/missing": "status"}
	for path, reason := range reasons {
		c.Get(path, "Accept-Encoding: gzip")
		testbed.Eventually(t, reason+" is logged", func() bool { return len(c.Logs(`"reason":"`+reason+`"`, `"path":"`+path+`"`)) == 1 })
	}
	equal(t, "pages not edited", len(c.Logs("page not edited")), len(reasons))
}

// Only a JSON configuration can give a subroute error routes. If those do not
// answer, Caddy sends its usual empty response, and not the error's status.
func TestAnErrorThatASubrouteHandlesStaysHandled(t *testing.T) {
	c := testbed.Start(t, testbed.Config{Site: ard() + "encode gzip"})
	const route = `{"handle": [{
		"handler": "subroute",
		"routes": [{"handle": [{"handler": "error", "status_code": 404}]}],
		"errors": {"routes": [{"handle": [{"handler": "headers", "response": {"set": {"X-Note": ["handled"]}}}]}]}
	}]}`
	added := c.Admin.Do(http.MethodPost, "/config/apps/http/servers/srv0/routes", route, "Content-Type: application/json")
	equal(t, "the admin API's status", added.Status, http.StatusOK)
	c.AwaitReload()
	for _, headers := range [][]string{nil, {"Accept-Encoding: gzip"}} {
		resp := c.Get("/", headers...)
		equal(t, fmt.Sprint("the response to ", headers), fmt.Sprint(resp.Status, " ", resp.Header.Get("X-Note")), "200 handled")
	}
}
