package inject

import (
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
)

// deflateCoding is the zlib format (RFC 9110 section 8.4.1.2). Some servers, such as aiohttp,
// prefer it to gzip.
var deflateCoding = &coding{decodeDeflate, &sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // fails only for an invalid level
	return w
}}}

func decodeDeflate(src io.Reader, use func(io.Reader) error) error {
	d, err := zlib.NewReader(src)
	if err != nil {
		return err
	}
	return use(d)
}
