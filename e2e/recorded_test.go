package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

// Each page comes often enough for its edit to be remembered.
func TestARememberedPageBesideOtherDirectives(t *testing.T) {
	var text strings.Builder
	for random := rand.New(rand.NewPCG(1, 2)); text.Len() < 150_000; {
		fmt.Fprintf(&text, "<p>Part %d</p>\n", random.Uint64())
	}
	page := strings.Replace(smallPage, "Welcome", text.String(), 1)
	whole, members := codec.Encoded("gzip", page), codec.Encoded("gzip", page[:20])+codec.Encoded("gzip", page[20:])
	root := t.TempDir()
	testbed.WriteFile(t, root, "index.html", page)
	testbed.WriteFile(t, root, "index.html.gz", whole)
	proxy := func(body, header, value string) string {
		return "reverse_proxy " + testbed.App(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set(header, value)
			_, _ = io.WriteString(w, body)
			w.Header().Set("Rendered", "yes")
		})
	}
	withLength := proxy(whole, "Content-Length", strconv.Itoa(len(whole)))
	for name, directives := range map[string]string{
		"precompressed":  "root " + root + "\nfile_server {\nprecompressed gzip\n}",
		"flush at once":  withLength + " {\nflush_interval -1\n}",
		"flush by timer": withLength + " {\nflush_interval 10us\n}",
		"length removed": withLength + " {\nheader_down -Content-Length\n}",
		"two members":    proxy(members, "Content-Length", strconv.Itoa(len(members))),
		"trailer":        proxy(whole, "Trailer", "Rendered"),
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Site(t, ard()+"%s", directives).EachProtocol(t, func(t *testing.T, c testbed.Client) {
				const gzip = "Accept-Encoding: gzip"
				for range 5 {
					got := c.Get("/", gzip)
					equal(t, "page", got.Body, tagged(page))
					if name == "trailer" {
						equal(t, "trailer", got.Trailer.Get("Rendered"), "yes")
					}
					expect(t, c.Do("HEAD", "/", "", gzip), 200, "Content-Encoding: gzip")
					abandoned, err := c.Open(context.Background(), "GET", "/", "", gzip)
					testbed.Must(t, err)
					_ = abandoned.Body.Close()
				}
			})
		})
	}
}
