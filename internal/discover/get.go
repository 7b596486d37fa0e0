package discover

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/klauspost/compress/gzip"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/field"
	"github.com/caddyard/caddy-ard/internal/source"
)

const maxRedirects = 3

// noDocumentError says why an answer is certainly no document.
type noDocumentError string

func (e noDocumentError) Error() string { return string(e) }

// answer is where a GET led.
type answer struct {
	status int
	header http.Header
	body   []byte // of a 200
	final  string // the path after redirects
	err    error
}

// get follows a path through its redirects. last has the validators of its copy.
func (c AnonymousClient) get(ctx context.Context, last Read) answer {
	target, err := url.ParseRequestURI(last.Path)
	if err != nil {
		return answer{err: noDocumentError(err.Error())}
	}
	for hops := 0; ; hops++ {
		header := http.Header{}
		if target.RequestURI() == last.Final {
			field.SetCondition(header, last.Condition)
		}
		a := c.getOnce(ctx, target, header)
		location := a.header.Get("Location")
		if a.status/100 != 3 || a.status == http.StatusNotModified || location == "" {
			return a
		}
		next, err := target.Parse(location)
		switch {
		case err != nil || !c.isOwn(next):
			a.err = noDocumentError("redirects to another origin")
			return a
		case hops == maxRedirects:
			a.err = noDocumentError(fmt.Sprintf("redirects more than %d times", maxRedirects))
			return a
		}
		target = next
	}
}

func (c AnonymousClient) getOnce(ctx context.Context, target *url.URL, header http.Header) answer {
	a := answer{final: target.RequestURI()}
	resp, err := c.RoundTrip((&http.Request{Method: http.MethodGet, URL: target, Header: header}).WithContext(ctx))
	if errors.Is(err, errAborted) {
		err = noDocumentError(err.Error())
	}
	if a.err = err; err != nil {
		return a
	}
	defer resp.Body.Close()
	a.status, a.header, a.err = resp.StatusCode, resp.Header, source.Busy(resp)
	switch {
	case field.MediaType(resp.Header["Content-Type"]) == "text/event-stream" && a.status == http.StatusOK:
		a.err = noDocumentError("an event stream")
		return a
	case a.status == http.StatusOK:
		a.body, a.err = readDocument(ctx, resp)
	}
	if a.status != http.StatusOK || errors.Is(a.err, errHTML) {
		// A proxy logs every hang-up, so a page of a usual length is read to its end.
		_, _ = io.CopyN(io.Discard, resp.Body, 1<<20)
	}
	return a
}

const errHTML noDocumentError = "HTML"

func readDocument(ctx context.Context, resp *http.Response) ([]byte, error) {
	var body io.Reader = resp.Body
	length := resp.ContentLength
	// Object stores send gzip whether it is accepted or not.
	if field.First(resp.Header["Content-Encoding"]) == "gzip" {
		decoded, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		body, length = decoded, -1
	}
	buffered := bufio.NewReader(body)
	if _, err := buffered.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	start, _ := buffered.Peek(buffered.Buffered())
	if bytes.HasPrefix(bytes.TrimLeft(start, "\ufeff \t\r\n"), []byte("<")) {
		return nil, errHTML
	}
	return source.ReadAll(ctx, buffered, length, derive.MaxBytes)
}
