// Package crawltest is a fake internet for the crawler's tests. It opens no socket, so it
// works with the fake clock of testing/synctest.
package crawltest

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed/canned"
)

// A proxy in the developer's environment is not on the fake internet.
func init() { _ = os.Setenv("NO_PROXY", "*") }

// Web implements web.Network and crawl.DNS. It serves plain HTTP on every address and
// port.
type Web struct {
	// DNSError is returned by every call of Manifests.
	DNSError error

	conns chan net.Conn
	ended chan struct{}

	mu       sync.Mutex
	handlers map[string]http.HandlerFunc
	records  map[string][]string
	requests []string
	dialled  []string
}

// New returns a Web on which every path is a 404. It is closed when the test ends.
func New(t *testing.T) *Web {
	w := &Web{conns: make(chan net.Conn), ended: make(chan struct{}), handlers: map[string]http.HandlerFunc{}, records: map[string][]string{}}
	server := &http.Server{Handler: http.HandlerFunc(w.serve)} //nolint:gosec // it has no socket
	go func() { _ = server.Serve(listener{w}) }()
	t.Cleanup(func() { _ = server.Close() })
	return w
}

// Set sets the handler for a host and path, such as shop.test/robots.txt.
func (w *Web) Set(place string, handler http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handlers[place] = handler
}

// Point sets the manifest URLs in a domain's DNS records.
func (w *Web) Point(domain string, urls ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.records[domain] = urls
}

// Requests returns the host and path of each request since it was last called.
func (w *Web) Requests() (places []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	places, w.requests = w.requests, nil
	return places
}

// Dialled returns the addresses of all connections so far.
func (w *Web) Dialled() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.dialled)
}

func (w *Web) serve(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	w.requests = append(w.requests, r.Host+r.URL.Path)
	handler := w.handlers[r.Host+r.URL.Path]
	w.mu.Unlock()
	if handler == nil {
		handler = http.NotFound
	}
	handler(rw, r)
}

// Manifests implements crawl.DNS.
func (w *Web) Manifests(_ context.Context, domain string) ([]string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.records[domain], w.DNSError
}

// Lookup resolves a name under .internal to a loopback address. Any other name gets a
// documentation address (RFC 5737), which counts as public.
func (*Web) Lookup(_ context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	if strings.HasSuffix(host, ".internal") {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
}

// Dial returns a connection in memory.
func (w *Web) Dial(_ context.Context, address string) (net.Conn, error) {
	w.mu.Lock()
	w.dialled = append(w.dialled, address)
	w.mu.Unlock()
	client, server := net.Pipe()
	select {
	case w.conns <- server:
		return client, nil
	case <-w.ended:
		return nil, net.ErrClosed
	}
}

type listener struct{ *Web }

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ended:
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error {
	close(l.ended)
	return nil
}

func (listener) Addr() net.Addr { return new(net.TCPAddr) }

// Text returns a handler that serves body with an ETag. Each header has the form "Name:
// value".
func Text(body string, headers ...string) http.HandlerFunc {
	etag := fmt.Sprintf(`"%x"`, crc32.ChecksumIEEE([]byte(body+strings.Join(headers, ""))))
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("Etag", etag)
		canned.Reply(http.StatusOK, body, headers...)(w, r)
	}
}

// Status returns a handler that responds without a body.
func Status(status int, headers ...string) http.HandlerFunc {
	return canned.Reply(status, "", headers...)
}

// Redirect returns a handler that responds with a 302.
func Redirect(to string) http.HandlerFunc { return Status(http.StatusFound, "Location: "+to) }

// Endless sends the start of a manifest, and then waits until the request is cancelled.
func Endless(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, `{"entries":[`)
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

// Entry returns a valid entry. id is an identifier without urn:air:.
func Entry(id string) string {
	return fmt.Sprintf(`{"identifier":"urn:air:%s","displayName":"Entry","type":"application/json","url":"/doc","representativeQueries":["ask one thing","ask another thing"]}`, id)
}

// Entries returns count entries of a publisher, separated by commas.
func Entries(publisher string, count int) string {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = Entry(fmt.Sprint(publisher, ":n", i))
	}
	return strings.Join(entries, ",")
}

// Nested returns the entry of a catalog at a URL.
func Nested(id, url string) string {
	return strings.NewReplacer("application/json", "application/ai-catalog+json", "/doc", url).Replace(Entry(id))
}

// Document returns a manifest.
func Document(entries ...string) string { return `{"entries":[` + strings.Join(entries, ",") + "]}" }

// Manifest returns a handler that serves a manifest.
func Manifest(entries ...string) http.HandlerFunc { return Text(Document(entries...)) }
