// Package registry is a Caddy module that turns a site into a registry for Agentic Resource
// Discovery (ARD): it crawls publishers' manifests, and answers natural-language searches.
//
// Importing it registers the ard_registry directive and handler, the /ard/registry/ routes
// of the admin API, and everything that the parent package registers.
package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	caddyard "github.com/caddyard/caddy-ard" // also for the ard directive, and the caddy ard commands
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/api"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/searchpage"
)

func init() { caddy.RegisterModule(new(Handler)) }

// Handler is an ARD registry. It answers on `/search`, `/explore`, `/agents`,
// `/submit`, `/mcp`, `/v0.1/servers` and `/` below its base path, serves a manifest of
// its own, and passes all other requests on.
//
// It needs at least one source: `crawls`, `crawl_files`, `local`, `mirrors` or `submit`. Text
// values may contain `{env.*}`, which is resolved when the configuration is loaded.
//
// It only answers a client that the site's routes would let in at the same path, even if
// their authentication or other guards come later in the route.
//
// After a search it sets these placeholders, for use with `log_append`:
//
// Placeholder | Description
// ------------|------------
// `{http.ard_registry.search.text}` | The text that was searched for
// `{http.ard_registry.search.results}` | The number of results in the reply
type Handler struct {
	// Answers every client that reaches this handler, whatever guards come later in the
	// route, and with what `read_as` has read. Default: false.
	Public bool `json:"public,omitempty"`

	// The name shown to people. It may contain `{host}`. Default: `{host} registry`.
	Name string `json:"name,omitempty"`

	// The path that the routes are under. Default: the root.
	BasePath string `json:"base_path,omitempty"`

	// Keeps the records of two registries apart in one storage. Servers that share
	// the storage and the id share the submissions and the crawling. Of the registries
	// with `submit` in one configuration, at most one may leave it out. Default: `default`.
	ID string `json:"id,omitempty"`

	// The publishers to crawl.
	Crawls []Crawl `json:"crawls,omitempty"`

	// Paths of files with a domain or URL on each line. Edits need no reload.
	CrawlFiles []string `json:"crawl_files,omitempty"`

	// MCP registries whose servers are listed too. They are asked hourly for what has changed.
	Mirrors []Mirror `json:"mirrors,omitempty"`

	// If set, the sites that this Caddy publishes are indexed.
	Local *Local `json:"local,omitempty"`

	// The client that `local` reads as, on the hosts that the configuration names in full. What
	// only that client can read is served only where an anonymous outsider is refused, or if
	// `public` is set. It is kept in memory alone. Default: an anonymous outsider.
	ReadAs *caddyard.ReadAs `json:"read_as,omitempty"`

	// If set, anyone who can reach `/submit` can have a domain crawled.
	Submit *Submit `json:"submit,omitempty"`

	// Domains that are left out, with their subdomains.
	Block []string `json:"block,omitempty"`

	// How soon a source is crawled again. Default: 24h.
	Recrawl caddy.Duration `json:"recrawl,omitempty"`

	// Which entries' documents and MCP servers are read, to learn their tools and whether they are
	// up: `own` for those within the registered domain that the manifest came from, `all` to lift
	// that for `crawls`, `crawl_files`, `local` and `mirrors`, or `off`. No tool is ever called. Default: `own`.
	Inspect string `json:"inspect,omitempty"`

	// How soon they are read again. Those of a submission are read at its recrawl. Default: 1h.
	Recheck caddy.Duration `json:"recheck,omitempty"`

	// If set, entries are ranked by meaning as well as by keywords.
	Embeddings *Embeddings `json:"embeddings,omitempty"`

	// If set, the index is in OpenSearch, where many servers can share it. By
	// default it is in memory.
	OpenSearch *OpenSearch `json:"opensearch,omitempty"`

	// Other registries whose results are merged with this one's, or that clients are
	// referred to. At most 16.
	Upstreams []Upstream `json:"upstreams,omitempty"`

	// Whether the base path has a search page for people. Default: true.
	Page *bool `json:"page,omitempty"`

	compiled
	ctx       caddy.Context
	gate      *routes.Gate
	upstreams []*federation.Upstream
	// run is set, and started is closed, once the configuration starts.
	run     atomic.Pointer[catalog.Run]
	started chan struct{}
	// open is set before run, if some requests must not be answered from that. See private.go.
	open       *openCatalog
	unregister func()
}

