package tenantstore

import (
	"context"
	"errors"
	"io/fs"
	"math"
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
	// seen holds markerContent once the marker has been loaded.
	seen note
	// checkAt is the Unix time from which ensureMarker goes to the storage again.
	checkAt atomic.Int64
}

// markers maps the routes.StorageIdentity of each storage to its *marker.
var markers sync.Map

// RememberMarkerIn sets the local folder in which a file records that the marker has
// been seen. Unless write is set, an existing file is used but none is created.
func (t Tenants) RememberMarkerIn(folder string, write bool) {
	t.marker.seen.keepIn(folder, routes.StorageIdentity(t.storage), markerContent, write)
}

func (m *marker) setSeen() {
	m.seen.set(markerContent)
	m.checkAt.Store(math.MaxInt64)
}

// confirmAbsence returns an error if the storage's "does not exist" may be due to an outage.
func (t Tenants) confirmAbsence(ctx context.Context) error {
	_, err := t.storage.Load(ctx, markerKey)
	switch {
	case err == nil:
		t.marker.setSeen()
	case t.marker.seen.get() == "":
		return nil
	case errors.Is(err, fs.ErrNotExist):
		t.marker.checkAt.Store(0)
		return errOutage
	}
	return err
}

// ensureMarker stores the marker if it is missing. It must be called only after the storage
// has been seen to work. A read-only storage simply gets no marker.
func (t Tenants) ensureMarker(ctx context.Context) {
	m, now := t.marker, time.Now().Unix()
	if now < m.checkAt.Load() {
		return
	}
	m.checkAt.Store(now + 60)
	if _, err := t.storage.Load(ctx, markerKey); err == nil || t.storage.Exists(ctx, markerKey) {
		m.setSeen()
	} else if errors.Is(err, fs.ErrNotExist) && t.storage.Store(ctx, markerKey, []byte(markerContent)) == nil {
		_ = t.confirmAbsence(ctx) // This sets seen if the marker exists now.
	}
}
