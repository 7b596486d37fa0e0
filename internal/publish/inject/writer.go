package inject

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"net/http"
	"strconv"

	"github.com/caddyard/caddy-ard/internal/web"
)

// mode says what a responseWriter does with the body.
type mode int

const (
	undecided  mode = iota // the final status has not been written
	passing                // the body is passed on unchanged
	editing                // the body goes through a splicer
	discarding             // the body is dropped
)

// responseWriter decides once, from the headers, whether to edit a response.
type responseWriter struct {
	http.ResponseWriter
	edit    Edit
	request request

	mode mode
	// outcome is the result in the passing and discarding modes.
	outcome Outcome
	// body is used in editing mode.
	body editedBody
	// probing is set while a plainWriter finds out whether its encoder compresses.
	probing *plainWriter
}

// editedBody is the state of a response that is being edited.
type editedBody struct {
	splicer     splicer
	replayer    *replayer // nil if the page is not compressed
	wroteHeader bool
	declared    int64 // the original Content-Length, or -1
	received    int64
}

// stage is a splicer or a replayer.
type stage interface {
	write([]byte) error
	flush() error
	close(complete bool) error
}

// input returns the stage that takes the handler's bytes.
func (b *editedBody) input() stage {
	if b.replayer != nil {
		return b.replayer
	}
	return &b.splicer
}

// Unwrap lets http.ResponseController reach deadlines and hijacking.
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *responseWriter) WriteHeader(status int) {
	switch {
	case w.mode != undecided:
		// Only the first final status counts.
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		w.ResponseWriter.WriteHeader(status)
	case status == http.StatusOK:
		w.chooseMode()
	case status == http.StatusPartialContent && w.request.retryRange && skipReason(w.Header()) == "":
		w.mode, w.outcome = discarding, SkipRange
	default:
		w.mode, w.outcome = passing, skipStatus
		if status == http.StatusNotModified {
			w.request.restoreETag(w.Header())
		}
		w.ResponseWriter.WriteHeader(status)
	}
}

// chooseMode handles the headers of a 200 response.
func (w *responseWriter) chooseMode() {
	h := w.Header()
	if w.probing != nil {
		w.probing.restoreLength()
	}
	if reason := skipReason(h); reason != "" {
		w.skip(reason)
		return
	}
	coding, _ := codingOf(h)
	switch {
	case w.request.isHead:
		w.answerHead(coding != nil)
	case w.probing != nil && coding != nil:
		// The plainWriter edits the page before it is compressed.
		w.probing.startEditing()
		w.mode = passing
		w.request.setEditedHeaders(h, true)
		w.ResponseWriter.WriteHeader(http.StatusOK)
	default:
		w.startEditing(coding)
		// If the headers waited for the body, the trailers would be sent among them.
		if len(h["Trailer"]) > 0 {
			w.writeEditedHeader()
		}
	}
}

// skip passes on a 200 that is not edited. If the response has one of the ETags
// that were withheld from the app, it sends the 304 that the app would have sent.
func (w *responseWriter) skip(reason Outcome) {
	h := w.Header()
	w.outcome = reason
	if withheld := w.request.withheldETags; len(withheld) == 0 || !web.ListsETag(withheld, web.First(h["Etag"])) {
		w.mode = passing
		w.ResponseWriter.WriteHeader(http.StatusOK)
		return
	}
	w.mode = discarding
	delete(h, "Content-Length")
	delete(h, "Content-Encoding")
	w.ResponseWriter.WriteHeader(http.StatusNotModified)
	// The flush saves the client from waiting until the app has sent the whole body.
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}

// answerHead sends the headers that GET would, except Content-Length, which
// depends on the body.
func (w *responseWriter) answerHead(compressed bool) {
	h := w.Header()
	length := web.Length(h["Content-Length"])
	w.mode, w.outcome = discarding, skipMethod
	w.request.setEditedHeaders(h, compressed)
	delete(h, "Content-Length")
	w.ResponseWriter.WriteHeader(http.StatusOK)

	// Without a Content-Length, an outer encode handler decides by the size of the
	// first write. These zeros make it choose the same coding and ETag as for GET.
	// The server drops them, and the flush keeps it from deriving a length from them.
	if !compressed && w.request.acceptsCoding && length > 0 && !Buffered(w.ResponseWriter) {
		editedLength := length + int64(len(w.edit.Markup(Head{})))
		_, _ = w.ResponseWriter.Write(make([]byte, min(editedLength, holdLimit)))
		_ = http.NewResponseController(w.ResponseWriter).Flush()
	}
}

// startEditing sets up the stages for a body in a coding, which is nil for none.
func (w *responseWriter) startEditing(coding *coding) {
	w.mode = editing
	b := &w.body
	b.declared = web.Length(w.Header()["Content-Length"])
	if coding == nil {
		b.splicer.init(w.edit, w.send)
		return
	}
	key := maphash.Comparable(seed, [3]string{w.request.host, w.request.path, web.First(w.Header()["Content-Encoding"])})
	b.replayer = &replayer{key: key, coding: coding, edit: w.edit, splicer: &b.splicer, emit: w.send, declared: b.declared}
	b.replayer.init()
}

