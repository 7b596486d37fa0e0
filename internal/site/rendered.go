package site

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/caddyard/caddy-ard/internal/source"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	// maxOrigins bounds the manifests kept for a host, since clients choose the port.
	maxOrigins = 4
	// minGzip is about what fits into one packet anyway.
	minGzip = 1400
	// maxPlain is the size from which a manifest is kept in gzip alone. Most
	// clients take that, and it lets the cache hold many times as much.
	maxPlain = 8 << 10
)

// Rendered is a site's manifest as one origin serves it. Its bytes never change.
type Rendered struct {
	// ETag is the manifest's strong, quoted ETag. It is empty if there are no entries.
	ETag string
	// LinkedData holds the entries as JSON-LD script elements.
	LinkedData []byte

	plain    []byte
	gzipOnce sync.Once
	gzip     *source.Data

	next *Rendered // guarded by the site's mutex
	sum  uint64    // of the copies that it is built from
	// How many entries it has, and how many findings there are on them.
	entries, errors, warnings uint16
	port                      uint16
	https                     bool
}

// NewRendered prepares an encoded manifest for sending.
func NewRendered(body []byte) *Rendered {
	sum := sha256.Sum256(body)
	r := &Rendered{ETag: `"` + base64.RawURLEncoding.EncodeToString(sum[:15]) + `"`}
	if len(body) < maxPlain {
		r.plain = bytes.Clone(body)
	} else {
		r.gzip = new(source.Compress(body))
	}
	return r
}

func render(a assembly, in *inputs) *Rendered {
	r := new(Rendered)
	if len(a.entries) > 0 {
		r = NewRendered(a.body)
		r.LinkedData = bytes.Clone(a.linkedData)
	}
	r.sum, r.port, r.https = in.sum(), in.origin.Port, in.origin.HTTPS
	findings := slices.Concat(a.ofOperator, a.ofTenant, a.ofApp)
	count := func(n int) uint16 { return uint16(min(n, math.MaxUint16)) } //nolint:gosec // it is in range
	r.entries, r.errors, r.warnings = count(len(a.entries)), count(len(findings.Only(manifest.Error))), count(len(findings.Only(manifest.Warning)))
	return r
}

func (r *Rendered) weight() int {
	weight := renderedOverhead + len(r.plain) + len(r.LinkedData)
	switch {
	case r.plain == nil && r.gzip != nil:
		weight += len(r.gzip.Gzip())
	case len(r.plain) >= minGzip:
		weight += len(r.plain) / 2 // for the gzip that may come
	}
	return weight
}

// Size returns the length of the manifest.
func (r *Rendered) Size() int {
	if r.plain != nil {
		return len(r.plain)
	}
	return r.gzip.Size()
}

// WriteTo writes the manifest.
func (r *Rendered) WriteTo(w io.Writer) (int64, error) {
	if r.plain == nil {
		return r.gzip.WriteTo(w)
	}
	n, err := w.Write(r.plain)
	return int64(n), err
}

// Gzip returns the manifest in gzip, or nil if that is not worth it.
func (r *Rendered) Gzip() []byte {
	if r.Size() < minGzip {
		return nil
	}
	if r.plain != nil {
		r.gzipOnce.Do(func() { r.gzip = new(source.Compress(r.plain)) })
	}
	return r.gzip.Gzip()
}

// find returns the manifest that is built from the copies with sum, or nil. If
// origin is nil, that of any origin will do.
func (s *site) find(sum uint64, origin *Origin) *Rendered {
	s.mu.Lock()
	defer s.mu.Unlock()
	for link := &s.rendered; *link != nil; link = &(*link).next {
		if r := *link; r.sum == sum && (origin == nil || r.port == origin.Port && r.https == origin.HTTPS) {
			*link = r.next
			r.next, s.rendered = s.rendered, r
			return r
		}
	}
	return nil
}

// keep adds a manifest, and drops those that are built from other copies. It
// reports whether the findings on the site's own documents are yet to be logged.
func (s *site) keep(r *Rendered) (unlogged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.next, s.rendered = s.rendered, r
	for kept := 1; r.next != nil; kept, r = kept+1, r.next {
		if kept == maxOrigins || r.next.sum != r.sum {
			r.next = nil
			break
		}
	}
	unlogged, s.logged = !s.logged, true
	return unlogged
}

// dropRendered follows a change to a site's own documents.
func (s *site) dropRendered() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rendered, s.logged = nil, false
}
