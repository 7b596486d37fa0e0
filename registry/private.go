package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// A registry with read_as has two catalogs, each with an index of its own. The private one reads
// the local sites as the option says, and keeps all that it learns of them in memory. The other is
// the catalog that the registry would have without the option. So no route has to filter, nothing
// private is in the storage, and the only decision is which of the two answers a request.

// openCatalog is the second of those. Most such registries refuse every outsider, so it starts
// only once it is needed.
type openCatalog struct {
	once   sync.Once
	start  func()
	run    *catalog.Run
	stop   func()
	doubts rate.Sometimes
}

func newOpenCatalog(h *Handler, poolKey string) *openCatalog {
	c := &openCatalog{stop: func() {}, doubts: rate.Sometimes{Interval: time.Hour}}
	local := newLocalSites(h, nil)
	c.start = func() {
		// Only an index in OpenSearch can fail to start.
		if run, stop, err := h.startCatalog(poolKey, local); err == nil {
			c.run, c.stop = run, stop
		}
	}
	return c
}

// get returns nil if the configuration has ended without needing the catalog.
func (c *openCatalog) get() *catalog.Run {
	c.once.Do(c.start)
	return c.run
}

func (c *openCatalog) close() {
	c.once.Do(func() {})
	c.stop()
}

// runFor returns the catalog that answers an admitted request, or nil if there is none yet.
func (h *Handler) runFor(r *http.Request, standsFor string, private bool) *catalog.Run {
	run := h.awaitStart(r)
	if run == nil || h.open == nil || private && h.gate.ShowsPrivate(r, standsFor) {
		return run
	}
	if private {
		h.open.doubts.Do(func() { h.logWarning(r.Host, published.WithheldFromRequest) })
	}
	return h.open.get()
}

func (h *Handler) logWarning(site string, f manifest.Finding) {
	h.config.Log.Warn("registry warning", zap.String("site", site), zap.String("code", string(f.Code)), zap.Stringer("finding", f))
}

// isLocalKey returns a function that reports whether a key or a folder in a store is for a local
// site's record, inspections, tools or vectors.
func isLocalKey(store record.Store) func(key string) bool {
	return func(key string) bool {
		return slices.Contains(strings.Split(strings.TrimPrefix(key, store.Path("")), "/"), string(record.Local))
	}
}

func (h *Handler) compileReader(errs *[]error) *routes.Reader {
	if h.ReadAs == nil {
		return nil
	}
	addr, header, err := directive.ExpandReadAs(h.ReadAs.IP, h.ReadAs.Headers)
	*errs = append(*errs, err)
	if h.Local == nil {
		*errs = append(*errs, errors.New("read_as applies to local; add local, or send a header to a crawl target with header in its block"))
	}
	if h.OpenSearch != nil {
		*errs = append(*errs, errors.New("read_as cannot be used with index opensearch, where other servers would find the private entries; "+
			"give the private sites a registry of their own, with this one as its upstream"))
	}
	return &routes.Reader{Addr: addr, Header: header}
}

// withheld returns a warning for each host on which an outsider can reach the entries, and where
// read_as therefore has no effect. It only advises: each request is judged for itself.
func (h *Handler) withheld(ctx context.Context) []published.BlockFinding {
	return h.withheldOn(ctx, h.listeners())
}

func (h *Handler) withheldOn(ctx context.Context, listeners []routes.Listener) (findings []published.BlockFinding) {
	if h.reader == nil || h.Public {
		return nil
	}
	for _, pattern := range h.hostPatterns(listeners) {
		var open []string
		for _, l := range listeners {
			for _, route := range []string{"GET /", "POST /search", "POST /explore", "GET /agents", "POST /mcp", "GET /v0.1/servers"} {
				method, path, _ := strings.Cut(route, " ")
				client := routes.AnonymousClient{Host: routes.ExampleHost(pattern), Listener: l.Local, TLS: l.TLS, ClientIPHeaders: l.Server.ClientIPHeaders}
				if path != "/" || h.hasPage {
					if path = h.basePath + path; !slices.Contains(open, path) && h.gate.Answers(ctx, client, method, path) {
						open = append(open, path)
					}
				}
			}
		}
		if len(open) > 0 {
			because := fmt.Sprintf("an anonymous outsider can reach the registry on %s at %s", pattern, strings.Join(open, ", "))
			findings = append(findings, published.BlockFinding{Site: pattern, Finding: published.Withheld(because, published.GuardOrPublic)})
		}
	}
	return findings
}
