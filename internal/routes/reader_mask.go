package routes

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/caddyard/caddy-ard/internal/web"
)

var (
	credentialName = regexp.MustCompile(`(?i)auth|token|key|secret|cookie|pass`)
	// neverEscaped matches the parts of a value that look the same in JSON, YAML, HTML and a URL.
	neverEscaped = regexp.MustCompile(`[\w.~-]{8,}`)
)

// secrets holds texts that must not come back in a response, longest first.
type secrets [][]byte

// secrets returns the forms in which an app may repeat the reader's headers. A short value such as
// that of "X-Team: sales" is no secret, and masking it would spoil the documents. rd may be nil.
func (rd *Reader) secrets() (all secrets) {
	const minCredential, minOther = 4, 12
	for _, name := range rd.HeaderNames() {
		for _, value := range rd.Header[name] {
			if len(value) < minOther && !credentialName.MatchString(name) {
				continue
			}
			token := value[strings.LastIndexByte(value, ' ')+1:] // without a scheme such as Bearer
			_, password, _ := (&http.Request{Header: http.Header{"Authorization": {value}}}).BasicAuth()
			for _, text := range append(neverEscaped.FindAllString(value+" "+password, -1), value, token, password) {
				if len(text) >= minCredential {
					all = append(all, []byte(text))
				}
			}
		}
	}
	slices.SortFunc(all, func(a, b []byte) int { return len(b) - len(a) })
	return all
}

// mask overwrites each secret in text with letters, which keeps a document's length and syntax.
func (s secrets) mask(text []byte) []byte {
	for _, secret := range s {
		text = bytes.ReplaceAll(text, secret, bytes.Repeat([]byte("x"), len(secret)))
	}
	return text
}

// maskResponse keeps the secrets from whatever reads a response, and so out of every entry,
// finding and log line that is made from it.
func (s secrets) maskResponse(resp *http.Response) {
	if len(s) == 0 {
		return
	}
	body := &maskedBody{Closer: resp.Body, from: resp.Body, secrets: s}
	if web.First(resp.Header["Content-Encoding"]) == "gzip" { // Object stores send it unasked.
		body.from, body.err = gzip.NewReader(resp.Body)
		resp.Header.Del("Content-Encoding")
		resp.ContentLength = -1
	}
	resp.Body = body
	for _, values := range resp.Header {
		for i := range values {
			values[i] = string(s.mask([]byte(values[i])))
		}
	}
}

// maskedBody masks a body while it is read, since an event stream need not end.
type maskedBody struct {
	io.Closer
	from    io.Reader
	secrets secrets
	// ready is masked. held follows it, and may be the start of a secret.
	ready, held []byte
	err         error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.from.Read(p)
		text := b.secrets.mask(append(b.held, p[:n]...))
		end := len(text)
		if b.err == nil { // No secret has a line break, so an event is never held back.
			end = max(bytes.LastIndexAny(text, "\r\n")+1, len(text)-len(b.secrets[0]))
		}
		b.ready, b.held = text[:end], text[end:]
	}
	n := copy(p, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	return n, b.err
}
