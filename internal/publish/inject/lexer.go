package inject

import (
	"bytes"
	"strings"
)

const (
	bom     = "\xef\xbb\xbf"
	doctype = "doctype"
	// maxValue is how much of an attribute's value is kept.
	maxValue = 2 << 10
)

// state is a state of HTML's tokenizer (section 13.2.5). States are merged where
// their difference cannot change where a token ends. Their order matters: in those
// up to inTagName, the current token may still turn out to end the head.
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

// lexer is the state of the tokenizer. It stores only one name and one short
// attribute value, so the page may be split into writes at any byte.
//
// The tokenizer of x/net/html is not used because it needs an io.Reader and copies
// each token, which costs about a tenth of proxying a page. FuzzRewrite checks
// that the two agree.
type lexer struct {
	state      state
	offset     int // the offset of the next byte in the page
	tokenStart int // the offset at which the current token began

	name    name // the name that is being read
	tag     name // the name of the current tag
	closing bool // the tag is an end tag

	wanted    string // the name of the attribute whose value the scanner wants
	capturing bool   // the current attribute is that one
	value     []byte
	valueBuf  [16]byte // saves an allocation for a value of the usual length
	quote     byte     // the character that ends the current value

	dashes      int  // how many dashes in a row have just been seen
	commentEnds bool // a > would end the comment, even without two dashes
	rawTag      name // the element whose content is raw text, if any
	escape      escapeState
}

// escapeState follows HTML's rule that </script> does not end a script if it comes
// after both <!-- and another <script>.
type escapeState int

const (
	unescaped     escapeState = iota
	escaped                   // after <!--
	doubleEscaped             // after <!-- and <script>
)

// name is the name of a tag or an attribute, in lower case. A long one is cut to a
// length that no name of interest has.
type name struct {
	letters [len("plaintext") + 1]byte
	length  uint8
}

func (n *name) add(c byte) {
	if 'A' <= c && c <= 'Z' {
		c += 'a' - 'A'
	}
	if int(n.length) < len(n.letters) {
		n.letters[n.length] = c
		n.length++
	}
}

func (n *name) bytes() []byte { return n.letters[:n.length] }

func (n *name) is(s string) bool { return string(n.bytes()) == s }

func isSpace(c byte) bool  { return c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func endsName(c byte) bool { return c == '>' || c == '/' || isSpace(c) }

// scan reads the next part of the page, until there is an outcome.
func (s *scanner) scan(p []byte) {
	for len(p) > 0 && s.outcome == "" {
		n := s.skipRun(p)
		s.offset, p = s.offset+n, p[n:]
		if len(p) > 0 && s.step(p[0]) {
			s.offset, p = s.offset+1, p[1:]
		}
	}
}

// skipRun consumes the leading bytes of p that leave the state as it is, and returns
// their number. The step methods rely on never being called with such a byte.
func (s *scanner) skipRun(p []byte) int {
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
	case s.state == beforeAttribute:
		return s.skipAttributes(p)
	case s.state == inQuotedValue && !s.capturing:
		until = s.quote
	case s.state == inRawText && s.escape == unescaped, s.state == inText && s.templates > 0:
		until = '<'
	default:
		return 0
	}
	if n := bytes.IndexByte(p, until); n >= 0 {
		return n
	}
	return len(p)
}

// skipAttributes is a fast path for attributes of the usual form: one space, a name
// in lower case, and a value in double quotes. It consumes those that are complete
// at the start of p, and returns their length.
func (s *scanner) skipAttributes(p []byte) int {
	consumed := 0
	for rest := p; len(rest) > 0 && rest[0] == ' '; rest = p[consumed:] {
		nameEnd := 1
		for nameEnd < len(rest) && 'a' <= rest[nameEnd] && rest[nameEnd] <= 'z' {
			nameEnd++
		}
		value, quoted := bytes.CutPrefix(rest[nameEnd:], []byte(`="`))
		if nameEnd == 1 || !quoted {
			break
		}
		length := bytes.IndexByte(value, '"')
		if length < 0 {
			break
		}
		if string(rest[1:nameEnd]) == s.wanted {
			s.onAttribute(value[:min(length, maxValue)])
			s.wanted = ""
		}
		consumed += nameEnd + len(`="`) + length + len(`"`)
	}
	return consumed
}

