package inject

import (
	"bytes"
	"errors"
	"slices"
)

// serverBuffer is how much of a response net/http holds until it is flushed.
const serverBuffer = 4 << 10

var errOtherOutput = errors.New("a page's compression could not be repeated")

// replayer edits a compressed page. While the page agrees with a recording, byte for byte, it sends
// the recorded edit. Otherwise a recoder takes over.
//
// It holds nothing back. A compressed stream can only be continued where its encoder was flushed,
// so the recoder also takes over if the app pauses at a place where the recording does not.
type replayer struct {
	key     uint64
	coding  *coding
	edit    Edit
	splicer *splicer
	emit    func([]byte) error
	// declared is the page's Content-Length, or -1. The reverse proxy never flushes a body
	// that has one, or any that comes over FastCGI, and expects each write to reach the client.
	declared int64

	// known is nil once the recoder has taken over. reached counts the pauses of known that have been sent.
	known   *recording
	reached int
	recoder *recoder
	// err is set if the recoder has failed to take over.
	err error

	// paused is how much had been received at the last pause.
	received, paused, sent int
	// arrived holds what the recoder has been given, and pauses where it was flushed, for as long as
	// the page may be recorded.
	arrived    []byte
	pauses     []int
	isTooLarge bool
}

func (r *replayer) init() {
	if r.known = recordingAt(r.key, r.edit); r.known == nil {
		r.err = r.takeOver()
	}
}

func (r *replayer) release() {
	if r.recoder != nil {
		r.recoder.release()
	}
}

// passing reports whether the page is being passed on unchanged.
func (r *replayer) passing() bool { return r.recoder != nil && r.recoder.passing }

// editedLength returns the length of the edited page once all of a recorded one has arrived, and otherwise 0.
func (r *replayer) editedLength() int {
	if r.known == nil || r.received != len(r.known.original) || int64(r.received) != r.declared {
		return 0
	}
	return len(r.known.edited)
}

func (r *replayer) send(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	r.sent += len(p)
	return r.emit(p)
}

// takeOver starts the recoder, and brings it to where the page is.
func (r *replayer) takeOver() error {
	known, done := r.known, 0
	r.known = nil
	if r.reached == 0 {
		r.recoder = newRecoder(r.coding, r.splicer, r.edit, r.send)
	} else {
		// The encoder must be in the state in which it has made the bytes that the client has.
		var repeated []byte
		r.recoder = newRepeatableRecoder(r.coding, r.splicer, r.edit, func(p []byte) error {
			repeated = append(repeated, p...)
			return nil
		})
		var err error
		if done, err = known.feed(r.recoder, r.reached, func() {}); err != nil || !bytes.Equal(repeated, known.edited[:r.sent]) {
			return errOtherOutput
		}
		r.recoder.emit = r.send
	}
	if r.received == 0 {
		return nil
	}
	r.arrived = slices.Clone(known.original[:r.received])
	return r.recoder.write(known.original[done:r.received])
}

func (r *replayer) write(p []byte) error {
	if r.known != nil && !bytes.HasPrefix(r.known.original[r.received:], p) {
		r.err = r.takeOver()
	}
	if r.err != nil {
		return r.err
	}
	r.received += len(p)
	if r.known == nil {
		r.isTooLarge = max(r.declared, int64(r.received)) > maxRecorded || r.sent > maxRecordedEdit || len(r.pauses) >= maxPauses
		if r.isTooLarge || r.passing() {
			r.arrived = nil
		} else {
			r.arrived = append(r.arrived, p...)
		}
		if err := r.recoder.write(p); err != nil {
			return err
		}
	}
	switch {
	case r.declared < 0 && r.received-r.paused < serverBuffer:
		return nil // A flush may follow, and without one these bytes could wait in the server too.
	case r.known != nil && r.received < serverBuffer, r.editedLength() > 0:
		return nil // These bytes would wait in the server too, or are the last.
	}
	// Until the recoder has output, the page may still turn out to need no edit, and keep its bytes.
	if err := r.pause(); err != nil || r.known != nil || r.recoder.encoder == nil || r.recoder.decoderDone {
		return err
	}
	return r.recoder.flush()
}

func (r *replayer) flush() error {
	if err := r.pause(); err != nil || r.known != nil {
		return err
	}
	return r.recoder.flush()
}

// pause is called when the client must get what has arrived. It sends that from the recording, or
// has the recoder take over.
func (r *replayer) pause() error {
	if r.received == 0 {
		return nil
	}
	if !r.isTooLarge && r.received > r.paused {
		r.pauses = append(r.pauses, r.received)
	}
	r.paused = r.received
	if r.known != nil {
		if i, found := slices.BinarySearch(r.known.pauses, r.received); found {
			r.reached = i + 1
			return r.send(r.known.edited[r.sent:r.known.emitted[i]])
		}
		r.err = r.takeOver()
	}
	return r.err
}

func (r *replayer) close(complete bool) error {
	if r.known != nil {
		if complete && r.received == len(r.known.original) {
			r.splicer.outcome = Edited
			return r.send(r.known.edited[r.sent:])
		}
		r.err = r.takeOver()
	}
	if r.err != nil {
		return r.err
	}
	err := r.recoder.close(complete)
	if err == nil && complete && r.recoder.decoderErr == nil && r.splicer.outcome == Edited && !r.isTooLarge && r.sent <= maxRecordedEdit {
		noteMiss(r.key, r.coding, r.edit, r.arrived, r.pauses)
	}
	return err
}
