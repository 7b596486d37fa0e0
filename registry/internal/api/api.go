// Package api serves a registry's HTTP API, which section 5.3 of ARD v0.91 defines,
// its MCP tools, and the MCP Registry API.
package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/quota"
	"github.com/caddyard/caddy-ard/registry/internal/turns"
)

// The limits of a request.
const (
	maxBody    = 64 << 10
	maxText    = 2000
	maxFilters = 32
	maxFacets  = 16
	// maxValues holds for all of a filter's keys together. Each name is looked for in every
	// entry, so there may be fewer of those.
	maxValues = 1000
	maxNames  = 32
	// These two hold for the key of a filter, and the field of a facet.
	maxKey      = 1024
	maxSegments = 32
)

// maxEntryBytes is the part of a reply that entries or buckets may take. The rest is for what surrounds them.
const maxEntryBytes = index.MaxReply - 128<<10

// Registry holds what is needed to answer one request. It is made for each request,
// because the name and the base URL depend on the Host header.
type Registry struct {
	// Run is nil until the configuration has started. While it is nil, Serve answers 503.
	*catalog.Run
	Name string
	// Base is the URL that the routes are under, with no slash at its end.
	Base string
	// Client is the address that submissions are counted by.
	Client netip.Addr
	// Private is set if an anonymous outsider would not be answered.
	Private bool
	// Upstreams are the registries that this one federates with.
	Upstreams []*federation.Upstream
	// OnSearch, if set, is called after each search. Over MCP that happens in another goroutine.
	OnSearch func(Search)
}

// Search describes a search that has been made.
type Search struct {
	Text string
	// Results counts those in the reply.
	Results int
	// FoundNothing is not set for a search that has failed, nor for a later page.
	FoundNothing bool
	Took         time.Duration
}

// Searched reports a search to OnSearch.
func (reg Registry) Searched(s Search) {
	if reg.OnSearch != nil {
		reg.OnSearch(s)
	}
}

// route is one of the API's paths.
type route struct {
	name string
	// methods lists the allowed methods other than OPTIONS. Error messages name the first.
	methods []string
	// serve gets the body of a POST, and otherwise nil.
	serve func(reg Registry, w *replyWriter, r *http.Request, body []byte) error
}

var routes = []route{
	{"search", []string{http.MethodPost}, Registry.serveSearch},
	{"explore", []string{http.MethodPost}, Registry.serveExplore},
	{"agents", []string{http.MethodGet, http.MethodHead}, Registry.serveAgents},
	{"submit", []string{http.MethodPost}, Registry.serveSubmit},
	{"mcp", []string{http.MethodPost}, Registry.serveMCP},
	{ServersRoute, []string{http.MethodGet, http.MethodHead}, Registry.serveServers},
}

// Route returns the name of the route for a path below the base, or "" if there is none.
// A trailing slash is ignored, because some clients cannot follow a redirect.
func Route(path string) string {
	for _, r := range routes {
		rest, ok := strings.CutPrefix(strings.TrimPrefix(path, "/"), r.name)
		hasPathsBelow := r.name == "agents" || r.name == ServersRoute
		if ok && (rest == "" || rest == "/" || hasPathsBelow && rest[0] == '/') {
			return r.name
		}
	}
	return ""
}

// Serve handles a request for the route that Route has named, and returns the status
// that it sent. The request's path must be relative to the base.
func (reg Registry) Serve(w http.ResponseWriter, r *http.Request, name string) int {
	reply := &replyWriter{ResponseWriter: w}
	if err := reg.serve(reply, r, name); err != nil {
		failure := reg.ClientError(err)
		failure.SetHeaders(w.Header())
		writeJSON(reply, failure.Status, failure)
	}
	return cmp.Or(reply.status, http.StatusOK)
}

func (reg Registry) serve(w *replyWriter, r *http.Request, name string) error {
	matched := routes[slices.IndexFunc(routes, func(r route) bool { return r.name == name })]
	h := w.Header()
	allowsOrigin := true
	if reg.Private {
		allowsOrigin = web.AllowPrivateOrigin(h, r)
		cacheControl := cmp.Or(h.Get("Cache-Control"), "private")
		w.override(func(h http.Header) { h.Set("Cache-Control", cacheControl) })
	} else if h.Get("Access-Control-Allow-Origin") == "" {
		h.Set("Access-Control-Allow-Origin", "*")
	}
	h.Set("Access-Control-Expose-Headers", "Retry-After, "+ardapi.RankingHeader+", "+ardapi.MissedHeader)
	h.Set("X-Content-Type-Options", "nosniff")
	switch allowed := strings.Join(matched.methods, ", ") + ", OPTIONS"; {
	case r.Method == http.MethodOptions:
		h.Set("Allow", allowed)
		h.Set("Access-Control-Allow-Methods", allowed)
		h.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, *")
		h.Set("Access-Control-Max-Age", "86400")
		w.WriteHeader(http.StatusNoContent)
		return nil
	case !slices.Contains(matched.methods, r.Method):
		h.Set("Allow", allowed)
		return &Error{Status: http.StatusMethodNotAllowed, Code: invalidArgument, Message: "/" + name + " takes " + matched.methods[0]}
	case name == "submit" && !allowsOrigin && new(http.CrossOriginProtection).Check(r) != nil:
		// A page elsewhere cannot read the reply, but an insider's browser would still send its request.
		return &Error{Status: http.StatusForbidden, Code: "PERMISSION_DENIED", Message: "this registry takes no submissions from other sites' pages"}
	case reg.Run == nil:
		return catalog.ErrUnavailable
	}
	if err := reg.Ready(r.Context()); err != nil {
		return err
	}
	body, err := readBody(r)
	if err != nil {
		return err
	}
	return matched.serve(reg, w, r, body)
}

