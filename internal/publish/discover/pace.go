package discover

import (
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/web"
)

// A guess that is slow or fails may cost the app much, and an app with one thread serves no
// visitor meanwhile. While there is such a guess, the scan is paced: it makes one guess at a
// time, and then pauses for as long as that took, within minPause and maxPause.
const (
	slowGuess = 250 * time.Millisecond
	minPause  = 20 * time.Millisecond
	maxPause  = 2 * time.Second
)

// trialProbes is how many probes are made one at a time before any are made concurrently:
// the home page, and one guess that shows how the app takes an unknown path.
const trialProbes = 2

const (
	// patience is how long after the first failed guess the result may stay partial because
	// of guesses. With that guess's own time, it is less than 30 seconds.
	patience = 25 * time.Second
	// recheckInterval is how often the known documents are checked during a paced search,
	// which can take minutes.
	recheckInterval = time.Minute
)

// The retries of a probe end when the wait would reach lastRetry. After that, the probe is
// left to the regular search.
const lastRetry = time.Hour

var (
	// goneBackoff is for a document that has gone.
	goneBackoff = web.Backoff{First: 4 * time.Second, Max: lastRetry}
	// guessBackoff is for a guess that has only ever failed.
	guessBackoff = web.Backoff{First: time.Minute, Max: lastRetry}
)

// retry is the schedule of a probe that counts as absent, but may not be so for long: its
// document has gone, as it does during a deploy, or the probe has kept failing. The zero
// value means that there is no such doubt.
type retry struct {
	// At is zero once the retries have ended.
	At      time.Time `json:",omitzero"`
	Backoff web.Backoff
	Misses  int
}

func retryAfter(backoff web.Backoff, misses int) retry {
	r := retry{Backoff: backoff, Misses: misses}
	if wait := backoff.After(misses); wait < lastRetry {
		r.At = time.Now().Add(wait)
	}
	return r
}

func (r retry) isDue() bool { return !r.At.IsZero() && !time.Now().Before(r.At) }

// nextRetry returns the schedule of a probe whose state has changed from last to state.
func nextRetry(last, state probeState) retry {
	switch {
	case state.hasContent(), last.Retry.Misses > 0 && !last.Answered && state.Answered:
		return retry{}
	case last.hasContent():
		return retryAfter(goneBackoff, 1)
	case last.Retry.isDue():
		return retryAfter(last.Retry.Backoff, last.Retry.Misses+1)
	}
	return last.Retry
}

// hasContent reports whether the probe has given a document, or links to documents.
func (s probeState) hasContent() bool { return s.Document != nil || len(s.Links) > 0 }

// isGuess reports whether nothing but a list of usual paths, or a link, speaks for a probe.
func (sc *scan) isGuess(state probeState) bool {
	return state.Document == nil && !sc.isConfigured(state.Path)
}

// maxGuessAttempts is how many times a guess has to fail before it may count as absent.
const maxGuessAttempts = 2

// appIsUp reports whether any probe has had an answer that is not a failure.
func (l *probeList) appIsUp() bool {
	return slices.ContainsFunc(l.probes, func(p Probe) bool {
		outcome := l.stateOf(p).Outcome
		return outcome == source.Found || outcome == source.Absent
	})
}

// failedProbes returns the probes that have failed and should be repeated soon, and apart
// from those the guesses that count as absent although they have failed.
//
// Many apps answer 500, hang or close the connection on paths that they do not know. A guess
// that keeps failing in that way while the app is up is of the second sort.
func (l *probeList) failedProbes() (failing, givenUp []Probe) {
	appIsUp := l.appIsUp()
	for _, probe := range l.probes {
		switch state := l.stateOf(probe); {
		case state.Outcome != source.Failed:
		case appIsUp && l.isGuess(state) && state.Failures == maxGuessAttempts && state.looksLikeUnknownPath():
			givenUp = append(givenUp, probe)
		default:
			failing = append(failing, probe)
		}
	}
	return failing, givenUp
}

// scheduleRetries starts the retries of guesses that have been given up, because there may
// be a document that is broken for now. If most guesses fail, that is just how the app answers
// an unknown path, and they are left to the regular search.
func (l *probeList) scheduleRetries(givenUp []Probe) {
	if len(givenUp) > len(l.probes)/2 {
		return
	}
	for _, probe := range givenUp {
		if state := l.states[probe]; state.Retry.Misses == 0 {
			state.Retry = retryAfter(guessBackoff, 1)
			l.states[probe] = state
		}
	}
}

// outOfPatience reports whether the guesses that have no answer yet count as absent for now.
// That is so if patience could run out during the next probe.
func (l *probeList) outOfPatience() bool {
	next := probeTimeout
	if slices.ContainsFunc(l.probes, func(p Probe) bool { return l.stateOf(p).Slow }) {
		next = slowProbeTimeout
	}
	return !l.failingSince.IsZero() && time.Since(l.failingSince)+maxPause+next > patience
}