// Crawl lists publishers to crawl. The operator has chosen them, so they may be on
// private networks.
type Crawl struct {
	// Domains, origins, or URLs of manifests. Required.
	Targets []string `json:"targets,omitempty"`

	// Other domains whose entries the targets may publish. `*` allows all.
	// By default, a target may publish entries only for its own host.
	Publishers []string `json:"publishers,omitempty"`

	// Headers to send to each target's own origin, such as Authorization.
	Headers http.Header `json:"headers,omitempty"`
}

// Local selects which of the sites that this Caddy publishes are indexed.
type Local struct {
	// Patterns, as for Caddy's host matcher. Default: all hosts.
	Hosts []string `json:"hosts,omitempty"`
}

// Submit configures `POST /submit`, by which anyone can ask for a site to be crawled.
type Submit struct {
	// Private networks, in CIDR notation, that the crawler may reach for a submitted
	// URL or a link in a document. By default, those must be public HTTPS addresses.
	Allow []string `json:"allow,omitempty"`

	// Networks, in CIDR notation, whose clients may make any number of submissions an hour.
	// A host that one of them has submitted does not count towards the limits on its
	// registered domain, and has those limits to itself.
	Exempt []string `json:"exempt,omitempty"`

	// How many bytes of memory the submitted entries may take. Past it, new submissions are
	// refused. Default: a quarter of the process's memory limit, or no limit with `opensearch`.
	MaxMemory int64 `json:"max_memory,omitempty"`
}

// CaddyModule returns the Caddy module information.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.ard_registry", New: func() caddy.Module { return new(Handler) }}
}

// Provision checks the configuration. It uses no network, because caddy validate
// runs it too. Crawling begins later, when Caddy starts the app.
func (h *Handler) Provision(ctx caddy.Context) (err error) {
	if h.compiled, err = h.compile(); err != nil {
		return err
	}
	for _, path := range h.config.Files {
		if fileErr := crawl.CheckFile(ctx, path); fileErr != nil {
			err = errors.Join(err, fmt.Errorf("crawl_file: %w", fileErr))
		}
	}
	loaded, appErr := ctx.App(appID)
	if err = errors.Join(err, appErr, registerMetrics(ctx.GetMetricsRegistry())); err != nil {
		return err
	}
	h.ctx, h.started = ctx, make(chan struct{})
	h.gate = routes.NewGate(ctx, h, h.Public)
	h.config.Log = ctx.Logger()
	h.config.Store.Storage = storageutil.Wrap(ctx.Storage())
	h.config.OnCrawl = crawlCounter(h.config.Store.ID)
	h.upstreams = newUpstreams(h.upstreamConfigs, h.config.Store.ID, ctx.Logger())
	h.unregister = published.RegisterCheck(h, h.withheld)
	return loaded.(*app).add(h)
}

// Cleanup is also called after a failed Provision. The app stops the background work.
func (h *Handler) Cleanup() error {
	if h.unregister != nil {
		h.unregister()
	}
	return nil
}

// These two routes are served here. The others are named by api.Route.
const (
	routeManifest = "manifest"
	routePage     = "page"
)

// matchRoute returns the name of the request's route, and its path below the base path.
// The name is empty if the request is not for the registry.
func (h *Handler) matchRoute(r *http.Request) (route, path string) {
	if r.URL.Path == manifest.Path || r.URL.Path == manifest.LegacyPath {
		return routeManifest, ""
	}
	path, ok := strings.CutPrefix(r.URL.Path, h.basePath)
	path = cmp.Or(path, "/")
	switch {
	case !ok || path[0] != '/':
		return "", ""
	case path != "/":
		return api.Route(path), path
	case h.hasPage && (r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodPost):
		return routePage, path
	}
	return "", ""
}

