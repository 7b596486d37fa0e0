// Package respond answers requests for the manifest, at both of its paths.
package respond

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	allowed    = "GET, HEAD, OPTIONS"
	plainJSON  = "application/json"
	retryAfter = "30"
	// redirectStatus is 301, because some crawlers do not follow a 308.
	redirectStatus = http.StatusMovedPermanently
)

// Resolution is what the handler needs to know of a request's site. If none of
// HasEntries, Alias and Unavailable is set, the handler leaves the request alone.
type Resolution struct {
	Origin     web.Origin
	HasEntries bool
	// Rendered is the manifest. For a page, it may be nil although HasEntries is set.
	Rendered *Rendered
	// Alias is the origin that serves this site's manifest, if that is another.
	Alias *web.Origin
	// Unavailable means that there is nothing to serve because a source has not answered.
	Unavailable bool
	// Partial means that the manifest may lack entries because a source has not answered.
	Partial bool
}

// Advertised reports whether the manifest's path leads to a manifest.
func (r Resolution) Advertised() bool { return r.HasEntries || r.Alias != nil }

// Request is a request for one of the two paths.
type Request struct {
	*http.Request
	// MediaType is the type to send instead of application/json, if the client prefers it.
	MediaType string
	// Redirect is set if the client is to be redirected to manifest.Path.
	Redirect bool
	// Authenticated is set if the server knows who the client is.
	Authenticated bool
	// Private is set if an anonymous outsider would not get this answer.
	Private bool
}

// Answer writes the response, and returns its status. Either resolved.Advertised() or
// resolved.Unavailable must be true.
func Answer(w http.ResponseWriter, r Request, resolved Resolution) int {
	h := w.Header()
	if r.Private {
		web.AllowPrivateOrigin(h, r.Request)
	} else {
		setDefault(h, "Access-Control-Allow-Origin", "*")
	}
	setDefault(h, "Access-Control-Expose-Headers", "ETag")
	h.Set("X-Content-Type-Options", "nosniff")
	private := r.Private || r.Authenticated || len(r.Header["Authorization"]) > 0 || len(r.Header["Cookie"]) > 0
	switch {
	case resolved.Partial && private:
		setDefault(h, "Cache-Control", "private, no-cache")
	case resolved.Partial:
		setDefault(h, "Cache-Control", "no-cache")
	case private:
		setDefault(h, "Cache-Control", "private, max-age=300")
	default:
		setDefault(h, "Cache-Control", "public, max-age=300")
	}

	var status int
	switch {
	case r.Method == http.MethodOptions:
		h.Set("Allow", allowed)
		setDefault(h, "Access-Control-Allow-Methods", allowed)
		setDefault(h, "Access-Control-Allow-Headers", "If-None-Match, *")
		setDefault(h, "Access-Control-Max-Age", "86400")
		status = http.StatusNoContent
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		h.Set("Allow", allowed)
		h.Set("Cache-Control", "no-store")
		status = http.StatusMethodNotAllowed
	case resolved.Unavailable:
		h.Set("Retry-After", retryAfter)
		h.Set("Cache-Control", "no-store")
		status = http.StatusServiceUnavailable
	case resolved.Alias != nil:
		h.Set("Location", resolved.Alias.String()+manifest.Path)
		status = redirectStatus
	case r.Redirect:
		h.Set("Location", manifest.Path)
		status = redirectStatus
	default:
		return send(w, r, resolved.Rendered)
	}
	w.WriteHeader(status)
	return status
}

// Fixed answers on either path with a manifest that is already encoded.
func Fixed(w http.ResponseWriter, r *http.Request, body []byte, private bool) {
	request := Request{Request: r, MediaType: manifest.MediaType, Redirect: r.URL.Path == manifest.LegacyPath, Private: private}
	Answer(w, request, Resolution{HasEntries: true, Rendered: Render(body, false)})
}

// send writes the representation of the manifest that the client prefers, or a 304.
func send(w http.ResponseWriter, r Request, rendered *Rendered) int {
	// Each representation has a strong ETag of its own (RFC 9110 section 8.8.3), with -t for
	// the other media type and -z for gzip. Caddy's encode handler would strip "-gzip" from requests.
	var gzipped []byte
	length, mediaType, etag := rendered.size, plainJSON, rendered.ETag
	if prefers(r.Header["Accept"], r.MediaType) {
		mediaType, etag = r.MediaType, etag[:len(etag)-1]+`-t"`
	}
	if web.Quality(r.Header["Accept-Encoding"], "gzip", "*") > 0 && rendered.gzipped() != nil {
		gzipped, etag = rendered.gzipped(), etag[:len(etag)-1]+`-z"`
		length = len(gzipped)
	}
	h := w.Header()
	h.Set("Etag", etag)
	h["Vary"] = append(slices.Clip(h["Vary"]), "Accept, Accept-Encoding")
	if web.ListsETag(r.Header["If-None-Match"], etag) {
		w.WriteHeader(http.StatusNotModified)
		return http.StatusNotModified
	}

	h.Set("Content-Type", mediaType)
	h.Set("Content-Length", strconv.Itoa(length))
	if gzipped != nil {
		h.Set("Content-Encoding", "gzip")
	}
	w.WriteHeader(http.StatusOK)
	// A write fails only if the client has gone.
	switch {
	case r.Method == http.MethodHead:
	case gzipped != nil:
		_, _ = w.Write(gzipped)
	default:
		_, _ = rendered.WriteTo(w)
	}
	return http.StatusOK
}

// prefers reports whether Accept ranks mediaType above application/json. If the two
// have the same weight, the one that is listed first wins.
func prefers(accept []string, mediaType string) bool {
	own := web.Quality(accept, mediaType)
	if own == 0 {
		return false
	}
	if plain := web.Quality(accept, plainJSON, "application/*", "*/*"); own != plain {
		return own > plain
	}
	before, _, _ := strings.Cut(strings.ToLower(strings.Join(accept, ",")), plainJSON)
	return strings.Contains(before, mediaType)
}

// setDefault sets a field unless Caddy's header directive has set it.
func setDefault(h http.Header, name, value string) {
	if len(h[name]) == 0 {
		h.Set(name, value)
	}
}
