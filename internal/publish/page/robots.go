package page

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/publish/inject"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/internal/web/robots"
	"github.com/caddyard/caddy-ard/manifest"
)

// Robots serves robots.txt with an Agentmap line. It passes on any response whose
// meaning the line could change. For example, a 5xx tells crawlers to stay out.
func Robots(w http.ResponseWriter, r *http.Request, origin web.Origin, next caddyhttp.Handler) error {
	h := w.Header()
	initialHeader, noneMatch := h.Clone(), r.Header["If-None-Match"]
	rw := &robotsWriter{ResponseWriter: w}
	err := rw.fetch(r, next)
	if err != nil || rw.passing {
		return err
	}

	body := rw.body
	switch declared := web.Length(h["Content-Length"]); {
	case rw.status != http.StatusOK, web.IsHTML(h["Content-Type"]) && !robots.HasRules(body):
		// The site has no robots.txt, or answers with a fallback page, so start a new file.
		clear(h)
		maps.Copy(h, initialHeader)
		body = nil
		h.Set("Content-Type", "text/plain; charset=utf-8")
	case bytes.IndexByte(body, 0) >= 0, declared > int64(len(body)):
		// The file is in UTF-16, or is truncated.
		return rw.pass()
	}
	body = robots.WithAgentmap(body, origin.String()+manifest.Path)

	sum := sha256.Sum256(body)
	etag := fmt.Sprintf(`"%x"`, sum[:10])
	h.Set("Etag", etag)
	h.Del("Last-Modified")
	h.Del("Accept-Ranges")
	h.Del("Content-Length")
	if web.ListsETag(noneMatch, etag) {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	h.Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(http.StatusOK)
	_, _ = w.Write(body) // fails only if the client has gone; dropped for HEAD
	return nil
}

// fetch gets the whole file, uncompressed, whatever the client asked for. It does
// not return an error that only says that the file is missing.
func (w *robotsWriter) fetch(r *http.Request, next caddyhttp.Handler) error {
	r.Header.Set("Accept-Encoding", "identity")
	for _, name := range []string{"Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"} {
		r.Header.Del(name)
	}
	// The server still drops the body for HEAD, because it looks at its own copy of the request.
	defer func(method string) { r.Method = method }(r.Method)
	r.Method = http.MethodGet
	clone := routes.CloneOriginal(r)

	err := next.ServeHTTP(w, r)
	if err == nil || w.passing {
		return err
	}
	failure, _ := errors.AsType[caddyhttp.HandlerError](err)
	switch {
	case w.status != 0 || !isMissing(failure.StatusCode):
		_ = w.pass() // err is more useful than the error of a write
	case !routes.HasErrorRoutes(r):
		return nil
	case !inject.Buffered(w):
		// handle_errors may serve the real file, and only the server can run those routes.
		routes.Redispatch(w, clone)
		return nil
	}
	return err
}

func isMissing(status int) bool { return status == http.StatusNotFound || status == http.StatusGone }

// robotsWriter buffers a response that may be extended or replaced, and passes on any other.
type robotsWriter struct {
	http.ResponseWriter
	status  int
	body    []byte
	passing bool // the response is being passed on unchanged
}

func (w *robotsWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *robotsWriter) WriteHeader(status int) {
	if status < http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	if w.status != 0 {
		return
	}
	w.status = status
	h := w.Header()
	mediaType, coding := web.MediaType(h["Content-Type"]), web.First(h["Content-Encoding"])
	isText := mediaType == "" || strings.HasPrefix(mediaType, "text/")
	isUncompressed := coding == "" || coding == "identity"
	editable := isText && isUncompressed && !web.NoTransform(h) && !web.Signed(h)
	if !isMissing(status) && (status != http.StatusOK || !editable) {
		_ = w.pass() // it cannot fail, because there is no body yet
	}
}

// pass sends what has been buffered, and makes later writes go straight to the client.
func (w *robotsWriter) pass() error {
	if w.status == 0 || isMissing(w.status) {
		return nil
	}
	w.passing = true
	w.ResponseWriter.WriteHeader(w.status)
	if len(w.body) == 0 {
		return nil
	}
	_, err := w.ResponseWriter.Write(w.body)
	return err
}

func (w *robotsWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	switch {
	case w.passing:
		return w.ResponseWriter.Write(p)
	case isMissing(w.status):
		return len(p), nil
	}
	w.body = append(w.body, p...)
	if len(w.body) > robots.MaxBytes {
		return len(p), w.pass()
	}
	return len(p), nil
}

func (w *robotsWriter) FlushError() error {
	w.WriteHeader(http.StatusOK)
	if !w.passing {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}
