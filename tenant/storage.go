package tenant

import (
	"context"
	"errors"
	"io/fs"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/publish/tenantstore"
)

func init() { caddy.RegisterModule(Storage{}) }

// Storage reads each site's document from the key `ard/tenants/<host>.json` in
// Caddy's configured storage, where the admin API's `/ard/tenants/<host>` puts it.
type Storage struct {
	tenants tenantstore.Tenants
}

// CaddyModule returns the Caddy module information.
func (Storage) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.ard.tenants.storage", New: func() caddy.Module { return new(Storage) }}
}

// Provision finds the configured storage.
func (s *Storage) Provision(ctx caddy.Context) error {
	s.tenants = tenantstore.NewTenants(ctx.Storage())
	return nil
}

// Load implements Source. Asking the storage when a key was modified would cost as much
// as reading it, so the version records only that the document existed.
func (s *Storage) Load(ctx context.Context, host, version string) (Document, error) {
	body, err := s.tenants.Get(ctx, host, version != "")
	if errors.Is(err, fs.ErrNotExist) {
		return Document{Absent: true}, nil
	}
	return Document{Body: body, Version: "stored"}, err
}

// Hosts implements Lister.
func (s *Storage) Hosts(ctx context.Context) ([]string, error) { return s.tenants.Hosts(ctx) }

// UnmarshalCaddyfile sets up the source from Caddyfile tokens. Syntax:
//
//	storage
func (*Storage) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	return directive.Line(d, "tenant storage")
}

var (
	_ Source                = (*Storage)(nil)
	_ Lister                = (*Storage)(nil)
	_ caddy.Provisioner     = (*Storage)(nil)
	_ caddyfile.Unmarshaler = (*Storage)(nil)
)
