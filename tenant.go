package caddyard

import (
	"context"
	"fmt"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/tenant"
)

const tenantNamespace = "http.ard.tenants"

// loadTenant loads the guest module that has the tenants' documents, if there is one.
func (h *Handler) loadTenant(ctx caddy.Context, into *site.Config) error {
	if h.TenantRaw == nil {
		return nil
	}
	module, err := ctx.LoadModule(h, "TenantRaw")
	if err != nil {
		return fmt.Errorf("loading the tenant source: %w", err)
	}
	source, ok := module.(tenant.Source)
	if !ok {
		return fmt.Errorf("module %s is not a tenant.Source", caddy.GetModuleID(module))
	}
	_, local := source.(*tenant.File)
	into.Tenant = &site.Tenant{
		Name:  caddy.GetModuleName(module),
		Local: local,
		Load: func(ctx context.Context, host, version string) (site.Document, error) {
			doc, err := source.Load(ctx, host, version)
			return site.Document(doc), err
		},
	}
	return nil
}
