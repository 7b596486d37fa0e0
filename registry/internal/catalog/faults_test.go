package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// faultyStorage takes faults that need no context.
type faultyStorage struct{ *storagetest.Storage }

var errOutage = storagetest.ErrDown

func failAll(string, string) error { return errOutage }

func failWrites(operation, _ string) error {
	if operation == "Load" || operation == "List" {
		return nil
	}
	return errOutage
}

func (s faultyStorage) fail(fault func(operation, key string) error) {
	if s.Fail(nil); fault != nil {
		s.Fail(func(_ context.Context, operation, key string) error { return fault(operation, key) })
	}
}

// wantIndexToMatchRecords compares the index with the stored records of the catalog's sources.
func (f *fixture) wantIndexToMatchRecords() {
	f.Helper()
	var stored []string
	for _, s := range f.run.allSources() {
		rec, err := f.Store.Load(f.Context(), s.key)
		f.must(err)
		for _, e := range rec.Entries() {
			stored = append(stored, strings.TrimPrefix(e.Identifier, "urn:air:"))
		}
	}
	slices.Sort(stored)
	f.want(strings.Join(stored, " "))
}

// Each call of the storage is a step. The disturbance comes at the first step of a start, a
// submission and a round of crawls, then at the second, and so on until there are no more.
func TestNothingIsLostWhicheverStepIsDisturbed(t *testing.T) {
	disturbances := map[string]func(*fixture) error{
		"an error":        func(*fixture) error { return errOutage },
		"a false absence": func(*fixture) error { return fs.ErrNotExist },
		"a short outage": func(f *fixture) error {
			var calls atomic.Int32
			f.storage.fail(func(string, string) error { return map[bool]error{true: errOutage}[calls.Add(1) < 6] })
			return errOutage
		},
		"a reload":        func(f *fixture) error { return f.reloadSoon(false) },
		"a failed reload": func(f *fixture) error { return f.reloadSoon(true) },
	}
	for _, c := range []struct {
		name string
		kind storagetest.Kind
	}{
		{"an error", storagetest.SQL}, {"an error", storagetest.S3}, {"a false absence", storagetest.Consul},
		{"a short outage", storagetest.S3}, {"a reload", storagetest.Plain}, {"a failed reload", storagetest.SQL},
	} {
		for step, wasDisturbed := int32(1), true; wasDisturbed && !t.Failed(); step++ {
			runOn(t, c.kind, fmt.Sprint(c.name, " at step ", step), func(f *fixture) {
				f.Recrawl = time.Hour
				f.publish("listed.test", "down.test", "local.test", "old.test", "new.test")
				f.list("listed.test")
				f.list("down.test")
				f.local(nil, "local.test")
				f.start()
				f.submit("old.test")
				f.stop()
				f.Set("down.test"+manifest.Path, status(http.StatusBadGateway))
				for _, host := range []string{"listed.test", "local.test", "old.test"} {
					f.Set(host+manifest.Path, serve(entry(host+":b")))
				}
				time.Sleep(time.Hour)

				var steps atomic.Int32
				started := make(chan struct{})
				f.storage.fail(func(string, string) error {
					if <-started; steps.Add(1) == step {
						return disturbances[c.name](f)
					}
					return nil
				})
				first := New(new(memory.Index)).Start(f.Config)
				f.run = first
				close(started)
				settle(moment)
				outcome, err := first.Add(f.Context(), someone, "http://new.test")
				settle(moment)
				f.storage.fail(nil)
				wasDisturbed = steps.Load() >= step
				settle(10 * time.Second)
				f.run = cmp.Or(f.reloaded.Load(), first)
				if err != nil || outcome.Entries != 1 { // It has not been acknowledged, so its client tries again.
					f.submit("new.test")
				}
				f.want("down.test:a listed.test:b local.test:b new.test:a old.test:b")
				f.wantIndexToMatchRecords()
			})
		}
	}
}

// reloadSoon reloads while the caller, which is one of the catalog's jobs, is held up.
func (f *fixture) reloadSoon(fails bool) error {
	go func() {
		if next := f.run.Start(f.Config); fails {
			next.Stop()
		} else {
			f.run.Stop()
			f.reloaded.Store(next)
		}
	}()
	time.Sleep(time.Millisecond)
	return nil
}

func TestAReloadDuringTheStartHidesNothing(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		for i := range 40 {
			f.publish(fmt.Sprintf("n%d.test", i))
			f.submit(fmt.Sprintf("n%d.test", i))
		}
		f.storage.fail(func(string, string) error { time.Sleep(150 * time.Millisecond); return nil })
		f.start()
		for range 8 {
			f.reload()
		}
		if f.must(f.run.Ready(f.Context())); f.run.Index.Len() != 40 {
			f.Errorf("the first answer comes from %d entries", f.run.Index.Len())
		}
	})
}

func TestWhatIsInMemoryOrReadableIsServed(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("a.test", "b.test", "shop.test")
		f.list("shop.test")
		f.start()
		f.submit("a.test")
		f.submit("b.test")
		for _, outage := range []error{errOutage, fs.ErrNotExist} {
			f.storage.fail(func(string, string) error { return outage })
			f.Set(shop, status(http.StatusBadGateway))
			f.reload()
			settle(2 * time.Minute)
			f.want("a.test:a b.test:a shop.test:a")
		}

		unreadable := record.NewKey(record.Submitted, "a.test").Name
		f.storage.fail(func(_, key string) error { return map[bool]error{true: errOutage}[strings.Contains(key, unreadable)] })
		f.start()
		f.want("b.test:a shop.test:a")
		f.storage.fail(nil)
		settle(time.Minute)
		f.want("a.test:a b.test:a shop.test:a")
	})
}

