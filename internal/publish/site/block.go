// Package site merges the copies of an ard block's sources into one ready-to-send
// manifest for each host, and caches it. Package source decides when the copies
// are read.
//
// A request calls [Block.Manifest] or [Block.Page]. That makes a lookup (resolve.go),
// which takes the present copy of the operator's files (files.go), of the tenant's
// document (tenant.go) and of the app's documents (app.go). If the host's site
// (site.go, cache.go) has no manifest for those copies, one is assembled (assemble.go)
// and rendered (build.go). The admin API's views are in report.go and summary.go.
package site

import (
	"cmp"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/internal/publish/discover"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// How soon each kind of source is read again, unless Config.Refresh is set.
const (
	fileRefresh   = 2 * time.Second
	tenantRefresh = time.Minute
	appRefresh    = 10 * time.Minute
	appSearch     = time.Hour
)

// Config holds the options of an ard block that its manifests depend on. {env.*} is
// resolved, and any text may hold directive.HostMarker where {host} stood.
type Config struct {
	Identity Identity
	Inline   InlineConfig
	// Files holds the paths or globs of the operator's manifest files.
	Files []string
	// Plan says what to read from the app.
	Plan discover.Plan
	// Refresh overrides each source's default, unless it is zero.
	Refresh time.Duration
	// LinkedData says whether Rendered.LinkedData is needed.
	LinkedData bool
	// Persist says whether the last good copies are also kept on disk.
	Persist bool
}

func (c *Config) refreshOr(byDefault time.Duration) time.Duration {
	return cmp.Or(c.Refresh, byDefault)
}

// Environment connects a block to the server that it runs in.
type Environment struct {
	*Shared
	Log *zap.Logger
	// Cache may be shared with other blocks that have an equal Config and Tenant.
	Cache *Cache
	// CacheSize is the size that this block asks Cache to have, in bytes. It is not part of
	// Config, so that a block whose size changes keeps its cache.
	CacheSize int64
	// Tenant is nil if the block has no tenant source.
	Tenant *Tenant
	// Listeners identifies the addresses that the server listens on.
	Listeners string
	// Ports has an item for each of those addresses, including any that has no port.
	Ports []PortRange
	// Client returns a client that reaches the app through the listener that r came in on.
	Client func(r *http.Request) routes.AnonymousClient
	// Names reports whether a host is written in the server's configuration, and so cannot have
	// been made up by a client.
	Names func(host string) bool
	// Prefixes returns the path prefixes of a host's routes.
	Prefixes func(host string) []routes.Prefix
	Exclude  Exclusions

	// reader is set for a private twin.
	reader *routes.Reader
}

// Exclusions report whether a path or an entry's name matches a pattern of Plan.Exclude.
type Exclusions struct {
	Path, Name func(string) bool
}

// Block serves the sites of one ard directive, for the life of one configuration.
type Block struct {
	cfg Config
	env Environment
	log logger
	// perHost is false if the manifest is the same for all hosts, which then share one site.
	perHost bool
	// hasInlineEntries is set if the configuration has an entry that every host serves.
	hasInlineEntries bool

	manifestFiles, dataFiles []*fileSet
	// tenants and apps are nil if the block does not have that kind of source.
	tenants *source.Refresher[tenantDocument]
	apps    *source.Refresher[struct{}]
	// appsByListener holds a refresher like apps for each listener's name. See appsOn.
	appsByListener sync.Map
	// abandoned counts the requests to the app that have timed out but not yet returned.
	abandoned atomic.Int32

	builds singleflight.Group
	// twin is nil without read_as. See private.go.
	twin *Block

	releaseCache func()
	cacheWarning rate.Sometimes
}

// New reads and checks the operator's entries and files. It reads nothing from tenants
// or the app. The block must be closed, even if there is an error.
func New(cfg Config, env Environment) (*Block, error) {
	b := &Block{cfg: cfg, env: env, log: newLogger(env.Log, &env.logged)}
	b.releaseCache = env.Cache.requestSize(env.CacheSize)
	b.cacheWarning.Interval = time.Hour
	env.folder.RaiseLimit(diskLimit(env.CacheSize))
	b.perHost = !cfg.Identity.fixed() || !cfg.Plan.Empty() || cfg.Inline.dependsOnHost()
	if env.Tenant != nil {
		b.tenants = b.newTenantRefresher()
	}
	if !cfg.Plan.Empty() {
		b.apps = b.newAppRefresher()
	}
	return b, b.load()
}

// load reads the operator's files, and checks them and the inline entries against what
// is known of the site before any request.
func (b *Block) load() error {
	ofFiles := b.loadFiles()
	var ofInline manifest.Findings
	ofInline, b.hasInlineEntries = b.checkInline()
	inlineErrors := ofInline.Only(manifest.Error)
	for i := range inlineErrors {
		inlineErrors[i].File = "" // Caddy's own part of the error names the handler.
	}
	if err := errors.Join(inlineErrors.Err(), ofFiles.Err()); err != nil {
		return err
	}
	b.log.operatorFindings("", append(ofFiles, ofInline...))
	return nil
}

// Close withdraws the block's request for a cache size. The cache shrinks if the other
// blocks that share it have asked for less.
func (b *Block) Close() {
	b.releaseCache()
	if b.twin != nil {
		b.twin.Close()
	}
}

// Site returns the origin and publisher under which the block serves a request.
func (b *Block) Site(requested web.Origin) manifest.Site {
	return b.cfg.Identity.site(requested.Host, b.cfg.Identity.originFor(requested))
}

// Cache returns the block's cache. Two blocks with the same cache serve the same manifests.
func (b *Block) Cache() *Cache { return b.env.Cache }

// Log returns the block's logger.
func (b *Block) Log() *zap.Logger { return b.env.Log }

// store returns the store on disk for the named source, or nil if persist is off.
func (b *Block) store(name string) *source.Store {
	if !b.cfg.Persist {
		return nil
	}
	return b.env.folder.Store(name)
}

// newJob returns the fields of a job that are the same for the tenant source and the app.
func newJob[T any](b *Block, host string, s *site) source.Job[T] {
	return source.Job[T]{
		Host: host, Named: b.env.Names(host),
		Pin: func() func() { return b.env.Cache.sites.pin(s) },
	}
}
