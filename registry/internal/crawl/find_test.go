package crawl

import (
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
)

func TestEverySourceOfASiteIsReadAndTheOldPathAndDNSOnlyWithoutOne(t *testing.T) {
	ways := []string{"well-known", "header", "header2", "head", "head2", "agentmap", "agentmap2", "old-path", "dns"}
	for i, first := range ways {
		for kind, target := range map[string]Target{"listed": listed("shop.test"), "submitted": submitted("shop.test")} {
			runCase(t, first+" "+kind, func(f *fixture) {
				f.Set("shop.test/", html(`<link rel="ard" href="head"><link rel="ard" href="head2">`, `Link: </header>; rel="ard", </header2>; rel=ard`))
				f.Set("shop.test/robots.txt", text("Agentmap: /agentmap\nAgentmap: /agentmap2\nAgentmap: /head2"))
				f.Point("shop.test", "https://shop.test/dns")
				want := "indexed"
				for _, way := range ways[i:] {
					path := map[string]string{"well-known": manifest.Path, "old-path": manifest.LegacyPath}[way]
					if path == "" {
						path = "/" + way
					}
					f.Set("shop.test"+path, serve(entry("shop.test:"+way)))
					if way == first || way != "old-path" && way != "dns" {
						want += " shop.test:" + way
					}
				}
				if last := f.want(f.crawl(target), want).Documents; !f.want(f.crawl(target, last...), want).Unchanged {
					f.Error("the second crawl finds a change")
				}
			})
		}
	}
}

func TestALinkToTheSameManifestCostsNoRequest(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(entry("shop.test:a")))
		f.Set("shop.test/", html(`<link rel="ard" href="`+manifest.Path+`">`))
		f.Set("shop.test/robots.txt", text("Agentmap: https://www."+shop))
		f.want(f.crawl(listed("shop.test")), "indexed shop.test:a")
		f.wantRequests(shop, "shop.test/", "shop.test/robots.txt")
	})
}

func TestAFurtherManifestOutlastsATemporaryError(t *testing.T) {
	for _, place := range []string{"shop.test/robots.txt", "shop.test/more"} {
		runCase(t, place, func(f *fixture) {
			f.Set(shop, serve(entry("shop.test:a")))
			f.Set("shop.test/robots.txt", text("Agentmap: /more"))
			f.Set("shop.test/more", serve(entry("shop.test:b")))
			last, finding := f.crawl(listed("shop.test")).Documents, map[string]string{"shop.test/more": " !nested-unreadable"}[place]
			f.Set(place, status(http.StatusBadGateway))
			f.want(f.crawl(listed("shop.test"), last...), "indexed shop.test:a shop.test:b"+finding)
			f.Set(place, http.NotFound)
			if f.want(f.crawl(listed("shop.test"), last...), "indexed shop.test:a"+finding).Unchanged {
				f.Error("the loss of an entry is no change")
			}
		})
	}
}

func TestTextAheadOfAManifestIsASyntaxError(t *testing.T) {
	for _, target := range []Target{listed("shop.test"), submitted("shop.test"), listed(shop)} {
		for _, ahead := range []string{"\n// what we offer\n", "\n/* <b> */ ", "\n# agents\n", "\n```json\n"} {
			run(t, func(f *fixture) {
				f.Set(shop, text(ahead+crawltest.Document(entry("shop.test:a"))))
				if found := f.want(f.crawl(target), "failing !not-json").Findings; found[0].Line != 2 {
					f.Errorf("%q gives %v", ahead, found)
				}
			})
		}
	}
}

func TestAnEntryThatStricterRulesLeftOutIsReadAgain(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(entry("shop.test:team:repo:deploy")))
		last := f.crawl(listed(shop)).Documents
		last[0].Entries, last[0].Findings = nil, manifest.Findings{{Code: codeInvalidID, Severity: manifest.Error}}
		f.want(f.crawl(listed(shop), last...), "indexed shop.test:team:repo:deploy")
	})
}

func TestEntriesInTheHomePageCountAfterThoseOfTheManifest(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set("shop.test/", html(jsonLD(entry("shop.test:one"))+jsonLD(`{"@graph":[`+entry("shop.test:two")+`,{"@type":"Organization"}]}`)+jsonLD(`{"urn:air:`)))
		f.want(f.crawl(listed("shop.test")), "indexed shop.test:one shop.test:two")
		f.Set(shop, serve(entry("shop.test:two")))
		f.want(f.crawl(listed("shop.test")), "indexed shop.test:two shop.test:one")
	})
}

func TestALinkInThePageBodyIsNotFollowed(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set("shop.test/", text(`<html><head></head><body><p>A comment<link rel="ard" href="/upload"></body>`, "Content-Type: text/html"))
		f.Set("shop.test/upload", serve(entry("shop.test:upload")))
		f.want(f.crawl(submitted("shop.test")), "absent !manifest-missing")
	})
}

func TestAFallbackPageAtTheWellKnownPathIsSkipped(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, html(""))
		f.want(f.crawl(listed("shop.test")), "absent !manifest-missing")
		f.Set("shop.test"+manifest.LegacyPath, serve(entry("shop.test:old")))
		f.want(f.crawl(listed("shop.test")), "indexed shop.test:old")
	})
}

