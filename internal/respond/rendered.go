package respond

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	// minGzip is the size from which a manifest is sent in gzip. A smaller one fits
	// into one packet anyway.
	minGzip = 1400
	// maxPlain is the size from which a manifest is kept only in gzip. Most clients
	// accept that, and it lets the cache hold many times as many manifests.
	maxPlain = 8 << 10
	// An ETag is the start of the manifest's SHA-256, in base64 and in quotes.
	etagHashBytes = 15
	etagLength    = etagHashBytes/3*4 + len(`""`)
)

// s2Dictionary holds the text that most manifests have. S2 nearly doubles the number of small
// tenants that a cache holds. The text may change in any release, because nothing in S2 leaves
// the process.
var s2Dictionary = s2.MakeDict([]byte(
	`{"specVersion":"1.0","host":{"displayName":"","identifier":"did:web:"},"entries":[{"identifier":"urn:air:`+
		`","displayName":"","type":"`+manifest.TypeOpenAPI+`","url":"https://`+
		`","type":"`+manifest.TypeA2A+`","type":"`+manifest.TypeMCP+`","url":"https://`+
		`","description":"","representativeQueries":[""],"capabilities":[""],"tags":["`+
		`"],"version":"","updatedAt":"20"]},{"identifier":"urn:air:`), nil)

// s2Buffer has room for a manifest in S2, which may be slightly longer than the
// manifest itself, and for the decoded manifest.
type s2Buffer struct {
	encoded [maxPlain + 64]byte
	decoded [maxPlain]byte
}

var s2Buffers = sync.Pool{New: func() any { return new(s2Buffer) }}

// Rendered is a site's manifest for one origin, ready to send. It is immutable.
type Rendered struct {
	// ETag is the manifest's strong ETag, with its quotes.
	ETag string
	// LinkedData holds the entries as JSON-LD script elements, if the block has json_ld.
	LinkedData []byte

	size int
	// A manifest shorter than maxPlain is kept in either plain or s2. S2 is for tenants,
	// of which there may be very many. It decodes several times as fast as gzip.
	plain []byte
	s2    string
	// gzip is the only form of a longer manifest. For a shorter one, it is made when
	// a client first accepts it.
	gzip atomic.Pointer[[]byte]
}

// Render prepares an encoded manifest for sending. With useS2, a short one takes less
// memory, and more time to send.
func Render(body []byte, useS2 bool) *Rendered {
	sum := sha256.Sum256(body)
	r := &Rendered{ETag: `"` + base64.RawURLEncoding.EncodeToString(sum[:etagHashBytes]) + `"`, size: len(body)}
	switch {
	case len(body) >= maxPlain:
		r.gzip.Store(new(web.Gzip(body)))
	case useS2:
		r.s2 = string(s2Dictionary.Encode(nil, body))
	default:
		r.plain = bytes.Clone(body)
	}
	return r
}

// Pack returns the ETag and the manifest as one string, which takes less memory than
// the Rendered. It returns "" if there is more to keep than those two.
func (r *Rendered) Pack() string {
	if r.s2 == "" || r.size >= minGzip || len(r.LinkedData) > 0 {
		return ""
	}
	return r.ETag + r.s2
}

// Unpack is the reverse of Pack.
func Unpack(packed string) *Rendered {
	r := &Rendered{ETag: packed[:etagLength], s2: packed[etagLength:]}
	var start [binary.MaxVarintLen32]byte // an S2 block starts with its decoded length
	r.size, _ = s2.DecodedLen(start[:copy(start[:], r.s2)])
	return r
}

// MemorySize estimates the bytes that r keeps in memory, apart from the struct itself.
func (r *Rendered) MemorySize() int {
	size := len(r.plain) + len(r.s2) + len(r.LinkedData)
	switch {
	case r.size >= maxPlain:
		size += len(r.gzipped())
	case r.size >= minGzip:
		size += r.size / 2 // for the gzip that a client may yet ask for
	}
	return size
}

// WriteTo writes the manifest, uncompressed.
func (r *Rendered) WriteTo(w io.Writer) (int64, error) {
	body := r.plain
	switch {
	case r.size >= maxPlain:
		return web.Gunzip(w, bytes.NewReader(r.gzipped()))
	case r.s2 != "":
		buffer := s2Buffers.Get().(*s2Buffer)
		defer s2Buffers.Put(buffer)
		var err error
		if body, err = s2Dictionary.Decode(buffer.decoded[:], append(buffer.encoded[:0], r.s2...)); err != nil {
			return 0, err
		}
	}
	n, err := w.Write(body)
	return int64(n), err
}

// Bytes returns the manifest, uncompressed.
func (r *Rendered) Bytes() []byte {
	out := bytes.NewBuffer(make([]byte, 0, r.size))
	_, _ = r.WriteTo(out) // a buffer does not fail
	return out.Bytes()
}

// gzipped returns the manifest in gzip, or nil if it is too short to be worth that.
func (r *Rendered) gzipped() []byte {
	if r.size < minGzip {
		return nil
	}
	if r.gzip.Load() == nil {
		r.gzip.CompareAndSwap(nil, new(web.Gzip(r.Bytes())))
	}
	return *r.gzip.Load()
}
