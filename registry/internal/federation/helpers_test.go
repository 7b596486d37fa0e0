package federation

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
)

const (
	ownBase  = "http://own.localhost"
	idPrefix = "urn:air:port.localhost:"
	testKey  = "s3cret-key"
)

// run runs a subtest on a fake clock, so that a loaded machine cannot make an upstream slow.
func run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// entry returns a valid entry that matches the text "ferry", with more members.
func entry(name string, more ...string) string {
	return fmt.Sprintf(`{"identifier":"%s%s","displayName":"Ferry","type":"application/json","url":"https://ferry.localhost/"%s}`,
		idPrefix, name, strings.Join(more, ""))
}

func entries(names ...string) (list []string) {
	for _, name := range names {
		list = append(list, entry(name))
	}
	return list
}

// numbered returns the names prefix0000, prefix0001 and so on.
func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%04d", prefix, i))
	}
	return names
}

func namesOf(results []Result) (names []string) {
	for _, r := range results {
		names = append(names, strings.TrimPrefix(identifierOf(r.Entry), idPrefix))
	}
	return names
}

// request returns a search for "ferry" in an index of the entries.
func request(t testing.TB, pageSize int, own ...string) Request {
	t.Helper()
	var list []index.Entry
	for _, e := range own {
		list = append(list, index.Entry{JSON: json.RawMessage(e)})
	}
	ix := new(memory.Index)
	if err := ix.Replace(t.Context(), "source", list); err != nil {
		t.Fatal(err)
	}
	return Request{Index: ix, Base: ownBase, Query: index.Query{Text: "ferry"}, PageSize: pageSize}
}

// handler answers one search request.
type handler func(http.ResponseWriter, *http.Request, ardapi.SearchRequest)

func sendResults(w http.ResponseWriter, results []string, token string) {
	fmt.Fprintf(w, `{"results":[%s],"pageToken":%q}`, strings.Join(results, ","), token)
}

// paged serves results in pages of at most maxSize. A token works only with the pageSize that it came from.
func paged(maxSize int, results []string) handler {
	return func(w http.ResponseWriter, _ *http.Request, req ardapi.SearchRequest) {
		prefix := strconv.Itoa(req.PageSize) + "/"
		start, err := strconv.Atoi(strings.TrimPrefix(req.PageToken, prefix))
		if err != nil && req.PageToken != "" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		end, token := min(start+min(req.PageSize, maxSize), len(results)), ""
		if end < len(results) {
			token = prefix + strconv.Itoa(end)
		}
		sendResults(w, results[start:end], token)
	}
}

// unpaged serves only the first pageSize results.
func unpaged(results []string) handler {
	return func(w http.ResponseWriter, _ *http.Request, req ardapi.SearchRequest) {
		sendResults(w, results[:min(req.PageSize, len(results))], "")
	}
}

// always ignores pageSize and pageToken.
func always(results []string, token string) handler {
	return func(w http.ResponseWriter, _ *http.Request, _ ardapi.SearchRequest) { sendResults(w, results, token) }
}

// answer sends a status, a body, and headers of the form "Name: value".
func answer(status int, body string, headers ...string) handler {
	return func(w http.ResponseWriter, _ *http.Request, _ ardapi.SearchRequest) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ ardapi.SearchRequest) { <-r.Context().Done() }

// fake is an upstream whose server is a function. It keeps its requests, outcomes and log.
type fake struct {
	*Upstream
	logs *observer.ObservedLogs

	mu       sync.Mutex
	handler  handler
	requests []ardapi.SearchRequest
	outcomes []Outcome
}

func newFake(name string, h handler) *fake {
	core, logs := observer.New(zap.InfoLevel)
	f := &fake{handler: h, logs: logs}
	f.Upstream = NewUpstream(Config{
		URL: &url.URL{Scheme: "http", Host: name + ".localhost"}, Header: http.Header{"X-Key": {testKey}}, Transport: f, Log: zap.New(core),
		OnOutcome: func(outcome Outcome) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.outcomes = append(f.outcomes, outcome)
		},
	})
	return f
}

func (f *fake) RoundTrip(r *http.Request) (*http.Response, error) {
	var req ardapi.SearchRequest
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return nil, err
	}
	f.mu.Lock()
	f.requests = append(f.requests, req)
	h := f.handler
	f.mu.Unlock()
	w := httptest.NewRecorder()
	if h(w, r, req); r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	return w.Result(), nil
}

func (f *fake) set(h handler) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handler = h
}

// nextPage fetches a page, and moves req on to the next one by way of JSON, as a token would.
func nextPage(t *testing.T, req *Request, fakes ...*fake) Page {
	t.Helper()
	var upstreams []*Upstream
	for _, f := range fakes {
		upstreams = append(upstreams, f.Upstream)
	}
	page, err := Search(t.Context(), upstreams, *req)
	if err != nil || len(page.Results) > req.PageSize {
		t.Fatalf("%d results for a page of %d: %v", len(page.Results), req.PageSize, err)
	}
	if req.State = (State{}); page.Next != nil {
		encoded, err := json.Marshal(page.Next)
		if err != nil || json.Unmarshal(encoded, &req.State) != nil || !req.State.Valid() {
			t.Fatalf("the state does not survive a token: %.500s", encoded)
		}
	}
	return page
}

// allPages returns the results of all remaining pages. It calls before, if set, ahead of each.
func allPages(t *testing.T, req *Request, before func(), fakes ...*fake) (results []Result) {
	t.Helper()
	for range 5000 {
		if before != nil {
			before()
		}
		page := nextPage(t, req, fakes...)
		if results = append(results, page.Results...); page.Next == nil {
			return results
		}
	}
	t.Fatal("the paging does not end")
	return nil
}
