package inject

import (
	"io"
	"net/http"
	"strconv"

	"github.com/caddyard/caddy-ard/internal/web"
)

// BeforeEncoder calls next, and edits its page before Caddy's encode handler
// compresses it. Serve then has nothing to decompress, and changes only the headers.
//
// encoder is the writer that the encode handler passes on, and served is the writer
// that Serve passed on. Whatever lies between the two must pass on the body as it is.
// Any response that encoder does not compress is left to Serve.
func BeforeEncoder(served, encoder http.ResponseWriter, r *http.Request, next Handler) error {
	outer, ok := served.(*responseWriter)
	if !ok || outer.request.isHead {
		return next.ServeHTTP(encoder, r)
	}
	w := &plainWriter{ResponseWriter: encoder, outer: outer}
	succeeded := false
	defer func() { w.release(succeeded) }()
	err := next.ServeHTTP(w, r)
	succeeded = err == nil
	w.finish(succeeded)
	return err
}

// plainWriter edits a page on its way into an encoder.
//
// The encode handler decides at the first write whether to compress, and the
// markup must not influence that. So plainWriter first sends one byte of the
// original page, which always comes before the markup. The encoder then writes its
// headers to the outer responseWriter, which calls startEditing if they describe a
// compressed page.
type plainWriter struct {
	http.ResponseWriter
	outer *responseWriter

	status  int
	started bool // the body has begun
	// addedLength is true while the Content-Length header is one that probe added.
	addedLength bool
	// splicer is nil unless this writer edits the page.
	splicer *splicer
	// alreadySent is how many bytes of the splicer's output the encoder has had.
	alreadySent int
}

// Unwrap lets http.ResponseController reach deadlines and hijacking.
func (w *plainWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *plainWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// isPlainPage reports whether the response is an uncompressed page whose headers
// the encoder is still holding back.
func (w *plainWriter) isPlainPage() bool {
	h := w.Header()
	return w.status == http.StatusOK && w.outer.mode == undecided && len(h["Content-Encoding"]) == 0 && skipReason(h) == ""
}

func (w *plainWriter) Write(p []byte) (int, error) {
	probed := 0 // how many bytes of p the probe has sent
	if !w.started && len(p) > 0 {
		w.started = true
		// The probe would change the encoder's decision if the Content-Length is wrong.
		length := w.Header()["Content-Length"]
		if w.isPlainPage() && (len(length) == 0 || web.Length(length) >= int64(len(p))) {
			if err := w.probe(p); err != nil {
				return 0, err
			}
			probed = 1
		}
	}
	if w.splicer == nil {
		n, err := w.ResponseWriter.Write(p[probed:])
		return probed + n, err
	}
	// The splicer needs the whole page, and send leaves out what the probe has sent.
	w.alreadySent += probed
	if err := w.splicer.write(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// probe sends the first byte of the first write p to the encoder. The encoder
// compares its minimum length with both the first write and the Content-Length, so
// a temporary Content-Length makes it decide as it would for all of p.
func (w *plainWriter) probe(p []byte) error {
	if h := w.Header(); len(h["Content-Length"]) == 0 {
		h["Content-Length"] = []string{strconv.Itoa(len(p))}
		w.addedLength = true
	}
	w.outer.probing = w // During this write, the outer writer may call startEditing.
	_, err := w.ResponseWriter.Write(p[:1])
	w.outer.probing = nil
	w.restoreLength()
	return err
}

// restoreLength removes the temporary Content-Length, if there is one.
func (w *plainWriter) restoreLength() {
	if w.addedLength {
		delete(w.Header(), "Content-Length")
		w.addedLength = false
	}
}

func (w *plainWriter) startEditing() {
	w.splicer = new(splicer)
	w.splicer.init(w.outer.edit, w.send)
}

// send writes the splicer's output to the encoder.
func (w *plainWriter) send(p []byte) error {
	skip := min(w.alreadySent, len(p))
	w.alreadySent -= skip
	_, err := w.ResponseWriter.Write(p[skip:])
	return err
}

// passesThrough reports whether the rest of the body is passed on unchanged.
func (w *plainWriter) passesThrough() bool {
	return w.started && (w.splicer == nil || w.splicer.done())
}

// ReadFrom keeps sendfile working for responses that are not compressed.
func (w *plainWriter) ReadFrom(r io.Reader) (int64, error) {
	// Without a Content-Length the encoder decides by how much it chooses to read
	// first, so such a page is left to the outer writer.
	if !w.started && (web.Length(w.Header()["Content-Length"]) < 0 || !w.isPlainPage()) {
		w.started = true
	}
	edited, more, err := copyUntil(w, r, w.passesThrough)
	if !more {
		return edited, err
	}
	rest, err := readFrom(w.ResponseWriter, r)
	return edited + rest, err
}

// FlushError sends all that has been written, except an unfinished tag that may end the head.
func (w *plainWriter) FlushError() error {
	if w.splicer != nil {
		if err := w.splicer.flush(); err != nil {
			return err
		}
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// finish sends the rest of the page after the handler has returned. Its writes
// fail only if the client has gone.
func (w *plainWriter) finish(succeeded bool) {
	if w.splicer == nil {
		return
	}
	_ = w.splicer.close(succeeded)
	w.outer.outcome = w.splicer.outcome
	if !succeeded {
		_ = w.FlushError()
	}
}

// release also runs after a panic. The encode handler writes its footer even if
// the response failed, which would make the page look complete, so that is dropped.
func (w *plainWriter) release(succeeded bool) {
	if w.splicer == nil {
		return
	}
	w.splicer.release()
	if !succeeded {
		w.outer.mode = discarding
	}
}
