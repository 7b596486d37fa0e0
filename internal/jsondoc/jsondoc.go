// Package jsondoc parses JSON documents that may have been written by hand. For an invalid
// one, it gives the position of the error and the likely fix. It also finds the URLs in a
// document that would run code in a browser.
package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error describes an invalid document. Line and Column start at 1.
type Error struct {
	Line, Column int
	Message, Fix string
	TooDeep      bool
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s; %s", e.Line, e.Column, e.Message, e.Fix)
}

// ToUTF8 removes a byte-order mark from data, and converts it from UTF-16 if the mark says
// so.
func ToUTF8(data []byte) []byte {
	// There is no error to handle, because the UTF-16 decoder replaces what it cannot
	// decode.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// Parse returns the root value of text, which must be valid JSON in UTF-8 that is nested
// at most maxDepth levels deep.
func Parse(text []byte, maxDepth int) (gjson.Result, *Error) {
	if at := firstTooDeep(text, maxDepth); at >= 0 {
		err := errorAt(text, at, fmt.Sprintf("the document is nested past the limit of %d levels", maxDepth),
			"flatten it, or publish the deep part at a URL of its own")
		err.TooDeep = true
		return gjson.Result{}, err
	}
	if !json.Valid(text) {
		return gjson.Result{}, syntaxError(text)
	}
	if !utf8.Valid(text) {
		return gjson.Result{}, errorAt(text, firstInvalid(text), "the text is not UTF-8", "save the file as UTF-8")
	}
	return gjson.ParseBytes(text), nil
}

// Members yields the members of an object in order, repeated names included. For any other value
// it yields nothing.
func Members(value gjson.Result) iter.Seq2[string, gjson.Result] {
	return func(yield func(string, gjson.Result) bool) {
		if value.IsObject() {
			value.ForEach(func(key, member gjson.Result) bool { return yield(key.Str, member) })
		}
	}
}

// Compact returns valid JSON text without the white space between its tokens.
func Compact(valid string) []byte {
	var out bytes.Buffer
	_ = json.Compact(&out, []byte(valid))
	return out.Bytes()
}

// Quote returns s as a JSON string, leaving <, > and & as they are.
func Quote(s string) string {
	var out strings.Builder
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	// Encoding a string cannot fail.
	_ = enc.Encode(s)
	return strings.TrimSuffix(out.String(), "\n")
}

// firstTooDeep returns the offset of the first bracket that is nested too deeply, or -1.
func firstTooDeep(text []byte, maxDepth int) int {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
			if depth > maxDepth {
				return i
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return -1
}

// firstInvalid returns the offset of the first byte that is not valid UTF-8.
func firstInvalid(text []byte) int {
	at := 0
	for at < len(text) {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		at += size
	}
	return at
}

func syntaxError(text []byte) *Error {
	if len(bytes.TrimSpace(text)) == 0 {
		return errorAt(text, 0, "not JSON: the document is empty", "write a JSON object")
	}
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage)))
	if !ok || strings.HasPrefix(syntax.Error(), "unexpected end") {
		return errorAt(text, len(text), "not JSON: the document ends too early", "close every open quote and bracket")
	}
	at := int(syntax.Offset) - 1
	found, _ := utf8.DecodeRune(text[at:])
	return errorAt(text, at, fmt.Sprintf("not JSON: unexpected %q", found), syntaxFix(bytes.TrimSpace(text[:at]), found))
}

// syntaxFix suggests a fix for an unexpected character, based on its most common cause.
func syntaxFix(before []byte, found rune) string {
	switch {
	case strings.ContainsRune("]}", found) && bytes.HasSuffix(before, []byte(",")):
		return "remove the comma before it"
	case strings.ContainsRune("/#", found):
		return "remove the comment: JSON has none"
	case strings.ContainsRune("'‘’“”„", found):
		return `use straight double quotes (")`
	case strings.ContainsRune("\n\r\t", found):
		return `close the string, or write a line break in it as \n and a tab as \t`
	case found == '`':
		return "remove the Markdown fence around the JSON"
	case found == '\u00a0':
		return "replace the no-break space with a plain one"
	case found == 0 || found == utf8.RuneError:
		return "save the file as UTF-8"
	case found == '<' && len(before) == 0:
		return "this is HTML or XML: put the JSON document in its place"
	case bytes.HasSuffix(before, []byte(`\`)):
		return `write a backslash as \\`
	}
	return "look for a missing comma, colon or double quote at or just before this place"
}

func errorAt(text []byte, offset int, message, fix string) *Error {
	before := text[:offset]
	return &Error{
		Line:    1 + bytes.Count(before, []byte("\n")),
		Column:  1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]),
		Message: message,
		Fix:     fix,
	}
}
