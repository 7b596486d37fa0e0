package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const (
	// mirrorPoll is how often a mirror is asked for its changes.
	mirrorPoll = time.Hour
	// maxMirrorFindings is how many findings the report on a mirror has.
	maxMirrorFindings = 100
	// These limit the tools of a part. With a source's limits for each, a mirror could fill the memory.
	maxPartTools, maxPartToolBytes = 10_000, 16 << 20
)

var errPartMissing = errors.New("a part of the mirror is missing from the storage, so the next pass reads every server")

// crawlMirror reads a mirror, stores and indexes the parts that have changed, and returns the
// mirror's own record that follows last. The source's reading lock must be held.
func (r *Run) crawlMirror(ctx context.Context, s *source, t *target, last *record.Record) *record.Record {
	state := *cmp.Or(last.Mirror, new(record.Mirror))
	askedAt := r.snapshot(s).recheckSince // when the operator last asked for everything
	goesOn := s.pass != nil && s.pass.Follows(state) && !s.pass.State().FullAt.Before(askedAt)
	if !goesOn {
		s.pass = r.newPass(ctx, t.mirror, state, askedAt)
	}
	limited, cancel := context.WithTimeout(ctx, maxCrawl)
	defer cancel()
	pass := s.pass
	result := r.crawler.ReadPass(limited, pass)
	if !result.MayGoOn {
		s.pass = nil
	}
	if ctx.Err() != nil {
		return last
	}
	r.OnCrawl(record.Mirrored, result.State)
	next := result.Record(t.Target, last)

	// What has been read counts even if the pass is not done, but the time to ask from stays.
	state.EmptySince = pass.State().EmptySince
	var err error
	if result.HasAdvanced {
		err = r.storeParts(ctx, t.mirror, pass, next.CrawledAt)
	}
	switch {
	case errors.Is(err, errPartMissing):
		state = record.Mirror{}
	case err == nil && result.State == record.Indexed:
		state = pass.State()
	}
	if err != nil && ctx.Err() == nil {
		r.Log.Error("a mirror cannot be stored in full, and will be read again", zap.String("source", next.URL), zap.Error(err))
	}

	hasEntries := false
	state.Parts, next.Mirror = nil, &state
	for _, key := range t.mirror.parts {
		part := r.stateOf(key)
		state.Parts, hasEntries = append(state.Parts, part.CrawledAt), hasEntries || part.entries > 0
	}
	switch {
	case result.State == record.Indexed && hasEntries:
		next.Failures, next.FailingSince = 0, time.Time{}
	case result.State == record.Failing && goesOn && result.HasAdvanced && result.MayGoOn: // It is only slow, or limits its rate.
		next.Failures = 1
	}
	return next
}

// newPass returns a full pass if the last such is older than recrawl, or from before askedAt.
func (r *Run) newPass(ctx context.Context, m *mirror, state record.Mirror, askedAt time.Time) *crawl.Pass {
	fullSince := time.Now().Add(r.Recrawl/10 - r.Recrawl) // The schedule's jitter makes a pass due up to a tenth early.
	if askedAt.After(fullSince) {
		fullSince = askedAt
	}
	pass := m.NewPass(state, fullSince)
	if pass.IsFull() {
		for _, key := range m.parts {
			part, _ := r.draftOf(ctx, key, r.stateOf(key)) // A full pass can do without the storage.
			pass.Expect(part.Record)
		}
	}
	return pass
}

// storeParts merges a pass into the parts of a mirror. It returns the first error, or errPartMissing.
func (r *Run) storeParts(ctx context.Context, m *mirror, pass *crawl.Pass, now time.Time) (err error) {
	for i, key := range m.parts {
		s := r.sourceWith(key)
		if s == nil { // A reload has removed the mirror.
			return context.Canceled
		}
		if !pass.IsWhole() && !pass.Touches(i) && r.snapshot(s).State != record.Pending {
			continue
		}
		partErr := s.whileStoring(ctx, func() error { return r.storePart(ctx, s, pass, i, now) })
		if err == nil || errors.Is(partErr, errPartMissing) {
			err = partErr
		}
	}
	return err
}

// storePart needs the part's storing lock to be held.
func (r *Run) storePart(ctx context.Context, s *source, pass *crawl.Pass, part int, now time.Time) error {
	known := r.snapshot(s)
	last, err := r.draftOf(ctx, s.key, known)
	next, hasChanged := pass.Merge(part, last.Record, now)
	switch {
	// A full pass can do without the storage, unless it lacks servers that it could not ask for by name.
	case pass.IsWhole() && (err == nil || isBlank(err) || len(next.Entries()) >= known.entries):
	case isBlank(err), err == nil && last.State == record.Pending && !pass.IsFull():
		return errPartMissing
	case err != nil:
		return fmt.Errorf("loading the record %s from the storage: %w", s.key, err)
	}
	// A record that is never saved again would be taken for one that nobody uses.
	if hasChanged || pass.IsWhole() && now.Sub(last.CrawledAt) > record.KeepFailing {
		r.update(s, func() { s.unsaved = &draft{next, last.basis, last.isBlind} })
	} else if next = last.Record; known.unsaved == nil && next.CrawledAt.Equal(known.CrawledAt) {
		return nil
	}
	rec, err := r.latest(ctx, s)
	if err = cmp.Or(r.index(ctx, s, rec), err); err != nil {
		r.syncSoon(s)
	} else if rec == nil || !rec.CrawledAt.Equal(next.CrawledAt) {
		return errOvertaken
	}
	return err
}

// syncParts loads the parts that another server has changed, as the mirror's own record tells.
func (r *Run) syncParts(m *mirror, state *record.Mirror) {
	for i, key := range m.parts[:min(len(m.parts), len(state.Parts))] {
		if s := r.sourceWith(key); s != nil && !r.snapshot(s).CrawledAt.Equal(state.Parts[i]) {
			r.syncSoon(s)
		}
	}
}

// flushParts calls flush for the parts that have changed since a time.
func (r *Run) flushParts(ctx context.Context, m *mirror, since time.Time) error {
	for _, key := range m.parts {
		if !r.stateOf(key).CrawledAt.Before(since) {
			if err := r.flush(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// reportParts adds the entries, tools and findings of a mirror's parts to its report. It loads only
// parts that have findings, and no more than it needs.
func (r *Run) reportParts(ctx context.Context, m *mirror, report *SourceReport) {
	var withErrors, withWarnings []record.Key
	for _, key := range m.parts {
		part := r.stateOf(key)
		report.Entries, report.Tools = report.Entries+part.entries, report.Tools+part.tools
		if part.hasErrors {
			withErrors = append(withErrors, key)
		} else if part.hasToolFindings && r.Inspect == inspect.All {
			withWarnings = append(withWarnings, key)
		}
	}
	for _, key := range append(withErrors, withWarnings...) {
		if s := r.sourceWith(key); s != nil && len(report.Findings) < maxMirrorFindings {
			for _, f := range r.report(ctx, s).Findings {
				// A storage that is down is reported once.
				if f.Entry != "" || !slices.ContainsFunc(report.Findings, func(other manifest.Finding) bool { return other.Code == f.Code }) {
					report.Findings = append(report.Findings, f)
				}
			}
		}
	}
	slices.SortStableFunc(report.Findings, func(a, b manifest.Finding) int { return a.Severity.Compare(b.Severity) })
	report.Findings = report.Findings[:min(len(report.Findings), maxMirrorFindings)]
}
