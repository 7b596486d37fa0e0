package federation

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// Outcome says how an upstream's part in one search has ended.
type Outcome string

// The outcomes. They are the values of a metric's label.
const (
	OK       = Outcome("ok")
	Timeout  = Outcome("timeout")
	Failed   = Outcome("failed")
	Rejected = Outcome("rejected") // The upstream has refused this client's query or page token.
	Canceled = Outcome("canceled") // The search has ended first, as when the client hangs up.
	Paused   = Outcome("paused")   // The upstream was not asked.
)

// Config describes an upstream.
type Config struct {
	// URL is its base URL or its /search URL.
	URL *url.URL
	// Header is sent with each request.
	Header    http.Header
	Transport http.RoundTripper
	Log       *zap.Logger
	// OnOutcome is called once for each search that needs the upstream.
	OnOutcome func(Outcome)
}

// Upstream is another registry. It is safe for concurrent use.
type Upstream struct {
	client *ardapi.Registry
	// key identifies the upstream in a State.
	key       string
	breaker   breaker
	log       *zap.Logger
	onOutcome func(Outcome)
}

// NewUpstream returns an upstream. It does not use the network.
func NewUpstream(cfg Config) *Upstream {
	u := &Upstream{client: ardapi.NewRegistry(cfg.URL, cfg.Header, cfg.Transport), onOutcome: cfg.OnOutcome}
	// Otherwise an upstream could direct our requests at any server in the private network.
	u.client.SameOriginOnly = true
	key := digestOf(u.URL())
	u.key = base64.RawURLEncoding.EncodeToString(key[:])
	u.log = cfg.Log.With(zap.String("upstream", u.URL()))
	return u
}

// URL returns the upstream's base URL.
func (u *Upstream) URL() string { return u.client.Base.String() }

// Referral returns the entry that sends a client to the upstream. It is made from the
// URL alone, so that a referral needs no request.
func (u *Upstream) Referral() ardapi.Referral {
	base := u.client.Base
	publisher := manifest.PublisherFor(base.Host)
	identifier := "urn:air:" + publisher + ":registry"
	// A port, a path or an IP address keeps the upstreams of one publisher apart.
	if rest := manifest.Name(strings.TrimPrefix(base.Host, publisher) + base.EscapedPath()); rest != "" {
		identifier += ":" + rest
	}
	return ardapi.Referral{
		Identifier: identifier, DisplayName: base.Host + base.Path + " registry",
		Type: manifest.TypeRegistry, URL: u.URL() + "/search",
	}
}

// attempt describes the requests that one search or health check has made to an upstream.
type attempt struct {
	isProbe bool
	// clientToken is set if the first request had a token that came from the client.
	clientToken bool
	// answered is set if the first request succeeded.
	answered bool
	// err is the error of the last request.
	err                error
	timedOut, canceled bool
}

// mayBeCausedByToken reports whether the client's token may be the reason for the failure.
// It may be forged or expired, and registries answer that in many ways. One that ranks by
// meaning answers 503 for a later page whose text it cannot embed.
func (a attempt) mayBeCausedByToken() bool {
	switch status := ardapi.StatusOf(a.err); {
	case !a.clientToken || a.retryAfter() > 0:
		return false
	case status == 0:
		return errors.Is(a.err, ardapi.ErrBadReply)
	default:
		return status <= http.StatusInternalServerError || status == http.StatusServiceUnavailable
	}
}

func (a attempt) outcome() Outcome {
	switch status := ardapi.StatusOf(a.err); {
	case a.err == nil:
		return OK
	case a.canceled:
		return Canceled
	case a.timedOut:
		return Timeout
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		return Rejected
	case a.mayBeCausedByToken():
		return Rejected
	}
	return Failed
}

// gotNoAnswer reports whether the first request failed in a way that may be the upstream's fault.
func (a attempt) gotNoAnswer() bool {
	outcome := a.outcome()
	return !a.answered && (outcome == Timeout || outcome == Failed)
}

// retryAfter returns the pause that the upstream has asked for, or zero. A 503 for a
// client's token does not count, since it may be about that token alone.
func (a attempt) retryAfter() time.Duration {
	statusErr, ok := errors.AsType[*ardapi.StatusError](a.err)
	if ok && (statusErr.Status == http.StatusTooManyRequests || statusErr.Status == http.StatusServiceUnavailable && !a.clientToken) {
		return statusErr.RetryAfter
	}
	return 0
}

// reason describes the failure for the log. It repeats nothing that the upstream has
// sent, because a body, a Location or a malformed header may echo our key.
func (a attempt) reason() string {
	switch status := ardapi.StatusOf(a.err); {
	case a.timedOut:
		return "no complete answer in time"
	case status/100 == 3:
		return fmt.Sprintf("it redirects with status %d; write the URL that it has moved to", status)
	case status != 0:
		return fmt.Sprintf("it answered status %d", status)
	case errors.Is(a.err, ardapi.ErrBadReply):
		return a.err.Error()
	}
	return web.FailureReason(a.err)
}

// record counts a search's attempt, and updates the breaker.
func (u *Upstream) record(a attempt) {
	outcome := a.outcome()
	u.onOutcome(outcome)
	if outcome != OK {
		u.log.Debug("an upstream is missing from a search", zap.String("outcome", string(outcome)), zap.String("reason", a.reason()))
	}
	switch retryAfter := a.retryAfter(); {
	case retryAfter > 0 && ardapi.StatusOf(a.err) == http.StatusTooManyRequests: // All clients share our quota.
		u.pause(a)
	case retryAfter > 0, a.gotNoAnswer():
		if u.breaker.failed(a.isProbe, retryAfter > 0) {
			go u.checkHealth()
		}
	case a.answered:
		u.resume(a)
	default:
		u.breaker.inconclusive(a.isProbe)
	}
}

// checkHealth tells an upstream that is down from one that fails only for some client's
// queries, by sending a query that no client has chosen. No search waits for it.
func (u *Upstream) checkHealth() {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	// The number keeps a cache from answering for the upstream.
	query := ardapi.Query{Text: fmt.Sprint("health check ", time.Now().UnixMilli())}
	_, err := u.client.Search(ctx, ardapi.SearchRequest{Query: query, Federation: ardapi.FederationNone, PageSize: 1})
	if a := (attempt{isProbe: true, err: err, timedOut: ctx.Err() != nil}); a.gotNoAnswer() {
		u.pause(a)
	} else {
		u.resume(a)
	}
}

func (u *Upstream) pause(a attempt) {
	if u.breaker.startPause(a.isProbe, a.retryAfter()) {
		u.log.Warn("an upstream is failing, and is left out of searches until it recovers", zap.String("reason", a.reason()))
	}
}

func (u *Upstream) resume(a attempt) {
	if u.breaker.succeeded(a.isProbe) {
		u.log.Info("an upstream has recovered")
	}
}
