package crawl

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// freeBytes is how much a crawl may read without a slot, so most never wait.
const freeBytes = 32 << 10

// slotSizes says how many crawls may hold how many bytes at once. Each size has slots of its own,
// so that slow senders of large documents do not hold up smaller ones. The last takes all the rest.
var slotSizes = []slotSize{{256 << 10, 96}, {web.LargeSize, 16}, {0, 4}}

type slotSize struct{ bytes, count int }

var errNoSlot = errors.New("the registry is busy with other large documents")

// WasBusy reports whether a crawl has failed for the registry's lack of memory, and not for its source.
func WasBusy(rec *record.Record) bool {
	return rec.State == record.Failing && slices.ContainsFunc(rec.Findings, func(f manifest.Finding) bool { return f.Message == errNoSlot.Error() })
}

// budget bounds the memory of the documents that crawls hold. It has a semaphore for each of slotSizes.
type budget []chan struct{}

func newBudget() (b budget) {
	for _, size := range slotSizes {
		b = append(b, make(chan struct{}, size.count))
	}
	return b
}

// share is one crawl's part of a budget. It lasts for the whole crawl, because a document's
// entries stay in memory while the next one is fetched.
type share struct {
	budget budget
	// slots is how many of slotSizes it covers. It holds a slot of only the last of those.
	slots int
}

// grow waits until the share covers a size. It only ever waits for a larger slot than it
// has, so crawls cannot wait for each other in a circle.
func (s *share) grow(ctx context.Context, size int) error {
	at := slices.IndexFunc(slotSizes, func(slot slotSize) bool { return size <= slot.bytes || slot.bytes == 0 })
	if size <= freeBytes || at < s.slots {
		return nil
	}
	select {
	case s.budget[at] <- struct{}{}:
		s.release()
		s.slots = at + 1
		return nil
	case <-ctx.Done():
		return errNoSlot
	}
}

func (s *share) release() {
	if s.slots > 0 {
		<-s.budget[s.slots-1]
		s.slots = 0
	}
}

// readBody reads a body within the crawl's share. length is negative if it is unknown. A length
// counts only once the body has passed freeBytes, so a header alone takes no memory and no slot.
func (cr *crawl) readBody(ctx context.Context, body io.Reader, length int64, req request) ([]byte, error) {
	if length > req.limit && !req.truncate {
		return nil, web.TooLargeError(req.limit)
	}
	read := 0
	metered := readerFunc(func(p []byte) (int, error) {
		if cr.size+read > freeBytes {
			if err := cr.share.grow(ctx, cr.size+max(read, int(min(length, req.limit)))); err != nil {
				return 0, err
			}
		}
		n, err := body.Read(p[:min(len(p), freeBytes)])
		read += n
		return n, err
	})
	if req.truncate {
		return io.ReadAll(io.LimitReader(metered, req.limit))
	}
	return web.ReadAll(ctx, metered, -1, req.limit)
}

// meteredTransport reads all its responses within one share. The MCP SDK reads them in goroutines
// that may outlast the probe, so the share has a lock.
type meteredTransport struct {
	http.RoundTripper
	ctx context.Context

	mu    sync.Mutex
	share share
	read  int
}

func (t *meteredTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	body := resp.Body
	resp.Body = struct {
		io.Reader
		io.Closer
	}{readerFunc(func(p []byte) (int, error) {
		n, err := body.Read(p[:min(len(p), freeBytes)])
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.read += n; t.ctx.Err() != nil {
			return n, cmp.Or(err, t.ctx.Err())
		}
		return n, cmp.Or(t.share.grow(t.ctx, t.read), err)
	}), body}
	return resp, nil
}

// release must be called once ctx has ended.
func (t *meteredTransport) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.share.release()
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
