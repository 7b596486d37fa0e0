package announce

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	// startDelay lets Caddy's listeners open before a registry comes to read.
	startDelay = time.Second
	// minInterval is how often the hosts are listed, and each is looked at. With many hosts, both
	// take longer, by these amounts for each: 100,000 are listed every 100 s and looked at hourly.
	minInterval = 10 * time.Second
	listPerHost = time.Millisecond
	lookPerHost = 36 * time.Millisecond
	// firstWait limits the first look at a host, so that slow apps do not hold up the other sites.
	// The read goes on, and a later look finds its result.
	firstWait = 250 * time.Millisecond
	// restFactor is how many times longer than a look the rest after it is, up to maxRest.
	restFactor = 19
	maxRest    = 250 * time.Millisecond
)

var (
	// lookAgain is the wait after looks that found a source failing or unfinished.
	lookAgain = web.Backoff{First: 2 * time.Second, Max: 10 * time.Minute}
	// outage is the wait after failures of the storage, or of the registry as a whole.
	outage = web.Backoff{First: 5 * time.Second, Max: 15 * time.Minute}
)

// view is the part of sites that an announcer needs.
type view interface {
	hosts(context.Context) ([]string, error)
	look(ctx context.Context, host string) observation
}

// announcer keeps one registry informed, with one request at a time.
type announcer struct {
	sites     view
	records   records
	transport http.RoundTripper
	// server is the ID of this Caddy.
	server string
	log    *zap.Logger

	watched  map[string]*watched
	listAt   time.Time
	hasOlder bool // whether watched has the hosts that only the records name
	// pausedUntil is when the registry or the storage is tried again. The others count failures in a row.
	pausedUntil                       time.Time
	registryFailures, storageFailures int
	// errorsInARow counts the answers since the registry last accepted a site, or refused one with 422.
	errorsInARow int
	// unsaved is the record of an answer that the storage has not taken yet.
	unsaved *record
}

// watched is what an announcer remembers of a host.
type watched struct {
	host string
	due  time.Time
	// listed means that the configuration or a tenant source names the host.
	listed bool
	// hasServed means that this configuration has served the host's manifest.
	hasServed bool
	// settled is what needs no announcement, and so no call of the storage. It may be nil.
	settled *news
	// doubts counts the looks in a row that found a source failing or unfinished, since doubtful.
	doubts   int
	doubtful time.Time
}

func (a *announcer) run(ctx context.Context) {
	a.watched = map[string]*watched{}
	for wait := time.Duration(0); web.Sleep(ctx, wait); wait = max(time.Until(a.pausedUntil), time.Second) {
		if !time.Now().Before(a.listAt) {
			a.list(ctx)
		}
		end := time.Now().Add(max(minInterval, time.Until(a.listAt)))
		for _, w := range a.due() {
			if now := time.Now(); ctx.Err() != nil || now.Before(a.pausedUntil) || now.After(end) {
				break
			}
			a.noteStorage(ctx, a.visit(ctx, w))
		}
	}
}

// due returns the hosts whose turn it is, and first those that have waited longest.
func (a *announcer) due() (due []*watched) {
	now := time.Now()
	for _, w := range a.watched {
		if !w.due.After(now) {
			due = append(due, w)
		}
	}
	slices.SortFunc(due, func(x, y *watched) int { return cmp.Or(x.due.Compare(y.due), strings.Compare(x.host, y.host)) })
	return due
}

// list brings watched up to date. A host that is no longer named stays until it is settled.
func (a *announcer) list(ctx context.Context) {
	hosts, err := a.sites.hosts(ctx)
	if err == nil {
		for _, w := range a.watched {
			w.listed = false
		}
	} else if ctx.Err() == nil {
		a.log.Warn("some sites cannot be announced", zap.Error(err))
	}
	for _, host := range hosts {
		a.watch(host).listed = true
	}
	a.listAt = time.Now().Add(max(minInterval, time.Duration(len(hosts))*listPerHost))
	if err == nil && !a.hasOlder {
		err = a.listOlder(ctx)
		a.hasOlder = err == nil
		a.noteStorage(ctx, err)
	}
}

// listOlder adds the hosts that an earlier configuration has announced, and this one does not name.
func (a *announcer) listOlder(ctx context.Context) error {
	names, err := a.records.names(ctx)
	if err != nil {
		return err
	}
	known := make(map[string]bool, len(a.watched))
	for host := range a.watched {
		known[hash(host)] = true
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return known[name] }) {
		rec, err := read[record](ctx, a.records.storage, a.records.key(name))
		if err != nil && !errors.Is(err, errNewer) {
			return err
		}
		if rec.Server == a.server {
			a.watch(rec.Host)
		}
	}
	return nil
}

func (a *announcer) watch(host string) *watched {
	if a.watched[host] == nil {
		a.watched[host] = &watched{host: host}
	}
	return a.watched[host]
}

// noteStorage pauses after an error of the storage, since nothing may be sent without a record.
func (a *announcer) noteStorage(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	a.storageFailures++
	wait := outage.After(a.storageFailures)
	a.pausedUntil = latest(a.pausedUntil, time.Now().Add(wait))
	a.log.Error("nothing is announced while the storage fails", zap.Duration("retry_in", wait), zap.Error(err))
}

// visit looks at a host, and announces it if that is due. The error is the storage's.
func (a *announcer) visit(ctx context.Context, w *watched) error {
	if err := a.flush(ctx); err != nil {
		return err
	}
	seen := a.look(ctx, w)
	if ctx.Err() != nil { // The configuration is being unloaded, so its sites may seem to be gone.
		return ctx.Err()
	}
	w.due = time.Now().Add(max(minInterval, time.Duration(len(a.watched))*lookPerHost))
	if seen.state != unknown && !seen.partial {
		w.doubts = 0
	} else {
		if w.doubts++; w.doubts == 1 {
			w.doubtful = time.Now()
		}
		w.due = time.Now().Add(lookAgain.After(w.doubts))
	}

	var current news
	switch {
	case seen.state == unknown, seen.partial && w.doubts < 3: // An app may be about to answer.
		return nil
	case seen.state == ignored, seen.state == serving && !w.listed:
		a.forgetUnlisted(w)
		return nil
	case seen.state == serving:
		current, w.hasServed = news{seen.origin.String(), seen.etag}, true
	}
	if w.settled != nil && *w.settled == current {
		a.forgetUnlisted(w)
		return nil
	}
	if err := a.update(ctx, w, seen, current); !errors.Is(err, errNewer) {
		return err
	}
	w.settled = &current
	return nil
}

// forgetUnlisted stops watching a host that nothing names, unless it may yet turn out to be gone.
func (a *announcer) forgetUnlisted(w *watched) {
	if !w.listed && (w.settled == nil || w.settled.isGone()) {
		delete(a.watched, w.host)
	}
}

// look looks at a host, and then rests, so that watching takes a small share of one core.
func (a *announcer) look(ctx context.Context, w *watched) observation {
	start, limited := time.Now(), ctx
	if w.due.IsZero() || w.doubts > 0 && w.doubts < 3 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, firstWait)
		defer cancel()
	}
	seen := a.sites.look(limited, w.host)
	if limited.Err() != nil && seen.state == gone { // A look that was cut off proves nothing.
		seen.state = unknown
	}
	if took := time.Since(start); took < firstWait {
		web.Sleep(ctx, min(restFactor*took, maxRest))
	}
	return seen
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
