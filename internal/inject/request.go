package inject

import (
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/field"
)

// likelihood is what a request tells of whether its answer will be a page.
type likelihood int

const (
	asset    likelihood = iota // it is for something else
	possible                   // nothing says either way
	likely                     // the client asks for HTML
	pagePath                   // the path is a folder or an HTML file
)

func likelihoodOf(r *http.Request) likelihood {
	switch ext := strings.ToLower(path.Ext(r.URL.Path)); {
	case strings.HasSuffix(r.URL.Path, "/"), ext == ".html", ext == ".htm":
		return pagePath
	case ext != "" && ext != ".php" && mime.TypeByExtension(ext) != "":
		return asset
	case field.Quality(r.Header["Accept"], "text/html") > 0:
		return likely
	case len(r.Header["Sec-Fetch-Dest"]) == 0 && (len(r.Header["Accept"]) == 0 || field.Quality(r.Header["Accept"], "*/*") > 0):
		return possible
	}
	return asset
}

// MayBePage reports whether a request leaves room for its answer to be a page.
func MayBePage(r *http.Request) bool { return likelihoodOf(r) > asset }

// request is what the writer has to know of the request, and of the changes
// made to it on its way to the app.
type request struct {
	likelihood likelihood
	suffix     string
	head       bool
	ranged     bool
	encodable  bool // the client takes some content coding

	edited []string // the client's ETags that have the suffix
	others []string // its other ETags, if they were kept from the app
}

// prepare changes the request's headers for good: once the handlers have run, a
// proxy's dialling goroutine may still be reading them.
func (q *request) prepare(r *http.Request, suffix string) {
	h := r.Header
	q.suffix = suffix
	if match := h["If-Match"]; len(match) > 0 { // a PUT, too, may quote the edited page's ETag
		h.Set("If-Match", strings.ReplaceAll(strings.Join(match, ", "), suffix, ""))
	}
	if q.head = r.Method == http.MethodHead; !q.head && r.Method != http.MethodGet {
		return
	}
	q.likelihood = likelihoodOf(r)
	q.encodable = len(h["Accept-Encoding"]) > 0
	if q.likelihood > asset && q.encodable {
		narrowCodings(h)
	}
	if len(h["If-None-Match"]) > 0 {
		q.translateETags(h)
	}
	// A multipart answer would hide its type, so several ranges are not risked either.
	if ranges := field.First(h["Range"]); ranges != "" {
		if q.ranged = q.likelihood != pagePath && (q.likelihood == asset || !strings.Contains(ranges, ",")); !q.ranged {
			h.Del("Range")
			h.Del("If-Range")
		}
	}
}

// narrowCodings asks for the client's codings that can be edited. If there are
// none, a compressed page is worth more to the client than an edited one.
func narrowCodings(h http.Header) {
	kept := make([]string, 0, 4)
	dropped := false
	for item := range field.Items(h["Accept-Encoding"]) {
		name, _, _ := strings.Cut(item, ";")
		if name = strings.ToLower(strings.TrimSpace(name)); codings[name] != nil || name == "identity" {
			kept = append(kept, item)
		} else {
			dropped = true
		}
	}
	if dropped && (field.Quality(kept, "gzip") > 0 || field.Quality(kept, "zstd") > 0) {
		h.Set("Accept-Encoding", strings.Join(kept, ", "))
	}
}

// translateETags gives the app the ETags that it knows. A client that holds the
// unedited page must not be told to keep it, so where a page is likely, ETags
// without the suffix are kept back until the type of the answer is known.
func (q *request) translateETags(h http.Header) {
	var forwarded []string
	for etag := range field.Items(h["If-None-Match"]) {
		switch {
		case strings.Contains(etag, q.suffix):
			q.edited = append(q.edited, etag)
			forwarded = append(forwarded, strings.Replace(etag, q.suffix, "", 1))
		case q.likelihood >= likely && etag != "*":
			q.others = append(q.others, etag)
		default:
			forwarded = append(forwarded, etag)
		}
	}
	if len(forwarded) > 0 {
		h.Set("If-None-Match", strings.Join(forwarded, ", "))
		return
	}
	h.Del("If-None-Match")
	h.Del("If-Modified-Since") // which If-None-Match overrules
}

// tag marks the ETag of a response as that of the edited page.
func (q *request) tag(h http.Header) {
	if etag := field.First(h["Etag"]); etag != "" {
		open := strings.TrimSuffix(etag, `"`)
		h["Etag"] = []string{open + q.suffix + etag[len(open):]}
	}
}

// retag restores the suffix on a 304, which has no type to go by.
func (q *request) retag(h http.Header) {
	etag := field.First(h["Etag"])
	if etag == "" {
		return
	}
	// Caddy's encode handler may have put a suffix of its own before this one.
	stem := strings.TrimSuffix(strings.TrimPrefix(etag, "W/"), `"`) + "-"
	if i := slices.IndexFunc(q.edited, func(sent string) bool { return strings.HasPrefix(strings.TrimPrefix(sent, "W/"), stem) }); i >= 0 {
		h["Etag"] = []string{q.edited[i]}
	} else if q.likelihood >= likely || len(q.edited) > 0 {
		q.tag(h)
	}
}
