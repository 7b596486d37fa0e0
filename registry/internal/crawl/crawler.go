// Package crawl finds a publisher's manifest, follows its nested catalogs, and returns the
// valid entries of the domains that the source may publish for.
package crawl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// These limits apply to each source. So do the limits of package manifest, to the sum of
// all of its documents.
const (
	maxDepth     = 4
	maxPlaces    = 12 // where a site's manifests are looked for
	maxFetches   = 100
	fetchTimeout = 15 * time.Second
	maxEntrySize = 1 << 20
	// maxURL limits the length of a URL or validator that is stored. It thereby also limits
	// how much each relative URL can grow when it is resolved.
	maxURL = 4096
)

// These are the findings on a crawl. docs/findings.md explains them.
const (
	codeFailed     manifest.Code = "crawl-failed"
	codeNotAllowed manifest.Code = "address-not-allowed"
	codeRobots     manifest.Code = "robots-disallowed"
	codeLimit      manifest.Code = "crawl-limit"
	codeNested     manifest.Code = "nested-unreadable"
)

// These codes are defined by the packages audit and manifest, and mean the same here.
const (
	codeManifestMissing = "manifest-missing"
	codeLoginRequired   = "login-required"
	codeServedAsHTML    = "served-as-html"
	codeInvalidID       = "invalid-identifier"
	codeTooManyEntries  = "too-many-entries"
)

// Crawler crawls sources. It is safe for concurrent use.
type Crawler struct {
	dns   DNS
	hosts hostLocks
	// budgets is keyed by Target.Listed, so that strangers cannot hold up the operator's sources.
	budgets map[bool]budget
	// smallParses limits how many small documents are parsed at once. Even one of 30 KB can take megabytes.
	smallParses chan struct{}
	// There is one transport for each rule on addresses, so that a connection that was
	// opened under one rule is never reused under a stricter one.
	anywhere *http.Transport // any address, and the only one to use a proxy
	public   *http.Transport // public addresses and the allowed networks
	allowed  *http.Transport // only the allowed networks
}

// New returns a crawler. allow holds the private networks that submitted sites and
// documents may lead to. If network or dns is nil, the system's is used.
func New(allow []netip.Prefix, network web.Network, dns DNS) *Crawler {
	isAllowed := func(addr netip.Addr) bool {
		return slices.ContainsFunc(allow, func(p netip.Prefix) bool { return p.Contains(addr) })
	}
	if dns == nil {
		dns = systemDNS{}
	}
	return &Crawler{
		budgets:     map[bool]budget{false: newBudget(), true: newBudget()},
		smallParses: make(chan struct{}, 4),
		dns:         dns,
		anywhere:    web.ListedTransport(network),
		public:      web.Guard{Network: network, Allow: func(a netip.Addr) bool { return !hostname.IsPrivateAddr(a) || isAllowed(a) }}.Transport(),
		allowed:     web.Guard{Network: network, Allow: isAllowed}.Transport(),
	}
}

// Close closes the idle connections.
func (c *Crawler) Close() {
	for _, t := range []*http.Transport{c.anywhere, c.public, c.allowed} {
		t.CloseIdleConnections()
	}
}

// Result is the outcome of a crawl.
type Result struct {
	// State is Indexed, Absent or Failing. Only an Indexed result has documents.
	State      record.State
	Documents  []record.Document
	Findings   manifest.Findings
	RetryAfter time.Duration
	// Unchanged is set if every document is the same as in the previous crawl.
	Unchanged bool
}

// crawl is the state of one call of Crawl.
type crawl struct {
	*Crawler
	Target
	Result
	// last holds the documents of the previous crawl, and changed is set if any differs now.
	last    []record.Document
	changed bool
	// mayBeServer is set if the target's URL has answered a GET as an MCP endpoint might.
	mayBeServer bool
	// mayAsk, if set, reports whether a URL is within the bounds of a Visit.
	mayAsk func(*url.URL) bool
	// robots caches robots.txt by origin.
	robots map[string]robotsFile
	// seen holds the URLs of the documents that have been read or tried.
	seen map[string]bool
	// paused holds the hosts that have sent Retry-After.
	paused map[string]bool
	// These totals count against the limits of the source.
	fetches, size, entries int
	share                  share
}

func (c *Crawler) newCrawl(target Target, last []record.Document) *crawl {
	cr := &crawl{Crawler: c, Target: target, last: last, robots: map[string]robotsFile{}, seen: map[string]bool{}, paused: map[string]bool{}}
	cr.share.budget = c.budgets[target.Listed]
	return cr
}

