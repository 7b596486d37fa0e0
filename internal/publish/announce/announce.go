// Package announce tells registries of the sites whose manifest is new, has changed or has gone.
//
// Each registry has one announcer (announcer.go), which looks at the configuration's sites in turn
// (sites.go) and compares them with the records of what the registry has been told (record.go).
package announce

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/web"
)

// Registry is one announce option.
type Registry struct {
	// URL is the base URL. It has no password, and identifies the registry.
	URL    *url.URL
	Header http.Header
}

// options maps each *site.Block to its []Registry.
var options sync.Map

// Register sets the registries that a block's sites are announced to, until unregister is called.
func Register(block *site.Block, registries []Registry) (unregister func()) {
	options.Store(block, registries)
	return func() { options.Delete(block) }
}

// registriesOf returns the registries of blocks. Of those with the same URL, it keeps the first.
func registriesOf(blocks ...*site.Block) (all []Registry) {
	for _, block := range blocks {
		value, _ := options.Load(block)
		own, _ := value.([]Registry)
		for _, registry := range own {
			if !slices.ContainsFunc(all, registry.isSame) {
				all = append(all, registry)
			}
		}
	}
	return all
}

func (r Registry) isSame(other Registry) bool { return ardapi.SameRegistry(r.URL, other.URL) }

// Start announces the sites of a configuration until stop is called. The channel that stop
// returns is closed when the answers to the requests in progress have been saved.
func Start(ctx caddy.Context) (stop func() <-chan struct{}) {
	running, cancel := context.WithCancel(ctx)
	var announcers sync.WaitGroup
	for _, registry := range registriesOf(published.Of(ctx).Blocks()...) {
		log := ctx.Logger().With(zap.Stringer("registry", registry.URL))
		transport := web.ListedTransport(nil)
		a := &announcer{sites: newSites(ctx, registry), records: newRecords(ctx.Storage(), registry), transport: transport, log: log}
		announcers.Go(func() {
			defer transport.CloseIdleConnections()
			if !web.Sleep(running, startDelay) {
				return
			}
			server, err := instanceID()
			if err != nil {
				log.Warn("this server has no ID, so it may take another server's sites for its own", zap.Error(err))
			}
			a.server = server
			a.run(running)
		})
	}
	return func() <-chan struct{} {
		cancel()
		done := make(chan struct{})
		go func() {
			announcers.Wait()
			close(done)
		}()
		return done
	}
}

var instanceMu sync.Mutex

// instanceID returns Caddy's ID for this server. The first call of caddy.InstanceID makes one up, so
// calls that overlap get different ones. That of Caddy's TLS app is over once startDelay has passed.
func instanceID() (string, error) {
	instanceMu.Lock()
	defer instanceMu.Unlock()
	id, err := caddy.InstanceID()
	return id.String(), err
}

// Describe says what each of a host's registries is told, and has last answered. It sends nothing.
// A port other than zero limits it to the registries of the blocks on that port.
func Describe(ctx context.Context, config caddy.Context, host string, port uint16) (all []site.Announcement) {
	for _, m := range published.Of(config).Matches(ctx, host, port) {
		for _, registry := range registriesOf(m.Blocks...) {
			if !slices.ContainsFunc(all, func(a site.Announcement) bool { return a.Registry == registry.URL.String() }) {
				all = append(all, describe(ctx, config, registry, host))
			}
		}
	}
	return all
}

func describe(ctx context.Context, config caddy.Context, registry Registry, host string) site.Announcement {
	seen := newSites(config, registry).look(ctx, host)
	a := site.Announcement{Registry: registry.URL.String(), Withheld: seen.reason}
	if seen.state == serving {
		a.Origin = seen.origin.String()
	}
	stored := newRecords(config.Storage(), registry)
	rec, err := stored.load(ctx, host)
	if err != nil {
		a.Error = fmt.Sprint("loading the last answer: ", err)
		return a
	}
	if !rec.Last.At.IsZero() {
		a.Last = &rec.Last
	}
	if until, err := stored.pausedUntil(ctx); err == nil && until.After(time.Now()) {
		a.PausedUntil = until
	}
	return a
}