func TestAURLWithAPathIsTheManifestItself(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(entry("shop.test:other")))
		f.want(f.crawl(listed("https://shop.test/agents.json")), "absent !manifest-missing")
		f.wantRequests("shop.test/agents.json")
	})
}

func TestAFailingManifestIsNotReplacedByAnother(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(entry("shop.test:new")))
		f.Set("shop.test"+manifest.LegacyPath, serve(entry("shop.test:old")))
		last := f.crawl(listed("shop.test")).Documents
		f.Set(shop, status(http.StatusBadGateway))
		f.want(f.crawl(listed("shop.test"), last...), "failing !crawl-failed")
	})
}

func TestARemovedManifestIsAbsentEvenIfOtherPathsFail(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(entry("shop.test:a")))
		f.Set("shop.test/", html(""))
		last := f.crawl(listed("shop.test")).Documents
		f.Set(shop, status(http.StatusGone))
		f.Set("shop.test/", status(http.StatusBadGateway))
		f.Set("shop.test"+manifest.LegacyPath, status(http.StatusBadGateway))
		f.want(f.crawl(listed("shop.test"), last...), "absent !manifest-missing")
	})
}

func TestAFailingPageOrRobotsTxtDoesNotRemoveTheManifest(t *testing.T) {
	for _, c := range []struct {
		place   string
		pointer http.HandlerFunc
	}{
		{"shop.test/", html(`<link rel="ard" href="/agents.json">`)},
		{"shop.test/robots.txt", text("Agentmap: /agents.json")},
	} {
		runCase(t, c.place, func(f *fixture) {
			f.Set(c.place, c.pointer)
			f.Set("shop.test/agents.json", serve(entry("shop.test:a")))
			last := f.want(f.crawl(listed("shop.test")), "indexed shop.test:a").Documents
			f.Set(c.place, status(http.StatusBadGateway))
			f.want(f.crawl(listed("shop.test"), last...), "indexed shop.test:a")
			f.Set(c.place, http.NotFound)
			f.want(f.crawl(listed("shop.test"), last...), "absent !manifest-missing")
		})
	}
}

func TestDNSIsNotAskedAboutANameUnderLocalhost(t *testing.T) {
	run(t, func(f *fixture) {
		f.Point("shop.localhost", "https://shop.localhost/dns")
		f.Set("shop.localhost/dns", serve(entry("shop.localhost:a")))
		f.want(f.crawl(listed("shop.localhost")), "absent !manifest-missing")
	})
}

func TestANameServerGivesTheURLsOfAllThreeRecords(t *testing.T) {
	var zone []dns.RR
	for _, line := range []string{
		`_catalog._agents.shop.test. TXT "v=1; url=https://shop.test/" "agents.json"`,
		`_index._agents.shop.test. SVCB 1 index.shop.test. alpn="h2"`,
		`_entries._agents.shop.test. SVCB 1 entries.shop.test. port=8443`,
		`_entries._agents.shop.test. SVCB 2 .`,
	} {
		rr, err := dns.NewRR(line)
		if err != nil {
			t.Fatal(err)
		}
		zone = append(zone, rr)
	}
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
			reply := new(dns.Msg).SetReply(question)
			reply.Answer = slices.DeleteFunc(slices.Clone(zone), func(rr dns.RR) bool { return rr.Header().Name != question.Question[0].Name })
			if dns.IsSubDomain("broken.test.", question.Question[0].Name) {
				reply.Rcode = dns.RcodeServerFailure
			}
			_ = w.WriteMsg(reply)
		}))
	}()
	want := []string{"https://shop.test/agents.json", "https://index.shop.test" + manifest.Path, "https://entries.shop.test:8443" + manifest.Path}
	server := NameServer(conn.LocalAddr().String())
	if got, err := server.Manifests(t.Context(), "shop.test"); err != nil || !slices.Equal(got, want) {
		t.Error(err, cmp.Diff(want, got))
	}
	if _, err := server.Manifests(t.Context(), "broken.test"); err == nil {
		t.Error("SERVFAIL counts as no record")
	}
}

func TestADNSErrorKeepsOnlyAManifestFoundThroughDNS(t *testing.T) {
	run(t, func(f *fixture) {
		f.Point("shop.test", "https://shop.test/dns")
		f.Set("shop.test/dns", serve(entry("shop.test:a")))
		last := f.crawl(listed("shop.test")).Documents
		f.Point("shop.test")
		f.want(f.crawl(listed("shop.test"), last...), "absent !manifest-missing")
		f.DNSError = net.ErrClosed
		f.want(f.crawl(listed("shop.test"), last...), "failing !crawl-failed")
		f.want(f.crawl(listed("shop.test")), "absent !manifest-missing")
	})
}

func TestATargetIsADomainOrAURL(t *testing.T) {
	for written, want := range map[string]string{
		" Shop.Test. ":                 "https://shop.test",
		"bücher.test":                  "https://xn--bcher-kva.test",
		"HTTPS://shop.test:443/#top":   "https://shop.test",
		"http://shop.test:80/a.json?b": "http://shop.test/a.json?b",
		"http://[::1]:8080/":           "http://[::1]:8080",
		"":                             "",
		"ftp://shop.test":              "",
		"https://ann:secret@shop.test": "",
		"shop.test:99999":              "",
		"two words":                    "",
		"*.shop.test":                  "",
	} {
		got := ""
		if u, err := ParseTarget(written); err == nil {
			got = u.String()
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", written, got, want)
		}
	}
}
