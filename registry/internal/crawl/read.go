package crawl

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// MaxFindings is how many findings are kept for one document. The most severe are kept.
const MaxFindings = 100

// fetchDocument fetches a document, and calls parse to fill in its record. After a 304 it
// returns the previous record instead.
func (cr *crawl) fetchDocument(ctx context.Context, req request, parse func(response, *record.Document) error) (record.Document, error) {
	req.last = cr.previous(req.address)
	resp, err := cr.get(ctx, req)
	switch {
	case err != nil:
		cr.changed = cr.changed || req.last != nil
		return record.Document{}, err
	case resp.status == http.StatusNotModified:
		doc := *req.last
		doc.FailingSince = time.Time{}
		return doc, nil
	}
	done, err := cr.awaitParsing(ctx, resp.body)
	if err != nil {
		return record.Document{}, cr.responseError(req, resp, err)
	}
	defer done()
	doc := record.Document{URL: req.address, Final: resp.url.String(), Condition: web.Condition(resp.header)}
	if len(doc.Condition) > maxURL {
		doc.Condition = ""
	}
	if err := parse(resp, &doc); err != nil {
		return record.Document{}, err
	}
	slices.SortStableFunc(doc.Findings, func(a, b manifest.Finding) int { return a.Severity.Compare(b.Severity) })
	doc.MoreFindings = max(len(doc.Findings)-MaxFindings, 0)
	doc.Findings = slices.Clone(doc.Findings[:min(len(doc.Findings), MaxFindings)])
	cr.changed = true
	return doc, nil
}

// awaitParsing waits for a turn to parse a body, which takes many times its size in memory.
func (cr *crawl) awaitParsing(ctx context.Context, body []byte) (done func(), err error) {
	if len(body) >= web.LargeSize {
		return web.AdmitDocument(ctx, len(body))
	}
	cr.smallParses <- struct{}{} // The wait is short, since parsing waits for nothing.
	return func() { <-cr.smallParses }, nil
}

// fetchManifest fetches and parses a manifest. depth is 0 for the source's own manifest, 1
// for a catalog that it lists, and so on.
func (cr *crawl) fetchManifest(ctx context.Context, address string, depth int) (record.Document, error) {
	req := request{address: address, accept: web.AcceptJSON, limit: manifest.MaxBytes}
	mayDerive := cr.mayDerive() && address == cr.URL.String()
	if mayDerive {
		req.limit = derive.MaxBytes
	}
	fetched, err := cr.fetchDocument(ctx, req, func(resp response, doc *record.Document) error {
		// A submitted target may have sent this address, but it is only shown if a manifest is there.
		name := web.DisplayURL(cr.URL)
		if u, err := url.Parse(address); err == nil {
			name = web.DisplayURL(u)
		}
		m, repairs := manifest.Parse(name, resp.body)
		if mayDerive && (m == nil || len(m.Entries) == 0) {
			derived, err := derive.Read(resp.body, derive.Location{Host: cr.Host(), Path: cr.URL.RequestURI(), Final: resp.url.RequestURI()})
			if err == nil && derived.Self != nil && derived.Kind != derive.Catalog {
				return cr.addDerived(doc, *derived.Self, nil)
			}
		}
		if len(resp.body) > manifest.MaxBytes {
			return limitError(address, fmt.Sprintf("%d MiB", manifest.MaxBytes>>20))
		}
		if m == nil && cr.mayBePage(address) && web.IsHTML(resp.header["Content-Type"]) && !isBrokenManifest(resp.body) {
			cr.readPage(resp, doc)
			return nil
		}
		if m == nil && web.MediaType(resp.header["Content-Type"]) == "application/ld+json" {
			if linked, findings := manifest.Parse(name, linkedEntries(string(jsondoc.ToUTF8(resp.body)))); linked != nil && len(linked.Entries) > 0 {
				m, repairs = linked, findings
			}
		}
		if m == nil {
			return cr.notManifestError(address, resp.body, repairs.Only(manifest.Error)[0])
		}
		doc.Size = len(resp.body)
		cr.addEntries(doc, map[string]*manifest.Manifest{}, m, repairs, resp.url, 0, maxDepth-depth)
		return nil
	})
	// A dead end counts as a page, since a login form may be on the site's own network, or send a client
	// without cookies round in circles.
	if f, failed := errors.AsType[*fetchError](err); failed && (f.Code == codeServedAsHTML || f.isDeadEnd) {
		f.permanent = f.permanent || cr.pageMeansGone(address)
	}
	return fetched, err
}

