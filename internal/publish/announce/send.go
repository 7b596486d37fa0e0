package announce

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	// quietTime is how long a site is not announced after a success.
	quietTime = time.Hour
	// maxRetryAfter limits the wait that a registry can ask for.
	maxRetryAfter = 24 * time.Hour
	// answerTime is how long other servers leave a site alone while its answer is awaited.
	answerTime = 3 * time.Minute
	// maxGoneFailures is how often a registry that fails is told that a site has gone.
	maxGoneFailures = 16
	// maxErrors is how many errors in a row suggest that the registry, its URL or the key is at fault
	// and not the sites. Further requests are then slowPace apart.
	maxErrors = 10
	slowPace  = 5 * time.Second
)

// retry is the wait after a site's failures. It starts short, because a new site's certificate
// usually comes within seconds.
var retry = web.Backoff{First: 5 * time.Second, Max: 6 * time.Hour}

// update compares a host with its record, and announces it if that is due.
func (a *announcer) update(ctx context.Context, w *watched, seen observation, current news) (err error) {
	// Most records need nothing, and reading them needs no lock.
	rec, err := a.records.load(ctx, w.host)
	if err != nil || !a.needsWork(w, rec, seen, current) {
		return err
	}
	unlock, err := a.records.lock(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if rec, err = a.records.load(ctx, w.host); err != nil || !a.needsWork(w, rec, seen, current) {
		return err
	}
	if current.isGone() && rec.Accepted.isGone() {
		return a.records.delete(ctx, w.host)
	}
	if a.pausedUntil, err = a.records.pausedUntil(ctx); err != nil || time.Now().Before(a.pausedUntil) {
		w.due = time.Now()
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A reload must not cut the request off, or the next configuration would repeat it.
	return a.send(context.WithoutCancel(ctx), w, rec, seen.registry, current)
}

// needsWork reports whether a record must be changed now. If not, it notes in w when it may be.
func (a *announcer) needsWork(w *watched, rec record, seen observation, current news) bool {
	switch {
	// A server that shares the storage may have other sites than this one.
	case current.isGone() && (rec.Host == "" || rec.Server != a.server && !w.hasServed),
		!current.isGone() && current == rec.Accepted:
		w.settled = &current
		return false
	// What is missing after a restart usually comes back, and is then no change.
	case seen.partial && !rec.Accepted.isGone() && time.Since(w.doubtful) < quietTime:
		return false
	}
	w.settled = nil
	if due := rec.due(current); due.After(time.Now()) {
		// An attempt that is in progress elsewhere may fail soon, and a change may shorten a long wait.
		if due.Before(w.due) || rec.Failures == 0 {
			w.due = due
		}
		return false
	}
	return true
}

// due returns when the registry may next be told of a site.
func (r record) due(current news) time.Time {
	if r.Failures == 0 {
		return r.NotBefore
	}
	wait := retry.After(r.Failures)
	if current != r.Tried { // The change may have fixed what the registry refused.
		wait = min(wait, quietTime)
	}
	return latest(r.NotBefore, r.Last.At.Add(wait))
}

// send announces a site, and saves the answer. It first saves the attempt, so that a storage which
// cannot be written causes no request.
func (a *announcer) send(ctx context.Context, w *watched, rec record, registry Registry, current news) error {
	if current.isGone() != rec.Tried.isGone() {
		rec.Failures = 0
	}
	rec.Host, rec.Server, rec.Tried = w.host, a.server, current
	rec.Failures++
	rec.NotBefore = time.Now().Add(answerTime)
	if err := a.records.save(ctx, rec); err != nil {
		return err
	}

	origin := cmp.Or(current, rec.Accepted).origin()
	client := ardapi.NewRegistry(registry.URL, registry.Header, a.transport)
	client.SameOriginOnly = true
	answer, err := client.Announce(ctx, origin)
	now := time.Now()
	rec.Last = site.RegistryAnswer{At: now.UTC(), Status: answer.Status}
	if err != nil {
		rec.Last.Message = web.FailureReason(err)
	} else {
		rec.Last.Message, rec.Last.Findings = readAnswer(answer.Body, registry.Header)
	}
	rec.NotBefore = now.Add(min(answer.RetryAfter, maxRetryAfter)).UTC()

	fields := []zap.Field{
		zap.Stringer("origin", origin), zap.Bool("gone", current.isGone()), zap.Int("status", answer.Status), zap.String("answer", rec.Last.Message),
	}
	pauses := concernsAllSites(answer.Status)
	pause := min(cmp.Or(answer.RetryAfter, outage.After(a.registryFailures+1)), maxRetryAfter)
	switch {
	// A registry that finds nothing at a site refuses it, and has then learnt that it has gone.
	case ardapi.IsAccepted(answer.Status), current.isGone() && (answer.Status/100 == 4 && !pauses || rec.Failures >= maxGoneFailures):
		rec.Accepted, rec.Failures, rec.NotBefore = current, 0, now.Add(quietTime).UTC()
		a.log.Info("announced a site", fields...)
	case answer.Status == http.StatusTooManyRequests:
		rec.Failures--
		a.log.Info("the registry has asked for a pause", append(fields, zap.Duration("retry_in", pause))...)
	default:
		a.log.Warn("an announcement has failed, and will be retried", fields...)
	}
	if w.due = rec.due(current); rec.Failures > 0 && w.due.Sub(now) > quietTime {
		w.due = now.Add(quietTime)
	}
	if a.errorsInARow++; rec.Failures == 0 || answer.Status == http.StatusUnprocessableEntity {
		a.errorsInARow = 0
	} else if a.errorsInARow >= maxErrors {
		a.pausedUntil = now.Add(slowPace)
	}
	if pauses {
		a.registryFailures++
		a.pausedUntil = now.Add(pause)
		err = a.records.pause(ctx, a.pausedUntil.UTC())
	} else {
		a.registryFailures, err = 0, nil
	}
	a.unsaved = &rec
	return errors.Join(err, a.flush(ctx))
}

// concernsAllSites reports whether any other site would get the same status, which is zero for
// no answer.
func concernsAllSites(status int) bool {
	switch status {
	case 0, http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		return true
	}
	return false
}

// flush saves the last answer, if the storage has not taken it yet.
func (a *announcer) flush(ctx context.Context) error {
	if a.unsaved == nil {
		return nil
	}
	if err := a.records.save(ctx, *a.unsaved); err != nil {
		return err
	}
	a.unsaved, a.storageFailures = nil, 0
	return nil
}
