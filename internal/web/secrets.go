package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
)

var (
	// valuePart matches the parts of a value that may be secrets of their own, such as one cookie's.
	valuePart = regexp.MustCompile(`[^\s;=,"]+`)
	// escapable matches the characters that JSON, HTML or a URL may write in another form.
	escapable = regexp.MustCompile(`[^\w.~-]`)
)

// Secrets describes the texts that must not come back in a response. The zero value has none.
type Secrets struct {
	patterns []*regexp.Regexp
	// longest is a bound on the length of a match.
	longest int
}

// NewSecrets returns the forms in which a server may repeat the values of headers. A part of a value
// is a secret by itself if it is its token or password, or has at least minPart bytes.
func NewSecrets(values []string, minPart int) (s Secrets) {
	const minCredential, maxEscape = 4, len("&equals;")
	var texts []string
	for _, value := range values {
		token := value[strings.LastIndexByte(value, ' ')+1:] // without a scheme such as Bearer
		_, password, _ := (&http.Request{Header: http.Header{"Authorization": {value}}}).BasicAuth()
		parts := slices.DeleteFunc(valuePart.FindAllString(value, -1), func(part string) bool { return len(part) < minPart })
		texts = slices.Concat(texts, parts, []string{value, token, password})
	}
	slices.Sort(texts)
	for _, text := range slices.Compact(texts) {
		if len(text) >= minCredential {
			// This compiles, since all that is not a plain character has been quoted.
			s.patterns = append(s.patterns, regexp.MustCompile(anyForm(text)))
			s.longest = max(s.longest, len(text)*maxEscape)
		}
	}
	return s
}

// anyForm returns a pattern for a text in which any character may be escaped.
func anyForm(text string) string {
	var pattern strings.Builder
	for _, r := range text {
		if quoted := regexp.QuoteMeta(string(r)); escapable.MatchString(string(r)) {
			fmt.Fprintf(&pattern, `(?i:\\u%04x|%%%02[1]x|&#?\w{2,6};|\\?%s)`, r, quoted)
		} else {
			pattern.WriteString(quoted)
		}
	}
	return pattern.String()
}

// Mask returns a copy of text with letters over each secret, which keeps its length and syntax.
func (s Secrets) Mask(text []byte) []byte {
	masked := bytes.Clone(text)
	for _, pattern := range s.patterns {
		for _, at := range pattern.FindAllIndex(text, -1) {
			copy(masked[at[0]:], strings.Repeat("x", at[1]-at[0]))
		}
	}
	return masked
}

// MaskResponse keeps the secrets from whatever reads a response, and so out of every entry,
// finding and log line that is made from it.
func (s Secrets) MaskResponse(resp *http.Response) {
	if len(s.patterns) == 0 {
		return
	}
	body := &maskedBody{Closer: resp.Body, from: resp.Body, secrets: s}
	if First(resp.Header["Content-Encoding"]) == "gzip" { // Object stores send it unasked.
		body.from, body.err = gzip.NewReader(resp.Body)
		resp.Header.Del("Content-Encoding")
		resp.ContentLength = -1
	}
	resp.Body = body
	for _, values := range resp.Header {
		for i := range values {
			values[i] = string(s.Mask([]byte(values[i])))
		}
	}
}

// maskedBody masks a body while it is read, since an event stream need not end.
type maskedBody struct {
	io.Closer
	from    io.Reader
	secrets Secrets
	// window is the end of the body so far, as it came. Its first passed bytes have been masked and
	// passed on. The rest may be the start of a secret.
	window []byte
	passed int
	ready  []byte
	err    error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.from.Read(p)
		b.window = append(b.window, p[:n]...)
		end := len(b.window)
		if b.err == nil { // No secret has a line break, so an event is never held back.
			end = max(b.passed, bytes.LastIndexAny(b.window, "\r\n")+1, end-b.secrets.longest)
		}
		if end > b.passed {
			b.ready = b.secrets.Mask(b.window)[b.passed:end]
			b.passed = min(end, b.secrets.longest)
			b.window = b.window[end-b.passed:]
		}
	}
	n := copy(p, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	return n, b.err
}
