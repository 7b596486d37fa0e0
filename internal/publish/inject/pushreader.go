package inject

import (
	"io"
	"iter"
)

// pushReader feeds bytes that arrive through Write calls to a function that wants
// an io.Reader. Unlike io.Pipe it runs the function as a coroutine, only during a
// call to push, end or stop, so the two sides never run at the same time.
type pushReader struct {
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool

	data  []byte
	ended bool // nothing more will be pushed
}

func (p *pushReader) start(consume func(io.Reader)) {
	p.resume, p.stop = iter.Pull(func(yield func(struct{}) bool) {
		p.yield = yield
		consume(p)
	})
}

// push runs the function until it has read all of data and wants more, or until it returns.
func (p *pushReader) push(data []byte) {
	p.data = data
	p.resume()
	p.data = nil
}

// end gives the function io.EOF and runs it until it returns.
func (p *pushReader) end() {
	p.ended = true
	p.resume()
}

func (p *pushReader) Read(buf []byte) (int, error) {
	for len(p.data) == 0 {
		if p.ended {
			return 0, io.EOF
		}
		if !p.yield(struct{}{}) {
			return 0, io.ErrClosedPipe
		}
	}
	n := copy(buf, p.data)
	p.data = p.data[n:]
	return n, nil
}
