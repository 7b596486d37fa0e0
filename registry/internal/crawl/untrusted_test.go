package crawl

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
)

func TestSubmittedAndLinkedURLsMustBePublicHTTPS(t *testing.T) {
	for _, address := range []string{
		"https://app.internal/a", "https://127.0.0.1/a", "https://[::1]/a", "https://[::ffff:127.0.0.1]/a",
		"http://files.test/a", "https://ann:secret@files.test/a", "ftp://files.test/a",
	} {
		runCase(t, address, func(f *fixture) {
			f.Set(shop, redirect(address))
			f.want(f.crawl(submitted(shop)), "failing !address-not-allowed")
			f.want(f.crawl(listed(shop)), "failing !address-not-allowed")

			f.Set(shop, serve(nested("shop.test:more", "/more")))
			f.Set("shop.test/more", redirect(address))
			f.want(f.crawl(listed(shop)), "indexed shop.test:more !address-not-allowed")

			f.Set(shop, http.NotFound)
			f.Point("shop.test", address)
			f.want(f.crawl(submitted("shop.test")), "failing !address-not-allowed")

			for _, dialled := range f.Dialled() {
				if dialled != "203.0.113.1:443" {
					f.Errorf("%s has been dialled", dialled)
				}
			}
		})
	}
}

func TestAPrivateHostNeedsToBeListedOrAllowed(t *testing.T) {
	run(t, func(f *fixture) {
		const all = "indexed app.internal:more app.internal:deep"
		f.Set("app.internal"+manifest.Path, serve(nested("app.internal:more", "/more")))
		f.Set("app.internal/more", serve(entry("app.internal:deep")))
		f.want(f.crawl(listed("http://app.internal")), all)
		// The listed source has left a connection open, which a submitted source must not
		// reuse.
		f.want(f.crawl(submitted("http://app.internal")), "failing !address-not-allowed")

		f.Set("app.internal/other", serve(nested("app.internal:port", "http://app.internal:2019/config")))
		f.want(f.crawl(listed("http://app.internal/other")), "indexed app.internal:port !address-not-allowed")

		f.allow(netip.MustParsePrefix("127.0.0.2/32"))
		f.want(f.crawl(submitted("http://app.internal")), "failing !address-not-allowed")
		f.allow(netip.MustParsePrefix("127.0.0.0/8"))
		f.want(f.crawl(submitted("http://app.internal")), all)
	})
}

func TestAnotherPortOfAPublicHostCannotBeSubmitted(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set("shop.test:8443"+manifest.Path, serve(entry("shop.test:a")))
		f.want(f.crawl(submitted("shop.test:8443")), "failing !address-not-allowed")
		f.wantRequests()
	})
}

func TestRedirectsInALoopEnd(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, redirect(manifest.Path))
		f.want(f.crawl(submitted("shop.test")), "failing !crawl-failed")
	})
}

func TestABodyThatNeverEndsTimesOutAfterFifteenSeconds(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, crawltest.Endless)
		began := time.Now()
		result := f.want(f.crawl(submitted("shop.test")), "failing !crawl-failed")
		if took := time.Since(began); took != 15*time.Second || !strings.Contains(result.Findings[0].Message, "within 15s") {
			f.Errorf("after %s on the test's clock: %v", took, result.Findings)
		}
	})
}

func TestACompressionBombIsReadOnlyUpToTheLimit(t *testing.T) {
	var member bytes.Buffer
	zipper := gzip.NewWriter(&member)
	_, _ = zipper.Write(bytes.Repeat([]byte(" "), 1<<20))
	_ = zipper.Close()
	bomb := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", "text/html")
		for err := error(nil); err == nil; {
			_, err = w.Write(member.Bytes())
		}
	}
	for place, want := range map[string]string{shop: "failing !crawl-limit", "shop.test/": "indexed shop.test:a", "shop.test/robots.txt": "indexed shop.test:a"} {
		runCase(t, place, func(f *fixture) {
			f.Set(shop, serve(entry("shop.test:a")))
			f.Set(place, bomb)
			f.want(f.crawl(submitted("shop.test")), want)
		})
	}
}

func TestALongTextIsNotMultipliedInTheRecord(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	entries := crawltest.Entries("shop.test", 50)
	relative := strings.ReplaceAll(entries, "/doc", "doc")
	for name, places := range map[string]map[string]http.HandlerFunc{
		"a redirect":        {shop: redirect("/" + long + "/a"), "shop.test/" + long + "/a": serve(relative)},
		"a graph's context": {"shop.test/": html(jsonLD(`{"@context":{"a":"` + long + long + `"},"@graph":[` + entries + "]}"))},
		"a page's base":     {"shop.test/": html(`<base href="/` + long + `/">` + jsonLD("["+relative+"]"))},
		"an ETag":           {shop: text(crawltest.Document(entries), `Etag: "`+long+long+long+`"`)},
		"an identifier":     {shop: serve(inline("shop.test:"+long, strings.Repeat("{},", 50)+"{}"))},
	} {
		runCase(t, name, func(f *fixture) {
			for place, answer := range places {
				f.Set(place, answer)
			}
			if stored, err := json.Marshal(asRecord(f.crawl(submitted("shop.test")))); err != nil || len(stored) > 3*len(long) {
				f.Errorf("the record has %d bytes (%v)", len(stored), err)
			}
		})
	}
}

func TestFindingsOnASubmissionRepeatNothingButAManifest(t *testing.T) {
	const secret = "zq7secret"
	raw := func(response string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, response)
				_ = conn.Close()
			}
		}
	}
	for name, answer := range map[string]http.HandlerFunc{
		"text":            text(secret),
		"other JSON":      text(`{"` + secret + `":"` + secret + `"}`),
		"broken JSON":     text(`{"a": ` + secret + `}`),
		"odd entries":     text(`{"entries":"` + secret + `"}`),
		"a status line":   raw("HTTP/1.1 500 " + secret + "\r\n\r\n" + secret),
		"not HTTP":        raw(secret + "\r\n\r\n"),
		"a redirect":      redirect("https://" + secret + ".test/" + secret),
		"a bad redirect":  redirect("http://" + secret + ".internal/"),
		"links in a page": html(`<link rel="ard" href="http://`+secret+`.internal/">`, "Link: </"+secret+`>; rel="ard"`),
		"an Agentmap":     text("Agentmap: http://" + secret + ".internal/"),
	} {
		for _, path := range []string{manifest.Path, "/", "/robots.txt"} {
			runCase(t, name+" at "+path, func(f *fixture) {
				f.Set("shop.test"+path, answer)
				f.Set("shop.test/"+secret, text(`{"`+secret+`":1}`))
				findings := asRecord(f.crawl(submitted("shop.test"))).AllFindings()
				if told := fmt.Sprintf("%#v", findings); len(findings) == 0 || strings.Contains(told, secret) {
					f.Errorf("the findings are %s", told)
				}
			})
		}
	}
}
