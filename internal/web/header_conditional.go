package web

import (
	"net/http"
	"strings"
	"time"
)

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
