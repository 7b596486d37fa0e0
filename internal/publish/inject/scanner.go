package inject

import (
	"html"

	"github.com/caddyard/caddy-ard/internal/web"
)

// scanner finds the place where a browser ends the head. That is the first token
// which the insertion modes up to "in head" do not accept (HTML section 13.2.6.4).
// This file has those rules. lexer.go finds the tokens, and calls the methods here
// whose names start with "on". Neither changes the page.
type scanner struct {
	lexer
	rel string

	// outcome is empty until the scan is over. If it is Edited, the head ends at tokenStart.
	outcome Outcome
	head    Head

	isPage    bool // a doctype, <html> or <head> has been seen
	hasBase   bool // a <base href> has been seen; only the first one counts
	templates int  // the number of open <template> elements, inside which nothing ends the head
	// inForeignContent is set inside a template that has SVG, MathML, <select> or
	// <col>, where <style> or <title> may not contain raw text. The scanner does not
	// follow those rules, and gives up where they would matter.
	inForeignContent bool
}

// safeOffset returns the offset before which the head is known not to end.
func (s *scanner) safeOffset() int {
	if s.templates == 0 && s.state != inText && s.state <= inTagName {
		return s.tokenStart
	}
	return s.offset
}

func (s *scanner) endHead() {
	s.outcome = Edited
	if !s.isPage {
		s.outcome = skipFragment
	}
}

// onEndOfPage handles a page that ends before its head has.
func (s *scanner) onEndOfPage() {
	s.tokenStart = s.safeOffset()
	switch {
	case s.offset == 0:
		s.outcome = skipNoBody
	case s.isPage && (s.templates > 0 || s.state > inTagName):
		s.outcome = skipUnclear
	default:
		s.endHead()
	}
}

// onBodyContent handles a token that does not belong in a head, such as text
// other than white space.
func (s *scanner) onBodyContent() {
	if s.templates == 0 {
		s.endHead()
	}
}

// onPageStart handles a doctype, <html> or <head>.
func (s *scanner) onPageStart() {
	if s.templates == 0 {
		s.isPage = true
	}
}

// onAmbiguous handles markup that has another meaning in foreign content.
func (s *scanner) onAmbiguous() {
	if s.inForeignContent {
		s.outcome = skipUnclear
	}
}

// onStartTag handles a start tag as soon as its name is known. It returns the name
// of the attribute that onAttribute is to be called for, if any.
func (s *scanner) onStartTag(tag name) (wantedAttribute string) {
	switch string(tag.bytes()) {
	case "html", "head":
		s.onPageStart()
	case "link":
		return "rel"
	case "base":
		return "href"
	case "meta", "basefont", "bgsound":
	case "template":
		s.onAmbiguous()
		s.templates++
	case "script", "style", "title", "noscript", "noframes":
		s.rawTag = tag
	case "textarea", "iframe", "noembed", "xmp", "plaintext":
		s.rawTag = tag
		s.onBodyContent()
	case "svg", "math", "select", "col":
		s.inForeignContent = true
		s.onBodyContent()
	default:
		s.onBodyContent()
	}
	return ""
}

// onAttribute handles the value of the attribute that onStartTag asked for.
func (s *scanner) onAttribute(value []byte) {
	switch {
	case s.templates > 0:
		// A template's content has no effect on the page.
	case s.tag.is("link"):
		s.head.HasRel = s.head.HasRel || web.HasRel(html.UnescapeString(string(value)), s.rel)
	case !s.hasBase:
		s.head.Base, s.hasBase = html.UnescapeString(string(value)), true
	}
}

func (s *scanner) onEndTag(tag name) {
	switch string(tag.bytes()) {
	case "template":
		s.templates = max(s.templates-1, 0)
		if s.templates == 0 {
			s.inForeignContent = false
		}
	case "head", "body", "html", "br":
		s.onBodyContent()
	}
}