// mayBePage reports whether a web page at an address is read as one. Where a manifest is
// expected, it is an app's fallback page, which must not replace the manifest's entries.
func (cr *crawl) mayBePage(address string) bool {
	last := cr.previous(address)
	return cr.Listed && address == cr.URL.String() && !strings.HasSuffix(cr.URL.Path, ".json") && (last == nil || last.Page)
}

// meantAsManifest matches the start of a body that is a JSON object or a list of them, or has a
// manifest after a comment or other text that is not markup.
var meantAsManifest = regexp.MustCompile(`^\s*(?:(?:\[\s*)?\{|[^<\s](?s:.*)"(?:entries"|urn:air:))`)

// isBrokenManifest reports whether a body that does not parse was meant as a manifest.
func isBrokenManifest(body []byte) bool {
	return meantAsManifest.Match(jsondoc.ToUTF8(body[:min(len(body), 4<<10)]))
}

// notManifestError returns the error for a body that does not parse as a manifest. why is
// the parser's finding.
func (cr *crawl) notManifestError(address string, body []byte, why manifest.Finding) error {
	f := newFetchError(why.Code, address, "the document is not a manifest", "run caddy ard check on it")
	f.gotResponse = true
	// The ard handler only serves valid manifests, so anything else from a local site
	// comes from a handler in front of it, such as a login page.
	f.permanent = cr.isLocalRoot(address)
	if why.Code == "not-json" && !isBrokenManifest(body) {
		f.Code, f.Message, f.Fix = codeServedAsHTML, "the answer is a web page or other text, and not a manifest", "serve the manifest at this path, ahead of the app's fallback page"
		return f
	}
	f.Line, f.Column = why.Line, why.Column
	// Of a list, a string or a number, the message gives only the kind.
	isBare := why.Code == "entries-missing" && !bytes.HasPrefix(bytes.TrimSpace(jsondoc.ToUTF8(body)), []byte("{"))
	if reason, known := reasons[why.Code]; cr.Listed || isBare || why.Code == codeTooManyEntries {
		f.Message, f.Fix = why.Message, why.Fix
	} else if known {
		f.Message, f.Fix = reason, why.Fix
	}
	return f
}

// pageMeansGone reports whether a web page in the place of a known manifest means that this has been
// removed, or put behind a login. At first it may be a maintenance page. But a submission says that
// the site has changed, and maintenance does not last for a day. As with a 401, the operator's key may
// just be out of date.
func (cr *crawl) pageMeansGone(address string) bool {
	const maxMaintenance = 24 * time.Hour
	last := cr.previous(address)
	if last == nil || len(cr.Header) > 0 {
		return false
	}
	return cr.IsJustSubmitted || time.Since(cmp.Or(last.FailingSince, cr.FailingSince, time.Now())) >= maxMaintenance
}

// reasons replaces the parser's messages, which may quote the document. Its fixes for these codes never do.
var reasons = map[manifest.Code]string{
	"not-json":          "the document is not valid JSON",
	"too-deep":          fmt.Sprintf("the document is nested past the limit of %d levels", manifest.MaxDepth),
	"entries-missing":   "the document has no member named entries",
	"entries-not-array": "entries is not a list",
	"repeated-member":   "entries or host is written twice",
}
