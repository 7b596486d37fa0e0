package mcpprobe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

// StatusError is the error for a response whose status is not 2xx.
type StatusError struct {
	Status int
	Header http.Header
	// URL is the endpoint that has refused to start a session, and IsSSE says in which transport.
	// URL is nil if a session had started.
	URL   *url.URL
	IsSSE bool
	// start is the start of the body.
	start []byte
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d", e.Status) }

var (
	invalidHost = regexp.MustCompile(`(?i)invalid host|access is only allowed at`)
	allowedHost = regexp.MustCompile(`(?i)access is only allowed at ([\w.-]{1,253}(?::\d{1,5})?)(?:[,\s]|$)`)
)

// RefusesHost reports whether the server rejected the request's Host header. The official
// SDKs do that on loopback, and Playwright's server everywhere, to prevent DNS rebinding.
func (e *StatusError) RefusesHost() bool {
	return (e.Status == http.StatusForbidden || e.Status == http.StatusMisdirectedRequest) && invalidHost.Match(e.start)
}

// HostFix returns the advice to give when RefusesHost is true. A server that names the Host
// it wants may not accept its own address, as in a container.
func (e *StatusError) HostFix() string {
	host := "{upstream_hostport}"
	if m := allowedHost.FindSubmatch(e.start); m != nil {
		host = string(m[1])
	}
	return "add this line to the block of its reverse_proxy: header_up Host " + host
}

// transport is the http.RoundTripper that the SDK uses. It limits how much the SDK reads,
// and keeps the last error, because the SDK returns only its text.
type transport struct {
	Options
	ctx context.Context

	// endpoint changes with each redirect.
	endpoint atomic.Pointer[url.URL]
	// messages is where an SSE stream has said to POST.
	messages atomic.Pointer[url.URL]
	received atomic.Int64
	// replies counts the answers to requests that the server has made.
	replies atomic.Int64
	// jsonRPC is set once a response body has looked like JSON-RPC.
	jsonRPC atomic.Bool

	mu sync.Mutex
	// err is the error of the last request.
	err error
	// final is set if err is one that a further request cannot recover from.
	final bool
}

func (t *transport) lastError() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

// setResult records the error of a request, which is nil for a success, and returns it. It
// does not replace a final error.
func (t *transport) setResult(err error, final bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.final {
		t.err, t.final = err, final
	}
	return err
}

// isSurplusReply counts the answers to the server's own requests, and reports whether req is one
// too many to send. The SDK answers each ping with a POST, so one response could otherwise cause
// many thousands of requests.
func (t *transport) isSurplusReply(req *http.Request) bool {
	if req.GetBody == nil {
		return false
	}
	body, _ := req.GetBody() // This cannot fail, because the body is in memory.
	var message struct {
		Method string `json:"method"`
	}
	return json.NewDecoder(body).Decode(&message) == nil && message.Method == "" && t.replies.Add(1) > maxReplies
}

func accepted(req *http.Request) *http.Response {
	return &http.Response{StatusCode: http.StatusAccepted, Body: http.NoBody, Request: req}
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodDelete {
		return t.endSession(req)
	}
	t.mu.Lock()
	err, final := t.err, t.final
	t.mu.Unlock()
	if final {
		return nil, err
	}
	if t.isSurplusReply(req) {
		return accepted(req), nil
	}
	resp, err := t.send(t.ctx, req)
	if err != nil {
		return nil, t.setResult(err, true)
	}
	mediaType := web.MediaType(resp.Header["Content-Type"])
	if resp.StatusCode/100 == 2 && (mediaType == "application/json" || mediaType == "text/event-stream") {
		resp.Body = &countedBody{resp.Body, t}
		return resp, t.setResult(nil, false)
	}

	start := drain(resp.Body)
	switch status := resp.StatusCode; {
	case status == http.StatusAccepted, status == http.StatusNoContent, status == http.StatusOK && len(start) == 0 && t.jsonRPC.Load():
		_ = t.setResult(nil, false)
	case status/100 == 2:
		return nil, t.setResult(ErrNotMCP, true)
	case mayBeUnknownMethod(status, start):
		// The error is not final, so that the SDK can fall back to initialize.
		_ = t.setResult(&StatusError{Status: status, Header: resp.Header, start: start}, false)
	default:
		return nil, t.setResult(&StatusError{Status: status, Header: resp.Header, start: start}, true)
	}
	return &http.Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(start)), Request: req}, nil
}

// drain closes a body and returns its start. It reads one of ordinary size to its end, so that
// the connection can be used again and the server does not log a broken pipe.
func drain(body io.ReadCloser) []byte {
	defer body.Close()
	start, _ := io.ReadAll(io.LimitReader(body, 16<<10))
	_, _ = io.CopyN(io.Discard, body, 1<<20)
	return start
}

// mayBeUnknownMethod reports whether a response could be how a server of an older
// protocol version rejects server/discover.
func mayBeUnknownMethod(status int, body []byte) bool {
	switch status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return true
	case http.StatusUnauthorized, http.StatusTooManyRequests:
		return false
	}
	return status/100 == 4 && bytes.Contains(body, jsonRPCMember) && !invalidHost.Match(body)
}

// send makes a request and follows 307 and 308 redirects, which keep the method.
// Later requests go straight to the URL that the redirects led to.
func (t *transport) send(ctx context.Context, req *http.Request) (*http.Response, error) {
	const maxRedirects = 3
	for hops := 0; ; hops++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		out := req.Clone(ctx)
		out.URL, out.Host = t.endpoint.Load(), ""
		if req.GetBody != nil {
			out.Body, _ = req.GetBody() // This cannot fail, because the body is in memory.
		}
		resp, err := t.Transport.RoundTrip(out)
		if err != nil {
			return nil, err
		}
		keepsMethod := resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect
		if !keepsMethod || hops == maxRedirects {
			return resp, nil
		}
		next, err := out.URL.Parse(resp.Header.Get("Location"))
		switch {
		case err != nil:
			return resp, nil
		case addsSlash(out.URL, next):
			next = out.URL.JoinPath("/")
		case !strings.Contains(next.Path, "mcp") && next.Path != out.URL.Path, !t.MayFollow(next):
			// The redirect leads away from the endpoint, to a login page or the home page for
			// example.
			return resp, nil
		}
		_ = resp.Body.Close()
		t.endpoint.Store(next)
	}
}

// endSession sends the DELETE that ends a session. It does so even after the probe's
// deadline, or sessions would pile up on the server.
func (t *transport) endSession(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), time.Second)
	defer cancel()
	out := req.Clone(ctx)
	out.URL, out.Host = t.endpoint.Load(), ""
	resp, err := t.Transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 16<<10)
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody, Request: req}, nil
}

var jsonRPCMember = []byte(`"jsonrpc"`)

// countedBody adds the bytes that are read to the transport's total, and fails past the
// limit.
type countedBody struct {
	io.ReadCloser
	t *transport
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if bytes.Contains(p[:n], jsonRPCMember) {
		b.t.jsonRPC.Store(true)
	}
	total := int(b.t.received.Add(int64(n)))
	if total > maxBytes {
		return 0, b.t.setResult(web.TooLargeError(maxBytes), true)
	}
	if err := web.CheckSize(b.t.ctx, total); err != nil {
		return 0, b.t.setResult(err, true)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return n, b.t.setResult(err, true)
	}
	return n, err
}
