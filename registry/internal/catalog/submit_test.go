package catalog

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/quota"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

func (f *fixture) wantRefusal(host, reason string) {
	f.Helper()
	if outcome := f.submit(host); outcome.Entries != 0 || !strings.Contains(fmt.Sprint(outcome.Findings.Err()), reason) {
		f.Errorf("submitting %s gives %+v, want %q", host, outcome, reason)
	}
}

func TestASubmittedURLIsAnOriginOrAWellKnownPath(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		for _, path := range []string{"/uploads/ard.json", "/ann" + manifest.Path, "/.well-known%2Fard.json", "/" + manifest.Path} {
			if _, err := f.run.Add(f.Context(), someone, "http://shop.test"+path); !errors.As(err, new(InvalidError)) {
				f.Errorf("%s gives %v", path, err)
			}
		}
		f.wantNoRequests()

		f.publish("shop.test")
		f.Set("shop.test"+manifest.LegacyPath, serve(entry("shop.test:a")))
		for _, path := range []string{"", "/", manifest.Path, manifest.LegacyPath} {
			if outcome := f.submit("shop.test" + path); outcome.Entries != 1 || len(f.stored(record.Submitted)) != 1 {
				f.Errorf("%q gives %+v, and the records %v", path, outcome, f.stored(record.Submitted))
			}
		}
	})
}

func TestASubmittedPageStandsForItsSiteAndIsNotRead(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		f.publish("shop.test")
		f.Set("shop.test/upload", serve(entry("shop.test:planted")))
		for _, path := range []string{"/upload", "/go?to=http://other.test", "/?to=a", manifest.Path + "?file=a", manifest.Path + "/../../upload"} {
			if outcome := f.submit("shop.test" + path); outcome.Entries != 1 || f.stored(record.Submitted)[0] != record.NewKey(record.Submitted, "shop.test") {
				f.Errorf("%q gives %+v", path, outcome)
			}
			f.want("shop.test:a")
		}
	})
}

func TestASubmitterCannotSwitchASubmittedOriginToItsOldManifest(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		f.publish("shop.test")
		f.Set("shop.test"+manifest.LegacyPath, serve(entry("shop.test:old")))
		f.submit("shop.test")
		f.submit("shop.test" + manifest.LegacyPath)
		f.want("shop.test:a")
	})
}

func TestARefusedSubmissionChangesNothing(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		f.publish("shop.test")
		f.submit("shop.test")
		f.Set(shop, status(http.StatusInternalServerError))
		f.Set("thief.test"+manifest.Path, serve(entry("shop.test:a")))
		f.Set("empty.test"+manifest.Path, serve())
		f.wantRefusal("shop.test", "status 500")
		f.wantRefusal("thief.test", "but the publisher is thief.test")
		f.wantRefusal("empty.test", "no entry")
		f.wantRefusal("nothing.test", "no manifest")
		f.wantRefusal("app.internal", "may not fetch")
		if f.indexed("url") != "http://shop.test/doc" || len(f.stored(record.Submitted)) != 1 || len(f.run.allSources()) != 1 {
			f.Errorf("the index has %s, and the storage %v", f.indexed("url"), f.stored(record.Submitted))
		}
	})
}

func TestAClientHasSixtySubmissionsAnHour(t *testing.T) {
	for first, c := range map[string]struct{ same, other string }{
		"192.0.2.1":   {"::ffff:192.0.2.1", "192.0.2.2"},
		"2001:db8::1": {"2001:db8::2", "2001:db8:0:1::1"},
	} {
		runCase(t, first, func(f *fixture) {
			f.start()
			f.run.scheduler.Close() // so that an hour is quick
			add := func(client string) error {
				_, err := f.run.Add(f.Context(), netip.MustParseAddr(client), "http://nothing.test")
				return err
			}
			for range 60 {
				f.must(add(first))
			}
			time.Sleep(59 * time.Minute)
			if limit, _ := errors.AsType[quota.LimitError](add(c.same)); limit.RetryAfter != time.Minute {
				f.Errorf("the next gives %+v", limit)
			}
			f.must(add(c.other))
			time.Sleep(time.Minute)
			f.must(add(first))
		})
	}
}

func TestOneClientCannotTakeAllPlacesForSubmissionsUnderWay(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		var slow sync.WaitGroup
		defer slow.Wait()
		for i := range quota.PerClientAtOnce {
			host := fmt.Sprintf("slow%d.test", i)
			f.Set(host+manifest.Path, crawltest.Endless)
			slow.Go(func() { f.wantRefusal(host, "within 15s") })
		}
		settle(time.Second)
		f.publish("shop.test")
		if _, err := f.run.Add(f.Context(), someone, "http://shop.test"); !errors.As(err, new(quota.LimitError)) {
			f.Errorf("one more gives %v", err)
		}
		_, err := f.run.Add(f.Context(), someone.Next(), "http://shop.test")
		f.must(err)
		f.want("shop.test:a")
	})
}

func TestASubmissionHasAThousandEntries(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		f.Set(shop, serve(crawltest.Entries("shop.test", 1001)))
		f.wantRefusal("shop.test", "limit of 1000 entries")
		f.Set(shop, serve(crawltest.Entries("shop.test", 1000)))
		if outcome := f.submit("shop.test"); outcome.Entries != 1000 {
			f.Errorf("%d entries are listed", outcome.Entries)
		}
	})
}

