package page

import (
	"io"
	"sync"
)

// connBuffer is the size of net/http's buffers, in its client and in its server.
const connBuffer = 4 << 10

var joined = sync.Pool{New: func() any { return new(make([]byte, 0, 40<<10)) }}

// joiner sends a long response's first two writes as one.
//
// A proxy's first write is what came with the upstream's headers, and just fits
// into the server's buffer beside its own. The few bytes that advertising adds
// overflow that buffer, and the extra system call costs more than all else that
// this module does to a page. No more is held back than the server would hold.
type joiner struct {
	armed bool
	held  *[]byte
}

func (j *joiner) write(w io.Writer, p []byte) (int, error) {
	const markupRoom = 256
	switch {
	case j.armed && len(p) <= connBuffer+markupRoom:
		j.armed, j.held = false, joined.Get().(*[]byte)
		*j.held = append((*j.held)[:0], p...)
		return len(p), nil
	case j.held != nil && len(*j.held)+len(p) <= cap(*j.held):
		*j.held = append(*j.held, p...)
		return len(p), j.drain(w)
	}
	if err := j.drain(w); err != nil {
		return 0, err
	}
	return w.Write(p)
}

// drain sends what is held, and holds nothing from then on.
func (j *joiner) drain(w io.Writer) error {
	held := j.held
	if j.armed, j.held = false, nil; held == nil {
		return nil
	}
	defer joined.Put(held)
	_, err := w.Write(*held)
	return err
}
