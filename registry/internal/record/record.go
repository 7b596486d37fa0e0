// Package record keeps what a registry has crawled in Caddy's storage, as one [Record] for
// each source. The index is derived from the records.
//
// The stored format is one JSON document for each source, at
// ard/registry/<id>/<kind>/<name>.json. Every later release must be able to read it.
package record

import (
	"encoding/json"
	"hash/fnv"
	"net/netip"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// formatVersion is the version member of a stored record.
const formatVersion = 1

// KeepFailing is how long a source or a document that fails keeps its entries.
const KeepFailing = 14 * 24 * time.Hour

// Kind says how a source came to the registry.
type Kind string

// A source is listed by crawl or crawl_file, submitted by a client, a local site of this
// Caddy, or mirrored from an MCP registry.
const (
	Listed    Kind = "listed"
	Submitted Kind = "submitted"
	Local     Kind = "local"
	Mirrored  Kind = "mirrored"
)

// State is the outcome of a source's last crawl.
type State string

// These are the states. Pending means not yet crawled, and is never stored.
const (
	Pending State = "pending"
	Indexed State = "indexed"
	// Failing keeps the entries of the last good crawl, for up to KeepFailing.
	Failing State = "failing"
	Absent  State = "absent"
)

// Record is all that is kept of one source.
type Record struct {
	Version int `json:"version"`
	// URL is the origin or the manifest that is crawled.
	URL string `json:"url"`
	Schedule
	Documents []Document `json:"documents,omitempty"`
	// FirstSeen holds the time at which each identifier was first crawled.
	FirstSeen map[string]time.Time `json:"first_seen,omitempty"`
	// Findings holds the findings that concern the whole crawl and not one document.
	Findings manifest.Findings `json:"findings,omitempty"`
	// ExemptClient is the exempt client that has last submitted the source, if any has.
	ExemptClient netip.Addr `json:"exempt_client,omitzero"`
	// Mirror is set in the own record of a mirror.
	Mirror *Mirror `json:"mirror,omitempty"`
}

// Schedule says how the last crawls went, and when the next is due.
type Schedule struct {
	State     State     `json:"state"`
	CrawledAt time.Time `json:"crawled_at,omitzero"`
	IndexedAt time.Time `json:"indexed_at,omitzero"`
	// Failures counts the consecutive crawls that ended in State and found no entries.
	Failures int `json:"failures,omitempty"`
	// FailingSince is the time of the first crawl in the current series of crawls that found no entries.
	FailingSince time.Time `json:"failing_since,omitzero"`
	// NotBefore is the end of a Retry-After.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// DueAt returns when a source is to be crawled again. The jitter is the same on
// every server, and spreads out the sources that were added together.
func (s Schedule) DueAt(key Key, recrawl time.Duration) time.Time {
	wait := recrawl
	switch {
	case s.State == Failing:
		wait = web.Backoff{First: time.Second, Max: min(recrawl, 270*time.Minute), Factor: 4}.After(s.Failures)
	case !s.FailingSince.IsZero(): // It has answered, and had no entries.
		wait = web.Backoff{First: 10 * time.Second, Max: recrawl, Factor: 4}.After(s.Failures)
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key.Name)) // a hash does not fail
	at := s.CrawledAt.Add(wait - wait/10_000*time.Duration(hash.Sum32()%1000))
	if s.NotBefore.After(at) {
		return s.NotBefore
	}
	return at
}

// Document is one fetched manifest or page, or a robots.txt with Agentmap lines.
type Document struct {
	URL string `json:"url"`
	// Final is the URL after redirects. Condition is the header for a conditional request to it.
	Final     string `json:"final,omitempty"`
	Condition string `json:"condition,omitempty"`
	Size      int    `json:"size,omitempty"`
	// Page is set for a web page.
	Page bool `json:"page,omitempty"`
	// Live is set for an MCP endpoint, whose entry is made from what it answers.
	Live bool `json:"live,omitempty"`
	// FailingSince is set while the document cannot be fetched, and this is its last good copy.
	FailingSince time.Time `json:"failing_since,omitzero"`
	// Entries holds the valid entries, including those of inline catalogs.
	Entries []Entry `json:"entries,omitempty"`
	// Links holds the nested catalogs of a manifest, or the manifests that another document points at.
	Links    []Link            `json:"links,omitempty"`
	Findings manifest.Findings `json:"findings,omitempty"`
	// LeftOut counts the entries that an error keeps out, and MoreFindings the findings that there is
	// no room for. They are only known to the crawl that has parsed the document.
	LeftOut      int `json:"-"`
	MoreFindings int `json:"-"`
}

// Entry is a valid entry.
type Entry struct {
	Identifier string          `json:"identifier"`
	JSON       json.RawMessage `json:"entry"`
}

// runsCode reports whether the entry has a URL that can run code. As in manifest's rules,
// the data counts only if it is a catalog.
func (e Entry) runsCode() (found bool) {
	entry := gjson.ParseBytes(e.JSON)
	entry.ForEach(func(name, value gjson.Result) bool {
		if name.Str != "data" || manifest.TypeFamily(entry.Get("type").Str) == manifest.TypeCatalog {
			found = jsondoc.FindScriptURL(name.Str, value) != ""
		}
		return !found
	})
	return found
}

// dropScripts removes the entries that have a URL that can run code, which a stored record
// may hold. The next crawl then reads their document in full, and reports them.
func (r *Record) dropScripts() {
	for i := range r.Documents {
		doc := &r.Documents[i]
		if kept := slices.DeleteFunc(doc.Entries, Entry.runsCode); len(kept) < len(doc.Entries) {
			doc.Entries, doc.Condition = kept, ""
		}
	}
}

// Publisher returns the domain in the entry's identifier.
func (e Entry) Publisher() string { return manifest.Entry{Identifier: e.Identifier}.Publisher() }

// Link is the URL of another document, and how many levels of catalogs below this one it is.
type Link struct {
	URL   string `json:"url"`
	Depth int    `json:"depth,omitempty"`
}

// Entries returns the entries of all documents. If several documents have an
// identifier, only the first document's entries for it are returned.
func (r *Record) Entries() (entries []Entry) {
	owners := map[string]int{}
	for i, doc := range r.Documents {
		for _, e := range doc.Entries {
			if owner, taken := owners[e.Identifier]; !taken || owner == i {
				owners[e.Identifier], entries = i, append(entries, e)
			}
		}
	}
	return entries
}

// AllFindings returns the findings on the crawl and on each document. It is never nil.
func (r *Record) AllFindings() manifest.Findings {
	all := append(manifest.Findings{}, r.Findings...)
	for _, doc := range r.Documents {
		all = append(all, doc.Findings...)
	}
	return all
}
