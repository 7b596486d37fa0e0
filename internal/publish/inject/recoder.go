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

// recoder decompresses a page for a splicer, and compresses the splicer's output.
// It keeps the original bytes until it has output of its own, so that a page which
// needs no edit, or does not decompress, is passed on unchanged.
type recoder struct {
	coding  *coding
	splicer *splicer
	emit    func([]byte) error

	input       pushReader
	decoderDone bool
	decoderErr  error

	original []byte // the compressed input, until there is an encoder
	passing  bool   // the input is being passed on unchanged

	encoder   encoder // nil until the splicer emits
	unflushed bool    // the encoder has had input since its last flush
	encoded   bytes.Buffer

	pooled *[]byte // the buffer that original starts in, and encoded after it
}

// newRecoder sets up s for the decompressed page. The caller releases both.
func newRecoder(coding *coding, s *splicer, edit Edit, emit func([]byte) error) *recoder {
	c := &recoder{coding: coding, splicer: s, emit: emit}
	s.init(edit, c.encode)
	c.pooled = buffers.Get().(*[]byte)
	c.original = (*c.pooled)[:0]
	c.input.start(func(src io.Reader) {
		err := c.coding.decode(src, c.copyToSplicer)
		c.decoderDone, c.decoderErr = true, err
	})
	return c
}

func (c *recoder) release() {
	c.decoderErr = errReleased
	c.input.stop()
	if c.encoder != nil {
		c.encoder.Reset(nil)
		c.coding.encoders.Put(c.encoder)
	}
	buffers.Put(c.pooled)
}

func (c *recoder) copyToSplicer(decoded io.Reader) error {
	pooled := buffers.Get().(*[]byte)
	defer buffers.Put(pooled)
	for buf := (*pooled)[:chunkSize]; ; {
		n, err := decoded.Read(buf)
		if c.decoderErr != nil { // release was called during the read
			return c.decoderErr
		}
		if n > 0 {
			if err := c.splicer.write(buf[:n]); err != nil {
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

// encode compresses what the splicer emits.
func (c *recoder) encode(p []byte) error {
	if c.encoder == nil {
		if c.splicer.done() && c.splicer.inserted == 0 {
			return errUnchanged
		}
		c.original = nil
		c.encoded = *bytes.NewBuffer((*c.pooled)[:0])
		c.encoder = c.coding.encoders.Get().(encoder)
		c.encoder.Reset(&c.encoded)
	}
	c.unflushed = true
	if _, err := c.encoder.Write(p); err != nil || c.encoded.Len() < chunkSize {
		return err
	}
	return c.flushEncoder()
}

// flushEncoder emits all that the encoder has been given. Emitting may block on the
// client, and a flushed gzipEncoder holds little memory meanwhile.
func (c *recoder) flushEncoder() error {
	c.unflushed = false
	return errors.Join(c.encoder.Flush(), c.emitEncoded())
}

// emitEncoded passes on the encoder's output, which it produces in many small writes.
func (c *recoder) emitEncoded() error {
	if c.encoded.Len() == 0 {
		return nil
	}
	defer c.encoded.Reset()
	return c.emit(c.encoded.Bytes())
}

func (c *recoder) write(p []byte) error {
	if c.passing {
		return c.emit(p)
	}
	if c.encoder == nil {
		c.original = append(c.original, p...)
	}
	c.input.push(p)

	if c.encoder == nil {
		if c.decoderErr != nil || len(c.original) > searchLimit {
			return c.passOriginal()
		}
		return nil
	}
	// Browsers ignore a wrong checksum, so it must not cut the page short.
	if c.decoderErr != nil && !errors.Is(c.decoderErr, gzip.ErrChecksum) {
		return c.decoderErr
	}
	return nil
}

// passOriginal gives up on editing, and emits the input as it came.
func (c *recoder) passOriginal() error {
	if !c.splicer.done() {
		c.splicer.outcome = skipBroken
	}
	original := c.original
	c.passing, c.original = true, nil
	return c.emit(original)
}

func (c *recoder) flush() error {
	if c.passing {
		return nil
	}
	if err := c.splicer.flush(); err != nil || !c.unflushed {
		return err
	}
	return c.flushEncoder()
}

// close ends the page. A truncated or corrupt page gets no footer, so that the
// client's decoder notices the fault, as it would have without the edit.
func (c *recoder) close(complete bool) error {
	if c.passing {
		return nil
	}
	if !c.decoderDone {
		c.input.end()
	}
	complete = complete && c.decoderErr == nil
	err := c.splicer.close(complete)
	switch {
	case c.encoder == nil:
		return c.passOriginal()
	case err != nil:
		return err
	case !complete:
		return c.flush()
	}
	return errors.Join(c.encoder.Close(), c.emitEncoded())
}
