package tenantstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyard/caddy-ard/internal/routes"
)

// Some storage modules report an outage as "does not exist", which would switch
// every tenant off. So a marker key is stored beside the documents. Once the marker has
// been seen, a document counts as missing only if the marker can still be loaded.
const (
	markerKey     = "ard/marker"
	markerContent = "caddy-ard marker 1\n"
)

var errOutage = errors.New("the storage says that " + markerKey + " does not exist, so it seems to be down; if it was emptied on purpose, store any tenant's document again")

// marker is what this process knows of one storage's marker.
type marker struct {
	// seen is set once the marker has been loaded.
	seen atomic.Bool
	// triedAt is the Unix time at which ensureMarker last went to the storage.
	triedAt atomic.Int64
	// missed is set when the marker is found missing, and makes ensureMarker run again.
	missed atomic.Bool
	// file is the path of a local file whose existence shows, after a restart, that the
	// marker has been seen. It is created only if write is set.
	file  atomic.Pointer[string]
	write atomic.Bool
}

// markers maps the routes.StorageIdentity of each storage to its *marker.
var markers sync.Map

// RememberMarkerIn sets the local folder in which a file records that the marker has
// been seen. Unless write is set, an existing file is used but none is created.
func (t Tenants) RememberMarkerIn(folder string, write bool) {
	t.marker.write.Store(write)
	t.marker.file.Store(new(filepath.Join(folder, fmt.Sprintf("%.16x", sha256.Sum256([]byte(routes.StorageIdentity(t.storage)))))))
}

func (m *marker) wasSeen() bool {
	if file := m.file.Load(); !m.seen.Load() && file != nil {
		_, err := os.Stat(*file)
		return err == nil
	}
	return m.seen.Load()
}

func (m *marker) setSeen() {
	alreadySeen := m.seen.Swap(true)
	if file := m.file.Load(); !alreadySeen && file != nil && m.write.Load() {
		// Errors are ignored, since the file matters only for a restart during an outage.
		_ = os.MkdirAll(filepath.Dir(*file), 0o700)
		_ = os.WriteFile(*file, []byte(markerContent), 0o600)
	}
}

// confirmAbsence returns an error if the storage's "does not exist" may be due to an outage.
func (t Tenants) confirmAbsence(ctx context.Context) error {
	_, err := t.storage.Load(ctx, markerKey)
	switch {
	case err == nil:
		t.marker.setSeen()
	case !t.marker.wasSeen():
		return nil
	case errors.Is(err, fs.ErrNotExist):
		t.marker.missed.Store(true)
		return errOutage
	}
	return err
}

// ensureMarker stores the marker if it is missing. It must be called only after the storage
// has been seen to work. A read-only storage simply gets no marker.
func (t Tenants) ensureMarker(ctx context.Context) {
	m, now := t.marker, time.Now().Unix()
	if !m.missed.Swap(false) && (m.seen.Load() || now-m.triedAt.Load() < 60) {
		return
	}
	m.triedAt.Store(now)
	if _, err := t.storage.Load(ctx, markerKey); err == nil || t.storage.Exists(ctx, markerKey) {
		m.setSeen()
	} else if errors.Is(err, fs.ErrNotExist) && t.storage.Store(ctx, markerKey, []byte(markerContent)) == nil {
		_ = t.confirmAbsence(ctx) // This sets seen if the marker exists now.
	}
}
