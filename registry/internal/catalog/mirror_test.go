package catalog

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/internal/testbed/mcpregistry"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const hubList = "hub.test" + mcpregistry.Path

type hub struct{ *mcpregistry.Registry }

// mirror adds a mirror of a registry that has had version 1 of each name for a day.
func (f *fixture) mirror(host string, names ...string) hub {
	h := hub{new(mcpregistry.Registry)}
	for _, name := range names {
		h.Publish(name, "1", mcpregistry.Server(name, "1", "From "+host, "http://servers.test/mcp"), day)
	}
	f.Set(host+mcpregistry.Path, h.ServeHTTP)
	f.Mirrors = append(slices.Clone(f.Mirrors), crawl.Mirror{URL: &url.URL{Scheme: "http", Host: host, Path: mcpregistry.Path}})
	return h
}

func (h hub) add(name, version string) {
	h.Publish(name, version, mcpregistry.Server(name, version, "New", "http://servers.test/mcp"), 0)
}

func manyNames(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("test.shop/s%03d", i))
	}
	return names
}

func (f *fixture) wantMember(member, values string) {
	f.Helper()
	if got := f.indexed(member); got != values {
		f.Errorf("the entries' %s is %q, want %q", member, got, values)
	}
}

func (f *fixture) wantMirror(state record.State, entries int, codes ...manifest.Code) {
	f.Helper()
	reports := Sources(f.Context(), []*Run{f.run}, "", 10).Sources
	got := reports[0]
	hasCodes := slices.EqualFunc(got.Findings, codes, func(f manifest.Finding, code manifest.Code) bool { return f.Code == code })
	if len(reports) != 1 || got.State != state || got.Entries != entries || f.run.Index.Len() != entries || !hasCodes {
		f.Errorf("the index has %d entries, and the sources are %+v; want one that is %s, with %d and %v", f.run.Index.Len(), reports, state, entries, codes)
	}
}

func TestAMirrorFetchesAndStoresOnlyWhatHasChanged(t *testing.T) {
	for _, skew := range []time.Duration{-3 * time.Hour, 3 * time.Hour} {
		runOn(t, storagetest.Plain, skew.String(), func(f *fixture) {
			h := f.mirror("hub.test", manyNames(200)...)
			h.Skew = skew
			f.start()
			f.wantMirror(record.Indexed, 200)
			h.Sent()
			before := f.storage.Values()
			// This one is stored after the pass, with a time from before it.
			h.Publish("test.shop/late", "1", mcpregistry.Server("test.shop/late", "1", "Late", "http://servers.test/mcp"), time.Minute)
			settle(time.Hour + time.Minute)
			f.wantMirror(record.Indexed, 201)
			written := f.storage.Values()
			maps.DeleteFunc(written, func(key, value string) bool { return before[key] == value })
			if sent := h.Sent(); sent != 1 || len(written) != 3 {
				f.Errorf("%d records were sent, and these written: %v; want one, and the mirror, a part and its inspections", sent, slices.Collect(maps.Keys(written)))
			}
			f.Requests()
			f.restartAfter(time.Minute)
			f.wantMirror(record.Indexed, 201)
			f.wantNoRequests()
		})
	}
}

func TestAMirrorFollowsTheLatestVersion(t *testing.T) {
	run(t, func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a", "test.shop/b", "test.shop/c", "test.Shop/spam")
		f.Set(hubList+"/test.shop/a/versions/latest", h.ServeHTTP)
		f.Recrawl = 2 * time.Hour
		h.add("test.shop/a", "2")
		h.SetStatus("test.Shop/spam", "1", "deleted")
		f.start()
		second := f.another()
		defer second.stop()
		f.wantMember("version", "2 1 1")

		h.SetStatus("test.shop/a", "2", "deleted")
		h.add("test.shop/b", "2")
		h.SetStatus("test.shop/b", "1", "deleted")
		h.SetStatus("test.shop/b", "2", "deprecated")
		h.SetStatus("test.shop/c", "1", "deleted")
		h.add("test.SHOP/a", "9") // It has the identifier of another server, which its deletion must not remove.
		h.SetStatus("test.SHOP/a", "9", "deleted")
		settle(time.Hour + time.Minute)
		for _, server := range []*fixture{f, second} {
			server.want("shop.test:a shop.test:b")
			server.wantMember("version", "1 2")
			server.wantMember("metadata.status", " deprecated")
		}

		h.Forget("test.shop/a")
		settle(time.Hour)
		second.want("shop.test:b")
		f.wantIndexToMatchRecords()
	})
}

func TestServersOnOneStorageReadAMirrorOnce(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a")
		f.start()
		second := f.another()
		defer second.stop()
		h.add("test.shop/b", "1")
		settle(time.Hour)
		h.add("test.shop/c", "1")
		_, err := f.run.CrawlNow(f.Context(), "hub.test", 0)
		f.must(err)
		settle(2 * time.Second)
		second.want("shop.test:a shop.test:b shop.test:c")
		if asked := f.Requests(); len(asked) != 3 {
			f.Errorf("the requests are %v, want three", asked)
		}
	})
}

