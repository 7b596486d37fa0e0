package site

import (
	"context"
	"net/url"
	"slices"

	"github.com/caddyard/caddy-ard/internal/discover"
)

// appState is what is known of the app's documents.
type appState struct {
	schedule
	survey *discover.Survey
	// roundAt is when all paths were last tried. Until the next such round, only
	// those that failed are.
	roundAt instant
	// epoch is that of the newest block to have asked. A reload may have put a
	// guard in front of a document, so a newer block reads again.
	epoch uint64
}

// lacking reports whether a document may exist that has never been read.
func (a *appState) lacking() bool {
	return a == nil || a.survey == nil ||
		slices.ContainsFunc(a.survey.Results, func(r discover.Result) bool { return r.Outcome == discover.Failed && r.Document == nil })
}

func (b *Block) freshenApp(s *site, q *query) {
	s.mu.Lock()
	if b.cfg.Tenant != nil && s.tenant.packed == nil {
		s.mu.Unlock()
		return
	}
	if s.app == nil {
		s.app = new(appState)
	}
	a := s.app
	if a.epoch < b.epoch {
		a.epoch, a.dueAt, a.roundAt = b.epoch, 0, 0
	}
	rd := read{mu: &s.mu, schedule: &a.schedule, slot: doubtful, slots: b.appSlots}
	due := a.dueAt <= q.start
	if due && a.failures == 0 && len(a.survey.Documents()) > 0 {
		rd.slot = proven
	}
	if due && q.patient && (a.roundAt == 0 || a.outdated(q.start, b.refresh(appRefresh)) || a.lacking() && len(a.survey.Documents()) == 0) {
		rd.wait = maxWait
	}
	s.mu.Unlock()
	if due {
		visitor, origin := b.hooks.Visitor(q.r), q.origin
		visitor.Host = s.host
		visitor.IsPublic = func(u *url.URL) bool {
			// The port may be one that the client made up.
			other, _ := NewOrigin(u.Scheme == "https", u.Host)
			return other.Host == origin.Host && other.HTTPS == origin.HTTPS && other.Port == b.cfg.Identity.Origin.Port
		}
		rd.run = func(ctx context.Context) { b.readApp(ctx, s, a, visitor, origin) }
		b.freshen(q, rd)
	}
}

func (b *Block) readApp(ctx context.Context, s *site, a *appState, visitor discover.Visitor, origin Origin) {
	start, refresh := now(), b.refresh(appRefresh)
	s.mu.Lock()
	epoch := a.epoch
	round := discover.Round{
		Plan: b.cfg.Plan, Visitor: visitor, Last: a.survey,
		Retry:    a.roundAt != 0 && start < a.roundAt+refresh,
		Together: b.appSlots.together,
		OnRead:   func(outcome discover.Outcome) { b.hooks.OnRead("app", outcome) },
	}
	s.mu.Unlock()
	survey := round.Run(ctx)
	if ctx.Err() != nil {
		return
	}
	b.log.survey(s.host, b.cfg.Plan, round.Last, survey)

	s.mu.Lock()
	if a.epoch != epoch || a.epoch > b.epoch && b.ctx.Err() != nil { // this round went through the old configuration's guards
		s.mu.Unlock()
		return
	}
	a.survey = survey
	if !round.Retry {
		a.roundAt = start
	}
	if failures := survey.Failures(); len(failures) == 0 {
		a.succeeded(a.roundAt, refresh)
	} else {
		a.failed(refresh)
		a.dueAt = min(a.dueAt, max(a.roundAt+refresh, now()))
		// Many apps fail on paths that they do not have, which ages no copy.
		if !slices.ContainsFunc(failures, func(r discover.Result) bool { return r.Document != nil }) {
			a.copyAt = a.roundAt
		}
	}
	if !survey.SameDocuments(round.Last) {
		s.outdateEditions()
	}
	b.cache.place(s)
	s.mu.Unlock()
	b.prepare(s, origin)
}
