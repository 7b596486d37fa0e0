package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/turns"
)

// turnWatcher notes whether a reply is written during a turn, which a slow client could then hold.
type turnWatcher struct {
	*httptest.ResponseRecorder
	wroteInTurn bool
}

func (w *turnWatcher) Write(p []byte) (int, error) {
	w.wroteInTurn = w.wroteInTurn || len(turns.Running) > 0
	return w.ResponseRecorder.Write(p)
}

func TestOnlyRepliesFromLargeEntriesWaitForATurn(t *testing.T) {
	const search = `{"query": {"text": "ferry"}}`
	const call = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": %q, "arguments": ` + search + `}}`
	old := turns.Running
	t.Cleanup(func() { turns.Running = old })
	for _, request := range []struct {
		path, body string
		serve      func(Registry, *replyWriter, *http.Request, []byte) error
	}{
		{"/search", search, Registry.serveSearch},
		{"/agents", "", Registry.serveAgents},
		{"/agents/urn:air:shop.example:ferry", "", Registry.serveAgents},
		{"/v0.1/servers", "", Registry.serveServers},
		{"/v0.1/servers/example.shop/ferry/versions/latest", "", Registry.serveServers},
		{"/mcp", fmt.Sprintf(call, "search"), Registry.serveMCP},
		{"/mcp", fmt.Sprintf(call, "find_tools"), Registry.serveMCP},
	} {
		ask := func(size int) (w *turnWatcher, isAnswered bool) {
			const format = `{"identifier":"urn:air:shop.example:ferry","type":%q,"description":%q}`
			hit := index.Hit{JSON: fmt.Appendf(nil, format, manifest.TypeMCP, strings.Repeat("a", size)), Endpoint: "https://shop.example/mcp"}
			reg := Registry{Run: &catalog.Run{Catalog: &catalog.Catalog{Index: fixedIndex{page: index.Page{Hits: []index.Hit{hit}}}}}}
			r := httptest.NewRequest(http.MethodPost, request.path, strings.NewReader(request.body))
			r.Header.Set("Content-Type", "application/json")
			w = &turnWatcher{ResponseRecorder: httptest.NewRecorder()}
			err := request.serve(reg, &replyWriter{ResponseWriter: w}, r, []byte(request.body))
			return w, err == nil && strings.Contains(w.Body.String(), "ferry")
		}
		synctest.Test(t, func(t *testing.T) {
			turns.Running = make(turns.Places, 1)
			if w, ok := ask(500_000); !ok || w.wroteInTurn {
				t.Errorf("%s %s: written in a turn: %t; reply: %.200s", request.path, request.body, w.wroteInTurn, w.Body)
			}
			turns.Running <- struct{}{}
			if w, ok := ask(1000); !ok {
				t.Errorf("%s %s: a small entry has waited for a turn: %.200s", request.path, request.body, w.Body)
			}
			if _, ok := ask(500_000); ok {
				t.Errorf("%s %s: a large entry has not waited for a turn", request.path, request.body)
			}
		})
	}
}
