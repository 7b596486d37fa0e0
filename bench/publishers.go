package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// publishers is many sites, each with a manifest on a loopback address of its own.
type publishers struct {
	server    http.Server
	origins   []string
	revisions []atomic.Int64
	askedAt   []atomic.Int64 // in Unix nanoseconds
	// card, if set, makes the document at cardPath and a number.
	card func(number uint64) string
	// bodies counts the manifests that were sent, and unchanged those that a 304 spared.
	bodies, unchanged atomic.Int64
}

const cardPath = "/cards/"

func publisherAddress(i int) string {
	return fmt.Sprintf("127.%d.%d.%d", 1+i/62_500, i/250%250, 1+i%250)
}

func startPublishers(n int, entries func(source, revision int) []entry) (*publishers, error) {
	p := &publishers{revisions: make([]atomic.Int64, n), askedAt: make([]atomic.Int64, n)}
	sources := map[string]int{}
	p.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		source := sources[r.Host]
		revision := int(p.revisions[source].Load())
		etag := fmt.Sprintf(`"%d"`, revision)
		defer p.askedAt[source].Store(time.Now().UnixNano())
		number, err := strconv.ParseUint(strings.TrimPrefix(r.URL.Path, cardPath), 10, 64)
		switch {
		case err == nil && p.card != nil:
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, p.card(number))
		case r.URL.Path != manifestPath:
			http.NotFound(w, r)
		case r.Header.Get("If-None-Match") == etag:
			p.unchanged.Add(1)
			w.WriteHeader(http.StatusNotModified)
		default:
			p.bodies.Add(1)
			w.Header().Set("ETag", etag)
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(manifestOf(entries(source, revision)))
		}
	})
	var listeners []net.Listener
	for i := range n {
		l, err := net.Listen("tcp", publisherAddress(i)+":0")
		if err != nil {
			for _, open := range listeners {
				_ = open.Close()
			}
			return nil, err
		}
		sources[l.Addr().String()], listeners, p.origins = i, append(listeners, l), append(p.origins, "http://"+l.Addr().String())
	}
	for _, l := range listeners {
		go func() { _ = p.server.Serve(l) }() // until stop
	}
	return p, nil
}

func (p *publishers) stop() { _ = p.server.Close() }

func (p *publishers) allAskedSince(t time.Time) bool {
	for i := range p.askedAt {
		if p.askedAt[i].Load() < t.UnixNano() {
			return false
		}
	}
	return true
}

// registry returns the directive of a registry that crawls them all, with more options.
func (p *publishers) registry(id string, options ...string) string {
	return "ard_registry {\nid " + id + "\nrecrawl 24h\ncrawl " + strings.Join(p.origins, " ") + " {\npublishers *\n}\n" + strings.Join(options, "\n") + "\n}"
}
