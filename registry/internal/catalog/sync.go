package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/schedule"
)

// draft is a record that is to be saved.
type draft struct {
	*record.Record
	// basis is the CrawledAt of the stored record that it replaces. isBlind is set if that could
	// not be read.
	basis   time.Time
	isBlind bool
}

var errOvertaken = errors.New("another crawl has been stored meanwhile")

func (c *Catalog) syncSoon(s *source) {
	c.scheduler.After(0, &s.syncJob, schedule.Place{Lane: &c.loading})
}

// sync makes the storage and the index agree with a source's latest record. After an error, the
// index has that record if it is known, and otherwise what it had.
func (r *Run) sync(ctx context.Context, s *source) error {
	return s.whileStoring(ctx, func() error {
		rec, err := r.latest(ctx, s)
		return errors.Join(err, r.index(ctx, s, rec))
	})
}

// latest returns a source's record, and saves it if it is new. It returns nil if the record
// cannot be read, or the source is gone.
func (r *Run) latest(ctx context.Context, s *source) (*record.Record, error) {
	known := r.snapshot(s)
	if !known.wanted {
		return nil, nil
	}
	if known.unsaved != nil {
		rec, err := r.save(ctx, s, known.unsaved)
		switch {
		case errors.Is(err, record.ErrNewer): // It stays in memory.
			return rec, nil
		case err != nil && !errors.Is(err, errOvertaken):
			return rec, err
		}
		if r.update(s, func() { s.unsaved = nil }); rec != nil {
			return rec, r.noteLineage(ctx, s.key, known.target)
		}
	}

	rec, err := r.load(ctx, s.key, known.target)
	// Some storages report a failure as a missing record, so one that was there must still be.
	isNew := known.State == record.Pending && isBlank(err)
	switch {
	case err == nil:
		return rec, r.noteLineage(ctx, s.key, known.target)
	case s.isSubmission() && (isNew && errors.Is(err, record.ErrUnreadable) || errors.Is(err, fs.ErrNotExist) && r.isDeleted(ctx, s.key)):
		if errors.Is(err, record.ErrUnreadable) {
			r.Log.Warn(err.Error())
		}
		r.update(s, func() { s.wanted = false })
		return nil, nil
	case isNew && !s.isSubmission():
		if rec, err = r.inherit(ctx, known.target); err == nil && rec.State != record.Pending {
			r.update(s, func() { s.unsaved = &draft{Record: rec} })
		}
		return rec, err
	}
	return nil, fmt.Errorf("loading the record %s from the storage: %w", s.key, err)
}

// load returns a source's stored record. Registries with one id share that of a local site, even
// if they ask it on different ports, so what has been read at another URL is left out.
func (r *Run) load(ctx context.Context, key record.Key, t *target) (*record.Record, error) {
	rec, err := r.Store.Load(ctx, key)
	if err == nil && key.Kind == record.Local && t.URL != nil && rec.URL != t.URL.String() {
		rec.Documents, rec.Findings = nil, nil
	}
	return rec, err
}

// isBlank reports whether a load has found that there is no record that this release can read.
func isBlank(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, record.ErrUnreadable)
}

// isDeleted reports whether a submission is missing from a storage that works.
func (r *Run) isDeleted(ctx context.Context, key record.Key) bool {
	// Every submission is announced, so a storage without that is down or not mounted.
	if !r.Store.HasAnnouncement(ctx) {
		return false
	}
	if keys, err := r.Store.Keys(ctx, key.Kind); err != nil || slices.Contains(keys, key) {
		return false
	}
	// A module for S3 reports a failed listing as an empty one.
	_, err := r.Store.Load(ctx, key)
	return errors.Is(err, fs.ErrNotExist) && r.Store.HasAnnouncement(ctx)
}

// save stores a draft, and returns the record that then counts. If another has been stored since
// the draft's basis, that one stands, and the error is errOvertaken. A submission that has had no
// entries for record.KeepFailing is deleted instead, and the result is nil.
func (r *Run) save(ctx context.Context, s *source, d *draft) (*record.Record, error) {
	if s.isSubmission() { // Other sources are only saved under the lock of their crawl.
		unlock, err := r.Store.LockSaving(ctx, s.key)
		if err != nil {
			return d.Record, fmt.Errorf("locking the record %s in the storage: %w", s.key, err)
		}
		defer unlock()
	}
	stored, err := r.Store.Load(ctx, s.key)
	rec := new(*d.Record)
	switch {
	case errors.Is(err, record.ErrNewer), err != nil && !isBlank(err):
		return rec, fmt.Errorf("loading the record %s from the storage: %w", s.key, err)
	case errors.Is(err, fs.ErrNotExist) && s.isSubmission() && !d.basis.IsZero():
		return nil, errOvertaken
	case err != nil:
	case d.isBlind, s.isLocal(): // What this registry gets from a local site always counts.
		rec.FirstSeen = maps.Clone(rec.FirstSeen)
		maps.Copy(rec.FirstSeen, stored.FirstSeen)
	case !stored.CrawledAt.Equal(d.basis):
		return stored, errOvertaken
	}
	if s.isSubmission() && !rec.FailingSince.IsZero() && rec.CrawledAt.Sub(rec.FailingSince) >= record.KeepFailing {
		return nil, errors.Join(r.Store.Delete(ctx, s.key), r.Store.Announce(ctx, s.key))
	}
	if err := r.Store.Save(ctx, s.key, rec); err != nil {
		return rec, fmt.Errorf("saving the record %s to the storage: %w", s.key, err)
	}
	return rec, nil
}

