package opensearch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	oneHit     = `"hits":{"hits":[{"_source":{"stored":{"shown":{"json":"{}"}}},"sort":["a"]}]}`
	wholeReply = `{"_shards":{"total":2,"successful":2,"failed":0},` + oneHit + `}`
)

func fakeNode(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// liveIndex returns an index that takes its alias to be in place.
func liveIndex(t *testing.T, header http.Header, nodes ...string) *Index {
	ix := newIndex(t, "ard", header, nodes...)
	ix.cached.live = "ard.1"
	return ix
}

func searchAll(ctx context.Context, ix *Index) (index.Page, error) {
	return ix.Search(ctx, index.Query{}, index.Paging{Size: 10})
}

func TestAnIncompleteReplyIsNeverAShortList(t *testing.T) {
	for name, node := range map[string]http.HandlerFunc{
		"a failed shard":    answering(200, `{"_shards":{"total":2,"successful":1,"failed":1},`+oneHit+`}`),
		"a missing shard":   answering(200, `{"_shards":{"total":2,"successful":1,"failed":0},`+oneHit+`}`),
		"no shard":          answering(200, `{"_shards":{"total":0,"successful":0,"failed":0},"hits":{"hits":[]}}`),
		"a timeout":         answering(200, `{"timed_out":true,"_shards":{"total":2,"successful":2,"failed":0},`+oneHit+`}`),
		"half a reply":      answering(200, wholeReply[:len(wholeReply)-10]),
		"another program":   answering(200, `<html>`),
		"an empty object":   answering(200, `{}`),
		"a deleted index":   answering(404, `{"error":{"type":"index_not_found_exception"}}`),
		"too many requests": answering(429, `{"error":{"type":"rejected_execution_exception"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ix := liveIndex(t, nil, fakeNode(t, node))
			page, err := searchAll(t.Context(), ix)
			_, facetsErr := ix.Facets(t.Context(), index.Query{}, nil)
			if len(page.Hits) > 0 || !errors.Is(err, index.ErrUnavailable) || !errors.Is(facetsErr, index.ErrUnavailable) {
				t.Errorf("got %d hits, %v and %v", len(page.Hits), err, facetsErr)
			}
		})
	}
}

func TestASearchGoesOnToAnotherNode(t *testing.T) {
	down := httptest.NewServer(nil)
	down.Close()
	busy := fakeNode(t, answering(http.StatusTooManyRequests, ""))
	working := fakeNode(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/behind/a/proxy/ard/_search" {
			t.Errorf("the path is %s", r.URL.Path)
		}
		_, _ = io.WriteString(w, wholeReply)
	})
	ix := liveIndex(t, nil, down.URL+"/other", busy, working+"/behind/a/proxy/")
	for range 4 {
		if page, err := searchAll(t.Context(), ix); len(page.Hits) != 1 || err != nil {
			t.Errorf("got %+v, %v", page, err)
		}
	}
}

func TestAClientThatLeavesDoesNotCountAgainstANode(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	hanging := func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	}
	ix := liveIndex(t, nil, fakeNode(t, hanging), fakeNode(t, hanging))
	if _, err := searchAll(ctx, ix); !errors.Is(err, context.Canceled) || len(ix.client.nodes.URLs()) != 2 {
		t.Errorf("got %v, and the nodes in use are %v", err, ix.client.nodes.URLs())
	}
}

func TestTheKeyReachesOnlyTheNodes(t *testing.T) {
	const key = "s3cret"
	elsewhere := fakeNode(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another host is asked for %s", r.URL) })
	for _, name := range []string{"OPENSEARCH_URL", "ELASTICSEARCH_URL", "HTTP_PROXY", "HTTPS_PROXY"} {
		t.Setenv(name, elsewhere)
	}
	for name, node := range map[string]http.HandlerFunc{
		"a redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere+"/"+key, http.StatusTemporaryRedirect)
		},
		"an error that quotes it": answering(401, fmt.Sprintf(`{"error":{"type":%q,"reason":%[1]q}}`, "bad key "+key)),
		"a denial that quotes it": answering(403, `{"error":{"reason":"no permissions for [indices:admin/get] and User [name=`+key+`]"}}`),
		"a page that quotes it":   answering(200, key),
		"a reply that is no HTTP": func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, key+"\r\n\r\n")
				_ = conn.Close()
			}
		},
	} {
		var sent atomic.Bool
		header := http.Header{"Authorization": {"Bearer " + key}}
		ix := liveIndex(t, header, fakeNode(t, func(w http.ResponseWriter, r *http.Request) {
			sent.Store(r.Header.Get("Authorization") == "Bearer "+key)
			_, _ = io.Copy(io.Discard, r.Body)
			node(w, r)
		}))
		core, logs := observer.New(zap.DebugLevel)
		ix.log.Store(zap.New(core))
		_, err := searchAll(t.Context(), ix)
		shown := fmt.Sprint(err, ix.Rebuild(t.Context(), newStore()), logs.All()[0].ContextMap(), Config{Header: header})
		if !sent.Load() || err == nil || strings.Contains(shown, key) {
			t.Errorf("%s: the key was sent: %t; the errors and logs are %s", name, sent.Load(), shown)
		}
		// Go uses no proxy for loopback, so ask what a node elsewhere would use.
		if proxy, _ := ix.client.connections.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: "search.test"}}); proxy == nil {
			t.Error("HTTPS_PROXY is ignored")
		}
	}
}
