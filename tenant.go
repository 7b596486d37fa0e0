package caddyard

import (
	"context"
	"fmt"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/publish/tenantstore"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/tenant"
)

const tenantNamespace = "http.ard.tenants"

// loadTenant loads the module that the tenant option names.
func (h *Handler) loadTenant(ctx caddy.Context, persist bool) (*site.Tenant, error) {
	// config only serves to tell sources apart. An error is ignored, because a third-party
	// module may accept placeholders that Expand does not know.
	config, _ := directive.Expand(string(h.TenantRaw))
	module, err := ctx.LoadModule(h, "TenantRaw")
	if err != nil {
		return nil, fmt.Errorf("loading the tenant source: %w", err)
	}
	loaded, ok := module.(tenant.Source)
	if !ok {
		return nil, fmt.Errorf("module %s is not a tenant.Source", caddy.GetModuleID(module))
	}
	if _, ok := loaded.(*tenant.Storage); ok {
		config += routes.StorageIdentity(ctx.Storage())
		tenantstore.NewTenants(ctx.Storage()).RememberMarkerIn(dataFolder("markers"), persist)
	}
	t := &site.Tenant{Source: tenantSource{loaded}, Name: caddy.GetModuleName(module), Config: config}
	if file, ok := loaded.(*tenant.File); ok {
		path, _ := directive.Expand(file.Path) // the module has checked it
		folder := tenantstore.FolderOf(path)
		folder.RememberIn(dataFolder("folders"), persist)
		t.Config += folder.Identity()
		t.Local = true
		t.Unchanged = func(host, version string) bool {
			return disk.IsLocal(version) && disk.Unchanged(directive.WithHost(path, host), version)
		}
	}
	if lister, ok := loaded.(tenant.Lister); ok {
		t.Hosts = lister.Hosts
	}
	return t, nil
}

// tenantSource adapts the public tenant.Source to the internal source.Source.
type tenantSource struct{ tenant.Source }

func (t tenantSource) Read(ctx context.Context, req source.Request) (source.Result, error) {
	const maxVersion = 256 // A longer version is dropped, since one is kept for every host.
	doc, err := t.Load(ctx, req.Host, req.Version)
	switch {
	case err != nil:
		return source.Result{}, err
	case doc.Absent:
		return source.Result{Outcome: source.Absent}, nil
	case doc.Unchanged:
		return source.Result{Outcome: source.Unchanged, Version: req.Version}, nil
	case len(doc.Body) > manifest.MaxBytes:
		return source.Result{}, web.TooLargeError(manifest.MaxBytes)
	case len(doc.Version) > maxVersion:
		doc.Version = ""
	}
	return source.Result{Outcome: source.Found, Body: doc.Body, Version: strings.Clone(doc.Version)}, nil
}
