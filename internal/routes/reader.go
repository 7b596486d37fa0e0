package routes

import (
	"context"
	"maps"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"sync"

	"github.com/caddyard/caddy-ard/internal/web"
)

// Reader is the client that the option read_as names. It exists only in requests that go through
// the routes in memory, so its header cannot follow a link or a redirect to another site.
type Reader struct {
	// Addr is only a label, and is never dialled. If it is zero, the reader has an outsider's.
	Addr   netip.Addr
	Header http.Header

	// masks is made from Header on first use.
	masks     web.Secrets
	masksOnce sync.Once
}

type readerKey struct{}

// ReaderOf returns the reader that has made a request, or nil.
func ReaderOf(r *http.Request) *Reader {
	reader, _ := r.Context().Value(readerKey{}).(*Reader)
	return reader
}

// Equal reports whether two readers are the same client. A nil reader equals none.
func (rd *Reader) Equal(other *Reader) bool {
	return rd.HasHeaderOf(other) && rd.Addr == other.Addr
}

// HasHeaderOf is like Equal, but ignores the address.
func (rd *Reader) HasHeaderOf(other *Reader) bool {
	return rd != nil && other != nil && maps.EqualFunc(rd.Header, other.Header, slices.Equal)
}

// HeaderNames returns the sorted names of the reader's headers. rd may be nil.
func (rd *Reader) HeaderNames() []string {
	if rd == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(rd.Header))
}

// WithoutHeader returns a client that has the reader's address, and none of its headers.
func (c AnonymousClient) WithoutHeader() AnonymousClient {
	if c.As != nil {
		c.As = &Reader{Addr: c.As.Addr}
	}
	return c
}

// sign turns an outsider's request into the reader's. rd may be nil.
func (rd *Reader) sign(r *http.Request, clientIPHeaders []string) *http.Request {
	if rd == nil {
		return r
	}
	if rd.Addr.IsValid() {
		// It connects directly. reverse_proxy gives the address to the app in X-Forwarded-For.
		r.RemoteAddr = netip.AddrPortFrom(rd.Addr, 49152).String()
		for name := range outsiderHeader(clientIPHeaders) {
			delete(r.Header, name)
		}
	}
	maps.Copy(r.Header, rd.Header.Clone())
	return r.WithContext(context.WithValue(r.Context(), readerKey{}, rd))
}

var credentialName = regexp.MustCompile(`(?i)auth|token|key|secret|cookie|pass`)

// secrets returns what an app must not repeat of the reader's headers. It leaves out a short value
// such as that of "X-Team: sales", since masking it would spoil the documents. rd may be nil.
func (rd *Reader) secrets() web.Secrets {
	if rd == nil {
		return web.Secrets{}
	}
	rd.masksOnce.Do(func() {
		const minLength = 12
		var secret []string
		for name, values := range rd.Header {
			for _, value := range values {
				if len(value) >= minLength || credentialName.MatchString(name) {
					secret = append(secret, value)
				}
			}
		}
		rd.masks = web.NewSecrets(secret, minLength)
	})
	return rd.masks
}
