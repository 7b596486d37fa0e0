// Package canned makes fixed answers for tests. Unlike testbed, it does not link Caddy.
package canned

import (
	"io"
	"net/http"
	"strings"
)

// Reply answers every request alike. Headers have the form "Name: value", and
// of two with one name, the later counts.
func Reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
