package catalog

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// localPoll is how often a local site is asked whether its manifest has changed.
const localPoll = 2 * time.Second

// source is what is kept in memory for one site or manifest URL that is crawled. Its fields
// are guarded by the catalog's mutex. The fields that come from the record change only
// while the source's lock is held.
type source struct {
	key    record.Key
	host   string
	lock   chan struct{} // a mutex that can be waited for with a context
	target crawl.Target
	// run is the latest Run that has found this local site in its configuration.
	run *Run

	record.Schedule
	// root is a local site's first document, without its entries. It allows a conditional
	// request without loading the record every few seconds.
	root      *record.Document
	polledAt  time.Time // when a local site was last read, or any source last failed to be stored
	loadedAt  time.Time // when its record was last indexed
	blockKey  string    // the Config.Block that it was indexed under
	hasErrors bool
	entries   int
	queued    bool
	skipped   bool // it is a local site that is not to be read
	removed   bool
	// pendingRemovals counts the callers that wait to remove the source. interrupt cancels a crawl in progress.
	pendingRemovals int
	interrupt       context.CancelFunc
}

// keyOf returns the key of a target's record. The key is a hash of everything that the
// entries depend on, so two blocks share a record only if they would get the same entries.
func keyOf(kind record.Kind, t crawl.Target) record.Key {
	if kind == record.Submitted {
		return record.NewKey(kind, t.URL.Host)
	}
	identity := fmt.Appendf(nil, "%s %q", t.URL, slices.Sorted(slices.Values(t.Publishers)))
	for _, name := range slices.Sorted(maps.Keys(t.Header)) {
		identity = fmt.Appendf(identity, " %s %q", name, t.Header[name])
	}
	return record.NewKey(kind, string(identity))
}

func registeredDomain(host string) string {
	if domain, err := publicsuffix.EffectiveTLDPlusOne(host); err == nil && hostname.IsDomain(host) {
		return domain
	}
	return host
}

// ensureSource returns the source with a key, and adds it if it is new. c.mu must be held.
func (c *Catalog) ensureSource(key record.Key, host string) *source {
	if s := c.sources[key]; s != nil {
		return s
	}
	s := &source{key: key, host: host, lock: make(chan struct{}, 1), Schedule: record.Schedule{State: record.Pending}}
	c.sources[key], c.byHost[host] = s, append(c.byHost[host], s)
	c.countSubmission(s, 1)
	return s
}

func (c *Catalog) hasSource(key record.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sources[key] != nil
}

func (c *Catalog) countSubmission(s *source, delta int) {
	if s.key.Kind != record.Submitted {
		return
	}
	for _, under := range []string{"", registeredDomain(s.host)} {
		if c.submissions[under] += delta; c.submissions[under] == 0 {
			delete(c.submissions, under)
		}
	}
}

var errRemoved = errors.New("the source has been removed")

// withSourceLock calls work with the source's lock held. It returns errRemoved if the source has been removed meanwhile.
func (c *Catalog) withSourceLock(ctx context.Context, s *source, work func() error) (err error) {
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// This may run outside an HTTP handler, where a panic would end the process.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("working on the source panicked: %v", cause)
		}
	}()
	if c.snapshot(s).removed {
		return errRemoved
	}
	return work()
}

func (c *Catalog) snapshot(s *source) source {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *s
}

func (c *Catalog) update(s *source, change func(*source)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(s)
}

// remove takes a source out of the index and the catalog. The source's lock must be held.
func (c *Catalog) remove(ctx context.Context, s *source) error {
	if c.shared == nil {
		if err := c.Index.Replace(ctx, s.key.String(), nil); err != nil {
			return err
		}
	}
	c.mu.Lock()
	s.removed = true
	delete(c.sources, s.key)
	c.byHost[s.host] = slices.DeleteFunc(slices.Clone(c.byHost[s.host]), func(other *source) bool { return other == s })
	if len(c.byHost[s.host]) == 0 {
		delete(c.byHost, s.host)
	}
	c.countSubmission(s, -1)
	c.mu.Unlock()
	// A shared index checks whether the source still exists, so it is told after the removal.
	if c.shared != nil {
		return c.shared.Replace(ctx, s.key.String(), nil)
	}
	return nil
}

// load returns a source's record. If that is missing or unreadable, it returns an empty one with the state Pending.
func (r *Run) load(ctx context.Context, key record.Key) (*record.Record, error) {
	rec, err := r.Store.Load(ctx, key)
	if errors.Is(err, record.ErrUnreadable) {
		r.Log.Warn(err.Error())
	} else if !errors.Is(err, fs.ErrNotExist) {
		return rec, err
	}
	return &record.Record{Schedule: record.Schedule{State: record.Pending}, ReadOnly: errors.Is(err, record.ErrNewer)}, nil
}

// blockKey returns the block option as one string, which shows whether it has changed.
func (r *Run) blockKey() string { return strings.Join(r.Block, " ") }

// blocks reports whether the block option leaves out a domain.
func (r *Run) blocks(domain string) bool {
	return slices.ContainsFunc(r.Block, func(blocked string) bool { return hostname.Within(domain, blocked) })
}

// entriesOf returns the entries to index from the record of a source on a host.
func (r *Run) entriesOf(host string, rec *record.Record) (entries []index.Entry) {
	own := manifest.PublisherFor(host)
	for _, e := range rec.Entries() {
		publisher := manifest.Entry{Identifier: e.Identifier}.Publisher()
		if r.blocks(publisher) || r.blocks(host) {
			continue
		}
		entry := index.Entry{JSON: e.JSON, FirstSeen: rec.FirstSeen[e.Identifier]}
		if publisher == own {
			entry.Authority = 2
		} else if hostname.EqualIgnoringWWW(publisher, own) {
			entry.Authority = 1
		}
		entries = append(entries, entry)
	}
	return entries
}

// indexRecord gives the index a record's entries, and updates the source. The source's lock must be held.
func (r *Run) indexRecord(ctx context.Context, s *source, rec *record.Record) error {
	entries := r.entriesOf(s.host, rec)
	if r.shared == nil {
		if err := r.Index.Replace(ctx, s.key.String(), entries); err != nil {
			return err
		}
	}
	var root *record.Document
	if s.key.Kind == record.Local && len(rec.Documents) > 0 {
		root = &record.Document{URL: rec.Documents[0].URL, Final: rec.Documents[0].Final, Condition: rec.Documents[0].Condition}
	}
	hasErrors := rec.AllFindings().Err() != nil
	r.update(s, func(s *source) {
		s.Schedule, s.entries, s.hasErrors, s.root = rec.Schedule, len(entries), hasErrors, root
		s.loadedAt, s.blockKey = time.Now(), r.blockKey()
	})
	// A shared index reads the source's state when it writes, so it is told after the update.
	if r.shared != nil {
		return r.shared.Replace(ctx, s.key.String(), entries)
	}
	return nil
}

// crawlAt returns when a source is to be crawled again. The jitter is the same on
// every server, and spreads out the sources that were added together.
func (r *Run) crawlAt(key record.Key, last record.Schedule) time.Time {
	wait := r.Recrawl
	if last.Failures > 0 {
		wait = min(wait, time.Second<<(2*min(last.Failures-1, 7))) // from 1 s to 4.5 h
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key.Name)) // a hash does not fail
	at := last.CrawledAt.Add(wait - wait/10_000*time.Duration(hash.Sum32()%1000))
	if last.NotBefore.After(at) {
		return last.NotBefore
	}
	return at
}
