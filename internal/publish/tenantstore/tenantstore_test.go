package tenantstore

import (
	"context"
	"errors"
	"io/fs"
	"math/bits"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/manifest"
)

const ann = "ann.example"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// failCalls makes the calls fail whose bits are set, the lowest for the next call.
func failCalls(storage *storagetest.Storage, calls uint) {
	storage.Fail(func(context.Context, string, string) error {
		fails := calls&1 == 1
		calls >>= 1
		return map[bool]error{true: storagetest.ErrDown}[fails]
	})
}

func TestDocumentsOfAnySizeAreStoredListedAndDeleted(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, storage *storagetest.Storage) {
		tenants := NewTenants(storage)
		documents := map[string]string{ann: strings.Repeat("x", manifest.MaxBytes), "bob.example": "{}"}
		for host, document := range documents {
			must(t, tenants.Put(t.Context(), host, []byte(document)))
		}
		if hosts, err := tenants.Hosts(t.Context()); err != nil || !slices.Equal(hosts, []string{ann, "bob.example"}) {
			t.Errorf("the hosts are %v (%v)", hosts, err)
		}
		for host, document := range documents {
			if got, err := tenants.Get(t.Context(), host, false); string(got) != document {
				t.Errorf("%s has %d bytes (%v)", host, len(got), err)
			}
			must(t, errors.Join(tenants.Delete(t.Context(), host), tenants.Delete(t.Context(), host)))
			if _, err := tenants.Get(t.Context(), host, true); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("deleted, %s gives %v", host, err)
			}
		}
		if hosts, err := tenants.Hosts(t.Context()); err != nil || len(hosts) > 0 || len(storage.Values()) != 1 {
			t.Errorf("the hosts %v (%v) and %d keys are left", hosts, err, len(storage.Values()))
		}
	})
}

func TestFailedReadsDeleteNoTenant(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, storage *storagetest.Storage) {
		tenants := NewTenants(storage)
		must(t, tenants.Put(t.Context(), ann, []byte("{}")))
		for calls := range uint(1 << 8) {
			failures := bits.OnesCount(calls)
			failCalls(storage, calls)
			if _, err := tenants.Get(t.Context(), ann, true); errors.Is(err, fs.ErrNotExist) && failures <= 3 {
				t.Errorf("with the failures %08b, the document is gone", calls)
			}
			failCalls(storage, calls)
			if hosts, err := tenants.Hosts(t.Context()); err == nil && len(hosts) == 0 && failures <= 2 {
				t.Errorf("with the failures %08b, there are no hosts", calls)
			}
		}
	})
}

func TestTwoFailedReadsDoNotReplaceTheMarker(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, storage *storagetest.Storage) {
		must(t, storage.Store(t.Context(), markerKey, []byte("caddy-ard marker 2\n")))
		failures := 0
		storage.Fail(func(_ context.Context, operation, key string) error {
			if operation == "Load" && key == markerKey && failures < 2 {
				failures++
				return storagetest.ErrDown
			}
			return nil
		})
		must(t, NewTenants(storage).Put(t.Context(), ann, []byte("{}")))
		if got := storage.Values()[markerKey]; got == markerContent {
			t.Error("the marker has been replaced")
		}
	})
}

func TestAMarkerThatCouldNotBeStoredIsStoredLater(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, storage *storagetest.Storage) {
		tenants := NewTenants(storage)
		storage.Fail(func(_ context.Context, _, key string) error {
			return map[string]error{markerKey: storagetest.ErrDown}[key]
		})
		must(t, tenants.Put(t.Context(), ann, []byte("{}")))
		storage.Fail(nil)
		time.Sleep(time.Minute)
		_, err := tenants.Get(t.Context(), ann, true)
		must(t, err)
		failCalls(storage, ^uint(0))
		if _, err := tenants.Get(t.Context(), ann, true); errors.Is(err, fs.ErrNotExist) {
			t.Error("in an outage, the document is gone")
		}
	})
}
