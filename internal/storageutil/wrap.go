package storageutil

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
)

// callTimeout limits each call of a module. Most modules set no limit of their own.
const callTimeout = time.Minute

// Wrap returns a storage that holds values of any size, and whose calls have a deadline. Lock has
// none, since only its caller knows how long another server may hold the lock.
func Wrap(module certmagic.Storage) certmagic.Storage { return inParts{checked{module}} }

// Lock takes a lock, and waits for it until ctx ends or wait has passed. Once it is held, only
// unlock ends it, so that it also covers work that outlives ctx.
func Lock(ctx context.Context, storage certmagic.Storage, name string, wait time.Duration) (unlock func() error, err error) {
	// Some modules keep a lock alive only as long as its context.
	held, release := context.WithCancel(context.WithoutCancel(ctx))
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	defer context.AfterFunc(waiting, release)()
	if err := storage.Lock(held, name); err != nil {
		release()
		return nil, err
	}
	return func() error {
		defer release()
		return storage.Unlock(context.WithoutCancel(ctx), name)
	}, nil
}

// checked gives a module's calls a deadline, and checks the answers that some modules get wrong.
type checked struct{ certmagic.Storage }

func (s checked) Unwrap() certmagic.Storage { return s.Storage }

func (s checked) Load(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	value, err := s.Storage.Load(ctx, key)
	if err != nil && ctx.Err() != nil { // A module for S3 would say that the key does not exist.
		err = fmt.Errorf("loading %s: %w", key, ctx.Err())
	}
	return value, err
}

func (s checked) Store(ctx context.Context, key string, value []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.Storage.Store(ctx, key, value)
}

func (s checked) List(ctx context.Context, prefix string, recursive bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	keys, err := s.Storage.List(ctx, prefix, recursive)
	if ctx.Err() != nil { // A module for S3 would return the keys that it has so far.
		return nil, fmt.Errorf("listing %s: %w", prefix, ctx.Err())
	}
	return keys, err
}

// Exists also looks for the key in a listing, since the module's false may stand for a failure.
func (s checked) Exists(ctx context.Context, key string) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if s.Storage.Exists(ctx, key) {
		return true
	}
	keys, _ := s.Storage.List(ctx, key, true)
	return slices.ContainsFunc(keys, func(listed string) bool { return strings.HasSuffix(listed, key) })
}

func (s checked) Delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := s.Storage.Delete(ctx, key)
	if errors.Is(err, fs.ErrNotExist) { // The module for Consul reports a failure so.
		if _, err = s.Load(ctx, key); err == nil {
			err = fmt.Errorf("%s exists, but the storage has not deleted it", key)
		}
	}
	return err
}

func (s checked) Unlock(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.Storage.Unlock(ctx, name)
}