func TestARegisteredDomainHasAHundredSubmittedHosts(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		client := someone
		for i := range 100 {
			host := fmt.Sprintf("n%d.shop.test", i)
			f.publish(host)
			client = client.Next()
			_, err := f.run.Add(f.Context(), client, "http://"+host)
			f.must(err)
		}
		f.restartAfter(0)
		f.publish("deep.last.shop.test", "other.test")
		f.wantRefusal("deep.last.shop.test", "limit of 100 submitted hosts")
		_, err := f.run.Forget(f.Context(), "n0.shop.test", 0)
		f.must(err)
		for _, host := range []string{"deep.last.shop.test", "n1.shop.test", "other.test"} {
			if outcome := f.submit(host); outcome.Entries != 1 {
				f.Errorf("%s gives %+v", host, outcome)
			}
		}
	})
}

func TestARegistryHasAHundredThousandSubmissions(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		f.run.update(new(source), func() { f.run.used[""] = quota.Usage{Hosts: 99_999} })
		f.publish("last.test", "late.test")
		f.submit("last.test")
		f.wantRefusal("late.test", "limit of 100000 submissions")
		f.want("last.test:a")
	})
}

func TestServersThatShareAStorageFollowEachOther(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		other := f.another()
		defer other.stop()
		f.publish("shop.test")
		f.submit("shop.test")
		// The other server has not seen it yet, and fails to read it.
		f.Set(shop, status(http.StatusBadGateway))
		other.wantRefusal("shop.test", "status 502")
		settle(2 * time.Second)
		other.want("shop.test:a")

		f.Set(shop, serve(entry("shop.test:b")))
		other.submit("shop.test")
		settle(2 * time.Second)
		f.want("shop.test:b")

		_, err := f.run.Forget(f.Context(), "shop.test", 0)
		f.must(err)
		settle(2 * time.Second)
		other.want("")
	})
}

func TestSubmittingASiteThatHasNoEntriesAnyMoreRemovesThem(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{"404": status(404), "empty": serve(), "a page": webPage, "no body": status(200)} {
		runCase(t, name, func(f *fixture) {
			f.start()
			f.publish("shop.test")
			f.submit("shop.test" + manifest.Path)
			if outcome := f.submit("shop.test" + manifest.LegacyPath); outcome.Entries != 1 {
				f.Errorf("a path that never had the entries gives %+v", outcome)
			}
			f.Set(shop, answer)
			if first, second := f.submit("shop.test"), f.submit("shop.test"); first.Removed != 1 || first.Entries+second.Removed != 0 {
				f.Errorf("the outcomes are %+v and %+v", first, second)
			}
			f.want("")
			if f.restartAfter(record.KeepFailing); len(f.stored(record.Submitted))+len(f.run.allSources()) > 0 {
				f.Error("the site keeps its place")
			}
		})
	}
}

// heavy returns a manifest with entries of about 1 MB each.
func heavy(host string, entries int) http.HandlerFunc {
	var all []string
	for i := range entries {
		all = append(all, strings.Replace(entry(fmt.Sprint(host, ":n", i)), "{", `{"padding":"`+strings.Repeat("x", 1_000_000)+`",`, 1))
	}
	return serve(all...)
}

func TestSubmissionsPastAByteLimitAreRefusedAndNothingStoredIsDropped(t *testing.T) {
	skipIfShort(t)
	runOn(t, storagetest.Consul, "", func(f *fixture) {
		f.MaxMemory = 22 << 20
		f.start()
		for _, host := range []string{"a.shop.test", "b.shop.test", "c.shop.test", "other.test"} {
			f.Set(host+manifest.Path, heavy(host, 6))
		}
		f.publish("small.test")
		f.submit("a.shop.test")
		f.submit("b.shop.test")
		f.wantRefusal("c.shop.test", "limit of 16 MiB for one domain")
		f.submit("other.test")
		f.submit("small.test")
		f.Set("small.test"+manifest.Path, heavy("small.test", 6))
		f.wantRefusal("small.test", "max_memory of 22 MiB")

		// A recrawl cannot pass a limit either, and a lower limit drops nothing.
		f.MaxMemory = 1
		f.restartAfter(day)
		if f.run.Index.Len() != 19 || len(f.run.allSources()) != 4 || f.submit("other.test").Entries != 6 {
			f.Errorf("the index has %s", f.indexed("identifier"))
		}
		f.wantIndexToMatchRecords()
	})
}

func TestASubmissionThatFindsNoRoomIsToldToTryAgain(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		var slow sync.WaitGroup
		defer slow.Wait()
		f.Set(shop, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second) // The others take the room meanwhile, and keep it for longer.
			heavy("shop.test", 2)(w, r)
		})
		for i := range 4 {
			host := fmt.Sprintf("slow%d.test", i)
			f.Set(host+manifest.Path, func(w http.ResponseWriter, r *http.Request) {
				_, _ = w.Write(make([]byte, 2<<20))
				<-r.Context().Done()
			})
			slow.Go(func() {
				time.Sleep(moment)
				f.wantRefusal(host, "within 15s")
			})
		}
		if _, err := f.run.Add(f.Context(), someone, "http://shop.test"); !errors.As(err, new(quota.LimitError)) {
			f.Errorf("it gives %v", err)
		}
	})
}
