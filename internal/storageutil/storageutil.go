// Package storageutil evens out the differences between Caddy's storage modules. Both the
// tenants' documents and the registry's records use it.
package storageutil

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/certmagic"

	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// Load returns a stored value. A module for S3 reports any failure as fs.ErrNotExist, so that
// is checked.
func Load(ctx context.Context, storage certmagic.Storage, key string) ([]byte, error) {
	value, err := storage.Load(ctx, key)
	if errors.Is(err, fs.ErrNotExist) && storage.Exists(ctx, key) {
		return nil, fmt.Errorf("%s exists, but the storage has not returned it", key)
	}
	return value, err
}

// Names returns the sorted names of the JSON documents in a folder of a storage, without
// their extension. A module for S3 returns none, and no error, when it fails.
func Names(ctx context.Context, storage certmagic.Storage, folder string) (names []string, err error) {
	files, err := filesIn(ctx, storage, folder)
	for _, file := range files {
		if name, isDocument := strings.CutSuffix(file, ".json"); isDocument {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// filesIn returns the last elements of the keys that are directly in a folder, in no order.
func filesIn(ctx context.Context, storage certmagic.Storage, folder string) (files []string, err error) {
	if o, ok := storage.(overlay); ok && !o.holds(folder) {
		storage = o.Storage
	}
	if local, ok := routes.UnwrapStorage(storage).(*certmagic.FileStorage); ok {
		// The file system module's List calls stat on each file. That is slow, and fails if a
		// file is removed meanwhile, as the temporary file of a Store is.
		return disk.Names(local.Filename(folder))
	}
	// Modules for SQL refuse a recursive listing. It comes first all the same, because
	// modules for S3 answer a plain one with only the folder itself.
	keys, err := storage.List(ctx, folder, true)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		plain, plainErr := storage.List(ctx, folder, false)
		isFolder := func(key string) bool { return strings.HasSuffix(path.Clean(key), folder) }
		if plainErr != nil || slices.ContainsFunc(plain, isFolder) {
			return nil, errors.Join(err, plainErr)
		}
		keys, err = plain, nil
	}
	for _, key := range keys { // Most modules return every key that begins with the folder's name.
		if parent, file := path.Split(key); file != "" && (parent == "" || strings.HasSuffix(parent, folder+"/")) {
			files = append(files, file)
		}
	}
	return files, err
}