// Crawl crawls one source. last holds the documents of its previous crawl, if there was
// one.
func (c *Crawler) Crawl(ctx context.Context, target Target, last []record.Document) Result {
	cr := c.newCrawl(target, last)
	defer cr.share.release()
	found, err := cr.find(ctx)
	if err == nil && found.root != nil {
		err = cr.addDocument(*found.root)
	}
	switch {
	case err != nil:
		return cr.failedResult(err)
	case cr.SkipNestedIfUnchanged && !cr.changed:
		return Result{State: record.Indexed, Documents: last, Unchanged: true}
	case found.root != nil:
		cr.followCatalogs(ctx, slices.Concat(found.root.Links, found.more))
	}
	for _, doc := range found.pointers {
		if f, failed := errors.AsType[*fetchError](cr.addDocument(doc)); failed {
			cr.changed = true
			cr.Findings = append(cr.Findings, f.Finding)
		}
	}
	cr.State = record.Indexed
	cr.Unchanged = !cr.changed && len(cr.Documents) == len(last)
	return cr.Result
}

// addDocument adds a document to the result, unless that would exceed the source's limits.
func (cr *crawl) addDocument(doc record.Document) error {
	switch {
	case cr.size+doc.Size > manifest.MaxBytes:
		return limitError(doc.URL, fmt.Sprintf("%d MiB", manifest.MaxBytes>>20))
	case cr.entries+len(doc.Entries) > cr.MaxEntries:
		return limitError(doc.URL, fmt.Sprintf("%d entries", cr.MaxEntries))
	}
	cr.size += doc.Size
	cr.entries += len(doc.Entries)
	cr.Documents = append(cr.Documents, doc)
	cr.seen[doc.URL], cr.seen[doc.Final] = true, true
	return nil
}

// followCatalogs reads further manifests and nested catalogs, breadth first. If one cannot be
// read, only its own entries are affected, and after a temporary error they stay as they were.
func (cr *crawl) followCatalogs(ctx context.Context, queue []record.Link) {
	for ; len(queue) > 0; queue = queue[1:] {
		link := queue[0]
		if cr.seen[link.URL] {
			continue
		}
		doc, err := cr.addCatalog(ctx, link)
		if f, ok := errors.AsType[*fetchError](err); ok && len(cr.Findings) >= MaxFindings {
			cr.Documents[0].MoreFindings++
		} else if ok {
			// Codes such as manifest-missing would suggest that the site's own manifest is at fault.
			if f.Code == codeFailed || f.permanent && f.Code != codeRobots && f.Code != codeNotAllowed {
				f.Code = codeNested
			}
			if link.Depth == 0 {
				cr.hideAddress(f)
			}
			cr.Findings = append(cr.Findings, f.Finding)
		}
		for _, deeper := range doc.Links {
			queue = append(queue, record.Link{URL: deeper.URL, Depth: link.Depth + deeper.Depth})
		}
	}
}

// addCatalog fetches a nested catalog, adds it to the result and returns it. After a
// temporary error it adds the last good copy, and returns that with the error.
func (cr *crawl) addCatalog(ctx context.Context, link record.Link) (record.Document, error) {
	if link.Depth > maxDepth {
		// The URL is not marked as seen, because a shorter chain may still lead to it.
		return record.Document{}, limitError(link.URL, fmt.Sprintf("%d catalogs within each other", maxDepth))
	}
	cr.seen[link.URL] = true
	doc, err := cr.fetchManifest(ctx, link.URL, link.Depth)
	if f, ok := errors.AsType[*fetchError](err); ok && !f.permanent && f.Code != codeLimit {
		doc = cr.lastGoodCopy(link.URL)
	}
	if doc.URL == "" {
		return record.Document{}, err
	}
	if limitErr := cr.addDocument(doc); limitErr != nil {
		cr.Documents[0].LeftOut += len(doc.Entries) + doc.LeftOut
		return record.Document{}, limitErr
	}
	return doc, err
}

// previous returns the document that the previous crawl read at an address, or nil.
func (cr *crawl) previous(address string) *record.Document {
	if i := slices.IndexFunc(cr.last, func(d record.Document) bool { return d.URL == address }); i >= 0 {
		return &cr.last[i]
	}
	return nil
}

// lastGoodCopy returns the previous copy of a document that has a temporary error. It
// is empty if there is none, or if the document has been failing for
// record.KeepFailing.
func (cr *crawl) lastGoodCopy(address string) record.Document {
	last := cr.previous(address)
	if last == nil {
		return record.Document{}
	}
	doc := *last
	doc.FailingSince = cmp.Or(doc.FailingSince, time.Now().UTC())
	if time.Since(doc.FailingSince) >= record.KeepFailing {
		return record.Document{}
	}
	return doc
}

func (cr *crawl) failedResult(err error) Result {
	f, _ := errors.AsType[*fetchError](err)
	result := Result{State: record.Failing, Findings: manifest.Findings{f.Finding}, RetryAfter: cr.RetryAfter}
	if f.permanent {
		result.State = record.Absent
	}
	return result
}
