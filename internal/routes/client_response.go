package routes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

// ErrTruncated is the error of a response that ends early. A handler may panic with it.
var ErrTruncated = errors.New("the answer was cut short")

// responseWriter turns what the handlers write into an http.Response.
type responseWriter struct {
	header      http.Header
	body        *io.PipeWriter
	wroteHeader bool
	// response receives the response when the header is written. If the handlers fail before
	// that, err is set and response is closed.
	response chan *http.Response
	err      error
}

func (w *responseWriter) serve(server http.Handler, r *http.Request) {
	// A handler aborts a response by panicking, and there is no http.Server here to recover.
	defer func() {
		cause := recover()
		switch err, _ := cause.(error); {
		case cause == nil:
			w.WriteHeader(http.StatusOK)
			_ = w.body.Close()
		case w.wroteHeader:
			w.body.CloseWithError(ErrTruncated)
		case errors.Is(err, ErrTruncated):
			w.err = ErrTruncated
		case errors.Is(err, http.ErrAbortHandler):
			w.err = http.ErrAbortHandler
		default:
			w.err = fmt.Errorf("a handler panicked: %v", cause)
		}
		close(w.response)
	}()
	server.ServeHTTP(w, r)
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) Flush() { w.WriteHeader(http.StatusOK) }

func (w *responseWriter) WriteHeader(status int) {
	if w.wroteHeader || status < http.StatusOK {
		return
	}
	w.wroteHeader = true
	w.response <- &http.Response{
		StatusCode: status, Status: strconv.Itoa(status) + " " + http.StatusText(status), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: w.header.Clone(), ContentLength: web.Length(w.header["Content-Length"]),
	}
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(p)
}

// responseBody is the body of an in-memory response. Closing it cancels the request.
type responseBody struct {
	*io.PipeReader
	cancel context.CancelFunc
	// handled is closed when the handlers have returned.
	handled   chan struct{}
	abandoned *atomic.Int32
	// done is set when the handlers return or when Close stops waiting for them, whichever
	// happens first.
	done atomic.Bool
}

func (b *responseBody) handlerReturned() {
	if b.done.Swap(true) {
		b.abandoned.Add(-1)
	}
	close(b.handled)
}

// Close waits briefly for the handlers to return, so that the next request does not
// overlap with them. If they do not, they count as abandoned.
func (b *responseBody) Close() error {
	b.cancel()
	select {
	case <-b.handled:
	case <-time.After(100 * time.Millisecond):
		if !b.done.Swap(true) {
			b.abandoned.Add(1)
		}
	}
	return nil
}
