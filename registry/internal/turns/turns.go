// Package turns lets costly requests take turns on half of the cores, so that the sites in this
// process keep the rest. Other requests never wait here.
package turns

import (
	"context"
	"runtime"
	"time"
)

// Running has a place for each costly request that is using a core, in all registries together.
var Running = make(Places, max(1, runtime.GOMAXPROCS(0)/2))

const (
	// costlyBytes of JSON take about as long to read and copy as a plain search in a large index.
	costlyBytes = 256 << 10
	maxWait     = 5 * time.Second
)

// Do calls work, which goes through size bytes of JSON. If that is costly, it waits for a turn first,
// and fails with a context's error if none comes. work must not wait for anything, such as a client,
// the storage or the index.
func Do(ctx context.Context, size int, work func()) error {
	if size >= costlyBytes {
		if !Running.TryTake() {
			ctx, cancel := context.WithTimeout(ctx, maxWait)
			defer cancel()
			if err := Running.Take(ctx); err != nil {
				return err
			}
		}
		defer Running.Release()
	}
	work()
	return nil
}

// Places is a semaphore. Those who wait get their places in order.
type Places chan struct{}

// Take waits for a place.
func (p Places) Take(ctx context.Context) error {
	select {
	case p <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TryTake takes a place if one is free.
func (p Places) TryTake() bool {
	select {
	case p <- struct{}{}:
		return true
	default:
		return false
	}
}

// Release frees a place.
func (p Places) Release() { <-p }
