package inject

import (
	"bytes"
	"io"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/caddyard/caddy-ard/internal/field"
)

const (
	whitespace = " \t\n\f\r"
	bom        = "\xef\xbb\xbf"
)

// scanner finds where a browser ends the head: at the first token that the
// insertion modes up to "in head" do not take (HTML section 13.2.6.4).
// It only watches the page; the bytes that go out never pass through it.
type scanner struct {
	pump
	rel string

	// The result. Once outcome is Edited, offset is the end of the head.
	outcome Outcome
	head    Head

	offset    int       // of the token being read
	isPage    bool      // a doctype, <html> or <head> has been seen
	hasBase   bool      // only the first <base href> counts
	rawText   atom.Atom // the open element whose content is text, if any
	templates int       // open <template> elements
	murky     bool      // in a template where the tokenizer may be wrong about raw text
}

func (s *scanner) scan(page io.Reader) {
	z := html.NewTokenizer(page)
	for s.outcome == "" {
		kind := z.Next()
		length := len(z.Raw())
		switch {
		case kind == html.ErrorToken:
			s.endOfPage(length > 0 || !s.drained)
		case kind == html.TextToken:
			s.text(z.Raw())
		case s.drained: // a comment or doctype that was never closed
			s.endOfPage(true)
		case kind == html.DoctypeToken:
			s.isPage = s.isPage || s.templates == 0
		case kind == html.CommentToken:
			if s.murky && bytes.HasPrefix(z.Raw(), []byte("<![CDATA[")) {
				s.outcome = skipUnclear
			}
		case kind == html.EndTagToken:
			name, _ := z.TagName()
			s.endTag(atom.Lookup(name))
		default:
			name, _ := z.TagName()
			s.startTag(atom.Lookup(name), z)
		}
		if s.outcome == "" {
			s.offset += length
		}
	}
}

// inert reports whether no token can end the head at present.
func (s *scanner) inert() bool { return s.rawText != 0 || s.templates > 0 }

func (s *scanner) endHead(offset int) {
	s.offset, s.outcome = offset, Edited
	if !s.isPage {
		s.outcome = skipFragment
	}
}

func (s *scanner) endOfPage(midToken bool) {
	switch {
	case s.offset == 0 && !midToken:
		s.outcome = skipNoBody
	case s.isPage && (midToken || s.inert()):
		s.outcome = skipUnclear
	default:
		s.endHead(s.offset)
	}
}

func (s *scanner) text(raw []byte) {
	switch {
	case s.rawText != 0:
		if s.murky && bytes.IndexByte(raw, '<') >= 0 || s.rawText == atom.Script && endsDoubleEscaped(raw) {
			s.outcome = skipUnclear
		}
	case s.templates == 0:
		if rest := skipBlank(raw, s.offset); len(rest) > 0 {
			s.bodyText(rest, s.offset+len(raw)-len(rest))
		}
	}
}

// bodyText ends the head at text that is not white space.
func (s *scanner) bodyText(text []byte, offset int) {
	s.endHead(offset)
	// &#32;, &Tab; and &NewLine; are white space after all.
	if s.isPage && len(text) > 1 && text[0] == '&' && bytes.IndexByte([]byte("#TN"), text[1]) >= 0 {
		s.outcome = skipUnclear
	}
}

// skipBlank trims what browsers ignore from text that stands at offset.
func skipBlank(text []byte, offset int) []byte {
	if offset == 0 {
		text = bytes.TrimPrefix(text, []byte(bom))
	}
	return bytes.TrimLeft(text, whitespace)
}

// endsDoubleEscaped reports whether a browser may read on past the </script>
// that follows script, as it does after "<!-- <script>". The tokenizer loses
// track of that state when another "<" comes between the two.
func endsDoubleEscaped(script []byte) bool {
	if i := bytes.LastIndex(script, []byte("-->")); i >= 0 {
		script = script[i:]
	}
	_, escaped, found := bytes.Cut(script, []byte("<!--"))
	if !found {
		return false
	}
	escaped = bytes.ToLower(escaped)
	return bytes.LastIndex(escaped, []byte("<script")) > bytes.LastIndex(escaped, []byte("</script>"))
}

// staysInHead reports whether a start tag leaves the head open.
func staysInHead(tag atom.Atom) bool {
	switch tag {
	case atom.Html, atom.Head, atom.Base, atom.Basefont, atom.Bgsound, atom.Link, atom.Meta,
		atom.Noframes, atom.Noscript, atom.Script, atom.Style, atom.Template, atom.Title:
		return true
	}
	return false
}

func (s *scanner) startTag(tag atom.Atom, z *html.Tokenizer) {
	if s.templates == 0 && !staysInHead(tag) {
		s.endHead(s.offset)
		return
	}
	switch tag {
	case atom.Script, atom.Style, atom.Title, atom.Noscript, atom.Noframes,
		atom.Textarea, atom.Iframe, atom.Noembed, atom.Xmp, atom.Plaintext:
		s.rawText = tag
	case atom.Svg, atom.Math, atom.Select, atom.Col:
		s.murky = true
	case atom.Template:
		if s.murky {
			s.outcome = skipUnclear
		}
		s.templates++
	}
	if s.templates > 0 {
		return
	}
	switch tag {
	case atom.Html, atom.Head:
		s.isPage = true
	case atom.Link:
		list, _ := attribute(z, "rel")
		s.head.HasRel = s.head.HasRel || field.HasRel(list, s.rel)
	case atom.Base:
		if !s.hasBase {
			s.head.Base, s.hasBase = attribute(z, "href")
		}
	}
}

func (s *scanner) endTag(tag atom.Atom) {
	switch {
	case s.rawText != 0:
		s.rawText = 0
	case s.templates > 0:
		if tag == atom.Template {
			s.templates--
			s.murky = s.murky && s.templates > 0
		}
	case tag == atom.Head, tag == atom.Body, tag == atom.Html, tag == atom.Br:
		s.endHead(s.offset)
	}
}

func attribute(z *html.Tokenizer, name string) (string, bool) {
	for more := true; more; {
		var key, value []byte
		if key, value, more = z.TagAttr(); string(key) == name {
			return string(value), true
		}
	}
	return "", false
}
