package storageutil

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
)

const key = "ard/a.json"

func large(letter string) string { return strings.Repeat(letter, 2*partSize+1) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantOneOf(t *testing.T, s certmagic.Storage, values ...string) {
	t.Helper()
	if got, err := s.Load(t.Context(), key); err != nil || !slices.Contains(values, string(got)) {
		t.Fatalf("loaded %d bytes, %.20q (%v)", len(got), got, err)
	}
}

// eachStep runs test again and again. Its first run is disturbed at the first call after arm, the next at the second, and so on.
func eachStep(t *testing.T, test func(t *testing.T, module *storagetest.Storage, arm func(disturb func() error))) {
	for step, calls := 1, 1; calls >= step-1 && !t.Failed(); step++ {
		synctest.Test(t, func(t *testing.T) {
			module := storagetest.New(storagetest.Consul)
			calls = 0
			test(t, module, func(disturb func() error) {
				module.Fail(func(context.Context, string, string) error {
					if calls++; calls == step {
						module.Fail(nil)
						return disturb()
					}
					return nil
				})
			})
		})
	}
}

func TestNamesAreThoseDirectlyInTheFolder(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, module *storagetest.Storage) {
		s := Wrap(module)
		for _, key := range []string{"ard/x/b.json", "ard/x/a.json", "ard/x/note", "ard/x/deep/c.json", "ard/xy/d.json", "ard/x.json"} {
			must(t, s.Store(t.Context(), key, []byte(large("a"))))
		}
		if names, err := Names(t.Context(), s, "ard/x"); err != nil || !slices.Equal(names, []string{"a", "b"}) {
			t.Errorf("the names are %v (%v)", names, err)
		}
	})
}

type failsRecursively struct{ certmagic.Storage }

func (s failsRecursively) List(ctx context.Context, prefix string, recursive bool) ([]string, error) {
	if recursive {
		return nil, storagetest.ErrDown
	}
	return s.Storage.List(ctx, prefix, false)
}

func TestAListingOfOnlyTheFolderIsNotAnEmptyOne(t *testing.T) {
	s := failsRecursively{storagetest.New(storagetest.S3)}
	must(t, s.Store(t.Context(), key, nil))
	if names, err := Names(t.Context(), s, "ard"); !errors.Is(err, storagetest.ErrDown) {
		t.Errorf("the names are %v (%v)", names, err)
	}
}

func TestAValueIsSplitOnlyIfItMustBeAndLeavesNoParts(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, module *storagetest.Storage) {
		s := Wrap(module)
		for _, value := range []string{"small", large("a"), large("b"), "small", large("c")} {
			must(t, s.Store(t.Context(), key, []byte(value)))
			wantOneOf(t, s, value)
			want := 1
			if module.Kind == storagetest.Consul && value != "small" {
				want = 4
			}
			if got := len(module.Values()); got != want {
				t.Errorf("%.5s takes %d keys, want %d", value, got, want)
			}
		}
		must(t, s.Delete(t.Context(), key))
		if _, err := s.Load(t.Context(), key); !errors.Is(err, fs.ErrNotExist) || len(module.Values()) > 0 {
			t.Errorf("a deleted value gives %v, and leaves %d keys", err, len(module.Values()))
		}
	})
}

func TestOnTheFileSystemAValueIsOneFile(t *testing.T) {
	module := &certmagic.FileStorage{Path: t.TempDir()}
	must(t, Wrap(module).Store(t.Context(), key, []byte(large("a"))))
	wantOneOf(t, module, large("a"))
	if files, err := os.ReadDir(module.Filename("ard")); len(files) != 1 || routes.StorageIdentity(Wrap(module)) != routes.StorageIdentity(module) {
		t.Errorf("the files are %v (%v), and the identity is %s", files, err, routes.StorageIdentity(Wrap(module)))
	}
}

// The head is as releases have stored it. It must stay readable as it is.
func TestVersionOneOfThePartsIsRead(t *testing.T) {
	const stored = `{"version":2,"ard_parts":1,"id":"1767225600-abc","count":2,"size":6}`
	storagetest.Each(t, func(t *testing.T, module *storagetest.Storage) {
		s := Wrap(module)
		for suffix, value := range map[string]string{"": stored, ".parts/1767225600-abc-0": "one", ".parts/1767225600-abc-1": "two"} {
			must(t, module.Store(t.Context(), key+suffix, []byte(value)))
		}
		wantOneOf(t, s, "onetwo")

		// A value that looks like a head comes back as it was.
		must(t, s.Store(t.Context(), key, []byte(stored)))
		wantOneOf(t, s, stored)

		for value, isDamaged := range map[string]bool{stored: true, stored[:40]: true, `{"version":2,"ard_parts":2}`: false} {
			must(t, module.Store(t.Context(), key, []byte(value)))
			if _, err := s.Load(t.Context(), key); err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrDamaged) != isDamaged {
				t.Errorf("%s gives %v", value, err)
			}
		}
	})
}

