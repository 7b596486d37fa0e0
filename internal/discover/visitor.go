package discover

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/caddyard/caddy-ard/internal/field"
	"github.com/caddyard/caddy-ard/internal/hostname"
)

// outsider labels the visitor with an address that no guard has reason to trust
// (RFC 5737). It is never dialled.
const outsider = "192.0.2.1:49152"

// Visitor sends requests in at a server's front door, in memory. They pass every
// guard that an outside request would, and carry nothing of any real client's.
type Visitor struct {
	Server http.Handler
	// Host is the site's normalised name, and Listener the address it is served on.
	Host     string
	Listener net.Addr
	TLS      bool
	// IsPublic reports whether a URL is on the site's public origin, which a CDN or
	// a TLS terminator may make another than the above.
	IsPublic func(*url.URL) bool
}

type visitKey struct{}

// IsVisit reports whether a request comes from a Visitor.
func IsVisit(r *http.Request) bool { return r.Context().Value(visitKey{}) != nil }

// Request returns the request that the visitor makes for target. ctx must not
// stem from a client's request.
func (v Visitor) Request(ctx context.Context, target *url.URL) *http.Request {
	ctx = context.WithValue(ctx, visitKey{}, struct{}{})
	r := &http.Request{
		Method: http.MethodGet, URL: new(*target), RequestURI: target.RequestURI(),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Host: v.Host, RemoteAddr: outsider, Body: http.NoBody,
		Header: http.Header{
			"User-Agent":      {field.UserAgent},
			"Accept":          {field.AcceptJSON},
			"Accept-Encoding": {"identity"},
		},
	}
	if port := v.port(); port != 0 && port != 80 && port != 443 {
		r.Host += ":" + strconv.Itoa(int(port))
	}
	if v.TLS {
		r.TLS = &tls.ConnectionState{Version: tls.VersionTLS13, HandshakeComplete: true, ServerName: v.Host}
	}
	return r.WithContext(context.WithValue(ctx, http.LocalAddrContextKey, v.Listener))
}

func (v Visitor) port() uint16 {
	switch addr := v.Listener.(type) {
	case *net.TCPAddr:
		return addr.AddrPort().Port()
	case *net.UDPAddr:
		return addr.AddrPort().Port()
	}
	return 0
}

// follow gets a path through its redirects, and says where they led.
func (v Visitor) follow(ctx context.Context, last Result) (got *recorder, final string) {
	target, err := url.ParseRequestURI(last.Path)
	if err != nil {
		return &recorder{unwanted: err.Error()}, ""
	}
	for hops := 0; ; hops++ {
		final = target.RequestURI()
		conditions := http.Header{}
		if final == last.final && last.etag != "" {
			conditions.Set("If-None-Match", last.etag)
		} else if final == last.final && last.modified != "" {
			conditions.Set("If-Modified-Since", last.modified)
		}
		got = v.get(ctx, target, conditions)
		location := got.header.Get("Location")
		if got.status/100 != 3 || got.status == http.StatusNotModified || location == "" {
			return got, final
		}
		next, err := target.Parse(location)
		switch {
		case err != nil || !v.isOwn(next):
			got.unwanted = "redirects to another origin"
			return got, final
		case hops == maxRedirects:
			got.unwanted = fmt.Sprintf("redirects more than %d times", maxRedirects)
			return got, final
		}
		// Behind a TLS terminator, an app that insists on https sends its visitor there.
		v.TLS = v.TLS || next.Scheme == "https"
		target = &url.URL{Path: next.Path, RawPath: next.RawPath, RawQuery: next.RawQuery}
	}
}

func (v Visitor) isOwn(u *url.URL) bool {
	if u.Scheme == "" && u.Host == "" {
		return true
	}
	name, port, _ := hostname.Split(u.Host)
	sameScheme := u.Scheme == "" || u.Scheme == "https" && v.TLS || u.Scheme == "http" && !v.TLS
	return sameScheme && name == v.Host && (port == 0 || port == v.port()) || v.IsPublic(u)
}

func (v Visitor) get(ctx context.Context, target *url.URL, conditions http.Header) (got *recorder) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	got = &recorder{header: http.Header{}, hangUp: hangUp}
	// Handlers end a response by panicking, and no http.Server is here to recover.
	defer func() {
		switch cause := recover(); {
		case cause == nil:
		case got.status != 0:
			got.broken = "the answer was cut short"
		case isAbort(cause):
			got.unwanted = "the request was aborted"
		default:
			got.broken = fmt.Sprintf("a handler panicked: %v", cause)
		}
	}()
	r := v.Request(ctx, target)
	maps.Copy(r.Header, conditions)
	v.Server.ServeHTTP(got, r)
	got.decode()
	return got
}

func isAbort(cause any) bool {
	err, _ := cause.(error)
	return errors.Is(err, http.ErrAbortHandler)
}
