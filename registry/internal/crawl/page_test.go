package crawl

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const toolsPage = "shop.test/tools/"

func TestAListedURLMayHaveJSONLD(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(entry("shop.test:site")))
		f.Set("shop.test/tools/more", serve(entry("shop.test:linked")))
		f.Set(toolsPage, html(`<link rel="ard" href="more"><script type='Application/LD+JSON; profile="urn:x"'>`+entry("shop.test:page")+"</script>"))
		last := f.want(f.crawl(listed(toolsPage)), "indexed shop.test:page shop.test:linked").Documents
		f.want(f.crawl(listed(toolsPage), last...), "indexed shop.test:page shop.test:linked")

		f.Set(toolsPage, text(`{"@graph":[`+entry("shop.test:bare")+"]}", "Content-Type: application/ld+json; charset=utf-8"))
		f.want(f.crawl(listed(toolsPage)), "indexed shop.test:bare")
	})
}

func TestAListedPageWithoutEntriesFallsBackToItsSite(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(toolsPage, html(jsonLD(entry("shop.test:page"))))
		last := f.crawl(listed(toolsPage)).Documents
		f.Set(toolsPage, html(""))
		f.want(f.crawl(listed(toolsPage), last...), "absent !manifest-missing")
		f.Set(shop, serve(entry("shop.test:site")))
		last = f.want(f.crawl(listed(toolsPage), last...), "indexed shop.test:site").Documents
		if !f.want(f.crawl(listed(toolsPage), last...), "indexed shop.test:site").Unchanged {
			f.Error("the second crawl finds a change")
		}
	})
}

func TestAFallbackPageDoesNotReplaceAListedManifest(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(entry("shop.test:site")))
		f.Set("shop.test/catalog", serve(entry("shop.test:own")))
		last := f.crawl(listed("shop.test/catalog")).Documents
		f.Set("shop.test/catalog", html(""))
		f.want(f.crawl(listed("shop.test/catalog"), last...), "failing !served-as-html")
		f.Set("shop.test/mistyped.json", html(""))
		f.want(f.crawl(listed("shop.test/mistyped.json")), "failing !served-as-html")
	})
}

func TestAnEntryInAGraphKeepsTheGraphsContext(t *testing.T) {
	const outer, own = `{"a":"https://shop.test/a#"}`, `{"b":"https://shop.test/b#"}`
	run(t, func(f *fixture) {
		second := strings.Replace(entry("shop.test:two"), "{", `{"@context":`+own+",", 1)
		f.Set("shop.test/", html(jsonLD(`[{"@context":`+outer+`,"@graph":[`+entry("shop.test:one")+","+second+"]}]")))
		entries := asRecord(f.want(f.crawl(listed("shop.test")), "indexed shop.test:one shop.test:two")).Entries()
		for i, want := range []string{"[" + outer + "]", "[" + outer + "," + own + "]"} {
			if got := gjson.ParseBytes(entries[i].JSON).Map()["@context"].Raw; got != want {
				f.Errorf("got %s, want %s", got, want)
			}
		}
	})
}
