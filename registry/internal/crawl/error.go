package crawl

import (
	"fmt"

	"github.com/caddyard/caddy-ard/manifest"
)

// fetchError says why a document could not be fetched or parsed. Unless the target is
// listed, its text includes nothing that the target sent, so that a submission cannot be
// used to read another server's responses.
type fetchError struct {
	manifest.Finding
	// permanent is set if the document does not exist or access to it is denied, so that its
	// entries should be removed. Any other error is temporary, and leaves them in place.
	permanent bool
	// gotResponse is set if the server responded, in which case other paths on it are worth
	// trying.
	gotResponse bool
	// isDeadEnd is set if the server redirects in a loop, or to an address that may not be fetched.
	isDeadEnd bool
	// status is that of the response, if the error is about its status.
	status int
}

func (f *fetchError) Error() string { return f.String() }

func newFetchError(code manifest.Code, address, message, fix string) *fetchError {
	return &fetchError{Finding: manifest.Finding{Code: code, Severity: manifest.Error, Place: manifest.Place{File: fmt.Sprintf("%.300s", address)}, Message: message, Fix: fix}}
}

// OutOfBounds returns the finding on an address that a Visit may not ask.
func OutOfBounds(address string) manifest.Finding {
	return newFetchError(codeNotAllowed, address, "it is outside the domain that the manifest came from", "serve it there, or have the registry's operator list the site with inspect all").Finding
}

func limitError(address, limit string) error {
	return newFetchError(codeLimit, address, "the source is past the limit of "+limit, "publish less on this host, or spread it over several")
}
