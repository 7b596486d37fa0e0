package inject

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

// A recoder can only take over from a recording if the pooled codecs repeat their output,
// whatever they have been used for in between.
func TestTakeOverWithUsedCodecs(t *testing.T) {
	for _, coding := range compressedCodings {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(coding, "-", seed), func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(seed, 3))
				text := func() string {
					s := paragraphs(random, 1+random.IntN(1<<(3+random.IntN(11))))
					if random.IntN(3) == 0 {
						noise := make([]byte, random.IntN(20_000))
						_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(noise)
						s += string(noise)
					}
					return strings.Repeat(s, 1+random.IntN(3))
				}
				head, first, second := "<html><head><!--"+paragraphs(random, random.IntN(3000))+"--></head>", text(), text()
				common, hasLength := newStreamedPage(coding, head, first, second, "<p>Sign in"), seed%2 == 0
				for range 2 {
					common.visit(t, testMarkup, hasLength, append(common.ends, len(common.body)))
				}
				for range 3 {
					own := newStreamedPage(coding, head, first, second, text())
					own.visit(t, testMarkup, hasLength, append(own.ends, len(own.body)))
				}
			})
		}
	}
}

func TestAPageNeedsNoEditAfterARecordedStart(t *testing.T) {
	for _, coding := range compressedCodings {
		start := "<html><head><!--" + paragraphs(rand.New(rand.NewPCG(1, 1)), 3000) + "-->"
		for _, end := range []string{"§</head>", "§</head>", "§</head>", "<link rel=ard></head>", "<!-- never closed"} {
			page := newStreamedPage(coding, start, strings.Replace(end, "§", "", 1))
			body, _ := rewriteBody(t, page.body, coding, page.ends[0], true)
			if got, err := codec.Decoded(coding, body); err != nil || got != start+strings.Replace(end, "§", testMarkup, 1) {
				t.Errorf("%s, %s: the page ends with %q: %v", coding, end, got[max(0, len(got)-80):], err)
			}
		}
	}
}

// The reverse proxy does not flush a FastCGI response, or one whose Content-Length has been removed.
func TestAPageStreamsWithoutLengthOrFlush(t *testing.T) {
	for _, coding := range compressedCodings {
		start := paragraphs(rand.New(rand.NewPCG(1, 1)), 3000)
		page := newStreamedPage(coding, "<html><head></head>"+start, "<p>The slow part")
		for visit := range 3 {
			serveHTML(coding, func(w http.ResponseWriter, client *httptest.ResponseRecorder) {
				_, _ = w.Write(page.body[:page.ends[0]])
				if got, _ := codec.Decoded(coding, client.Body.Bytes()); !strings.HasSuffix(got, start) {
					t.Errorf("%s, visit %d: the client has %d of %d bytes", coding, visit, len(got), len(start))
				}
				_, _ = w.Write(page.body[page.ends[0]:])
			})
		}
	}
}

func TestNoCopyIsKeptOfAPageThatCannotBeRecorded(t *testing.T) {
	for length, head := range map[int]string{maxRecorded + 1: "<html><head></head>", maxRecorded: "<html><head><link rel=ard></head>"} {
		page := newStreamedPage("gzip", head, "<p>More")
		serveHTML("gzip", func(w http.ResponseWriter, _ *httptest.ResponseRecorder) {
			w.Header().Set("Content-Length", fmt.Sprint(length))
			_, _ = w.Write(page.body[:page.ends[0]])
			_, _ = w.Write(page.body[page.ends[0]:])
			if kept := len(w.(*responseWriter).body.replayer.arrived); kept > 0 {
				t.Errorf("%s: %d bytes are kept", head, kept)
			}
			_, _ = w.Write(make([]byte, length-len(page.body)))
		})
	}
}
