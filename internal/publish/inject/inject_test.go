package inject

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

const testMarkup = `<link rel="ard" href="/inserted">`

var testEdit = Edit{Rel: "ard", Suffix: "-v1", Markup: func(h Head) []byte {
	if h.HasRel {
		return nil
	}
	return []byte(testMarkup)
}}

var longStyle = "<style>" + strings.Repeat("a>b{content:'</head>'}", 30_000) + "</style>"

// pages has a § where the markup belongs. A page without one stays unchanged.
var pages = []string{
	"<!doctype html><html><head><title>t</title>§</head><body>b</body></html>",
	"<!DOCTYPE HTML>\r\n<HTML>\r\n<HEAD>\r\n<TITLE>t</TITLE>\r\n§</HEAD >\r\n<BODY>",
	"<!doctype html><meta charset=utf-8><title>t</title>§<p>no head tags",
	"<html><head><title>t</title>\n§<body>no end tag",
	"<!doctype html>§<body>",
	"<!doctype html><title>t</title> §text",
	"<!doctype html><title>t</title>§< 3",
	"<!doctype html><title>t</title>§&amp; more",
	"<!doctype html><title>ends in the head</title>\n§",
	"<head>§<header>not the head</header></head>",
	"<html><head>§</html>",
	"<html><head></p></template>§</br>",
	"<html><head>§<frameset></frameset>",
	bom + "<!doctype html><head>§</head>",
	bom + "\n<?xml version='1.0'?><!-- c --><html xmlns='x'><head/>§</head>",
	"<html><head><!-- </head> --><!--><!-- --!>§</head>",
	"<html><!--[if IE]><head></head><![endif]--><head>§</head>",
	"<html><head><script>s='</head><body>'</script>§</head>",
	"<html><head><script src=a /></head></script>§</head>",
	"<html><head><script><!-- w('<script></script></head>') //--></script>§</head>",
	"<html><head><script><!-- if (a < b) w('<script>x</script>') //--></script>§</head>",
	"<html><head><!--!></head>--><!---><!---!></head>--!-></head>--><!x></>§</head>",
	"<html><head><link rel=a rel=ard><link rel/=ard><link ='rel' =ard>§</head>",
	`<html><head><link rel="a" rel="ard"><meta a="b"c="</head>" d="" ="e>§</head>">`,
	`<html><head><script src="a.js" id=">"></script rel="ard"></link rel="ard">§</head>`,
	"<html><head><title></head></title><style>/*</head>*/</style>§</head>",
	`<html><head><meta content="</head>" a='>' b=x/>§</head>`,
	"<html><head><noscript><img src=p></head></noscript>§</head>",
	"<html><head><template><div></head><template></template><body></template>§</head>",
	"<html><head><template><textarea></template></textarea><svg><title>i</title></svg></template>§</head>",
	"<html><head><template><link rel=ard></template><link rel=standard title=ard>§</head>",
	"<html><head><!-- <link rel=ard> -->§</head><body><link rel=ard></head>",
	"<script>early()</script><!doctype html><html><head>§</head>",
	"<html><head><title>\x83\x5c\x95\xe9\xff\x00</title>§</head>\xe9",
	"<html><head>" + longStyle + "§</head>",
	"<html><head>§</head><body>" + strings.Repeat("long ", 50_000),

	"",
	"plain text",
	"<div>a fragment</div></head>",
	"<title>a fragment</title><body>",
	"Warning: x <!doctype html><head></head>",
	"\xff\xfe<\x00h\x00t\x00m\x00l\x00>\x00",
	"<html><head><LINK REL='alternate ARD' href=/own></head>",
	`<html><head><link href="/own" rel="ard"></head>`,
	"<html><head><link a=b/ /rel = &#97;rd></head>",
	"<html><head><!-- never closed </head>",
	"<html><head><script>never closed </head>",
	"<html><head><meta content='never closed </head>",
	"<html><head>&#32;<link rel=ard></head>",
	"<html><head><template><svg><style/></svg></template><style></style></template></head>",
	"<html><head>" + longStyle + longStyle + "</head>",
}

type handlerFunc func(http.ResponseWriter, *http.Request) error

func (f handlerFunc) ServeHTTP(w http.ResponseWriter, r *http.Request) error { return f(w, r) }

// serveHTML runs app under Serve, with the headers of a page in a coding.
func serveHTML(coding string, app func(w http.ResponseWriter, client *httptest.ResponseRecorder)) (*httptest.ResponseRecorder, Outcome) {
	client := httptest.NewRecorder()
	outcome, _ := Serve(client, httptest.NewRequest(http.MethodGet, "/", nil), testEdit, handlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Content-Encoding", coding)
		app(w, client)
		return nil
	}))
	return client, outcome
}

