// Package tenantstore keeps tenants' documents in Caddy's storage, and reads them from a
// folder. For both, it tells a deleted document from an outage.
//
// The stored format is one key for each host, ard/tenants/<host>.json, whose
// value is the document exactly as it was sent, in parts if it is too large for the
// storage. Released versions have written it, so it must stay readable.
package tenantstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/caddyserver/certmagic"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/storageutil"
)

const (
	folder    = "ard/tenants"
	extension = ".json"
)

// Tenants is the set of stored documents. Hosts must be normalised.
type Tenants struct {
	storage certmagic.Storage
	marker  *marker
}

// NewTenants returns the documents in a storage. It does no I/O.
func NewTenants(storage certmagic.Storage) Tenants {
	m, _ := markers.LoadOrStore(routes.StorageIdentity(storage), new(marker))
	return Tenants{storageutil.Wrap(storage), m.(*marker)}
}

func key(host string) string { return folder + "/" + host + extension }

// Get returns a document, or fs.ErrNotExist if it is certain that there is none. If existed
// is set, the document has been read before, and its absence is checked twice.
func (t Tenants) Get(ctx context.Context, host string, existed bool) ([]byte, error) {
	document, err := t.storage.Load(ctx, key(host))
	switch {
	case err == nil:
		t.ensureMarker(ctx)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENAMETOOLONG): // The longest host names are too long for a file name.
		if err := t.confirmAbsence(ctx); err != nil {
			return nil, err
		}
		if existed { // An outage may have ended just before the marker was loaded.
			exists := t.storage.Exists(ctx, key(host))
			if document, err = t.Get(ctx, host, false); exists && errors.Is(err, fs.ErrNotExist) {
				err = fmt.Errorf("%s exists, but the storage has not returned it", key(host))
			}
			return document, err
		}
		err = fs.ErrNotExist
	}
	return document, err
}

// Put replaces a document atomically.
func (t Tenants) Put(ctx context.Context, host string, document []byte) error {
	err := t.storage.Store(ctx, key(host), document)
	if err == nil {
		t.ensureMarker(ctx)
	}
	return err
}

// Delete removes a document, if there is one.
func (t Tenants) Delete(ctx context.Context, host string) error {
	if err := t.storage.Delete(ctx, key(host)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return t.confirmAbsence(ctx)
}

// Hosts returns the hosts that have a document, in order.
func (t Tenants) Hosts(ctx context.Context) ([]string, error) {
	var names []string
	var err error
	// An empty listing may be a failed one, and the outage may end just before the marker is loaded.
	for try := 0; try < 3 && len(names) == 0 && err == nil; try++ {
		if names, err = storageutil.Names(ctx, t.storage, folder); errors.Is(err, fs.ErrNotExist) || err == nil && len(names) == 0 {
			err = t.confirmAbsence(ctx)
		}
	}
	hosts := []string{}
	for _, name := range names {
		if host, ok := hostname.Normalize(name); ok && host == name {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}
