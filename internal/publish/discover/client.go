package discover

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/routes"
)

const (
	errExcluded noDocumentError = "excluded"
	errAborted  noDocumentError = "the request was aborted"
)

// Client is an http.RoundTripper that reads a site's app as an anonymous outsider.
type Client struct {
	routes.AnonymousClient
	// IsPublicOrigin reports whether a URL is on the site's public origin. Behind a CDN
	// or a TLS terminator, that differs from the origin of the listener.
	IsPublicOrigin func(*url.URL) bool
	// Excludes, if set, reports whether a path must not be requested.
	Excludes func(path string) bool
	// OnResponse, if set, is called after each request. status is zero if err is not nil.
	OnResponse func(r *http.Request, status int, err error)
}

// RoundTrip implements http.RoundTripper.
func (c Client) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.Excludes != nil && c.Excludes(req.URL.Path) {
		return nil, errExcluded
	}
	if err := source.WaitForRateLimit(req.Context()); err != nil {
		return nil, err
	}
	resp, err := c.AnonymousClient.RoundTrip(req)
	status := 0
	if err == nil {
		status = resp.StatusCode
	} else if errors.Is(err, http.ErrAbortHandler) && !errors.Is(err, routes.ErrTruncated) {
		err = errAborted
	}
	if c.OnResponse != nil {
		c.OnResponse(req, status, err)
	}
	return resp, err
}

// isOnSite reports whether a URL is relative, or on the site.
func (c Client) isOnSite(u *url.URL) bool {
	if u.Scheme == "" && u.Host == "" {
		return true
	}
	sameScheme := u.Scheme == "" || u.Scheme == "https" && c.TLS || u.Scheme == "http" && !c.TLS
	return sameScheme && c.isOwnHost(u) || c.IsPublicOrigin(u)
}

// pathOnSite resolves a reference in a document, and returns its path if it is on this
// site. Either scheme is accepted, because the app may not know that it is behind a TLS
// terminator.
func (c Client) pathOnSite(base, ref string) (string, bool) {
	from, err := url.Parse(base)
	if err != nil {
		return "", false
	}
	u, err := from.Parse(ref)
	if err != nil {
		return "", false
	}
	return u.RequestURI(), c.isOnSite(u) || strings.HasPrefix(u.Scheme, "http") && c.isOwnHost(u)
}

// isOwnHost reports whether a URL has the site's name, and the listener's port or none.
func (c Client) isOwnHost(u *url.URL) bool {
	name, port, _ := hostname.Split(u.Host)
	return name == c.Host && (port == 0 || port == c.Port())
}

// origin returns the scheme and Host that the routes see.
func (c Client) origin() string {
	r := c.Request(context.Background(), &url.URL{})
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
