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
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	maxRedirects = 3
	maxPageBytes = 1 << 20
)

// noDocumentError means that a path definitely has no document, and says why. Any other
// error may be temporary, and leaves the last good copy in use.
type noDocumentError string

func (e noDocumentError) Error() string { return string(e) }

// response is the result of a GET.
type response struct {
	status int
	header http.Header
	// body is only read for a 200 that is not HTML.
	body []byte
	// links holds the service-desc links in the head of an HTML page.
	links []string
	// final is the path after redirects.
	final string
	hint  Hint
	err   error
}

// get requests last.Path and follows redirects within the site. The request is conditional
// if last has validators.
func (sc *scan) get(ctx context.Context, last probeState) response {
	target, err := url.ParseRequestURI(last.Path)
	if err != nil {
		return response{err: noDocumentError(err.Error())}
	}
	for hops := 0; ; hops++ {
		condition := ""
		if target.RequestURI() == last.Final {
			condition = last.Condition
		}
		result := sc.getOnce(ctx, target, condition)
		location := web.Location(result.status, result.header)
		if location == "" {
			return result
		}
		next, err := target.Parse(location)
		switch {
		case err != nil || !sc.Client.isOnSite(next):
			result.err = noDocumentError("redirects to another origin")
			// A redirect that changes only the scheme or port shows that the app expects those.
			if err == nil && next.Hostname() == sc.Client.Host && next.Path == target.Path {
				result.hint = WrongAddress
			}
			return result
		case hops == maxRedirects:
			result.err = noDocumentError(fmt.Sprintf("redirects more than %d times", maxRedirects))
			if next.RequestURI() == target.RequestURI() {
				result.hint = WrongAddress
			}
			return result
		}
		target = next
	}
}

// getOnce requests a URL only once in a scan, however many paths redirect to it.
func (sc *scan) getOnce(ctx context.Context, target *url.URL, condition string) response {
	key := fmt.Sprint(sc.Client.TLS || target.Scheme == "https", target.RequestURI(), " ", condition)
	sc.mu.Lock()
	if sc.responses[key] == nil {
		sc.responses[key] = sync.OnceValue(func() response { return sc.Client.get(ctx, target, condition) })
	}
	once := sc.responses[key]
	sc.mu.Unlock()
	resp := once()
	if len(resp.body) >= web.LargeSize {
		sc.mu.Lock()
		// Do not keep a large body in memory for the rest of the scan.
		delete(sc.responses, key)
		sc.mu.Unlock()
	}
	return resp
}

func (c Client) get(ctx context.Context, target *url.URL, condition string) response {
	result := response{final: target.RequestURI()}
	req := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}
	web.SetCondition(req.Header, condition)
	resp, err := c.RoundTrip(req.WithContext(ctx))
	if err != nil {
		result.err = err
		return result
	}
	defer resp.Body.Close()
	result.status, result.header = resp.StatusCode, resp.Header
	result.err = web.CheckBusy(resp.StatusCode, resp.Header)
	switch {
	case web.MediaType(resp.Header["Content-Type"]) == "text/event-stream" && result.status == http.StatusOK:
		result.err = noDocumentError("an event stream")
		return result
	case result.status == http.StatusOK:
		result.err = result.readBody(ctx, resp)
	case result.status == http.StatusMisdirectedRequest:
		result.hint = WrongAddress
	}
	if result.status != http.StatusOK || errors.Is(result.err, errHTML) {
		// Read a page of ordinary size to its end, so that the connection can be used again and
		// the app does not log a broken pipe.
		_, _ = io.CopyN(io.Discard, resp.Body, maxPageBytes)
	}
	return result
}

const errHTML noDocumentError = "HTML"

// readBody reads a document into r.body. For an HTML page it sets r.links instead, and
// returns errHTML.
func (r *response) readBody(ctx context.Context, resp *http.Response) (err error) {
	var body io.Reader = resp.Body
	length := resp.ContentLength
	// Object stores send gzip whether it is accepted or not.
	if web.First(resp.Header["Content-Encoding"]) == "gzip" {
		decoded, err := gzip.NewReader(body)
		if err != nil {
			return err
		}
		body, length = decoded, -1
	}
	buffered := bufio.NewReader(body)
	if _, err := buffered.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	start, _ := buffered.Peek(buffered.Buffered())
	if bytes.HasPrefix(bytes.TrimLeft(start, "\ufeff \t\r\n"), []byte("<")) {
		r.links = linksInHead(io.LimitReader(buffered, maxPageBytes))
		return errHTML
	}
	r.body, err = web.ReadAll(ctx, buffered, length, derive.MaxBytes)
	return err
}
