package inject

import (
	"io"
	"sync"

	"github.com/andybalholm/brotli"
)

var (
	// The low quality and the window of 128 KiB keep the second compression cheap.
	brotliCoding = &coding{decodeBrotli, &sync.Pool{New: func() any {
		return brotli.NewWriterOptions(nil, brotli.WriterOptions{Quality: 2, LGWin: 17})
	}}}

	brotliDecoders = sync.Pool{New: func() any { return brotli.NewReader(nil) }}
)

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
