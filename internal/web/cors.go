package web

import (
	"net/http"
	"net/url"
	"slices"
)

// webSchemes are the schemes from which a browser loads anyone's pages.
var webSchemes = []string{"http", "https", "ipfs", "ipns"}

// AllowPrivateOrigin sets the CORS fields of a response that no other site's page may read. It
// allows only an origin that is not a web page, such as an editor's, and keeps one that Caddy's
// header directive has allowed. It reports whether the response now allows an origin.
func AllowPrivateOrigin(h http.Header, r *http.Request) bool {
	const field = "Access-Control-Allow-Origin"
	if len(h[field]) > 0 {
		return true
	}
	h.Add("Vary", "Origin")
	// A sandboxed page has the origin "null", which has no host.
	origin := r.Header.Get("Origin")
	u, err := url.Parse(origin)
	if err != nil || u.Scheme == "" || u.Host == "" || slices.Contains(webSchemes, u.Scheme) {
		return false
	}
	h.Set(field, origin)
	return true
}
