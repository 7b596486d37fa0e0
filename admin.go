package caddyard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/internal/store"
	"github.com/caddyard/caddy-ard/manifest"
)

func init() { caddy.RegisterModule(adminAPI{}) }

const (
	sitesPath   = "/ard/sites/"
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
		{Pattern: sitesPath, Handler: caddy.AdminHandlerFunc(handleSite)},
		{Pattern: tenantsPath, Handler: caddy.AdminHandlerFunc(handleTenants)},
		{Pattern: tenantsPath + "/", Handler: caddy.AdminHandlerFunc(handleTenant)},
	}
}

func handleSite(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet {
		return notAllowed(w, "GET")
	}
	written := strings.TrimPrefix(r.URL.Path, sitesPath)
	host, port, ok := hostname.Split(written)
	if !ok {
		return notAHost(written)
	}
	// Of several listeners, the one in use tells most, and then the one with TLS.
	var best site.Report
	bestRank := -1
	for _, match := range routes.Handlers[*Handler](r.Context(), host, manifest.Path) {
		if port != 0 && int(port) != match.Port {
			continue
		}
		origin, inUse := match.Handler.sites.LastOrigin(host)
		if !inUse {
			origin, _ = site.NewOrigin(match.Request.TLS != nil, match.Request.Host)
		}
		if rank := rankOf(inUse, origin.HTTPS); rank > bestRank || best.State == site.StateOff {
			best, bestRank = match.Handler.sites.Report(match.Request, origin), rank
		}
	}
	if bestRank < 0 {
		return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: fmt.Errorf("no ard directive applies to %s", written)}
	}
	return reply(w, http.StatusOK, best)
}

func rankOf(conditions ...bool) (rank int) {
	for _, holds := range conditions {
		if rank *= 2; holds {
			rank++
		}
	}
	return rank
}

func storedTenants() store.Tenants { return store.Tenants{Storage: caddy.ActiveContext().Storage()} }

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
		document, err := storedTenants().Get(r.Context(), host)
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
		if err := storedTenants().Delete(r.Context(), host); err != nil {
			return fmt.Errorf("deleting the document of %s: %w", host, err)
		}
		expire(r, host)
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return notAllowed(w, "GET, PUT, DELETE")
}

type verdict struct {
	Findings manifest.Findings `json:"findings"`
}

func putTenant(w http.ResponseWriter, r *http.Request, host string) error {
	document, err := io.ReadAll(io.LimitReader(r.Body, manifest.MaxBytes+1))
	if err != nil {
		return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: fmt.Errorf("reading the document: %w", err)}
	}
	origin := site.Origin{Host: host, HTTPS: true}
	var configured manifest.Site
	for _, match := range routes.Handlers[*Handler](r.Context(), host, manifest.Path) {
		configured = cmp.Or(configured, match.Handler.sites.TenantSite(origin))
	}
	identity := cmp.Or(configured, manifest.Site{Origin: origin.String(), Publisher: manifest.PublisherFor(host)})

	findings := append(manifest.Findings{}, site.CheckTenant(document, host, identity)...)
	if findings.Err() != nil {
		return reply(w, http.StatusUnprocessableEntity, verdict{findings})
	}
	if err := storedTenants().Put(r.Context(), host, document); err != nil {
		return fmt.Errorf("storing the document of %s: %w", host, err)
	}
	expire(r, host)
	return reply(w, http.StatusOK, verdict{findings})
}

// expire makes a change count at once on this server. Others see it within refresh.
func expire(r *http.Request, host string) {
	for _, match := range routes.Handlers[*Handler](r.Context(), host, manifest.Path) {
		match.Handler.sites.Expire(r.Context(), host)
	}
}

func reply[T site.Report | verdict | []string](w http.ResponseWriter, status int, body T) error {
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
	return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: fmt.Errorf("%q is not a host name; end the path with one such as example.com", written)}
}

var _ caddy.AdminRouter = adminAPI{}
