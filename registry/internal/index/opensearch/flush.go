package opensearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// flushTimeout is how long a submission may wait for the index.
const flushTimeout = 30 * time.Second

// Flush implements index.Shared. If it fails, the source is written later.
func (ix *Index) Flush(ctx context.Context, store index.Store, source string) error {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	ix.mu.Lock()
	delete(ix.pending, source)
	ix.mu.Unlock()
	// The pauses add up to about five seconds, which lets a cluster recover from the loss of a node.
	err := retry(ctx, 8, func() error { return ix.flushOnce(ctx, store, source) })
	if err != nil {
		ix.enqueue(source, unknownDigest)
		ix.log.Load().Error("a source cannot be written to OpenSearch, and will be tried again", zap.String("record", source), zap.Error(err))
		return fmt.Errorf("%w: %w", index.ErrUnavailable, err)
	}
	return nil
}

func (ix *Index) flushOnce(ctx context.Context, store index.Store, source string) error {
	s, err := ix.readState(ctx, store)
	if err != nil {
		return err
	}
	if s.live == "" {
		return errors.New("the index is being built")
	}
	entries, err := store.Entries(ctx, source)
	if errors.Is(err, index.ErrUnknownSource) {
		return nil
	}
	if err == nil {
		err = ix.writeAndVerify(ctx, store, s.targets, []sourceContent{newSourceContent(source, entries)})
	}
	// An index that is being built is refreshed too, since it may go live at any moment.
	for _, target := range s.targets {
		if err == nil {
			err = ix.refresh(ctx, target.alias)
		}
	}
	return err
}

// refresh makes all that has been written visible to searches, on every replica.
func (ix *Index) refresh(ctx context.Context, target string) error {
	reply, err := ix.client.call(ctx, http.MethodPost, "/"+target+"/_refresh", nil)
	if err == nil && reply.Get("_shards.failed").Int() > 0 {
		return errPartial
	}
	return err
}
