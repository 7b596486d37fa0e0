// Package api answers on a registry's routes, as ARD v0.91 section 5.3 has them.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
)

// The limits of a request.
const (
	maxBody    = 64 << 10
	maxText    = 2000
	maxFilters = 32
	maxFacets  = 16
)

// Registry is a registry as one request sees it.
type Registry struct {
	*catalog.Run
	Name string
	// Base is the URL that the routes are under, with no slash at its end.
	Base   string
	Client netip.Addr
}

// route is one of the API's paths.
type route struct {
	name, method string
	serve        func(Registry, http.ResponseWriter, *http.Request) error
}

var routes = []route{
	{"search", http.MethodPost, Registry.serveSearch},
	{"explore", http.MethodPost, Registry.serveExplore},
	{"agents", http.MethodGet, Registry.serveAgents},
	{"submit", http.MethodPost, Registry.serveSubmit},
	{"mcp", http.MethodPost, Registry.serveMCP},
}

// Route returns the name of the route for a path below the base, or nothing. A
// slash at the end makes no difference, since a redirect would break clients.
func Route(path string) string {
	name, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	for _, r := range routes {
		if r.name == name && (rest == "" || name == "agents") {
			return name
		}
	}
	return ""
}

// Serve answers on a route, and returns the status. r's path must be the one below the base.
func (reg Registry) Serve(w http.ResponseWriter, r *http.Request, name string) int {
	var to route
	for _, to = range routes {
		if to.name == name {
			break
		}
	}
	h := w.Header()
	if h.Get("Access-Control-Allow-Origin") == "" {
		h.Set("Access-Control-Allow-Origin", "*")
	}
	h.Set("Access-Control-Expose-Headers", "Retry-After")
	h.Set("X-Content-Type-Options", "nosniff")
	var err error
	switch allowed := to.method + ", OPTIONS"; {
	case r.Method == http.MethodOptions:
		h.Set("Allow", allowed)
		h.Set("Access-Control-Allow-Methods", allowed)
		h.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, *")
		h.Set("Access-Control-Max-Age", "86400")
		w.WriteHeader(http.StatusNoContent)
		return http.StatusNoContent
	case r.Method != to.method && (r.Method != http.MethodHead || to.method != http.MethodGet):
		h.Set("Allow", allowed)
		err = &Error{Status: http.StatusMethodNotAllowed, Code: invalidArgument, Message: "/" + name + " takes " + to.method}
	default:
		if err = reg.Ready(r.Context()); err == nil {
			err = to.serve(reg, w, r)
		}
	}
	if err == nil {
		return http.StatusOK
	}
	failure := reg.Explain(err)
	if failure.RetryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(failure.RetryAfter))
	}
	reply(w, failure.Status, failure)
	return failure.Status
}

const invalidArgument = "INVALID_ARGUMENT"

// Error is a failure as a client is told of it.
type Error struct {
	Status int `json:"-"`
	// RetryAfter is in seconds.
	RetryAfter int               `json:"-"`
	Code       string            `json:"errorCode"`
	Message    string            `json:"message"`
	Findings   manifest.Findings `json:"findings,omitempty"`
}

func (e *Error) Error() string { return e.Message }

func invalid(format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Code: invalidArgument, Message: fmt.Sprintf(format, args...)}
}

func notFound(message string) *Error {
	return &Error{Status: http.StatusNotFound, Code: "NOT_FOUND", Message: message}
}

// Explain turns any error into one for a client, and logs what that leaves out.
func (reg Registry) Explain(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if limit, ok := errors.AsType[catalog.LimitError](err); ok {
		return &Error{Status: http.StatusTooManyRequests, Code: "RATE_LIMIT_EXCEEDED", Message: limit.Message, RetryAfter: int(math.Ceil(limit.RetryAfter.Seconds()))}
	}
	if _, ok := errors.AsType[catalog.InvalidError](err); ok {
		return &Error{Status: http.StatusBadRequest, Code: invalidArgument, Message: err.Error()}
	}
	unavailable := &Error{Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE", Message: err.Error(), RetryAfter: 5}
	switch {
	case errors.Is(err, catalog.ErrUnavailable):
		return unavailable
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		unavailable.Message = "the request has taken too long"
		return unavailable
	}
	reg.Log.Error("a request has failed", zap.Error(err))
	return &Error{Status: http.StatusInternalServerError, Code: "INTERNAL_ERROR", Message: "the registry has a fault, which is in its log"}
}

func readBody(r *http.Request) ([]byte, error) {
	tooLarge := invalid("the request is past the limit of %d KiB", maxBody>>10)
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	switch {
	case err != nil:
		return nil, invalid("the request's body cannot be read")
	case len(body) > maxBody:
		return nil, tooLarge
	}
	return body, nil
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(body) // fails only if the client has gone
}
