package inject

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
)

// These are the fixed parts of a gzip member (RFC 1952 section 2.3).
var (
	gzipMagic = []byte{0x1f, 0x8b}
	// gzipHeader names the deflate method at its fastest level, with no file name or date.
	gzipHeader = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 4, 255}
)

var (
	gzipDecoders = sync.Pool{New: func() any { return new(gzipDecoder) }}
	// The fastest level makes a page larger, but keeps the second compression cheap.
	compressors = sync.Pool{New: func() any {
		w, _ := flate.NewWriter(nil, flate.BestSpeed) // fails only for an invalid level
		return w
	}}
)

type gzipDecoder struct {
	in     bufio.Reader
	member gzip.Reader
}

// decodeGzip reads one gzip member at a time. In its multistream mode the reader
// would hold back the end of a member until the next one begins. It would also fail
// on stray bytes after the last member, which browsers ignore.
func decodeGzip(src io.Reader, use func(io.Reader) error) error {
	d := gzipDecoders.Get().(*gzipDecoder)
	defer gzipDecoders.Put(d)
	d.in.Reset(src)
	defer d.in.Reset(nil)
	for {
		if err := d.member.Reset(&d.in); err != nil {
			return err
		}
		d.member.Multistream(false)
		if err := use(&d.member); err != nil {
			return err
		}
		if next, _ := d.in.Peek(len(gzipMagic)); !bytes.Equal(next, gzipMagic) {
			return nil
		}
	}
}

// gzipEncoder is a gzip.Writer that returns its compressor to the pool at each
// flush. A compressor takes nearly 1 MB, which a response would otherwise hold
// while it waits for a slow client. In exchange, the bytes after a flush cannot
// refer to those before it.
type gzipEncoder struct {
	out        io.Writer
	compressor *flate.Writer // nil after a flush
	started    bool          // the header has been written
	crc, size  uint32
}

func (e *gzipEncoder) Reset(out io.Writer) {
	e.releaseCompressor()
	*e = gzipEncoder{out: out}
}

func (e *gzipEncoder) Write(p []byte) (int, error) {
	if !e.started {
		e.started = true
		if _, err := e.out.Write(gzipHeader); err != nil {
			return 0, err
		}
	}
	if e.compressor == nil {
		e.compressor = compressors.Get().(*flate.Writer)
		e.compressor.Reset(e.out)
	}
	e.crc = crc32.Update(e.crc, crc32.IEEETable, p)
	e.size += uint32(len(p)) //nolint:gosec // gzip stores the size modulo 2^32
	return e.compressor.Write(p)
}

// Flush ends the output on a byte boundary, where another compressor can continue it.
func (e *gzipEncoder) Flush() error {
	if e.compressor == nil {
		return nil
	}
	defer e.releaseCompressor()
	return e.compressor.Flush()
}

func (e *gzipEncoder) Close() error {
	// The empty write gets a compressor for the final block.
	if _, err := e.Write(nil); err != nil {
		return err
	}
	defer e.releaseCompressor()
	if err := e.compressor.Close(); err != nil {
		return err
	}
	return binary.Write(e.out, binary.LittleEndian, []uint32{e.crc, e.size})
}

func (e *gzipEncoder) releaseCompressor() {
	if e.compressor != nil {
		e.compressor.Reset(nil)
		compressors.Put(e.compressor)
		e.compressor = nil
	}
}
