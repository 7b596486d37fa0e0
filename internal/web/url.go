package web

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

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

// SameOrigin reports whether two URLs have the same scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// CheckHeader returns an error if HTTP does not allow a header's name or value. The error
// does not include the value, which may be a secret.
func CheckHeader(name, value string) error {
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return fmt.Errorf("header %q has a character that HTTP does not allow; remove any colon from the name and any line break from the value", name)
	}
	return nil
}

// ParseURL parses an http or https URL, and normalises its host.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New(text + " is not an http or https URL")
	}
	if name, port, ok := hostname.Split(u.Host); ok && port == 0 {
		u.Host = name
	} else if ok {
		u.Host = fmt.Sprint(name, ":", port)
	}
	return u, nil
}

// DisplayURL formats a URL for a message: without its password, and cut to 300 characters.
func DisplayURL(u *url.URL) string { return fmt.Sprintf("%.300s", u.Redacted()) }
