// Package page advertises a site's manifest in the site's other responses: in the
// Link header, in a page's head and in robots.txt.
package page

import (
	"io"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/publish/inject"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

const link = "<" + manifest.Path + `>; rel="` + manifest.Rel + `"`

// Writer adds the Link header to HTML responses, and to any response for the root
// path. It waits until the status is written, when the app's own links are known.
type Writer struct {
	caddyhttp.ResponseWriterWrapper
	isRoot bool
	// linkDecided is true once the Link header has been added or ruled out.
	linkDecided bool
	joiner      joiner
}

// NewWriter wraps w. Call Finish when the handlers have returned.
func NewWriter(w http.ResponseWriter, linkHeader, isRoot bool) *Writer {
	return &Writer{ResponseWriterWrapper: caddyhttp.ResponseWriterWrapper{ResponseWriter: w}, isRoot: isRoot, linkDecided: !linkHeader}
}

// IsWrapped reports whether an earlier ard handler already advertises in this
// response. A request variable cannot be used for this. It would have to be removed
// afterwards, while a goroutine of the reverse proxy may still read the variables.
func IsWrapped(w http.ResponseWriter) bool {
	for {
		switch wrapper := w.(type) {
		case *Writer, *robotsWriter:
			return true
		case interface{ Unwrap() http.ResponseWriter }:
			w = wrapper.Unwrap()
		default:
			return false
		}
	}
}

// decideLink adds the Link header if the response needs it, and reports whether
// this call added it. Only the first call does anything.
func (w *Writer) decideLink() bool {
	if w.linkDecided {
		return false
	}
	w.linkDecided = true
	h := w.Header()
	return (w.isRoot || web.IsHTML(h["Content-Type"])) && addLink(h)
}

// addLink adds the Link header unless the app has, and reports whether it did.
func addLink(h http.Header) bool {
	present := len(web.Links(h["Link"], manifest.Rel)) > 0
	if !present {
		h["Link"] = append(slices.Clip(h["Link"]), link)
	}
	return !present
}

// Finish adds the Link header if the handlers have returned without a response. The
// server then writes an empty one, or handle_errors writes one, which is usually a
// page. Neither goes through this writer.
func (w *Writer) Finish(r *http.Request, err error) {
	if w.linkDecided {
		_ = w.joiner.flush(w.ResponseWriter) // fails only if the client has gone
		return
	}
	if w.isRoot || err != nil && routes.HasErrorRoutes(r) && inject.MayBePage(r) {
		addLink(w.Header())
	}
}

// WriteHeader adds the Link header to the final response, and not to informational ones.
func (w *Writer) WriteHeader(status int) {
	if status >= http.StatusOK {
		if added := w.decideLink(); added && status == http.StatusOK {
			w.joiner.start(web.Length(w.Header()["Content-Length"]))
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *Writer) Write(p []byte) (int, error) {
	w.decideLink()
	return w.joiner.write(w.ResponseWriter, p)
}

// ReadFrom keeps sendfile working.
func (w *Writer) ReadFrom(r io.Reader) (int64, error) {
	w.decideLink()
	if err := w.joiner.flush(w.ResponseWriter); err != nil {
		return 0, err
	}
	return w.ResponseWriterWrapper.ReadFrom(r)
}

// FlushError is what http.ResponseController calls.
func (w *Writer) FlushError() error {
	w.decideLink()
	if err := w.joiner.flush(w.ResponseWriter); err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}