// rewrite sends page in writes of the given size, and returns it as decoded by the client.
func rewrite(t testing.TB, page, coding string, size int, flush bool) (string, Outcome) {
	t.Helper()
	var body bytes.Buffer
	z := codec.Encode(coding, &body)
	for part := range slices.Chunk([]byte(page), max(size, len(page)/50, 1)) {
		_, _ = z.Write(part)
		_ = z.Flush()
	}
	_ = z.Close()

	sent, outcome := rewriteBody(t, body.Bytes(), coding, size, flush)
	got, err := codec.Decoded(coding, sent)
	if err != nil {
		t.Fatalf("%.80q in %s: %v", page, coding, err)
	}
	return got, outcome
}

func rewriteBody(t testing.TB, body []byte, coding string, size int, flush bool) ([]byte, Outcome) {
	t.Helper()
	client, outcome := serveHTML(coding, func(w http.ResponseWriter, _ *httptest.ResponseRecorder) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.WriteHeader(http.StatusOK)
		for part := range slices.Chunk(body, size) {
			if _, err := w.Write(part); err != nil {
				t.Fatal(err)
			}
			if flush {
				_ = http.NewResponseController(w).Flush()
			}
		}
	})
	if declared := client.Header().Get("Content-Length"); declared != "" && declared != strconv.Itoa(client.Body.Len()) {
		t.Fatalf("Content-Length is %s for %d bytes", declared, client.Body.Len())
	}
	return client.Body.Bytes(), outcome
}

func TestMarkupPosition(t *testing.T) {
	for _, marked := range pages {
		page, want := strings.Replace(marked, "§", "", 1), strings.Replace(marked, "§", testMarkup, 1)
		for _, coding := range []string{"identity", "gzip", "zstd", "br", "deflate"} {
			for _, size := range []int{1 + len(page)/1000, 7 + len(page)/100, 1 << 30} {
				for _, flush := range []bool{false, true} {
					got, outcome := rewrite(t, page, coding, size, flush)
					if got != want || (outcome == Edited) != (page != want) || outcome == "" {
						t.Fatalf("%s in writes of %d, flush %t: %s\n got %.200q\nwant %.200q", coding, size, flush, outcome, got, want)
					}
				}
			}
		}
	}
}

func TestSearchLimit(t *testing.T) {
	const open, end = "<html><!--", "--></head>"
	for length, want := range map[int]Outcome{searchLimit: Edited, searchLimit + 1: skipLongHead} {
		if _, got := rewrite(t, open+strings.Repeat("x", length-len(open+end))+end+"<body>", "identity", chunkSize, false); got != want {
			t.Errorf("a head of %d bytes: %s", length, got)
		}
	}
}

func TestAFlushHoldsBackOnlyWhatMayEndTheHead(t *testing.T) {
	for written, want := range map[string]string{
		"<html><head><title>t</title>\n": "<html><head><title>t</title>\n",
		"<html><head><script>a <":        "<html><head><script>a <",
		"<html><head><!-- wait":          "<html><head><!-- wait",
		"<html><head><LINK href='data:":  "<html><head><LINK href='data:",
		"<html><head> </hea":             "<html><head> ",
		"<html><head><body class=":       "<html><head>" + testMarkup + "<body class=",
		"<html><head>Loading":            "<html><head>" + testMarkup + "Loading",
		"tick":                           "tick",
	} {
		for _, coding := range []string{"identity", "gzip", "zstd", "br", "deflate"} {
			serveHTML(coding, func(w http.ResponseWriter, client *httptest.ResponseRecorder) {
				z := codec.Encode(coding, w)
				_, _ = io.WriteString(z, written)
				_ = z.Flush()
				_ = http.NewResponseController(w).Flush()
				if got, _ := codec.Decoded(coding, client.Body.Bytes()); got != want {
					t.Errorf("%s: after %q the client has %q", coding, written, got)
				}
			})
		}
	}
}

func serveBody(coding, body string) *httptest.ResponseRecorder {
	client, _ := serveHTML(coding, func(w http.ResponseWriter, _ *httptest.ResponseRecorder) { _, _ = io.WriteString(w, body) })
	return client
}

func TestCompressedBodiesThatNeedNoEditKeepTheirBytes(t *testing.T) {
	for _, coding := range []string{"gzip", "zstd", "br", "deflate"} {
		for _, body := range []string{codec.Encoded(coding, "<p>fragment"), codec.Encoded(coding, "<head><link rel=ard></head>"), "<html><head></head>", "x"} {
			if got := serveBody(coding, body).Body.String(); got != body {
				t.Errorf("%s: %q became %q", coding, body, got)
			}
		}
	}
}

