package caddyard

import (
	"sync"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/published"
)

const appID = "ard"

func init() { caddy.RegisterModule(app{}) }

// app warns of ard directives that can have no effect. A handler cannot do so
// itself, because it is provisioned before the routes around it. The app has no
// options, and the first handler loads it.
type app struct {
	warn func()
}

// CaddyModule returns the Caddy module information.
func (app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appID, New: func() caddy.Module { return new(app) }}
}

// Provision keeps the context for later.
func (a *app) Provision(ctx caddy.Context) error {
	a.warn = sync.OnceFunc(func() { published.Of(ctx).LogMisplaced() })
	return nil
}

// Start runs once all routes are provisioned.
func (a *app) Start() error {
	a.warn()
	return nil
}

// Stop has nothing to do.
func (*app) Stop() error { return nil }

var (
	_ caddy.App         = (*app)(nil)
	_ caddy.Provisioner = (*app)(nil)
)
