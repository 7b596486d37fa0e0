package page

import (
	"io"
	"sync"
)

// connBufferSize is the size of a connection's buffers in net/http, in both its
// client and its server.
const connBufferSize = 4 << 10

// joinBuffers holds slices with room for a short write and a 32 KB one.
var joinBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 40<<10)) }}

// joiner sends the first two writes of a long response as one, which saves a system call.
//
// The reverse proxy's first write is the part of the body that it read together
// with the upstream's headers. That usually just fits into the server's buffer
// after the response's own headers. The Link header and the tag make it overflow,
// and the extra system call costs more than all else that this module does to a
// page. So a first write that is shorter than that buffer waits here for the second.
// If net/http changes its buffer size, only this saving is lost.
//
// The second write must not wait, even if it fills the proxy's 32 KB buffer. Apps that
// write in blocks of 4 KB may pause at just that point.
type joiner struct {
	holdNext bool    // the next write is the first one of a long response
	first    *[]byte // the first write, while it is held back
}

// start is called with the Content-Length of a 200 response, or -1. A short response is
// left alone, since the rest of it goes through the server's buffer anyway.
func (j *joiner) start(length int64) {
	j.holdNext = length > 2*connBufferSize
}

func (j *joiner) write(w io.Writer, p []byte) (int, error) {
	switch {
	case j.holdNext && len(p) < connBufferSize:
		j.holdNext = false
		j.first = joinBuffers.Get().(*[]byte)
		*j.first = append((*j.first)[:0], p...)
		return len(p), nil
	case j.first != nil && len(*j.first)+len(p) <= cap(*j.first):
		*j.first = append(*j.first, p...)
		return len(p), j.flush(w)
	}
	if err := j.flush(w); err != nil {
		return 0, err
	}
	return w.Write(p)
}

// flush writes what is held back. Later writes are passed on at once.
func (j *joiner) flush(w io.Writer) error {
	held := j.first
	*j = joiner{}
	if held == nil {
		return nil
	}
	defer joinBuffers.Put(held)
	_, err := w.Write(*held)
	return err
}
