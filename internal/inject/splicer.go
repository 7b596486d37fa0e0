package inject

import (
	"bytes"
	"slices"
	"sync"

	"golang.org/x/net/html/atom"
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
	safe   int // the head is known not to end before this offset
	skipAt int // the token at this offset cannot end the head, however it goes on
}

func (s *splicer) open(edit Edit, emit func([]byte) error) {
	s.rel, s.markup, s.emit, s.skipAt = edit.Rel, edit.Markup, emit, -1
	s.pooled = buffers.Get().(*[]byte)
	s.held = (*s.pooled)[:0]
	s.start(s.scan)
}

func (s *splicer) release() {
	s.stop()
	buffers.Put(s.pooled)
}

// decided reports whether the markup has been inserted or given up on.
func (s *splicer) decided() bool { return s.outcome != "" }

func (s *splicer) write(p []byte) error {
	if s.decided() {
		return s.emit(p)
	}
	room := searchLimit - s.sent - len(s.held)
	s.held = append(s.held, p...)
	s.push(p[:min(len(p), room)])
	if !s.decided() {
		s.lookAhead()
	}
	if !s.decided() && len(p) >= room {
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

// lookAhead judges the token that the scanner has only seen the start of, so
// that a long comment, script or run of text does not hold up the page.
func (s *splicer) lookAhead() {
	seen := min(s.sent+len(s.held), searchLimit)
	if s.inert() || s.skipAt == s.offset {
		s.safe = seen
		return
	}
	s.safe = max(s.safe, s.offset)
	rest := skipBlank(s.held[s.safe-s.sent:seen-s.sent], s.safe)
	s.safe = seen - len(rest)
	switch {
	case len(rest) == 0, len(rest) == 1 && (rest[0] == '<' || rest[0] == '&'):
	case s.safe == 0 && bytes.HasPrefix([]byte(bom), rest):
	case rest[0] != '<' || !isLetter(rest[1]) && bytes.IndexByte([]byte("/!?"), rest[1]) < 0:
		s.bodyText(rest, s.safe)
	case rest[1] == '!' || rest[1] == '?' || startsHeadTag(rest[1:]):
		s.skipAt, s.safe = s.offset, seen
	}
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func startsHeadTag(tag []byte) bool {
	end := bytes.IndexAny(tag[:min(len(tag), len("basefont "))], whitespace+"/")
	return end > 0 && staysInHead(atom.Lookup(bytes.Map(lowerASCII, tag[:end])))
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// splice sends all that is held, with the markup if its place was found.
func (s *splicer) splice() error {
	if s.outcome == Edited {
		markup := s.markup(s.head)
		if s.added = len(markup); s.added == 0 {
			s.outcome = skipPresent
		}
		s.held = slices.Insert(s.held, s.offset-s.sent, markup...)
	}
	held := s.held
	s.held = nil
	return s.emit(held)
}

// flush sends all that is known to come before the markup.
func (s *splicer) flush() error {
	n := s.safe - s.sent
	if s.decided() || n == 0 {
		return nil
	}
	err := s.emit(s.held[:n])
	s.held, s.sent = slices.Delete(s.held, 0, n), s.safe
	return err
}

// close sends the rest. The head of a whole page ends with the page at the latest.
func (s *splicer) close(whole bool) error {
	if s.decided() {
		return nil
	}
	if whole {
		s.end()
	} else {
		s.outcome = skipBroken
	}
	return s.splice()
}