func TestAReaderGetsAWholeValueWheneverItIsReplaced(t *testing.T) {
	eachStep(t, func(t *testing.T, module *storagetest.Storage, arm func(func() error)) {
		s := Wrap(module)
		must(t, s.Store(t.Context(), key, []byte(large("a"))))
		arm(func() error { return s.Store(t.Context(), key, []byte(large("b"))) })
		wantOneOf(t, s, large("a"), large("b"))
	})
}

func TestADisturbedStoreLeavesAWholeValueAndInTheEndNoOtherParts(t *testing.T) {
	for name, disturb := range map[string]func(*testing.T, *storagetest.Storage) error{
		"an error": func(*testing.T, *storagetest.Storage) error { return storagetest.ErrDown },
		"an outage": func(_ *testing.T, module *storagetest.Storage) error {
			module.Fail(func(context.Context, string, string) error { return storagetest.ErrDown })
			return storagetest.ErrDown
		},
		"a reader": func(t *testing.T, module *storagetest.Storage) error {
			wantOneOf(t, Wrap(module), large("a"), large("b"))
			return nil
		},
		"another writer": func(t *testing.T, module *storagetest.Storage) error {
			return Wrap(module).Store(t.Context(), key, []byte(large("c")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachStep(t, func(t *testing.T, module *storagetest.Storage, arm func(func() error)) {
				s := Wrap(module)
				must(t, s.Store(t.Context(), key, []byte(large("a"))))
				arm(func() error { return disturb(t, module) })
				err := s.Store(t.Context(), key, []byte(large("b")))
				if module.Fail(nil); err != nil {
					wantOneOf(t, s, large("a"))
				} else {
					wantOneOf(t, s, large("b"), large("c"))
				}
				time.Sleep(abandonedAfter)
				must(t, s.Store(t.Context(), key, []byte("small")))
				if keys := len(module.Values()); keys != 1 {
					t.Errorf("%d keys are left", keys)
				}
			})
		})
	}
}

func TestAFailureIsNotTakenForAnAbsence(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, module *storagetest.Storage) {
		s := Wrap(module)
		must(t, s.Store(t.Context(), key, []byte(large("a"))))
		module.Fail(func(_ context.Context, operation, _ string) error {
			return map[string]error{"Delete": storagetest.ErrDown}[operation]
		})
		if err := s.Delete(t.Context(), key); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a failed Delete gives %v", err)
		}
		wantOneOf(t, s, large("a"))

		module.Fail(func(ctx context.Context, _, _ string) error { <-ctx.Done(); return ctx.Err() })
		_, loadErr := s.Load(t.Context(), key)
		_, listErr := Names(t.Context(), s, "ard")
		for _, err := range []error{loadErr, listErr, s.Store(t.Context(), key, nil), s.Delete(t.Context(), key)} {
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a call that hangs gives %v", err)
			}
		}
	})
}

// leasing is a module whose lock lasts only as long as the context that it was taken with.
type leasing struct {
	certmagic.Storage
	lease context.Context
}

func (s *leasing) Lock(ctx context.Context, name string) error {
	s.lease = ctx
	return s.Storage.Lock(ctx, name)
}

func TestALockLastsUntilUnlockButTheWaitEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		module := &leasing{Storage: storagetest.New(storagetest.Plain)}
		ctx, cancel := context.WithCancel(t.Context())
		unlock, err := Lock(ctx, module, "a", time.Minute)
		must(t, err)
		cancel()
		for _, deadline := range []time.Duration{time.Second, time.Hour} {
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			began := time.Now()
			if _, err := Lock(ctx, module.Storage, "a", time.Minute); err == nil || time.Since(began) != min(deadline, time.Minute) {
				t.Errorf("with a deadline of %s, the wait ended after %s: %v", deadline, time.Since(began), err)
			}
			cancel()
		}
		must(t, module.lease.Err())
		if must(t, unlock()); module.lease.Err() == nil {
			t.Error("the lock's context has outlived it")
		}
		unlock, err = Lock(t.Context(), module, "a", time.Minute)
		must(t, err)
		must(t, unlock())
	})
}
