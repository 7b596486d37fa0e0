package web

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// UserAgent names the module in the requests that it makes.
const UserAgent = "caddy-ard (+https://github.com/caddyard/caddy-ard)"

// AcceptJSON is the Accept field of a request for a manifest or an entry's document.
const AcceptJSON = "application/json, */*;q=0.8"

// First returns the first of a field's values. Indexing a header with a
// canonical name and calling First costs less than Header.Get.
func First(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

// MediaType returns a Content-Type in lower case, without its parameters.
func MediaType(values []string) string {
	base, _, _ := strings.Cut(First(values), ";")
	return strings.ToLower(strings.TrimSpace(base))
}

// IsHTML reports whether a Content-Type is that of a web page.
func IsHTML(values []string) bool {
	base := MediaType(values)
	return base == "text/html" || base == "application/xhtml+xml"
}

// Length returns a Content-Length, or -1 if it is missing or invalid.
func Length(values []string) int64 {
	if len(values) > 0 {
		if n, err := strconv.ParseInt(values[0], 10, 64); err == nil {
			return n
		}
	}
	return -1
}

// RetryAfter returns the wait that a response asks for, as seconds or as a date.
func RetryAfter(h http.Header) (time.Duration, bool) {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(value)
	return max(time.Until(date), 0), err == nil
}

// Condition returns the request header line that revalidates a response, or "" if
// the response has no usable validator. Last-Modified has whole seconds, and the
// document could change again within the same second. So it is used only if it is
// earlier than the response's Date (RFC 9110 section 8.8.2.2).
func Condition(h http.Header) string {
	if etag := h.Get("Etag"); etag != "" {
		return "If-None-Match:" + etag
	}
	modified, err := http.ParseTime(h.Get("Last-Modified"))
	date, dateErr := http.ParseTime(h.Get("Date"))
	if dateErr != nil { // a response from within this process has no Date
		date = time.Now().Truncate(time.Second)
	}
	if err != nil || !modified.Before(date) {
		return ""
	}
	return "If-Modified-Since:" + h.Get("Last-Modified")
}

// SetCondition adds the result of Condition to a request's header.
func SetCondition(h http.Header, condition string) {
	if name, value, ok := strings.Cut(condition, ":"); ok {
		h.Set(name, value)
	}
}

// ListsETag reports whether the values of If-None-Match list etag, and so call for a 304.
// It uses the weak comparison of RFC 9110 section 13.1.2.
func ListsETag(values []string, etag string) bool {
	etag = strings.TrimPrefix(etag, "W/")
	for item := range Items(values) {
		if item == "*" || strings.TrimPrefix(item, "W/") == etag {
			return true
		}
	}
	return false
}

// NoTransform reports whether a message forbids changes to its content
// (RFC 9111 section 5.2.2.6).
func NoTransform(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Cache-Control"], "no-transform")
}

var integrityFields = []string{"Content-Digest", "Repr-Digest", "Unencoded-Digest", "Digest", "Content-Md5", "Signature"}

// Signed reports whether a response has, or announces as a trailer, a digest or
// signature that a change to its content would break.
func Signed(h http.Header) bool {
	trailer := h["Trailer"]
	for _, name := range integrityFields {
		if len(h[name]) > 0 || httpguts.HeaderValuesContainsToken(trailer, name) {
			return true
		}
	}
	return false
}
