// Package crawltest stands in for the internet in tests. It opens no socket, so
// it works with the clock of testing/synctest.
package crawltest

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Web is a network and its DNS. It serves plain HTTP on every address and port.
type Web struct {
	// DNSError comes with every answer about a domain's records.
	DNSError error

	conns chan net.Conn
	ended chan struct{}

	mu       sync.Mutex
	handlers map[string]http.HandlerFunc
	records  map[string][]string
	requests []string
	dialled  []string
}

// New returns a web on which every path is a 404, until the test ends.
func New(t *testing.T) *Web {
	w := &Web{conns: make(chan net.Conn), ended: make(chan struct{}), handlers: map[string]http.HandlerFunc{}, records: map[string][]string{}}
	server := &http.Server{Handler: http.HandlerFunc(w.serve)} //nolint:gosec // it has no socket
	go func() { _ = server.Serve(listener{w}) }()
	t.Cleanup(func() { _ = server.Close() })
	return w
}

// Set serves a place such as shop.test/robots.txt.
func (w *Web) Set(place string, handler http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handlers[place] = handler
}

// Point makes a domain's DNS records give these URLs.
func (w *Web) Point(domain string, urls ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.records[domain] = urls
}

// Requests returns the places asked for since its last call.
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

// Lookup gives a name under .internal a loopback address, and any other name one
// for documentation (RFC 5737), which counts as public.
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

// Text answers with a body that has an ETag, and with more headers of the form "Name: value".
func Text(body string, headers ...string) http.HandlerFunc {
	etag := fmt.Sprintf(`"%x"`, crc32.ChecksumIEEE([]byte(body+strings.Join(headers, ""))))
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("Etag", etag)
		setHeaders(w, headers)
		_, _ = io.WriteString(w, body)
	}
}

// Status answers without a body.
func Status(status int, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		setHeaders(w, headers)
		w.WriteHeader(status)
	}
}

func setHeaders(w http.ResponseWriter, headers []string) {
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		w.Header().Set(name, value)
	}
}

// Redirect answers with a 302.
func Redirect(to string) http.HandlerFunc { return Status(http.StatusFound, "Location: "+to) }

// Endless starts a manifest, and never ends it.
func Endless(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, `{"entries":[`)
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

// Entry returns a valid entry. id is an identifier without urn:air:.
func Entry(id string) string {
	return fmt.Sprintf(`{"identifier":"urn:air:%s","displayName":"Entry","type":"application/json","url":"/doc","representativeQueries":["ask one thing","ask another thing"]}`, id)
}

// Entries returns so many entries of a publisher.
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

// Manifest answers with a manifest.
func Manifest(entries ...string) http.HandlerFunc { return Text(Document(entries...)) }
