package catalog

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/quota"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/schedule"
)

// inspected is what stays in memory of an entry's inspection, beside what the index has.
type inspected struct {
	checkedAt  int64 // in Unix seconds
	file       string
	connection string
}

var seed = maphash.MakeSeed()

// entryKey tells the entries of a source apart.
func entryKey(entry []byte) uint64 {
	return maphash.Comparable(seed, [2]string{gjson.GetBytes(entry, "identifier").Str, gjson.GetBytes(entry, "version").Str})
}

// digestOf tells lists of entries apart, whatever their tools.
func digestOf(entries []index.Entry) (digest uint64) {
	for _, e := range entries {
		digest = maphash.Comparable(seed, [2]uint64{digest, maphash.Bytes(seed, e.JSON)})
	}
	return digest
}

// targetFor returns the target that a record belongs to, or nil. That of a submission is in its record.
func targetFor(key record.Key, known sourceState, rec *record.Record) *target {
	switch {
	case rec == nil:
		return nil
	case key.Kind == record.Submitted:
		return targetOf(rec.URL)
	}
	return known.target
}

// inspectionsOf returns what is known of the tools and servers of a record's entries. After an
// error, nothing is.
func (r *Run) inspectionsOf(ctx context.Context, key record.Key, known sourceState, rec *record.Record) (*inspect.Source, error) {
	source := &inspect.Source{Mode: r.Inspect, Every: r.Recheck}
	t := targetFor(key, known, rec)
	if t == nil || t.URL == nil {
		return source, nil
	}
	switch source.Target = t.Target; key.Kind {
	case record.Submitted:
		source.Every, source.Since = r.Recrawl, rec.IndexedAt
	case record.Mirrored:
		if r.Inspect != inspect.All { // Hardly any may be asked, so most rounds would only rewrite them all.
			source.Every = max(r.Recheck, r.Recrawl)
		}
	case record.Local: // A new configuration may guard what the last one showed.
		source.Since = r.startedAt
	}
	if known.recheckSince.After(source.Since) {
		source.Since = known.recheckSince
	}
	source.Add(rec.Entries())
	source.Items = slices.DeleteFunc(source.Items, func(item inspect.Item) bool {
		return r.blocks(record.Entry{Identifier: item.Identifier}.Publisher())
	})
	if len(source.Items) == 0 {
		return source, nil
	}
	stored := known.unsavedInspections
	if stored == nil {
		var err error
		stored, err = r.Store.LoadInspections(ctx, key)
		// Some storages report a failure as a missing file. The record then stays unsaved too.
		if err == nil && stored == nil && known.unsaved != nil && len(known.inspected) > 0 {
			err = fs.ErrNotExist
		}
		if err != nil {
			return source, fmt.Errorf("loading the tools of %s from the storage: %w", key, err)
		}
	}
	source.Recall(stored)
	return source, nil
}

// saveInspections stores a source's inspections, if the storage does not have them yet. The
// source's storing lock must be held.
func (r *Run) saveInspections(ctx context.Context, s *source) error {
	if known := r.snapshot(s); known.wanted && known.unsavedInspections != nil {
		if err := r.Store.SaveInspections(ctx, s.key, known.unsavedInspections); err != nil {
			return fmt.Errorf("saving the tools of %s to the storage: %w", s.key, err)
		}
		r.update(s, func() { s.unsavedInspections = nil })
	}
	return nil
}

// noteInspections keeps in memory what requests need of them, and schedules the next.
func (r *Run) noteInspections(s *source, rec *record.Record, source *inspect.Source) {
	var byEntry map[uint64]inspected
	entries, tools, hasFindings := rec.Entries(), 0, false
	for _, item := range source.Items {
		tools, hasFindings = tools+len(item.Tools), hasFindings || len(item.Findings) > 0
		if byEntry == nil {
			byEntry = make(map[uint64]inspected, len(source.Items))
		}
		if !item.CheckedAt.IsZero() {
			byEntry[entryKey(entries[item.Index].JSON)] = inspected{item.CheckedAt.Unix(), item.File, string(item.Connection)}
		}
	}
	var used quota.Usage
	if s.isSubmission() { // This reads every tool, so it must not hold the lock that searches need.
		used = quota.OfTools(source.Inspections()...)
	}
	r.update(s, func() {
		s.inspected, s.tools, s.hasToolFindings = byEntry, tools, hasFindings
		r.setUsage(s, &s.toolUsage, used)
		if len(source.Items) > 0 && r.isCrawled(s.sourceState) && !s.hidden {
			at := schedule.Place{Lane: r.laneFor(workClass{kind: s.key.Kind, isInspection: true}), Host: "inspect " + s.target.URL.Host}
			if s.target.partOf != nil { // Its servers are on other hosts than the mirror.
				at.Host = ""
			}
			r.scheduler.After(time.Until(source.DueAt()), &s.inspectJob, at)
		}
	})
}

