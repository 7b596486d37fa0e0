// Package schedule runs background jobs when they are due, and keeps slow ones from delaying others.
package schedule

import (
	"container/heap"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

// slowAfter is how long a job counts towards the width of its lane.
const slowAfter = 2 * time.Second

// Scheduler runs jobs when they are due. A job never runs twice at once. One that fails is tried
// again, ever less often, and one that is cancelled is due again at once.
type Scheduler struct {
	onError func(error)

	mu    sync.Mutex
	timed dueHeap
	timer *time.Timer
	// hosts has a key for each host that a job is using, with the jobs that wait for it.
	hosts   map[string][]*Job
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Job is a piece of work that can be scheduled again and again.
type Job struct {
	Work func(context.Context) error

	// The scheduler's mutex guards the rest.
	place     Place
	state     jobState
	due       time.Time // zero if the job is running and not due again
	heapIndex int
	holdsHost bool
	failures  int
	cancel    context.CancelFunc
}

// Place is where a job runs. Of the jobs with one host, only one runs at a time.
type Place struct {
	Lane *Lane
	Host string // empty if the job uses none
}

// Lane limits the jobs of one sort, so that they cannot delay those of another. It starts a job
// while fewer than Width have just started, and fewer than Limit are running. Jobs that hang
// therefore make way for others long before they end.
type Lane struct {
	Width, Limit   int
	fresh, running int
	queue          []*Job
}

type jobState uint8

const (
	idle jobState = iota
	timed
	queued // in a lane, or for a host
	running
	dropped
)

// New returns a scheduler that calls onError for each job that fails.
func New(onError func(error)) *Scheduler {
	s := &Scheduler{onError: onError, hosts: map[string][]*Job{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.timer = time.AfterFunc(0, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.queueDue()
	})
	return s
}

// Close cancels all jobs, and waits for them.
func (s *Scheduler) Close() {
	s.mu.Lock()
	s.cancel()
	s.timer.Stop()
	s.mu.Unlock()
	s.running.Wait()
	// The runtime may keep a stopped timer for long, and with it all that the jobs refer to.
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.timed {
		j.state = dropped
	}
	s.timed, s.hosts, s.onError = nil, nil, nil
}

// After makes a job due after a wait, unless it is due sooner already.
func (s *Scheduler) After(wait time.Duration, j *Job, at Place) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := time.Now().Add(max(wait, 0))
	if j.state == queued || j.state == dropped || !j.due.IsZero() && !due.Before(j.due) {
		return
	}
	j.due, j.place = due, at
	switch j.state {
	case timed:
		heap.Fix(&s.timed, j.heapIndex)
	case idle:
		j.state = timed
		heap.Push(&s.timed, j)
	}
	s.queueDue()
}

// Restart makes a job due now, and cancels it if it is running.
func (s *Scheduler) Restart(j *Job, at Place) {
	s.mu.Lock()
	if j.state == running {
		j.cancel()
	}
	s.mu.Unlock()
	s.After(0, j, at)
}

// Drop cancels a job for good.
func (s *Scheduler) Drop(j *Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch j.state {
	case timed:
		heap.Remove(&s.timed, j.heapIndex)
	case running:
		j.cancel()
	}
	j.state = dropped
}

// Drain waits until a lane has no job that is running or due, or until ctx ends.
func (s *Scheduler) Drain(ctx context.Context, l *Lane) {
	isBusy := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return l.running+len(l.queue) > 0
	}
	for isBusy() && ctx.Err() == nil {
		web.Sleep(ctx, 2*time.Millisecond)
	}
}

// The functions below need the mutex to be held.

// queueDue moves the jobs that are due to their lanes, and sets the timer for the next.
func (s *Scheduler) queueDue() {
	for len(s.timed) > 0 && s.ctx.Err() == nil {
		if wait := time.Until(s.timed[0].due); wait > 0 {
			s.timer.Reset(wait)
			return
		}
		j := heap.Pop(&s.timed).(*Job)
		j.state = queued
		s.queue(j)
	}
}

func (s *Scheduler) queue(j *Job) {
	j.place.Lane.queue = append(j.place.Lane.queue, j)
	s.fill(j.place.Lane)
}

// fill starts the jobs that a lane has room for.
func (s *Scheduler) fill(l *Lane) {
	for len(l.queue) > 0 && l.fresh < l.Width && l.running < l.Limit && s.ctx.Err() == nil {
		j := l.queue[0]
		l.queue[0], l.queue = nil, l.queue[1:]
		waiting, isBusy := s.hosts[j.place.Host]
		switch {
		case j.state == dropped:
			s.releaseHost(j, j.place.Host)
		case isBusy && !j.holdsHost:
			s.hosts[j.place.Host] = append(waiting, j)
		default:
			if j.place.Host != "" {
				s.hosts[j.place.Host], j.holdsHost = waiting, true
			}
			s.start(j)
		}
	}
}

// releaseHost hands a job's host to the next job that waits for it.
func (s *Scheduler) releaseHost(j *Job, host string) {
	if !j.holdsHost {
		return
	}
	j.holdsHost = false
	waiting := s.hosts[host]
	if len(waiting) == 0 {
		delete(s.hosts, host)
		return
	}
	s.hosts[host], waiting[0].holdsHost = waiting[1:], true
	s.queue(waiting[0])
}

func (s *Scheduler) start(j *Job) {
	ctx, cancel := context.WithCancel(s.ctx)
	j.state, j.due, j.cancel = running, time.Time{}, cancel
	at := j.place
	at.Lane.fresh++
	at.Lane.running++
	makeWay := sync.OnceFunc(func() { at.Lane.fresh-- })
	slow := time.AfterFunc(slowAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		makeWay()
		s.fill(at.Lane)
	})
	s.running.Go(func() {
		defer cancel()
		defer slow.Stop()
		err := runSafely(ctx, j.Work)
		if err != nil && ctx.Err() == nil {
			s.onError(err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		makeWay()
		at.Lane.running--
		s.releaseHost(j, at.Host)
		s.finish(j, ctx.Err() != nil, err != nil)
		s.fill(at.Lane)
	})
}

// finish decides when a job that has ended runs again.
func (s *Scheduler) finish(j *Job, wasCancelled, hasFailed bool) {
	j.cancel = nil
	switch {
	case j.state == dropped:
		return
	case wasCancelled:
		j.due = time.Now()
	case hasFailed:
		j.failures++
		j.due = time.Now().Add(web.Backoff{First: time.Second, Max: 32 * time.Second}.After(j.failures))
	default:
		j.failures = 0
	}
	j.state = idle
	if !j.due.IsZero() {
		j.state = timed
		heap.Push(&s.timed, j)
		s.queueDue()
	}
}

// runSafely turns a panic into an error. Outside an HTTP handler, it would end the process.
func runSafely(ctx context.Context, work func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the work has panicked: %v", cause)
		}
	}()
	return work(ctx)
}

// dueHeap implements heap.Interface, with the job that is due first on top.
type dueHeap []*Job

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(a, b int) bool { return h[a].due.Before(h[b].due) }

func (h dueHeap) Swap(a, b int) {
	h[a], h[b] = h[b], h[a]
	h[a].heapIndex, h[b].heapIndex = a, b
}

func (h *dueHeap) Push(item any) {
	item.(*Job).heapIndex = len(*h)
	*h = append(*h, item.(*Job))
}

func (h *dueHeap) Pop() any {
	last := (*h)[len(*h)-1]
	(*h)[len(*h)-1], *h = nil, (*h)[:len(*h)-1]
	return last
}
