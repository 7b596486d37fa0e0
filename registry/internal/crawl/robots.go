package crawl

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/caddyard/caddy-ard/internal/web/robots"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// robotsAgent is the user agent by which robots.txt refers to the crawler.
const robotsAgent = "caddy-ard"

// robotsFile is an origin's robots.txt, or the error in reading it.
type robotsFile struct {
	text  []byte
	rules robots.Rules
	err   *fetchError
}

// robotsOf returns the robots.txt of a URL's origin. It is fetched once in each crawl.
func (cr *crawl) robotsOf(ctx context.Context, u *url.URL) robotsFile {
	origin := u.Scheme + "://" + u.Host
	if file, known := cr.robots[origin]; known {
		return file
	}
	var file robotsFile
	resp, err := cr.get(ctx, request{address: origin + robots.Path, accept: "text/plain", limit: robots.MaxBytes, truncate: true, isRobots: true})
	// By RFC 9309 section 2.3.1, a 4xx allows every path, and a 5xx or no response allows
	// none.
	if f, failed := errors.AsType[*fetchError](err); failed && (resp.status/100 != 4 || resp.status == http.StatusTooManyRequests) {
		file.err = f
	} else if !failed {
		file.text, file.rules = resp.body, robots.Parse(resp.body, robotsAgent)
	}
	cr.robots[origin] = file
	return file
}

// fetchAgentmaps returns the Agentmap lines of the target's robots.txt as the links of a
// document. The document is empty if there are none.
func (cr *crawl) fetchAgentmaps(ctx context.Context, address string) (record.Document, error) {
	file := cr.robotsOf(ctx, cr.URL)
	if file.err != nil {
		return record.Document{}, file.err
	}
	links := appendLinks(nil, cr.at(robots.Path), robots.Agentmaps(file.text))
	if len(links) == 0 {
		return record.Document{}, nil
	}
	if last := cr.previous(address); last == nil || !slices.Equal(last.Links, links) {
		cr.changed = true
	}
	return record.Document{URL: address, Links: links}, nil
}

// check returns a *fetchError if u may not be fetched. address is the URL to name in the
// error.
func (r robotsFile) check(address string, u *url.URL) error {
	switch {
	case r.err != nil:
		f := *r.err
		f.File = address
		if f.gotResponse {
			f.Message = "robots.txt cannot be read: " + f.Message
			f.gotResponse = false // No other path on this origin may be tried.
		}
		return &f
	case !r.rules.Allows(u):
		f := newFetchError(codeRobots, address, "robots.txt forbids fetching it", "allow the user agent "+robotsAgent+" there")
		f.permanent, f.gotResponse = true, true
		return f
	}
	return nil
}
