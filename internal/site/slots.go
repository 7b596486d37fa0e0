package site

import (
	"context"
	"sync"
	"time"
)

// maxReads bounds the network reads of a block.
const maxReads = 32

type slotKind int

const (
	noSlot   slotKind = iota // the operator's files
	proven                   // the source had a document last time
	doubtful                 // it had none, or failed
)

// slots bounds the reads of one kind of source. A quarter of them is kept for
// proven ones, whatever made-up hosts and hanging apps do.
type slots struct {
	all, doubtful chan struct{}
}

func newSlots(n int) slots { return slots{make(chan struct{}, n), make(chan struct{}, n*3/4)} }

// shareSlots gives tenants' documents and apps slots of their own, so that a
// customer's app cannot hold up the reading of another's document.
func shareSlots(cfg Config) (forTenants, forApps slots) {
	n := maxReads
	if cfg.Tenant != nil && !cfg.Tenant.Local && !cfg.Plan.Empty() {
		n /= 2
	}
	return newSlots(n), newSlots(n)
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

// together runs tasks for a caller that holds a slot, and borrows more to run
// them side by side while most are free.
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
		if len(s.doubtful) < cap(s.doubtful)/2 && s.try(doubtful) {
			helpers.Go(func() {
				defer s.release(doubtful)
				work()
			})
		}
	}
	work()
	helpers.Wait()
}
