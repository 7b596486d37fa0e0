package inject

import (
	"bytes"
	"strings"

	"golang.org/x/net/html/atom"
)

const (
	bom      = "\xef\xbb\xbf"
	doctype  = "doctype"
	maxValue = 2 << 10
)

// state is one of those of HTML's tokenizer (section 13.2.5), merged where the
// difference cannot move the end of a token. In the states up to inTagName, the
// bytes since the mark may still turn out to end the head.
type state int

const (
	inText state = iota
	inBOM
	afterAmpersand
	afterLessThan
	afterEndTagOpen
	inTagName

	beforeAttribute
	inAttributeName
	afterAttributeName
	beforeValue
	inQuotedValue
	inBareValue

	inDeclaration // after <!
	inBogusComment
	inComment

	inRawText
	afterRawLessThan
	afterRawBang // <! in a script
	inRawTagName
)

// lexer is the scanner's place in the page. It keeps none of the page but a
// name and one short value, so a page may be split anywhere.
//
// x/net/html's tokenizer would do, but it pulls its input and copies each token,
// which costs about a tenth of proxying a page. FuzzRewrite holds this one to it.
type lexer struct {
	state  state
	offset int // of the next byte
	mark   int // where the present token began

	name    name
	tag     atom.Atom
	closing bool // the tag is an end tag

	wanted    string // the attribute to report
	capturing bool
	value     []byte
	room      [16]byte // for a value of the usual length
	quote     byte

	dashes      int       // in a row, just seen
	commentEnds bool      // a > would end the comment, even without two dashes
	rawTag      atom.Atom // the element whose content is raw text, if any
	escapes     int       // in a script: 1 after <!--, and 2 after a <script> there
}

// name is a name in lower case. It is cut off at a length that no known one has.
type name struct {
	letters [len("plaintext") + 1]byte
	length  int
}

func (n *name) add(c byte) {
	if 'A' <= c && c <= 'Z' {
		c += 'a' - 'A'
	}
	if n.length < len(n.letters) {
		n.letters[n.length] = c
		n.length++
	}
}

func (n *name) bytes() []byte { return n.letters[:n.length] }

