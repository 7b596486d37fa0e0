package catalog

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const shop = "shop.test" + manifest.Path

func TestAFailingSourceKeepsItsEntriesForFourteenDays(t *testing.T) {
	for _, kind := range []record.Kind{record.Listed, record.Submitted} {
		// The days count from the first failure, however long ago the last crawl was.
		for _, pause := range []time.Duration{day, 30 * day} {
			runCase(t, fmt.Sprint(kind, " after ", pause), func(f *fixture) {
				if f.publish("shop.test"); kind == record.Listed {
					f.list("shop.test")
				}
				if f.start(); kind == record.Submitted {
					f.submit("shop.test")
				}
				f.Set(shop, status(http.StatusBadGateway))
				f.restartAfter(pause)
				f.want("shop.test:a")
				f.restartAfter(14*day - time.Hour)
				f.want("shop.test:a")
				f.restartAfter(time.Hour)
				f.want("")
				if forgotten := len(f.stored(kind)) == 0; forgotten != (kind == record.Submitted) {
					f.Errorf("forgotten is %t", forgotten)
				}
			})
		}
	}
}

func TestSomeStatusesDropTheEntriesAtOnce(t *testing.T) {
	for _, c := range []struct {
		status          int
		hasHeader, kept bool
	}{
		{404, false, false}, {410, false, false}, {404, true, false},
		{401, false, false}, {403, false, false}, {401, true, true}, {403, true, true},
		{400, false, true}, {429, false, true}, {500, false, true},
	} {
		runCase(t, fmt.Sprintf("%+v", c), func(f *fixture) {
			f.publish("shop.test")
			if target := f.list("shop.test"); c.hasHeader {
				target.Header = http.Header{"X-Key": {"secret"}}
			}
			f.start()
			f.Set(shop, status(c.status))
			f.restartAfter(day)
			f.want(map[bool]string{true: "shop.test:a"}[c.kept])
			f.publish("shop.test")
			f.restartAfter(day)
			f.want("shop.test:a")
		})
	}
}

func TestASourceIsCrawledAgainOnlyWhenItIsDue(t *testing.T) {
	run(t, func(f *fixture) {
		f.Recrawl = time.Minute
		f.publish("shop.test")
		f.list("shop.test")
		f.start()
		f.Requests()
		f.Set(shop, serve(entry("shop.test:b")))
		f.reload()
		f.restartAfter(time.Second)
		settle(50 * time.Second)
		f.want("shop.test:a")
		f.wantNoRequests()
		settle(10 * time.Second)
		f.want("shop.test:b")
	})
}

func TestRetryAfterHoldsOverARestartForADayAtMost(t *testing.T) {
	for seconds, pause := range map[string]time.Duration{"7200": 2 * time.Hour, "99999999999": day} {
		runCase(t, seconds, func(f *fixture) {
			f.Set(shop, status(http.StatusServiceUnavailable, "Retry-After: "+seconds))
			f.list("shop.test")
			f.start()
			f.Requests()
			f.publish("shop.test")
			f.restartAfter(pause - 10*time.Second)
			settle(5 * time.Second)
			f.wantNoRequests()
			settle(10 * time.Second)
			f.want("shop.test:a")
		})
	}
}

func TestAPublishersOwnCopyBeatsAnyOther(t *testing.T) {
	run(t, func(f *fixture) {
		for _, host := range []string{"shop.test", "www.shop.test", "mirror.test"} {
			f.Set(host+manifest.Path, serve(entry("shop.test:a")))
		}
		wantCopyOf := func(host string) {
			f.Helper()
			if got := f.indexed("url"); got != "http://"+host+"/doc" {
				f.Errorf("the index has %q, want the copy of %s", got, host)
			}
		}
		f.list("mirror.test", "*")
		f.start()
		wantCopyOf("mirror.test")
		f.submit("www.shop.test")
		wantCopyOf("www.shop.test")
		f.submit("shop.test")
		wantCopyOf("shop.test")
		f.restartAfter(day)
		wantCopyOf("shop.test")
		_, err := f.run.Forget(f.Context(), "shop.test", 0)
		f.must(err)
		wantCopyOf("www.shop.test")
	})
}

