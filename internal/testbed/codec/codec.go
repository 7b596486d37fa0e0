// Package codec compresses and decompresses bodies for tests.
package codec

import (
	"io"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// Decode decompresses gzip, deflate, zstd or br. For any other coding it returns r.
func Decode(coding string, r io.Reader) (io.Reader, error) {
	switch coding {
	case "gzip":
		return gzip.NewReader(r)
	case "zstd":
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	case "deflate":
		return zlib.NewReader(r)
	case "br":
		return brotli.NewReader(r), nil
	}
	return r, nil
}

// Encoder is a compressor that can be flushed.
type Encoder interface {
	io.WriteCloser
	Flush() error
}

type identity struct{ io.Writer }

func (identity) Flush() error { return nil }
func (identity) Close() error { return nil }

// Encode compresses with gzip, deflate, zstd or br. For any other coding it writes to w unchanged.
func Encode(coding string, w io.Writer) Encoder {
	switch coding {
	case "gzip":
		return gzip.NewWriter(w)
	case "zstd":
		// This cannot fail, because the options are valid.
		z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16), zstd.WithZeroFrames(true))
		return z
	case "deflate":
		return zlib.NewWriter(w)
	case "br":
		return brotli.NewWriterOptions(w, brotli.WriterOptions{Quality: 5, LGWin: 16})
	}
	return identity{w}
}

// Encoded returns text compressed with a coding.
func Encoded(coding, text string) string {
	var out strings.Builder
	z := Encode(coding, &out)
	_, _ = io.WriteString(z, text)
	_ = z.Close()
	return out.String()
}

// Decoded decompresses body. With an error, it returns the part that came before it.
func Decoded(coding string, body []byte) (string, error) {
	r, err := Decode(coding, strings.NewReader(string(body)))
	if err != nil {
		return "", err
	}
	plain, err := io.ReadAll(r)
	return string(plain), err
}
