package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

// backoff says when a failed read is tried again.
var backoff = web.Backoff{First: time.Second, Max: time.Minute}

// read is one read of a source, which any number of callers share. It may take
// several attempts, each of which is one call of Source.Read.
type read[T any] struct {
	Job[T]
	refresher *Refresher[T]
	state     *State[T]
	ctx       context.Context
	cancel    context.CancelFunc
	done      chan struct{}

	// saved is the copy on disk. It is loaded only if the state has never been read,
	// and other goroutines may use it once savedLoaded is set.
	saved       Data
	savedLoaded atomic.Bool
	// called is set once the read has left the queue and calls the source.
	called atomic.Bool
	// ignorePause is set for the first read of a copy after a reload or a restart,
	// which may have put authentication in front of the document.
	ignorePause bool
}

// newRead makes a new read the state's current one. s.mu must be held.
func (r *Refresher[T]) newRead(ctx context.Context, s *State[T]) *read[T] {
	rd := &read[T]{refresher: r, state: s, done: make(chan struct{})}
	rd.ctx, rd.cancel = context.WithCancel(ctx) //nolint:gosec // start calls it when the read ends
	s.reading = rd
	return rd
}

// start runs the read in a new goroutine.
func (rd *read[T]) start(job Job[T]) {
	rd.Job = job
	unpin := func() {}
	if job.Pin != nil {
		unpin = job.Pin()
	}
	rd.refresher.Limiter.addPending(1)
	go func() {
		rd.run()
		rd.state.mu.Lock()
		if rd.state.reading == rd {
			rd.state.reading = nil
		}
		rd.state.mu.Unlock()
		rd.cancel()
		unpin()
		rd.refresher.Limiter.addPending(-1)
		close(rd.done)
	}()
}

// run makes attempts until the document is read, each with a permit from the limiter.
func (rd *read[T]) run() {
	r, s, start := rd.refresher, rd.state, now()
	s.mu.Lock()
	status, failing, hadCopy, needsFirstRead := s.status, s.failures > 0, s.hadCopy, s.needsFirstRead()
	s.mu.Unlock()
	if status.unread() {
		rd.saved = r.Store.load(rd.Host)
	}
	rd.savedLoaded.Store(true)
	hasCopy := status.HasCopy() || !rd.saved.IsZero()
	rd.ignorePause = hasCopy && needsFirstRead && r.ExpiresOnReload

	p := &permit{limiter: r.Limiter, class: rd.class(hasCopy, hadCopy, failing)}
	for p.acquire(rd.ctx) {
		rd.called.Store(true)
		a := rd.attempt(p)
		if a.deferred && rd.ctx.Err() == nil {
			p.release()
			continue
		}
		committed := rd.commit(a, start)
		p.release()
		if at, unasked := a.next(start, r.Refresh); !committed || !unasked || !web.Sleep(rd.ctx, time.Duration(at-now())) {
			return
		}
		// The rest of the document matters less than the part that other hosts are refreshing.
		rd.ignorePause = false
		p.class = max(p.class, named)
		if a.err != nil {
			p.class = max(p.class, bestEffort)
		}
	}
}

// class returns the limiter's class for the first attempt.
func (rd *read[T]) class(hasCopy, hadCopy, failing bool) class {
	switch {
	case hasCopy && !failing:
		return priority
	case (hadCopy || rd.Named) && !failing:
		return named
	case hasCopy || hadCopy || rd.Named || rd.Known:
		return bestEffort
	}
	return unknown
}

// attempt is the result of one call of the source.
type attempt[T any] struct {
	Result
	err error
	// copy and refused are the state's new values.
	copy    Copy[T]
	refused *refusal
	// deferred means that the document is large, and that the attempt has to be
	// repeated with the lock for large documents.
	deferred bool
}

// next is like Progress.Next, for a read that began at start.
func (r Result) next(start instant, refresh time.Duration) (at instant, unasked bool) {
	if r.Progress == nil {
		return start.add(refresh), false
	}
	t, unasked := r.Progress.Next()
	return instantOf(t), unasked
}

