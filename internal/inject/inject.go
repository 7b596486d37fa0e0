// Package inject puts markup at the end of a page's <head> while the page
// streams through. Every other byte of the page stays as it is.
//
// A response passes through up to three stages: writer decides from the headers,
// recoder undoes and redoes gzip or zstd, and splicer inserts at the place that
// scanner finds.
package inject

import "net/http"

// Edit says what to insert.
type Edit struct {
	// Rel is the link relation that Head.HasRel reports on.
	Rel string
	// Markup returns the ASCII to insert into a page, which may be none.
	Markup func(Head) []byte
	// Suffix ends the ETag of an edited page. It must change whenever the markup does.
	Suffix string
}

// Head is what a page's head holds.
type Head struct {
	// HasRel is true if it has a <link> with the relation Edit.Rel.
	HasRel bool
	// Base is the href of its <base>, if any.
	Base string
}

// Outcome is Edited, or the reason why a response was not.
type Outcome string

// The outcomes.
const (
	Edited Outcome = "edited"

	// SkipRange means that the answer was a range of the unedited page, which must
	// not be mixed with the edited one. Nothing was written: the caller has to
	// reset the response headers and repeat the request without its Range.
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

// Serve calls next and applies edit to its response, if that is a whole HTML
// page. If next fails before it answers, Serve writes nothing.
func Serve(w http.ResponseWriter, r *http.Request, edit Edit, next func(http.ResponseWriter, *http.Request) error) (Outcome, error) {
	out := &writer{ResponseWriter: w, edit: edit}
	out.request.prepare(w, r, edit.Suffix)
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return skipMethod, next(w, r)
	}

	// A proxy whose upstream dies panics. Nothing may be written then, least of all
	// the footer that would make a compressed page look whole.
	defer out.release()
	err := next(out, r)
	return out.finish(err == nil), err
}