func TestBlockLeavesOutADomainFromEverySource(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test", "api.shop.test", "workshop.test")
		f.Set("mirror.test"+manifest.Path, serve(entry("shop.test:copy"), entry("mirror.test:a")))
		f.list("mirror.test", "*")
		f.list("shop.test")
		f.list("workshop.test")
		f.start()
		f.submit("api.shop.test")

		f.Block = []string{"shop.test"}
		f.reload()
		f.want("mirror.test:a workshop.test:a")
		f.Requests()
		if outcome := f.submit("api.shop.test"); outcome.Entries != 0 || outcome.Findings[0].Code != codeRefused {
			f.Errorf("a blocked host is submitted with %+v", outcome)
		}
		f.restartAfter(day)
		f.want("mirror.test:a workshop.test:a")
		if asked := f.Requests(); slices.Contains(asked, shop) || slices.Contains(asked, "api."+shop) {
			f.Errorf("a blocked host is crawled: %v", asked)
		}

		f.Block = nil
		f.reload()
		f.want("api.shop.test:a mirror.test:a shop.test:a shop.test:copy workshop.test:a")
	})
}

func TestSourcesThatNeverEndTheirBodiesHoldUpNoOther(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		for i := range 40 {
			host := fmt.Sprintf("slow%d.test", i)
			f.publish(host)
			f.submit(host)
			f.Set(host+manifest.Path, crawltest.Endless)
		}
		f.Set("listed.test"+manifest.Path, crawltest.Endless)
		f.list("listed.test")
		f.list("shop.test")
		f.publish("shop.test", "new.test")
		f.restartAfter(day)
		if f.submit("new.test"); f.run.Index.Len() != 42 {
			f.Errorf("the index has %s", f.indexed("identifier"))
		}

		began := time.Now()
		if _, err := f.run.Forget(f.Context(), "slow0.test", 0); err != nil || time.Since(began) > time.Second {
			f.Errorf("forgetting one takes %s on the test's clock (%v)", time.Since(began), err)
		}
	})
}

func TestAFailedReloadLeavesTheConfigurationBeforeInForce(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test", "new.test")
		f.list("shop.test")
		f.start()
		f.Crawls = nil
		f.list("new.test")
		failed := f.run.Start(f.Config)
		settle(time.Second)
		failed.Stop()
		settle(time.Second)
		f.want("shop.test:a")
	})
}

func TestARecordOfANewerReleaseIsLeftUntouched(t *testing.T) {
	const newer = `{"version":2,"documents":"elsewhere"}`
	run(t, func(f *fixture) {
		f.publish("shop.test", "guest.test")
		f.list("shop.test")
		f.start()
		f.submit("guest.test")
		f.stop()
		var paths []string
		for _, key := range append(f.stored(record.Listed), f.stored(record.Submitted)...) {
			paths = append(paths, "ard/registry/default/"+key.String()+".json")
			f.must(f.Store.Storage.Store(f.Context(), paths[len(paths)-1], []byte(newer)))
		}

		f.restartAfter(40 * day)
		if _, err := f.run.Add(f.Context(), someone, "http://guest.test"); err == nil {
			f.Error("a submission that cannot be stored is accepted")
		}
		f.Requests()
		settle(time.Minute)
		f.want("shop.test:a")
		f.wantNoRequests()
		for _, path := range paths {
			if stored, err := f.Store.Storage.Load(f.Context(), path); string(stored) != newer {
				f.Errorf("%s has become %s (%v)", path, stored, err)
			}
		}
	})
}

func TestADamagedRecordIsCrawledAndStoredAnew(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		key := listedKey(*f.list("shop.test"))
		f.must(f.Store.Storage.Store(f.Context(), "ard/registry/default/"+key.String()+".json", []byte(`{"version":1,"ur`)))
		f.start()
		f.want("shop.test:a")
		_, err := f.Store.Load(f.Context(), key)
		f.must(err)
	})
}

// Another key for the same source would lose its record in an upgrade.
func TestASourceKeepsTheKeyThatReleasesHaveGivenIt(t *testing.T) {
	run(t, func(f *fixture) {
		target := f.list("shop.test", "b.test", "a.test")
		target.Header = http.Header{"X-Key": {"secret"}}
		f.publish("shop.test")
		f.start()
		f.submit("shop.test")
		for kind, identity := range map[record.Kind]string{
			record.Listed:    `http://shop.test ["a.test" "b.test"] X-Key ["secret"]`,
			record.Submitted: "shop.test",
		} {
			if !slices.Equal(f.stored(kind), []record.Key{record.NewKey(kind, identity)}) {
				f.Errorf("the %s key is not that of %s", kind, identity)
			}
		}
	})
}

func TestUnusedRecordsAreDeletedHoweverSoonCaddyRestarts(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("kept.example", "gone.example")
		f.list("kept.example")
		f.list("gone.example")
		f.start()
		f.Crawls = f.Crawls[:1]
		f.restartAfter(2*record.KeepFailing + day)
		if keys := f.stored(record.Listed); len(keys) != 1 || keys[0] != listedKey(f.Crawls[0]) {
			f.Errorf("the stored records are %v, want only that of kept.example", keys)
		}
	})
}