// attempt calls the source, parses a new document, and chooses the copy to serve.
func (rd *read[T]) attempt(p *permit) (a attempt[T]) {
	rd.state.mu.Lock()
	last, refused := rd.state.status, rd.state.refused
	rd.state.mu.Unlock()
	// Unless the source brings something new, the state keeps what it has.
	a.copy, a.refused = last.Copy, refused
	// This goroutine is not net/http's, so a panic would end the process.
	defer func() {
		if cause := recover(); cause != nil {
			a = attempt[T]{copy: last.Copy, refused: refused, err: fmt.Errorf("reading the document panicked: %v", cause)}
		}
	}()

	req := Request{Host: rd.Host, Previous: last.Copy.Data, Version: last.Version, Progress: last.Progress, Invalidated: last.invalidated}
	if last.unread() {
		req.Previous = rd.saved
	}
	a.Result, a.err = rd.callSource(p, req)
	var lastResort Copy[T]
	switch sum := sumOf(a.Body); {
	case a.Outcome == "":
		a.deferred = errors.Is(a.err, ErrDeferred)
	case a.Outcome == Absent:
		a.copy, a.refused = Copy[T]{}, nil
		return a
	case a.Outcome == Unchanged, refused != nil && sum == refused.sum:
		a.Outcome = Unchanged
	case sum == last.Copy.sum: // The document is back to the last good copy.
		a.Outcome, a.refused = Unchanged, nil
	default:
		if err := p.reserve(len(a.Body)); err != nil {
			a.deferred = true
			break
		}
		parsed, err := rd.parse(a.Body)
		if err == nil {
			a.copy, a.refused = parsed, nil
			return a
		}
		a.refused, lastResort = &refusal{sum, err}, parsed
	}
	rd.fallBack(&a, p, last, lastResort)
	return a
}

// fallBack chooses the copy for an attempt that has no new good document. The best is the
// last good copy, from memory or else from disk. After that comes lastResort, which is
// zero unless Parse has refused the new document with ErrLastResort.
func (rd *read[T]) fallBack(a *attempt[T], p *permit, last Status[T], lastResort Copy[T]) {
	if last.unread() && !rd.saved.IsZero() && !a.deferred {
		a.deferred = p.reserve(rd.saved.Size()) != nil
		if !a.deferred {
			a.copy, _ = rd.parse(rd.saved.Bytes()) // this release's rules may refuse it
		}
	}
	if !lastResort.IsZero() && (a.copy.IsZero() || a.copy.lastResort) {
		a.copy, a.refused = lastResort, nil
	}
	if a.refused != nil {
		a.err = cmp.Or(a.err, a.refused.err)
	}
}

// parse makes a copy of a document. It returns both a copy and an error only for
// ErrLastResort.
func (rd *read[T]) parse(body []byte) (Copy[T], error) {
	done, err := web.AdmitDocument(rd.ctx, len(body))
	if err != nil {
		return Copy[T]{}, err
	}
	defer done()
	value, err := rd.refresher.Parse(rd.Host, body)
	if err != nil && !errors.Is(err, ErrLastResort) {
		return Copy[T]{}, err
	}
	return Copy[T]{Data: NewData(body), Value: value, lastResort: err != nil}, err
}

// callSource calls the source, unless all reads are paused because of Retry-After.
func (rd *read[T]) callSource(p *permit, req Request) (Result, error) {
	r := rd.refresher
	if pause := r.busy.remainingPause(); pause > 0 && !rd.ignorePause {
		return Result{}, pausedError(pause)
	}
	ctx := web.OnLarge(context.WithValue(rd.ctx, permitKey{}, p), func() error { return p.reserve(web.LargeSize) })
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.Timeout)
		defer cancel()
	}
	result, err := rd.Source.Read(ctx, req)
	if busy, ok := errors.AsType[web.BusyError](err); ok {
		r.busy.recordBusy(rd.Host, now().add(min(busy.RetryAfter, maxRetryAfter)))
	} else if err == nil {
		r.busy.recordSuccess()
	}
	return result, err
}

