package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// SourceReport describes a source in the admin API.
type SourceReport struct {
	Host string      `json:"host"`
	Kind record.Kind `json:"kind"`
	URL  string      `json:"url,omitempty"`
	// State is that of the record, or skipped or blocked.
	State record.State `json:"state"`
	// AgeSeconds is the time since its entries were last confirmed.
	AgeSeconds *int64            `json:"age_seconds,omitempty"`
	Entries    int               `json:"entries"`
	Tools      int               `json:"tools"`
	Findings   manifest.Findings `json:"findings"`
}

// SourcePage is a part of the list of sources.
type SourcePage struct {
	Sources []SourceReport `json:"sources"`
	// Next is the value of after for the next page. It is empty on the last one.
	Next string `json:"next"`
}

// Sources returns up to limit sources of the runs, sorted by host. after is the Next of
// the previous page. A source that is in several runs is listed once.
func Sources(ctx context.Context, runs []*Run, after string, limit int) SourcePage {
	type found struct {
		*source
		owner    *Run
		position string
	}
	var all []found
	for _, r := range runs {
		for _, s := range r.allSources() {
			if t := r.snapshot(s).target; t != nil && t.partOf == nil && t.host+","+s.key.String() > after {
				all = append(all, found{s, r, t.host + "," + s.key.String()})
			}
		}
	}
	slices.SortFunc(all, func(a, b found) int { return strings.Compare(a.position, b.position) })
	all = slices.CompactFunc(all, func(a, b found) bool { return a.position == b.position })
	page := SourcePage{Sources: []SourceReport{}}
	if len(all) > limit {
		all, page.Next = all[:limit], all[limit-1].position
	}
	for _, f := range all {
		page.Sources = append(page.Sources, f.owner.report(ctx, f.source))
	}
	return page
}

func (r *Run) report(ctx context.Context, s *source) SourceReport {
	known := r.snapshot(s)
	rec, err := r.draftOf(ctx, s.key, known)
	report := SourceReport{Host: known.target.host, Kind: s.key.Kind, State: known.State, Entries: known.entries, Findings: rec.AllFindings()}
	source, loadErr := r.inspectionsOf(ctx, s.key, known, rec.Record)
	if known.target.partOf == nil || r.Inspect == inspect.All { // That a mirror's servers are not asked is the rule.
		report.Findings = append(report.Findings, source.Findings()...)
	}
	for _, item := range source.Items {
		report.Tools += len(item.Tools)
	}
	if err = cmp.Or(err, loadErr); err != nil {
		report.Findings = manifest.Findings{{Code: "source-unreadable", Severity: manifest.Error, Message: "its record cannot be loaded: " + err.Error(), Fix: "check the storage"}}
	}
	if m := known.target.mirror; m != nil {
		r.reportParts(ctx, m, &report)
	}
	if known.State == record.Indexed && !known.polledAt.IsZero() {
		known.IndexedAt = known.polledAt
	}
	if !known.IndexedAt.IsZero() {
		report.AgeSeconds = new(int64(time.Since(known.IndexedAt).Seconds()))
	}
	if known.target.URL == nil {
		report.State = "skipped"
		return report
	}
	if report.URL = known.target.URL.String(); r.blocks(known.target.host) {
		report.State = "blocked"
	}
	return report
}

// sourcesOn returns the sources on a host for which keep is true. A port other than zero must match too.
func (r *Run) sourcesOn(host string, port uint16, keep func(*source) bool) []*source {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.byHost[host]), func(s *source) bool {
		if s.target.URL == nil || s.target.partOf != nil {
			return true
		}
		_, own, _ := hostname.Split(s.target.URL.Host)
		return port != 0 && own != port || !keep(s)
	})
}

// CrawlNow crawls the sources on a host in full, makes their inspections due, and returns their reports.
func (r *Run) CrawlNow(ctx context.Context, host string, port uint16) (SourcePage, error) {
	return r.crawlHost(ctx, host, port, true)
}

// CrawlChanges is like CrawlNow, but reads only what has changed, as the schedule would.
func (r *Run) CrawlChanges(ctx context.Context, host string, port uint16) (SourcePage, error) {
	return r.crawlHost(ctx, host, port, false)
}

func (r *Run) crawlHost(ctx context.Context, host string, port uint16, inFull bool) (SourcePage, error) {
	page := SourcePage{Sources: []SourceReport{}}
	var errs []error
	for _, s := range r.sourcesOn(host, port, func(s *source) bool { return r.isCrawled(s.sourceState) }) {
		began := time.Now()
		known := r.update(s, func() {
			if inFull {
				s.recheckSince = began
			}
		})
		err := r.refresh(ctx, s, true)
		if err == nil {
			err = errors.Join(r.Store.Announce(ctx, s.key), r.flush(ctx, s.key))
		}
		if m := known.target.mirror; m != nil && err == nil {
			err = r.flushParts(ctx, m, began)
		}
		page.Sources, errs = append(page.Sources, r.report(ctx, s)), append(errs, err)
	}
	return page, errors.Join(errs...)
}

// Forget deletes the submissions on a host, and reports whether there were any.
func (r *Run) Forget(ctx context.Context, host string, port uint16) (found bool, err error) {
	for _, s := range r.sourcesOn(host, port, (*source).isSubmission) {
		found, err = true, errors.Join(err, s.whileStoring(ctx, func() error {
			unlock, err := r.Store.LockSaving(ctx, s.key)
			if err != nil {
				return err
			}
			defer unlock()
			if err := r.Store.Delete(ctx, s.key); err != nil {
				return fmt.Errorf("deleting the record %s from the storage: %w", s.key, err)
			}
			r.update(s, func() { s.wanted = false })
			return errors.Join(r.withdraw(ctx, s), r.Store.Announce(ctx, s.key))
		}), r.flush(ctx, s.key))
	}
	return found, err
}

// WhyLeftOut returns the errors that keep an identifier in its publisher's own manifest out of the index.
func (r *Run) WhyLeftOut(ctx context.Context, identifier string) (why manifest.Findings) {
	publisher := manifest.Entry{Identifier: identifier}.Publisher()
	for _, host := range []string{strings.TrimPrefix(publisher, "www."), "www." + strings.TrimPrefix(publisher, "www.")} {
		for _, s := range r.sourcesOn(host, 0, func(s *source) bool { return s.hasErrors && !s.hidden }) {
			if rec, err := r.draftOf(ctx, s.key, r.snapshot(s)); err == nil {
				why = append(why, slices.DeleteFunc(rec.AllFindings().Only(manifest.Error), func(f manifest.Finding) bool { return f.Entry != identifier })...)
			}
		}
	}
	return why
}
