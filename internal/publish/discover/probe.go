package discover

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	// probeTimeout is shorter than the time that a manifest request waits, so one path
	// that hangs does not use all of it. A path that has timed out before gets
	// slowProbeTimeout.
	probeTimeout     = 4 * time.Second
	slowProbeTimeout = 15 * time.Second
)

// Probe is a request that may find a document or an MCP server.
type Probe struct {
	Path string `json:"path"`
	// Live means that the probe connects to the path as a running MCP server, instead of
	// sending a GET for a document.
	Live bool `json:"live,omitempty"`
}

func (p Probe) String() string {
	if p.Live {
		return "POST " + p.Path
	}
	return p.Path
}

// Hint names the likely cause of a missing document.
type Hint string

const (
	// HostRefused means that an MCP server rejects the site's Host header.
	HostRefused Hint = "host_refused"
	// Locked means that there may be an MCP server behind OAuth, but its metadata does not show it.
	Locked Hint = "locked"
	// WrongAddress means that the app expects another scheme or port than the listener's.
	WrongAddress Hint = "wrong_address"
)

// Report is the result of one probe, as the admin API shows it.
type Report struct {
	Probe
	// Outcome is Found, Absent or Failed. It is empty until the probe has been made.
	Outcome source.Outcome `json:"outcome"`
	Kind    derive.Kind    `json:"kind,omitempty"`
	Status  int            `json:"status,omitempty"`
	Detail  string         `json:"detail,omitempty"`
	Hint    Hint           `json:"hint,omitempty"`
	// Fix is the advice for HostRefused.
	Fix string `json:"fix,omitempty"`
}

// Describe returns the status and the reason for a probe that did not return a document.
func (r Report) Describe() string {
	if r.Status == 0 {
		return r.Detail
	}
	return strings.TrimSuffix(fmt.Sprintf("status %d, %s", r.Status, r.Detail), ", ")
}

// probeState is what is remembered about one probe between scans.
type probeState struct {
	Report
	// Document is the last good copy. It is kept when the probe fails.
	Document *Document `json:"-"`
	// Links holds the paths on this site that the home page or the API catalog links to.
	Links []string `json:",omitempty"`

	// Final is the path after redirects.
	Final string `json:",omitempty"`
	// Condition is the header for a conditional request to Final.
	Condition string `json:",omitempty"`
	// Sum is a hash of the response, which shows whether the document has changed.
	Sum uint64 `json:",omitempty"`

	// Due is set if the probe should be made, or made again.
	Due bool `json:",omitempty"`
	// Answered is set once the probe has found a document, or that there is none.
	Answered bool `json:",omitempty"`
	// Slow is set if the probe has timed out before, and TimedOut if it did so last time.
	Slow     bool `json:",omitempty"`
	TimedOut bool `json:",omitempty"`
	// Failures counts the consecutive failures, up to maxGuessAttempts.
	Failures int `json:",omitempty"`
	// Costly is set if the probe has no document, and was slow or failed last time.
	Costly bool  `json:",omitempty"`
	Retry  retry `json:",omitzero"`
}

// looksLikeUnknownPath reports whether the probe has failed in a way in which some apps
// answer a path that they do not know.
func (s probeState) looksLikeUnknownPath() bool {
	return s.TimedOut || s.Status == http.StatusInternalServerError || s.Detail == errClosed.Error()
}

var hashSeed = maphash.MakeSeed()

