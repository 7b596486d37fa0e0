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
	// heavy is the size of input from which parsing takes milliseconds.
	heavy = 256 << 10
)

// Edition is a site's manifest as one origin serves it. Its bytes never change.
type Edition struct {
	// Body is nil if there are no entries.
	Body []byte
	// ETag is the strong, quoted ETag of Body.
	ETag string
	// LinkedData holds the entries as JSON-LD script elements.
	LinkedData []byte

	built, zipped sync.Once
	gzip          []byte

	// Guarded by the site's mutex.
	next   *Edition
	base   uint64 // the sum of the files that it is built from
	weight int
	port   uint16
	https  bool
}

// Gzip returns Body in gzip, or nil if that is not worth it.
func (e *Edition) Gzip() []byte {
	if len(e.Body) < minGzip {
		return nil
	}
	e.zipped.Do(func() { e.gzip = compress(e.Body) })
	return e.gzip
}

// outdateEditions follows a change to a site's own documents. s.mu must be held.
func (s *site) outdateEditions() { s.editions, s.reported = nil, false }

// edition returns the edition for an origin, which may have yet to be built.
// s.mu must be held.
func (s *site) edition(origin Origin, base uint64, anyOrigin bool) *Edition {
	if s.editions != nil && s.editions.base != base {
		s.editions = nil
	}
	link := &s.editions
	for kept := 1; *link != nil; kept++ {
		e := *link
		if anyOrigin || e.port == origin.Port && e.https == origin.HTTPS {
			*link = e.next
			e.next, s.editions = s.editions, e
			return e
		}
		if kept == maxEditions {
			*link = nil
			break
		}
		link = &e.next
	}
	s.editions = &Edition{next: s.editions, base: base, port: origin.Port, https: origin.HTTPS}
	return s.editions
}

// prepare builds an edition ahead of the next request.
func (b *Block) prepare(s *site, origin Origin) { b.view(s, &query{origin: origin}, false) }

func (b *Block) view(s *site, q *query, anyOrigin bool) View {
	v := View{Origin: q.origin}
	in := inputs{host: s.host, origin: q.origin, base: b.files.current()}
	s.mu.Lock()
	if t := &s.tenant; b.cfg.Tenant != nil && t.packed == nil {
		if v.Unavailable = !t.hasCopy() && !t.absent(); t.alias != "" {
			target := q.requested
			target.Host = t.alias
			v.Alias = new(b.cfg.Identity.originFor(target))
		}
		s.mu.Unlock()
		return v
	}
	in.take(s)
	e := s.edition(q.origin, in.base.sum, anyOrigin)
	in.origin.Port, in.origin.HTTPS = e.port, e.https
	appLacking := !b.cfg.Plan.Empty() && s.app.lacking()
	s.mu.Unlock()

	e.built.Do(func() { b.build(s, e, in) })
	if e.Body != nil {
		v.Edition = e
	} else {
		v.Unavailable = appLacking || in.base.lacking()
	}
	return v
}

func (b *Block) build(s *site, e *Edition, in inputs) {
	a := b.assemble(in)
	if len(a.entries) > 0 {
		sum := sha256.Sum256(a.body)
		e.Body, e.LinkedData = bytes.Clone(a.body), bytes.Clone(a.linkedData)
		e.ETag = `"` + base64.RawURLEncoding.EncodeToString(sum[:15]) + `"`
	}

	s.mu.Lock()
	if e.weight = len(e.Body) + len(e.LinkedData); len(e.Body) >= minGzip {
		e.weight += len(e.Body) / 2 // for the gzip to come
	}
	report := !s.reported
	s.reported = true
	b.cache.place(s)
	s.mu.Unlock()

	b.log.shared(s.host, a.ofOperator)
	if report {
		b.log.own(s.host, a.ofTenant, a.ofApp)
	}
}

var heavyWork sync.Mutex

// takeTurn lets one tenant's large document be worked on at a time, so that such
// documents never take more than one core. Call the result when done.
func takeTurn(size int) (done func()) {
	if size < heavy {
		return func() {}
	}
	heavyWork.Lock()
	return heavyWork.Unlock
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
