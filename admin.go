package caddyard

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/admin"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/publish/announce"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/publish/tenantstore"
	"github.com/caddyard/caddy-ard/manifest"
)

func init() { caddy.RegisterModule(adminAPI{}) }

const (
	sitesPath   = "/ard/sites"
	tenantsPath = "/ard/tenants"
)

// adminAPI shows what each host serves, and manages the documents of the storage
// tenant source. Caddy loads it before the apps, so it looks up the running
// configuration on each request.
type adminAPI struct{}

// CaddyModule returns the Caddy module information.
func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.ard", New: func() caddy.Module { return new(adminAPI) }}
}

// Routes returns the routes under /ard/.
func (adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{
		{Pattern: sitesPath, Handler: caddy.AdminHandlerFunc(handleSites)},
		{Pattern: sitesPath + "/", Handler: caddy.AdminHandlerFunc(handleSite)},
		{Pattern: tenantsPath, Handler: caddy.AdminHandlerFunc(handleTenants)},
		{Pattern: tenantsPath + "/", Handler: caddy.AdminHandlerFunc(handleTenant)},
	}
}

func activeConfig() published.Config { return published.Of(caddy.ActiveContext()) }

// handleSites serves GET /ard/sites.
func handleSites(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet {
		return admin.NotAllowed(w, "GET")
	}
	query, err := admin.Parameters(r, "limit", "after", "state", "has")
	if err != nil {
		return err
	}
	limit, err := admin.Limit(query)
	if err != nil {
		return err
	}
	filter, err := parseFilter(query)
	if err != nil {
		return err
	}
	return admin.Reply(w, http.StatusOK, activeConfig().List(r.Context(), query.Get("after"), limit, filter))
}

func parseFilter(query url.Values) (published.Filter, error) {
	filter := published.Filter{State: site.State(query.Get("state"))}
	if filter.State != "" && !slices.Contains(site.States, filter.State) {
		return filter, admin.BadRequest("state %q is unknown; use serving, alias, off, unavailable or unread, or write has=errors,stale", filter.State)
	}
	for _, list := range query["has"] {
		for problem := range strings.SplitSeq(list, ",") {
			switch strings.TrimSpace(problem) {
			case "errors":
				filter.Errors = true
			case "stale":
				filter.Stale = true
			default:
				return filter, admin.BadRequest("has %q is unknown; write has=errors, has=stale, or has=errors,stale for either", problem)
			}
		}
	}
	return filter, nil
}

// handleSite serves GET /ard/sites/<host>[:<port>].
func handleSite(w http.ResponseWriter, r *http.Request) error {
	written := strings.TrimPrefix(r.URL.Path, sitesPath+"/")
	if r.Method != http.MethodGet {
		return admin.NotAllowed(w, "GET")
	}
	host, port, ok := hostname.Split(written)
	if !ok {
		return admin.NotAHost(written)
	}
	report, ok := activeConfig().Report(r.Context(), host, port, false)
	if !ok {
		return admin.NotFound("no ard directive applies to %s", written)
	}
	report.Announcements = announce.Describe(r.Context(), caddy.ActiveContext(), host, port)
	return admin.Reply(w, http.StatusOK, report)
}

func storedTenants() tenantstore.Tenants {
	return tenantstore.NewTenants(caddy.ActiveContext().Storage())
}

// handleTenants serves GET /ard/tenants.
func handleTenants(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet {
		return admin.NotAllowed(w, "GET")
	}
	hosts, err := storedTenants().Hosts(r.Context())
	if err != nil {
		return fmt.Errorf("listing tenants: %w", err)
	}
	return admin.Reply(w, http.StatusOK, hosts)
}

// handleTenant serves GET, PUT and DELETE of /ard/tenants/<host>.
func handleTenant(w http.ResponseWriter, r *http.Request) error {
	written := strings.TrimPrefix(r.URL.Path, tenantsPath+"/")
	if written == "" {
		return handleTenants(w, r)
	}
	host, ok := hostname.Normalize(written)
	if !ok {
		return admin.NotAHost(written)
	}
	switch r.Method {
	case http.MethodGet:
		document, err := storedTenants().Get(r.Context(), host, false)
		if errors.Is(err, fs.ErrNotExist) {
			return admin.NotFound("no document is stored for %s", host)
		} else if err != nil {
			return fmt.Errorf("reading the document of %s: %w", host, err)
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, err = w.Write(document) //nolint:gosec // served as JSON, with nosniff
		return err
	case http.MethodPut:
		return putTenant(w, r, host)
	case http.MethodDelete:
		if _, err := admin.Parameters(r); err != nil {
			return err
		}
		if err := storedTenants().Delete(r.Context(), host); err != nil {
			return fmt.Errorf("deleting the document of %s: %w", host, err)
		}
		activeConfig().Expire(r.Context(), host)
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return admin.NotAllowed(w, "GET, PUT, DELETE")
}

// putResponse is the body of the response to a PUT, whether the document was accepted or
// not.
type putResponse struct {
	Findings manifest.Findings `json:"findings"`
}

// putTenant checks a document, and stores it unless it has an error or dry_run is set.
func putTenant(w http.ResponseWriter, r *http.Request, host string) error {
	query, err := admin.Parameters(r, "dry_run")
	if err != nil {
		return err
	}
	dryRun, err := strconv.ParseBool(query.Get("dry_run"))
	if err != nil && query.Has("dry_run") {
		return admin.BadRequest("dry_run is %q; write dry_run=true or dry_run=false", query.Get("dry_run"))
	}
	document, err := io.ReadAll(io.LimitReader(r.Body, manifest.MaxBytes+1))
	if err != nil {
		return admin.BadRequest("reading the document: %w", err)
	}
	findings := append(manifest.Findings{}, site.CheckTenant(document, host, activeConfig().TenantSite(r.Context(), host))...)
	if findings.Err() != nil {
		return admin.Reply(w, http.StatusUnprocessableEntity, putResponse{findings})
	}
	if dryRun {
		return admin.Reply(w, http.StatusOK, putResponse{findings})
	}
	if err := storedTenants().Put(r.Context(), host, document); err != nil {
		return fmt.Errorf("storing the document of %s: %w", host, err)
	}
	activeConfig().Expire(r.Context(), host)
	return admin.Reply(w, http.StatusOK, putResponse{findings})
}

var _ caddy.AdminRouter = adminAPI{}
