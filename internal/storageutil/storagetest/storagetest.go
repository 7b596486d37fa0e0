// Package storagetest has storages in memory that behave like the modules that people use with Caddy.
package storagetest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/caddyserver/certmagic"
)

// Kind is a module's way of departing from certmagic.Storage.
type Kind string

const (
	// Plain does what the interface says.
	Plain Kind = "plain"
	// SQL refuses a recursive List, and matches a plain one by prefix. Lock fails rather than waits.
	SQL Kind = "sql"
	// S3 answers a plain List with only the folder. Lock does nothing, a failed Load is
	// fs.ErrNotExist, and a failed List is empty.
	S3 Kind = "s3"
	// Consul holds values of up to MaxValue bytes. A failed Delete is fs.ErrNotExist.
	Consul Kind = "consul"
)

// MaxValue is the limit of the kind Consul.
const MaxValue = 390_000

// Kinds holds every kind.
var Kinds = []Kind{Plain, SQL, S3, Consul}

// ErrDown is an error for a Fault to return.
var ErrDown = errors.New("the storage is down")

// Fault is called before each operation, which it may delay or make fail. Exists counts as "Load".
type Fault func(ctx context.Context, operation, key string) error

// Storage is a certmagic.Storage in memory.
type Storage struct {
	Kind Kind

	mu     sync.Mutex
	values map[string]string
	locks  map[string]chan struct{}
	fault  Fault
}

// New returns an empty storage.
func New(kind Kind) *Storage {
	return &Storage{Kind: kind, values: map[string]string{}, locks: map[string]chan struct{}{}}
}

// Each runs a test on a new storage of each kind, under a clock that moves only while everything waits.
func Each(t *testing.T, test func(*testing.T, *Storage)) {
	t.Helper()
	for _, kind := range Kinds {
		t.Run(string(kind), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, New(kind)) }) })
	}
}

func (s *Storage) String() string { return fmt.Sprintf("%s at %p", s.Kind, s) }

// Fail sets the fault. Nil removes it.
func (s *Storage) Fail(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Values returns all that is stored.
func (s *Storage) Values() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.values)
}

// do calls the fault, and then the operation.
func (s *Storage) do(ctx context.Context, operation, key string, f func() error) error {
	s.mu.Lock()
	fault := s.fault
	s.mu.Unlock()
	if fault != nil {
		if err := fault(ctx, operation, key); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return f()
}

// Load implements certmagic.Storage.
func (s *Storage) Load(ctx context.Context, key string) (value []byte, err error) {
	err = s.do(ctx, "Load", key, func() error {
		stored, ok := s.values[key]
		if !ok {
			return fs.ErrNotExist
		}
		value = []byte(stored)
		return nil
	})
	if err != nil && s.Kind == S3 {
		err = fs.ErrNotExist
	}
	return value, err
}

// Exists implements certmagic.Storage.
func (s *Storage) Exists(ctx context.Context, key string) bool {
	_, err := s.Load(ctx, key)
	return err == nil
}

// Stat always fails, since some modules download the whole value for it.
func (*Storage) Stat(context.Context, string) (certmagic.KeyInfo, error) {
	return certmagic.KeyInfo{}, errors.ErrUnsupported
}

// Store implements certmagic.Storage.
func (s *Storage) Store(ctx context.Context, key string, value []byte) error {
	return s.do(ctx, "Store", key, func() error {
		if s.Kind == Consul && len(value) > MaxValue {
			return errors.New("the value is too large")
		}
		s.values[key] = string(value)
		return nil
	})
}

// Delete implements certmagic.Storage.
func (s *Storage) Delete(ctx context.Context, key string) error {
	existed := false
	err := s.do(ctx, "Delete", key, func() error {
		_, existed = s.values[key]
		delete(s.values, key)
		return nil
	})
	if s.Kind == Consul && !existed {
		return fs.ErrNotExist
	}
	return err
}

// List implements certmagic.Storage.
func (s *Storage) List(ctx context.Context, prefix string, recursive bool) (keys []string, err error) {
	if s.Kind == SQL && recursive {
		return nil, errors.New("a recursive listing is not supported")
	}
	err = s.do(ctx, "List", prefix, func() error {
		for key := range s.values {
			rest, matches := strings.CutPrefix(key, prefix)
			inside, isInside := strings.CutPrefix(rest, "/")
			switch {
			case !matches, s.Kind == Plain && !isInside:
			case recursive, s.Kind == SQL, !isInside:
				keys = append(keys, key)
			case s.Kind == S3:
				keys = append(keys, prefix+"/")
			default:
				child, _, _ := strings.Cut(inside, "/")
				keys = append(keys, prefix+"/"+child)
			}
		}
		if len(keys) == 0 && s.Kind != SQL {
			return fs.ErrNotExist
		}
		return nil
	})
	if s.Kind == S3 {
		err = nil
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}

// Lock implements certmagic.Storage.
func (s *Storage) Lock(ctx context.Context, name string) error {
	for s.Kind != S3 {
		var released chan struct{}
		err := s.do(ctx, "Lock", name, func() error {
			if released = s.locks[name]; released == nil {
				s.locks[name] = make(chan struct{})
			} else if s.Kind == SQL {
				return errors.New("the lock is held")
			}
			return nil
		})
		if err != nil || released == nil {
			return err
		}
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Unlock implements certmagic.Storage. It never fails, since these locks do not expire.
func (s *Storage) Unlock(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if released := s.locks[name]; released != nil {
		close(released)
		delete(s.locks, name)
	}
	return nil
}
