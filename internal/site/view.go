package site

import (
	"context"
	"time"
)

// View is what a request is to be told of its site. With none of Edition, Alias
// and Unavailable set, the site is to be left alone.
type View struct {
	Origin Origin
	// Edition is the manifest, which has at least one entry.
	Edition *Edition
	// Alias is the origin that has this site's manifest.
	Alias *Origin
	// Unavailable means that there is nothing to serve because a source has not answered.
	Unavailable bool
}

// Advertised reports whether the manifest's path leads to a manifest.
func (v View) Advertised() bool { return v.Edition != nil || v.Alias != nil }

// view finds or builds the edition for a request. A site builds one at a time.
// If its own documents are heavy, that happens in the background, and only a
// manifest request waits.
func (b *Block) view(s *site, q *query) View {
	v := View{Origin: q.origin}
	anyOrigin := !q.patient && !b.cfg.LinkedData
	for {
		in := inputs{host: s.host, origin: q.origin, base: b.files.current()}
		s.mu.Lock()
		if t := &s.tenant; b.cfg.Tenant != nil && t.packed == nil {
			if v.Unavailable = !t.hasCopy() && !t.absent(); t.alias != "" {
				target := q.requested
				target.Host = t.alias
				v.Alias = new(b.cfg.Identity.originFor(target))
			}
			s.mu.Unlock()
			return v
		}
		e, building := s.edition(q.origin, in.base.sum, anyOrigin), s.building
		lacking := (e == nil || e.Body == nil) && !b.cfg.Plan.Empty() && s.app.lacking()
		if e == nil {
			if in.take(s); building == nil {
				s.building = make(chan struct{})
			}
		}
		done := s.building
		s.mu.Unlock()

		if e == nil && building == nil && (!in.heavy || !b.buildLater(s, in)) {
			e = b.build(context.Background(), s, in)
		}
		switch {
		case e == nil && !in.heavy:
			<-done
		case e == nil && q.patient && q.await(done, maxWait):
		case e == nil || e.Body == nil:
			v.Unavailable = e == nil || lacking || in.base.lacking()
			return v
		default:
			v.Edition = e
			return v
		}
	}
}

// await reports whether done was closed within limit of the request's start.
func (q *query) await(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(q.start + limit - now()):
	case <-q.r.Context().Done():
	}
	return false
}

// prepare has an edition built ahead of the next request.
func (b *Block) prepare(s *site, origin Origin) { b.view(s, &query{origin: origin}) }

func (b *Block) buildLater(s *site, in inputs) bool {
	return b.spawn(func(ctx context.Context) { b.build(ctx, s, in) })
}

// build ends the site's turn at building. It returns nil if ctx ends first.
func (b *Block) build(ctx context.Context, s *site, in inputs) (e *Edition) {
	var a assembly
	defer func() {
		s.mu.Lock()
		current := e != nil && in.generation == s.generation
		report := current && !s.reported
		if current {
			s.reported = true
			s.keep(e)
			b.cache.place(s)
		}
		done := s.building
		s.building = nil
		s.mu.Unlock()

		b.log.shared(s.host, a.ofOperator)
		if report {
			b.log.own(s.host, a.ofTenant, a.ofApp)
		}
		close(done)
	}()
	inTurn(ctx, in.heavy, func() {
		a = b.assemble(in)
		e = newEdition(a, in)
	})
	return e
}

// heavy is the size of document from which parsing takes many milliseconds.
const heavy = 256 << 10

var heavyTurn = make(chan struct{}, 1)

// inTurn calls work unless ctx ends first. Work on heavy documents of tenants and
// apps is done one at a time, so that it never takes more than one core.
func inTurn(ctx context.Context, isHeavy bool, work func()) {
	if isHeavy {
		select {
		case heavyTurn <- struct{}{}:
			defer func() { <-heavyTurn }()
		case <-ctx.Done():
			return
		}
	}
	work()
}
