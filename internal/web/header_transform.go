package web

import (
	"net/http"

	"golang.org/x/net/http/httpguts"
)

// NoTransform reports whether a message forbids changes to its content
// (RFC 9111 section 5.2.2.6).
func NoTransform(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Cache-Control"], "no-transform")
}

var integrityFields = []string{"Content-Digest", "Repr-Digest", "Unencoded-Digest", "Digest", "Content-Md5", "Signature"}

// Signed reports whether a response has, or announces as a trailer, a digest or
// signature that a change to its content would break.
func Signed(h http.Header) bool {
	trailer := h["Trailer"]
	for _, name := range integrityFields {
		if len(h[name]) > 0 || httpguts.HeaderValuesContainsToken(trailer, name) {
			return true
		}
	}
	return false
}
