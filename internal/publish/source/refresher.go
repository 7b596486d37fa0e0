package source

import (
	"context"
	"errors"
	"time"
)

const (
	// MaxWait is how long a manifest request waits for its sources. It leaves time
	// to answer within five seconds.
	MaxWait = 4900 * time.Millisecond
	// maxPageWait is how long any other request waits for work that needs no network.
	maxPageWait = 250 * time.Millisecond
)

// ErrLastResort is wrapped by an error of Parse if the document is faulty but
// better than nothing. The parsed value is then used unless there is a good copy.
var ErrLastResort = errors.New("the document is used only because there is no better one")

// Refresher keeps the copies of one kind of source up to date. It belongs to one
// configuration, whereas the states that it works on may outlive a reload. T is
// the type that Parse makes of a document.
type Refresher[T any] struct {
	Policy
	// Parse checks a new document. After an error, the last good copy stays in service.
	Parse func(host string, body []byte) (T, error)
	// Context is done when the configuration has been unloaded.
	Context context.Context
	// Epoch is greater for each newer configuration.
	Epoch uint32
	// Limiter limits the concurrent reads, unless it is nil.
	Limiter *Limiter
	// Store keeps the copies across restarts, unless it is nil.
	Store *Store
	// OnRead, if set, is called with the outcome of each read.
	OnRead func(Outcome)

	busy busyTracker
}

// Caller is an HTTP request that needs a document.
type Caller struct {
	Context context.Context
	// MayWait is true for a manifest request, which may wait for the network. It is false for
	// any other request, which the comments call a page.
	MayWait bool
	start   instant
}

// NewCaller returns the caller for a request that starts now. All its waits share
// one deadline.
func NewCaller(ctx context.Context, mayWait bool) Caller {
	return Caller{Context: ctx, MayWait: mayWait, start: now()}
}

// Remaining returns the time until the caller's deadline.
func (c Caller) Remaining() time.Duration {
	if c.MayWait {
		return MaxWait - time.Duration(now()-c.start)
	}
	return maxPageWait - time.Duration(now()-c.start)
}

// await waits until done is closed, and reports false if the caller's deadline or
// context ends first.
func (c Caller) await(done <-chan struct{}) bool {
	timer := time.NewTimer(c.Remaining())
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
	case <-c.Context.Done():
	}
	return false
}

// Job describes a read that is due.
type Job[T any] struct {
	Host   string
	Source Source
	// Named means that the configuration names the host. Known means that another
	// source has a document for it. If neither is set, a client may have made it up.
	Named, Known bool
	// Pin, if set, is called when the read starts, and unpin when it ends. It lets a cache keep
	// the state in memory meanwhile.
	Pin func() (unpin func())
	// OnChange, if set, is called when the read has changed the status, before the
	// callers that wait for the read are woken.
	OnChange func(before, after Status[T])
}

// Get returns a state's status. If a read is due, it joins the one in progress, or
// else starts the one that job describes. It waits for the read only if the caller
// may wait and the present status is not good enough.
func (r *Refresher[T]) Get(c Caller, s *State[T], job func() Job[T]) Status[T] {
	// The loop repeats if the read was discarded or never got a slot, since the
	// state is then still due.
	for {
		s.mu.Lock()
		r.adopt(s)
		status, current := s.status, s.reading
		if s.dueAt > c.start {
			s.mu.Unlock()
			return status
		}
		wait := r.shouldWait(c, s)
		superseded := r.Context.Err() != nil || r.ExpiresOnReload && s.epoch > r.Epoch
		start := current == nil && !superseded && r.Limiter.admits(c.MayWait, s.hadCopy)
		if start {
			current = r.newRead(r.Context, s)
		}
		s.mu.Unlock()

		if start {
			current.start(job())
		}
		switch {
		case wait && superseded:
			return r.readUncached(c, status, job())
		case !wait || current == nil:
			return status
		case !c.await(current.done):
			return current.statusAtTimeout(c)
		case !c.MayWait:
			return s.Status()
		}
	}
}

