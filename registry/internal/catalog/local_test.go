package catalog

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/fetch"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
)

func TestWhileTenantsCannotBeListedOnlyAReloadLeavesOneOut(t *testing.T) {
	run(t, func(f *fixture) {
		transport := fetch.Guard{Network: f.Web, Allow: fetch.AnyAddress}.Transport()
		site := func(host string) LocalSite {
			return LocalSite{Host: host, Target: func() (crawl.Target, bool) {
				u, err := crawl.ParseTarget("http://" + host + manifest.Path)
				return crawl.Target{URL: u, Listed: true, MaxEntries: manifest.MaxEntries, InMemory: transport}, err == nil
			}}
		}
		f.publish("shop.test", "hidden.test")
		f.Local = func(context.Context) ([]LocalSite, error) {
			return []LocalSite{site("shop.test"), site("hidden.test")}, nil
		}
		f.start()
		f.want("hidden.test:a shop.test:a")

		f.Local = func(context.Context) ([]LocalSite, error) { return nil, errors.New("the tenant source is down") }
		f.LocalHost = func(_ context.Context, host string) (LocalSite, bool) { return site(host), host != "hidden.test" }
		f.reload()
		f.want("shop.test:a")
		f.Set(shop, serve(entry("shop.test:b")))
		settle(5 * time.Second)
		f.want("shop.test:b")
	})
}
