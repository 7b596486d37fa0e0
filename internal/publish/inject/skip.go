package inject

import (
	"net/http"
	"strings"

	"github.com/caddyard/caddy-ard/internal/web"
)

// nonASCIICharsets are the charsets in which the markup's bytes would not mean the same.
var nonASCIICharsets = []string{"utf-16", "utf-32", "ucs-2", "iso-2022"}

// skipReason returns why a response with these headers cannot be edited, or "" if it can.
func skipReason(h http.Header) Outcome {
	if web.MediaType(h["Content-Type"]) != "text/html" {
		return skipNotHTML
	}
	contentType := strings.ToLower(h["Content-Type"][0])
	for _, charset := range nonASCIICharsets {
		if strings.Contains(contentType, charset) {
			return skipCharset
		}
	}
	switch {
	case web.MediaType(h["Content-Disposition"]) == "attachment":
		return skipAttachment
	case web.NoTransform(h):
		return skipNoTransform
	case web.Signed(h):
		return skipSigned
	}
	if _, supported := codingOf(h); !supported {
		return skipCoding
	}
	return ""
}
