package crawl

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// These limit one pass over a mirror. Only the servers that its patterns choose count.
const (
	maxPages       = 5000
	maxServers     = 100_000
	maxServerBytes = 256 << 20
)

// overlap is how far a pass reaches back into the one before. It covers a change that was stored
// later than its time says, and a database whose clock differs from that of its web server.
const overlap = 5 * time.Minute

// doubtEmpty is how long a list without any server counts as a failure. A registry answers so while
// its database is being restored.
const doubtEmpty = 24 * time.Hour

// These are the findings on a mirror. docs/findings.md explains them.
const (
	codeServerInvalid manifest.Code = "mirror-server-invalid"
	codeNoMatch       manifest.Code = "mirror-no-match"
)

// Mirror is an MCP registry whose servers are taken over.
type Mirror struct {
	// URL is that of its list of servers.
	URL *url.URL
	// Patterns choose servers by name, and are in lower case. With none, all are chosen.
	Patterns []string
	Header   http.Header
}

// Target returns what the requests to the registry go by.
func (m Mirror) Target() Target { return Target{URL: m.URL, Listed: true, Header: m.Header} }

func (m Mirror) chooses(name string) bool {
	return len(m.Patterns) == 0 || slices.ContainsFunc(m.Patterns, func(pattern string) bool { return matchName(pattern, name) })
}

// matchName ignores case, and lets a * match the slash too.
func matchName(pattern, name string) bool {
	matches, _ := path.Match(strings.ReplaceAll(pattern, "/", ":"), strings.ReplaceAll(strings.ToLower(name), "/", ":"))
	return matches
}

// Pass is one reading of a mirror's pages: of all its servers, or of those that have changed. After a
// failure, it may go on from the page that it has reached.
type Pass struct {
	mirror Mirror
	// last is the state before the pass, and next the state once it is done.
	last, next record.Mirror
	isFull     bool
	isDone     bool

	cursor string
	// pages holds a hash of each cursor and each page so far, to find a loop.
	pages            map[[sha256.Size]byte]bool
	pageCount        int
	hasReadLastPage  bool
	named, nameless  int
	servers          [record.MirrorParts]map[string]server // by identifier
	count, byteCount int
	// unsure holds the names that are asked for one by one, unless the pages have them.
	unsure []string
}

// NewPass returns the pass that follows a state. It is over every server unless the last such has
// begun at fullSince or later.
func (m Mirror) NewPass(last record.Mirror, fullSince time.Time) *Pass {
	p := &Pass{mirror: m, last: last, next: last, pages: map[[sha256.Size]byte]bool{}}
	if p.isFull = last.Since.IsZero() || last.FullAt.Before(fullSince); p.isFull {
		p.next.FullAt, p.next.Unmatched = time.Now().UTC(), m.Patterns
	}
	p.next.Unmatched = slices.Clone(p.next.Unmatched)
	return p
}

// Expect tells a full pass of a part's servers. A list may end early without an error, so one that it
// lacks is only dropped if the registry does not know its name either.
func (p *Pass) Expect(part *record.Record) {
	for _, e := range part.Entries() {
		p.unsure = append(p.unsure, serverName(e))
	}
}

// Follows reports whether the pass may go on, which it may not once another server has finished one.
func (p *Pass) Follows(state record.Mirror) bool {
	return p.last.Since.Equal(state.Since) && p.last.FullAt.Equal(state.FullAt)
}

// IsFull reports whether the pass is over every server, and not only over the changes.
func (p *Pass) IsFull() bool { return p.isFull }

// IsWhole reports whether the pass has seen every server, so that any other is gone.
func (p *Pass) IsWhole() bool { return p.isFull && p.isDone }

// State returns what is to be stored, once the pass is done and its servers are stored.
func (p *Pass) State() record.Mirror { return p.next }

// PassResult is the outcome of ReadPass. Its State is Indexed if the pass is done, and otherwise Failing.
type PassResult struct {
	Result
	// HasAdvanced is set if anything has been read, and MayGoOn if the pass is worth another call.
	HasAdvanced, MayGoOn bool
}

// ReadPass reads the rest of a pass, or as much as it can.
func (c *Crawler) ReadPass(ctx context.Context, p *Pass) (result PassResult) {
	cr := c.newCrawl(p.mirror.Target(), nil)
	defer cr.share.release()
	for !p.isDone {
		var err error
		if p.hasReadLastPage {
			err = cr.readUnsure(ctx, p)
		} else {
			err = cr.readServers(ctx, p)
		}
		if f, failed := errors.AsType[*fetchError](err); failed {
			// Even a 404 or a 403 removes no server, since it may come from a proxy or a firewall.
			f.File, f.permanent = web.DisplayURL(p.mirror.URL), false
			switch f.Code {
			case codeManifestMissing:
				f.Code, f.Fix = codeFailed, checkURL
			case codeLoginRequired:
				f.Fix = "send a key that it accepts, with header in the block of mirror"
			}
			// A page that fails twice may have a cursor that is out of date.
			result.MayGoOn = f.Code != codeLimit && (result.HasAdvanced || f.status == http.StatusTooManyRequests || cr.RetryAfter > 0)
			result.Result = cr.failedResult(f)
			return result
		}
		result.HasAdvanced = true
	}
	result.State = record.Indexed
	if p.nameless > 0 {
		result.Findings = append(result.Findings, p.finding(codeServerInvalid, "", fmt.Sprintf("records without a valid server name are left out: %d", p.nameless), askRegistry))
	}
	for _, pattern := range p.next.Unmatched {
		f := p.finding(codeNoMatch, "", fmt.Sprintf("no server's name matches %q", pattern), "write the name as that registry has it, such as com.example/tides or io.github.example/*")
		f.Severity = manifest.Warning
		result.Findings = append(result.Findings, f)
	}
	return result
}

