package record

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/internal/web"
)

// ErrUnreadable means that a record is there, but is damaged or from a newer release.
var ErrUnreadable = errors.New("the stored crawl result cannot be read")

// ErrNewer means that a record is in a later format. It wraps ErrUnreadable.
var ErrNewer = fmt.Errorf("%w, since a newer release has written it; it is left as it is", ErrUnreadable)

// Key names a record.
type Key struct {
	Kind Kind
	Name string
}

// NewKey returns the key for a source's identity. The name is a hash, since the identity
// may contain a secret or be too long for a file name.
func NewKey(kind Kind, identity string) Key {
	return Key{kind, fmt.Sprintf("%.16x", sha256.Sum256([]byte(identity)))}
}

func (k Key) String() string { return string(k.Kind) + "/" + k.Name }

// ParseKey is the inverse of String. It reports false for any other text.
func ParseKey(text string) (Key, bool) {
	kind, name, _ := strings.Cut(text, "/")
	key := Key{Kind(kind), name}
	return key, slices.Contains([]Kind{Listed, Submitted, Local, Mirrored}, key.Kind) && name != "" && strings.Trim(name, "0123456789abcdef") == ""
}

// Store holds the records of one registry id.
type Store struct {
	// Storage is a result of storageutil.Wrap.
	Storage certmagic.Storage
	ID      string
}

// Path returns the storage key for a name in this registry's folder.
func (s Store) Path(name string) string { return "ard/registry/" + s.ID + "/" + name }

func (s Store) file(key Key) string { return s.Path(key.String() + ".json") }

// Load returns a record, or fs.ErrNotExist.
func (s Store) Load(ctx context.Context, key Key) (*Record, error) {
	encoded, err := storageutil.Load(ctx, s.Storage, s.file(key))
	if errors.Is(err, storageutil.ErrDamaged) {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	} else if err != nil {
		return nil, err
	}
	r := new(Record)
	if json.Unmarshal(encoded, r) == nil && r.Version == formatVersion {
		r.dropScripts()
		return r, nil
	}
	// The other members may have any shape in a later format.
	var head struct{ Version int }
	if json.Unmarshal(encoded, &head) == nil && head.Version > formatVersion {
		return nil, fmt.Errorf("%s: %w", s.file(key), ErrNewer)
	}
	return nil, fmt.Errorf("%s: %w, since it is damaged", s.file(key), ErrUnreadable)
}

// Save replaces a record atomically.
func (s Store) Save(ctx context.Context, key Key, r *Record) error {
	r.Version = formatVersion
	var encoded bytes.Buffer
	enc := json.NewEncoder(&encoded)
	enc.SetEscapeHTML(false) // Escaping would change the entries' bytes.
	if err := enc.Encode(r); err != nil {
		return err
	}
	return s.Storage.Store(ctx, s.file(key), encoded.Bytes())
}

// Delete removes a record, if there is one, and what has been learnt of its entries.
func (s Store) Delete(ctx context.Context, key Key) error {
	if err := s.SaveInspections(ctx, key, nil); err != nil {
		return err
	}
	if err := s.Storage.Delete(ctx, s.file(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Keys returns the keys of all records of a kind.
func (s Store) Keys(ctx context.Context, kind Kind) (keys []Key, err error) {
	names, err := storageutil.Names(ctx, s.Storage, s.Path(string(kind)))
	for _, name := range names {
		keys = append(keys, Key{kind, name})
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return keys, err
}

// A lock that is not free after these times is given up, so that a storage that hangs ends no work for good.
const (
	shortWait = time.Minute
	longWait  = 10 * time.Minute
)

// Lock keeps all servers that share the storage from crawling a source, until unlock is called.
func (s Store) Lock(ctx context.Context, key Key) (unlock func(), err error) {
	return s.lock(ctx, key.Name, longWait)
}

// LockSaving keeps them from replacing or deleting a record. Unlike Lock, it is held only briefly.
func (s Store) LockSaving(ctx context.Context, key Key) (unlock func(), err error) {
	return s.lockBriefly(ctx, "save_"+key.Name)
}

// LockInspecting keeps them from reading the same documents and servers.
func (s Store) LockInspecting(ctx context.Context, key Key) (unlock func(), err error) {
	return s.lock(ctx, "inspect_"+key.Name, longWait)
}

// LockIndex keeps all servers that share the storage from building a shared index, until unlock is called.
func (s Store) LockIndex(ctx context.Context, alias string) (unlock func(), err error) {
	return s.lock(ctx, "index_"+alias, longWait)
}

// lockBriefly takes a lock that nobody holds for long. It tries for two seconds, because modules
// for SQL do not wait for a lock, but fail.
func (s Store) lockBriefly(ctx context.Context, name string) (unlock func(), err error) {
	for began := time.Now(); ; web.Sleep(ctx, 100*time.Millisecond) {
		if unlock, err = s.lock(ctx, name, shortWait); err == nil || ctx.Err() != nil || time.Since(began) >= 2*time.Second {
			return unlock, err
		}
	}
}

func (s Store) lock(ctx context.Context, name string, wait time.Duration) (unlock func(), err error) {
	release, err := storageutil.Lock(ctx, s.Storage, "ard_registry_"+s.ID+"_"+name, wait)
	if err != nil {
		return nil, err
	}
	return func() { _ = release() }, nil // If that fails, the lock expires by itself.
}
