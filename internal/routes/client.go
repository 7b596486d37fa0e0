package routes

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"

	"github.com/caddyard/caddy-ard/internal/web"
)

// maxAbandoned limits, for each block, how many handlers may still be running after their
// request has ended. Past it, the client makes no more requests.
const maxAbandoned = 32

var errAbandoned = errors.New("not asked, since too many earlier requests have not ended")

// AnonymousClient is an http.RoundTripper that sends requests through a server's
// routes, in memory. They meet the same authentication and IP restrictions as a
// request from outside, or from As, and carry nothing from any real client's request.
// The host in a request's URL is ignored.
//
// If a handler aborts a request, the error is http.ErrAbortHandler.
type AnonymousClient struct {
	Server http.Handler
	// Host is the site's normalised name, and Listener is the address that it is served on.
	Host     string
	Listener net.Addr
	TLS      bool
	// ClientIPHeaders is the server's client_ip_headers. The requests have these as well as
	// the usual ones.
	ClientIPHeaders []string
	// Public, if set, is the origin that reverse_proxy forwards to the app instead of
	// the listener's.
	Public *url.URL
	// SeesManifest makes the ard handler treat the requests like any visitor's. Without
	// it, the handler passes them on, so that a scan finds the app's own manifest.
	SeesManifest bool
	// As, if set, is the client that the requests come from instead of an outsider.
	As *Reader
	// Abandoned counts the handlers that are still running after their request has ended.
	Abandoned *atomic.Int32
}

// anonymousKey is the context key that marks a scan request. Its value is
// AnonymousClient.Public, and a nil *url.URL marks the request too.
type anonymousKey struct{}

// IsScanRequest reports whether a request comes from an AnonymousClient that is scanning
// the app.
func IsScanRequest(r *http.Request) bool { return r.Context().Value(anonymousKey{}) != nil }

// PublicOrigin returns AnonymousClient.Public for a scan request, and nil for any other.
func PublicOrigin(r *http.Request) *url.URL {
	public, _ := r.Context().Value(anonymousKey{}).(*url.URL)
	return public
}

// Request returns the client's GET request for target, in the form in which a server
// receives it. ctx must not be derived from a real client's request, whose values would
// come with it.
func (c AnonymousClient) Request(ctx context.Context, target *url.URL) *http.Request {
	if !c.SeesManifest {
		ctx = context.WithValue(ctx, anonymousKey{}, c.Public)
	}
	r := &http.Request{
		Method: http.MethodGet, URL: &url.URL{Path: target.Path, RawPath: target.RawPath, RawQuery: target.RawQuery},
		RequestURI: target.RequestURI(), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Host: c.Host, RemoteAddr: outsiderAddrPort, Header: outsiderHeader(c.ClientIPHeaders), Body: http.NoBody,
	}
	r.Header.Set("User-Agent", web.UserAgent)
	r.Header.Set("Accept", web.AcceptJSON)
	r.Header.Set("Accept-Encoding", "identity")
	if port := c.Port(); port != 0 && port != 80 && port != 443 {
		r.Host += ":" + strconv.Itoa(int(port))
	}
	// Behind a TLS terminator, an app may redirect to https. The request that follows has to
	// look like one over TLS.
	if c.TLS || target.Scheme == "https" {
		r.TLS = &tls.ConnectionState{Version: tls.VersionTLS13, HandshakeComplete: true, ServerName: c.Host}
	}
	return c.As.sign(r.WithContext(context.WithValue(ctx, http.LocalAddrContextKey, c.Listener)), c.ClientIPHeaders)
}

// Port returns that of the listener, or zero if it has none.
func (c AnonymousClient) Port() uint16 {
	switch addr := c.Listener.(type) {
	case *net.TCPAddr:
		return addr.AddrPort().Port()
	case *net.UDPAddr:
		return addr.AddrPort().Port()
	}
	return 0
}

// RoundTrip implements http.RoundTripper. It runs the handlers in a separate goroutine, so
// that it returns at the request's deadline even if they do not.
func (c AnonymousClient) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.Abandoned.Load() >= maxAbandoned {
		return nil, errAbandoned
	}
	ctx, cancel := context.WithCancel(req.Context())
	r := c.Request(ctx, req.URL)
	maps.Copy(r.Header, req.Header)
	r.Method, r.ContentLength, r.Body = req.Method, req.ContentLength, cmp.Or(req.Body, r.Body)
	if r.ContentLength > 0 {
		r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}

	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	body := &responseBody{PipeReader: reader, cancel: cancel, handled: make(chan struct{}), abandoned: c.Abandoned}
	w := &responseWriter{header: http.Header{}, body: writer, response: make(chan *http.Response, 1)}
	go func() {
		defer body.handlerReturned()
		w.serve(c.Server, r)
	}()

	var resp *http.Response
	var err error
	select {
	case resp = <-w.response:
		if resp == nil {
			err = w.err
		}
	case <-ctx.Done():
	}
	// Check the context first, because reverse_proxy responds to a cancelled request with a
	// status that does not come from the app.
	err = cmp.Or(ctx.Err(), err)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	resp.Request, resp.Body = req, body
	c.As.secrets().MaskResponse(resp)
	return resp, nil
}
