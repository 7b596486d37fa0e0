package record

import (
	"context"
	"math/bits"
	"sync"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
)

func TestFailedReadsNeverReplaceTheOwner(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, module *storagetest.Storage) {
		s := Store{storageutil.Wrap(module), "default"}
		first, err := s.Owner(t.Context())
		must(t, err)
		for failures := range uint8(255) {
			calls := 0
			module.Fail(func(_ context.Context, operation, _ string) error {
				if calls++; (operation == "Load" || operation == "List") && bits.RotateLeft8(^failures, calls)&1 == 1 {
					return storagetest.ErrDown
				}
				return nil
			})
			if owner, err := s.Owner(t.Context()); err == nil && owner != first || len(module.Values()) != 1 {
				t.Fatalf("with the failures %08b, the owner is %q, and the storage has %v", ^failures, owner, module.Values())
			}
		}
	})
}

func TestServersThatStartTogetherAgreeOnTheOwner(t *testing.T) {
	for lag := range time.Duration(10) {
		storagetest.Each(t, func(t *testing.T, module *storagetest.Storage) {
			module.Fail(func(context.Context, string, string) error { time.Sleep(2 * time.Millisecond); return nil })
			var owners [2]string
			var servers sync.WaitGroup
			for i := range time.Duration(len(owners)) {
				servers.Go(func() {
					time.Sleep(i * (2*lag + 1) * time.Millisecond)
					for try := 0; owners[i] == "" && try < 3; try++ {
						owners[i], _ = Store{storageutil.Wrap(module), "default"}.Owner(t.Context())
						time.Sleep((i + 1) * time.Second)
					}
				})
			}
			if servers.Wait(); owners[0] == "" || owners[0] != owners[1] {
				t.Errorf("the owners are %q", owners)
			}
		})
	}
}

func TestSavingWaitsForAnotherServer(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, module *storagetest.Storage) {
		s := Store{storageutil.Wrap(module), "default"}
		unlock, err := s.LockSaving(t.Context(), exampleKey)
		must(t, err)
		time.AfterFunc(time.Second, unlock)
		_, err = s.LockSaving(t.Context(), exampleKey)
		must(t, err)
	})
}
