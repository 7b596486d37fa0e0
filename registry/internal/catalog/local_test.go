package catalog

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/schedule"
)

// localSites publishes some hosts of the fixture's web. With an error, it lists none of them.
type localSites struct {
	transport http.RoundTripper
	hosts     []string
	err       error
	listener  string
}

func (f *fixture) local(err error, hosts ...string) {
	f.Local = localSites{web.Guard{Network: f.Web, Allow: web.AnyAddress}.Transport(), hosts, err, ""}
}

func (l localSites) Hosts(context.Context) ([]string, error) {
	if l.err != nil {
		return nil, l.err
	}
	return slices.Clone(l.hosts), nil
}

func (l localSites) Target(_ context.Context, host string) (crawl.Target, bool) {
	u, _ := crawl.ParseTarget("http://" + host + manifest.Path)
	return crawl.Target{URL: u, Listed: true, MaxEntries: manifest.MaxEntries, InMemory: l.transport, Listener: l.listener}, slices.Contains(l.hosts, host)
}

func TestWhileTenantsCannotBeListedOnlyAReloadLeavesOneOut(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test", "hidden.test")
		f.local(nil, "shop.test", "hidden.test")
		f.start()
		f.want("hidden.test:a shop.test:a")

		f.local(errors.New("the tenant source is down"), "shop.test")
		f.reload()
		f.want("shop.test:a")
		f.Set(shop, serve(entry("shop.test:b")))
		settle(5 * time.Second)
		f.want("shop.test:b")

		f.Set(shop, status(http.StatusServiceUnavailable))
		f.start()
		f.want("shop.test:b")
	})
}

func TestALocalSiteFollowsItsManifestWhileTheStorageFails(t *testing.T) {
	for name, fault := range map[string]func(operation, key string) error{"writes": failWrites, "everything": failAll} {
		runCase(t, name, func(f *fixture) {
			f.publish("shop.test")
			f.local(nil, "shop.test")
			f.Submit = false
			f.storage.fail(fault)
			f.start()
			f.want("shop.test:a")
			f.Set(shop, status(http.StatusForbidden))
			settle(localPoll)
			f.want("")
			f.Set(shop, serve(entry("shop.test:b")))
			settle(localPoll)
			f.want("shop.test:b")

			f.storage.fail(nil)
			settle(time.Minute)
			f.wantIndexToMatchRecords()
		})
	}
}

func TestAStoredLocalSiteIsNotListedBeforeItHasAnswered(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.local(nil, "shop.test")
		f.start()
		f.Set(shop, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(5 * time.Second)
			w.WriteHeader(http.StatusForbidden)
		})
		f.start()
		for range 10 {
			f.want("")
			settle(time.Second)
		}
	})
}

// A host may show other entries on an internal port, to a registry there that has the same id.
func TestALocalSiteNeverGetsWhatAnotherRegistryHasRead(t *testing.T) {
	run(t, func(f *fixture) {
		storeInternal := func() {
			internal := record.Entry{Identifier: "urn:air:shop.test:internal", JSON: []byte(entry("shop.test:internal"))}
			f.must(f.Store.Save(f.Context(), record.NewKey(record.Local, "shop.test"), &record.Record{
				URL: "http://shop.test:8080" + manifest.Path, Documents: []record.Document{{Entries: []record.Entry{internal}}},
				Schedule: record.Schedule{State: record.Indexed, CrawledAt: time.Now()},
			}))
		}
		wantNoLeak := func(when string) {
			if got := f.indexed("identifier"); strings.Contains(got, "internal") {
				f.Errorf("%s, the index has %q", when, got)
			}
		}
		f.local(nil, "shop.test")
		f.Set(shop, func(w http.ResponseWriter, r *http.Request) {
			storeInternal()
			serve(entry("shop.test:a"))(w, r)
		})
		f.start()
		f.want("shop.test:a")

		f.publish("shop.test")
		storeInternal()
		f.must(f.Store.Announce(f.Context(), record.NewKey(record.Local, "shop.test")))
		settle(time.Second)
		wantNoLeak("after an announcement")
		settle(localPoll)
		f.want("shop.test:a")

		f.Set(shop, status(http.StatusServiceUnavailable))
		storeInternal()
		f.start()
		wantNoLeak("while the site fails")
	})
}

// slowSites takes a second to find a target, and finds none if it is interrupted.
type slowSites struct{ LocalSites }

func (l slowSites) Target(ctx context.Context, host string) (crawl.Target, bool) {
	if !web.Sleep(ctx, time.Second) {
		return crawl.Target{}, false
	}
	return l.LocalSites.Target(ctx, host)
}

// A reload interrupts the read of a list, which may already be that of the new configuration.
func TestAnInterruptedReadOfAListHidesNothing(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.local(nil, "shop.test")
		f.Local = slowSites{f.Local}
		f.start()
		for i := range f.run.listJobs {
			f.run.scheduler.Restart(&f.run.listJobs[i], schedule.Place{Lane: &f.run.listing})
		}
		settle(5 * time.Second)
		f.want("shop.test:a")
	})
}

func TestAFailingSiteDoesNotGetWhatAnotherRegistryReadOnAnInternalAddress(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.local(nil, "shop.test")
		public := f.Local.(localSites)
		internal := public
		internal.listener = " 10.0.0.1:80"
		f.Local = internal
		f.start()
		f.want("shop.test:a")
		f.Set(shop, status(http.StatusServiceUnavailable))
		f.Local = public
		f.start()
		f.want("")
	})
}