// step handles the byte c. It returns false if c has to be handled again, in the new state.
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
		s.tokenStart = s.offset
		switch {
		case c == '<':
			s.state = afterLessThan
		case c == '&':
			s.state = afterAmpersand
		case c == bom[0] && s.offset == 0:
			s.state = inBOM
		default:
			s.onBodyContent()
		}
	case inBOM:
		if c != bom[s.offset] {
			s.onBodyContent()
		} else if s.offset == len(bom)-1 {
			s.state = inText
		}
	case afterAmpersand:
		s.onBodyContent()
		// &#32;, &Tab; and &NewLine; are white space, which would not end the head.
		if s.outcome == Edited && (c == '#' || c == 'T' || c == 'N') {
			s.outcome = skipUnclear
		}
	case afterLessThan:
		s.closing = c == '/'
		switch {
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
			s.onBodyContent()
			s.state = inText
			return false
		}
	case afterEndTagOpen:
		s.state = inBogusComment
		if isLetter(c) {
			s.enter(inTagName)
		}
		return false
	case inTagName:
		if !endsName(c) {
			s.name.add(c)
			return true
		}
		s.tag, s.state, s.wanted = s.name, beforeAttribute, ""
		if s.closing {
			s.onEndTag(s.tag)
		} else {
			s.wanted = s.onStartTag(s.tag)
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
		s.state, s.capturing = afterAttributeName, s.name.is(s.wanted)
		return false
	case c == '>':
		s.endAttribute()
		s.state = inText
		if s.rawTag.length > 0 {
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
		s.endAttribute()
		if c != '/' {
			s.enter(inAttributeName)
			s.name.add(c)
		}
	}
	return true
}

func (s *scanner) endAttribute() {
	if s.capturing {
		s.onAttribute(s.value)
		// If a tag repeats an attribute, only the first one counts.
		s.wanted, s.capturing, s.value = "", false, s.value[:0]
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
			s.onPageStart()
			s.state = inBogusComment
		case word != "-" && !strings.HasPrefix(doctype, word):
			if word == "[" { // CDATA
				s.onAmbiguous()
			}
			s.state = inBogusComment
			return false
		}
	case c == '>' && (s.state == inBogusComment || s.commentEnds || s.dashes >= 2):
		s.state = inText
	case c == '-':
		// Only the first dash keeps it set, for <!--->.
		s.commentEnds = s.commentEnds && s.offset == s.tokenStart+len("<!--")
		s.dashes++
	default:
		s.commentEnds = c == '!' && s.dashes >= 2 // as in --!>
		s.dashes = 0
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
			s.escape, s.dashes = unescaped, 0
		default:
			s.dashes = 0
		}
		return true
	case afterRawLessThan:
		s.closing = c == '/'
		switch {
		case s.closing:
			s.state = inRawTagName
			return true
		case isLetter(c) && s.escape == escaped:
			s.state = inRawTagName
			return false
		case c == '!' && s.rawTag.is("script") && s.escape == unescaped:
			s.onAmbiguous()
			s.state = afterRawBang
			return true
		}
	case afterRawBang:
		if c == '-' {
			s.dashes++
			if s.dashes == 2 {
				s.state, s.escape = inRawText, escaped
			}
			return true
		}
	case inRawTagName:
		switch {
		case !endsName(c) || !bytes.Equal(s.name.bytes(), s.rawTag.bytes()) || s.rawTag.is("plaintext"):
		case !s.closing:
			s.escape = doubleEscaped
		case s.escape == doubleEscaped:
			s.escape = escaped
		default:
			s.state, s.wanted = beforeAttribute, ""
			s.rawTag, s.escape = name{}, unescaped
			return false
		}
	}
	s.onAmbiguous()
	s.enter(inRawText)
	return false
}
