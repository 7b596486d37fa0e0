package caddyard

import (
	"os"
	"sync"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/published"
	"github.com/caddyard/caddy-ard/internal/site"
)

const appID = "ard"

func init() { caddy.RegisterModule(app{}) }

// app does what has to wait until the whole configuration is loaded. It logs a warning for
// each ard directive that no request can reach, and saves the copies of the operator's files.
// The app has no options, and the first handler loads it.
type app struct {
	warn func()
	// shared is set by the first handler.
	shared *site.Shared
}

// CaddyModule returns the Caddy module information.
func (app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appID, New: func() caddy.Module { return new(app) }}
}

// Provision prepares the warnings, which have to wait until all routes are provisioned.
func (a *app) Provision(ctx caddy.Context) error {
	a.warn = sync.OnceFunc(func() { published.Of(ctx).LogMisplaced() })
	return nil
}

// Start logs the warnings and saves the copies.
func (a *app) Start() error {
	a.warn()
	if a.shared != nil {
		a.shared.Start()
	}
	return nil
}

// Stop has nothing to do.
func (*app) Stop() error { return nil }

// isStarting reports whether the sites would be down if the configuration that is being
// provisioned were refused. They are not if it is to replace one that has ard, or if it is only
// checked. Caddy does not tell a module that it is only checked, so the command has to.
func isStarting() bool {
	if len(os.Args) > 1 && (os.Args[1] == "validate" || os.Args[1] == "adapt") {
		return false
	}
	_, err := caddy.ActiveContext().AppIfConfigured(appID)
	return err != nil
}

var (
	_ caddy.App         = (*app)(nil)
	_ caddy.Provisioner = (*app)(nil)
)
