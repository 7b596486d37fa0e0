package crawl

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// entryWith returns an entry that has more members: items of a format, up to a size, between start and end.
func entryWith(id, start, format, end string, size int) string {
	text := []byte(strings.TrimSuffix(entry(id), "}") + "," + start)
	for i := 0; len(text) < size; i++ {
		text = fmt.Appendf(text, format, i)
	}
	return string(text) + end + "}"
}

func TestAnEntryThatIsIndexedInPartGetsAWarning(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(entry("shop.test:plain"), entryWith("shop.test:costly", "", `"m%d":1,`, `"last":1`, 20_000)))
		rec := asRecord(f.want(f.crawl(submitted("shop.test")), "indexed shop.test:plain shop.test:costly"))
		limits := slices.DeleteFunc(rec.AllFindings(), func(finding manifest.Finding) bool { return finding.Code != codeLimit })
		if len(limits) != 1 || limits[0].Severity != manifest.Warning || limits[0].Entry != "urn:air:shop.test:costly" {
			f.Errorf("the findings are %v", limits)
		}
		if !strings.Contains(string(rec.Entries()[1].JSON), `"last":1`) {
			f.Error("the entry is not kept whole")
		}
	})
}

// BenchmarkCostlyManifest parses and checks one entry of two sizes. The speed must be about the same for both.
func BenchmarkCostlyManifest(b *testing.B) {
	base := &url.URL{Scheme: "https", Host: "shop.test"}
	for _, kind := range []struct{ name, start, format, end string }{
		{"members", "", "\"m%d\":1,\n", `"z":1`},
		{"repeated members", "", "\"mediaType\":\"%d\",\n", `"z":1`},
		{"metadata", `"metadata":{`, `"m%d":[],`, `"z":1}`},
		{"trust", `"trustManifest":{`, `"identity":"did:web:shop.test:%d",`, `"z":1}`},
		{"context", `"@context":{`, `"m%d":"urn:a",`, `"z":1}`},
		{"tags", `"tags":[`, `"%d",`, `""]`},
		{"words", `"description":"`, "w%d ", `"`},
		{"depth", `"x":` + strings.Repeat("[", 90), "%d,", "0" + strings.Repeat("]", 90)},
	} {
		for _, size := range []int{800_000, 8_000_000} {
			b.Run(fmt.Sprint(kind.name, "/", size), func(b *testing.B) {
				body := []byte(crawltest.Document(entryWith("shop.test:a", kind.start, kind.format, kind.end, size)))
				b.SetBytes(int64(len(body)))
				b.ReportAllocs()
				for b.Loop() {
					m, repairs := manifest.Parse("ard.json", body)
					if m == nil {
						b.Fatal(repairs)
					}
					cr := &crawl{Target: submitted("shop.test")}
					cr.addEntries(new(record.Document), map[string]*manifest.Manifest{}, m, repairs, base, 0, maxDepth)
				}
			})
		}
	}
}
