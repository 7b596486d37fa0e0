package index

import (
	"context"
	"errors"

	"go.uber.org/zap"
)

// Shared is an Index that is outside this process, and that other servers write to as well.
//
// Two servers may each hold other entries for a source, so a Shared index writes only what it
// reads from their common [Store]. Its Replace just notes that a source may have changed, and
// the Store must have the change by then. While a source is being written, a query may see a
// part of the change.
type Shared interface {
	Index
	// Watch keeps track of whether the index can answer, until ctx ends.
	Watch(ctx context.Context, store Store, log *zap.Logger)
	// Sync keeps the index equal to the store, until ctx ends. It must not be
	// called before Replace has been called for the store's sources.
	Sync(ctx context.Context, store Store)
	// Ready returns ErrUnavailable if there is no index that can answer.
	Ready(ctx context.Context) error
	// Flush writes a source now. When it returns nil, every server finds the source's entries.
	Flush(ctx context.Context, store Store, source string) error
	// Rebuild starts to build a new index in the background, unless one is being built.
	Rebuild(ctx context.Context, store Store) error
	// Status describes the index for an operator.
	Status() Status
	// Close releases the connections.
	Close()
}

// ErrUnknownSource means that this server cannot tell which entries a source has.
// A Shared index keeps those that another server has written.
var ErrUnknownSource = errors.New("the source's entries are not known")

// Store holds the entries that a Shared index is a copy of. It is the crawl results in Caddy's
// storage, less what this server's configuration leaves out.
type Store interface {
	// Sources returns the names of all sources, including those that other servers have just stored.
	Sources(ctx context.Context) ([]string, error)
	// Entries returns the entries that the index should have for a source, or ErrUnknownSource.
	// A source that is gone or excluded has none.
	Entries(ctx context.Context, source string) ([]Entry, error)
	// Excludes reports whether this server's configuration leaves out a source. Another server's
	// may list it, as during a rollout, so the index is slow to remove such a source.
	Excludes(source string) bool

	// Owner returns the same text on all servers that share the store, and on no others. An index
	// is marked with it, so that a registry with another store leaves that index alone.
	Owner(ctx context.Context) (string, error)
	// LockRebuild keeps the other servers from building an index for an alias until unlock is called.
	LockRebuild(ctx context.Context, alias string) (unlock func(), err error)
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
