package inject

import (
	"slices"
	"sync"
)

const (
	// searchLimit is how far into a page the end of the head is looked for.
	searchLimit = 1 << 20
	// holdLimit is how much is held back, short of a flush, in the hope of
	// knowing the page's new length before its headers go out.
	holdLimit = 16 << 10
	// chunkSize is the size of Go's and Caddy's copy buffers.
	chunkSize = 32 << 10
)

// buffers holds slices with room for a chunk and the usual markup.
var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, chunkSize+holdLimit)) }}

// splicer passes a decoded page to emit, with the markup at the end of its head.
// One write causes one emit at most, because Caddy's encode handler decides by
// the size of its first write.
type splicer struct {
	scanner
	markup func(Head) []byte
	emit   func([]byte) error

	added  int     // bytes inserted
	pooled *[]byte // what held started as
	held   []byte
	sent   int // offset of held in the page
}

func (s *splicer) open(edit Edit, emit func([]byte) error) {
	s.rel, s.markup, s.emit = edit.Rel, edit.Markup, emit
	s.value = s.room[:0]
	s.pooled = buffers.Get().(*[]byte)
	s.held = (*s.pooled)[:0]
}

func (s *splicer) release() { buffers.Put(s.pooled) }

// decided reports whether the markup has been inserted or given up on.
func (s *splicer) decided() bool { return s.outcome != "" }

func (s *splicer) write(p []byte) error {
	if s.decided() {
		return s.emit(p)
	}
	s.held = append(s.held, p...)
	s.scan(p[:min(len(p), searchLimit-s.offset)])
	if !s.decided() && s.offset == searchLimit {
		s.outcome = skipLongHead
	}
	switch {
	case s.decided():
		return s.splice()
	case len(s.held) > holdLimit:
		return s.flush()
	}
	return nil
}

// splice sends all that is held, with the markup if its place was found.
func (s *splicer) splice() error {
	if s.outcome == Edited {
		markup := s.markup(s.head)
		if s.added = len(markup); s.added == 0 {
			s.outcome = skipPresent
		}
		s.held = slices.Insert(s.held, s.mark-s.sent, markup...)
	}
	held := s.held
	s.held = nil
	return s.emit(held)
}

// flush sends all that is known to come before the markup.
func (s *splicer) flush() error {
	n := s.safe() - s.sent
	if s.decided() || n == 0 {
		return nil
	}
	err := s.emit(s.held[:n])
	s.held, s.sent = slices.Delete(s.held, 0, n), s.sent+n
	return err
}

// close sends the rest. The head of a whole page ends with the page at the latest.
func (s *splicer) close(whole bool) error {
	if s.decided() {
		return nil
	}
	if whole {
		s.endOfPage()
	} else {
		s.outcome = skipBroken
	}
	return s.splice()
}