func TestAPageInPlaceOfAManifestKeepsItsEntriesForADay(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test", "path.test", "keyed.test", "guest.test")
		f.Set("nest.test"+manifest.Path, serve(`{"identifier":"urn:air:nest.test:more","displayName":"More","type":"`+manifest.TypeCatalog+`","url":"/more.json"}`))
		f.Set("nest.test/more.json", serve(entry("nest.test:a")))
		f.list("shop.test")
		f.list("nest.test")
		f.list("path.test" + manifest.Path)
		f.list("keyed.test").Header = http.Header{"X-Key": {"secret"}}
		f.start()
		f.submit("guest.test")
		f.Set("nest.test/more.json", webPage)
		f.Set("login.test/", webPage)
		for _, host := range []string{"shop.test", "path.test", "keyed.test"} {
			f.Set(host+manifest.Path, webPage)
		}
		f.Set("guest.test"+manifest.Path, http.RedirectHandler("http://login.test/", http.StatusFound).ServeHTTP)
		for _, pause := range []time.Duration{day, day / 2} {
			f.restartAfter(pause)
			f.want("guest.test:a keyed.test:a nest.test:a nest.test:more path.test:a shop.test:a")
		}
		f.restartAfter(day)
		f.want("keyed.test:a nest.test:more")
		f.publish("shop.test", "path.test", "guest.test")
		f.restartAfter(day)
		f.want("guest.test:a keyed.test:a nest.test:more path.test:a shop.test:a")
	})
}

func TestALoginThatCannotBeReachedCountsAsAPage(t *testing.T) {
	for name, login := range map[string]string{"a loop": "/login", "not allowed": "http://guest@login.test/"} {
		runCase(t, name, func(f *fixture) {
			f.publish("shop.test", "guest.test", "again.test")
			f.list("shop.test")
			f.start()
			f.submit("guest.test")
			f.submit("again.test")
			for _, host := range []string{"shop.test", "guest.test", "again.test"} {
				for _, path := range []string{manifest.Path, "/robots.txt", "/login"} {
					f.Set(host+path, http.RedirectHandler(login, http.StatusFound).ServeHTTP)
				}
			}
			f.submit("again.test")
			f.want("guest.test:a shop.test:a")
			f.restartAfter(day)
			f.want("guest.test:a shop.test:a")
			f.restartAfter(2 * day)
			f.want("")
		})
	}
}

func webPage(w http.ResponseWriter, _ *http.Request) {
	_, _ = w.Write([]byte("<!doctype html><title>Welcome</title>"))
}

func TestASourceWithoutEntriesIsAskedAgainSoonAndThenEverLessOften(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{"404": status(404), "401": status(401), "403": status(403), "empty": serve()} {
		runCase(t, name, func(f *fixture) {
			f.publish("shop.test", "guest.test")
			f.list("shop.test")
			f.start()
			f.submit("guest.test")
			f.Set(shop, answer)
			f.Set("guest.test"+manifest.Path, answer)
			f.restartAfter(day)
			f.want("")
			f.publish("guest.test")
			var asked []int
			for range 3 {
				f.Requests()
				settle(5 * time.Minute)
				asked = append(asked, len(slices.DeleteFunc(f.Requests(), func(address string) bool { return address != shop })))
				f.want("guest.test:a")
			}
			if !slices.Equal(asked, []int{3, 0, 1}) {
				f.Errorf("in three times five minutes, it is asked %v times", asked)
			}
		})
	}
}

func TestEntriesOutlastANewKeyButNotNarrowedPublishers(t *testing.T) {
	for name, apply := range map[string]func(*fixture){"reload": (*fixture).reload, "restart": (*fixture).start} {
		runCase(t, name, func(f *fixture) {
			crawlWith := func(key string, publishers ...string) {
				f.Crawls = nil
				f.list("shop.test", publishers...).Header = http.Header{"X-Key": {key}}
			}
			all := serve(entry("shop.test:a"), entry("one.test:a"), entry("two.test:a"))
			f.Set(shop, all)
			crawlWith("first", "*")
			f.start()
			f.Set(shop, status(http.StatusBadGateway))
			crawlWith("second", "*")
			apply(f)
			f.want("one.test:a shop.test:a two.test:a")
			crawlWith("third", "one.test")
			apply(f)
			f.want("one.test:a shop.test:a")

			// Another block must not get what was read with this one's key.
			other := &fixture{T: f.T, Web: f.Web, Config: f.Config}
			other.Place, other.Crawls = "elsewhere", nil
			other.list("shop.test").Header = http.Header{"X-Key": {"guest"}}
			other.start()
			other.want("")
			other.stop()

			f.Set(shop, all)
			crawlWith("third", "one.test", "two.test")
			apply(f)
			f.want("one.test:a shop.test:a two.test:a")
		})
	}
}