// probe makes a probe, and returns its new state. A failure of the probe itself is
// recorded in that state. An error is returned only if the whole scan should stop: a
// web.BusyError, source.ErrDeferred, or the error of ctx.
func (sc *scan) probe(ctx context.Context, last probeState) (probeState, error) {
	limit := probeTimeout
	if last.Slow {
		limit = slowProbeTimeout
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	state := last
	state.Status, state.Detail, state.Hint, state.Fix = 0, "", "", ""
	state.Due, state.TimedOut = false, false
	var err error
	if last.Live {
		err = sc.probeMCP(limited, &state)
	} else {
		err = sc.getDocument(limited, &state)
	}
	if ctx.Err() != nil || errors.Is(err, source.ErrDeferred) {
		return last, errors.Join(ctx.Err(), err)
	}

	reason, absent := errors.AsType[noDocumentError](err)
	switch {
	case absent:
		report := Report{Probe: state.Probe, Outcome: source.Absent, Status: state.Status, Detail: string(reason), Hint: state.Hint, Fix: state.Fix}
		state = probeState{Report: report, Links: state.Links, Answered: true}
	case err == nil:
		state.Outcome = source.Found
		state.Kind = state.Document.Document.Kind
		state.Answered = true
		state.Failures = 0
	default:
		state.Outcome = source.Failed
		state.Failures = min(last.Failures+1, maxGuessAttempts)
		state.Detail = fmt.Sprintf("%.300v", err)
		if limited.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			state.Status, state.Detail = 0, "no answer within "+limit.String()
			state.Slow, state.TimedOut = true, true
		}
	}
	state.Retry = nextRetry(last, state)
	switch {
	case errors.Is(err, errExcluded):
		// No request was made, so there is nothing to count or to try again.
		state.Retry = retry{}
	case err == nil && state.Sum == last.Sum && last.Document != nil:
		sc.OnRead(source.Unchanged)
	default:
		sc.OnRead(state.Outcome)
	}
	if _, busy := errors.AsType[web.BusyError](err); busy {
		return state, err
	}
	return state, nil
}

var (
	// errStatus has no text, because the status code in the report already describes the
	// failure.
	errStatus = errors.New("")
	errClosed = errors.New("the app closed the connection")
)

// statusError returns the error for an unexpected status. It is a noDocumentError, unless
// the status suggests a temporary failure.
func statusError(status int, header http.Header) error {
	switch {
	case header.Get("Proxy-Status") == routes.ConnectionTerminated:
		return errClosed
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return errStatus
	}
	return noDocumentError("")
}

const errPlumbing noDocumentError = "it describes only Gradio's own routes"

// getDocument sends a GET for state.Path, and updates state with the result.
func (sc *scan) getDocument(ctx context.Context, state *probeState) error {
	resp := sc.get(ctx, *state)
	state.Status, state.Hint = resp.status, resp.hint
	switch {
	case resp.err == nil && resp.status == http.StatusNotModified && state.Document != nil:
		return nil
	case resp.err == nil && resp.status != http.StatusOK:
		resp.err = statusError(resp.status, resp.header)
	}
	if _, absent := errors.AsType[noDocumentError](resp.err); (resp.err == nil || absent) && slices.Contains(linkPages, state.Path) {
		state.Links = sc.linksOf(resp)
	}
	if resp.err != nil {
		return resp.err
	}

	if sum := maphash.Bytes(hashSeed, resp.body) ^ maphash.String(hashSeed, resp.final); state.Document == nil || sum != state.Sum {
		at := derive.Location{Host: sc.Client.Host, Path: state.Path, Final: resp.final}
		if len(sc.Exclude) > 0 {
			at.Exclude = Exclusion(sc.Client.Excludes, sc.prefixes, state.Path)
		}
		doc, err := derive.Read(resp.body, at)
		if err == nil && doc.IsPlumbing && !sc.isConfigured(state.Path) {
			return errPlumbing
		}
		// A home page may contain any text, so one that does not parse is not a broken
		// document.
		if errors.Is(err, derive.ErrUnknown) || err != nil && state.Path == homePage && state.Document == nil {
			return noDocumentError(derive.ErrUnknown.Error())
		} else if err != nil {
			return err
		}
		state.Document, state.Sum = &Document{Probe: state.Probe, Document: doc}, sum
	}
	state.Final, state.Condition = resp.final, web.Condition(resp.header)
	return nil
}
