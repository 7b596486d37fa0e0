package audit

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
)

// response is the status and header of one HTTP response.
type response struct {
	url    *url.URL
	status int
	header http.Header
	// refusesOrigin is set if the server answered 403 to a request with an Origin header,
	// but not to the same request without one.
	refusesOrigin bool
}

// fetchResult is the result of a GET that follows redirects. The embedded response is the
// last one, and its status is zero if that request failed.
type fetchResult struct {
	response
	redirects []response
	// body is cut off one byte past the limit, so that callers can tell that it is too
	// large.
	body []byte
	err  error
}

// responses returns the redirects, followed by the last response.
func (r fetchResult) responses() []response { return append(slices.Clip(r.redirects), r.response) }

// failure describes why the fetch did not return a document. It is empty if it did.
func (r fetchResult) failure() string {
	switch {
	case r.err != nil:
		return fmt.Sprintf("%.300v", r.err)
	case r.status != http.StatusOK:
		return fmt.Sprintf("status %d", r.status)
	}
	return ""
}

var (
	// http.DetectContentType would take Markdown that starts with a comment for HTML, and XHTML for XML.
	htmlStart = regexp.MustCompile(`(?is)\A\s*(?:<!--.*?-->\s*|<\?xml.*?>\s*)*<(?:!doctype\s+html|html|head|body)\b`)
	// The short words count only in the host or the first path segment. Deeper in a path, as
	// in /products/sso, they may name a product.
	loginURL  = regexp.MustCompile(`(?i)\b(?:log[-_]?in|sign[-_]?in|authorize|authenticate|openid-connect)\b|^[^/]*/?\b(?:sso|oauth2?|auth)\b`)
	loginForm = regexp.MustCompile(`(?i)<input[^>]+type=["']?password`)
)

// start returns the first 4 KiB of the body as UTF-8, without leading white space.
func (r fetchResult) start() []byte {
	return bytes.TrimSpace(jsondoc.ToUTF8(r.body[:min(len(r.body), 4<<10)]))
}

func (r fetchResult) isJSONObject() bool {
	return r.status == http.StatusOK && bytes.HasPrefix(r.start(), []byte("{"))
}

// isPage reports whether the result is an HTML page.
func (r fetchResult) isPage() bool {
	start := r.start()
	return r.status == http.StatusOK && (htmlStart.Match(start) || web.IsHTML(r.header["Content-Type"]) && bytes.HasPrefix(start, []byte("<")))
}

// isLogin reports whether the result is a 401 or 403, a redirect to a login URL, or a page
// with a password field.
func (r fetchResult) isLogin() bool {
	if r.status == http.StatusUnauthorized || r.status == http.StatusForbidden {
		return true
	}
	sentToLogin := len(r.redirects) > 0 && r.url.Path != r.redirects[0].url.Path && loginURL.MatchString(r.url.Host+r.url.Path)
	return !r.isJSONObject() && (sentToLogin || r.isPage() && loginForm.Match(r.body))
}

// corsProblem describes what is wrong with Access-Control-Allow-Origin, or returns "" if a
// script on any origin can read the response.
func (r response) corsProblem() string {
	switch allowed := strings.Join(r.header["Access-Control-Allow-Origin"], ", "); {
	case r.refusesOrigin:
		return "is missing, and a request with an Origin gets a 403"
	case allowed == "*", allowed == browserOrigin:
		return ""
	case allowed == "":
		return "is missing"
	case strings.Contains(allowed, ","):
		return "is there more than once"
	default:
		return fmt.Sprintf("allows only %.100q", allowed)
	}
}
