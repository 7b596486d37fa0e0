package announce

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/internal/web"
)

// version is that of the stored formats. docs/storage.md describes them.
const version = 1

// errNewer means that a later release has stored a value, which must not be overwritten.
var errNewer = errors.New("a later release has stored it")

// record is what one registry has been told of one host.
type record struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	// Server is the ID of the Caddy that made the last attempt.
	Server string `json:"server"`
	// Accepted is what the registry last accepted. It is zero if the site is not listed there.
	Accepted news `json:"accepted,omitzero"`
	// Tried is what the last attempt was about. It is zero if the site had gone.
	Tried news `json:"tried,omitzero"`
	// Failures counts the attempts since the last one that succeeded.
	Failures int `json:"failures,omitempty"`
	// NotBefore is the earliest time for another attempt, whatever changes.
	NotBefore time.Time           `json:"not_before,omitzero"`
	Last      site.RegistryAnswer `json:"last,omitzero"`
}

// news identifies a manifest. The zero value stands for a site that has none.
type news struct {
	Origin string `json:"origin"`
	ETag   string `json:"etag"`
}

func (n news) isGone() bool { return n == news{} }

func (n news) origin() web.Origin {
	origin, _ := site.ParseOrigin(n.Origin) // It is the result of Origin.String.
	return origin
}

// pause is the time until which a registry gets no request from any server.
type pause struct {
	Version int       `json:"version"`
	Until   time.Time `json:"until"`
}

// records holds one registry's records in Caddy's storage.
type records struct {
	storage certmagic.Storage
	folder  string
}

func newRecords(storage certmagic.Storage, registry Registry) records {
	return records{storageutil.Wrap(storage), path.Join("ard/announced", hash(registry.URL.String()))}
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:16])
}

func (r records) key(name string) string { return path.Join(r.folder, "sites", name+".json") }

// names returns the hash of each host that has a record.
func (r records) names(ctx context.Context) ([]string, error) {
	names, err := storageutil.Names(ctx, r.storage, path.Join(r.folder, "sites"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// load returns a zero record if the host has none.
func (r records) load(ctx context.Context, host string) (record, error) {
	return read[record](ctx, r.storage, r.key(hash(host)))
}

func (r records) save(ctx context.Context, rec record) error {
	rec.Version = version
	return write(ctx, r.storage, r.key(hash(rec.Host)), rec)
}

func (r records) delete(ctx context.Context, host string) error {
	if err := r.storage.Delete(ctx, r.key(hash(host))); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r records) pausedUntil(ctx context.Context) (time.Time, error) {
	p, err := read[pause](ctx, r.storage, path.Join(r.folder, "pause.json"))
	return p.Until, err
}

func (r records) pause(ctx context.Context, until time.Time) error {
	return write(ctx, r.storage, path.Join(r.folder, "pause.json"), pause{version, until})
}

// lock keeps other servers and configurations from announcing to the registry.
func (r records) lock(ctx context.Context) (unlock func() error, err error) {
	return storageutil.Lock(ctx, r.storage, "ard_announce_"+path.Base(r.folder), 10*time.Minute)
}

// read returns the zero value for a key that is missing or damaged. That costs one announcement.
func read[T record | pause](ctx context.Context, storage certmagic.Storage, key string) (value T, _ error) {
	data, err := storageutil.Load(ctx, storage, key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return value, err
	}
	var head struct{ Version int }
	if json.Unmarshal(data, &head) == nil && head.Version > version {
		return value, fmt.Errorf("%s: %w", key, errNewer)
	}
	var decoded T
	if json.Unmarshal(data, &decoded) == nil {
		value = decoded
	}
	return value, nil
}

func write[T record | pause](ctx context.Context, storage certmagic.Storage, key string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return storage.Store(ctx, key, data)
}
