package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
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
func Sources(ctx context.Context, runs []*Run, after string, limit int) (SourcePage, error) {
	type found struct {
		*source
		owner    *Run
		position string
	}
	var all []found
	for _, r := range runs {
		for _, s := range r.sourcesWhere(func(*source) bool { return true }) {
			if position := s.host + "," + s.key.String(); position > after {
				all = append(all, found{s, r, position})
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
		one, err := f.owner.report(ctx, []*source{f.source})
		page.Sources = append(page.Sources, one.Sources...)
		if err != nil {
			return page, err
		}
	}
	return page, nil
}

func (r *Run) report(ctx context.Context, sources []*source) (SourcePage, error) {
	page := SourcePage{Sources: []SourceReport{}}
	for _, s := range sources {
		known := r.snapshot(s)
		rec, err := r.load(ctx, s.key)
		if err != nil {
			return page, err
		}
		report := SourceReport{Host: s.host, Kind: s.key.Kind, State: known.State, Entries: known.entries, Findings: rec.AllFindings()}
		if known.target.URL != nil {
			report.URL = known.target.URL.String()
		}
		if s.key.Kind == record.Local && known.State == record.Indexed && !known.polledAt.IsZero() {
			known.IndexedAt = known.polledAt
		}
		if !known.IndexedAt.IsZero() {
			report.AgeSeconds = new(int64(time.Since(known.IndexedAt).Seconds()))
		}
		switch {
		case known.skipped:
			report.State = "skipped"
		case r.blocks(s.host):
			report.State = "blocked"
		}
		page.Sources = append(page.Sources, report)
	}
	return page, nil
}

// sourcesOn returns the sources on a host for which keep is true. A port other than zero must match too.
func (r *Run) sourcesOn(host string, port uint16, keep func(*source) bool) []*source {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.byHost[host]), func(s *source) bool {
		if s.target.URL == nil {
			return true
		}
		_, own, _ := hostname.Split(s.target.URL.Host)
		return port != 0 && own != port || !keep(s)
	})
}

// CrawlNow crawls the sources on a host, and returns their reports.
func (r *Run) CrawlNow(ctx context.Context, host string, port uint16) (SourcePage, error) {
	sources := r.sourcesOn(host, port, func(s *source) bool { return !s.skipped && !r.blocks(s.host) })
	err := r.forEachLocked(ctx, sources, func(s *source) error { return r.refresh(ctx, s, true) })
	if err == nil && len(sources) > 0 {
		err = errors.Join(r.Store.Announce(ctx), r.flush(ctx, sources...))
	}
	page, reportErr := r.report(ctx, sources)
	return page, errors.Join(err, reportErr)
}

// Forget deletes the submissions on a host, and reports whether there were any.
func (r *Run) Forget(ctx context.Context, host string, port uint16) (bool, error) {
	sources := r.sourcesOn(host, port, func(s *source) bool { return s.key.Kind == record.Submitted })
	if len(sources) == 0 {
		return false, nil
	}
	return true, errors.Join(r.interruptEach(ctx, sources, func(s *source) error {
		// Another server that is crawling it would store it again.
		unlock, err := r.Store.Lock(ctx, s.key)
		if err != nil {
			return err
		}
		defer unlock()
		return r.forget(ctx, s)
	}), r.Store.Announce(ctx), r.flush(ctx, sources...))
}

// WhyLeftOut returns the errors that keep an identifier in its publisher's own manifest out of the index.
func (r *Run) WhyLeftOut(ctx context.Context, identifier string) (why manifest.Findings) {
	publisher := manifest.Entry{Identifier: identifier}.Publisher()
	for _, host := range []string{strings.TrimPrefix(publisher, "www."), "www." + strings.TrimPrefix(publisher, "www.")} {
		for _, s := range r.sourcesOn(host, 0, func(s *source) bool { return s.hasErrors && !s.skipped }) {
			if rec, err := r.load(ctx, s.key); err == nil {
				why = append(why, slices.DeleteFunc(rec.AllFindings().Only(manifest.Error), func(f manifest.Finding) bool { return f.Entry != identifier })...)
			}
		}
	}
	return why
}
