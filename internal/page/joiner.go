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
// page. So a write that would have waited in the server's buffer waits here instead.
// If net/http changes its buffer size, only this saving is lost.
//
// Joining more writes would delay bytes that Caddy sends at once. It would also save
// nothing on a page of over 64 KB, since Caddy splits any longer write.
type joiner struct {
	waiting bool    // the next write is the first one of a long response
	first   *[]byte // the first write, while it is held back
}

// start is called with the Content-Length of a 200 response, or -1.
func (j *joiner) start(length int64) {
	j.waiting = length > 2*connBufferSize
}

func (j *joiner) write(w io.Writer, p []byte) (int, error) {
	switch {
	case j.waiting && len(p) < connBufferSize:
		j.waiting = false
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
