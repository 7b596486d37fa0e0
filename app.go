package caddyard

import (
	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/published"
)

const appID = "ard"

func init() { caddy.RegisterModule(app{}) }

// app warns of ard directives that can have no effect. A handler cannot do so
// itself, because it is provisioned before the routes around it. The app has no
// options, and the first handler loads it.
type app struct {
	ctx     caddy.Context
	started bool
}

// CaddyModule returns the Caddy module information.
func (app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appID, New: func() caddy.Module { return new(app) }}
}

// Provision keeps the context for Start.
func (a *app) Provision(ctx caddy.Context) error {
	a.ctx = ctx
	return nil
}

// Start runs once all routes are provisioned.
func (a *app) Start() error {
	a.started = true
	published.Of(a.ctx).LogMisplaced()
	return nil
}

// Stop has nothing to do.
func (*app) Stop() error { return nil }

// Cleanup gives the warnings to caddy validate, which starts no app.
func (a *app) Cleanup() error {
	if !a.started {
		return a.Start()
	}
	return nil
}

var (
	_ caddy.App          = (*app)(nil)
	_ caddy.Provisioner  = (*app)(nil)
	_ caddy.CleanerUpper = (*app)(nil)
)
