package routes

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/web"
)

// IsHTTPS reports whether the client has used TLS, with Caddy or with a proxy that Caddy trusts.
func IsHTTPS(r *http.Request) bool {
	// The first value is the scheme that the client used.
	scheme, _, _ := strings.Cut(web.First(r.Header["X-Forwarded-Proto"]), ",")
	if scheme != "" && caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey) == true {
		return strings.EqualFold(strings.TrimSpace(scheme), "https")
	}
	return r.TLS != nil
}

// requestFor returns a request with only what Caddy's host and path matchers need.
func requestFor(host, path string) *http.Request {
	r := &http.Request{Host: host, URL: &url.URL{Path: path}}
	return r.WithContext(context.WithValue(context.Background(), caddy.ReplacerCtxKey, caddy.NewReplacer()))
}

// HostMatcher returns a function that applies provisioned patterns to a host name.
func HostMatcher(patterns caddyhttp.MatchHost) func(host string) bool {
	return func(host string) bool { return patterns.Match(requestFor(host, "/")) }
}

// PathMatcher returns a function that applies provisioned patterns to a path.
func PathMatcher(patterns caddyhttp.MatchPath) func(path string) bool {
	return func(path string) bool { return len(patterns) > 0 && patterns.Match(requestFor("", path)) }
}
