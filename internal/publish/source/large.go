package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"
)

// LargeSize is the size from which a document of a tenant or an app counts as
// large. Parsing a document takes many times its size in memory, so the process reads
// and parses only one large document at a time.
const LargeSize = 1 << 20

// largeLock is held by the read that works on a large document.
var largeLock = semaphore.NewWeighted(1)

// ErrDeferred means that a document is large, and that another large one is being read. A
// source that gets this error must return it or set Result.More. The source is then called
// again once the other read has finished.
var ErrDeferred = errors.New("the document is large, and waits for its turn")

// ReserveSize tells the read that ctx belongs to how large its document is so far.
// It returns ErrDeferred if the source has to stop for now.
func ReserveSize(ctx context.Context, size int) error { return permitFrom(ctx).reserve(size) }

// reserve takes largeLock if size is large. It does not wait for the lock, because
// the read would occupy its slot meanwhile.
func (p *permit) reserve(size int) error {
	if size < LargeSize || p == nil || p.limiter == nil {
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

// TooLargeError is the error for a document that exceeds a limit. Its value is the
// limit in bytes.
type TooLargeError int64

func (e TooLargeError) Error() string {
	return fmt.Sprintf("the document is past the limit of %d MiB", e>>20)
}

// ReadAll reads a document of at most limit bytes, which must be a whole number of
// MiB. length is the expected length, or negative if that is unknown. When it is
// called from a source's Read, it may return ErrDeferred.
func ReadAll(ctx context.Context, r io.Reader, length, limit int64) ([]byte, error) {
	if length > limit {
		return nil, TooLargeError(limit)
	}
	p := permitFrom(ctx)
	if err := p.reserve(int(length)); err != nil {
		return nil, err
	}
	body := bytes.NewBuffer(make([]byte, 0, max(length, 0)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(r, min(LargeSize, limit+1)))
	if err == nil && body.Len() == LargeSize {
		if err = p.reserve(LargeSize); err == nil {
			_, err = body.ReadFrom(io.LimitReader(r, limit+1-LargeSize))
		}
	}
	if int64(body.Len()) > limit {
		return nil, TooLargeError(limit)
	}
	return body.Bytes(), err
}
