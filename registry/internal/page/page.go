// Package page is a registry's search page for people.
package page

import (
	"net/http"

	"github.com/caddyard/caddy-ard/registry/internal/api"
)

// Serve answers a GET, HEAD or POST for the base path, and returns the status.
func Serve(w http.ResponseWriter, _ *http.Request, _ api.Registry) int {
	w.WriteHeader(http.StatusNotImplemented)
	return http.StatusNotImplemented
}
