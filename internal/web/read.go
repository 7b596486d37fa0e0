package web

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"
)

// LargeSize is the size from which a document counts as large.
const LargeSize = 1 << 20

var largeGate = semaphore.NewWeighted(1)

// AdmitDocument waits until the process may work on a document of a size. Parsing or merging
// takes many times that size in memory, so large documents take turns. The caller must do no
// I/O until it calls done, or one slow peer would hold up all the others.
func AdmitDocument(ctx context.Context, size int) (done func(), err error) {
	if size < LargeSize {
		return func() {}, nil
	}
	if err := largeGate.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { largeGate.Release(1) }, nil
}

type onLargeKey struct{}

// OnLarge returns a context whose reads call allow when they find a document to be large,
// and stop if it returns an error.
func OnLarge(ctx context.Context, allow func() error) context.Context {
	return context.WithValue(ctx, onLargeKey{}, allow)
}

// CheckSize calls the function that OnLarge has put in ctx, if size is large.
func CheckSize(ctx context.Context, size int) error {
	if allow, ok := ctx.Value(onLargeKey{}).(func() error); ok && size >= LargeSize {
		return allow()
	}
	return nil
}

// TooLargeError is the error for a document that exceeds a limit. Its value is the
// limit in bytes.
type TooLargeError int64

func (e TooLargeError) Error() string {
	return fmt.Sprintf("the document is past the limit of %d MiB", e>>20)
}

// ReadAll reads a document of at most limit bytes, which must be a whole number of
// MiB. length is the expected length, or negative if that is unknown. It obeys CheckSize.
func ReadAll(ctx context.Context, r io.Reader, length, limit int64) ([]byte, error) {
	if length > limit {
		return nil, TooLargeError(limit)
	}
	if err := CheckSize(ctx, int(length)); err != nil {
		return nil, err
	}
	body := bytes.NewBuffer(make([]byte, 0, max(length, 0)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(r, min(LargeSize, limit+1)))
	if err == nil && body.Len() == LargeSize {
		if err = CheckSize(ctx, LargeSize); err == nil {
			_, err = body.ReadFrom(io.LimitReader(r, limit+1-LargeSize))
		}
	}
	if int64(body.Len()) > limit {
		return nil, TooLargeError(limit)
	}
	return body.Bytes(), err
}
