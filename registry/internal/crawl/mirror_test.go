package crawl

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed/mcpregistry"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

func TestAMirrorIsReadThroughTheOperatorsProxy(t *testing.T) {
	var hub mcpregistry.Registry
	hub.Publish("test.shop/a", "1", mcpregistry.Server("test.shop/a", "1", "A", "https://shop.test/mcp"), 0)
	proxy := httptest.NewServer(&hub)
	defer proxy.Close()
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "direct.test")
	web := crawltest.New(t)
	crawler := New(nil, realSockets{web}, web)
	defer crawler.Close()
	pass := Mirror{URL: &url.URL{Scheme: "http", Host: "hub.test", Path: mcpregistry.Path}}.NewPass(record.Mirror{}, time.Now())
	if result := crawler.ReadPass(t.Context(), pass); result.State != record.Indexed || hub.Sent() != 1 {
		t.Errorf("the result is %+v", result)
	}
}

func TestAPassEndsAtItsLimits(t *testing.T) {
	var hub mcpregistry.Registry
	for i := range 101 {
		name := fmt.Sprintf("test.shop/s%03d", i)
		hub.Publish(name, "1", mcpregistry.Server(name, "1", "A", "https://shop.test/mcp"), 0)
	}
	upstream := httptest.NewServer(&hub)
	defer upstream.Close()
	web := crawltest.New(t)
	crawler := New(nil, realSockets{web}, web)
	defer crawler.Close()
	mirror := Mirror{URL: &url.URL{Scheme: "http", Host: upstream.Listener.Addr().String(), Path: mcpregistry.Path}}
	// Each pass begins as if it had read nearly all that it may.
	for _, test := range []struct {
		servers, bytes, pages int
		want                  string
	}{
		{servers: maxServers - 101, bytes: maxServerBytes - 1<<20, pages: maxPages - 2},
		{servers: maxServers - 100, want: "100000 servers"},
		{bytes: maxServerBytes - 1000, want: "256 MiB"},
		{pages: maxPages - 1, want: "5000 pages"},
	} {
		pass := mirror.NewPass(record.Mirror{}, time.Now())
		pass.count, pass.byteCount, pass.pageCount = test.servers, test.bytes, test.pages
		result := crawler.ReadPass(t.Context(), pass)
		if pass.IsWhole() != (test.want == "") || result.MayGoOn || !strings.Contains(fmt.Sprint(result.Findings), test.want) {
			t.Errorf("%+v gives %+v", test, result)
		}
	}
}

func TestAFullPartKeepsItsServers(t *testing.T) {
	const stored, added = "urn:air:shop.test:stored", "urn:air:shop.test:added"
	last := &record.Record{Documents: []record.Document{{Entries: []record.Entry{{Identifier: stored, JSON: make([]byte, manifest.MaxBytes-10)}}}}}
	for size, want := range map[int]int{10: 2, 11: 1} {
		pass := Mirror{URL: &url.URL{}}.NewPass(record.Mirror{}, time.Now())
		pass.put(server{name: "test.shop/added", entry: make([]byte, size)})
		next, _ := pass.Merge(partOf(added), last, time.Now())
		if got := next.Entries(); len(got) != want || got[want-1].Identifier != stored || len(next.Findings) != 2-want {
			t.Errorf("%d more bytes give %d entries and %v", size, len(got), next.Findings)
		}
	}
}

// Stored records depend on these.
func TestAnIdentifierKeepsItsPart(t *testing.T) {
	if got := partOf("urn:air:example.com:tides"); got != 53 || record.MirrorParts != 64 {
		t.Errorf("it is in part %d of %d", got, record.MirrorParts)
	}
}
