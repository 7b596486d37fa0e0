package crawl

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
)

func TestAnUnchangedDocumentIsNotSentAgain(t *testing.T) {
	for _, validator := range []string{"Etag", "Last-Modified"} {
		runCase(t, validator, func(f *fixture) {
			var bodies atomic.Int32
			modified := time.Now().Add(-time.Hour)
			for place, body := range map[string]string{
				shop:             crawltest.Document(nested("shop.test:more", "/more")),
				"shop.test/more": crawltest.Document(entry("shop.test:deep")),
				"shop.test/":     "<html>" + jsonLD(entry("shop.test:page")),
			} {
				f.Set(place, func(w http.ResponseWriter, r *http.Request) {
					if r.Header.Get("If-None-Match")+r.Header.Get("If-Modified-Since") == "" {
						bodies.Add(1)
					}
					if validator == "Etag" {
						text(body)(w, r)
					} else {
						http.ServeContent(w, r, "", modified, strings.NewReader(body))
					}
				})
			}
			const all = "indexed shop.test:more shop.test:deep shop.test:page"
			first := f.want(f.crawl(listed("shop.test")), all)
			second := f.want(f.crawl(listed("shop.test"), first.Documents...), all)
			if first.Unchanged || !second.Unchanged || bodies.Load() != 3 {
				f.Errorf("unchanged is %t and then %t, with %d bodies", first.Unchanged, second.Unchanged, bodies.Load())
			}
			f.Set("shop.test/more", serve(entry("shop.test:new")))
			f.want(f.crawl(listed("shop.test"), second.Documents...), strings.Replace(all, "deep", "new", 1))
		})
	}
}

func TestRobotsTxtAppliesExceptToListedOrigins(t *testing.T) {
	const found, forbidden = "indexed shop.test:a", "absent !robots-disallowed"
	for name, c := range map[string]struct {
		robots http.HandlerFunc
		want   string
	}{
		"all agents":         {text("User-agent: *\nDisallow: /"), forbidden},
		"our agent":          {text("\ufeffUser-agent: Caddy-ARD\r\nDisallow: /.well-known/\r\nUser-agent: *\r\nAllow: /"), forbidden},
		"a line it mistakes": {text("Crawl-delay: soon\nUser-agent: *\nDisallow: /"), forbidden},
		"another agent":      {text("User-agent: other\nDisallow: /"), found},
		"a part of our name": {text("User-agent: caddy\nDisallow: /"), found},
		"a wildcard alone":   {text("User-agent: *\nDisallow: *"), forbidden},
		"an exception":       {text("User-agent: *\nDisallow: /\nAllow: /.well-known/"), found},
		"status 403":         {status(http.StatusForbidden), found},
		"status 500":         {status(http.StatusInternalServerError), "failing !crawl-failed"},
	} {
		runCase(t, name, func(f *fixture) {
			f.Set("shop.test/robots.txt", c.robots)
			f.Set(shop, serve(entry("shop.test:a")))
			if f.want(f.crawl(submitted("shop.test")), c.want); c.want != found && strings.Contains(fmt.Sprint(f.Requests()), shop) {
				f.Error("the manifest has been fetched")
			}
			f.want(f.crawl(listed("shop.test")), found)
		})
	}
	runCase(t, "a host that a listed source names", func(f *fixture) {
		f.Set(shop, serve(nested("shop.test:more", "https://files.test/more")))
		f.Set("files.test/robots.txt", text("User-agent: *\nDisallow: /"))
		f.want(f.crawl(listed(shop)), "indexed shop.test:more !robots-disallowed")
		f.wantRequests(shop, "files.test/robots.txt")
	})
}

func TestRetryAfterEndsTheRequestsToThatHostAlone(t *testing.T) {
	busy := status(http.StatusTooManyRequests, "Retry-After: 120")
	runCase(t, "the source", func(f *fixture) {
		f.Set(shop, busy)
		if result := f.want(f.crawl(listed("shop.test")), "failing !crawl-failed"); result.RetryAfter != 2*time.Minute {
			f.Errorf("the pause is %s", result.RetryAfter)
		}
		f.wantRequests(shop)
	})
	runCase(t, "the host of a nested catalog", func(f *fixture) {
		f.Set(shop, serve(nested("shop.test:a", "https://busy.test/a"), nested("shop.test:b", "https://busy.test/b"), nested("shop.test:c", "/c")))
		f.Set("busy.test/a", busy)
		f.Set("shop.test/c", serve(entry("shop.test:deep")))
		f.want(f.crawl(listed(shop)), "indexed shop.test:a shop.test:b shop.test:c shop.test:deep !nested-unreadable !nested-unreadable")
		f.wantRequests(shop, "busy.test/robots.txt", "busy.test/a", "shop.test/c")
	})
}

func TestAHostGetsOneRequestAtATime(t *testing.T) {
	run(t, func(f *fixture) {
		var underWay atomic.Int32
		slow := func(w http.ResponseWriter, r *http.Request) {
			if underWay.Add(1) > 1 {
				f.Error("two requests are under way")
			}
			time.Sleep(time.Second)
			underWay.Add(-1)
			serve(entry("shop.test:a"))(w, r)
		}
		f.Set(shop, slow)
		f.Set("shop.test:443"+manifest.Path, slow)
		f.Set("shop.test/moved", redirect("https://shop.test:443"+manifest.Path))
		var crawls sync.WaitGroup
		for range 5 {
			crawls.Go(func() { f.want(f.crawl(listed(shop)), "indexed shop.test:a") })
			crawls.Go(func() { f.want(f.crawl(listed("shop.test/moved")), "indexed shop.test:a") })
		}
		crawls.Wait()
	})
}

func TestAHeaderGoesOnlyToTheSourcesOwnOrigin(t *testing.T) {
	run(t, func(f *fixture) {
		for place, c := range map[string]struct {
			answer http.HandlerFunc
			key    string
		}{
			shop:                    {serve(nested("shop.test:a", "/moved"), nested("shop.test:b", "https://sub.shop.test/b"), nested("shop.test:c", "https://shop.test:8443/c")), "secret"},
			"shop.test/moved":       {redirect("https://other.test/moved"), "secret"},
			"other.test/moved":      {serve(entry("shop.test:a1")), ""},
			"sub.shop.test/b":       {serve(entry("shop.test:b1")), ""},
			"shop.test:8443/c":      {serve(entry("shop.test:c1")), ""},
			"other.test/robots.txt": {http.NotFound, ""},
		} {
			f.Set(place, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("X-Key") != c.key || !strings.HasPrefix(r.UserAgent(), robotsAgent) {
					f.Errorf("%s gets %v", place, r.Header)
				}
				c.answer(w, r)
			})
		}
		target := listed("shop.test")
		target.Header = http.Header{"X-Key": {"secret"}}
		f.want(f.crawl(target), "indexed shop.test:a shop.test:b shop.test:c shop.test:a1 shop.test:b1 shop.test:c1")
	})
}
