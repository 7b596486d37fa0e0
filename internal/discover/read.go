package discover

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/field"
	"github.com/caddyard/caddy-ard/internal/source"
)

const (
	// timeout is short enough that one hanging path does not use up the wait of a
	// manifest request. A path that has missed it once gets slowTimeout.
	timeout     = 4 * time.Second
	slowTimeout = 15 * time.Second
)

// Report is what an operator is told of one path.
type Report struct {
	Path string `json:"path"`
	// Outcome is Found, Absent or Failed. It is empty until the path has been asked for.
	Outcome source.Outcome `json:"outcome"`
	Kind    derive.Kind    `json:"kind,omitempty"`
	Status  int            `json:"status,omitempty"`
	Detail  string         `json:"detail,omitempty"`
}

// Describe says why there is no new document.
func (r Report) Describe() string {
	if r.Status == 0 {
		return r.Detail
	}
	return strings.TrimSuffix(fmt.Sprintf("status %d, %s", r.Status, r.Detail), ", ")
}

// Read is all that is known of one path.
type Read struct {
	Report
	// Document is the last good copy, which outlasts a failure.
	Document *derive.Document `json:"-"`

	// Final is where redirects led. Condition and Sum identify the answer there.
	Final     string `json:",omitempty"`
	Condition string `json:",omitempty"`
	Sum       uint64 `json:",omitempty"`

	Due      bool `json:",omitempty"` // it is to be asked for
	Answered bool `json:",omitempty"` // it has been found, or known to be absent
	Slow     bool `json:",omitempty"` // it has timed out before
	TimedOut bool `json:",omitempty"` // it did so last time
	Failures int  `json:",omitempty"` // in a row, up to maxGuesses
}

var seed = maphash.MakeSeed()

// read asks for last.Path again. The error is for the whole scan: a BusyError,
// ErrDeferred, or that of ctx.
func (s *Scanner) read(ctx context.Context, last Read) (Read, error) {
	if err := source.Pace(ctx); err != nil {
		return last, err
	}
	limit := timeout
	if last.Slow {
		limit = slowTimeout
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	a := s.Client.get(limited, last)
	if ctx.Err() != nil || errors.Is(a.err, source.ErrDeferred) {
		return last, errors.Join(ctx.Err(), a.err)
	}
	timedOut := limited.Err() != nil && (a.err != nil || a.status == http.StatusGatewayTimeout)
	if _, certain := errors.AsType[noDocumentError](a.err); timedOut && !certain {
		a = answer{err: errors.New("no answer within " + limit.String())}
		last.Slow = true
	}

	read := s.classify(last, a)
	read.TimedOut = timedOut && read.Outcome == source.Failed
	s.OnRead(read.Outcome)
	if read.Outcome == source.Unchanged {
		read.Outcome = source.Found
	}
	if _, busy := errors.AsType[source.BusyError](a.err); busy {
		return read, a.err
	}
	return read, nil
}

// classify returns what is known of a path after an answer.
func (s *Scanner) classify(last Read, a answer) Read {
	read := last
	read.Status, read.Detail, read.Due = a.status, "", false
	failed := func(err error) Read {
		if read.Outcome, read.Failures = source.Failed, min(last.Failures+1, maxGuesses); err != nil {
			read.Detail = fmt.Sprintf("%.300v", err)
		}
		return read
	}
	absent := func(detail string) Read {
		return Read{Report: Report{Path: last.Path, Outcome: source.Absent, Status: a.status, Detail: detail}, Answered: true}
	}
	reason, certain := errors.AsType[noDocumentError](a.err)
	switch {
	case certain:
		return absent(string(reason))
	case a.err != nil, a.status >= 500, a.status == http.StatusRequestTimeout, a.status == http.StatusTooManyRequests:
		return failed(a.err)
	case a.status == http.StatusNotModified && last.Document != nil:
		read.Outcome, read.Failures = source.Unchanged, 0
		return read
	case a.status != http.StatusOK:
		return absent("")
	}

	sum := maphash.Bytes(seed, a.body) ^ maphash.String(seed, a.final)
	if read.Outcome = source.Unchanged; last.Document == nil || sum != last.Sum {
		doc, err := derive.Read(a.body, derive.Location{Host: s.Client.Host, Path: last.Path, Final: a.final})
		if errors.Is(err, derive.ErrUnknown) {
			return absent(err.Error())
		} else if err != nil {
			return failed(err)
		}
		read.Outcome, read.Document, read.Kind, read.Sum = source.Found, doc, doc.Kind, sum
	}
	read.Final, read.Condition, read.Answered, read.Failures = a.final, field.Condition(a.header), true, 0
	return read
}
