package source

import (
	"bytes"
	"hash/maphash"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// Data holds bytes in gzip, since a copy is seldom needed again. It never
// changes. The zero value is no data.
type Data struct {
	gzip []byte
	sum  uint64
	size int
}

var (
	seed        = maphash.MakeSeed()
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

func sumOf(plain []byte) uint64 { return maphash.Bytes(seed, plain) }

// Compress returns plain as Data.
func Compress(plain []byte) Data {
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	var compressed bytes.Buffer
	w.Reset(&compressed)
	// Writing to a buffer does not fail.
	_, _ = w.Write(plain)
	_ = w.Close()
	w.Reset(nil)
	return Data{gzip: bytes.Clone(compressed.Bytes()), sum: sumOf(plain), size: len(plain)}
}

// FromGzip checks that compressed is whole, and at most limit bytes when decompressed.
func FromGzip(compressed []byte, limit int64) (Data, error) {
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return Data{}, err
	}
	var hash maphash.Hash
	hash.SetSeed(seed)
	size, err := io.Copy(&hash, io.LimitReader(r, limit+1))
	if err == nil && size > limit {
		err = TooLargeError(limit)
	}
	return Data{gzip: compressed, sum: hash.Sum64(), size: int(size)}, err
}

// IsZero reports whether there is no data.
func (d Data) IsZero() bool { return d.gzip == nil }

// Size returns the length of the bytes before compression.
func (d Data) Size() int { return d.size }

// Sum identifies the bytes within this process.
func (d Data) Sum() uint64 { return d.sum }

// Gzip returns the compressed bytes, which must not be changed.
func (d Data) Gzip() []byte { return d.gzip }

// Bytes decompresses the data.
func (d Data) Bytes() []byte {
	if d.IsZero() {
		return nil
	}
	plain := bytes.NewBuffer(make([]byte, 0, d.size))
	_, _ = d.WriteTo(plain) // a buffer does not fail
	return plain.Bytes()
}

// WriteTo decompresses the data into w.
func (d Data) WriteTo(w io.Writer) (int64, error) {
	r := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(r)
	_ = r.Reset(bytes.NewReader(d.gzip)) // the data was compressed or checked here
	return r.WriteTo(w)
}
