package site

import (
	"context"
	"sync"
	"time"
)

// instant is the time since the process began, which takes a third of the room
// of a time.Time. Zero is never.
type instant = time.Duration

var began = time.Now().Add(-time.Second)

func now() instant { return time.Since(began) }

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// schedule says when a source was read, and when it is to be read again.
type schedule struct {
	reading  chan struct{} // closed when the read under way ends
	copyAt   instant       // when the copy was last known to be current
	dueAt    instant
	failures uint8
}

func (c *schedule) succeeded(start instant, refresh time.Duration) {
	// Whoever has waited for this read must not start another, however long it took.
	c.copyAt, c.dueAt, c.failures = start, max(start+refresh, now()), 0
}

func (c *schedule) failed(refresh time.Duration) {
	c.dueAt = now() + min(firstRetry<<c.failures, lastRetry, refresh)
	c.failures = min(c.failures+1, 8)
}

// outdated reports whether a manifest request should wait for a newer copy.
func (c *schedule) outdated(at instant, refresh time.Duration) bool {
	return c.copyAt == 0 || at-c.copyAt > 2*refresh
}

// read is a source that a request has found due.
type read struct {
	mu       *sync.Mutex // guards schedule
	schedule *schedule
	// slot is what the read needs in order to start.
	slot  slotKind
	slots slots
	// wait is how long after its start the request will wait.
	wait time.Duration
	// run reads the source and updates the schedule, unless ctx is cancelled.
	run func(ctx context.Context)
}

// freshen starts a read unless one is under way, and waits for it as long as the
// request may. Only requests queue, so there are never more goroutines than slots.
func (b *Block) freshen(q *query, rd read) {
	// A read that a reload cancels leaves the source due, hence the loop.
	for {
		done := b.join(q, rd)
		if done == nil || rd.wait == 0 || !q.await(done, rd.wait) {
			return
		}
	}
}

// join returns the channel of the read under way, starting one if it can. It
// returns nil if there is nothing to wait for.
func (b *Block) join(q *query, rd read) <-chan struct{} {
	rd.mu.Lock()
	done, due := rd.schedule.reading, rd.schedule.dueAt <= q.start
	rd.mu.Unlock()
	if !due {
		return nil
	}
	if done != nil {
		return done
	}
	slots := rd.slots
	if !slots.try(rd.slot) && (rd.wait == 0 || !slots.await(q.r.Context(), rd.slot, q.start+rd.wait-now())) {
		return nil
	}

	rd.mu.Lock()
	if done = rd.schedule.reading; done != nil || rd.schedule.dueAt > q.start {
		rd.mu.Unlock()
		slots.release(rd.slot)
		return done
	}
	done = make(chan struct{})
	rd.schedule.reading = done
	rd.mu.Unlock()

	run := func(ctx context.Context) {
		defer func() {
			rd.mu.Lock()
			rd.schedule.reading = nil
			rd.mu.Unlock()
			slots.release(rd.slot)
			close(done)
		}()
		rd.run(ctx)
	}
	if b.spawn(run) {
		return done
	}
	// The request has outlived its configuration, so it reads for itself, for as
	// long as it would have waited.
	ctx, cancel := context.WithTimeout(context.Background(), q.start+rd.wait-now())
	defer cancel()
	run(ctx)
	return nil
}

func (b *Block) spawn(run func(context.Context)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return false
	}
	b.reading.Go(func() { run(b.ctx) })
	return true
}