// replyWriter records the status for the metrics, and sets some headers at the last moment. Both
// are for /mcp. Its SDK chooses the status, sets its own Cache-Control, and runs a tool in another
// goroutine, which may outlive the request and so must not touch the real header map.
type replyWriter struct {
	http.ResponseWriter
	status int

	mu        sync.Mutex
	overrides []func(http.Header)
}

// override has edit called just before the headers are sent. Any goroutine may call it.
func (w *replyWriter) override(edit func(http.Header)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.overrides = append(w.overrides, edit)
}

func (w *replyWriter) WriteHeader(status int) {
	w.mu.Lock()
	for _, edit := range w.overrides {
		edit(w.Header())
	}
	w.mu.Unlock()
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Write(p []byte) (int, error) {
	if w.status == 0 {
		w.WriteHeader(http.StatusOK)
	}
	return w.ResponseWriter.Write(p)
}

// Unwrap lets an http.ResponseController flush.
func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

const invalidArgument = "INVALID_ARGUMENT"

// Error is an error response: its status, and its JSON body.
type Error struct {
	Status int `json:"-"`
	// RetryAfter is in seconds.
	RetryAfter int               `json:"-"`
	Code       string            `json:"errorCode"`
	Message    string            `json:"message"`
	Findings   manifest.Findings `json:"findings,omitempty"`
	ardapi.Omissions
}

func (e *Error) Error() string { return e.Message }

// SetHeaders adds the response's Retry-After, if it has one.
func (e *Error) SetHeaders(h http.Header) {
	if e.RetryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(e.RetryAfter))
	}
}

// invalid returns a 400 error.
func invalid(format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Code: invalidArgument, Message: fmt.Sprintf(format, args...)}
}

func notFound(message string) *Error {
	return &Error{Status: http.StatusNotFound, Code: "NOT_FOUND", Message: message}
}

// ClientError turns an error into a response that is safe to send to a client.
// An unexpected error is logged, and the client gets a 500 without its details.
func (reg Registry) ClientError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if limit, ok := errors.AsType[quota.LimitError](err); ok {
		seconds := int(math.Ceil(limit.RetryAfter.Seconds()))
		return &Error{Status: http.StatusTooManyRequests, Code: "RATE_LIMIT_EXCEEDED", Message: limit.Message + "; " + tryAgainIn(seconds), RetryAfter: seconds}
	}
	if _, ok := errors.AsType[catalog.InvalidError](err); ok {
		return &Error{Status: http.StatusBadRequest, Code: invalidArgument, Message: err.Error()}
	}
	unavailable := &Error{Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE", Message: err.Error(), RetryAfter: 5}
	switch {
	case errors.Is(err, catalog.ErrUnavailable):
		return unavailable
	case errors.Is(err, index.ErrUnavailable):
		// The wrapped cause may name internal servers, so the client does not get it.
		unavailable.Message = index.ErrUnavailable.Error()
		return unavailable
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		unavailable.Message = "the request has taken too long"
		return unavailable
	}
	reg.Log.Error("a request has failed", zap.Error(err))
	if errors.Is(err, catalog.ErrStorage) {
		unavailable.Message = catalog.ErrStorage.Error()
		return unavailable
	}
	return &Error{Status: http.StatusInternalServerError, Code: "INTERNAL_ERROR", Message: "the registry has a fault, which is in its log"}
}

var errTooLarge = invalid("the request is past the limit of %d KiB", maxBody>>10)

func readBody(r *http.Request) ([]byte, error) {
	if r.Method != http.MethodPost {
		return nil, nil
	}
	if r.ContentLength > maxBody {
		return nil, errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	switch {
	case err != nil:
		return nil, invalid("the request's body cannot be read")
	case len(body) > maxBody:
		return nil, errTooLarge
	}
	return body, nil
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(body) // This fails only if the client has gone.
}

// writeEncoded sends a reply with the status 200.
func writeEncoded(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // This fails only if the client has gone.
}

// writeInTurn sends a reply that may be large. encode is the work for turns.Do, and the client reads after the turn.
func writeInTurn(ctx context.Context, w http.ResponseWriter, size int, encode func() []byte) error {
	var body []byte
	err := turns.Do(ctx, size, func() { body = append(encode(), '\n') })
	if err == nil {
		writeEncoded(w, body)
	}
	return err
}
