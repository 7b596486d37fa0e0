package site

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	smallEntry    = `{"identifier":"a","displayName":"A","type":"a/b","url":"/a"}`
	smallDocument = `{"entries":[` + smallEntry + `]}`
)

var (
	request     = httptest.NewRequest(http.MethodGet, "/", nil)
	inlineEntry = InlineConfig{Entries: []InlineEntry{{Entry: manifest.Entry{Identifier: "a", DisplayName: "A", Type: "a/b", URL: "/a"}}}}
)

// newTestBlock counts evictions. Its configuration names the hosts that start with "named".
func newTestBlock(t testing.TB, cfg Config, tenants source.Func, size int64) (*Block, *atomic.Int32) {
	evictions := new(atomic.Int32)
	env := Environment{
		Shared: NewShared(t.Context(), zap.NewNop(), nil, t.TempDir(), func(string, source.Outcome) {}), Log: zap.NewNop(),
		Cache: NewCache(cfg, func(bool) { evictions.Add(1) }), CacheSize: size,
		Names: func(host string) bool { return strings.HasPrefix(host, "named") },
	}
	if tenants != nil {
		env.Tenant = &Tenant{Source: tenants}
	}
	b, err := New(cfg, env)
	if err != nil {
		t.Fatal(err)
	}
	return b, evictions
}

func returning(document string) source.Func {
	return func(context.Context, source.Request) (source.Result, error) {
		return source.Result{Outcome: source.Found, Body: []byte(document)}, nil
	}
}

func bodyOf(res respond.Resolution) string {
	var body strings.Builder
	if res.Rendered != nil {
		_, _ = res.Rendered.WriteTo(&body)
	}
	return body.String()
}

func TestMadeUpHostsEvictNoSiteOfABlockWithEntries(t *testing.T) {
	b, evictions := newTestBlock(t, Config{Inline: inlineEntry}, nil, 100<<10)
	before := b.Manifest(request, web.Origin{Host: "named.example"}).Rendered
	for i := range 3000 {
		b.Manifest(request, web.Origin{Host: fmt.Sprintf("made-up%d.example", i/3)})
	}
	if b.Manifest(request, web.Origin{Host: "named.example"}).Rendered != before || evictions.Load() == 0 {
		t.Errorf("the named site was built again, or there were no evictions (%d)", evictions.Load())
	}
}

func TestTheCacheHoldsManyHostsWithoutADocument(t *testing.T) {
	absent := func(context.Context, source.Request) (source.Result, error) {
		return source.Result{Outcome: source.Absent}, nil
	}
	b, evictions := newTestBlock(t, Config{}, absent, DefaultCacheSize)
	for i := range 120_000 {
		b.Manifest(request, web.Origin{Host: fmt.Sprintf("customer-%06d.example", i)})
	}
	if evictions.Load() != 0 {
		t.Errorf("%d evictions", evictions.Load())
	}
}

func TestSitesBeyondTheCacheSizeAreStillServed(t *testing.T) {
	b, evictions := newTestBlock(t, Config{}, returning(smallDocument), 100<<10)
	for i := range 1000 {
		host := fmt.Sprintf("real%d.example", i%500)
		if body := bodyOf(b.Manifest(request, web.Origin{Host: host})); !strings.Contains(body, "urn:air:"+host+":a") {
			t.Fatalf("%s: got %q", host, body)
		}
	}
	if evictions.Load() == 0 {
		t.Error("nothing was evicted")
	}
}

// The test holds the lock for large builds, as the build for another tenant would.
func TestAPageNeitherBuildsNorWaitsForALargeManifest(t *testing.T) {
	large := smallDocument + strings.Repeat(" ", web.LargeSize)
	path := filepath.Join(t.TempDir(), "ard.json")
	if err := os.WriteFile(path, []byte(large), 0o600); err != nil {
		t.Fatal(err)
	}
	withFile, _ := newTestBlock(t, Config{Files: []string{path}, LinkedData: true}, nil, DefaultCacheSize)
	withTenant, _ := newTestBlock(t, Config{LinkedData: true}, returning(large), DefaultCacheSize)
	for _, b := range []*Block{withFile, withTenant} {
		origin := web.Origin{Host: "large.example"}
		l := b.newLookup(t.Context(), origin, true)
		l.readSources(request)
		leave, err := web.AdmitDocument(t.Context(), web.LargeSize)
		if err != nil {
			t.Fatal(err)
		}
		for _, linkedData := range []bool{false, true} {
			if res := b.Page(request, origin, linkedData); !res.Advertised() || res.Rendered != nil {
				t.Errorf("got %+v", res)
			}
		}
		leave()
		if body := bodyOf(b.Manifest(request, web.Origin{Host: "large.example", Port: 81})); !strings.Contains(body, "large.example:81") {
			t.Errorf("got %q", body)
		}
	}
}

func TestAPanicInABuildIsAFailure(t *testing.T) {
	b, _ := newTestBlock(t, Config{Inline: inlineEntry}, nil, DefaultCacheSize)
	b.env.Names = func(string) bool { panic("a bug") }
	if res := b.Manifest(request, web.Origin{Host: "a.example"}); !res.Unavailable {
		t.Errorf("got %+v", res)
	}
}

// A site keeps the reasons why its document was refused for as long as it stays broken.
func TestARefusalKeepsOnlyWhatTheCacheCounts(t *testing.T) {
	const tenants, padding = 20, 500 << 10
	document := smallDocument
	read := func(context.Context, source.Request) (source.Result, error) {
		return source.Result{Outcome: source.Found, Body: []byte(document)}, nil
	}
	b, _ := newTestBlock(t, Config{}, read, DefaultCacheSize)
	// readAll returns the bytes that the cache counts, and those that the heap holds.
	readAll := func() (counted, held int64) {
		for i := range tenants {
			origin := web.Origin{Host: fmt.Sprintf("t%d.example", i)}
			b.Expire(t.Context(), origin.Host)
			if !b.Manifest(request, origin).HasEntries {
				t.Fatalf("%s has lost its last good copy", origin.Host)
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		usage, _ := b.Cache().Usage()
		return int64(usage * DefaultCacheSize), int64(stats.HeapAlloc)
	}
	countedBefore, heldBefore := readAll()
	document = `{"entries":[{"identifier":"a","description":"` + strings.Repeat("x", padding) + `"}]}`
	counted, held := readAll()
	if counted <= countedBefore {
		t.Errorf("the cache counts %d bytes with the errors, and %d without", counted, countedBefore)
	}
	if kept := held - heldBefore; kept > tenants*padding/2 {
		t.Errorf("the errors keep %d bytes, which is most of the refused documents", kept)
	}
	runtime.KeepAlive(b)
}
