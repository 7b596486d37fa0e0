package catalog

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

func TestALargeManifestIsStoredSharedAndForgotten(t *testing.T) {
	run(t, func(f *fixture) {
		f.start()
		other := f.another()
		defer other.stop()
		f.Set(shop, serve(strings.Replace(entry("shop.test:a"), "{", `{"padding":"`+strings.Repeat("x", storagetest.MaxValue)+`",`, 1)))
		f.submit("shop.test")
		f.Requests()
		f.restartAfter(0)
		settle(30 * time.Second)
		f.want("shop.test:a")
		other.want("shop.test:a")
		f.wantNoRequests()

		_, err := f.run.Forget(f.Context(), "shop.test", 0)
		f.must(err)
		for key := range f.storage.Values() {
			if strings.Contains(key, "submitted/") {
				f.Errorf("%s is left", key)
			}
		}
	})
}

func TestSubmissionsAppearAfterAStartDuringAnOutage(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.start()
		f.submit("shop.test")
		// As after a while, the note on the submission is gone.
		for key := range f.storage.Values() {
			if strings.Contains(key, "/changes/") {
				f.must(f.storage.Delete(f.Context(), key))
			}
		}
		f.storage.fail(failAll)
		f.start()
		settle(5 * time.Second)
		f.storage.fail(nil)
		settle(15 * time.Second)
		f.want("shop.test:a")
	})
}

func TestFailedReadsDeleteNoSubmission(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.start()
		f.submit("shop.test")
		settle(2 * time.Second)
		s := f.run.allSources()[0]
		// Only the record is out of reach, and the first few calls for it fail.
		for failures := range int32(7) {
			var calls atomic.Int32
			f.storage.fail(func(_, key string) error {
				return map[bool]error{true: errOutage}[strings.Contains(key, string(record.Submitted)) && calls.Add(1) <= failures]
			})
			_ = f.run.sync(f.Context(), s)
			f.want("shop.test:a")
		}
	})
}

func TestACallThatNeverReturnsEndsNoWorkForGood(t *testing.T) {
	for _, operation := range []string{"Load", "Store", "List", "Lock"} {
		runCase(t, operation, func(f *fixture) {
			f.publish("shop.test", "guest.test", "new.test")
			f.start()
			f.submit("guest.test")
			f.list("shop.test")
			f.storage.Fail(func(ctx context.Context, called, _ string) error {
				if called == operation {
					<-ctx.Done()
				}
				return nil
			})
			f.start()
			_, err := f.run.Add(f.Context(), someone, "http://new.test")
			f.storage.Fail(nil)
			if settle(11 * time.Minute); err != nil {
				f.submit("new.test")
			}
			f.want("guest.test:a new.test:a shop.test:a")
			f.wantIndexToMatchRecords()
		})
	}
}
