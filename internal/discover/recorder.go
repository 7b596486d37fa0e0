package discover

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/klauspost/compress/gzip"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/field"
)

// maxUnwanted is how much of a page is read to its end, since a proxy logs every hang-up.
const maxUnwanted = 1 << 20

var errEnough = errors.New("ard discover has read enough")

// recorder takes an answer, and hangs up on one that is not worth its length.
type recorder struct {
	header http.Header
	hangUp func()

	status   int
	body     []byte
	length   int
	tooLarge bool
	unwanted string // why the answer is certainly no document
	broken   string // why the answer is not whole
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) Flush() { w.WriteHeader(http.StatusOK) }

func (w *recorder) WriteHeader(status int) {
	if w.status != 0 || status < http.StatusOK {
		return
	}
	w.status = status
	if status == http.StatusOK && field.MediaType(w.header["Content-Type"]) == "text/event-stream" {
		w.unwanted = "an event stream"
		w.hangUp()
	}
}

func (w *recorder) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	w.length += len(p)
	wanted := w.status == http.StatusOK && w.unwanted == ""
	if wanted && len(w.body) == 0 {
		start := bytes.TrimLeft(p, "\ufeff \t\r\n")
		if len(start) > 0 && start[0] == '<' {
			w.unwanted, wanted = "HTML", false
		}
	}
	switch {
	case wanted && w.length <= derive.MaxBytes:
		w.body = append(w.body, p...)
	case wanted || w.length > maxUnwanted:
		w.tooLarge = wanted
		w.hangUp()
		return 0, errEnough
	}
	return len(p), nil
}

// decode undoes gzip, which object stores send whether it is accepted or not.
func (w *recorder) decode() {
	if field.First(w.header["Content-Encoding"]) != "gzip" || len(w.body) == 0 {
		return
	}
	r, err := gzip.NewReader(bytes.NewReader(w.body))
	if err == nil {
		w.body, err = disk.ReadAll(r, -1, derive.MaxBytes)
	}
	if err != nil {
		w.broken = err.Error()
	}
}
