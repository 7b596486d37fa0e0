package embeddings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

// formatVersion is the version member of the stored documents. A later format must use
// another folder, so that two releases on one storage do not overwrite each other.
const formatVersion = 1

// keepUnused is how long the vectors of a model stay after the last server has used it.
const keepUnused = 14 * 24 * time.Hour

// store keeps one model's vectors in Caddy's storage, under ard/registry/<id>/vectors/:
//
//	<name>.json                the model
//	<name>/used                written daily by each server that uses the model
//	<name>/<kind>/<hash>.json  the vectors of the source with that record
//
// All of it can be made again, so a damaged document counts as missing.
type store struct {
	records record.Store
	// name is a hash of the model's name and prefixes.
	name string
}

func newStore(cfg Config) store {
	return store{cfg.Records, hashOf(cfg.Model, cfg.QueryPrefix, cfg.DocumentPrefix)}
}

// sourceVectors is the stored document of one source.
type sourceVectors struct {
	Version int `json:"version"`
	// Model is the model's ID.
	Model string `json:"model"`
	// Vectors is keyed by the hash of an entry's or a tool's texts.
	Vectors map[string][]byte `json:"vectors"`
}

func (s store) folder() string { return s.records.Path("vectors") }

func (s store) key(suffix string) string { return s.folder() + "/" + s.name + suffix }

// load returns the zero T for a document that is missing or damaged.
func load[T any](ctx context.Context, s store, suffix string) (document T, _ error) {
	encoded, err := s.records.Storage.Load(ctx, s.key(suffix))
	// A module for S3 reports any failure as a missing key.
	isMissing := errors.Is(err, fs.ErrNotExist) && !s.records.Storage.Exists(ctx, s.key(suffix))
	if err != nil && !isMissing && !errors.Is(err, storageutil.ErrDamaged) {
		return document, fmt.Errorf("loading %s: %w", s.key(suffix), err)
	}
	if json.Unmarshal(encoded, &document) != nil {
		return *new(T), nil //nolint:nilerr // it is made again
	}
	return document, nil
}

func save[T any](ctx context.Context, s store, suffix string, document T) error {
	encoded, err := json.Marshal(document)
	if err == nil {
		err = s.records.Storage.Store(ctx, s.key(suffix), encoded)
	}
	if err != nil {
		return fmt.Errorf("storing %s: %w", s.key(suffix), err)
	}
	return nil
}

// loadModel returns nil if there is none.
func (s store) loadModel(ctx context.Context) (*model, error) {
	m, err := load[model](ctx, s, ".json")
	if m.Version != formatVersion || !m.isValid() {
		return nil, err
	}
	return &m, nil
}

func (s store) saveModel(ctx context.Context, m *model) error { return save(ctx, s, ".json", m) }

// loadVectors returns a source's vectors from one model, by the hash of their texts.
func (s store) loadVectors(ctx context.Context, m *model, source string) (map[string]vector.Vector, error) {
	stored, err := load[sourceVectors](ctx, s, "/"+source+".json")
	vectors := map[string]vector.Vector{}
	if stored.Version == formatVersion && stored.Model == m.ID {
		for hash, encoded := range stored.Vectors {
			if v, err := vector.Parse(encoded); err == nil {
				vectors[hash] = v
			}
		}
	}
	return vectors, err
}

func (s store) saveVectors(ctx context.Context, m *model, source string, vectors map[string]vector.Vector) error {
	stored := sourceVectors{formatVersion, m.ID, map[string][]byte{}}
	for hash, v := range vectors {
		stored.Vectors[hash] = v.Bytes()
	}
	return save(ctx, s, "/"+source+".json", stored)
}

// lock keeps the servers that share the storage from embedding the same texts. The
// empty source stands for the model's samples.
func (s store) lock(ctx context.Context, source string) (unlock func(), err error) {
	return s.records.Lock(ctx, record.NewKey("", "vectors/"+s.name+"/"+source))
}

// markUsed keeps other servers from deleting this model's vectors.
func (s store) markUsed(ctx context.Context) error { return save(ctx, s, "/used", time.Now().UTC()) }

// deleteUnused deletes the vectors of sources that have no record any more, and of models
// that no server uses. It ignores errors, since it runs again the next day.
func (s store) deleteUnused(ctx context.Context) {
	storage := s.records.Storage
	names, _ := storageutil.Names(ctx, storage, s.folder())
	for _, name := range names {
		other := store{s.records, name}
		used, _ := load[time.Time](ctx, other, "/used")
		unused := name != s.name && !used.IsZero() && time.Since(used) > keepUnused
		if !unused && name != s.name {
			continue
		}
		for _, kind := range []record.Kind{record.Listed, record.Submitted, record.Local, record.Mirrored} {
			sources, _ := storageutil.Names(ctx, storage, other.key("/"+string(kind)))
			for _, source := range sources {
				key := record.Key{Kind: kind, Name: source}
				if unused || s.hasNoRecord(ctx, key) {
					_ = storage.Delete(ctx, other.key("/"+key.String()+".json"))
				}
			}
		}
		if unused {
			_ = storage.Delete(ctx, other.key(".json"))
			_ = storage.Delete(ctx, other.key("/used"))
		}
	}
}

func (s store) hasNoRecord(ctx context.Context, key record.Key) bool {
	_, err := s.records.Load(ctx, key)
	return errors.Is(err, fs.ErrNotExist)
}
