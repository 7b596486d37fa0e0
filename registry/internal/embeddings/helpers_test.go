package embeddings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const searchTimeout = 500 * time.Millisecond

// fault may answer a request in place of the server, by returning a response or an error.
type fault func(r *http.Request, inputs []string) (*http.Response, error)

// fixture is an index with its storage and its server. It needs the fake clock of
// synctest, so that a loaded machine cannot make the server slow.
type fixture struct {
	*Index
	t       *testing.T
	config  Config
	storage *testStorage
	logs    *observer.ObservedLogs

	mu    sync.Mutex
	fault fault
	// weights is a seed, and stands for the model that the server has loaded.
	weights  uint64
	requests int
	embedded []string
}

// newFixture indexes n entries named Ferry, which only their vectors connect with "ship".
func newFixture(t *testing.T, n int) *fixture {
	core, logs := observer.New(zap.WarnLevel)
	f := &fixture{Index: new(Index), t: t, logs: logs, storage: &testStorage{Storage: &certmagic.FileStorage{Path: t.TempDir()}}}
	f.config = Config{
		URL: &url.URL{Scheme: "http", Host: "models.localhost"}, Model: "small", Timeout: searchTimeout,
		Transport: f, Records: record.Store{Storage: f.storage, ID: "default"}, Log: zap.New(core),
	}
	var entries []index.Entry
	for i := range n {
		entries = append(entries, index.Entry{JSON: fmt.Appendf(nil, `{"identifier":"urn:air:port.localhost:e%d","displayName":"Ferry %d"}`, i, i)})
	}
	must(t, f.Replace(t.Context(), "listed/port", entries))
	return f
}

// load applies the configuration, as a start or a reload does, and waits until the work is done or stuck.
func (f *fixture) load() {
	f.t.Cleanup(f.Start(f.config))
	synctest.Wait()
}

func (f *fixture) search(text string, after *index.Cursor) (index.Page, error) {
	return f.Search(f.t.Context(), index.Query{Text: text}, index.Paging{Size: 1, After: after})
}

// firstPage fails the test unless the text finds an entry.
func (f *fixture) firstPage(text string) index.Page {
	f.t.Helper()
	page, err := f.search(text, nil)
	if err != nil || len(page.Hits) == 0 {
		f.t.Fatalf("%q finds nothing: %v", text, err)
	}
	return page
}

func (f *fixture) setFault(fault fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = fault
}

func (f *fixture) swapModel() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.weights++
}

// take returns how many requests have come since the last call, and the texts that were embedded.
func (f *fixture) take() (requests int, embedded []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests, embedded, f.requests, f.embedded = f.requests, f.embedded, 0, nil
	return requests, slices.DeleteFunc(embedded, func(text string) bool { return text == checkText })
}

// RoundTrip is the server. Its model gives each word a random vector.
func (f *fixture) RoundTrip(r *http.Request) (*http.Response, error) {
	var request struct{ Input []string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	f.mu.Lock()
	f.requests++
	fault, weights := f.fault, f.weights
	f.mu.Unlock()
	if fault != nil {
		if resp, err := fault(r, request.Input); resp != nil || err != nil {
			return resp, err
		}
	}
	var data []map[string][]int
	for _, text := range request.Input {
		sum := make([]int, 64)
		for word := range strings.FieldsSeq(strings.ReplaceAll(text, "ship", "Ferry")) {
			hash := fnv.New64()
			_, _ = hash.Write([]byte(word))
			random := rand.New(rand.NewPCG(hash.Sum64(), weights))
			for i := range sum {
				sum[i] += random.IntN(3) - 1
			}
		}
		data = append(data, map[string][]int{"embedding": sum})
	}
	f.mu.Lock()
	f.embedded = append(f.embedded, request.Input...)
	f.mu.Unlock()
	w := httptest.NewRecorder()
	err := json.NewEncoder(w).Encode(map[string][]map[string][]int{"data": data})
	return w.Result(), err
}

func refuse(status int, retryAfter string) fault {
	return func(*http.Request, []string) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {retryAfter}}, Body: http.NoBody}, nil
	}
}

// testStorage can be made full. It has no locks, since those of FileStorage outlive a test.
type testStorage struct {
	certmagic.Storage
	full atomic.Bool
}

func (s *testStorage) Store(ctx context.Context, key string, value []byte) error {
	if s.full.Load() {
		return errors.New("no space left on device")
	}
	return s.Storage.Store(ctx, key, value)
}

func (*testStorage) Lock(context.Context, string) error   { return nil }
func (*testStorage) Unlock(context.Context, string) error { return nil }
