package catalog

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/fetch"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
)

// localSites publishes some hosts of the fixture's web. With an error, it lists none of them.
type localSites struct {
	transport http.RoundTripper
	hosts     []string
	err       error
}

func (f *fixture) local(err error, hosts ...string) {
	f.Local = localSites{fetch.Guard{Network: f.Web, Allow: fetch.AnyAddress}.Transport(), hosts, err}
}

func (l localSites) Hosts(context.Context) ([]string, error) {
	if l.err != nil {
		return nil, l.err
	}
	return slices.Clone(l.hosts), nil
}

func (l localSites) Target(_ context.Context, host string) (crawl.Target, bool) {
	u, _ := crawl.ParseTarget("http://" + host + manifest.Path)
	return crawl.Target{URL: u, Listed: true, MaxEntries: manifest.MaxEntries, InMemory: l.transport}, slices.Contains(l.hosts, host)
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
