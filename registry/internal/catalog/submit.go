package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/quota"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const (
	maxEntries    = 1000
	submitTimeout = time.Minute
	askOperator   = "ask the registry's operator"
)

const codeRefused manifest.Code = "submission-refused"

// ErrStorage means that a submission has failed because the storage has. An error that wraps it
// has details that are not for the client.
var ErrStorage = errors.New("the registry cannot take submissions at the moment")

// InvalidError means that a submission is not a domain or URL that can be submitted.
type InvalidError struct{ error }

// Submission is the outcome of Add. If both counts are zero, nothing has changed.
type Submission struct {
	// Entries counts those that are listed now. Removed counts those that were listed before, if
	// the site has none any more.
	Entries, Removed int
	// Identifiers is like Entries, but counts the versions of an entry once. Publishers has their domains.
	Identifiers int
	Publishers  []string
	// LeftOut counts the entries that an error keeps out.
	LeftOut int
	// Findings has the most severe first. MoreFindings counts those that it has no room for.
	Findings     manifest.Findings
	MoreFindings int
}

// outcomeOf describes the record of a crawl that has just been made.
func outcomeOf(rec *record.Record) Submission {
	if rec.State == record.Failing { // Its documents are those of an earlier crawl.
		return Submission{Findings: rec.Findings}
	}
	outcome := Submission{Findings: rec.AllFindings()}
	slices.SortStableFunc(outcome.Findings, func(a, b manifest.Finding) int { return a.Severity.Compare(b.Severity) })
	for _, doc := range rec.Documents {
		outcome.LeftOut += doc.LeftOut
		outcome.MoreFindings += doc.MoreFindings
	}
	identifiers, publishers := map[string]bool{}, map[string]bool{}
	for _, e := range rec.Entries() {
		identifiers[e.Identifier], publishers[e.Publisher()] = true, true
	}
	outcome.Identifiers, outcome.Publishers = len(identifiers), slices.Sorted(maps.Keys(publishers))
	return outcome
}

// forCounting returns a copy of a record whose documents with errors or very many findings are
// fetched in full, since what they leave out is not stored.
func forCounting(rec *record.Record) *record.Record {
	rec = new(*rec)
	rec.Documents = slices.Clone(rec.Documents)
	for i := range rec.Documents {
		doc := &rec.Documents[i]
		doc.LeftOut, doc.MoreFindings = 0, 0
		if len(doc.Findings) == crawl.MaxFindings || doc.Findings.Err() != nil {
			doc.Condition = ""
		}
	}
	return rec
}

// targetOf returns the target for a submitted or stored URL, or nil if that is not valid.
func targetOf(address string) *target {
	u, err := crawl.ParseTarget(address)
	if err != nil {
		return nil
	}
	t := crawl.Target{URL: u, MaxEntries: maxEntries}
	return &target{Target: t, host: t.Host()}
}

func refused(message, fix string) manifest.Findings {
	return manifest.Findings{{Code: codeRefused, Severity: manifest.Error, Message: message, Fix: fix}}
}

// Add crawls a submitted domain or URL, and stores and indexes it before it returns.
// The error is an InvalidError, a quota.LimitError, ErrUnavailable, ErrStorage, index.ErrUnavailable or
// that of ctx.
func (r *Run) Add(ctx context.Context, client netip.Addr, written string) (Submission, error) {
	u, err := crawl.ParseTarget(written)
	if err != nil {
		return Submission{}, InvalidError{err}
	}
	// With any other path, an uploaded file or an open redirect could publish entries in the host's name.
	switch path := u.EscapedPath(); {
	case path == manifest.Path, path == manifest.LegacyPath:
		u = &url.URL{Scheme: u.Scheme, Host: u.Host, Path: path}
	case strings.HasSuffix(path, ".json"):
		return Submission{}, InvalidError{fmt.Errorf("a submitted URL must be an origin or a page, or end in %s; submit the domain alone", manifest.Path)}
	default: // A page stands for its site, and is not read.
		u = &url.URL{Scheme: u.Scheme, Host: u.Host}
	}
	// The limits count the stored submissions, so those must have been loaded.
	if r.Loaded(ctx) != nil || !r.hasListed.Load() {
		return Submission{}, ErrUnavailable
	}
	done, err := r.clients.Admit(client, r.Exempt.Contains(client))
	if err != nil {
		return Submission{}, err
	}
	defer done()

	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	for {
		// If another crawl was stored first, it may have read the site later than this one did.
		if outcome, err := r.submit(ctx, client, u); !errors.Is(err, errOvertaken) {
			return outcome, err
		} else if ctx.Err() != nil {
			return Submission{}, ctx.Err()
		}
	}
}

