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
	// withdrawn holds the names of which a version has been deleted that is not the latest.
	withdrawn []string
}

// NewPass returns the pass that follows a state. It is over every server if the last such is older than recrawl.
func (m Mirror) NewPass(last record.Mirror, recrawl time.Duration) *Pass {
	p := &Pass{mirror: m, last: last, next: last, pages: map[[sha256.Size]byte]bool{}}
	// The schedule's jitter makes a pass due up to a tenth early.
	if p.isFull = last.Since.IsZero() || time.Since(last.FullAt) >= recrawl-recrawl/10; p.isFull {
		p.next.FullAt, p.next.Unmatched = time.Now().UTC(), m.Patterns
	}
	p.next.Unmatched = slices.Clone(p.next.Unmatched)
	return p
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
			err = cr.readWithdrawn(ctx, p)
		} else {
			err = cr.readServers(ctx, p)
		}
		if f, failed := errors.AsType[*fetchError](err); failed {
			// Even a 404 or a 403 removes no server, since it may come from a proxy or a firewall.
			f.File, f.permanent = web.DisplayURL(p.mirror.URL), false
			switch f.Code {
			case codeManifestMissing:
				f.Code, f.Fix = codeFailed, "give mirror the URL under which the registry has /v0.1/servers"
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
		result.Findings = append(result.Findings, p.finding(codeServerInvalid, "", fmt.Sprintf("%d of its records have no server with a valid name, and are left out", p.nameless), askRegistry))
	}
	for _, pattern := range p.next.Unmatched {
		f := p.finding(codeNoMatch, "", fmt.Sprintf("no server's name matches %q", pattern), "write the name as that registry has it, such as com.example/tides or io.github.example/*")
		f.Severity = manifest.Warning
		result.Findings = append(result.Findings, f)
	}
	return result
}

const askRegistry = "tell the operator of that registry"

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
	return newFetchError(codeFailed, "", "the answer is not that of an MCP registry", "give mirror the URL under which the registry has /v0.1/servers")
}

// readServers reads the next page.
func (cr *crawl) readServers(ctx context.Context, p *Pass) error {
	query := url.Values{"limit": {"100"}}
	if p.isFull {
		query.Set("version", "latest")
	} else { // This asks for all versions, since one that is deleted is no longer the latest.
		query.Set("updated_since", p.last.Since.UTC().Format(time.RFC3339))
		query.Set("include_deleted", "true")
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
		Metadata struct{ NextCursor string }
	}
	var records []json.RawMessage
	if json.Unmarshal(resp.body, &page) != nil || json.Unmarshal(page.Servers, &records) != nil {
		return notRegistryError()
	}
	content, cursor := sha256.Sum256(page.Servers), sha256.Sum256([]byte(page.Metadata.NextCursor))
	if page.Metadata.NextCursor != "" && (p.pages[cursor] || len(records) > 0 && p.pages[content]) {
		return newFetchError(codeLimit, "", "its pages go round in a loop", askRegistry)
	}
	for _, text := range records {
		cr.addServer(p, text)
	}
	if p.pageCount == 0 {
		p.next.Since = servedAt(resp.header, askedAt).Add(-overlap).UTC().Truncate(time.Second)
	}
	p.pages[content], p.pages[cursor], p.cursor = true, true, page.Metadata.NextCursor
	switch p.pageCount++; {
	case p.count > maxServers, p.byteCount > maxServerBytes:
		return newFetchError(codeLimit, "", fmt.Sprintf("it is past the limit of %d servers or %d MiB", maxServers, maxServerBytes>>20), "choose fewer, with name patterns")
	case p.cursor != "" && p.pageCount >= maxPages:
		return newFetchError(codeLimit, "", fmt.Sprintf("it is past the limit of %d pages", maxPages), askRegistry)
	case p.cursor == "" && p.named == 0 && p.nameless > 0 && p.isFull:
		return newFetchError(codeLimit, "", "none of its records has a server with a valid name", askRegistry)
	}
	p.hasReadLastPage = p.cursor == ""
	return nil
}

// servedAt returns when a response was made, by the clock of its server if it says so.
func servedAt(header http.Header, askedAt time.Time) time.Time {
	date, _ := http.ParseTime(header.Get("Date"))
	age, _ := strconv.ParseUint(header.Get("Age"), 10, 24)
	return cmp.Or(date, askedAt).Add(-time.Duration(age) * time.Second)
}

// readWithdrawn asks for the latest version of the next withdrawn name. When the latest version is
// deleted, the one before takes its place, but the official registry does not list that as a change.
func (cr *crawl) readWithdrawn(ctx context.Context, p *Pass) error {
	for ; len(p.withdrawn) > 0; p.withdrawn = p.withdrawn[1:] {
		name := p.withdrawn[0]
		if p.has(name) {
			continue
		}
		resp, err := cr.getJSON(ctx, p.mirror.URL.String()+"/"+url.PathEscape(name)+"/versions/latest")
		switch {
		case resp.status == http.StatusNotFound:
			p.put(server{name: name, isDeleted: true})
		case err != nil:
			return err
		case !json.Valid(resp.body) || gjson.GetBytes(resp.body, "server.name").Str != name:
			return notRegistryError()
		default:
			cr.addServer(p, resp.body)
		}
		p.withdrawn = slices.DeleteFunc(p.withdrawn, func(other string) bool { return other == name })
		return nil
	}
	p.isDone = true
	return nil
}
