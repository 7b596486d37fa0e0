package web

import (
	"cmp"
	"context"
	"math"
	"time"
)

// Sleep pauses for d. It returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Backoff says how long to wait after failures in a row.
type Backoff struct {
	// First is the wait after one failure, and Max the longest.
	First, Max time.Duration
	// Factor is how much the wait grows with each failure. Zero means 2.
	Factor int
}

// After returns the wait after a number of failures. It is First for fewer than two.
func (b Backoff) After(failures int) time.Duration {
	wait := float64(b.First) * math.Pow(float64(cmp.Or(b.Factor, 2)), float64(max(failures-1, 0)))
	if wait >= float64(b.Max) {
		return b.Max
	}
	return time.Duration(wait)
}
