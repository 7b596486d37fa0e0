// Package source keeps the last good copy of a document up to date, wherever the
// document comes from.
//
// A [Source] only reads. A [Refresher] decides when to read: it shares one read
// among all requests, backs off after failures, obeys a [Limiter], and saves the
// copies in a [Folder]. Nothing runs on a timer. Instead, a request that finds a
// copy due for a refresh starts a read in the background.
package source

import (
	"context"
	"time"
)

// Source reads a host's document. It leaves caching, locking and scheduling to
// the Refresher.
type Source interface {
	// Read must return soon after ctx is done. After an error, the last good copy
	// stays in service. A source that reads its document in parts may return both
	// a Result and an error.
	Read(ctx context.Context, req Request) (Result, error)
}

// Func adapts a function to the Source interface.
type Func func(ctx context.Context, req Request) (Result, error)

// Read calls f.
func (f Func) Read(ctx context.Context, req Request) (Result, error) { return f(ctx, req) }

// Request tells a source what to read.
type Request struct {
	Host string
	// Previous is the last good copy, if there is one. After a restart it comes
	// from disk, and Version is empty.
	Previous Data
	// Version and Progress are the ones that the source returned last.
	Version  string
	Progress Progress
	// Invalidated means that nothing which the source has returned may be taken as current.
	Invalidated bool
}

// Outcome says how a read ended.
type Outcome string

// The outcomes. They are also the values of a metric's label.
const (
	Found     Outcome = "found"
	Unchanged Outcome = "unchanged"
	Absent    Outcome = "absent"
	Failed    Outcome = "failed"
)

// Result is a source's answer.
type Result struct {
	// Outcome is Found, Unchanged or Absent. It is empty if the whole read failed.
	Outcome Outcome
	Body    []byte
	// Version is passed back to the source in the next Request.
	Version string
	// Progress is nil unless the source keeps its own schedule.
	Progress Progress
}

// Progress is the immutable state of a source that keeps its own schedule. It is stored
// together with the copy, so that a discarded read changes neither.
type Progress interface {
	// Complete reports whether the whole document has been read.
	Complete() bool
	// ConfirmedAt returns when the whole document was last known to be current, or zero.
	ConfirmedAt() time.Time
	// Next returns when the next read is due. Unless unasked is set, that read waits for a
	// request, and a failure's back-off takes the place of the time.
	Next() (at time.Time, unasked bool)
	// MemorySize returns the number of bytes that the state keeps in memory.
	MemorySize() int
}

// Policy holds the settings that differ between kinds of source.
type Policy struct {
	// Refresh is how long after a read the next one is due.
	Refresh time.Duration
	// Timeout limits one call of Source.Read, unless it is zero.
	Timeout time.Duration
	// Local marks a source that needs no network. A manifest request waits for every
	// read of such a source, and a page waits briefly for the first read.
	Local bool
	// ExpiresOnReload marks a source whose answer depends on Caddy's configuration,
	// so that it has to be read again after a reload.
	ExpiresOnReload bool
	// SaveOnFailure keeps a copy on disk only while its source fails. It is for a source
	// that is on disk itself, whose documents would otherwise all be there twice.
	SaveOnFailure bool
}
