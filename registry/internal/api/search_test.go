package api

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// fixedIndex answers every search with the same page.
type fixedIndex struct {
	index.Index
	page index.Page
}

func (ix fixedIndex) Search(context.Context, index.Query, index.Paging) (index.Page, error) {
	return ix.page, nil
}

func TestAHeaderSaysWhenRankingFellBackToKeywords(t *testing.T) {
	const search = `{"query": {"text": "ferry"}}`
	for ranking, want := range map[index.Ranking]string{index.KeywordsOnly: "keywords", index.KeywordsAndMeaning: "", 0: ""} {
		reg := Registry{Run: &catalog.Run{Catalog: &catalog.Catalog{Index: fixedIndex{page: index.Page{Ranking: ranking}}}}}
		for body, serve := range map[string]func(*replyWriter, *http.Request, []byte) error{
			search: reg.serveSearch,
			`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": ` + search + `}}`: reg.serveMCP,
		} {
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
			r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
			w := httptest.NewRecorder()
			if err := serve(&replyWriter{ResponseWriter: w}, r, []byte(body)); err != nil || !strings.Contains(w.Body.String(), `"results":[]`) {
				t.Fatalf("%s gave %s: %v", body, w.Body, err)
			}
			if got := w.Result().Header.Get("ARD-Ranking"); got != want {
				t.Errorf("%s gave the header %q, want %q", body, got, want)
			}
		}
	}
}

// hangingIndex calls hangUp during a search, and answers once the search's context has ended.
type hangingIndex struct {
	index.Index
	hangUp func()
	ended  chan error
}

func (ix hangingIndex) Search(ctx context.Context, _ index.Query, _ index.Paging) (index.Page, error) {
	ix.hangUp()
	<-ctx.Done()
	ix.ended <- ctx.Err()
	return index.Page{}, ctx.Err()
}

func TestASearchOverMCPEndsWhenTheClientHangsUp(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	ix := hangingIndex{hangUp: hangUp, ended: make(chan error, 1)}
	const call = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": {"query": {"text": ""}}}}`
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(call))
	r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if err := (Registry{Run: &catalog.Run{Catalog: &catalog.Catalog{Index: ix}}}).serveMCP(&replyWriter{ResponseWriter: httptest.NewRecorder()}, r, []byte(call)); err != nil {
		t.Fatal(err)
	}
	if err := <-ix.ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the search ends with %v", err)
	}
}