func TestOddCompressedBodies(t *testing.T) {
	for _, coding := range []string{"gzip", "zstd"} {
		joined := codec.Encoded(coding, "<html><he") + codec.Encoded(coding, "ad></head>")
		if got, err := codec.Decoded(coding, serveBody(coding, joined).Body.Bytes()); got != "<html><head>"+testMarkup+"</head>" || err != nil {
			t.Errorf("two %s streams: %q, %v", coding, got, err)
		}
	}
	for _, coding := range []string{"gzip", "zstd", "br", "deflate"} {
		whole := codec.Encoded(coding, "<html><head></head>"+strings.Repeat("x", 200_000))
		if _, err := codec.Decoded(coding, serveBody(coding, whole[:len(whole)-3]).Body.Bytes()); err == nil {
			t.Errorf("a truncated %s stream came out whole", coding)
		}
	}
	for _, coding := range []string{"gzip", "br", "deflate"} {
		if got, err := codec.Decoded(coding, serveBody(coding, codec.Encoded(coding, "<head></head>")+"\n").Body.Bytes()); got != "<head>"+testMarkup+"</head>" || err != nil {
			t.Errorf("%s with a stray byte: %q, %v", coding, got, err)
		}
	}
}

func TestABadChecksumDoesNotCutThePage(t *testing.T) {
	page := "<head></head>" + strings.Repeat("x", 200_000)
	body := []byte(codec.Encoded("gzip", page))
	body[len(body)-5]++
	got, _ := rewriteBody(t, body, "gzip", 100, false)
	if decoded, err := codec.Decoded("gzip", got); decoded != strings.Replace(page, "</head>", testMarkup+"</head>", 1) || err == nil {
		t.Errorf("got %d bytes, %v", len(decoded), err)
	}
}

func TestAShortBodyIsCutEvenWithoutItsLength(t *testing.T) {
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, http.ErrAbortHandler) {
			t.Errorf("recovered %v", err)
		}
	}()
	serveHTML("identity", func(w http.ResponseWriter, _ *httptest.ResponseRecorder) {
		w.Header().Set("Content-Length", "100")
		_ = http.NewResponseController(w).Flush()
		_, _ = io.WriteString(w, "<html><head></head>")
	})
}

// countingWriter counts the bytes that arrive through Write and through ReadFrom, which stands for sendfile.
type countingWriter struct {
	header            http.Header
	written, readFrom int64
}

func (s *countingWriter) Header() http.Header { return s.header }
func (*countingWriter) WriteHeader(int)       {}
func (s *countingWriter) Write(p []byte) (int, error) {
	s.written += int64(len(p))
	return len(p), nil
}

func (s *countingWriter) ReadFrom(r io.Reader) (n int64, err error) {
	s.readFrom, err = io.Copy(io.Discard, r)
	return s.readFrom, err
}

func TestSendfileIsKept(t *testing.T) {
	body := "<html><head></head>" + strings.Repeat("x", 4*chunkSize)
	for contentType, copied := range map[string]int64{"video/mp4": 0, "text/html": chunkSize} {
		client := &countingWriter{header: http.Header{"Content-Type": {contentType}}}
		_, err := Serve(client, httptest.NewRequest(http.MethodGet, "/", nil), testEdit, handlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
			_, err := io.CopyN(w, strings.NewReader(body), int64(len(body)))
			return err
		}))
		if err != nil || client.readFrom != int64(len(body))-copied {
			t.Errorf("%s: %d of %d bytes went by ReadFrom: %v", contentType, client.readFrom, len(body), err)
		}
	}
}

func BenchmarkPage(b *testing.B) {
	for _, coding := range []string{"identity", "gzip", "zstd", "br", "deflate"} {
		for _, megabytes := range []int{1, 10} {
			page := []byte("<!doctype html><html><head><title>t</title></head><body>")
			for i := 0; len(page) < megabytes<<20; i++ {
				page = fmt.Appendf(page, "<p>Paragraph %d of a long page, at %x.</p>\n", i, i*i)
			}
			body := []byte(codec.Encoded(coding, string(page)))
			b.Run(fmt.Sprintf("%s/MB=%d", coding, megabytes), func(b *testing.B) {
				b.ReportAllocs()
				r := httptest.NewRequest(http.MethodGet, "/", nil)
				for b.Loop() {
					client := &countingWriter{header: http.Header{"Content-Type": {"text/html"}, "Content-Encoding": {coding}}}
					_, _ = Serve(client, r, testEdit, handlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
						for part := range slices.Chunk(body, chunkSize) {
							_, _ = w.Write(part)
						}
						return nil
					}))
				}
			})
		}
	}
}

// BenchmarkHead measures the search for the end of a typical head.
func BenchmarkHead(b *testing.B) {
	page := []byte(`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Bikes, locks and lights</title>
<meta name="description" content="A shop for bikes and their parts, with a workshop.">
<meta property="og:title" content="Bikes, locks and lights">
<link rel="canonical" href="https://shop.example/">
<link rel="icon" href="/favicon.svg" type="image/svg+xml">
<link rel="stylesheet" href="/assets/site.css">
<script>document.documentElement.classList.add("js")</script>
<script src="/assets/site.js" defer></script>
</head>`)
	b.SetBytes(int64(len(page)))
	for b.Loop() {
		s := &scanner{rel: "ard"}
		s.value = s.valueBuf[:0]
		s.scan(page)
		if s.outcome != Edited {
			b.Fatal(s.outcome)
		}
	}
}