const (
	askRegistry = "tell the operator of that registry"
	checkURL    = "give mirror the URL under which the registry has /v0.1/servers"
)

func (p *Pass) finding(code manifest.Code, identifier, message, fix string) manifest.Finding {
	return manifest.Finding{Code: code, Severity: manifest.Error, Place: manifest.Place{File: web.DisplayURL(p.mirror.URL), Entry: identifier}, Message: message, Fix: fix}
}

// getJSON gives each request of a pass the limits that a crawl has for a whole source.
func (cr *crawl) getJSON(ctx context.Context, address string) (response, error) {
	cr.fetches = 0
	cr.share.release()
	resp, err := cr.get(ctx, request{address: address, accept: "application/json", limit: derive.MaxBytes})
	resp.body = jsondoc.ToUTF8(resp.body)
	return resp, err
}

func notRegistryError() error {
	return newFetchError(codeFailed, "", "the answer is not that of an MCP registry", checkURL)
}

// readServers reads the next page.
func (cr *crawl) readServers(ctx context.Context, p *Pass) error {
	query := url.Values{"limit": {"100"}, "include_deleted": {"true"}}
	if p.isFull {
		query.Set("version", "latest")
	} else { // This asks for all versions, since one that is deleted is no longer the latest.
		query.Set("updated_since", p.last.Since.UTC().Format(time.RFC3339))
	}
	if p.cursor != "" {
		query.Set("cursor", p.cursor)
	}
	askedAt := time.Now()
	resp, err := cr.getJSON(ctx, p.mirror.URL.String()+"?"+query.Encode())
	if err != nil {
		return err
	}
	var page struct {
		Servers  json.RawMessage
		Metadata struct {
			NextCursor string
			OldCursor  string `json:"next_cursor"` // as early registries spell it
		}
	}
	var records []json.RawMessage
	if json.Unmarshal(resp.body, &page) != nil || json.Unmarshal(page.Servers, &records) != nil {
		return notRegistryError()
	}
	next := cmp.Or(page.Metadata.NextCursor, page.Metadata.OldCursor)
	content, cursor := sha256.Sum256(page.Servers), sha256.Sum256([]byte(next))
	if next != "" && (p.pages[cursor] || len(records) > 0 && p.pages[content]) {
		return newFetchError(codeLimit, "", "its pages go round in a loop", askRegistry)
	}
	for _, text := range records {
		cr.addServer(p, text)
	}
	if p.pageCount == 0 {
		p.next.Since = servedAt(resp.header, askedAt).Add(-overlap).UTC().Truncate(time.Second)
	}
	if p.named > 0 {
		p.next.EmptySince = time.Time{}
	} else if p.isFull && next == "" && p.nameless == 0 {
		if err := p.endEmpty(); err != nil {
			return err
		}
	}
	p.pages[content], p.pages[cursor], p.cursor = true, true, next
	switch p.pageCount++; {
	case p.count > maxServers, p.byteCount > maxServerBytes:
		return newFetchError(codeLimit, "", fmt.Sprintf("it is past the limit of %d servers or %d MiB", maxServers, maxServerBytes>>20), "choose fewer, with name patterns")
	case p.cursor != "" && p.pageCount >= maxPages:
		return newFetchError(codeLimit, "", fmt.Sprintf("it is past the limit of %d pages", maxPages), askRegistry)
	case p.cursor == "" && p.named == 0 && p.nameless > 0 && p.isFull:
		return newFetchError(codeLimit, "", "none of its records has a server with a valid name", askRegistry)
	}
	if p.hasReadLastPage = p.cursor == ""; p.hasReadLastPage {
		p.unsure = slices.Compact(slices.Sorted(slices.Values(p.unsure)))
	}
	return nil
}

// endEmpty is called when a full pass has found no record at all.
func (p *Pass) endEmpty() error {
	if len(p.unsure) > 0 {
		if p.next.EmptySince = cmp.Or(p.next.EmptySince, time.Now().UTC()); time.Since(p.next.EmptySince) < doubtEmpty {
			return newFetchError(codeFailed, "", "it lists no server any more; if that lasts for a day, its servers are dropped", askRegistry)
		}
	}
	p.next.Since = time.Time{} // Servers that come back from a backup are not listed as changes.
	return nil
}

// servedAt returns when a response was made, by the clock of its server if it says so.
func servedAt(header http.Header, askedAt time.Time) time.Time {
	date, _ := http.ParseTime(header.Get("Date"))
	age, _ := strconv.ParseUint(header.Get("Age"), 10, 24)
	return cmp.Or(date, askedAt).Add(-time.Duration(age) * time.Second)
}

// readUnsure asks for the latest version of the next name that the pages have left open.
func (cr *crawl) readUnsure(ctx context.Context, p *Pass) error {
	for ; len(p.unsure) > 0; p.unsure = p.unsure[1:] {
		name := p.unsure[0]
		if p.has(name) {
			continue
		}
		resp, err := cr.getJSON(ctx, p.mirror.URL.String()+"/"+url.PathEscape(name)+"/versions/latest")
		switch {
		// Some registries refuse a name that a key may no longer see.
		case resp.status == http.StatusNotFound, p.isFull && resp.status/100 == 4 && resp.status != http.StatusTooManyRequests:
			p.put(server{name: name, isDeleted: true})
		case err != nil:
			return err
		case !json.Valid(resp.body) || gjson.GetBytes(resp.body, "server.name").Str != name:
			return notRegistryError()
		default:
			cr.addServer(p, resp.body)
		}
		p.unsure = p.unsure[1:]
		return nil
	}
	p.isDone = true
	return nil
}
