package caddyard

import (
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/publish/announce"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
)

const appID = "ard"

func init() { caddy.RegisterModule(app{}) }

// app does what has to wait until the whole configuration is loaded. It logs each ard directive
// that no request can reach and each site that is private, saves the copies of the
// operator's files, and announces sites. The app has no options, and the first handler loads it.
type app struct {
	ctx  caddy.Context
	warn func()
	// shared is set by the first handler.
	shared *site.Shared
	// stopAnnouncing is set by Start.
	stopAnnouncing func() <-chan struct{}
}

// CaddyModule returns the Caddy module information.
func (app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appID, New: func() caddy.Module { return new(app) }}
}

// Provision prepares the warnings, which have to wait until all routes are provisioned.
func (a *app) Provision(ctx caddy.Context) error {
	a.ctx = ctx
	a.warn = sync.OnceFunc(func() {
		for finding := range published.Of(ctx).Misplaced() {
			finding.Log()
		}
	})
	return nil
}

// Start logs the findings and saves the copies. It does not wait for a site's guards to answer.
func (a *app) Start() error {
	a.warn()
	if a.shared != nil {
		a.shared.Start()
	}
	a.stopAnnouncing = announce.Start(a.ctx)
	config := published.Of(a.ctx)
	go func() {
		for finding := range config.Guarded(a.ctx) {
			finding.Log()
		}
	}()
	return nil
}

// Stop ends the announcements. If Caddy is exiting, it gives those in progress a moment to save
// their answers, so that they are not repeated.
func (a *app) Stop() error {
	if a.stopAnnouncing == nil {
		return nil
	}
	if done := a.stopAnnouncing(); caddy.Exiting() {
		select {
		case <-done:
		case <-time.After(3 * time.Second):
		}
	}
	return nil
}

// isStarting reports whether the sites would be down if the configuration that is being
// provisioned were refused. They are not if it is to replace one that has ard, or if it is only
// checked.
func isStarting() bool {
	if routes.IsOnlyChecking() {
		return false
	}
	_, err := caddy.ActiveContext().AppIfConfigured(appID)
	return err != nil
}

var (
	_ caddy.App         = (*app)(nil)
	_ caddy.Provisioner = (*app)(nil)
)
