package web

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpguts"
)

// MaxRedirects is how many redirects a request follows.
const MaxRedirects = 5

// FollowRedirects returns these errors.
var (
	ErrTooManyRedirects = fmt.Errorf("it redirects more than %d times", MaxRedirects)
	ErrInvalidLocation  = errors.New("it redirects to an invalid URL")
)

// FollowRedirects calls get for target, and then for each URL that a redirect leads
// to. get makes the request, and returns the Location to follow, or "" to stop.
//
// It is used instead of http.Client because callers apply their own rules to each
// request, such as robots.txt, and need to see each response.
func FollowRedirects(target *url.URL, get func(*url.URL) (location string)) error {
	for range MaxRedirects + 1 {
		location := get(target)
		if location == "" {
			return nil
		}
		next, err := target.Parse(location)
		if err != nil {
			return ErrInvalidLocation
		}
		target = next
	}
	return ErrTooManyRedirects
}

// Location returns the Location header of a redirect, or "" for any other response.
func Location(status int, header http.Header) string {
	if status/100 != 3 || status == http.StatusNotModified {
		return ""
	}
	return header.Get("Location")
}

// HeaderTransport is an http.RoundTripper that sets this module's User-Agent on every
// request, and adds Header only to requests for Origin. An API key in Header is therefore
// never sent to another server, even if a redirect or a document leads there.
type HeaderTransport struct {
	Transport http.RoundTripper
	Origin    *url.URL
	Header    http.Header
}

// RoundTrip implements http.RoundTripper.
func (s HeaderTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", UserAgent)
	if len(s.Header) > 0 && SameOrigin(req.URL, s.Origin) {
		maps.Copy(req.Header, s.Header)
		req.Host = cmp.Or(s.Header.Get("Host"), req.Host)
	}
	return s.Transport.RoundTrip(req)
}

// CheckHeader returns an error if HTTP does not allow a header's name or value. The error
// does not include the value, which may be a secret.
func CheckHeader(name, value string) error {
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return fmt.Errorf("header %q has a character that HTTP does not allow; remove any colon from the name and any line break from the value", name)
	}
	return nil
}

// FailureReason says why a request got no response, in words that are safe to log. It
// repeats nothing that the server has sent: net/http quotes a malformed header, which may
// echo our key.
func FailureReason(err error) string {
	if netErr, ok := errors.AsType[net.Error](err); ok {
		return netErr.Error()
	}
	if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certErr.Error()
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "the server does not speak TLS; check the port, or write http://"
	}
	return "the connection was closed, or the answer is not HTTP"
}
