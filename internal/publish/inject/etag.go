package inject

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

// An edited page has other bytes than the app's, so it needs another ETag. With
// the suffix -ard1, these are the forms. Clients keep them, so they must not change.
//
//	"v1"                becomes  "v1-ard1"
//	"v1", compressed    becomes  W/"v1-ard1-w"
//	W/"v1"              becomes  W/"v1-ard1"
//	only Last-Modified  becomes  W/"modified<Unix time>-ard1"
const (
	weakenedMark = "-w"
	datePrefix   = `W/"modified`
)

// setEditedHeaders gives a response the headers of an edited page, apart from its length.
func (q *request) setEditedHeaders(h http.Header, compressed bool) {
	delete(h, "Accept-Ranges")
	if etag := q.editedETag(h, compressed); etag != "" {
		h["Etag"] = []string{etag}
	}
}

// editedETag returns the ETag of the edited page, or "" if the app gave no validator.
func (q *request) editedETag(h http.Header, compressed bool) string {
	if etag := web.First(h["Etag"]); etag != "" {
		stem := strings.TrimSuffix(etag, `"`)
		quote := etag[len(stem):] // some apps leave out the quotes
		// The compressed bytes depend on how the app split its writes, so their ETag
		// has to be weak (RFC 9110 section 8.8.1).
		if compressed && !strings.HasPrefix(etag, "W/") {
			return "W/" + stem + q.suffix + weakenedMark + quote
		}
		return stem + q.suffix + quote
	}
	// A date alone would not show that the markup has changed.
	if date := web.First(h["Last-Modified"]); date != "" {
		if modified, err := http.ParseTime(date); err == nil {
			return datePrefix + strconv.FormatInt(modified.Unix(), 10) + q.suffix + `"`
		}
	}
	return ""
}

// originalETag returns the app's ETag for that of an edited page.
func (q *request) originalETag(etag string) string {
	if before, after, found := strings.Cut(etag, q.suffix+weakenedMark); found {
		return strings.TrimPrefix(before, "W/") + after
	}
	return strings.Replace(etag, q.suffix, "", 1)
}

// translateIfMatch replaces the ETags of edited pages with those that the app knows.
func (q *request) translateIfMatch(h http.Header) {
	var etags []string
	for etag := range web.Items(h["If-Match"]) {
		etags = append(etags, q.originalETag(etag))
	}
	h.Set("If-Match", strings.Join(etags, ", "))
}

// translateIfNoneMatch replaces the ETags of edited pages with the validators that
// the app knows. A client that has the unedited page must not get a 304. So if a
// page is likely, ETags without the suffix are withheld from the app, and compared
// once the response's type is known.
func (q *request) translateIfNoneMatch(h http.Header) {
	var forwarded []string
	var since string
	for etag := range web.Items(h["If-None-Match"]) {
		switch {
		case strings.HasPrefix(etag, datePrefix) && strings.Contains(etag, q.suffix):
			seconds, _, _ := strings.Cut(etag[len(datePrefix):], "-")
			if n, err := strconv.ParseInt(seconds, 10, 64); err == nil {
				since = time.Unix(n, 0).UTC().Format(http.TimeFormat)
			}
		case strings.Contains(etag, q.suffix):
			q.editedETags = append(q.editedETags, etag)
			forwarded = append(forwarded, q.originalETag(etag))
		case q.likelihood >= acceptsHTML && etag != "*":
			q.withheldETags = append(q.withheldETags, etag)
		default:
			forwarded = append(forwarded, etag)
		}
	}
	if len(forwarded) > 0 {
		h.Set("If-None-Match", strings.Join(forwarded, ", "))
		return
	}
	h.Del("If-None-Match")
	// If-None-Match overruled the client's date, so the app must not see that either.
	h.Del("If-Modified-Since")
	if since != "" {
		h.Set("If-Modified-Since", since)
	}
}

// restoreETag gives a 304 the ETag that the client sent. A 304 has no Content-Type,
// so only the request can tell whether it is for an edited page.
func (q *request) restoreETag(h http.Header) {
	etag := web.First(h["Etag"])
	if etag == "" {
		return
	}
	// Only the start is compared, because the encode handler adds a suffix too.
	stem := strings.TrimSuffix(strings.TrimPrefix(etag, "W/"), `"`) + "-"
	for _, sent := range q.editedETags {
		if strings.HasPrefix(strings.TrimPrefix(sent, "W/"), stem) {
			h["Etag"] = []string{sent}
			return
		}
	}
	// The client may have the edited or the unedited page, and a cache would store
	// any ETag that is sent here with the one that it has.
	if q.likelihood == pagePath || len(q.editedETags) > 0 {
		delete(h, "Etag")
	}
}
