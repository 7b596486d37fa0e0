package source

import (
	"sync"
	"time"
)

// Copy is a good document together with the value that was parsed from it. The
// zero value is no document.
type Copy[T any] struct {
	Data
	Value T

	// lastResort is set if Parse returned ErrLastResort for the document.
	lastResort bool
}

// Status is what is known of one host's document at one moment.
type Status[T any] struct {
	// Copy is the last good copy, if there is one.
	Copy Copy[T]
	// Version and Progress are the ones that the source returned last.
	Version  string
	Progress Progress
	// Err says why the last read failed, or why its document was refused.
	Err error
	// Complete means that the whole document has been read, or is known to be absent.
	Complete bool

	// invalidated is set from an invalidation until the source next gives a result.
	invalidated bool
	// confirmedAt is when the source last confirmed the copy or its absence.
	confirmedAt instant
}

// HasCopy reports whether there is a good copy.
func (s Status[T]) HasCopy() bool { return !s.Copy.IsZero() }

// Age returns how long ago the source last confirmed the copy or its absence. It
// reports false if the source never has.
func (s Status[T]) Age() (time.Duration, bool) {
	return time.Duration(now() - s.confirmedAt), s.confirmedAt != 0
}

// Attempted reports whether any read has ended, with success or not.
func (s Status[T]) Attempted() bool { return s.Err != nil || !s.unread() }

// MemorySize returns the number of bytes that the status keeps in memory, apart
// from the struct itself.
func (s Status[T]) MemorySize() int {
	size := len(s.Copy.gzip) + len(s.Version)
	if s.Progress != nil {
		size += s.Progress.MemorySize()
	}
	return size
}

// unread reports whether the source has neither given a document nor said that there is none.
func (s Status[T]) unread() bool { return !s.HasCopy() && s.confirmedAt == 0 }

// toSave returns what the disk should hold, which is zero for nothing.
func (s Status[T]) toSave(p Policy) Data {
	if p.SaveOnFailure && s.Err == nil {
		return Data{}
	}
	return s.Copy.Data
}

// State is the Status of one host's document, and the schedule of its reads. The
// zero value has never been read. There may be a million states, so the struct is
// small and points to as few objects as it can.
type State[T any] struct {
	mu     sync.Mutex
	status Status[T]
	// reading is the read in progress. Only that read may change the state, so
	// setting this to nil discards its result.
	reading *read[T]
	refused *refusal

	// dueAt is when the next read is due. It is zero if there has been no read yet,
	// or the last one has been invalidated.
	dueAt instant
	// epoch identifies the newest configuration that has used the state, and
	// unloaded is closed when that configuration ends.
	unloaded <-chan struct{}
	epoch    uint32
	// savedOn is the day on which the copy on disk was last known to be current.
	savedOn uint16
	// failures counts the reads in a row that have failed.
	failures uint8
	// hadCopy is set if there has ever been a good copy.
	hadCopy bool
}

// refusal remembers a document that Parse refused, so that it is parsed only once.
type refusal struct {
	sum uint64
	err error
}

// Status returns what is known now. It starts no read.
func (s *State[T]) Status() Status[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// StoreWithCopy returns a string equal to extra. If the copy is small, the result, the
// copy and the version are moved into one allocation. The garbage collector then has
// one object to mark for the host instead of three.
func (s *State[T]) StoreWithCopy(extra string) string {
	const small = 2 << 10 // each of the three keeps the others in memory
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.MemorySize() > small {
		return extra
	}
	copyEnd, versionEnd := len(s.status.Copy.gzip), len(s.status.Copy.gzip)+len(s.status.Version)
	joined := s.status.Copy.gzip + s.status.Version + extra
	s.status.Copy.gzip, s.status.Version = joined[:copyEnd], joined[copyEnd:versionEnd]
	return joined[versionEnd:]
}

// SaveIn writes the present copy to a store. It makes up for the writes that the store has
// ignored while it was read-only.
func (s *State[T]) SaveIn(store *Store, host string) {
	if store == nil {
		return
	}
	// The copy is taken under the file's lock, so that it cannot replace a newer one.
	path, lock := store.file(host)
	lock.Lock()
	defer lock.Unlock()
	store.write(host, path, s.Status().Copy.Data)
}

// Invalidate makes the next manifest request read the document again and wait for
// it. The result of a read in progress is discarded.
func (s *State[T]) Invalidate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.invalidate()
}

// Reset invalidates the state and forgets the copy.
func (s *State[T]) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.invalidate()
	s.status, s.refused = Status[T]{}, nil
}

// needsFirstRead reports whether no read has ended since the state was made or invalidated.
func (s *State[T]) needsFirstRead() bool { return s.dueAt == 0 }

func (s *State[T]) invalidate() {
	s.cancelRead()
	s.dueAt, s.failures, s.status.invalidated = 0, 0, true
}

func (s *State[T]) cancelRead() {
	if s.reading != nil {
		s.reading.cancel()
		s.reading = nil
	}
}

// instant is a point in time, in nanoseconds since longAgo. It takes a third of
// the memory of a time.Time. Zero means never.
type instant int64

// overdue is a due time that has passed but, unlike zero, does not invalidate the copy.
const overdue instant = 1

// longAgo is the origin of instants. It has a monotonic clock reading, and it lies before
// the fake time of testing/synctest, so that instants are positive in tests too.
var longAgo = time.Now().Add(-100 * 365 * 24 * time.Hour)

func now() instant { return instant(time.Since(longAgo)) }

func instantOf(t time.Time) instant {
	if t.IsZero() {
		return 0
	}
	return now().add(time.Until(t))
}

func (i instant) add(d time.Duration) instant {
	const longest = 100 * 365 * 24 * time.Hour // more could overflow
	return i + instant(min(d, longest))
}

// day returns a number that changes every 24 hours, and is never zero.
func (i instant) day() uint16 { return uint16(i/instant(24*time.Hour)) | 1<<15 } //nolint:gosec // it may wrap