func (r *Run) noteLineage(ctx context.Context, key record.Key, t *target) error {
	if t == nil || t.lineage == "" {
		return nil
	}
	return r.Store.SetLatest(ctx, t.lineage, key)
}

// inherit returns the first record of a source. If its crawl option had other publishers or
// another key before, that has the entries from then which the source may still publish.
func (r *Run) inherit(ctx context.Context, t *target) (*record.Record, error) {
	if t != nil && t.lineage != "" {
		if former, err := r.Store.LoadLatest(ctx, t.lineage); err == nil && t.partOf != nil {
			return t.partOf.Inherit(former), nil
		} else if err == nil {
			return t.Inherit(former), nil
		} else if !isBlank(err) {
			return nil, fmt.Errorf("loading the former record of %s from the storage: %w", t.host, err)
		}
	}
	return &record.Record{Schedule: record.Schedule{State: record.Pending}}, nil
}

// index gives the index a record's entries with their tools, and schedules the next work on the
// source. rec may be nil. The source's storing lock must be held.
func (r *Run) index(ctx context.Context, s *source, rec *record.Record) error {
	known := r.snapshot(s)
	if rec != nil && rec.Mirror != nil && known.target != nil && known.target.mirror != nil {
		r.syncParts(known.target.mirror, rec.Mirror)
	}
	tools, loadErr := r.inspectionsOf(ctx, s.key, known, rec)
	if s.isSubmission() && rec != nil && len(tools.Items) == 0 && len(known.inspected) > 0 {
		// The tools of entries that have gone would count towards no limit.
		r.update(s, func() { s.unsavedInspections = tools.Inspections() })
	}
	return errors.Join(loadErr, r.saveInspections(ctx, s), r.replace(ctx, s, rec, tools, loadErr == nil))
}

// withdraw takes out the entries of a source that must have none. It does not use the storage.
func (c *Catalog) withdraw(ctx context.Context, s *source) error {
	return c.replace(ctx, s, nil, nil, false)
}

func (c *Catalog) replace(ctx context.Context, s *source, rec *record.Record, tools *inspect.Source, hasLoadedTools bool) error {
	s.indexing.Lock()
	defer s.indexing.Unlock()
	r := c.active.Load()
	known := c.update(s, func() {
		if rec != nil && s.isSubmission() && !s.removed {
			c.setTarget(s, targetOf(rec.URL))
			s.wanted = s.wanted && s.target != nil && r.Submit
		}
	})
	isShown := r.isCrawled(known) && !known.hidden
	var entries []index.Entry
	switch {
	case known.removed:
		return nil
	case rec != nil && known.wanted:
		if isShown {
			entries = r.entriesOf(known.target, rec, tools)
		}
		defer func() { // The source's new state shows only once searches find its entries.
			c.noteRecord(s, rec)
			r.scheduleCrawl(s)
		}()
		if !hasLoadedTools && len(known.inspected) > 0 && digestOf(entries) == known.digest {
			return nil // The index has these entries, and their tools too.
		}
		r.noteInspections(s, rec, tools)
	case isShown:
		if known.State == record.Pending && !s.isSubmission() { // A first crawl can do without the storage.
			r.scheduleCrawl(s)
		}
		return nil
	}
	if err := c.Index.Replace(context.WithoutCancel(ctx), s.key.String(), entries); err != nil {
		return err
	}
	c.Servers.note(s.key.String(), entries, c.snapshot(s).inspected)
	digest := digestOf(entries)
	c.update(s, func() {
		if s.entries, s.digest = len(entries), digest; !s.wanted && !known.wanted {
			c.remove(s)
		}
	})
	return nil
}

// noteRecord keeps in memory what is needed of a record between crawls.
func (c *Catalog) noteRecord(s *source, rec *record.Record) {
	var root *record.Document
	if s.isLocal() && len(rec.Documents) > 0 {
		root = &record.Document{URL: rec.Documents[0].URL, Final: rec.Documents[0].Final, Condition: rec.Documents[0].Condition}
	}
	hasErrors, used := rec.AllFindings().Err() != nil, s.usageOf(rec)
	c.update(s, func() {
		s.Schedule, s.hasErrors, s.root = rec.Schedule, hasErrors, root
		c.setExempt(s, c.active.Load().Exempt.Contains(rec.ExemptClient))
		c.setUsage(s, &s.usage, used)
	})
}

// entriesOf returns the entries to index from a source's record.
func (r *Run) entriesOf(t *target, rec *record.Record, tools *inspect.Source) (entries []index.Entry) {
	own, submitter, items := manifest.PublisherFor(t.host), "", tools.Items
	if !t.Listed {
		submitter = hostname.RegisteredDomain(t.host)
	}
	for i, e := range rec.Entries() {
		entry := index.Entry{JSON: index.WithoutOwnMembers(e.JSON), FirstSeen: rec.FirstSeen[e.Identifier], Submitter: submitter}
		if len(items) > 0 && items[0].Index == i {
			entry.Tools, entry.Endpoint, entry.State = items[0].Tools, items[0].Endpoint, items[0].State
			items = items[1:]
		}
		publisher := e.Publisher()
		switch {
		case t.partOf != nil: // Anybody can publish in a public registry, so its servers rank as submissions do.
			entry.Authority, entry.Submitter = t.partOf.authority, hostname.RegisteredDomain(publisher)
		case publisher == own:
			entry.Authority = 2
		case hostname.EqualIgnoringWWW(publisher, own):
			entry.Authority = 1
		}
		if !r.blocks(publisher) && !r.blocks(t.host) {
			entries = append(entries, entry)
		}
	}
	return entries
}
