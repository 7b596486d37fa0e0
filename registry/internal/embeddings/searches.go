package embeddings

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
)

const (
	// laterPageTimeout is the least that a search waits after the first page, when it is too
	// late to fall back to keywords.
	laterPageTimeout = 3 * time.Second
	// pauseAfterFailure is how long searches use only keywords after the server was slow or
	// down.
	pauseAfterFailure = 2 * time.Second
	// checkInterval is how often a search also checks the server's model.
	checkInterval = time.Minute

	maxRequestsAtOnce = 64
)

// searchState is what the searches of one embedder share.
type searchState struct {
	cache   searchCache
	calls   singleflight.Group
	running atomic.Int64

	// The times are in Unix nanoseconds. Until pausedUntil, first pages do not ask the
	// server, unless a request that is under way succeeds.
	pausedUntil atomic.Int64
	// retryAt comes from the server's Retry-After. No search asks the server before it.
	retryAt atomic.Int64
	// checkAt is when a search next checks the server's model. It starts at zero, because
	// the model may have been replaced before a start or a reload.
	checkAt atomic.Int64
}

func isFuture(unixNano *atomic.Int64) bool { return time.Now().UnixNano() < unixNano.Load() }

var errBusy = errors.New("too many requests to the server are under way")

// meaningIfQuick returns nil if the text cannot be embedded within e.Timeout.
func (e *embedder) meaningIfQuick(ctx context.Context, text string) *memory.Meaning {
	if isFuture(&e.searches.pausedUntil) {
		return e.cachedMeaning(text)
	}
	return e.meaningWithin(ctx, text, e.Timeout)
}

func (e *embedder) cachedMeaning(text string) *memory.Meaning {
	if cached := e.searches.cache.get(shorten(text, maxTextBytes)); cached.model == e.model.Load() {
		return cached.meaning
	}
	return nil
}

// meaningWithin returns nil if the text cannot be embedded in time. The request to the
// server then goes on, so that the next search for the same text finds it in the cache.
func (e *embedder) meaningWithin(ctx context.Context, text string, timeout time.Duration) *memory.Meaning {
	if meaning := e.cachedMeaning(text); meaning != nil {
		return meaning
	}
	text = shorten(text, maxTextBytes)
	if isFuture(&e.searches.retryAt) || time.Now().Before(e.searches.cache.get(text).retryAt) {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)*4/5) // the rest is for ranking
	}
	call := e.searches.calls.DoChan(text, func() (any, error) { return e.embedSearch(text), nil })
	select {
	case result := <-call:
		return result.Val.(*memory.Meaning)
	case <-time.After(timeout):
		e.searchFailed(fmt.Errorf("the server has not answered within %s; if it is always this slow, raise the timeout option", timeout.Round(time.Millisecond)))
	case <-ctx.Done():
	}
	return nil
}

// embedSearch asks the server for the vector of a text, and caches it. It returns nil on a failure.
func (e *embedder) embedSearch(text string) *memory.Meaning {
	defer e.searches.running.Add(-1)
	if e.searches.running.Add(1) > maxRequestsAtOnce {
		e.searchFailed(errBusy)
		return nil
	}
	<-e.loaded
	m := e.model.Load()
	if m == nil || e.modelChanged.Load() { // the background work is finding out the model
		return nil
	}
	input, isReadable := m.readable(text)
	if !isReadable {
		input = text // it is sent all the same, so that another model is noticed
	}
	var vectors [][]float32
	var err error
	if isFuture(&e.searches.checkAt) {
		vectors, err = e.client.embed(e.ctx, e.QueryPrefix+input)
	} else if vectors, err = e.embedChecked(m, e.QueryPrefix, input); err == nil {
		e.searches.checkAt.Store(time.Now().Add(checkInterval).UnixNano())
	}
	if err == nil && len(vectors[0]) != len(m.Check) {
		err = errOtherModel
	}
	if err != nil {
		if mayBeCausedByInput(err) {
			e.searches.cache.set(text, cachedSearch{retryAt: time.Now().Add(pauseAfterFailure)})
		}
		e.searchFailed(err)
		return nil
	}
	meaning := m.meaning(vectors[0])
	if !isReadable {
		meaning.MinCosine = 1
	}
	e.searches.cache.set(text, cachedSearch{meaning: meaning, model: m})
	e.searches.pausedUntil.Store(0)
	return meaning
}

// searchFailed logs a failure, and decides how long searches leave the server alone.
func (e *embedder) searchFailed(err error) {
	if e.ctx.Err() != nil {
		return
	}
	e.searchWarning.Do(func() { e.Log.Warn("a search is ranked by keywords alone", zap.Error(err)) })
	// The server may have been restarted with another model.
	e.searches.checkAt.Store(0)
	if errors.Is(err, errOtherModel) {
		e.modelChanged.Store(true)
		e.queue.notify()
	}
	if mayBeCausedByInput(err) { // one client's text must not switch embeddings off for all others
		return
	}
	e.searches.pausedUntil.Store(time.Now().Add(pauseAfterFailure).UnixNano())
	if wait := retryAfter(err); wait > 0 {
		e.searches.retryAt.Store(time.Now().Add(wait).UnixNano())
	}
}
