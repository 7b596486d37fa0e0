package inject

import (
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// coding is a content coding that pages can be edited in.
type coding struct {
	// decode calls use with each stream in src, until one fails or src ends.
	decode   func(src io.Reader, use func(io.Reader) error) error
	encoders *sync.Pool
}

type encoder interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

var codings = map[string]*coding{
	"gzip": gzipCoding, "x-gzip": gzipCoding, "deflate": deflateCoding, "zstd": zstdCoding, "br": brotliCoding,
}

// codingOf returns a response's coding, which is nil if it is not compressed, and
// whether a page can be edited in it.
func codingOf(h http.Header) (c *coding, supported bool) {
	name := strings.ToLower(strings.Join(h["Content-Encoding"], ","))
	if name == "" || name == "identity" {
		return nil, true
	}
	c, supported = codings[name]
	return c, supported
}

const (
	// maxZstdWindow is the largest window that RFC 9659 allows in HTTP.
	maxZstdWindow = 8 << 20
	// zstdWindow is the encoder's window, the same as that of Caddy's encode handler.
	zstdWindow = 128 << 10
)

// The constructors below fail only on invalid options.
var (
	gzipCoding = &coding{decodeGzip, &sync.Pool{New: func() any { return new(gzipEncoder) }}}
	zstdCoding = &coding{decodeZstd, &sync.Pool{New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindow),
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true))
		return w
	}}}
	// deflateCoding is the zlib format (RFC 9110 section 8.4.1.2). Some servers, such as aiohttp,
	// prefer it to gzip.
	deflateCoding = &coding{decodeDeflate, &sync.Pool{New: func() any {
		w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed)
		return w
	}}}
	// The low quality and the window of 128 KiB keep the second compression cheap.
	brotliCoding = &coding{decodeBrotli, &sync.Pool{New: func() any {
		return brotli.NewWriterOptions(nil, brotli.WriterOptions{Quality: 2, LGWin: 17})
	}}}

	brotliDecoders = sync.Pool{New: func() any { return brotli.NewReader(nil) }}
	zstdDecoders   = sync.Pool{New: func() any {
		// With a concurrency of one, the decoder starts no goroutine.
		r, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderMaxMemory(maxZstdWindow))
		return r
	}}
)

func decodeZstd(src io.Reader, use func(io.Reader) error) error {
	d := zstdDecoders.Get().(*zstd.Decoder)
	defer zstdDecoders.Put(d)
	if err := d.Reset(src); err != nil {
		return err
	}
	defer d.Reset(nil) //nolint:errcheck // only drops the reference to src
	return use(d)
}

func decodeDeflate(src io.Reader, use func(io.Reader) error) error {
	d, err := zlib.NewReader(src)
	if err != nil {
		return err
	}
	return use(d)
}

func decodeBrotli(src io.Reader, use func(io.Reader) error) error {
	d := brotliDecoders.Get().(*brotli.Reader)
	defer brotliDecoders.Put(d)
	if err := d.Reset(src); err != nil {
		return err
	}
	defer d.Reset(nil) //nolint:errcheck // only drops the reference to src
	// Stray bytes after a whole page must not cut it short. The library does not export this error.
	if err := use(d); err != nil && err.Error() != "brotli: excessive input" {
		return err
	}
	return nil
}
