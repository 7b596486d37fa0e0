package routes

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/certmagic"
)

// UnwrapStorage returns the module under any wrappers.
func UnwrapStorage(storage certmagic.Storage) certmagic.Storage {
	if wrapper, ok := storage.(interface{ Unwrap() certmagic.Storage }); ok {
		return UnwrapStorage(wrapper.Unwrap())
	}
	return storage
}

// StorageIdentity returns a string that differs between storages. Caddy gives them no name, so
// a module is known by its configuration. The string may contain credentials, and must not be
// logged.
func StorageIdentity(storage certmagic.Storage) string {
	storage = UnwrapStorage(storage)
	if named, ok := storage.(fmt.Stringer); ok {
		return fmt.Sprintf("%T %s", storage, named)
	}
	config, _ := json.Marshal(storage) // After an error, only the type is used.
	return fmt.Sprintf("%T %s", storage, config)
}

// registerReadOnlyStorage registers the module on first use, so that it does not appear in
// caddy list-modules.
var registerReadOnlyStorage = sync.OnceFunc(func() { caddy.RegisterModule(readOnlyStorage{}) })

// wrapReadOnly returns the JSON of a readOnlyStorage around a storage module. storage is
// nil for Caddy's default storage.
func wrapReadOnly(storage json.RawMessage) json.RawMessage {
	registerReadOnlyStorage()
	wrapper := jsonObject{"module": []byte(`"ard_read_only"`)}
	if storage != nil {
		wrapper["storage"] = storage
	}
	return marshalRaw(wrapper)
}

// readOnlyStorage reads from another storage module, and ignores all writes.
type readOnlyStorage struct {
	certmagic.Storage `json:"-"`
	StorageRaw        json.RawMessage `json:"storage,omitempty" caddy:"namespace=caddy.storage inline_key=module"`
}

func (readOnlyStorage) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "caddy.storage.ard_read_only", New: func() caddy.Module { return new(readOnlyStorage) }}
}

func (s *readOnlyStorage) Provision(ctx caddy.Context) error {
	if s.StorageRaw == nil {
		s.Storage = caddy.DefaultStorage
		return nil
	}
	module, err := ctx.LoadModule(s, "StorageRaw")
	if err != nil {
		return fmt.Errorf("loading the storage module: %w", err)
	}
	s.Storage, err = module.(caddy.StorageConverter).CertMagicStorage()
	return err
}

func (s *readOnlyStorage) CertMagicStorage() (certmagic.Storage, error) { return s, nil }

// Unwrap returns the real storage, which StorageIdentity needs.
func (s *readOnlyStorage) Unwrap() certmagic.Storage { return s.Storage }

func (*readOnlyStorage) Store(context.Context, string, []byte) error { return nil }
func (*readOnlyStorage) Delete(context.Context, string) error        { return nil }
func (*readOnlyStorage) Lock(context.Context, string) error          { return nil }
func (*readOnlyStorage) Unlock(context.Context, string) error        { return nil }
