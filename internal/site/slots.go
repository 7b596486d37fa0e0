package site

import (
	"context"
	"sync"
	"time"
)

const (
	maxReads = 32
	// maxDoubtful keeps some slots for sources that answered last time, whatever
	// made-up hosts and hanging apps do.
	maxDoubtful = 24
)

type slotKind int

const (
	noSlot   slotKind = iota // the operator's files
	proven                   // the source had a document last time
	doubtful                 // it had none, or failed
)

// slots bounds the reads under way.
type slots struct {
	all, doubtful chan struct{}
}

func newSlots() slots {
	return slots{make(chan struct{}, maxReads), make(chan struct{}, maxDoubtful)}
}

func (s slots) try(kind slotKind) bool {
	return s.take(kind, func(pool chan struct{}) bool {
		select {
		case pool <- struct{}{}:
			return true
		default:
			return false
		}
	})
}

func (s slots) await(ctx context.Context, kind slotKind, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.take(kind, func(pool chan struct{}) bool {
		select {
		case pool <- struct{}{}:
			return true
		case <-ctx.Done():
			return false
		}
	})
}

func (s slots) take(kind slotKind, from func(chan struct{}) bool) bool {
	if kind == doubtful && !from(s.doubtful) {
		return false
	}
	if kind == noSlot || from(s.all) {
		return true
	}
	if kind == doubtful {
		<-s.doubtful
	}
	return false
}

func (s slots) release(kind slotKind) {
	if kind != noSlot {
		<-s.all
	}
	if kind == doubtful {
		<-s.doubtful
	}
}

// together runs tasks for a caller that holds a slot, and borrows free slots to
// run them side by side.
func (s slots) together(tasks []func()) {
	queue := make(chan func(), len(tasks))
	for _, task := range tasks {
		queue <- task
	}
	close(queue)
	work := func() {
		for task := range queue {
			task()
		}
	}
	const maxHelpers = 4
	var helpers sync.WaitGroup
	for range min(len(tasks)-1, maxHelpers) {
		if s.try(doubtful) {
			helpers.Go(func() {
				defer s.release(doubtful)
				work()
			})
		}
	}
	work()
	helpers.Wait()
}
