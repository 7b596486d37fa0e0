// Package caddyard is a Caddy module that makes a site discoverable by AI agents
// through Agentic Resource Discovery (ARD).
//
// Importing it registers the ard directive and handler, the tenant sources, the
// /ard/ routes of the admin API, and the caddy ard commands.
package caddyard

import (
	"encoding/json"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	_ "github.com/caddyard/caddy-ard/internal/cli" // the caddy ard commands
	"github.com/caddyard/caddy-ard/internal/publish/announce"
	"github.com/caddyard/caddy-ard/internal/publish/inject"
	"github.com/caddyard/caddy-ard/internal/publish/page"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
)

func init() { caddy.RegisterModule(Handler{}) }

// Handler serves a site's ARD manifest at `/.well-known/ard.json`, redirects
// `/.well-known/ai-catalog.json` to it, and advertises it in the site's pages.
//
// It needs at least one source of entries: `entries`, `files`, `discover` or `tenant`.
// Text and URL values may contain `{env.*}`, which is resolved when the configuration
// is loaded, and `{host}`, which is the host name of the request.
//
// The manifest is only served to a client that the site's routes would let in at its
// path, even if their authentication or other guards come later in the route.
type Handler struct {
	// Serves the manifest to every client that reaches this handler, whatever guards come
	// later in the route, and with what `read_as` has read. Default: false.
	Public bool `json:"public,omitempty"`

	// The site's public address, as `scheme://host[:port]`. Relative URLs in entries are
	// resolved against it. Set it if the site has several names or is behind a CDN.
	// Default: the scheme and Host of each request.
	Origin string `json:"origin,omitempty"`

	// The domain in the identifiers of the site's entries, as in
	// `urn:air:<publisher>:<name>`. Default: the origin's host.
	Publisher string `json:"publisher,omitempty"`

	// Describes who publishes the manifest. Default: the `host` of the first source that
	// has one, or else just the site's host name.
	Host *Host `json:"host,omitempty"`

	// The resources to list. If several sources use one identifier, `entries` wins over
	// `files`, then `tenant`, and then `discover`.
	Entries []Entry `json:"entries,omitempty"`

	// Paths or globs of manifest files whose entries are listed. Edits take effect without
	// a reload. If an edit breaks a file, its last good copy stays in service.
	Files []string `json:"files,omitempty"`

	// If set, the app behind this handler is searched for documents such as OpenAPI
	// descriptions, agent cards and MCP servers, and each becomes an entry. Only what an
	// anonymous visitor can read is listed, unless `read_as` is set.
	Discover *Discover `json:"discover,omitempty"`

	// The client that `discover` and `from` read the app as, on the hosts that the configuration
	// names. What only that client can read is served only where an anonymous outsider is
	// refused, or if `public` is set. Default: an anonymous outsider.
	ReadAs *ReadAs `json:"read_as,omitempty"`

	// The names of entries that `discover` leaves out, and the paths that it never
	// requests. A path starts with `/`. Both may contain `*`, as in Caddy's path matcher.
	Exclude []string `json:"exclude,omitempty"`

	// The module that provides each host's own document, for hosting many sites with one
	// handler. If it is set, the handler does nothing for a host without a document.
	TenantRaw json.RawMessage `json:"tenant,omitempty" caddy:"namespace=http.ard.tenants inline_key=source"`

	// How long after a read a source is read again, provided that the site gets requests.
	// Default: 2s for files, 1m for other tenant sources, and 10m for the app's documents.
	Refresh caddy.Duration `json:"refresh,omitempty"`

	// Whether the last good copies of files, and of the app's and the tenants' documents, are
	// also kept in Caddy's data directory, so that they can be served if Caddy restarts while
	// their source is down or broken. Default: true.
	Persist *bool `json:"persist,omitempty"`

	// How many bytes of memory the block may use for the sites that have a document or that a
	// site block names. Other hosts, which a client may have made up, share an additional
	// quarter of this size. When the cache is full, the least recently used sites are dropped,
	// and read again on their next request. Default: 256 MiB. Minimum: 1 MiB.
	CacheSize int64 `json:"cache_size,omitempty"`

	// The registries that are told when a site first serves a manifest, and when that changes or
	// goes. Only public sites that the configuration or a tenant source names are announced.
	// Default: none.
	Announce []Announce `json:"announce,omitempty"`

	// How to answer on the manifest's former path, `/.well-known/ai-catalog.json`:
	// `redirect` to the current path, `serve` the manifest there too, or `off` to leave
	// the path to the next handler. Default: `redirect`.
	Legacy string `json:"legacy,omitempty"`

	// Whether HTML responses and `/` get a Link header that points to the manifest.
	// Default: true.
	LinkHeader *bool `json:"link_header,omitempty"`

	// The pages that get a `<link rel="ard">` in their head. Default: `/`.
	LinkTag *Pages `json:"link_tag,omitempty"`

	// The pages that get the entries as JSON-LD in their head. Default: none.
	JSONLD *Pages `json:"json_ld,omitempty"`

	// Whether `/robots.txt` gets an `Agentmap` line that points to the manifest.
	// Default: false.
	Agentmap bool `json:"agentmap,omitempty"`

	sites       *site.Block
	gate        *routes.Gate
	tagPaths    caddyhttp.MatchPath // the pages that get the link tag
	jsonLDPaths caddyhttp.MatchPath // the pages that get JSON-LD
	logger      *zap.Logger

	// reader is nil without read_as. doubts limits the warnings on requests that it has no effect on.
	reader *routes.Reader
	doubts *rate.Sometimes

	// editingRoutes is a copy of the routes that follow this handler. In the copy, a page is
	// edited before encode compresses it.
	editingRoutes routes.Tail
	heads         *inject.HeadCache

	// release holds the functions that Cleanup calls.
	release []func()
}

// CaddyModule returns the Caddy module information.
func (Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.ard", New: func() caddy.Module { return new(Handler) }}
}

// Provision checks the configuration and the operator's files. It uses no
// network, since caddy validate runs it too.
func (h *Handler) Provision(ctx caddy.Context) error {
	h.logger = ctx.Logger()
	c := h.compile()
	if len(c.errs) > 0 {
		c.checkEntries() // site.New will not be reached, and the operator should see all errors at once.
		return c.err()
	}
	h.tagPaths, h.jsonLDPaths = c.tagPaths, c.jsonLDPaths
	h.reader, h.doubts = c.reader, &rate.Sometimes{Interval: time.Hour}
	h.gate = routes.NewGate(ctx, h, h.Public)
	tails := share(h, tailsKey(ctx.Done()), func() *routes.Tails { return routes.NewTails(page.WrapEncode) })
	h.editingRoutes, h.heads = tails.After(ctx, h), new(inject.HeadCache)
	if err := registerMetrics(ctx.GetMetricsRegistry()); err != nil {
		return err
	}

	env, err := h.environment(ctx, c.site)
	if err != nil {
		return err
	}
	env.Exclude = c.exclude
	h.sites, err = site.New(c.site, env)
	h.release = append(h.release, published.Register(h, h.sites, h.gate), announce.Register(h.sites, c.registries), h.sites.Close) // even after an error
	if err != nil || h.reader == nil {
		return err
	}
	return h.sites.AddPrivateTwin(h.reader, h.privateCache(env.Cache, c.site))
}

// Cleanup releases what the handler shares with others. Caddy also calls it after a
// failed Provision. Reads in progress are stopped by the configuration's context.
func (h *Handler) Cleanup() error {
	for _, release := range h.release {
		release()
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddy.CleanerUpper          = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
