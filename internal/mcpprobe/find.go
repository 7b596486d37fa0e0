package mcpprobe

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// Protocol says which of MCP's transports an endpoint is asked in.
type Protocol int

const (
	// Streamable is streamable HTTP.
	Streamable Protocol = iota
	// SSE is the transport of revision 2024-11-05.
	SSE
	// Either is for an address that no card describes. The transport that its path suggests comes
	// first. A 301 that adds a slash is followed, which real clients cannot do with a POST, so
	// the caller must give them Server.URL.
	Either
	// Likely is Either with fewer requests: only a 405 leads to the other transport.
	Likely
)

// find connects to an endpoint whose transport is not known.
func find(ctx context.Context, endpoint *url.URL, opts Options) (*Server, error) {
	sse := IsUsualSSEPath(endpoint.Path)
	server, err := connect(ctx, endpoint, sse, opts)
	refusal, isRefusal := errors.AsType[*StatusError](err)
	if isRefusal && (refusal.Status == http.StatusMovedPermanently || refusal.Status == http.StatusFound) {
		if next, badURL := endpoint.Parse(refusal.Header.Get("Location")); badURL == nil && addsSlash(endpoint, next) {
			endpoint = endpoint.JoinPath("/")
			server, err = connect(ctx, endpoint, sse, opts)
			refusal, isRefusal = errors.AsType[*StatusError](err)
		}
	}
	if !isRefusal || !suggestsOtherTransport(refusal.Status, opts.Protocol) {
		return server, err
	}
	// If the other transport is refused too, the first answer says more.
	server, second := connect(ctx, endpoint, !sse, opts)
	if other, ok := errors.AsType[*StatusError](second); errors.Is(second, ErrNotMCP) || ok && other.Status < http.StatusInternalServerError &&
		other.Status != http.StatusUnauthorized && other.Status != http.StatusTooManyRequests && !other.RefusesHost() {
		return nil, err
	}
	return server, second
}

func suggestsOtherTransport(status int, protocol Protocol) bool {
	return status == http.StatusMethodNotAllowed ||
		protocol == Either && (status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusNotAcceptable)
}

// addsSlash reports whether a redirect only adds a trailing slash. The slash is then added to
// our own URL, because a server behind a proxy may not know its public host or path prefix.
func addsSlash(from, to *url.URL) bool {
	return len(to.Path) > 1 && strings.HasSuffix(from.Path+"/", to.Path)
}
