package caddyard

import (
	"cmp"
	"encoding/json"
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

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/published"
	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/internal/store"
	"github.com/caddyard/caddy-ard/manifest"
)

func init() { caddy.RegisterModule(adminAPI{}) }

const (
	sitesPath   = "/ard/sites"
	tenantsPath = "/ard/tenants"
)

// adminAPI shows what each host serves, and manages the documents of the storage
// tenant source. It is loaded before the apps, so it looks them up per request.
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

func handleSites(w http.ResponseWriter, r *http.Request) error {
	const defaultLimit, maxLimit = 100, 10_000
	if r.Method != http.MethodGet {
		return notAllowed(w, "GET")
	}
	query, err := parameters(r, "limit", "after", "state")
	if err != nil {
		return err
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultLimit)))
	if err != nil || limit < 1 || limit > maxLimit {
		return badRequest("limit %q is not a number from 1 to %d", query.Get("limit"), maxLimit)
	}
	state := site.State(query.Get("state"))
	if !slices.Contains([]site.State{"", site.Serving, site.Alias, site.Off, site.Unavailable, site.Unread}, state) {
		return badRequest("state %q is unknown; use serving, alias, off, unavailable or unread", state)
	}
	return reply(w, http.StatusOK, activeConfig().List(r.Context(), query.Get("after"), limit, state))
}

func handleSite(w http.ResponseWriter, r *http.Request) error {
	written := strings.TrimPrefix(r.URL.Path, sitesPath+"/")
	if r.Method != http.MethodGet {
		return notAllowed(w, "GET")
	}
	host, port, ok := hostname.Split(written)
	if !ok {
		return notAHost(written)
	}
	report, ok := activeConfig().Report(r.Context(), host, port, false)
	if !ok {
		return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: fmt.Errorf("no ard directive applies to %s", written)}
	}
	return reply(w, http.StatusOK, report)
}

func storedTenants() store.Tenants { return store.NewTenants(caddy.ActiveContext().Storage()) }

func handleTenants(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet {
		return notAllowed(w, "GET")
	}
	hosts, err := storedTenants().Hosts(r.Context())
	if err != nil {
		return fmt.Errorf("listing tenants: %w", err)
	}
	return reply(w, http.StatusOK, hosts)
}

func handleTenant(w http.ResponseWriter, r *http.Request) error {
	written := strings.TrimPrefix(r.URL.Path, tenantsPath+"/")
	if written == "" {
		return handleTenants(w, r)
	}
	host, ok := hostname.Normalize(written)
	if !ok {
		return notAHost(written)
	}
	switch r.Method {
	case http.MethodGet:
		document, err := storedTenants().Get(r.Context(), host, false)
		if errors.Is(err, fs.ErrNotExist) {
			return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: fmt.Errorf("no document is stored for %s", host)}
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
		if _, err := parameters(r); err != nil {
			return err
		}
		if err := storedTenants().Delete(r.Context(), host); err != nil {
			return fmt.Errorf("deleting the document of %s: %w", host, err)
		}
		activeConfig().Expire(r.Context(), host)
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return notAllowed(w, "GET, PUT, DELETE")
}

type verdict struct {
	Findings manifest.Findings `json:"findings"`
}

func putTenant(w http.ResponseWriter, r *http.Request, host string) error {
	query, err := parameters(r, "dry_run")
	if err != nil {
		return err
	}
	dryRun, err := strconv.ParseBool(query.Get("dry_run"))
	if err != nil && query.Has("dry_run") {
		return badRequest("dry_run is %q; write dry_run=true or dry_run=false", query.Get("dry_run"))
	}
	document, err := io.ReadAll(io.LimitReader(r.Body, manifest.MaxBytes+1))
	if err != nil {
		return badRequest("reading the document: %w", err)
	}
	findings := append(manifest.Findings{}, site.CheckTenant(document, host, activeConfig().TenantSite(r.Context(), host))...)
	if findings.Err() != nil {
		return reply(w, http.StatusUnprocessableEntity, verdict{findings})
	}
	if dryRun {
		return reply(w, http.StatusOK, verdict{findings})
	}
	if err := storedTenants().Put(r.Context(), host, document); err != nil {
		return fmt.Errorf("storing the document of %s: %w", host, err)
	}
	activeConfig().Expire(r.Context(), host)
	return reply(w, http.StatusOK, verdict{findings})
}

// parameters returns a request's query, and refuses one that has other names. A
// misspelt dry_run must not store a document.
func parameters(r *http.Request, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("the query is malformed: %w", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) || len(values) > 1 {
			return nil, badRequest("the parameter %q is unknown or repeated; this request takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
	}
	return query, nil
}

func badRequest(format string, args ...any) error {
	return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: fmt.Errorf(format, args...)}
}

func reply[T site.Report | published.Page | verdict | []string](w http.ResponseWriter, status int, body T) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(body)
}

func notAllowed(w http.ResponseWriter, allowed string) error {
	w.Header().Set("Allow", allowed)
	return caddy.APIError{HTTPStatus: http.StatusMethodNotAllowed, Err: fmt.Errorf("this path takes %s", allowed)}
}

func notAHost(written string) error {
	return badRequest("%q is not a host name; end the path with one such as example.com", written)
}

var _ caddy.AdminRouter = adminAPI{}
