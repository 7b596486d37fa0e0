package source

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/caddyard/caddy-ard/internal/web"
)

// largeLock is held by the one read that may have a large document in memory. Unlike the turn
// that web.AdmitDocument gives, it is held while the document arrives.
var largeLock = semaphore.NewWeighted(1)

// ErrDeferred means that a document is large, and that another large one is being read. A
// source gets it from web.ReadAll or web.CheckSize, and is called again once the other read
// has finished.
var ErrDeferred = errors.New("the document is large, and waits for its turn")

// reserve takes largeLock if size is large. It does not wait for the lock, because
// the read would occupy its slot meanwhile.
func (p *permit) reserve(size int) error {
	if size < web.LargeSize || p.limiter == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.hasLock && p.inAttempt {
		p.hasLock = largeLock.TryAcquire(1)
	}
	p.needsLock = !p.hasLock
	if p.needsLock {
		return ErrDeferred
	}
	return nil
}

// beginAttempt waits for largeLock if the last attempt needed it, and lets reserve take
// the lock until endAttempt is called. It reports false if ctx ends first.
func (p *permit) beginAttempt(ctx context.Context) bool {
	p.mu.Lock()
	wanted := p.needsLock
	p.mu.Unlock()
	if wanted && largeLock.Acquire(ctx, 1) != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inAttempt, p.needsLock, p.hasLock = true, false, wanted
	return true
}

func (p *permit) endAttempt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inAttempt = false
	if p.hasLock {
		p.hasLock = false
		largeLock.Release(1)
	}
}
