package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// The limits on submissions.
const (
	perClientAndHour = 60
	maxEntries       = 1000
	perDomain        = 100
	maxSubmissions   = 100_000
	// One client can have this many submissions in progress, and all clients together maxAtOnce.
	perClientAtOnce = 32
	maxAtOnce       = 256
	submitTimeout   = time.Minute
)

const codeRefused manifest.Code = "submission-refused"

// InvalidError means that a submission is not a domain or URL that can be submitted.
type InvalidError struct{ error }

// LimitError means that a client has to wait before it submits again.
type LimitError struct {
	Message    string
	RetryAfter time.Duration
}

func (e LimitError) Error() string { return e.Message }

// Submission is the outcome of Add. Nothing is stored unless there are entries.
type Submission struct {
	Entries  int
	Findings manifest.Findings
}

func submittedTarget(u *url.URL) crawl.Target { return crawl.Target{URL: u, MaxEntries: maxEntries} }

// Add crawls a submitted domain or URL, and stores and indexes it before it returns.
// The error is an InvalidError, a LimitError, or a failure of the storage or the index.
func (r *Run) Add(ctx context.Context, client netip.Addr, written string) (Submission, error) {
	u, err := crawl.ParseTarget(written)
	if err != nil {
		return Submission{}, InvalidError{err}
	}
	// With any other path, an uploaded file or an open redirect could publish entries in the host's name.
	if path := u.EscapedPath(); u.RawQuery != "" || path != "" && path != manifest.Path && path != manifest.LegacyPath {
		return Submission{}, InvalidError{fmt.Errorf("a submitted URL must be an origin, or end in %s; submit the domain alone", manifest.Path)}
	}
	// The limits count the stored submissions, so those must have been loaded.
	if err := r.Loaded(ctx); err != nil {
		return Submission{}, err
	}
	done, err := r.limiter.admit(client)
	if err != nil {
		return Submission{}, err
	}
	defer done()

	target := submittedTarget(u)
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	var outcome Submission
	for err = errRemoved; errors.Is(err, errRemoved); {
		s, refusal := r.reserve(target)
		if refusal != "" {
			outcome.Findings = refused(refusal, "ask the registry's operator")
			return outcome, nil
		}
		err = r.withSourceLock(ctx, s, func() error {
			err := r.submit(ctx, s, target, &outcome)
			if r.snapshot(s).State == record.Pending { // nothing was stored, so the reservation is released
				err = errors.Join(err, r.remove(context.WithoutCancel(ctx), s))
			}
			return err
		})
	}
	return outcome, err
}

func refused(message, fix string) manifest.Findings {
	return manifest.Findings{{Code: codeRefused, Severity: manifest.Error, Message: message, Fix: fix}}
}

// reserve returns the source for a submission, or else the reason for refusing it.
func (r *Run) reserve(target crawl.Target) (*source, string) {
	key, domain := keyOf(record.Submitted, target), registeredDomain(target.Host())
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.blocks(target.Host()):
		return nil, "this registry does not list " + target.Host()
	case r.sources[key] != nil:
	case r.submissions[domain] >= perDomain:
		return nil, fmt.Sprintf("%s is at the limit of %d submitted hosts", domain, perDomain)
	case r.submissions[""] >= maxSubmissions:
		return nil, fmt.Sprintf("the registry is at its limit of %d submissions", maxSubmissions)
	}
	return r.ensureSource(key, target.Host()), ""
}

func (r *Run) submit(ctx context.Context, s *source, target crawl.Target, outcome *Submission) error {
	last, err := r.load(ctx, s.key)
	if err != nil {
		return fmt.Errorf("loading the source's record from the storage: %w", err)
	}
	if last.ReadOnly {
		return fmt.Errorf("%s: %w", s.host, record.ErrNewer)
	}
	if stored, err := crawl.ParseTarget(last.URL); err == nil {
		// A submitted origin stays an origin. Otherwise anyone could switch it to a path with an outdated manifest.
		if stored.Path == "" {
			target.URL = &url.URL{Scheme: target.URL.Scheme, Host: target.URL.Host}
		}
		// Another server has stored this record. It is indexed first, so that it stays if this submission is refused.
		if r.snapshot(s).State == record.Pending {
			r.update(s, func(s *source) { s.target = submittedTarget(stored) })
			if err := r.indexRecord(ctx, s, last); err != nil {
				return err
			}
		}
	}
	if time.Now().Before(last.NotBefore) {
		outcome.Findings = refused("the server has asked for a pause", "submit it again after "+last.NotBefore.Format(time.RFC3339))
		return nil
	}
	rec := nextRecord(last, target, r.crawl(ctx, record.Submitted, target, last.Documents))
	outcome.Findings = rec.AllFindings()
	if rec.State != record.Indexed {
		return nil
	}
	if len(rec.Entries()) == 0 {
		outcome.Findings = append(outcome.Findings, refused("the manifest has no entry that can be listed", "add an entry, or fix the errors in those that it has")...)
		return nil
	}

	ctx = context.WithoutCancel(ctx)
	r.update(s, func(s *source) { s.target = target })
	if err := errors.Join(r.storeAndIndex(ctx, s, last, rec), r.Store.Announce(ctx)); err != nil {
		return err
	}
	outcome.Entries = r.snapshot(s).entries
	return r.flush(ctx, s)
}

// submitLimiter enforces the limits on each client's submissions. IPv6 clients are counted by their /64.
type submitLimiter struct {
	mu       sync.Mutex
	clients  map[netip.Prefix]*clientUsage
	active   int
	prunedAt time.Time
}

type clientUsage struct {
	since         time.Time
	count, active int
}

// admit counts a submission, or returns a LimitError. done must be called when the submission ends.
func (l *submitLimiter) admit(client netip.Addr) (done func(), err error) {
	const maxClients = 100_000
	key, _ := client.Unmap().WithZone("").Prefix(min(client.Unmap().BitLen(), 64))
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.prunedAt) > time.Minute {
		l.prunedAt = time.Now()
		maps.DeleteFunc(l.clients, func(_ netip.Prefix, c *clientUsage) bool { return c.active == 0 && time.Since(c.since) >= time.Hour })
	}
	c := l.clients[key]
	if c == nil {
		c = new(clientUsage)
	}
	if time.Since(c.since) >= time.Hour {
		c.since, c.count = time.Now(), 0
	}
	switch {
	case c.count == perClientAndHour:
		return nil, LimitError{fmt.Sprintf("a client may make %d submissions an hour", perClientAndHour), time.Until(c.since.Add(time.Hour))}
	case c.active == perClientAtOnce, l.active == maxAtOnce, c.count == 0 && len(l.clients) >= maxClients:
		return nil, LimitError{"too many submissions are under way", 5 * time.Second}
	}
	if l.clients == nil {
		l.clients = map[netip.Prefix]*clientUsage{}
	}
	l.clients[key] = c
	c.count, c.active, l.active = c.count+1, c.active+1, l.active+1
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		c.active, l.active = c.active-1, l.active-1
	}, nil
}
