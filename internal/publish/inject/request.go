package inject

import (
	"mime"
	"net/http"
	"path"
	"strings"

	"github.com/caddyard/caddy-ard/internal/web"
)

// likelihood says how likely it is, from the request alone, that the response is a page.
type likelihood int

const (
	notPage      likelihood = iota // the request is for another type
	possiblyPage                   // the request does not say
	acceptsHTML                    // the client asks for HTML
	pagePath                       // the path is an HTML file, or a folder without a query such as ?download=1
)

func likelihoodOf(r *http.Request) likelihood {
	ext, accept := strings.ToLower(path.Ext(r.URL.Path)), r.Header["Accept"]
	switch {
	case strings.HasSuffix(r.URL.Path, "/") && r.URL.RawQuery == "", ext == ".html", ext == ".htm":
		return pagePath
	case ext != "" && ext != ".php" && mime.TypeByExtension(ext) != "":
		return notPage
	case web.Quality(accept, "text/html") > 0:
		return acceptsHTML
	case len(r.Header["Sec-Fetch-Dest"]) == 0 && (len(accept) == 0 || web.Quality(accept, "*/*") > 0):
		return possiblyPage
	}
	return notPage
}

// MayBePage reports whether the response to a request may be a page.
func MayBePage(r *http.Request) bool { return likelihoodOf(r) != notPage }

// request holds what the responseWriter needs to know about the request, and
// about the changes that prepare made to it.
type request struct {
	host, path    string
	likelihood    likelihood
	suffix        string // see Edit.Suffix
	isHead        bool
	acceptsCoding bool // the request has an Accept-Encoding header
	retryRange    bool // the request has a Range, and may be repeated without it

	editedETags   []string // the ETags in If-None-Match that have the suffix
	withheldETags []string // the others, if they were not sent to the app
}

// prepare changes the request's headers so that the response can be edited. They
// are never changed back, because a goroutine of the reverse proxy may still be
// reading them after the handlers have returned.
func (q *request) prepare(w http.ResponseWriter, r *http.Request, suffix string) {
	h := r.Header
	q.host, q.path, q.suffix = r.Host, r.URL.Path, suffix
	// A request with any method, such as PUT, may quote the edited page's ETag.
	if len(h["If-Match"]) > 0 {
		q.translateIfMatch(h)
	}
	q.isHead = r.Method == http.MethodHead
	if !q.isHead && r.Method != http.MethodGet {
		return
	}
	q.likelihood = likelihoodOf(r)
	// Accept-Encoding stays as it is. Without one of its codings an app may send the page plain,
	// and compressing it here would expose those that are plain on purpose to BREACH.
	q.acceptsCoding = len(h["Accept-Encoding"]) > 0
	if len(h["If-None-Match"]) > 0 {
		q.translateIfNoneMatch(h)
	}
	if web.First(h["Range"]) != "" {
		q.prepareRange(h, Buffered(w))
	}
}

// prepareRange makes sure that the client gets no range of an unedited page.
// Usually the request keeps its Range, and is repeated if the response is a page.
// That cannot work for several ranges, whose response hides its type, or under a
// buffering handler, which would process the page twice.
func (q *request) prepareRange(h http.Header, buffered bool) {
	multipart := strings.Contains(h["Range"][0], ",")
	if q.likelihood == pagePath || q.likelihood != notPage && (multipart || buffered) {
		h.Del("Range")
		h.Del("If-Range")
		return
	}
	q.retryRange = !buffered
}
