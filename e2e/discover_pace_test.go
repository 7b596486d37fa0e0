package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestADocumentComesBackSoonAfterADeploy(t *testing.T) {
	app := newMock(t, files(documents))
	cfg := testbed.Config{Site: "ard discover\nreverse_proxy " + app.addr}
	c := testbed.Start(t, cfg)
	await(t, c, shop, discovered)

	// The reload stands in for the ten minutes until the next refresh.
	app.set(http.NotFound)
	testbed.Must(t, c.Load(cfg))
	expect(t, c.Manifest(shop), 404)
	guesses := len(app.seen("/openapi.json"))

	app.set(files(documents))
	await(t, c, shop, discovered)
	equal(t, "further guesses", len(app.seen("/openapi.json"))-guesses, 0)
}

func TestAnAppWhoseUnknownPathsAreSlow500s(t *testing.T) {
	var requests gauge
	// Like Datasette, the app fails on only some of the usual paths.
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		defer requests.enter()()
		if !strings.HasPrefix(r.URL.Path, "/.well-known/") {
			http.NotFound(w, r)
			return
		}
		time.Sleep(20 * time.Millisecond)
		w.WriteHeader(http.StatusInternalServerError)
	})
	c := testbed.Site(t, "ard discover\nrespond /swagger.json `%s`\nreverse_proxy %s", openAPI, app)
	testbed.Eventually(t, "the search has ended", func() bool {
		return c.Manifest(shop).Names() == "openapi" && c.Admin.Get("/ard/sites/"+shop).JSON("findings") == "[]"
	})
	equal(t, "requests at once", requests.peak.Load(), 1)
	equal(t, "early claims that there is nothing", len(c.Logs("discovered nothing")), 0)

	testbed.Must(t, c.Load(testbed.Config{Site: "ard discover\nrespond " + ardPath + " 404\nreverse_proxy " + app}))
	testbed.Eventually(t, "the 503 of a site without documents ends", func() bool { return c.Manifest("empty.example").Status == 404 })
}

func TestReadingAnAppLeavesNothingInTheProxysLog(t *testing.T) {
	// stream sends text, and then keeps the response open.
	stream := func(w http.ResponseWriter, r *http.Request, contentType, text string) {
		send(w, contentType, text)
		_ = http.NewResponseController(w).Flush()
		hang(w, r)
	}
	server := newBikeServer().at("/mcp", anyHost, http.NotFound)
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/":
			send(w, "text/html", smallPage+strings.Repeat(" ", 4<<20))
		case "/openapi.json":
			stream(w, r, "text/event-stream", "")
		case "/openapi.yaml":
			stream(w, r, "text/event-stream", "data: tick\n\n")
		case "/v3/api-docs", "/visitor":
			w.Header().Set("Content-Length", "9999")
			_, _ = io.WriteString(w, strings.Repeat(" ", 8000))
		case "/mcp":
			// This server leaves its event streams open after the answer.
			server(w, r)
			if w.Header().Get("Content-Type") == "text/event-stream" {
				stream(w, r, "text/event-stream", "")
			}
		default:
			files(documents)(w, r)
		}
	})
	log := filepath.Join(t.TempDir(), "proxy.log")
	c := testbed.Start(t, testbed.Config{
		Global: fmt.Sprintf("log proxy {\noutput file %q\ninclude http.handlers.reverse_proxy\n}", log),
		Site:   "ard discover\nreverse_proxy " + app,
	})
	lines := func() string {
		text, err := os.ReadFile(log)
		if !os.IsNotExist(err) {
			testbed.Must(t, err)
		}
		return string(text)
	}
	await(t, c, shop, discovered)
	equal(t, "the server's tools", c.Manifest(shop).JSON("entries.0.capabilities"), bikeTools)
	awaitFailure(t, c, shop, "cut short")
	equal(t, "the proxy's log", lines(), "")

	if resp, err := c.Open(t.Context(), "GET", "/visitor", "", "Host: "+shop); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
	testbed.Eventually(t, "a visitor's broken response is logged", func() bool { return strings.Contains(lines(), "aborting with incomplete response") })
}