func TestAResultThatCannotBeStoredIsIndexedAndNotFetchedAgain(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.list("shop.test")
		f.storage.fail(failWrites)
		f.start()
		f.Requests()
		settle(5 * time.Minute)
		f.want("shop.test:a")
		f.storage.fail(nil)
		settle(time.Minute)
		f.wantNoRequests()
		f.wantIndexToMatchRecords()
	})
}

func TestASubmissionStandsAgainstARecrawlThatBeganEarlier(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.start()
		f.submit("shop.test")
		other := f.another()
		defer other.stop()

		var recrawl sync.WaitGroup
		f.Set("shop.test/", func(http.ResponseWriter, *http.Request) { time.Sleep(5 * time.Second) })
		recrawl.Go(func() {
			_, err := other.run.CrawlNow(f.Context(), "shop.test", 0)
			f.must(err)
		})
		settle(time.Second) // The recrawl has the manifest, and waits for the home page.
		f.Set("shop.test/", http.NotFound)
		f.Set(shop, serve(entry("shop.test:b")))
		f.submit("shop.test")
		recrawl.Wait()
		settle(5 * time.Second)
		f.want("shop.test:b")
		other.want("shop.test:b")
		f.wantIndexToMatchRecords()
	})
}

func TestTheStorageCallsForASubmissionDoNotGrowWithTheRegistry(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("first.test")
		f.start()
		f.submit("first.test") // While there is no submission, the empty folder is listed often.
		settle(10 * time.Second)
		other := f.another()
		defer other.stop()
		var calls []int32
		for i := range 30 {
			host := fmt.Sprintf("n%d.test", i)
			f.publish(host)
			var count atomic.Int32
			f.storage.fail(func(operation, key string) error {
				if operation == "List" && strings.HasSuffix(key, "submitted") {
					f.Error("all submissions are listed")
				}
				if !strings.HasSuffix(key, "changed") {
					count.Add(1)
				}
				return nil
			})
			f.submit(host)
			settle(2 * time.Second)
			calls = append(calls, count.Load())
		}
		if slices.Min(calls) != slices.Max(calls) || other.run.Index.Len() != 31 {
			f.Errorf("the calls are %v, and the other server has %d entries", calls, other.run.Index.Len())
		}
	})
}

func TestANewSourceDoesNotWaitForThoseThatHang(t *testing.T) {
	for name, address := range map[string]string{"100 URLs of a host": "slow.test/%d.json", "300 hosts": "slow%d.test/ard.json"} {
		runOn(t, storagetest.Plain, name, func(f *fixture) {
			list := ""
			for i := range map[bool]int{true: 300, false: 100}[name == "300 hosts"] {
				f.Set(fmt.Sprintf(address, i), crawltest.Endless)
				list += "http://" + fmt.Sprintf(address, i) + "\n"
			}
			f.publish("a.test", "b.test")
			f.edit(list)
			f.start()
			f.edit(list + "http://a.test")
			settle(10 * time.Second)
			f.want("a.test:a")
			settle(time.Minute)
			f.edit(list + "http://a.test\nhttp://b.test")
			f.want("a.test:a b.test:a")
		})
	}
}

func TestEntriesOutlastANewKeyAndAFailedRead(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.list("shop.test").Header = http.Header{"X-Key": {"first"}}
		f.start()
		f.Set(shop, status(http.StatusBadGateway))
		f.Crawls = nil
		f.list("shop.test").Header = http.Header{"X-Key": {"second"}}
		f.storage.fail(func(operation, key string) error {
			return map[bool]error{true: errOutage}[operation == "Load" && strings.Contains(key, "/latest/")]
		})
		f.start()
		f.storage.fail(nil)
		settle(time.Minute)
		f.want("shop.test:a")
		f.wantIndexToMatchRecords()
	})
}

func TestASubmissionThatCannotBeLoadedIsTriedEverLessOften(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		f.publish("shop.test")
		f.start()
		f.submit("shop.test")
		var loads, toPass atomic.Int32
		f.storage.fail(func(operation, key string) error {
			isLoad := operation == "Load" && strings.Contains(key, "/submitted/")
			return map[bool]error{true: errOutage}[isLoad && toPass.Add(-1) < 0 && loads.Add(1) < 100]
		})
		f.start()
		toPass.Store(1)
		if _, err := f.run.Add(f.Context(), someone, "http://shop.test"); err == nil {
			f.Error("the submission is acknowledged")
		}
		if settle(time.Minute); loads.Load() > 20 {
			f.Errorf("the record is loaded %d times in a minute", loads.Load())
		}
	})
}

func TestAChangeThatWasMissedOutlastsAFailedListing(t *testing.T) {
	runOn(t, storagetest.Plain, "", func(f *fixture) {
		f.publish("shop.test")
		f.start()
		f.submit("shop.test")
		settle(2 * time.Second)
		f.storage.fail(func(operation, key string) error {
			return map[bool]error{true: errOutage}[operation == "List" && strings.HasSuffix(key, "submitted")]
		})
		// Another server has emptied the record, and the note on that is gone.
		key := record.NewKey(record.Submitted, "shop.test")
		rec, err := f.Store.Load(f.Context(), key)
		f.must(err)
		rec.Documents = nil
		f.must(f.Store.Save(f.Context(), key, rec))
		f.must(f.Store.Storage.Store(f.Context(), f.Store.Path("changed"), []byte("gone")))
		settle(5 * time.Second)
		f.storage.fail(nil)
		settle(5 * time.Second)
		f.want("")
	})
}
