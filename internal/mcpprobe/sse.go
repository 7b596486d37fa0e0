package mcpprobe

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	// sseVersion is the last revision that starts with initialize. Servers of the older
	// transport may end the session at a method that they do not know, such as server/discover.
	sseVersion = "2025-11-25"
	// maxGreeting is how much of a stream is read in search of its first event.
	maxGreeting = 4 << 10
)

// openStream sends the GET that starts a session of the older SSE transport. The stream's first
// event says where to POST. Closing the stream ends the session.
func (t *transport) openStream(req *http.Request) (resp *http.Response, err error) {
	ctx, cancel := context.WithCancel(t.ctx)
	context.AfterFunc(t.ctx, cancel)
	if t.Patience > 0 {
		timer := time.AfterFunc(t.Patience, cancel)
		defer func() {
			if !timer.Stop() {
				resp, err = nil, ErrNotMCP
			}
		}()
	}
	if resp, err = t.send(ctx, req); err != nil {
		return nil, err
	}
	body := resp.Body
	context.AfterFunc(ctx, func() { _ = body.Close() })
	if isStream := web.MediaType(resp.Header["Content-Type"]) == "text/event-stream"; resp.StatusCode/100 != 2 {
		return nil, &StatusError{Status: resp.StatusCode, Header: resp.Header, start: drain(body)}
	} else if !isStream {
		drain(body)
		return nil, ErrNotMCP
	}

	var seen strings.Builder
	ref, err := readEndpointEvent(io.TeeReader(io.LimitReader(body, maxGreeting), &seen))
	if err != nil {
		return nil, err
	}
	stream := t.endpoint.Load()
	messages, err := stream.Parse(ref)
	if err != nil || messages.User != nil || !t.MayFollow(messages) {
		return nil, fmt.Errorf("%w that can be used here: its stream sends clients to %.100q", ErrNotMCP, ref)
	}
	t.messages.Store(messages)
	resp.Body = &countedBody{struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader(seen.String()), body), body}, t}
	return resp, nil
}

// readEndpointEvent returns the data of a stream's first event, or ErrNotMCP if that is not the
// event "endpoint".
func readEndpointEvent(stream io.Reader) (string, error) {
	var name, data string
	lines := bufio.NewScanner(stream)
	for lines.Scan() {
		switch field, value, _ := strings.Cut(lines.Text(), ":"); {
		case field == "event":
			name = strings.TrimSpace(value)
		case field == "data":
			data = strings.TrimSpace(value)
		case lines.Text() != "", name == "" && data == "":
		case name == "endpoint" && data != "":
			return data, nil
		default:
			return "", ErrNotMCP
		}
	}
	if err := lines.Err(); err != nil {
		return "", err
	}
	return "", ErrNotMCP
}

// postMessage sends a message of the older transport. Its answer comes on the stream.
func (t *transport) postMessage(req *http.Request) (*http.Response, error) {
	if t.isSurplusReply(req) {
		return accepted(req), nil
	}
	out := req.Clone(t.ctx)
	out.URL, out.Host = t.messages.Load(), ""
	resp, err := t.Transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	if start := drain(resp.Body); resp.StatusCode/100 != 2 {
		return nil, &StatusError{Status: resp.StatusCode, Header: resp.Header, start: start}
	}
	return accepted(req), nil
}

// sseTransport is the http.RoundTripper that the SDK uses for the older transport.
type sseTransport struct{ *transport }

func (t sseTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	send := t.postMessage
	if req.Method == http.MethodGet {
		send = t.openStream
	}
	resp, err := send(req)
	return resp, t.setResult(err, err != nil)
}

// IsUsualSSEPath reports whether a path ends as those of the older transport's servers usually do.
func IsUsualSSEPath(path string) bool {
	return strings.HasSuffix(strings.TrimSuffix(path, "/"), "/sse")
}