func TestAMirrorThatFailsLosesNothing(t *testing.T) {
	skipIfShort(t)
	const firstPage = `{"servers":[{"server":{"name":"test.shop/s000","version":"1","description":"Again"}}],"metadata":{"nextCursor":"%d"}}`
	var pages atomic.Int32
	for name, fault := range map[string]http.HandlerFunc{
		"down":           status(http.StatusBadGateway),
		"not found":      status(http.StatusNotFound),
		"forbidden":      status(http.StatusForbidden),
		"rate limit":     status(http.StatusTooManyRequests, "Retry-After: 600"),
		"slow":           func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"web page":       crawltest.Text("<html>"),
		"other JSON":     crawltest.Text(`{"error":"no"}`),
		"empty list":     crawltest.Text(`{"servers":[],"metadata":{"count":0}}`),
		"cut off":        crawltest.Text(`{"servers":[`),
		"other records":  crawltest.Text(`{"servers":[{"id":1}]}`),
		"same cursor":    crawltest.Text(fmt.Sprintf(firstPage, 1)),
		"endless cursor": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, firstPage, pages.Add(1)) },
	} {
		for _, recrawl := range []time.Duration{time.Hour, day} { // With the first, each pass is a full one.
			for _, afterPages := range []int{0, 1} {
				if name == "other records" && (recrawl == day || afterPages > 0) {
					continue // Among good records, these are only left out.
				}
				if name == "empty list" && (recrawl == day || afterPages > 0) {
					continue // That is how a list of changes may look, and how any list may end.
				}
				runOn(t, storagetest.Plain, fmt.Sprint(name, " ", recrawl, " ", afterPages), func(f *fixture) {
					f.Recrawl, f.Inspect = recrawl, inspect.Off
					h := f.mirror("hub.test", manyNames(101)...)
					f.start()
					for _, name := range manyNames(101) {
						h.add(name, "2")
					}
					h.add("test.shop/z", "1")
					f.Set(hubList, func(w http.ResponseWriter, r *http.Request) {
						if afterPages > 0 && !r.URL.Query().Has("cursor") {
							h.ServeHTTP(w, r)
						} else {
							fault(w, r)
						}
					})
					f.Requests()
					f.restartAfter(time.Hour)
					settle(10 * time.Minute)
					report := Sources(f.Context(), []*Run{f.run}, "", 1).Sources[0]
					if asked := len(f.Requests()); report.State != record.Failing || report.Entries != 101 || len(report.Findings) != 1 || asked > 25 {
						f.Errorf("after %d requests, the mirror is %+v", asked, report)
					}
					f.Set(hubList, h.ServeHTTP)
					settle(20 * time.Minute)
					f.wantMirror(record.Indexed, 102)
					f.wantMember("version", strings.Repeat("2 ", 99)+"2")
				})
			}
		}
	}
}

func TestAMirrorWithARateLimitIsReadToTheEnd(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", manyNames(550)...)
		var last atomic.Int64
		f.Set(hubList, func(w http.ResponseWriter, r *http.Request) {
			if time.Now().Unix()-last.Load() < 60 {
				status(http.StatusTooManyRequests, "Retry-After: 60")(w, r)
				return
			}
			last.Store(time.Now().Unix())
			h.ServeHTTP(w, r)
		})
		f.start()
		f.wantMirror(record.Failing, 100, "crawl-failed")
		settle(6 * time.Minute)
		f.wantMirror(record.Indexed, 550)
		if sent := h.Sent(); sent != 550 {
			f.Errorf("%d records were sent", sent)
		}
	})
}

func TestAMirrorThatStaysDownKeepsItsServers(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a")
		f.Recrawl = 100 * day
		f.start()
		f.Set(hubList, status(http.StatusNotFound))
		settle(time.Hour)
		for range 3 {
			f.restartAfter(record.KeepFailing + time.Hour)
			f.wantMirror(record.Failing, 1, "crawl-failed")
		}
		f.Set(hubList, h.ServeHTTP)
		f.restartAfter(time.Hour)
		f.wantMirror(record.Indexed, 1)
	})
}

