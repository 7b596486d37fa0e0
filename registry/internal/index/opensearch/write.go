package opensearch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// A source is written in three steps, each with OpenSearch's optimistic concurrency control:
//
//  1. Its roleSource document is marked as unfinished, and lists the old and the new identifiers.
//  2. The source's copies are replaced in the document of each of those identifiers.
//  3. Its roleSource document is marked as finished, and lists only the new identifiers.
//
// Any server can therefore finish a write that another has begun. If two writes of a
// source overlap, one of them gets a version conflict in the last step.

// storedSource is the stored member of a roleSource document.
type storedSource struct {
	// Digest is that of the entries that have been written, or are being written.
	Digest   string `json:"digest"`
	Finished bool   `json:"finished"`
	// WrittenAt is in Unix seconds.
	WrittenAt int64 `json:"written_at"`
	// IDs has the entryID of each identifier that may have a copy from the source.
	IDs []string `json:"ids"`
}

// sourceSummary selects all of a storedSource but its IDs.
const sourceSummary = "stored.digest,stored.finished,stored.written_at"

func sourceID(source string) string { return "source-" + hash(source) }

// isUpToDate reports whether a roleSource document says that the entries with a digest have all been written.
func isUpToDate(f fetched[storedSource], digest string) bool {
	return f.stored.Digest == digest && (f.stored.Finished || !f.exists())
}

// digestOf returns a hash of a source's entries, or "" if there are none.
func digestOf(entries []index.Entry) string {
	if len(entries) == 0 {
		return ""
	}
	sum := sha256.New()
	for _, e := range entries {
		_, _ = fmt.Fprintln(sum, e.FirstSeen.UnixMilli(), e.Authority, len(e.JSON)) // a hash does not fail
		_, _ = sum.Write(e.JSON)
		// An entry without these has the digest that version 1 gave it, so an outdated index is not rewritten for nothing.
		if d := detailsOf(e); d != (details{}) {
			_, _ = fmt.Fprintln(sum, d.Submitter, d.State, len(d.Endpoint), d.Endpoint, d.Tools)
		}
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// sourceContent holds the entries to write for a source.
type sourceContent struct {
	source, digest string
	// docs holds the versions of each identifier, by entryID.
	docs map[string][]parsedCopy
	// size is about how many bytes they have.
	size int
}

func newSourceContent(source string, entries []index.Entry) sourceContent {
	c := sourceContent{source: source, digest: digestOf(entries), docs: map[string][]parsedCopy{}}
	for _, e := range entries {
		doc := copyOf(source, e).parse()
		c.size += len(doc.JSON) + len(doc.stored.Tools)
		id := entryID(doc.Identifier)
		c.docs[id] = append(c.docs[id], doc)
	}
	return c
}

// sourceWrite is a write of one source to one index.
type sourceWrite struct {
	sourceContent
	// ids has all identifiers that may need a change.
	ids []string
	// started is the revision of the roleSource document after the first step.
	started revision
	// isRetry is set if an earlier write of the source was interrupted.
	isRetry bool
}

var errOverlap = errors.New("another server has written a source at the same time")

// write replaces the entries of some sources in an index. It does not wait for a refresh.
func (ix *Index) write(ctx context.Context, target target, contents []sourceContent) error {
	writes, err := ix.begin(ctx, target.alias, contents)
	// A conflict here usually means that another server is writing the same entries. The next
	// attempt finds its unfinished roleSource document, and goes on from there.
	for attempt := 1; errors.Is(err, errOverlap) && attempt < 5; attempt++ {
		writes, err = ix.begin(ctx, target.alias, contents)
	}
	if err != nil || len(writes) == 0 {
		return err
	}
	if err = ix.writeEntries(ctx, target, writes); err == nil {
		err = ix.finish(ctx, target.alias, writes)
	}
	ix.mu.Lock()
	defer ix.mu.Unlock()
	for _, w := range writes {
		if err != nil {
			ix.interrupted[targetSource{target.alias, w.source}] = w.ids
		} else if w.isRetry {
			delete(ix.interrupted, targetSource{target.alias, w.source})
		}
	}
	return err
}

// begin takes the first step for the sources that are not up to date.
func (ix *Index) begin(ctx context.Context, target string, contents []sourceContent) (writes []*sourceWrite, _ error) {
	var ids []string
	for _, c := range contents {
		ids = append(ids, sourceID(c.source))
	}
	current, err := get[storedSource](ctx, ix.client, target, "stored", ids)
	if err != nil {
		return nil, err
	}
	operations := map[*sourceWrite]*operation{}
	for i, c := range contents {
		old := current[ids[i]]
		touched, interrupted := ix.wasInterrupted(target, c.source)
		if isUpToDate(old, c.digest) && !interrupted {
			continue
		}
		w := &sourceWrite{sourceContent: c, started: old.revision, isRetry: interrupted, ids: slices.Concat(old.stored.IDs, touched, slices.Collect(maps.Keys(c.docs)))}
		slices.Sort(w.ids)
		w.ids = slices.Compact(w.ids)
		writes = append(writes, w)
		if old.stored.Digest != c.digest || interrupted {
			operations[w] = w.operation(storedSource{IDs: w.ids})
		}
	}
	if err := ix.client.bulk(ctx, target, slices.Collect(maps.Values(operations))); err != nil {
		return nil, err
	}
	for w, op := range operations {
		if op.conflict {
			return nil, errOverlap
		}
		w.started = op.written
	}
	return writes, nil
}

// operation returns the write of the roleSource document.
func (w *sourceWrite) operation(stored storedSource) *operation {
	stored.Digest, stored.WrittenAt = w.digest, time.Now().Unix()
	return &operation{id: sourceID(w.source), expected: w.started, document: func() object {
		return object{roleField: roleSource, keyField: w.source, "stored": stored}
	}}
}

// finish takes the last step.
func (ix *Index) finish(ctx context.Context, target string, writes []*sourceWrite) error {
	var operations []*operation
	for _, w := range writes {
		op := w.operation(storedSource{Finished: true, IDs: slices.Sorted(maps.Keys(w.docs))})
		if len(w.docs) == 0 {
			op.document = nil // A source without entries has its document deleted.
		}
		operations = append(operations, op)
	}
	if err := ix.client.bulk(ctx, target, operations); err != nil {
		return err
	}
	digests := map[string]string{}
	for i, op := range operations {
		if op.conflict {
			digests[op.id] = writes[i].digest
		}
	}
	// A conflict is harmless if the other server has written the same entries.
	current, err := get[storedSource](ctx, ix.client, target, sourceSummary, slices.Collect(maps.Keys(digests)))
	for id, other := range current {
		if other.stored.Digest != digests[id] {
			return errOverlap
		}
	}
	return err
}
