package source

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// class ranks a read by how much it matters. Each read in progress takes a slot of the
// Limiter, and earlier classes may take more of them.
type class int

const (
	// priority is for refreshing a copy whose last read succeeded.
	priority class = iota
	// named is for other reads of a host that the configuration names, or that has had a document.
	named
	// bestEffort is for a source that is failing, and for any other host that is known to be real.
	bestEffort
	// unknown is for a host that a client may have made up.
	unknown
)

// Limits are the numbers of reads that may be in progress at once. Each number
// limits the reads of its own class and of all later classes together, which leaves
// some slots for the earlier classes.
type Limits struct {
	Total, Named, BestEffort, Unknown int64
	// UnknownRate, unless it is zero, limits the requests of all unknown hosts to
	// that many a second, after the first UnknownBurst.
	UnknownRate, UnknownBurst int
}

// Limiter applies Limits to the reads of any number of refreshers.
type Limiter struct {
	// A read takes a slot of its own class, and one of each class before it.
	slots   [unknown + 1]*semaphore.Weighted
	rate    *rate.Limiter
	pending atomic.Int32 // the reads that are in progress or wait for a slot
}

// NewLimiter returns a limiter whose slots are all free.
func NewLimiter(limits Limits) *Limiter {
	l := new(Limiter)
	for c, limit := range [...]int64{limits.Total, limits.Named, limits.BestEffort, limits.Unknown} {
		l.slots[c] = semaphore.NewWeighted(limit)
	}
	if limits.UnknownRate > 0 {
		l.rate = rate.NewLimiter(rate.Limit(limits.UnknownRate), limits.UnknownBurst)
	}
	return l
}

// admits reports whether a caller may start a read. A request for a page does not wait for
// the read that it starts, so without this limit a flood of such requests could start any
// number of goroutines. Hosts that have had a copy get a higher limit.
func (l *Limiter) admits(mayWait, hadCopy bool) bool {
	const maxPending = 1024
	return l == nil || mayWait || l.pending.Load() < maxPending || hadCopy && l.pending.Load() < 2*maxPending
}

func (l *Limiter) addPending(delta int32) {
	if l != nil {
		l.pending.Add(delta)
	}
}

// acquire takes all the slots that a class needs, or none. take gets one slot.
func (l *Limiter) acquire(c class, take func(*semaphore.Weighted) bool) bool {
	for i := c; i >= priority; i-- {
		if !take(l.slots[i]) {
			for _, taken := range l.slots[i+1 : c+1] {
				taken.Release(1)
			}
			return false
		}
	}
	return true
}

func (l *Limiter) release(c class) {
	for _, slots := range l.slots[:c+1] {
		slots.Release(1)
	}
}

func tryAcquire(s *semaphore.Weighted) bool { return s.TryAcquire(1) }

// permit is one read's hold on the limiter's slots and on the lock for large
// documents. A source reaches it through its context.
type permit struct {
	limiter *Limiter
	class   class

	mu        sync.Mutex
	inAttempt bool // endAttempt will be called
	needsLock bool // the document was large, and another read had largeLock
	hasLock   bool
}

type permitKey struct{}

// permitFrom returns the permit of the read that ctx belongs to. It returns nil if
// there is no such read, or if that has no limiter.
func permitFrom(ctx context.Context) *permit {
	if p, ok := ctx.Value(permitKey{}).(*permit); ok && p.limiter != nil {
		return p
	}
	return nil
}

// acquire waits until the next attempt may start. It takes largeLock before the
// slots, so that a large document does not occupy a slot while it waits.
func (p *permit) acquire(ctx context.Context) bool {
	if !p.beginAttempt(ctx) {
		return false
	}
	if p.limiter == nil || p.limiter.acquire(p.class, tryAcquire) {
		return true
	}
	// Unknown hosts give up soon, so that their queue is gone shortly after a flood.
	limit := time.Minute
	if p.class == unknown {
		limit = MaxWait
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	ok := p.limiter.acquire(p.class, func(s *semaphore.Weighted) bool { return s.Acquire(ctx, 1) == nil })
	if !ok {
		p.endAttempt()
	}
	return ok
}

func (p *permit) release() {
	p.endAttempt()
	if p.limiter != nil {
		p.limiter.release(p.class)
	}
}

// WaitForRateLimit waits until the read that ctx belongs to may send another request.
func WaitForRateLimit(ctx context.Context) error {
	if p := permitFrom(ctx); p != nil && p.class == unknown && p.limiter.rate != nil {
		return p.limiter.rate.Wait(ctx)
	}
	return nil
}

// maxParallel is how many requests of one read may be in progress at once.
const maxParallel = 4

// Parallel runs tasks for the read that ctx belongs to, and waits for them. They
// run concurrently if the limiter has free slots. If a task panics, Parallel panics
// in the caller's goroutine.
func Parallel(ctx context.Context, tasks []func()) {
	var next atomic.Int32
	var panicked atomic.Value
	work := func() {
		defer func() {
			if cause := recover(); cause != nil {
				panicked.Store(fmt.Sprint(cause))
			}
		}()
		for i := int(next.Add(1)); i <= len(tasks); i = int(next.Add(1)) {
			tasks[i-1]()
		}
	}
	var workers sync.WaitGroup
	p := permitFrom(ctx)
	for i := 1; p != nil && i < min(len(tasks), maxParallel); i++ {
		if c := max(p.class, bestEffort); p.limiter.acquire(c, tryAcquire) {
			workers.Go(func() {
				defer p.limiter.release(c)
				work()
			})
		}
	}
	work()
	workers.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(cause)
	}
}
