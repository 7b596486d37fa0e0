package web

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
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
	return time.Until(date), err == nil
}
