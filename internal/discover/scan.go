package discover

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/caddyard/caddy-ard/internal/source"
)

// Scanner is the source.Source for an app's documents. The body that it returns is encoded
// Documents, and the version is an encoded scanState.
type Scanner struct {
	Plan
	Client AnonymousClient
	// Prefixes returns the path prefixes of the site's routes.
	Prefixes func() []Prefix
	// OnRead is called with the outcome of each probe.
	OnRead func(source.Outcome)
}

var errSomeFailed = errors.New("some of the app's documents cannot be read")

// scan is the state of one call of Scanner.Read.
type scan struct {
	*Scanner

	prefixes []Prefix
	previous Documents

	mu        sync.Mutex
	states    map[Probe]probeState
	responses map[string]func() response // the cache of getOnce
	// stopReason says why the scan is ending early. Once it is set, only the paths that
	// already have a document are still probed.
	stopReason error
}

var errGuessesPostponed = errors.New("the guesses are left to the next call")

// Read makes the probes that are due. It returns early, with Result.More set, after it has
// checked the known documents again and after any probe times out. That way a document is
// listed without waiting for paths that hang, and other hosts are scanned in between.
func (s *Scanner) Read(ctx context.Context, req source.Request) (source.Result, error) {
	sc := &scan{Scanner: s, prefixes: s.Prefixes(), responses: map[string]func() response{}}
	sc.restore(req)
	sc.markDue(req.Scope)
	// Each round makes the probes that are ready, and its results can make others ready.
	asked := map[Probe]bool{}
	for {
		var tasks []func()
		var hadDocument []Probe
		for _, probe := range sc.nextProbes() {
			if !asked[probe] {
				asked[probe] = true
				tasks = append(tasks, func() { sc.runProbe(ctx, probe) })
				if sc.stateOf(probe).Document != nil {
					hadDocument = append(hadDocument, probe)
				}
			}
		}
		if len(tasks) == 0 {
			return sc.result()
		}
		source.Parallel(ctx, tasks)
		if ctx.Err() != nil {
			return source.Result{}, ctx.Err()
		}
		// If a document has disappeared, it may have moved, so the other paths are due again.
		if slices.ContainsFunc(hadDocument, func(p Probe) bool { return sc.stateOf(p).Document == nil }) {
			for probe, state := range sc.states {
				state.Due = state.Due || !asked[probe]
				sc.states[probe] = state
			}
		}
	}
}

// restore loads the state and the documents of the previous scan.
func (sc *scan) restore(req source.Request) {
	sc.states = map[Probe]probeState{}
	for _, state := range decodeScanState(req.Version).Probes {
		sc.states[state.Probe] = state
	}
	// A copy that cannot be decoded is treated as empty.
	sc.previous, _ = DecodeDocuments(req.Previous.Bytes())
	for _, d := range sc.previous {
		state := sc.stateOf(d.Probe)
		state.Kind, state.Document = d.Document.Kind, &d
		sc.states[d.Probe] = state
	}
}

// stateOf returns the state of a probe. A probe that has never been made is due.
func (sc *scan) stateOf(probe Probe) probeState {
	if state, ok := sc.states[probe]; ok {
		return state
	}
	return probeState{Report: Report{Probe: probe}, Due: true}
}

// markDue marks the probes that a read of this scope has to repeat.
func (sc *scan) markDue(scope source.Scope) {
	failing := sc.listProbes().failedProbes()
	for probe, state := range sc.states {
		isKnown := state.Document != nil || sc.isConfigured(probe.Path)
		switch {
		case scope == source.ScopeAll,
			scope >= source.ScopeKnown && isKnown,
			scope >= source.ScopeFailed && slices.Contains(failing, probe):
			state.Due = true
			sc.states[probe] = state
		}
	}
}

// nextProbes returns the probes to make now. Those that have a document come first,
// because the document may have been put behind authentication and must then be unlisted
// soon.
func (sc *scan) nextProbes() []Probe {
	l := sc.listProbes()
	// After a timeout, make all due probes at once. Trying them in order would take too long
	// on an app that hangs on unknown paths.
	if slices.ContainsFunc(l.probes, func(p Probe) bool { return sc.stateOf(p).TimedOut }) {
		l.ready = slices.DeleteFunc(l.probes, func(p Probe) bool { return !sc.stateOf(p).Due })
	}
	// Check the known documents in this call, and leave the guesses to the next.
	if slices.ContainsFunc(l.ready, func(p Probe) bool { return sc.stateOf(p).Document != nil }) {
		sc.stopReason = cmp.Or(sc.stopReason, errGuessesPostponed)
	}
	// Among the probes without a document, those that have failed least come first.
	rank := func(p Probe) int {
		if state := sc.stateOf(p); state.Document == nil {
			return 1 + state.Failures
		}
		return 0
	}
	slices.SortStableFunc(l.ready, func(a, b Probe) int { return rank(a) - rank(b) })
	return l.ready
}

// runProbe makes one probe and stores its state. It is called concurrently.
func (sc *scan) runProbe(ctx context.Context, probe Probe) {
	sc.mu.Lock()
	last, stopped := sc.stateOf(probe), sc.stopReason != nil
	sc.mu.Unlock()
	if stopped && last.Document == nil {
		return
	}
	state, err := sc.probe(ctx, last)

	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.states[probe] = state
	if _, busy := errors.AsType[source.BusyError](err); busy {
		sc.stopReason = err
	} else if state.TimedOut {
		sc.stopReason = cmp.Or(sc.stopReason, errGuessesPostponed)
	} else {
		sc.stopReason = cmp.Or(sc.stopReason, err)
	}
}

// result turns the states of all probes into the result of Read.
func (sc *scan) result() (source.Result, error) {
	l := sc.listProbes()
	failing := l.failedProbes()
	_, busy := errors.AsType[source.BusyError](sc.stopReason)
	result := source.Result{Outcome: source.Absent}
	v := scanState{Summary: Summary{Origin: sc.Client.origin()}}
	if sc.Discover && len(sc.prefixes) > MaxPrefixes {
		for _, prefix := range sc.prefixes[MaxPrefixes:min(len(sc.prefixes), 2*MaxPrefixes)] {
			v.Unsearched = append(v.Unsearched, prefix.Path)
		}
	}
	answered := false
	for _, probe := range l.probes {
		state := sc.stateOf(probe)
		v.Probes = append(v.Probes, state)
		pending := state.Due || slices.Contains(failing, probe)
		if state.Outcome == source.Found || state.Outcome == source.Absent {
			answered = true
		}
		if state.Due && !busy {
			result.More = true
		}
		if pending && !state.Answered {
			result.Partial = true // There may be a document that has never been read.
		}
		if pending && state.Document != nil {
			result.Stale = true // A listed document has not been confirmed.
		}
	}
	if !answered {
		result.Stale = true
	}
	result.Version = v.encode()
	if docs := l.documents(); len(docs) > 0 {
		result.Outcome, result.Body = source.Found, docs.Encode()
	}
	switch {
	case busy:
		return result, sc.stopReason
	case len(failing) > 0:
		return result, errSomeFailed
	}
	return result, nil
}
