package inject

import (
	"bytes"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/maypok86/otter/v2"
)

const (
	// maxRecorded is the most compressed bytes that a page may have to be remembered, and
	// maxRecordedEdit the same once it is edited.
	maxRecorded     = 256 << 10
	maxRecordedEdit = 1 << 20
	// maxPauses is the most places within a page at which a recording can pause.
	maxPauses = 32
	// recordingsSize bounds the memory of all recordings in the process.
	recordingsSize = 32 << 20
)

// recording is a compressed page as it has arrived, and what a recoder makes of it. It never changes.
type recording struct {
	original, edited []byte
	// pauses holds the places in original at which the recoder was flushed. At pauses[i] it had
	// emitted emitted[i] bytes, which depend on nothing that comes later.
	pauses, emitted []int
	head            Head
	markup          []byte
}

// remembered is what is known of the page at one address, in one coding.
type remembered struct {
	*recording // may be nil
	// lastMiss is a hash of the last page that had to be recoded, and of its pauses.
	lastMiss uint64
}

var (
	seed = maphash.MakeSeed()
	// recordings is keyed by a hash of the address. That only finds a recording, and the bytes that
	// arrive decide whether it is used, so all sites and configurations can share it.
	recordings = otter.Must(&otter.Options[uint64, remembered]{
		MaximumWeight: recordingsSize,
		Weigher: func(_ uint64, r remembered) uint32 {
			size := 1 << 10
			if r.recording != nil {
				size += len(r.original) + len(r.edited) + len(r.markup) + len(r.head.Base)
			}
			return uint32(size)
		},
	})
)

// recordingAt returns the recording for a key, if it has the markup that edit would insert.
func recordingAt(key uint64, edit Edit) *recording {
	if known, _ := recordings.GetIfPresent(key); known.recording != nil && bytes.Equal(edit.Markup(known.head), known.markup) {
		return known.recording
	}
	return nil
}

// noteMiss is told of each whole page that has been recoded. It records one that comes twice in a
// row, so that a page which differs each time costs no more than a hash.
func noteMiss(key uint64, c *coding, edit Edit, original []byte, pauses []int) {
	hash := maphash.Bytes(seed, original)
	for _, at := range pauses {
		hash = maphash.Comparable(seed, [2]uint64{hash, uint64(at)}) //nolint:gosec // it is not negative
	}
	known, _ := recordings.GetIfPresent(key)
	if known.lastMiss == hash {
		// The same page arrives in different pieces, depending on the network.
		if known.recording != nil && bytes.Equal(known.original, original) && len(known.pauses)+len(pauses) <= maxPauses {
			pauses = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known.pauses, pauses))))
		}
		known.recording = record(c, edit, original, pauses)
	}
	recordings.Set(key, remembered{known.recording, hash})
}

// record recodes a page. It returns nil if that does not give an edited page.
func record(c *coding, edit Edit, original []byte, pauses []int) *recording {
	rec := &recording{original: slices.Clone(original), pauses: pauses}
	var s splicer
	recoder := newRepeatableRecoder(c, &s, edit, func(p []byte) error {
		rec.edited = append(rec.edited, p...)
		return nil
	})
	defer s.release()
	defer recoder.release()
	done, err := rec.feed(recoder, len(pauses), func() { rec.emitted = append(rec.emitted, len(rec.edited)) })
	if errors.Join(err, recoder.write(original[done:]), recoder.close(true), recoder.decoderErr) != nil || s.outcome != Edited {
		return nil
	}
	rec.edited, rec.head, rec.markup = slices.Clone(rec.edited), s.head, edit.Markup(s.head)
	return rec
}

// newRepeatableRecoder returns a recoder whose output depends only on the calls that it gets.
func newRepeatableRecoder(c *coding, s *splicer, edit Edit, emit func([]byte) error) *recoder {
	edit.Heads = nil
	return newRecoder(c, s, edit, emit)
}

// feed gives a recoder the page up to its nth pause, calls paused at each, and returns how many bytes that is.
func (rec *recording) feed(to *recoder, n int, paused func()) (done int, _ error) {
	for _, at := range rec.pauses[:n] {
		if err := errors.Join(to.write(rec.original[done:at]), to.flush()); err != nil {
			return done, err
		}
		paused()
		done = at
	}
	return done, nil
}