func (r *Run) submit(ctx context.Context, client netip.Addr, u *url.URL) (Submission, error) {
	key, t := record.NewKey(record.Submitted, u.Host), targetOf(u.String())
	known, isExempt := r.stateOf(key), r.Exempt.Contains(client)
	r.mu.Lock()
	reason := r.used.Excess(quota.AccountOf(t.host, isExempt || known.isExempt), quota.Usage{Hosts: known.usage.Hosts}, quota.Usage{Hosts: 1}, r.MaxMemory)
	r.mu.Unlock()
	if r.blocks(t.host) {
		reason = "this registry does not list " + t.host
	}
	if reason != "" {
		return Submission{Findings: refused(reason, askOperator)}, nil
	}
	last, err := r.draftOf(ctx, key, known)
	if err != nil && !isBlank(err) {
		return Submission{}, fmt.Errorf("%w: loading the record %s from the storage: %w", ErrStorage, key, err)
	}
	if time.Now().Before(last.NotBefore) {
		return Submission{Findings: refused("the server has asked for a pause", "submit it again after "+last.NotBefore.Format(time.RFC3339))}, nil
	}

	stored := targetOf(last.URL)
	// A submitted origin stays an origin. Otherwise anyone could switch it to a path with an outdated manifest.
	if stored != nil && stored.URL.Path == "" {
		t.URL.Path = ""
	}
	before := forCounting(last.Record)
	read := func(t crawl.Target) *record.Record {
		t.IsJustSubmitted = true
		return r.crawl(ctx, record.Submitted, t, before)
	}
	rec := read(t.Target)
	if rec.State != record.Failing && len(rec.Entries()) == 0 && stored != nil && last.URL != rec.URL {
		// Only the URL that the entries came from can withdraw them.
		rec = read(stored.Target)
	}
	if crawl.WasBusy(rec) {
		return Submission{}, quota.LimitError{Message: rec.Findings[0].Message, RetryAfter: 5 * time.Second}
	}
	outcome := outcomeOf(rec)
	if rec.State == record.Failing {
		return outcome, nil
	}
	if len(rec.Entries()) == 0 {
		if rec.State == record.Indexed {
			outcome.Findings = append(outcome.Findings, refused("the manifest has no entry that can be listed", "add an entry, or fix the errors in those that it has")...)
		}
		if outcome.Removed = len(last.Entries()); outcome.Removed == 0 {
			return outcome, nil
		}
	}
	if isExempt {
		rec.ExemptClient = client
	}
	last.Record = rec
	return r.accept(context.WithoutCancel(ctx), key, &last, outcome)
}

// accept stores and indexes a submission's new record, unless that would pass a limit.
func (r *Run) accept(ctx context.Context, key record.Key, d *draft, outcome Submission) (Submission, error) {
	r.mu.Lock()
	s := r.want(key, nil)
	if s.target == nil {
		r.setTarget(s, targetOf(d.URL))
	}
	r.mu.Unlock()
	var reason string
	err := s.whileStoring(ctx, func() (err error) {
		before := r.snapshot(s)
		if !before.wanted {
			return errOvertaken
		}
		r.update(s, func() { r.setExempt(s, r.Exempt.Contains(d.ExemptClient)) })
		if reason = r.reserve(s, &s.usage, s.usageOf(d.Record)); reason == "" {
			if _, err = r.save(ctx, s, d); err == nil {
				r.update(s, func() { s.unsaved = nil })
				return errors.Join(r.index(ctx, s, d.Record), r.Store.Announce(ctx, key))
			}
		}
		r.update(s, func() {
			r.setUsage(s, &s.usage, before.usage)
			r.setExempt(s, before.isExempt)
			// A source that was added only for this submission goes again.
			s.wanted = s.wanted && (before.State != record.Pending || !d.basis.IsZero() || errors.Is(err, errOvertaken))
			if errors.Is(err, errOvertaken) {
				s.unsaved = nil
			}
		})
		r.syncSoon(s)
		return errors.Join(err, r.withdraw(ctx, s))
	})
	switch {
	case err != nil:
		return Submission{}, fmt.Errorf("%w: %w", ErrStorage, err)
	case reason != "":
		return Submission{Findings: refused(reason, askOperator)}, nil
	}
	outcome.Entries = r.snapshot(s).entries
	return outcome, r.flush(ctx, key)
}

// reserve counts a part of a source's usage towards the limits on submissions, or says which it would pass.
func (r *Run) reserve(s *source, part *quota.Usage, next quota.Usage) (reason string) {
	r.update(s, func() {
		if s.isSubmission() && !s.removed {
			if reason = r.used.Excess(s.account(), *part, next, r.MaxMemory); reason == "" {
				r.setUsage(s, part, next)
			}
		}
	})
	return reason
}

// usageOf returns zero unless the source is a submission, since the estimate reads every entry.
func (s *source) usageOf(rec *record.Record) quota.Usage {
	if !s.isSubmission() {
		return quota.Usage{}
	}
	return quota.Of(rec)
}

// setUsage counts a part of what a source takes, if it is a submission. c.mu must be held.
func (c *Catalog) setUsage(s *source, part *quota.Usage, next quota.Usage) {
	if s.isSubmission() && !s.removed {
		c.used.Replace(s.account(), *part, next)
		*part = next
	}
}

// setExempt moves what a submission takes to the account that it then belongs to. c.mu must be held.
func (c *Catalog) setExempt(s *source, isExempt bool) {
	if s.isSubmission() && !s.removed && s.isExempt != isExempt {
		all := s.usage.Replacing(quota.Usage{}, s.toolUsage)
		c.used.Replace(s.account(), all, quota.Usage{})
		s.isExempt = isExempt
		c.used.Replace(s.account(), quota.Usage{}, all)
	}
}

func (s *source) account() quota.Account { return quota.AccountOf(s.target.host, s.isExempt) }
