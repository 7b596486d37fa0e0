package discover

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
)

// Scanner is the source.Source for an app's documents. The body that it returns is encoded
// Documents.
type Scanner struct {
	Plan
	// Refresh is how often the known paths are probed, and Search how often all are.
	Refresh, Search time.Duration
	Client          Client
	// Prefixes returns the path prefixes of the site's routes.
	Prefixes func() []routes.Prefix
	// OnRead is called with the outcome of each probe.
	OnRead func(source.Outcome)
}

var errSomeFailed = errors.New("some of the app's documents cannot be read")

// scan is the state of one call of Scanner.Read.
type scan struct {
	*Scanner

	prefixes []routes.Prefix
	previous Documents
	// paced is set if an earlier call has left a costly probe.
	paced bool
	timeline

	mu        sync.Mutex
	states    map[Probe]probeState
	responses map[string]func() response // the cache of getOnce
	// stopReason says why the scan is ending early. Once it is set, only the paths that
	// already have a document are still probed.
	stopReason error
	// pause is how long the app is left alone before the next call.
	pause time.Duration
}

var errGuessesPostponed = errors.New("the guesses are left to the next call")

// Read makes the probes that are due. It returns early, and asks for another call, after it
// has checked the known documents again, and after each guess of a paced scan. That way a document
// is listed without waiting for paths that hang, and other hosts are scanned in between.
func (s *Scanner) Read(ctx context.Context, req source.Request) (source.Result, error) {
	sc := &scan{Scanner: s, prefixes: s.Prefixes(), responses: map[string]func() response{}}
	last, v := unpack(req.Progress)
	sc.timeline = last.timeline
	sc.restore(v.Probes, req.Previous)
	sc.markDue(last.midScan, req.Invalidated)
	// Each round makes the probes that are ready, and its results can make others ready.
	asked := map[Probe]bool{}
	for {
		var tasks []func()
		var hadDocument []Probe
		for _, probe := range sc.nextProbes(len(asked)) {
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
func (sc *scan) restore(states []probeState, documents source.Data) {
	sc.states = map[Probe]probeState{}
	for _, state := range states {
		sc.states[state.Probe] = state
		sc.paced = sc.paced || state.Costly
	}
	// A copy that cannot be decoded is treated as empty.
	sc.previous, _ = DecodeDocuments(documents.Bytes())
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

// markDue marks the probes that this call has to repeat. In the middle of a scan, those are
// at most the known documents, or a long scan would never end.
func (sc *scan) markDue(midScan, invalidated bool) {
	now, begins := time.Now(), invalidated || !midScan
	search := invalidated || begins && now.Sub(sc.searchedAt) >= sc.Search
	refresh := search || begins && now.Sub(sc.refreshedAt) >= sc.Refresh
	recheck := !begins && now.Sub(sc.checkedAt) >= recheckInterval
	if search {
		sc.searchedAt = now
	}
	if refresh {
		sc.refreshedAt = now
	}
	if begins || recheck {
		sc.checkedAt = time.Time{} // result sets it
	}
	failing, _ := sc.listProbes().failedProbes()
	for probe, state := range sc.states {
		switch {
		case search,
			refresh && sc.isConfigured(probe.Path),
			(refresh || recheck) && state.Document != nil,
			begins && (slices.Contains(failing, probe) || state.Retry.isDue()):
			state.Due = true
			sc.states[probe] = state
		}
	}
}

// nextProbes returns the probes to make now. Those that have a document come first,
// because the document may have been put behind authentication and must then be unlisted
// soon. made is how many probes this call has made so far.
func (sc *scan) nextProbes(made int) []Probe {
	l := sc.listProbes()
	// Check the known documents in this call, and leave the guesses to the next.
	if slices.ContainsFunc(l.ready, func(p Probe) bool { return sc.stateOf(p).Document != nil }) {
		sc.stopReason = cmp.Or(sc.stopReason, errGuessesPostponed)
	}
	// The home page comes next, because it shows best whether the app is up. Then each kind
	// of document has its turn, so that the most usual paths of all kinds are tried early.
	rank := func(p Probe) int {
		switch {
		case sc.stateOf(p).Document != nil:
			return -2
		case p.Path == homePage:
			return -1
		}
		return l.depth[p]
	}
	slices.SortStableFunc(l.ready, func(a, b Probe) int { return rank(a) - rank(b) })
	if (sc.paced || made < trialProbes) && sc.stopReason == nil {
		return l.ready[:min(len(l.ready), 1)]
	}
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
	start := time.Now()
	state, err := sc.probe(ctx, last)
	took := time.Since(start)
	state.Costly = state.Document == nil && (took >= slowGuess || state.Outcome == source.Failed)

	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.states[probe] = state
	if _, busy := errors.AsType[web.BusyError](err); busy {
		sc.stopReason = err
	} else if state.Costly || sc.paced && last.Document == nil {
		sc.stopReason = cmp.Or(sc.stopReason, errGuessesPostponed)
		sc.pause = min(max(sc.pause, took, minPause), maxPause)
	} else {
		sc.stopReason = cmp.Or(sc.stopReason, err)
	}
}

// result turns the states of all probes into the result of Read.
func (sc *scan) result() (source.Result, error) {
	l := sc.listProbes()
	failing, givenUp := l.failedProbes()
	if len(failing) == 0 {
		l.scheduleRetries(givenUp)
	}
	_, busy := errors.AsType[web.BusyError](sc.stopReason)
	next := &state{dueAt: sc.refreshedAt.Add(sc.Refresh)}
	v := details{Summary: Summary{Origin: sc.Client.origin()}}
	if sc.Discover && len(sc.prefixes) > MaxPrefixes {
		for _, prefix := range sc.prefixes[MaxPrefixes:min(len(sc.prefixes), 2*MaxPrefixes)] {
			v.Unsearched = append(v.Unsearched, prefix.Path)
		}
	}
	appIsUp, guessesPending, unconfirmed := l.appIsUp(), false, false
	for _, probe := range l.probes {
		state := sc.stateOf(probe)
		v.Probes = append(v.Probes, state)
		v.Unfinished = v.Unfinished || state.Outcome == ""
		next.midScan = next.midScan || state.Due && !busy
		if at := state.Retry.At; !at.IsZero() && at.Before(next.dueAt) {
			next.dueAt = at
		}
		switch pending := state.Due || slices.Contains(failing, probe); {
		case !pending:
		case state.Document != nil:
			unconfirmed = true
			next.partial = next.partial || !state.Answered
		case state.Answered:
		case sc.isGuess(state):
			guessesPending = true
		default:
			next.partial = true // There may be a document that has never been read.
		}
	}
	if appIsUp && len(failing)+len(givenUp) > 0 {
		sc.failingSince = cmp.Or(sc.failingSince, time.Now())
	} else {
		sc.failingSince = time.Time{}
	}
	next.partial = next.partial || guessesPending && !l.outOfPatience()
	if appIsUp && !unconfirmed {
		sc.confirmedAt = sc.refreshedAt
	}
	if next.midScan {
		next.dueAt = time.Now().Add(sc.pause)
	}
	sc.checkedAt = cmp.Or(sc.checkedAt, time.Now())
	// A document that has gone together with the link to it may come back after the link.
	for probe, state := range sc.states {
		if !state.Retry.At.IsZero() && time.Since(state.Retry.At) < lastRetry && !slices.Contains(l.probes, probe) {
			v.Probes = append(v.Probes, probeState{Report: Report{Probe: probe}, Due: true, Answered: true, Retry: state.Retry})
		}
	}
	next.timeline, next.packed = sc.timeline, v.pack()
	result := source.Result{Outcome: source.Absent, Progress: next}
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
