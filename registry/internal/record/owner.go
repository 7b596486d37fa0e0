package record

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil"
)

// Owner returns a random text that identifies these records, and stores one if there is
// none. A shared index is marked with it, so that no other registry mistakes that index for
// its own.
func (s Store) Owner(ctx context.Context) (string, error) {
	owner, err := s.loadOwner(ctx)
	if owner != "" || err != nil {
		return owner, err
	}
	unlock, err := s.lockBriefly(ctx, "owner")
	if err != nil {
		return "", err
	}
	defer unlock()
	if owner, err = s.loadOwner(ctx); owner != "" || err != nil {
		return owner, err
	}
	return s.createOwner(ctx)
}

// createOwner stores a new owner. With a module for S3, the lock has kept nobody out, and the
// reads may have failed. So it first stores a probe, and goes on only if one listing shows that
// probe, no other server's, and no owner. The probe's name sorts after owner.json, so a listing
// that is cut short lacks it too.
func (s Store) createOwner(ctx context.Context) (string, error) {
	const limit = time.Minute // Any probe that is twice as old has been left behind.
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	owner := rand.Text()
	probe := fmt.Sprintf("probe-%d-%.8s", time.Now().Unix(), strings.ToLower(rand.Text()))
	defer s.Storage.Delete(context.WithoutCancel(ctx), s.Path(probe+".json")) //nolint:errcheck // It soon counts no more.
	if err := s.Storage.Store(ctx, s.Path(probe+".json"), []byte(`{"version":1}`)); err != nil {
		return "", err
	}
	names, err := storageutil.Names(ctx, s.Storage, strings.TrimSuffix(s.Path(""), "/"))
	if err != nil {
		return "", err
	}
	isRival := func(name string) bool {
		seconds, _, _ := strings.Cut(strings.TrimPrefix(name, "probe-"), "-")
		at, _ := strconv.ParseInt(seconds, 10, 64)
		return name != probe && time.Since(time.Unix(at, 0)) < 2*limit
	}
	if !slices.Contains(names, probe) || slices.Contains(names, "owner") || slices.ContainsFunc(names, isRival) {
		return "", fmt.Errorf("%s cannot be read yet, since the storage is failing or another server is storing it", s.Path("owner.json"))
	}
	return owner, s.Storage.Store(ctx, s.Path("owner.json"), fmt.Appendf(nil, `{"version":1,"owner":%q}`, owner))
}

// RequireOwner is like Owner, for a caller that has seen the owner before. If that is missing
// now, the storage is down or has been lost, so RequireOwner returns an error and stores nothing.
func (s Store) RequireOwner(ctx context.Context) (string, error) {
	owner, err := s.loadOwner(ctx)
	if owner == "" && err == nil {
		err = fmt.Errorf("%s is no longer in the storage; bring the storage back, or else delete the index and restart Caddy", s.Path("owner.json"))
	}
	return owner, err
}

func (s Store) loadOwner(ctx context.Context) (string, error) {
	encoded, err := s.Storage.Load(ctx, s.Path("owner.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	var stored struct{ Owner string }
	if err == nil && (json.Unmarshal(encoded, &stored) != nil || stored.Owner == "") {
		err = fmt.Errorf("%s is damaged; restore it, or delete it and the index", s.Path("owner.json"))
	}
	return stored.Owner, err
}
