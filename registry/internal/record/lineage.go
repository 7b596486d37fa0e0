package record

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"

	"github.com/caddyard/caddy-ard/internal/storageutil"
)

// latestKey is the stored document that names the latest record of a lineage. A lineage is the
// series of records that one crawl option has had, since a new header gives it a new key.
type latestKey struct {
	Version int    `json:"version"`
	Key     string `json:"key"`
}

func (s Store) lineagePath(lineage string) string {
	return s.Path("latest/" + NewKey("", lineage).Name + ".json")
}

func (s Store) loadLatestKey(ctx context.Context, lineage string) (Key, error) {
	encoded, err := storageutil.Load(ctx, s.Storage, s.lineagePath(lineage))
	if err != nil {
		return Key{}, err
	}
	var stored latestKey
	if json.Unmarshal(encoded, &stored) == nil && stored.Version == 1 {
		if key, ok := ParseKey(stored.Key); ok {
			return key, nil
		}
	}
	return Key{}, fs.ErrNotExist
}

// SetLatest notes that a record is the latest of a lineage.
func (s Store) SetLatest(ctx context.Context, lineage string, key Key) error {
	if stored, err := s.loadLatestKey(ctx, lineage); err == nil && stored == key {
		return nil
	}
	return s.Storage.Store(ctx, s.lineagePath(lineage), fmt.Appendf(nil, `{"version":1,"key":%q}`, key))
}

// LoadLatest returns the latest record of a lineage, or fs.ErrNotExist.
func (s Store) LoadLatest(ctx context.Context, lineage string) (*Record, error) {
	key, err := s.loadLatestKey(ctx, lineage)
	if err != nil {
		return nil, err
	}
	return s.Load(ctx, key)
}
