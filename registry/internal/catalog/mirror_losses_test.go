package catalog

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/internal/testbed/mcpregistry"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// pageOf returns a last page of records that have no _meta.
func pageOf(objects ...string) http.HandlerFunc {
	var records []string
	for _, object := range objects {
		records = append(records, `{"server":`+object+`}`)
	}
	return crawltest.Text(`{"servers":[` + strings.Join(records, ",") + `]}`)
}

func serverNamed(name string) string {
	return mcpregistry.Server(name, "1", "A server", "http://servers.test/mcp")
}

func (f *fixture) crawlHub() {
	f.Helper()
	settle(time.Second)
	_, err := f.run.CrawlNow(f.Context(), "hub.test", 0)
	f.must(err)
}

func TestAServerThatAListLacksIsAskedForByName(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a", "test.shop/exists", "test.shop/gone", "test.shop/hidden")
		f.start()
		h.Forget("test.shop/gone")
		f.Set(hubList, pageOf(serverNamed("test.shop/a")))
		f.Set(hubList+"/test.shop/exists/versions/latest", status(http.StatusBadGateway))
		f.Set(hubList+"/test.shop/gone/versions/latest", h.ServeHTTP)
		f.Set(hubList+"/test.shop/hidden/versions/latest", status(http.StatusForbidden))
		f.crawlHub()
		f.wantMirror(record.Failing, 4, "crawl-failed")
		f.Set(hubList+"/test.shop/exists/versions/latest", h.ServeHTTP)
		settle(time.Minute)
		f.want("shop.test:a shop.test:exists")
		f.wantMirror(record.Indexed, 2)
	})
}

func TestAnEmptyListIsBelievedAfterADay(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a")
		f.start()
		for range 2 { // The day begins anew each time.
			f.Set(hubList, h.ServeHTTP)
			f.restartAfter(2 * day)
			f.wantMirror(record.Indexed, 1)
			f.Set(hubList, pageOf())
			f.restartAfter(day)
			f.restartAfter(23 * time.Hour)
			f.wantMirror(record.Failing, 1, "crawl-failed")
		}
		f.restartAfter(2 * time.Hour)
		f.wantMirror(record.Indexed, 0)
		f.Set(hubList, h.ServeHTTP) // Its server has not changed for days.
		f.restartAfter(time.Hour)
		f.wantMirror(record.Indexed, 1)
	})
}

func TestAnEmptyListDropsNothingWhileTheStorageIsDown(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		f.mirror("hub.test", "test.shop/a")
		f.start()
		f.storage.fail(failAll)
		f.Set(hubList, pageOf())
		settle(time.Hour + time.Minute)
		f.want("shop.test:a")
		f.storage.fail(nil)
		settle(2 * time.Hour)
		f.want("shop.test:a")
	})
}

func TestABlockedPublishersServerIsNotAsked(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		f.mirror("hub.test", "test.shop/a")
		f.Inspect, f.Block = inspect.All, []string{"shop.test"}
		isAsked := func() bool { return strings.Contains(fmt.Sprint(f.Requests()), "servers.test") }
		if f.start(); isAsked() {
			f.Error("it is asked while it is blocked")
		}
		f.Block = nil
		if f.reload(); !isAsked() {
			f.Error("it is not asked once the block is lifted")
		}
	})
}

func TestTheOperatorGetsAFullPass(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a", "test.shop/b")
		f.start()
		h.Forget("test.shop/a")
		settle(time.Second)
		_, err := f.run.CrawlChanges(f.Context(), "hub.test", 0)
		f.must(err)
		f.want("shop.test:a shop.test:b")
		f.crawlHub()
		f.want("shop.test:b")
		h.Sent()
		settle(time.Hour)
		if sent := h.Sent(); sent != 0 {
			f.Errorf("the next pass has fetched %d records", sent)
		}
		h.SetStatus("test.shop/b", "1", "deleted") // A list of deleted servers is not an empty one.
		f.crawlHub()
		f.wantMirror(record.Indexed, 0)
	})
}

func TestAnEarlyRegistryIsReadInFull(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		f.mirror("hub.test")
		f.Mirrors[0].Patterns = []string{"test.shop/*"}
		f.Set(hubList, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("cursor") != "a +&=/é%#" {
				fmt.Fprintf(w, `{"servers":[{"server":%s}],"metadata":{"next_cursor":"a +&=/é%%#"}}`, serverNamed("test.shop/a"))
				return
			}
			spam := strings.Replace(serverNamed("test.shop/spam"), "{", `{"status":"deleted",`, 1)
			pageOf(serverNamed("test.shop/b"), spam, serverNamed("invalid, and not chosen"))(w, r)
		})
		f.start()
		f.want("shop.test:a shop.test:b")
		f.wantMirror(record.Indexed, 2)
	})
}

func TestTwoNamesWithOneIdentifierAreReported(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a", "test.shop/A")
		h.add("test.Shop/a", "1")
		f.start()
		f.wantMember("data.name", "test.shop/A test.Shop/a")
		f.wantMirror(record.Indexed, 2, "mirror-server-invalid")
	})
}

func TestTheReportOnAMirrorLoadsOnlyPartsWithFindings(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", manyNames(50)...)
		h.Publish("test.shop/bad", "1", `{"name":"test.shop/bad","openapi":"3.1.0","paths":{}}`, day)
		f.start()
		var uses atomic.Int32
		f.storage.fail(func(string, string) error { uses.Add(1); return nil })
		if f.wantMirror(record.Indexed, 50, "mirror-server-invalid"); uses.Load() > 3 {
			f.Errorf("the storage was used %d times, want the mirror, a part and its inspections", uses.Load())
		}
	})
}

func TestTheRecordsOfARemovedMirrorAreDeleted(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		f.mirror("hub.test", "test.shop/a")
		f.start()
		f.Mirrors = nil
		f.restartAfter(2*record.KeepFailing + time.Hour)
		for key := range f.storage.Values() {
			if strings.Contains(key, string(record.Mirrored)) {
				f.Errorf("%s is left", key)
			}
		}
	})
}