// inspect is the work of a source's inspectJob. It checks the entries that are due.
func (r *Run) inspect(ctx context.Context, s *source) error {
	if !s.isLocal() { // Each server asks its own local sites.
		if unlock, err := r.Store.LockInspecting(ctx, s.key); err == nil {
			defer unlock()
		}
	}
	known := r.snapshot(s)
	if !r.isCrawled(known) || known.hidden {
		return nil
	}
	last, err := r.draftOf(ctx, s.key, known)
	source, loadErr := r.inspectionsOf(ctx, s.key, known, last.Record)
	// With the storage down, a first inspection is better than none. A later one would lose the
	// tools of what is down.
	if err != nil || loadErr != nil && len(known.inspected) > 0 {
		return errors.Join(err, loadErr)
	}
	round := inspect.Round{
		Crawler:   r.crawler,
		SaveTools: func(file string, encoded []byte) error { return r.Store.SaveTools(ctx, s.key, file, encoded) },
		HasTools:  func(file string) bool { return r.Store.HasTools(ctx, s.key, file) },
	}
	if s.isSubmission() {
		used := quota.OfTools(source.Inspections()...)
		round.Refuse = func(last, next record.Inspection) (reason string) {
			wanted := used.Replacing(quota.OfTools(last), quota.OfTools(next))
			if reason = r.reserve(s, &s.toolUsage, wanted); reason == "" {
				used = wanted
			}
			return reason
		}
	}
	if known.target.partOf != nil {
		round.MaxTools, round.MaxBytes = maxPartTools, maxPartToolBytes
	}
	defer r.syncSoon(s)
	if !round.Check(ctx, source) {
		return nil
	}
	return s.whileStoring(ctx, func() error {
		r.update(s, func() { s.unsavedInspections = source.Inspections() })
		// A server that waits for the lock must find them stored. After an error, the sync tries again.
		_ = r.saveInspections(ctx, s)
		return nil
	})
}

func (c *Catalog) inspectedOf(hit index.Hit) (record.Key, inspected) {
	key, _ := record.ParseKey(hit.Source)
	// The map is replaced, and never changed.
	if byEntry := c.stateOf(key).inspected; len(byEntry) > 0 {
		return key, byEntry[entryKey(hit.JSON)]
	}
	return key, inspected{}
}

// CheckedAt returns when a hit's State was last checked, or the zero time.
func (c *Catalog) CheckedAt(hit index.Hit) time.Time {
	if _, known := c.inspectedOf(hit); known.checkedAt != 0 {
		return time.Unix(known.checkedAt, 0).UTC()
	}
	return time.Time{}
}

// toolLoads limits how many requests load tools at once, since those of an entry can take 16 MiB.
var toolLoads = make(chan struct{}, 4)

// Tools loads all tools of a hit's entry from the storage, with their schemas. The error is
// index.ErrUnavailable or that of ctx.
func (r *Run) Tools(ctx context.Context, hit index.Hit) ([]derive.Tool, error) {
	key, known := r.inspectedOf(hit)
	if known.file == "" {
		return nil, nil
	}
	select {
	case toolLoads <- struct{}{}:
		defer func() { <-toolLoads }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	tools, err := r.Store.LoadTools(ctx, key, known.file)
	if s := r.sourceWith(key); s != nil && errors.Is(err, fs.ErrNotExist) { // Another server has found that they have changed.
		r.syncSoon(s)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: loading tools from the storage: %w", index.ErrUnavailable, err)
	}
	return tools, nil
}
