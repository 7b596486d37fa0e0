package page

import (
	"io"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/field"
	"github.com/caddyard/caddy-ard/internal/inject"
	"github.com/caddyard/caddy-ard/manifest"
)

const link = "<" + manifest.Path + `>; rel="` + manifest.Rel + `"`

// LinkWriter adds the Link header to an HTML response, and to any response for
// the root. It acts when the status is written, as the app's links are known then.
type LinkWriter struct {
	caddyhttp.ResponseWriterWrapper
	root    bool
	decided bool
	joiner  joiner
}

// NewLinkWriter wraps w. Call Finish when the handlers have returned.
func NewLinkWriter(w http.ResponseWriter, root bool) *LinkWriter {
	return &LinkWriter{ResponseWriterWrapper: caddyhttp.ResponseWriterWrapper{ResponseWriter: w}, root: root}
}

// decide reports whether this call has added the header.
func (w *LinkWriter) decide() bool {
	if w.decided {
		return false
	}
	w.decided = true
	h := w.Header()
	return (w.root || field.IsHTML(h["Content-Type"])) && addLink(h)
}

func addLink(h http.Header) bool {
	_, present := field.Link(h["Link"], manifest.Rel)
	if !present {
		h["Link"] = append(slices.Clip(h["Link"]), link)
	}
	return !present
}

// Finish covers a response that is yet to be written: by the server, or after an
// error by routes that run outside this writer and usually send a page.
func (w *LinkWriter) Finish(r *http.Request, err error) {
	if w.decided {
		_ = w.joiner.drain(w.ResponseWriter) // fails only if the client has gone
		return
	}
	server := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if w.root || err != nil && server.Errors != nil && len(server.Errors.Routes) > 0 && inject.MayBePage(r) {
		addLink(w.Header())
	}
}

// WriteHeader leaves informational responses as they are.
func (w *LinkWriter) WriteHeader(status int) {
	if status >= http.StatusOK && !w.decided {
		w.joiner.armed = w.decide() && field.Length(w.Header()["Content-Length"]) > 2*connBuffer
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *LinkWriter) Write(p []byte) (int, error) {
	w.decide()
	return w.joiner.write(w.ResponseWriter, p)
}

// ReadFrom keeps sendfile.
func (w *LinkWriter) ReadFrom(r io.Reader) (int64, error) {
	w.decide()
	if err := w.joiner.drain(w.ResponseWriter); err != nil {
		return 0, err
	}
	return w.ResponseWriterWrapper.ReadFrom(r)
}

// FlushError is what http.ResponseController calls.
func (w *LinkWriter) FlushError() error {
	w.decide()
	if err := w.joiner.drain(w.ResponseWriter); err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}
