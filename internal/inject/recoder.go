package inject

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
)

var (
	errUnchanged = errors.New("the page needs no edit")
	errReleased  = errors.New("the response is over")
)

// recoder decodes a compressed page for a splicer, and compresses what comes out
// of that. It keeps the original until it has something of its own to send, so
// that a page which needs no edit, or does not decode, goes out as it came.
type recoder struct {
	pump
	coding *coding
	page   *splicer
	emit   func([]byte) error
	// eager is set for a body of known length. A proxy never flushes one, and counts
	// on each write going out as it comes.
	eager bool

	done     bool  // the decoder has returned,
	err      error // with this error
	original []byte
	verbatim bool    // the original is being passed on
	encoder  encoder // nil until the splicer emits
	dirty    bool    // the encoder holds bytes that a flush would release
	encoded  bytes.Buffer
	pooled   *[]byte // what original, and then encoded, started as
}

func (c *recoder) open() {
	c.pooled = buffers.Get().(*[]byte)
	c.original = (*c.pooled)[:0]
	c.start(func(src io.Reader) {
		err := c.coding.decode(src, c.copyToPage)
		c.done, c.err = true, err
	})
}

func (c *recoder) release() {
	c.err = errReleased
	c.stop()
	if c.encoder != nil {
		c.encoder.Reset(nil)
		c.coding.encoders.Put(c.encoder)
	}
	buffers.Put(c.pooled)
}

func (c *recoder) copyToPage(decoded io.Reader) error {
	pooled := buffers.Get().(*[]byte)
	defer buffers.Put(pooled)
	for buf := (*pooled)[:chunkSize]; ; {
		n, err := decoded.Read(buf)
		if c.err != nil {
			return c.err
		}
		if n > 0 {
			if err := c.page.write(buf[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// encode takes what the splicer emits.
func (c *recoder) encode(p []byte) error {
	if c.encoder == nil {
		if c.page.decided() && c.page.added == 0 {
			return errUnchanged
		}
		c.encoder = c.coding.encoders.Get().(encoder)
		c.original, c.encoded = nil, *bytes.NewBuffer((*c.pooled)[:0])
		c.encoder.Reset(&c.encoded)
	}
	c.dirty = true
	if _, err := c.encoder.Write(p); err != nil || c.encoded.Len() < chunkSize {
		return err
	}
	return c.send()
}

// send passes on what the encoder has produced in many small writes.
func (c *recoder) send() error {
	if c.encoded.Len() == 0 {
		return nil
	}
	defer c.encoded.Reset()
	return c.emit(c.encoded.Bytes())
}

func (c *recoder) write(p []byte) error {
	if c.verbatim {
		return c.emit(p)
	}
	if c.encoder == nil {
		c.original = append(c.original, p...)
	}
	c.push(p)
	switch {
	case c.encoder != nil && c.err != nil && !errors.Is(c.err, gzip.ErrChecksum): // which browsers overlook
		return c.err
	case c.encoder != nil && c.eager && !c.done:
		return c.flush()
	case c.encoder != nil:
	case c.err != nil || len(c.original) > searchLimit:
		return c.passOriginal()
	}
	return nil
}

func (c *recoder) passOriginal() error {
	if !c.page.decided() {
		c.page.outcome = skipBroken
	}
	original := c.original
	c.verbatim, c.original = true, nil
	return c.emit(original)
}

func (c *recoder) flush() error {
	if c.verbatim {
		return nil
	}
	if err := c.page.flush(); err != nil || !c.dirty {
		return err
	}
	c.dirty = false
	return errors.Join(c.encoder.Flush(), c.send())
}

// close ends the page. One that was cut short or is corrupt gets no footer, so
// the client's decoder notices as it would have without the edit.
func (c *recoder) close(whole bool) error {
	if c.verbatim {
		return nil
	}
	if !c.done {
		c.end()
	}
	whole = whole && c.err == nil
	err := c.page.close(whole)
	switch {
	case c.encoder == nil:
		return c.passOriginal()
	case err != nil:
		return err
	case !whole:
		return c.flush()
	}
	return errors.Join(c.encoder.Close(), c.send())
}