// ServeHTTP serves the API, the search page and the registry's manifest, and passes
// all other requests to the next handler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	route, path := h.matchRoute(r)
	origin, ok := web.NewOrigin(routes.IsHTTPS(r), r.Host)
	if route == "" || !ok {
		return next.ServeHTTP(w, r)
	}
	basePath := strippedPrefix(r) + h.basePath
	standsFor := ""
	if same := sameAs(r.Method, route, path); same != path {
		standsFor = basePath + same
	}
	if route == api.ServersRoute && h.guardsMissServers(r, basePath) {
		standsFor = basePath + "/agents"
	}
	if !h.gate.Admits(r, standsFor) {
		return next.ServeHTTP(w, r)
	}
	private := h.gate.IsPrivate(r, "") || standsFor != "" && h.gate.IsPrivate(r, standsFor)

	base := origin.String() + (&url.URL{Path: basePath}).EscapedPath()
	reg := api.Registry{Name: h.nameFor(origin.Host), Base: base, Private: private, Upstreams: h.upstreams}
	if route == routeManifest {
		respond.Fixed(w, r, reg.Manifest(), private)
		return nil
	}
	reg.Run = h.runFor(r, standsFor, private)
	if reg.Run == nil && route == routePage {
		return caddyhttp.Error(http.StatusServiceUnavailable, catalog.ErrUnavailable)
	}
	reg.Client = h.submitter(r)
	reg.OnSearch = searchObserver(h.config.Store.ID, r)

	// The API and the page get a copy of the request whose path is relative to the base.
	relative := new(*r)
	relative.URL = &url.URL{Path: path, RawQuery: r.URL.RawQuery}
	var status int
	if route == routePage {
		reg.Upstreams = h.upstreamsForPage(w, r, basePath)
		status = searchpage.Serve(w, relative, reg)
	} else {
		status = reg.Serve(w, relative, route)
	}
	countRequest(h.config.Store.ID, route, status)
	return nil
}

// sameAs returns the usual path of what a request does, so that a guard on that path also covers
// the other ways to do it.
func sameAs(method, route, path string) string {
	switch {
	case route == routePage && method == http.MethodPost:
		return "/submit"
	case path == "/"+route+"/", route == api.ServersRoute:
		return "/" + route
	}
	return path
}

// guardsMissServers reports whether the site names the paths that it guards, and has /agents but not
// /v0.1/servers among them. Both list the same entries.
func (h *Handler) guardsMissServers(r *http.Request, basePath string) bool {
	return !h.Public && !h.gate.IsPrivate(r, basePath+"/"+api.ServersRoute) &&
		h.gate.GuardsPath(r, basePath+"/agents") && !h.gate.GuardsPath(r, basePath+"/any-other-path")
}

// upstreamsForPage returns the upstreams that the page may ask. They are asked with the operator's
// keys, so only for a client that is let in at /search. No shared cache may keep such a page, whatever
// the site has said of its open ones.
func (h *Handler) upstreamsForPage(w http.ResponseWriter, r *http.Request, basePath string) []*federation.Upstream {
	if len(h.upstreams) == 0 || r.URL.Query().Get("q") == "" {
		return nil
	}
	if h.gate.HasGuards() && !strings.Contains(w.Header().Get("Cache-Control"), "no-store") {
		w.Header().Set("Cache-Control", "private, no-cache")
	}
	if !h.gate.AnswersClient(r, http.MethodPost, basePath+"/search") {
		return nil
	}
	return h.upstreams
}

// awaitStart returns the running catalog, or nil. Caddy may start the HTTP app before
// ours, so an early request waits for up to a second.
func (h *Handler) awaitStart(r *http.Request) *catalog.Run {
	if run := h.run.Load(); run != nil {
		return run
	}
	select {
	case <-h.started:
	case <-r.Context().Done():
	case <-time.After(time.Second):
	}
	return h.run.Load()
}

// strippedPrefix returns the prefix that a handle_path has removed from the request's path.
func strippedPrefix(r *http.Request) string {
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL.Path
	if r.URL.Path == "/" && !strings.HasSuffix(original, "/") { // Caddy turns an empty path into a slash.
		original += "/"
	}
	if prefix, ok := strings.CutSuffix(original, r.URL.Path); ok && !strings.Contains(prefix, "//") {
		return prefix
	}
	return ""
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddy.CleanerUpper          = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
