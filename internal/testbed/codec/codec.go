// Package codec compresses and decompresses bodies for tests.
package codec

import (
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Decode undoes gzip or zstd, and leaves any other coding.
func Decode(coding string, r io.Reader) (io.Reader, error) {
	switch coding {
	case "gzip":
		return gzip.NewReader(r)
	case "zstd":
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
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

// Encode applies gzip or zstd, and for any other coding nothing.
func Encode(coding string, w io.Writer) Encoder {
	switch coding {
	case "gzip":
		return gzip.NewWriter(w)
	case "zstd":
		z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16), zstd.WithZeroFrames(true)) // the options are valid
		return z
	}
	return identity{w}
}

// Encoded returns text in a coding.
func Encoded(coding, text string) string {
	var out strings.Builder
	z := Encode(coding, &out)
	_, _ = io.WriteString(z, text)
	_ = z.Close()
	return out.String()
}

// Decoded returns as much of body as decodes.
func Decoded(coding string, body []byte) (string, error) {
	r, err := Decode(coding, strings.NewReader(string(body)))
	if err != nil {
		return "", err
	}
	plain, err := io.ReadAll(r)
	return string(plain), err
}
