package tenant

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/publish/tenantstore"
)

func init() { caddy.RegisterModule(File{}) }

// File reads each site's document from a file of its own. If the folder has had documents
// and seems to be unmounted, that is a failure, and switches no site off.
type File struct {
	// The path of a site's file, which must contain `{host}`, such as
	// `/srv/ard/{host}.json`. Only regular files are read. A symbolic link must be
	// relative, and must stay inside the folder before the first `{host}`.
	Path string `json:"path,omitempty"`

	// path is Path with {env.*} resolved.
	path   string
	folder *tenantstore.Folder
}

// CaddyModule returns the Caddy module information.
func (File) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.ard.tenants.file", New: func() caddy.Module { return new(File) }}
}

// Provision resolves and checks the path.
func (f *File) Provision(caddy.Context) error { return f.compile() }

func (f *File) compile() error {
	path, err := directive.Expand(f.Path)
	if err != nil {
		return err
	}
	path = filepath.Clean(path)
	if !directive.HasHost(path) {
		return fmt.Errorf("the tenant path %q lacks {host}; write one such as /srv/ard/{host}.json, or use file for a manifest that all hosts share", f.Path)
	}
	f.path, f.folder = path, tenantstore.FolderOf(path)
	return nil
}

// Load implements Source.
func (f *File) Load(ctx context.Context, host, version string) (Document, error) {
	if disk.Unchanged(directive.WithHost(f.path, host), version) {
		return Document{Unchanged: true}, nil
	}
	body, version, err := f.folder.Read(ctx, host)
	if errors.Is(err, fs.ErrNotExist) {
		return Document{Absent: true}, nil
	}
	return Document{Body: body, Version: version}, err
}

// Hosts implements Lister.
func (f *File) Hosts(context.Context) ([]string, error) { return f.folder.Hosts() }

// UnmarshalCaddyfile sets up the source from Caddyfile tokens. Syntax:
//
//	file <path with {host}>
func (f *File) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if err := directive.Line(d, "tenant file <path with {host}>", &f.Path); err != nil || directive.HasEnv(f.Path) {
		return err
	}
	return directive.At(d.Token(), f.compile())
}

var (
	_ Source                = (*File)(nil)
	_ Lister                = (*File)(nil)
	_ caddy.Provisioner     = (*File)(nil)
	_ caddyfile.Unmarshaler = (*File)(nil)
)
