package source

import (
	"sync"
	"time"
)

const (
	// maxRetryAfter is the longest time for which a source can ask to be left alone.
	maxRetryAfter = 10 * time.Minute
	// severalHosts is how many hosts in a row must ask before all are left alone.
	severalHosts = 3
)

// busyHosts tells a busy host from a source that is busy for all hosts.
type busyHosts struct {
	mu          sync.Mutex
	until       map[string]instant // the hosts that have asked since the last success
	allUntil    instant
	lastSuccess instant
}

func (b *busyHosts) succeeded() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.until)
	b.lastSuccess = now()
}

func (b *busyHosts) succeededSince(at instant) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lastSuccess >= at
}

func (b *busyHosts) add(host string, until instant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.until == nil {
		b.until = map[string]instant{}
	}
	b.until[host] = until
	earliest := until
	for other, otherUntil := range b.until {
		if otherUntil <= now() {
			delete(b.until, other)
		} else {
			earliest = min(earliest, otherUntil)
		}
	}
	if len(b.until) >= severalHosts {
		b.allUntil = max(b.allUntil, earliest)
		clear(b.until)
	}
}

// pause returns how much longer all hosts are left alone.
func (b *busyHosts) pause() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Duration(b.allUntil - now())
}
