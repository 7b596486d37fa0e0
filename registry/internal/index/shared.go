package index

import (
	"context"
	"errors"

	"go.uber.org/zap"
)

// Shared is an Index that is outside this process, and that other servers write to as well.
//
// Its Replace only notes that a source may have changed, and returns at once. Sync
// then reads the entries from the Record and writes them, so the Record must have
// them first. While a source is being written, a query may see a part of the change.
type Shared interface {
	Index
	// Watch keeps track of whether the index can answer, until ctx ends.
	Watch(ctx context.Context, rec Record, log *zap.Logger)
	// Sync keeps the index equal to the record, until ctx ends. It must not be
	// called before Replace has been called for the record's sources.
	Sync(ctx context.Context, rec Record)
	// Ready returns ErrUnavailable if there is no index that can answer.
	Ready(ctx context.Context) error
	// Flush writes a source now. When it returns nil, every server finds the source's entries.
	Flush(ctx context.Context, rec Record, source string) error
	// Rebuild starts to build a new index in the background, unless one is being built.
	Rebuild(ctx context.Context, rec Record) error
	// Status describes the index for an operator.
	Status() Status
	// Close releases the connections.
	Close()
}

// ErrUnknownSource means that this server cannot tell which entries a source has.
// A Shared index keeps those that another server has written.
var ErrUnknownSource = errors.New("the source's entries are not known")

// Record gives a Shared index the data that it is derived from: the records of all sources
// in Caddy's storage.
type Record interface {
	// Owner returns a text that is the same for all servers that share this record, and for no others.
	Owner(ctx context.Context) (string, error)
	// Lock keeps the other servers from building an index until unlock is called.
	Lock(ctx context.Context) (unlock func(), err error)
	// Sources returns the names of all sources, including those that other servers have just stored.
	Sources(ctx context.Context) ([]string, error)
	// Excludes reports whether this server's configuration leaves out a source. It reports false if it cannot tell.
	Excludes(source string) bool
	// Entries reads a source's entries from the storage. It may return ErrUnknownSource.
	Entries(ctx context.Context, source string) ([]Entry, error)
}

// Status is the state of a Shared index, as one server last saw it.
type Status struct {
	Alias string `json:"alias"`
	// Index is the index that answers searches, and Building the one that is to replace it.
	Index    string `json:"index,omitempty"`
	Building string `json:"building,omitempty"`
	Entries  int    `json:"entries"`
	// PendingSources counts the sources that this server has yet to write, or to compare with the index.
	PendingSources int    `json:"pending_sources"`
	Error          string `json:"error,omitempty"`
}