// statusAtTimeout returns the status for a caller that cannot wait any longer. The copy on
// disk is used only if the source seems to be down. That is so if this read has called the
// source and is still waiting. Unless ExpiresOnReload is set, it is also so if the read is
// still queued and no read for another host has succeeded meanwhile.
func (rd *read[T]) statusAtTimeout(c Caller) Status[T] {
	r, status, called := rd.refresher, rd.state.Status(), rd.called.Load()
	queueIsStuck := !r.ExpiresOnReload && rd.savedLoaded.Load() && !r.busy.succeededSince(c.start)
	if status.unread() && (called || queueIsStuck) && !rd.saved.IsZero() && rd.saved.Size() < web.LargeSize {
		status.Copy, _ = rd.parse(rd.saved.Bytes())
	}
	// A copy that a reload has invalidated may be served, but clients must not cache it.
	status.Complete = status.Complete && (called || !r.ExpiresOnReload)
	return status
}

// commit stores an attempt in the state and on disk. It reports false if the read
// has been discarded or cancelled. start is when the read began.
func (rd *read[T]) commit(a attempt[T], start instant) bool {
	r, s := rd.refresher, rd.state
	s.mu.Lock()
	if s.reading != rd || rd.ctx.Err() != nil {
		s.mu.Unlock()
		return false
	}
	before := s.status
	s.status.Copy, s.status.Err, s.refused = a.copy, a.err, a.refused
	hasCopy := s.status.HasCopy()
	s.hadCopy = s.hadCopy || hasCopy
	if a.Outcome != "" {
		s.status.Version, s.status.Progress, s.status.invalidated = a.Version, a.Progress, false
		s.status.Complete = a.refused == nil || hasCopy
		if a.Progress != nil {
			s.status.Complete = s.status.Complete && a.Progress.Complete()
			s.status.confirmedAt = instantOf(a.Progress.ConfirmedAt())
		} else if a.refused == nil {
			s.status.confirmedAt = start
		}
	}
	rd.schedule(a, start)
	after := s.status
	toSave := after.toSave(r.Policy)
	changed := toSave.sum != before.toSave(r.Policy).sum
	obsolete := !rd.saved.IsZero() && (a.Outcome == Absent || r.SaveOnFailure && a.err == nil)
	// An unchanged copy is saved once a day, which keeps its file from expiring.
	firstToday := !toSave.IsZero() && s.savedOn != start.day()
	s.savedOn = start.day()
	s.mu.Unlock()

	if (changed || obsolete || firstToday) && r.Context.Err() == nil {
		r.Store.save(rd.ctx, rd.Host, toSave)
	}
	rd.notify(a, before, after)
	return true
}

// schedule sets when the next read is due. The state's mutex must be held.
func (rd *read[T]) schedule(a attempt[T], start instant) {
	r, s := rd.refresher, rd.state
	switch dueAt, unasked := a.next(start, r.Refresh); {
	case unasked:
		s.dueAt = overdue // in case the next attempt never gets a slot
	case a.err == nil:
		// The callers that have waited for this read must not start another, even if it
		// took longer than Refresh.
		s.dueAt, s.failures = max(dueAt, now()+1), 0
	default:
		delay := min(backoff.After(int(s.failures)+1), r.Refresh)
		if busy, ok := errors.AsType[web.BusyError](a.err); ok {
			delay = max(delay, min(busy.RetryAfter, maxRetryAfter))
		} else if pause, ok := errors.AsType[pausedError](a.err); ok {
			delay = time.Duration(pause)
		}
		const maxFailures = 8 // enough to reach backoff.Max
		s.dueAt, s.failures = now().add(delay), min(s.failures+1, maxFailures)
	}
}

// notify calls OnRead and OnChange.
func (rd *read[T]) notify(a attempt[T], before, after Status[T]) {
	if _, skipped := errors.AsType[pausedError](a.err); rd.refresher.OnRead != nil && !skipped {
		if a.err != nil {
			a.Outcome = Failed
		}
		rd.refresher.OnRead(a.Outcome)
	}
	same := before.Copy.sum == after.Copy.sum && before.Version == after.Version && before.Progress == after.Progress &&
		before.Complete == after.Complete && sameError(before.Err, after.Err)
	if rd.OnChange != nil && !same {
		rd.OnChange(before, after)
	}
}

func sameError(a, b error) bool {
	return a == nil && b == nil || a != nil && b != nil && a.Error() == b.Error()
}
