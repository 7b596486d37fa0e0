package opensearch

import (
	"context"
	"maps"
	"slices"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/timeutil"
)

// writeEntries takes the second step of a write. It reads and writes an identifier again if another server changes it meanwhile.
func (ix *Index) writeEntries(ctx context.Context, target string, writes []*sourceWrite) error {
	const attempts = 10
	writers := map[string][]*sourceWrite{}
	for _, w := range writes {
		for _, id := range w.ids {
			writers[id] = append(writers[id], w)
		}
	}
	for ids := range slices.Chunk(slices.Collect(maps.Keys(writers)), maxGets) {
		for attempt := 1; len(ids) > 0; attempt++ {
			var err error
			if ids, err = ix.updateEntries(ctx, target, ids, writers); err != nil {
				return err
			}
			if len(ids) > 0 && (attempt == attempts || !timeutil.Sleep(ctx, backoff(attempt)/4)) {
				return errOverlap
			}
		}
	}
	return nil
}

// entryWrite is the change to one identifier.
type entryWrite struct {
	operation
	versions []*index.Doc
	// older is the number of roleOlder documents to write or delete.
	older int
}

// updateEntries writes some identifiers, and returns the IDs of those that had a version conflict.
func (ix *Index) updateEntries(ctx context.Context, target string, ids []string, writers map[string][]*sourceWrite) (conflicts []string, _ error) {
	current, err := get[storedEntry](ctx, ix.client, target, "stored", ids)
	if err != nil {
		return nil, err
	}
	var writes []*entryWrite
	var operations []*operation
	for _, id := range ids {
		if w := planEntry(id, current[id], writers[id]); w != nil {
			writes, operations = append(writes, w), append(operations, &w.operation)
		}
	}
	if err := ix.client.bulk(ctx, target, operations); err != nil {
		return nil, err
	}
	for _, w := range writes {
		if w.conflict {
			conflicts = append(conflicts, w.id)
		}
	}
	return conflicts, ix.writeOlder(ctx, target, slices.DeleteFunc(writes, func(w *entryWrite) bool { return w.conflict || w.older == 0 }))
}

// planEntry replaces the writers' copies of an identifier. It returns nil if there is nothing to write.
func planEntry(id string, old fetched[storedEntry], writers []*sourceWrite) *entryWrite {
	var docs []*index.Doc
	for _, c := range old.stored.copies() {
		if !slices.ContainsFunc(writers, func(w *sourceWrite) bool { return w.source == c.Source }) {
			docs = append(docs, c.doc())
		}
	}
	for _, w := range writers {
		docs = append(docs, w.docs[id]...)
	}
	docs = sortCopies(docs)
	w := &entryWrite{operation: operation{id: id, expected: old.revision}, versions: winningVersions(docs)}
	w.older = max(old.stored.Older, len(w.versions)-1)
	// An identifier with older versions is always written, since the last write may have ended before it wrote those.
	if w.older == 0 && slices.EqualFunc(old.stored.copies(), docs, func(c entryCopy, doc *index.Doc) bool { return c == copyOf(doc) }) {
		return nil
	}
	if len(docs) > 0 || w.older > 0 {
		w.document = func() object { return latestDocument(docs, w.older) }
	}
	return w
}

// writeOlder updates the roleOlder documents of identifiers whose roleLatest documents have just been written.
//
// Their version comes from that write, so a slower server cannot undo a later change. A
// document that is no longer needed is emptied first and deleted afterwards, because a
// deletion with a version ignores require_alias.
func (ix *Index) writeOlder(ctx context.Context, target string, writes []*entryWrite) error {
	var operations, emptied []*operation
	for _, w := range writes {
		for n := 1; n <= w.older; n++ {
			// The deletion adds one to the version, so versions go up in twos.
			op := &operation{id: olderID(w.id, n), version: 2 * (w.written.seqNo + 1), document: func() object { return olderDocument(w.versions, n) }}
			operations = append(operations, op)
			if n >= len(w.versions) {
				emptied = append(emptied, op)
			}
		}
		if len(w.versions) == 0 {
			emptied = append(emptied, &w.operation)
		}
	}
	if err := ix.client.bulk(ctx, target, operations); err != nil {
		return err
	}
	var deletions []*operation
	for _, op := range emptied {
		if !op.conflict {
			deletions = append(deletions, &operation{id: op.id, expected: op.written})
		}
	}
	return ix.client.bulk(ctx, target, deletions)
}