func TestABadRecordOfAMirrorAffectsNoOther(t *testing.T) {
	for name, object := range map[string]string{
		"no server":  `{"name":"test.shop/b","openapi":"3.1.0","paths":{}}`,
		"too large":  mcpregistry.Server("test.shop/b", "2", strings.Repeat("a", 1<<20), "http://servers.test/mcp"),
		"too deep":   `{"name":"test.shop/b","remotes":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + "}",
		"two names":  `{"name":"test.shop/b","remotes":[],"name":"test.bank/b"}`,
		"wrong name": `{"name":"../b","remotes":[]}`,
		"script":     `{"name":"test.shop/b","version":"2","remotes":[],"websiteUrl":"javascript:alert(1)"}`,
		"no object":  `7`,
	} {
		runOn(t, storagetest.Plain, name, func(f *fixture) {
			h := f.mirror("hub.test", "test.shop/a", "test.shop/b")
			f.start()
			h.Publish("test.shop/b", "2", object, 0)
			h.add("test.shop/c", "1")
			f.restartAfter(time.Hour)
			f.wantMirror(record.Indexed, 3, "mirror-server-invalid")
			f.wantMember("version", "1 1 1")
			h.add("test.shop/b", "3")
			f.restartAfter(time.Hour)
			f.restartAfter(time.Hour) // That is past the overlap.
			f.wantMirror(record.Indexed, 3)
		})
	}
}

func TestNewPatternsAndKeysTakeEffectAlsoWhileAMirrorIsDown(t *testing.T) {
	run(t, func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a", "test.Shop.eu/b", "test.shopping/c", "test.bank/d")
		change := func(key string, patterns ...string) {
			f.Mirrors = []crawl.Mirror{{URL: f.Mirrors[0].URL, Patterns: patterns, Header: http.Header{"Key": {key}}}}
		}
		change("1", "test.shop/*", "test.shop.*", "test.typo/*")
		f.start()
		f.want("eu.shop.test:b shop.test:a")
		f.wantMirror(record.Indexed, 2, "mirror-no-match")
		f.Set(hubList, status(http.StatusBadGateway))
		change("2", "test.shop/a", "*/d")
		f.reload()
		f.want("shop.test:a")
		f.start()
		f.want("shop.test:a")
		f.Set(hubList, h.ServeHTTP)
		settle(time.Minute)
		f.want("bank.test:d shop.test:a")
		f.Mirrors = nil
		f.reload()
		f.want("")
	})
}

func TestAnyCrawledCopyBeatsAMirroredOne(t *testing.T) {
	run(t, func(f *fixture) {
		names := []string{"test.blocked/a", "test.guest/a", "test.hub/a", "test.listed/a", "test.other/a", "test.partner/a"}
		f.mirror("hub.test", names...)
		f.mirror("second.test", names...)
		f.publish("listed.test", "guest.test", "hub.test")
		f.Set("agency.test"+manifest.Path, serve(entry("partner.test:a")))
		f.list("listed.test")
		f.list("agency.test", "partner.test")
		f.Block = []string{"blocked.test"}
		f.start()
		f.submit("guest.test")
		f.submit("hub.test")
		f.want("guest.test:a hub.test:a listed.test:a other.test:a partner.test:a")
		f.wantMember("data.description", "   From hub.test ")
		f.Mirrors = []crawl.Mirror{f.Mirrors[1], f.Mirrors[0]}
		f.reload()
		f.wantMember("data.description", "   From second.test ")
	})
}

func TestAMirrorCatchesUpAfterItsStorageHasFailed(t *testing.T) {
	for name, fault := range map[string]func(string, string) error{"all": failAll, "writes": failWrites} {
		runCase(t, name, func(f *fixture) {
			h := f.mirror("hub.test", "test.shop/a")
			f.start()
			f.storage.fail(fault)
			h.add("test.shop/b", "1")
			settle(time.Hour + time.Minute)
			f.want("shop.test:a shop.test:b")
			f.stop() // What was only in memory is lost.
			f.storage.fail(nil)
			f.start()
			f.want("shop.test:a shop.test:b")
		})
	}
	runCase(t, "lost parts", func(f *fixture) {
		f.mirror("hub.test", "test.shop/a")
		f.start()
		parts := f.run.sourcesOn("hub.test", 0, func(*source) bool { return true })[0].target.mirror.parts
		f.stop()
		for _, key := range parts {
			f.must(f.Store.Delete(f.Context(), key))
		}
		f.start()
		settle(time.Hour + time.Minute)
		f.want("shop.test:a")
	})
}

func TestOnlyInspectAllAsksMirroredServers(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		h := f.mirror("hub.test", "test.shop/a")
		f.Mirrors[0].Header = http.Header{"Key": {"secret"}}
		h.Publish("test.shop/b", "1", mcpregistry.Server("test.shop/b", "1", "Inside", "http://db.internal/mcp"), 0)
		h.Publish("test.shop/c", "1", mcpregistry.Server("test.shop/c", "1", "On the mirror", "http://hub.test/admin"), 0)
		f.Set("hub.test/admin", func(w http.ResponseWriter, r *http.Request) {
			if w.WriteHeader(http.StatusUnauthorized); r.Header.Get("Key") != "" {
				f.Error("a server's address has got the mirror's key")
			}
		})
		hosts := func() string {
			var hosts []string
			for _, place := range f.Requests() {
				hosts = append(hosts, httptest.NewRequest(http.MethodGet, "http://"+place, nil).Host)
			}
			slices.Sort(hosts)
			return strings.Join(slices.Compact(hosts), " ")
		}
		f.start()
		settle(2 * time.Hour)
		if got := hosts(); got != "hub.test" {
			f.Errorf("inspect own has asked %s", got)
		}
		f.wantMirror(record.Indexed, 3)
		f.Inspect = inspect.All
		f.reload()
		if got := hosts(); got != "hub.test servers.test" {
			f.Errorf("inspect all has asked %s", got)
		}
	})
}
