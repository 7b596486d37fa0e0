package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/admin"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func init() { caddy.RegisterModule(adminAPI{}) }

const (
	sourcesPath = "/ard/registry/sources"
	indexPath   = "/ard/registry/index"
)

// adminAPI shows a registry's sources, crawls one on request, forgets a
// submission, and shows or rebuilds an index in OpenSearch.
type adminAPI struct{}

// CaddyModule returns the Caddy module information.
func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.ard_registry", New: func() caddy.Module { return new(adminAPI) }}
}

// Routes returns the routes under /ard/registry/.
func (adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{
		{Pattern: sourcesPath, Handler: caddy.AdminHandlerFunc(handleSources)},
		{Pattern: sourcesPath + "/", Handler: caddy.AdminHandlerFunc(handleSource)},
		{Pattern: indexPath, Handler: caddy.AdminHandlerFunc(handleIndex)},
	}
}

// requestedRuns returns the running registries with the id in the request's query, once they
// have loaded their records. The default is the only id in the configuration, or else defaultID.
// others names the further parameters that the query may have.
func requestedRuns(r *http.Request, others ...string) ([]*catalog.Run, error) {
	query, err := admin.Parameters(r, append([]string{"id"}, others...)...)
	if err != nil {
		return nil, err
	}
	id := query.Get("id")
	var ids []string
	for _, h := range running() {
		ids = append(ids, h.config.Store.ID)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	if id == "" && len(ids) == 1 {
		id = ids[0]
	}
	var runs []*catalog.Run
	for _, h := range running() {
		if run := h.run.Load(); run.Store.ID == cmp.Or(id, defaultID) {
			if err := run.Loaded(r.Context()); err != nil {
				return nil, caddy.APIError{HTTPStatus: http.StatusServiceUnavailable, Err: err}
			}
			runs = append(runs, run)
		}
	}
	if len(runs) == 0 {
		return nil, admin.NotFound("no registry has the id %q; the ids are: %s", cmp.Or(id, defaultID), cmp.Or(strings.Join(ids, ", "), "none"))
	}
	return runs, nil
}

func handleSources(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet {
		return admin.NotAllowed(w, "GET")
	}
	runs, err := requestedRuns(r, "limit", "after")
	if err != nil {
		return err
	}
	query := r.URL.Query()
	limit, err := admin.Limit(query)
	if err != nil {
		return err
	}
	reply := struct {
		catalog.SourcePage
		Findings manifest.Findings `json:"findings,omitempty"`
	}{SourcePage: catalog.Sources(r.Context(), runs, query.Get("after"), limit)}
	for _, h := range running() {
		if slices.Contains(runs, h.run.Load()) {
			for _, f := range h.withheld(r.Context()) {
				reply.Findings = append(reply.Findings, f.Finding)
			}
		}
	}
	return admin.Reply(w, http.StatusOK, reply)
}

func handleSource(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodPost && r.Method != http.MethodDelete {
		return admin.NotAllowed(w, "POST, DELETE")
	}
	written := strings.TrimPrefix(r.URL.Path, sourcesPath+"/")
	host, port, ok := hostname.Split(written)
	if !ok {
		return admin.NotAHost(written)
	}
	runs, err := requestedRuns(r, "changes")
	if err != nil {
		return err
	}

	crawled, forgotten := catalog.SourcePage{}, false
	for _, run := range runs {
		var runErr error
		if r.Method == http.MethodPost {
			var page catalog.SourcePage
			if r.URL.Query().Has("changes") {
				page, runErr = run.CrawlChanges(r.Context(), host, port)
			} else {
				page, runErr = run.CrawlNow(r.Context(), host, port)
			}
			crawled.Sources = append(crawled.Sources, page.Sources...)
		} else {
			var found bool
			found, runErr = run.Forget(r.Context(), host, port)
			forgotten = forgotten || found
		}
		err = errors.Join(err, runErr)
	}
	switch {
	case errors.Is(err, index.ErrUnavailable):
		return caddy.APIError{HTTPStatus: http.StatusServiceUnavailable, Err: fmt.Errorf("the change is stored, and will be indexed later: %w", err)}
	case err != nil:
		return err
	case forgotten:
		w.WriteHeader(http.StatusNoContent)
		return nil
	case r.Method == http.MethodDelete:
		return admin.NotFound("%s has not been submitted; to keep out any source, add it to block", written)
	case len(crawled.Sources) == 0:
		return admin.NotFound("no source is on %s; add it to crawl, or submit it", written)
	}
	return admin.Reply(w, http.StatusOK, crawled)
}

// handleIndex describes a registry's indexes in OpenSearch. A POST also starts to rebuild
// them.
func handleIndex(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet && r.Method != http.MethodPost {
		return admin.NotAllowed(w, "GET, POST")
	}
	runs, err := requestedRuns(r)
	if err != nil {
		return err
	}
	var reply struct {
		Indexes []index.Status `json:"indexes"`
	}
	status := http.StatusOK
	for _, run := range runs {
		shared := run.Shared
		if shared == nil || slices.ContainsFunc(reply.Indexes, func(listed index.Status) bool { return listed.Alias == shared.Status().Alias }) {
			continue
		}
		if r.Method == http.MethodPost {
			if err := run.Rebuild(r.Context()); err != nil {
				return caddy.APIError{HTTPStatus: http.StatusServiceUnavailable, Err: fmt.Errorf("starting the rebuild: %w", err)}
			}
			status = http.StatusAccepted
		}
		reply.Indexes = append(reply.Indexes, shared.Status())
	}
	if len(reply.Indexes) == 0 {
		return admin.NotFound("this path is for a registry with index opensearch; the embedded index is built anew at each start")
	}
	return admin.Reply(w, status, reply)
}

var _ caddy.AdminRouter = adminAPI{}
