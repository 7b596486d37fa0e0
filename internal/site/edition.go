package site

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

const (
	// maxEditions bounds the origins kept for a host, since clients choose the port.
	maxEditions = 4
	// minGzip is about what fits into one packet anyway.
	minGzip = 1400
)

// Edition is a site's manifest as one origin serves it. Its bytes never change.
type Edition struct {
	// Body is nil if there are no entries.
	Body []byte
	// ETag is the strong, quoted ETag of Body.
	ETag string
	// LinkedData holds the entries as JSON-LD script elements.
	LinkedData []byte

	zipped sync.Once
	gzip   []byte

	next  *Edition // guarded by the site's mutex
	base  uint64   // the sum of the files that it is built from
	port  uint16
	https bool
}

func newEdition(a assembly, in inputs) *Edition {
	e := &Edition{base: in.base.sum, port: in.origin.Port, https: in.origin.HTTPS}
	if len(a.entries) > 0 {
		sum := sha256.Sum256(a.body)
		e.Body, e.LinkedData = bytes.Clone(a.body), bytes.Clone(a.linkedData)
		e.ETag = `"` + base64.RawURLEncoding.EncodeToString(sum[:15]) + `"`
	}
	return e
}

func (e *Edition) weight() int {
	weight := editionOverhead + len(e.Body) + len(e.LinkedData)
	if len(e.Body) >= minGzip {
		weight += len(e.Body) / 2 // for the gzip that may come
	}
	return weight
}

// Gzip returns Body in gzip, or nil if that is not worth it.
func (e *Edition) Gzip() []byte {
	if len(e.Body) < minGzip {
		return nil
	}
	e.zipped.Do(func() { e.gzip = compress(e.Body) })
	return e.gzip
}

// The methods of site below need its mutex to be held.

// outdateEditions follows a change to a site's own documents.
func (s *site) outdateEditions() {
	s.editions, s.reported = nil, false
	s.generation++
}

// edition returns the current edition for an origin, or nil.
func (s *site) edition(origin Origin, base uint64, anyOrigin bool) *Edition {
	for link := &s.editions; *link != nil; link = &(*link).next {
		if e := *link; e.base == base && (anyOrigin || e.port == origin.Port && e.https == origin.HTTPS) {
			*link = e.next
			e.next, s.editions = s.editions, e
			return e
		}
	}
	return nil
}

func (s *site) keep(e *Edition) {
	e.next, s.editions = s.editions, e
	for kept := 1; e.next != nil; kept, e = kept+1, e.next {
		if kept == maxEditions || e.next.base != e.base {
			e.next = nil
			return
		}
	}
}

var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

// compress and decompress work between buffers, where gzip cannot fail.
func compress(plain []byte) []byte {
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	var packed bytes.Buffer
	w.Reset(&packed)
	_, _ = w.Write(plain)
	_ = w.Close()
	w.Reset(nil)
	return bytes.Clone(packed.Bytes())
}

func decompress(packed []byte) []byte {
	r := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(r)
	_ = r.Reset(bytes.NewReader(packed))
	plain, _ := io.ReadAll(r)
	return plain
}
