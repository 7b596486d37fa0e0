package web

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

// Gzip compresses plain with a pooled writer. The result has no spare capacity.
func Gzip(plain []byte) []byte {
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	var compressed bytes.Buffer
	w.Reset(&compressed)
	// Writing to a buffer does not fail.
	_, _ = w.Write(plain)
	_ = w.Close()
	w.Reset(nil) // so that the pool does not keep the buffer
	return bytes.Clone(compressed.Bytes())
}

// Gunzip decompresses a gzip stream into w with a pooled reader.
func Gunzip(w io.Writer, compressed io.Reader) (int64, error) {
	r := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(r)
	if err := r.Reset(compressed); err != nil {
		return 0, err
	}
	return r.WriteTo(w)
}
