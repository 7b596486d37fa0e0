// Package store keeps tenants' documents in Caddy's storage.
//
// The stored format is one key for each host, ard/tenants/<host>.json, whose
// value is the document exactly as it was sent. Released versions have written
// it, so it must stay readable.
package store

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/caddyserver/certmagic"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

const (
	folder    = "ard/tenants"
	extension = ".json"
)

// Tenants is the set of stored documents. Hosts must be normalised.
type Tenants struct {
	Storage certmagic.Storage
}

func key(host string) string { return folder + "/" + host + extension }

// Get returns a document, or fs.ErrNotExist.
func (t Tenants) Get(ctx context.Context, host string) ([]byte, error) {
	document, err := t.Storage.Load(ctx, key(host))
	if errors.Is(err, syscall.ENAMETOOLONG) { // the longest host names make no file name
		err = fs.ErrNotExist
	}
	return document, err
}

// Put replaces a document in one call, which storage modules make atomic.
func (t Tenants) Put(ctx context.Context, host string, document []byte) error {
	return t.Storage.Store(ctx, key(host), document)
}

// Delete removes a document, if there is one.
func (t Tenants) Delete(ctx context.Context, host string) error {
	if err := t.Storage.Delete(ctx, key(host)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Hosts returns the hosts that have a document, in order.
func (t Tenants) Hosts(ctx context.Context) ([]string, error) {
	keys, err := t.Storage.List(ctx, folder, false)
	// A file system's listing also stops with this error if a file goes while it
	// runs, as the temporary file of a Put does.
	for tries := 0; errors.Is(err, fs.ErrNotExist) && tries < 10; tries++ {
		if !t.Storage.Exists(ctx, folder) {
			return []string{}, nil
		}
		keys, err = t.Storage.List(ctx, folder, false)
	}
	hosts := []string{}
	for _, key := range keys {
		name, isDocument := strings.CutSuffix(path.Base(key), extension)
		if host, ok := hostname.Normalize(name); ok && isDocument && host == name {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return hosts, err
}
