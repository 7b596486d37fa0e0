// Package inject inserts markup at the end of a page's <head> while the page
// streams to the client. Every other byte of the page stays as it is.
//
// responseWriter decides from the headers whether a response is a page. If it is,
// splicer inserts the markup at the place that scanner finds. A page that arrives
// compressed goes through recoder, which decompresses it and compresses it again.
// replayer avoids that work for a page that has come before, and BeforeEncoder when
// the compression is done in this process.
package inject

import "net/http"

// Edit says what to insert.
type Edit struct {
	// Rel is the link relation that Head.HasRel reports on.
	Rel string
	// Markup returns the ASCII to insert into a page, which may be empty.
	Markup func(Head) []byte
	// Suffix is appended to the ETag of an edited page. It must change whenever the markup does.
	Suffix string
	// Heads, if set, saves scanning a head that an earlier page has had.
	Heads *HeadCache
}

// Head describes what a page's head contains.
type Head struct {
	// HasRel is true if the head has a <link> with the relation Edit.Rel.
	HasRel bool
	// Base is the href of the head's <base>, if it has one.
	Base string
}

// Outcome is Edited, or the reason why a response was not edited.
type Outcome string

// The outcomes appear in logs and metrics. docs/signals.md explains each of them.
const (
	Edited Outcome = "edited"

	// SkipRange means that the response was a range of the unedited page, which a
	// client must not combine with the edited one. Nothing was written. The caller
	// has to reset the response headers and repeat the request without its Range.
	SkipRange Outcome = "range"

	skipMethod      Outcome = "method"
	skipStatus      Outcome = "status"
	skipNotHTML     Outcome = "not_html"
	skipCharset     Outcome = "charset"
	skipCoding      Outcome = "coding"
	skipAttachment  Outcome = "attachment"
	skipNoTransform Outcome = "no_transform"
	skipSigned      Outcome = "signed"
	skipNoBody      Outcome = "no_body"
	skipFragment    Outcome = "fragment"
	skipPresent     Outcome = "present"
	skipLongHead    Outcome = "long_head"
	skipUnclear     Outcome = "unclear_markup"
	skipBroken      Outcome = "broken_body"
)

// Handler writes a response. It is a caddyhttp.Handler.
type Handler interface {
	ServeHTTP(http.ResponseWriter, *http.Request) error
}

// Serve calls next and applies edit to its response, if that is a whole HTML
// page. If next fails before it responds, Serve writes nothing.
func Serve(w http.ResponseWriter, r *http.Request, edit Edit, next Handler) (Outcome, error) {
	rw := &responseWriter{ResponseWriter: w, edit: edit}
	rw.request.prepare(w, r, edit.Suffix)
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return skipMethod, next.ServeHTTP(w, r)
	}

	// The reverse proxy panics if its upstream dies. Nothing may be written after
	// that, because a footer would make a compressed page look complete.
	defer rw.release()
	err := next.ServeHTTP(rw, r)
	return rw.finish(err == nil), err
}
