package storageutil

import (
	"context"
	"io/fs"
	"strings"
	"sync"

	"github.com/caddyserver/certmagic"
)

// Memory holds values that must not reach a storage. The zero value is empty.
type Memory struct{ values sync.Map }

// Over returns a storage that keeps in m the keys and folders for which holds is true, and all
// others in storage.
func (m *Memory) Over(storage certmagic.Storage, holds func(key string) bool) certmagic.Storage {
	return overlay{storage, m, holds}
}

// overlay has no Unwrap, since that would lead past the memory.
type overlay struct {
	certmagic.Storage
	*Memory
	holds func(key string) bool
}

func (o overlay) Store(ctx context.Context, key string, value []byte) error {
	if !o.holds(key) {
		return o.Storage.Store(ctx, key, value)
	}
	o.values.Store(key, string(value))
	return nil
}

func (o overlay) Load(ctx context.Context, key string) ([]byte, error) {
	if !o.holds(key) {
		return o.Storage.Load(ctx, key)
	}
	if value, ok := o.values.Load(key); ok {
		return []byte(value.(string)), nil
	}
	return nil, fs.ErrNotExist
}

func (o overlay) Exists(ctx context.Context, key string) bool {
	if !o.holds(key) {
		return o.Storage.Exists(ctx, key)
	}
	_, ok := o.values.Load(key)
	return ok
}

func (o overlay) Delete(ctx context.Context, key string) error {
	if !o.holds(key) {
		return o.Storage.Delete(ctx, key)
	}
	o.values.Delete(key)
	return nil
}

// List is always recursive in a folder that the memory holds.
func (o overlay) List(ctx context.Context, folder string, recursive bool) (keys []string, err error) {
	if !o.holds(folder) {
		return o.Storage.List(ctx, folder, recursive)
	}
	for key := range o.values.Range {
		if strings.HasPrefix(key.(string), folder+"/") {
			keys = append(keys, key.(string))
		}
	}
	return keys, nil
}
