package source

import (
	"bytes"
	"hash/maphash"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/caddyard/caddy-ard/internal/web"
)

// Data is the immutable content of a document. It is kept in gzip, because a copy
// is seldom needed again once its manifest is built. The zero value is no document.
type Data struct {
	gzip string
	sum  uint64
	size int
}

var seed = maphash.MakeSeed()

func sumOf(plain []byte) uint64 { return maphash.Bytes(seed, plain) }

// NewData compresses a document.
func NewData(plain []byte) Data {
	return Data{gzip: string(web.Gzip(plain)), sum: sumOf(plain), size: len(plain)}
}

// fromGzip returns compressed as Data. It fails if the gzip stream is damaged, or
// decompresses to more than limit bytes.
func fromGzip(compressed []byte, limit int64) (Data, error) {
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return Data{}, err
	}
	var hash maphash.Hash
	hash.SetSeed(seed)
	size, err := io.Copy(&hash, io.LimitReader(r, limit+1))
	if err == nil && size > limit {
		err = web.TooLargeError(limit)
	}
	return Data{gzip: string(compressed), sum: hash.Sum64(), size: int(size)}, err
}

// IsZero reports whether there is no document.
func (d Data) IsZero() bool { return d.gzip == "" }

// Size returns the length of the document before compression.
func (d Data) Size() int { return d.size }

// MemorySize returns the length of the document after compression.
func (d Data) MemorySize() int { return len(d.gzip) }

// Sum returns a hash of the document, which is valid within this process. It is
// zero if there is no document.
func (d Data) Sum() uint64 { return d.sum }

// Bytes decompresses the document.
func (d Data) Bytes() []byte {
	if d.IsZero() {
		return nil
	}
	plain := bytes.NewBuffer(make([]byte, 0, d.size))
	_, _ = web.Gunzip(plain, strings.NewReader(d.gzip)) // NewData or fromGzip has ensured that it is valid
	return plain.Bytes()
}
