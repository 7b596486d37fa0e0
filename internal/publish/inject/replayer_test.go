package inject

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

var compressedCodings = []string{"gzip", "zstd", "br", "deflate"}

// streamedPage is a page that an app has compressed in parts, with a flush after each.
type streamedPage struct {
	coding string
	parts  []string
	body   []byte
	// ends holds where each part ends in body.
	ends []int
}

func newStreamedPage(coding string, parts ...string) streamedPage {
	p := streamedPage{coding: coding, parts: parts}
	var body bytes.Buffer
	z := codec.Encode(coding, &body)
	for _, part := range parts {
		_, _ = z.Write([]byte(part))
		_ = z.Flush()
		p.ends = append(p.ends, body.Len())
	}
	_ = z.Close()
	p.body = body.Bytes()
	return p
}

// visit sends the page up to the last of cuts, with a pause at each. Whenever a part has arrived,
// the client must have exactly the page so far. It reports whether the recoder was spared.
func (p streamedPage) visit(t *testing.T, markup string, hasLength bool, cuts []int) (isReplayed bool) {
	t.Helper()
	edited := func(parts []string) string {
		return strings.Replace(strings.Join(parts, ""), "</head>", markup+"</head>", 1)
	}
	client, edit := httptest.NewRecorder(), Edit{Rel: "ard", Markup: func(Head) []byte { return []byte(markup) }, Heads: new(HeadCache)}
	var r *replayer
	_, _ = Serve(client, httptest.NewRequest(http.MethodGet, "/"+t.Name(), nil), edit, handlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Content-Encoding", p.coding)
		if hasLength {
			w.Header().Set("Content-Length", strconv.Itoa(cuts[len(cuts)-1]))
		}
		done := 0
		for _, cut := range cuts {
			if _, err := w.Write(p.body[done:cut]); err != nil {
				t.Fatal(err)
			}
			if done, r = cut, w.(*responseWriter).body.replayer; !hasLength {
				_ = http.NewResponseController(w).Flush()
			}
			if i := slices.Index(p.ends, cut); i >= 0 && (!hasLength || cut >= serverBuffer && cut < cuts[len(cuts)-1]) {
				if got, _ := codec.Decoded(p.coding, client.Body.Bytes()); got != edited(p.parts[:i+1]) {
					t.Fatalf("after part %d the client has %d bytes, not %d", i, len(got), len(edited(p.parts[:i+1])))
				}
			}
		}
		return nil
	}))
	if length := client.Header().Get("Content-Length"); length != "" && length != strconv.Itoa(client.Body.Len()) {
		t.Fatalf("Content-Length is %s for %d bytes", length, client.Body.Len())
	}
	got, err := codec.Decoded(p.coding, client.Body.Bytes())
	if isWhole := cuts[len(cuts)-1] == len(p.body); isWhole && (err != nil || got != edited(p.parts)) {
		t.Fatalf("the page has %d bytes, not %d: %v", len(got), len(edited(p.parts)), err)
	} else if !isWhole && (err == nil && p.coding != "br" || !strings.HasPrefix(edited(p.parts), got)) {
		t.Fatalf("a page that is cut short ends with %.80q: %v", got[max(0, len(got)-80):], err)
	}
	return r.recoder == nil
}

func paragraphs(random *rand.Rand, n int) string {
	var text strings.Builder
	for range n {
		fmt.Fprintf(&text, "<p>Bike %d has %d gears.</p>\n", random.IntN(5000), random.IntN(30))
	}
	return text.String()
}

func TestAPageThatComesAgainIsNotRecoded(t *testing.T) {
	for _, coding := range compressedCodings {
		for _, hasLength := range []bool{false, true} {
			t.Run(fmt.Sprint(coding, "-", hasLength), func(t *testing.T) {
				recordings.InvalidateAll()
				page := newStreamedPage(coding, "<html><head></head>", paragraphs(rand.New(rand.NewPCG(1, 1)), 3000))
				whole, split := []int{len(page.body)}, []int{page.ends[0], page.ends[1] - 100, len(page.body)}
				var got []bool
				for _, cuts := range [][]int{whole, whole, whole, split, split, split, whole} {
					got = append(got, page.visit(t, testMarkup, hasLength, cuts))
				}
				got = append(got, page.visit(t, "<link rel=other>", hasLength, whole))
				if want := []bool{false, false, true, false, false, true, true, false}; !slices.Equal(got, want) {
					t.Errorf("replayed: %v, want %v", got, want)
				}
			})
		}
	}
}

// Visitors get pages that start alike, in pieces of any size, and some of them cut short.
func TestNoVisitorGetsAnothersPageOrWaitsForTheirOwn(t *testing.T) {
	for _, coding := range compressedCodings {
		t.Run(coding, func(t *testing.T) {
			random := rand.New(rand.NewPCG(2, 7))
			head, shell := "<html><head><title>Shop</title></head>", paragraphs(random, 1500)
			variants := []streamedPage{
				newStreamedPage(coding, head, shell, "<p>Sign in"),
				newStreamedPage(coding, head, shell, "<p>Hello, customer 7"+paragraphs(random, 300)),
				newStreamedPage(coding, head, shell, "<p>Sign in", paragraphs(random, 10)),
				newStreamedPage(coding, head, shell),
				newStreamedPage(coding, head, paragraphs(random, 200)),
			}
			replays := 0
			for range 40 {
				page := variants[random.IntN(len(variants))]
				cuts := slices.DeleteFunc(slices.Clone(page.ends), func(int) bool { return random.IntN(4) == 0 })
				if random.IntN(3) == 0 {
					cuts = append(cuts, 1+random.IntN(len(page.body)))
				}
				if random.IntN(6) > 0 || len(cuts) == 0 {
					cuts = append(cuts, len(page.body))
				}
				slices.Sort(cuts)
				hasLength := random.IntN(2) == 0
				for range 1 + random.IntN(3) {
					if page.visit(t, testMarkup, hasLength, cuts) {
						replays++
					}
				}
			}
			if replays < 5 {
				t.Errorf("only %d pages were replayed", replays)
			}
		})
	}
}

func TestALargePageIsNotRemembered(t *testing.T) {
	noise := make([]byte, maxRecorded)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	page := newStreamedPage("gzip", "<html><head></head>", string(noise))
	for range 3 {
		if page.visit(t, testMarkup, false, []int{len(page.body)}) {
			t.Error("it is replayed")
		}
	}
}
