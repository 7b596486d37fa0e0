package crawl

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

func inline(id string, entries ...string) string {
	return strings.Replace(nested(id, "/inline"), `"url":"/inline"`, `"data":`+crawltest.Document(entries...), 1)
}

func TestNestedCatalogsAreFollowedFourDeep(t *testing.T) {
	const want = "indexed shop.test:0 shop.test:1 shop.test:2 shop.test:3 shop.test:4 !crawl-limit"
	runCase(t, "by URL", func(f *fixture) {
		for depth := range 7 {
			f.Set(fmt.Sprint("shop.test/", depth), serve(nested(fmt.Sprint("shop.test:", depth), fmt.Sprint("/", depth+1))))
		}
		f.want(f.crawl(listed("shop.test/0")), want)
		f.wantRequests("shop.test/0", "shop.test/1", "shop.test/2", "shop.test/3", "shop.test/4")
	})
	runCase(t, "inline and by URL", func(f *fixture) {
		f.Set("shop.test/0", serve(inline("shop.test:0", nested("shop.test:1", "/2"))))
		f.Set("shop.test/2", serve(inline("shop.test:2", inline("shop.test:3", inline("shop.test:4", entry("shop.test:5"))))))
		f.want(f.crawl(listed("shop.test/0")), want)
	})
}

func TestCatalogsInALoopAreEachReadOnce(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set("shop.test/a", serve(nested("shop.test:self", "/a"), nested("shop.test:b", "/b")))
		f.Set("shop.test/b", serve(nested("shop.test:a", "/a"), nested("shop.test:again", "/b")))
		f.want(f.crawl(listed("shop.test/a")), "indexed shop.test:self shop.test:b shop.test:a shop.test:again")
		f.wantRequests("shop.test/a", "shop.test/b")
	})
}

func TestANestedCatalogThatFailsKeepsItsEntriesForFourteenDays(t *testing.T) {
	run(t, func(f *fixture) {
		const all = "indexed shop.test:more shop.test:deep"
		f.Set(shop, serve(nested("shop.test:more", "/more")))
		var last []record.Document
		step := func(answer http.HandlerFunc, want string) {
			f.Helper()
			f.Set("shop.test/more", answer)
			last = f.want(f.crawl(listed("shop.test"), last...), want).Documents
		}
		good, bad := serve(entry("shop.test:deep")), status(http.StatusBadGateway)
		step(good, all)
		step(bad, all+" !nested-unreadable")
		time.Sleep(10 * 24 * time.Hour)
		step(good, all)
		step(bad, all+" !nested-unreadable")
		time.Sleep(13 * 24 * time.Hour)
		step(bad, all+" !nested-unreadable")
		time.Sleep(24 * time.Hour)
		step(bad, "indexed shop.test:more !nested-unreadable")
		step(good, all)
		step(http.NotFound, "indexed shop.test:more !nested-unreadable")
	})
}

func TestASourceHasAHundredFetches(t *testing.T) {
	run(t, func(f *fixture) {
		var links []string
		for i := range 150 {
			links = append(links, nested(fmt.Sprint("shop.test:", i), fmt.Sprint("/", i)))
			f.Set(fmt.Sprint("shop.test/", i), serve())
		}
		f.Set(shop, serve(links...))
		result := f.crawl(submitted("shop.test"))
		if fetches := len(f.Requests()); fetches != 100 || result.State != record.Indexed || result.Findings[0].Code != codeLimit {
			f.Errorf("%d fetches give the state %s and %v", fetches, result.State, result.Findings)
		}
	})
}

func TestTheLimitsOfAManifestHoldForAllDocumentsTogether(t *testing.T) {
	runCase(t, "entries", func(f *fixture) {
		f.Set(shop, serve(nested("shop.test:a", "/a"), nested("shop.test:b", "/b")))
		f.Set("shop.test/a", serve(entry("shop.test:a1"), nested("shop.test:a2", "/deeper")))
		f.Set("shop.test/b", serve(entry("shop.test:b1")))
		f.Set("shop.test/", html(jsonLD(entry("shop.test:page"))))
		target := listed("shop.test")
		target.MaxEntries = 3
		f.want(f.crawl(target), "indexed shop.test:a shop.test:b shop.test:b1 !crawl-limit !crawl-limit")
		f.wantRequests(shop, "shop.test/", "shop.test/robots.txt", "shop.test/a", "shop.test/b")
	})
	runCase(t, "bytes", func(f *fixture) {
		padding := strings.Repeat(" ", manifest.MaxBytes/2)
		f.Set(shop, text(crawltest.Document(nested("shop.test:a", "/a"))+padding))
		f.Set("shop.test/a", text(crawltest.Document(entry("shop.test:a1"))+padding))
		f.want(f.crawl(listed("shop.test")), "indexed shop.test:a !crawl-limit")
	})
}