// writeEditedHeader sends the headers once, with the page's new length if that is
// known by now. The other changes do not depend on the body, so that HEAD can make
// them too.
func (w *responseWriter) writeEditedHeader() {
	b := &w.body
	if b.wroteHeader {
		return
	}
	b.wroteHeader = true
	h := w.Header()
	w.request.setEditedHeaders(h, b.replayer != nil)
	switch {
	case b.declared >= 0 && w.passesThrough():
		h["Content-Length"] = []string{strconv.FormatInt(b.declared+int64(b.splicer.inserted), 10)}
	case b.replayer != nil && b.replayer.editedLength() > 0:
		h["Content-Length"] = []string{strconv.Itoa(b.replayer.editedLength())}
	default:
		delete(h, "Content-Length")
	}
	w.ResponseWriter.WriteHeader(http.StatusOK)
}

// send writes the output of the stages to the client.
func (w *responseWriter) send(p []byte) error {
	w.writeEditedHeader()
	if len(p) == 0 {
		return nil
	}
	_, err := w.ResponseWriter.Write(p)
	return err
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	switch w.mode {
	case discarding:
		return len(p), nil
	case editing:
		w.body.received += int64(len(p))
		if err := w.body.input().write(p); err != nil {
			return 0, err
		}
		return len(p), nil
	default:
		return w.ResponseWriter.Write(p)
	}
}

// passesThrough reports whether the rest of the body is passed on unchanged.
func (w *responseWriter) passesThrough() bool {
	switch {
	case w.mode != editing:
		return w.mode == passing
	case w.body.replayer != nil:
		return w.body.replayer.passing()
	}
	return w.body.splicer.done()
}

// ReadFrom keeps sendfile working for whatever needs no edit, which includes the
// part of a page after its head.
func (w *responseWriter) ReadFrom(r io.Reader) (int64, error) {
	w.WriteHeader(http.StatusOK)
	edited, more, err := copyUntil(w, r, w.passesThrough)
	if !more {
		return edited, err
	}
	rest, err := readFrom(w.ResponseWriter, r)
	w.body.received += rest
	return edited + rest, err
}

// copyUntil copies from r to w until stop returns true, and reports whether r has more to copy.
func copyUntil(w io.Writer, r io.Reader, stop func() bool) (total int64, more bool, err error) {
	pooled := buffers.Get().(*[]byte)
	defer buffers.Put(pooled)
	for buf := (*pooled)[:chunkSize]; !stop(); {
		n, readErr := r.Read(buf)
		total += int64(n)
		if _, err := w.Write(buf[:n]); err != nil || errors.Is(readErr, io.EOF) {
			return total, false, err
		}
		if readErr != nil {
			return total, false, readErr
		}
	}
	return total, true, nil
}

// readFrom is io.Copy, except that it prefers w's ReadFrom to r's WriteTo.
func readFrom(w io.Writer, r io.Reader) (int64, error) {
	if to, ok := w.(io.ReaderFrom); ok {
		return to.ReadFrom(r)
	}
	return io.Copy(w, r)
}

// FlushError sends all that has been written, except an unfinished tag that may end the head.
func (w *responseWriter) FlushError() error {
	w.WriteHeader(http.StatusOK)
	switch w.mode {
	case discarding:
		return nil
	case editing:
		if err := w.body.input().flush(); err != nil {
			return err
		}
		w.writeEditedHeader()
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// finish ends the response after the handler has returned.
func (w *responseWriter) finish(succeeded bool) Outcome {
	switch w.mode {
	case undecided:
		return skipNoBody
	case passing, discarding:
		return w.outcome
	}
	b := &w.body
	truncated := b.received < b.declared
	_ = b.input().close(succeeded && !truncated) // fails only if the client has gone
	w.writeEditedHeader()
	// Without a Content-Length, only an aborted response tells the client that bytes are missing.
	if truncated && len(w.Header()["Content-Length"]) == 0 {
		panic(http.ErrAbortHandler)
	}
	return b.splicer.outcome
}

// release returns the stages' buffers and codecs to their pools.
func (w *responseWriter) release() {
	if w.body.replayer != nil {
		w.body.replayer.release()
	}
	w.body.splicer.release()
}

// Buffered reports whether an outer handler, such as templates, may buffer the
// response and process it. The recorders of logs and metrics have no buffer.
func Buffered(w http.ResponseWriter) bool {
	for {
		if recorder, ok := w.(interface{ Buffer() *bytes.Buffer }); ok && recorder.Buffer() != nil {
			return true
		}
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return false
		}
		w = wrapper.Unwrap()
	}
}