// Revalidate is an optimization to call before Get. If a manifest request would have to
// wait for a read of a local source, Revalidate asks unchanged whether the copy's version
// is still current. It usually is, and Get then finds no read due. A read in a new goroutine
// would cost several times as much as this check.
//
// unchanged runs in the caller's goroutine, where MaxWait does not apply, so it must return
// false if finding out could take long. In case it blocks all the same, as on a failing
// disk, the limiter bounds how many requests it can hold.
func (r *Refresher[T]) Revalidate(c Caller, s *State[T], host string, unchanged func(host, version string) bool) {
	if unchanged == nil || !c.MayWait || r.Limiter == nil {
		return
	}
	s.mu.Lock()
	r.adopt(s)
	dueAt, version := s.dueAt, s.status.Version
	eligible := !s.needsFirstRead() && dueAt <= c.start && s.reading == nil && version != "" && s.status.Err == nil
	s.mu.Unlock()
	if !eligible || !r.Limiter.acquire(priority, tryAcquire) {
		return
	}
	current := unchanged(host, version)
	r.Limiter.release(priority)
	if !current {
		return
	}
	if r.OnRead != nil {
		r.OnRead(Unchanged)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dueAt == dueAt && s.reading == nil {
		s.status.confirmedAt, s.dueAt = c.start, c.start.add(r.Refresh)
	}
}

// Read reads the document even if no read is due, or joins the read in progress.
// It waits until the read has ended or ctx is done.
func (r *Refresher[T]) Read(ctx context.Context, s *State[T], job Job[T]) Status[T] {
	s.mu.Lock()
	r.adopt(s)
	current, start := s.reading, s.reading == nil
	if start {
		current = r.newRead(r.Context, s)
	}
	s.mu.Unlock()
	if start {
		current.start(job)
	}
	select {
	case <-current.done:
	case <-ctx.Done():
	}
	return s.Status()
}

// adopt takes over a state that another configuration has used. It ends the state's
// back-off and Retry-After, since the reload may have fixed their cause. s.mu must
// be held.
func (r *Refresher[T]) adopt(s *State[T]) {
	if s.epoch == r.Epoch {
		return
	}
	// An older configuration takes a state back only after a failed reload, when the newer one
	// has ended and the older one is still running.
	if s.epoch > r.Epoch && (!isClosed(s.unloaded) || r.Context.Err() != nil) {
		return
	}
	s.epoch, s.unloaded, s.savedOn = r.Epoch, r.Context.Done(), 0
	s.cancelRead()
	if r.ExpiresOnReload {
		s.invalidate()
	} else if s.failures > 0 {
		s.dueAt, s.failures = overdue, 0
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// shouldWait reports whether a caller waits for the read that is due. s.mu must be held.
func (r *Refresher[T]) shouldWait(c Caller, s *State[T]) bool {
	if !c.MayWait {
		return r.Local && s.needsFirstRead()
	}
	nothingToServe := !s.status.HasCopy() && !s.status.Complete
	// A copy from disk has never been confirmed. Its source is down, so waiting would not help.
	outdated := s.status.confirmedAt != 0 && c.start > s.status.confirmedAt.add(r.Refresh).add(r.Refresh)
	return r.Local || s.needsFirstRead() || nothingToServe || outdated
}

// readUncached reads for a request that has outlived its configuration. The result
// is not kept, because the new configuration may give another.
func (r *Refresher[T]) readUncached(c Caller, status Status[T], job Job[T]) Status[T] {
	ctx, cancel := context.WithTimeout(context.Background(), c.Remaining())
	defer cancel()
	temporary := &State[T]{status: status}
	temporary.invalidate()
	rd := r.newRead(ctx, temporary)
	job.Pin, job.OnChange = nil, nil
	rd.start(job)
	c.await(rd.done)
	return temporary.Status()
}
