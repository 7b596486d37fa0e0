package federation

import (
	"sync"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	// maxFailures is how many failures in a row lead to a health check.
	maxFailures = 3
	// A pause starts at minPause, and doubles with each failed probe up to maxPause.
	minPause = 5 * time.Second
	maxPause = 5 * time.Minute
	// maxRetryAfter limits the pause that an upstream can ask for.
	maxRetryAfter = time.Hour
)

// breaker is a circuit breaker: it pauses the requests to an upstream that is down.
//
// A search may fail because of its query, so failed searches only lead to a health check,
// and it takes a failed check to start a pause. After the pause one search is allowed. If it
// fails, another check ends or renews the pause. Such a search or a check is a probe, and there
// is one at a time. Requests that were already under way when the pause began change nothing.
type breaker struct {
	mu       sync.Mutex
	failures int
	// pauses counts the pauses in a row, and is zero while the upstream is in use.
	pauses  int
	until   time.Time
	probing bool
}

// allow reports whether a request may be made. If so, the caller must pass isProbe
// to one of succeeded, failed, startPause and inconclusive.
func (b *breaker) allow() (isProbe, allowed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pauses == 0 {
		return false, true
	}
	if b.probing || time.Now().Before(b.until) {
		return false, false
	}
	b.probing = true
	return true, true
}

// succeeded records a success, and reports whether that has ended a pause.
func (b *breaker) succeeded(isProbe bool) (resumed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures = 0
	if !isProbe {
		return false
	}
	b.probing = false
	// The upstream may have asked for a pause while the probe was under way.
	if b.pauses == 0 || time.Now().Before(b.until) {
		return false
	}
	b.pauses = 0
	return true
}

// failed records a failed search, and reports whether the caller must make a health check,
// which is then the probe. If the upstream says that it is unavailable, one failure is enough.
func (b *breaker) failed(isProbe, saysUnavailable bool) (needsCheck bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures++
	if b.pauses == 0 && !b.probing && (b.failures >= maxFailures || saysUnavailable) {
		b.probing = true
		return true
	}
	return isProbe
}

// startPause starts or renews a pause, and reports whether the upstream was in use.
// If retryAfter is positive, the upstream has asked for a pause of that length.
func (b *breaker) startPause(isProbe bool, retryAfter time.Duration) (paused bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isProbe {
		b.probing = false
	}
	if b.pauses > 0 && (!isProbe || time.Now().Before(b.until)) {
		return false
	}
	b.pauses++
	wait := web.Backoff{First: minPause, Max: maxPause}.After(b.pauses)
	if retryAfter > 0 {
		wait = min(retryAfter, maxRetryAfter)
	}
	b.until = time.Now().Add(wait)
	return b.pauses == 1
}

// inconclusive records a request that says nothing about the upstream's health.
// If it was the probe, the next request takes its place.
func (b *breaker) inconclusive(isProbe bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isProbe {
		b.probing = false
	}
}
