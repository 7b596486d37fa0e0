package inject

import (
	"io"
	"iter"
)

// pump runs a function that pulls from a reader on bytes that are pushed to it.
// The function runs as a coroutine: only during a call to push, end or stop.
type pump struct {
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool

	data  []byte
	ended bool // no more will be pushed
}

func (p *pump) start(consume func(io.Reader)) {
	p.resume, p.stop = iter.Pull(func(yield func(struct{}) bool) {
		p.yield = yield
		consume(p)
	})
}

// push lets the function run until it has read all of data and wants more, or returns.
func (p *pump) push(data []byte) {
	p.data = data
	p.resume()
	p.data = nil
}

// end lets the function run to the end of its input.
func (p *pump) end() {
	p.ended = true
	p.resume()
}

func (p *pump) Read(into []byte) (int, error) {
	for len(p.data) == 0 {
		if p.ended {
			return 0, io.EOF
		}
		if !p.yield(struct{}{}) {
			return 0, io.ErrClosedPipe
		}
	}
	n := copy(into, p.data)
	p.data = p.data[n:]
	return n, nil
}
