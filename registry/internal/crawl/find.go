package crawl

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/internal/web/robots"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// sources is where a site's entries are.
type sources struct {
	// root is the first manifest that has been found, if any.
	root *record.Document
	// more holds the other manifests that the site points at. They have not been fetched.
	more []record.Link
	// pointers holds the pages and the robots.txt that point at manifests. A page may also
	// have entries of its own.
	pointers []record.Document
}

// manifestSearch tries the places where a site's manifest may be, in order.
type manifestSearch struct {
	*crawl
	sources
	// failure is the most informative error so far.
	failure *fetchError
	// done is set by an error that ends the search.
	done bool
	// removed is the error for a manifest that the previous crawl found, and that is gone.
	removed *fetchError
	tried   map[string]bool
}

// findDocuments looks for the target's entries in documents. A URL with a path is a manifest, a
// card, an OpenAPI file or a page. For an origin, or a page without entries, the whole site is searched.
func (cr *crawl) findDocuments(ctx context.Context) (sources, error) {
	s := &manifestSearch{crawl: cr, tried: map[string]bool{}}
	if cr.URL.Path != "" || cr.URL.RawQuery != "" {
		doc, err := cr.fetchManifest(ctx, cr.URL.String(), 0)
		if !doc.Page || len(doc.Entries) > 0 {
			cr.noteAnswer(err)
			return sources{root: &doc}, err
		}
		s.pointers = append(s.pointers, doc)
	}
	s.searchSite(ctx)

	// If the manifest has been removed, report that. A temporary error in another place must
	// not keep its entries in the index.
	s.failure = cmp.Or(s.removed, s.failure)
	// A site that has no manifest may publish its entries as JSON-LD only.
	hasEntries := func(d record.Document) bool { return len(d.Entries) > 0 }
	if s.root != nil || s.failure.permanent && slices.ContainsFunc(s.pointers, hasEntries) {
		return s.sources, nil
	}
	if s.failure.Code == codeManifestMissing {
		s.failure.File = web.DisplayURL(cr.URL)
		s.failure.Message = "there is no manifest at the well-known paths, and neither the home page, robots.txt nor DNS points at one"
	}
	return sources{}, s.failure
}

// searchSite takes the well-known path, and everything that the home page and robots.txt
// point at (ARD section 5.1). Only if those have no manifest does it try the legacy path,
// and then DNS.
func (s *manifestSearch) searchSite(ctx context.Context) {
	s.try(ctx, s.at(manifest.Path).String(), true)
	// If the web server does not respond, skip its other paths. The domain may still have
	// DNS records.
	if reachable := s.root != nil || s.failure.gotResponse; reachable && !s.done {
		s.addPointer(ctx, s.at("/").String(), s.fetchHomePage)
		s.addPointer(ctx, s.at(robots.Path).String(), s.fetchAgentmaps)
		for _, doc := range s.pointers {
			for _, link := range doc.Links {
				s.try(ctx, link.URL, false)
				if s.root != nil && !s.tried[link.URL] && !s.isRoot(link.URL) {
					s.more = append(s.more, link)
				}
			}
		}
		s.try(ctx, s.at(manifest.LegacyPath).String(), true)
	}
	if host := s.Host(); s.root == nil && !s.done && hostname.IsDomain(host) && !hostname.Within(host, "localhost") {
		addresses, err := s.dns.Manifests(ctx, host)
		if err != nil {
			s.lookupFailed(newFetchError(codeFailed, web.DisplayURL(s.URL), "its DNS records cannot be read", "check the domain's name servers"))
		}
		for _, address := range addresses {
			s.try(ctx, address, false)
		}
	}
}

// at returns the URL of a path on the target's origin.
func (cr *crawl) at(path string) *url.URL { return cr.URL.ResolveReference(&url.URL{Path: path}) }

// isRoot reports whether an address is that of the root manifest, as a site may spell it:
// with or without www., or with the scheme and port of its public side.
func (s *manifestSearch) isRoot(address string) bool {
	u, err := url.Parse(address)
	root, rootErr := url.Parse(s.root.Final)
	return err == nil && rootErr == nil && u.RequestURI() == root.RequestURI() && hostname.EqualIgnoringWWW(u.Hostname(), root.Hostname())
}

// hideAddress keeps an error from repeating an address that a submitted target has sent.
func (cr *crawl) hideAddress(f *fetchError) {
	if !cr.Listed {
		f.File = web.DisplayURL(cr.URL)
	}
}

// try fetches a manifest from one address, unless the search is over. isGuess is true for
// a well-known path, and false for an address that the site has given.
func (s *manifestSearch) try(ctx context.Context, address string, isGuess bool) {
	if s.root != nil || s.done || s.tried[address] || !isGuess && len(s.tried) >= maxPlaces {
		return
	}
	s.tried[address] = true
	doc, err := s.fetchManifest(ctx, address, 0)
	f, failed := errors.AsType[*fetchError](err)
	if !failed {
		s.root = &doc
		return
	}
	known := s.previous(address) != nil
	if !isGuess {
		s.hideAddress(f)
	}
	// Many apps serve HTML on every path, so this only means that there is no manifest here.
	if f.Code == codeServedAsHTML && !known {
		f.Code, f.permanent = codeManifestMissing, true
	}
	if known && f.permanent {
		s.removed = f
	}
	// If the known manifest has a temporary error, stop. Otherwise a different manifest from
	// a later place could replace its entries.
	s.done = known && !f.permanent || s.RetryAfter > 0 || f.Code == codeLimit
	if s.done || isMoreInformative(f, s.failure) {
		s.failure = f
	}
}

// isMoreInformative reports whether error f should be reported instead of an earlier one.
// Any error says more than a missing manifest. A temporary error takes precedence over a
// permanent one, because the manifest may be in the place that failed.
func isMoreInformative(f, earlier *fetchError) bool {
	return earlier == nil || earlier.Code == codeManifestMissing || earlier.permanent && !f.permanent
}

// lookupFailed records an error in reading robots.txt or DNS. The error only matters if
// the previous crawl's manifest has not been tried yet, because that may have been found
// through them.
func (s *manifestSearch) lookupFailed(f *fetchError) {
	if len(s.last) == 0 {
		return
	}
	previous := s.last[0]
	if wasPage := previous.Page || previous.URL == s.at("/").String(); !s.tried[previous.URL] && !wasPage {
		s.failure = f
	}
}

// addPointer adds a document that may point at manifests, or its last good copy after a
// temporary error.
func (s *manifestSearch) addPointer(ctx context.Context, address string, get func(context.Context, string) (record.Document, error)) {
	doc, err := get(ctx, address)
	if address == s.URL.String()+"/" {
		s.noteAnswer(err)
	}
	if f, failed := errors.AsType[*fetchError](err); failed && !f.permanent {
		if s.previous(address) != nil {
			s.failure = f
		} else if address == s.at(robots.Path).String() {
			s.lookupFailed(f)
		}
		doc = s.lastGoodCopy(address)
	}
	if doc.URL != "" {
		s.pointers = append(s.pointers, doc)
	}
}
