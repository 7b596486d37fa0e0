package routes

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// roundTripQuietly makes a request, and gives the response a quietBody.
func roundTripQuietly(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	resp, err := transport.RoundTrip(r)
	if err == nil && resp.StatusCode != http.StatusSwitchingProtocols {
		resp.Body = quietBody{resp.Body, r.Context()}
	}
	return resp, err
}

// quietBody is an upstream's response body that ends the proxy's work without a log line.
//
// When reverse_proxy cannot copy a body to its end, it logs a warning and then panics. The
// module leaves event streams and long pages unread on purpose, and reports real failures
// itself, so quietBody panics first. It must not return io.EOF instead, or a cache in the
// routes would store half a response.
type quietBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b quietBody) Read(p []byte) (int, error) {
	if b.ctx.Err() == nil {
		if n, err := b.ReadCloser.Read(p); err == nil || errors.Is(err, io.EOF) {
			return n, err
		}
	}
	_ = b.Close()
	// A plugin that runs the proxy in a goroutine of its own may recover only from the
	// proxy's usual panic. Any other would end the process.
	panic(errors.Join(ErrTruncated, http.ErrAbortHandler))
}

// quietWriter discards what is written after the request has ended, so that the proxy goes on
// to its next read of the quietBody.
type quietWriter struct {
	*caddyhttp.ResponseWriterWrapper
	ctx context.Context
}

func (w quietWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriterWrapper.Write(p)
	if w.ctx.Err() != nil {
		return len(p), nil
	}
	return n, err
}
