package record

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
)

// Owner returns a random text that identifies these records, and stores one if there is
// none. A shared index is marked with it, so that no other registry mistakes that index for
// its own.
func (s Store) Owner(ctx context.Context) (string, error) {
	owner, err := s.loadOwner(ctx)
	if owner != "" || err != nil {
		return owner, err
	}
	unlock, err := s.lock(ctx, "owner")
	if err != nil {
		return "", err
	}
	defer unlock()
	if owner, err = s.loadOwner(ctx); owner != "" || err != nil {
		return owner, err
	}
	owner = rand.Text()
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
