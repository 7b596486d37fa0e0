package source

import (
	"sync"
	"time"
)

const (
	// maxRetryAfter is the longest Retry-After that is obeyed.
	maxRetryAfter = 10 * time.Minute
	// busyHostsToPause is how many hosts in a row must get a Retry-After before
	// the reads for all hosts are paused.
	busyHostsToPause = 3
)

// pausedError is the error of a read that was skipped because all reads are
// paused. Its value is the time that the pause still lasts.
type pausedError time.Duration

func (pausedError) Error() string {
	return "the source is left alone for a while, because it answered several hosts with Retry-After"
}

// busyTracker notices when a source answers with Retry-After for all hosts, and
// not just for one.
type busyTracker struct {
	mu sync.Mutex
	// retryAt holds the hosts that have got a Retry-After since the last success.
	retryAt     map[string]instant
	pausedUntil instant
	lastSuccess instant
}

func (b *busyTracker) recordSuccess() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.retryAt)
	b.lastSuccess = now()
}

func (b *busyTracker) succeededSince(at instant) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lastSuccess >= at
}

// recordBusy notes a host's Retry-After. Once enough hosts have one, it pauses
// all reads until the earliest of them ends.
func (b *busyTracker) recordBusy(host string, retryAt instant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.retryAt == nil {
		b.retryAt = map[string]instant{}
	}
	b.retryAt[host] = retryAt
	earliest := retryAt
	for other, at := range b.retryAt {
		if at <= now() {
			delete(b.retryAt, other)
		} else {
			earliest = min(earliest, at)
		}
	}
	if len(b.retryAt) >= busyHostsToPause {
		b.pausedUntil = max(b.pausedUntil, earliest)
		clear(b.retryAt)
	}
}

// remainingPause returns how much longer all reads are paused. It is negative if
// they are not.
func (b *busyTracker) remainingPause() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Duration(b.pausedUntil - now())
}