func isSpace(c byte) bool  { return c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func endsName(c byte) bool { return c == '>' || c == '/' || isSpace(c) }

// scan reads the next part of the page, until there is an outcome.
func (s *scanner) scan(p []byte) {
	for len(p) > 0 && s.outcome == "" {
		n := s.plainRun(p)
		s.offset, p = s.offset+n, p[n:]
		if len(p) > 0 && s.step(p[0]) {
			s.offset, p = s.offset+1, p[1:]
		}
	}
}

// plainRun takes the bytes that cannot change the state, and says how many. The
// steps rely on never seeing those.
func (s *scanner) plainRun(p []byte) int {
	var until byte
	switch {
	case s.state == inTagName, s.state == inAttributeName, s.state == inRawTagName:
		n := 0
		for ; n < len(p) && isLetter(p[n]); n++ {
			s.name.add(p[n])
		}
		return n
	case s.state == inText && s.templates == 0:
		n := 0
		for n < len(p) && isSpace(p[n]) {
			n++
		}
		return n
	case s.state == inQuotedValue && !s.capturing:
		until = s.quote
	case s.state == inRawText && s.escapes == 0, s.state == inText && s.templates > 0:
		until = '<'
	default:
		return 0
	}
	if n := bytes.IndexByte(p, until); n >= 0 {
		return n
	}
	return len(p)
}

// step moves on by c. It returns false if the new state has to see c again.
func (s *scanner) step(c byte) bool {
	switch {
	case s.state <= inTagName:
		return s.stepText(c)
	case s.state <= inBareValue:
		return s.stepAttributes(c)
	case s.state <= inComment:
		return s.stepComment(c)
	}
	return s.stepRawText(c)
}

func (s *scanner) enter(next state) {
	s.state, s.name.length, s.dashes = next, 0, 0
}

func (s *scanner) stepText(c byte) bool {
	switch s.state {
	case inText:
		switch s.mark = s.offset; {
		case c == '<':
			s.state = afterLessThan
		case c == '&':
			s.state = afterAmpersand
		case c == bom[0] && s.offset == 0:
			s.state = inBOM
		default:
			s.text()
		}
	case inBOM:
		if c != bom[s.offset] {
			s.text()
		} else if s.offset == len(bom)-1 {
			s.state = inText
		}
	case afterAmpersand:
		s.text()
		if s.outcome == Edited && (c == '#' || c == 'T' || c == 'N') { // &#32;, &Tab; and &NewLine; are white space
			s.outcome = skipUnclear
		}
	case afterLessThan:
		switch s.closing = c == '/'; {
		case s.closing:
			s.state = afterEndTagOpen
		case c == '!':
			s.enter(inDeclaration)
		case c == '?':
			s.state = inBogusComment
		case isLetter(c):
			s.enter(inTagName)
			return false
		default:
			s.text()
			s.state = inText
			return false
		}
	case afterEndTagOpen:
		if s.state = inBogusComment; isLetter(c) {
			s.enter(inTagName)
		}
		return false
	default:
		if !endsName(c) {
			s.name.add(c)
			return true
		}
		s.tag, s.state, s.wanted = atom.Lookup(s.name.bytes()), beforeAttribute, ""
		if s.closing {
			s.endTag(s.tag)
		} else {
			s.wanted = s.startTag(s.tag)
		}
		return false
	}
	return true
}

func (s *scanner) stepAttributes(c byte) bool {
	switch {
	case s.state == inQuotedValue && c == s.quote, s.state == inBareValue && isSpace(c):
		s.endAttribute()
	case s.state == inQuotedValue, s.state == inBareValue && c != '>':
		if s.capturing && len(s.value) < maxValue {
			s.value = append(s.value, c)
		}
	case s.state == inAttributeName:
		if !endsName(c) && c != '=' {
			s.name.add(c)
			break
		}
		s.state, s.capturing = afterAttributeName, string(s.name.bytes()) == s.wanted
		return false
	case c == '>':
		s.endAttribute()
		if s.state = inText; s.rawTag != 0 {
			s.enter(inRawText)
		}
	case isSpace(c):
	case s.state == beforeValue && (c == '"' || c == '\''):
		s.state, s.quote = inQuotedValue, c
	case s.state == beforeValue:
		s.state = inBareValue
		return false
	case s.state == afterAttributeName && c == '=':
		s.state = beforeValue
	default:
		if s.endAttribute(); c != '/' {
			s.enter(inAttributeName)
			s.name.add(c)
		}
	}
	return true
}

func (s *scanner) endAttribute() {
	if s.capturing {
		s.attribute(s.tag, s.value)
		s.wanted, s.capturing, s.value = "", false, s.value[:0] // of two with one name, the first counts
	}
	s.state = beforeAttribute
}

func (s *scanner) stepComment(c byte) bool {
	switch {
	case s.state == inDeclaration:
		s.name.add(c)
		switch word := string(s.name.bytes()); {
		case word == "--":
			s.enter(inComment)
			s.commentEnds = true // as in <!--> and <!--->
		case word == doctype:
			s.doctype()
			s.state = inBogusComment
		case word != "-" && !strings.HasPrefix(doctype, word):
			if word == "[" { // CDATA
				s.unclear()
			}
			s.state = inBogusComment
			return false
		}
	case c == '>' && (s.state == inBogusComment || s.commentEnds || s.dashes >= 2):
		s.state = inText
	case c == '-':
		s.commentEnds = s.commentEnds && s.offset == s.mark+len("<!--")
		s.dashes++
	default:
		s.commentEnds, s.dashes = c == '!' && s.dashes >= 2, 0
	}
	return true
}

func (s *scanner) stepRawText(c byte) bool {
	switch s.state {
	case inRawText:
		switch {
		case c == '<':
			s.enter(afterRawLessThan)
		case c == '-':
			s.dashes++
		case c == '>' && s.dashes >= 2:
			s.escapes, s.dashes = 0, 0
		default:
			s.dashes = 0
		}
		return true
	case afterRawLessThan:
		switch s.closing = c == '/'; {
		case s.closing:
			s.state = inRawTagName
			return true
		case isLetter(c) && s.escapes == 1:
			s.state = inRawTagName
			return false
		case c == '!' && s.rawTag == atom.Script && s.escapes == 0:
			s.unclear()
			s.state = afterRawBang
			return true
		}
	case afterRawBang:
		if c == '-' {
			if s.dashes++; s.dashes == 2 {
				s.state, s.escapes = inRawText, 1
			}
			return true
		}
	default:
		switch {
		case !endsName(c) || atom.Lookup(s.name.bytes()) != s.rawTag || s.rawTag == atom.Plaintext:
		case !s.closing:
			s.escapes = 2
		case s.escapes == 2:
			s.escapes = 1
		default:
			s.state, s.rawTag, s.escapes, s.wanted = beforeAttribute, 0, 0, ""
			return false
		}
	}
	s.unclear()
	s.enter(inRawText)
	return false
}
