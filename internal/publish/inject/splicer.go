package inject

import (
	"bytes"
	"slices"
	"sync"
)

const (
	// searchLimit is how far into a page the end of the head is searched for.
	searchLimit = 1 << 20
	// holdLimit is how much of a page is held back while its head has not ended,
	// unless the handler flushes. If the head ends within it, the response can have
	// a Content-Length.
	holdLimit = 16 << 10
	// chunkSize is the size of Go's and Caddy's copy buffers.
	chunkSize = 32 << 10
)

// buffers holds slices that have room for a chunk and the usual markup.
var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, chunkSize+holdLimit)) }}

// splicer passes an uncompressed page to emit, with the markup at the end of its
// head. A write causes at most one call to emit, because an outer encode handler
// decides by the size of its first write whether to compress.
type splicer struct {
	scanner
	markup func(Head) []byte
	emit   func([]byte) error

	heads *HeadCache // may be nil
	// known is the cached head for as long as the page agrees with it. Meanwhile nothing is scanned.
	known *scannedHead

	inserted int     // the length of the markup, once it is inserted
	pending  []byte  // the bytes that have been written but not emitted
	emitted  int     // the offset of pending in the page
	pooled   *[]byte // the buffer that pending started in
}

func (s *splicer) init(edit Edit, emit func([]byte) error) {
	s.rel, s.markup, s.heads, s.emit = edit.Rel, edit.Markup, edit.Heads, emit
	s.value = s.valueBuf[:0]
	if s.heads != nil {
		s.known = s.heads.latest.Load()
	}
	s.pooled = buffers.Get().(*[]byte)
	s.pending = (*s.pooled)[:0]
}

// release returns the buffer to its pool. It may be called more than once.
func (s *splicer) release() {
	if s.pooled != nil {
		buffers.Put(s.pooled)
		s.pooled, s.pending = nil, nil
	}
}

// done reports whether the markup has been inserted, or never will be.
func (s *splicer) done() bool { return s.outcome != "" }

func (s *splicer) write(p []byte) error {
	if s.done() {
		return s.emit(p)
	}
	s.pending = append(s.pending, p...)
	if s.known == nil {
		return s.scanAndEmit(p)
	}
	expected := s.known.start[len(s.pending)-len(p):]
	switch {
	case bytes.HasPrefix(p, expected):
		s.outcome, s.tokenStart, s.head = Edited, s.known.end, s.known.head
		s.known = nil
		return s.splice()
	case bytes.HasPrefix(expected, p):
		return nil
	}
	return s.stopComparing()
}

// stopComparing scans the bytes that have so far only been compared with the cached head.
func (s *splicer) stopComparing() error {
	if s.known == nil {
		return nil
	}
	s.known = nil
	return s.scanAndEmit(s.pending)
}

// scanAndEmit scans p, which is the end of the pending bytes, and emits what is due.
func (s *splicer) scanAndEmit(p []byte) error {
	s.scan(p[:min(len(p), searchLimit-s.offset)])
	if !s.done() && s.offset == searchLimit {
		s.outcome = skipLongHead
	}
	if s.heads != nil && s.outcome == Edited && s.emitted == 0 && s.offset < holdLimit {
		s.heads.remember(s.pending[:min(s.offset+1, len(s.pending))], s.tokenStart, s.head)
	}
	switch {
	case s.done():
		return s.splice()
	case len(s.pending) > holdLimit:
		return s.flush()
	}
	return nil
}

// splice emits all pending bytes, with the markup if its place was found.
func (s *splicer) splice() error {
	if s.outcome == Edited {
		markup := s.markup(s.head)
		s.inserted = len(markup)
		if s.inserted == 0 {
			s.outcome = skipPresent
		}
		s.pending = slices.Insert(s.pending, s.tokenStart-s.emitted, markup...)
	}
	err := s.emit(s.pending)
	s.release()
	return err
}

// flush emits the pending bytes that are known to come before the markup.
func (s *splicer) flush() error {
	if err := s.stopComparing(); err != nil {
		return err
	}
	n := s.safeOffset() - s.emitted
	if s.done() || n == 0 {
		return nil
	}
	err := s.emit(s.pending[:n])
	s.pending = slices.Delete(s.pending, 0, n)
	s.emitted += n
	return err
}

// close emits the rest. If the page is complete, its head ends here at the latest.
func (s *splicer) close(complete bool) error {
	if err := s.stopComparing(); err != nil || s.done() {
		return err
	}
	if complete {
		s.onEndOfPage()
	} else {
		s.outcome = skipBroken
	}
	return s.splice()
}
