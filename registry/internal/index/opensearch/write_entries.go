package opensearch

import (
	"context"
	"maps"
	"slices"

	"github.com/caddyard/caddy-ard/internal/web"
)

// writeEntries takes the second step of a write. It reads and writes an identifier again if another server changes it meanwhile.
func (ix *Index) writeEntries(ctx context.Context, target target, writes []*sourceWrite) error {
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
			if len(ids) > 0 && (attempt == attempts || !web.Sleep(ctx, backoff(attempt)/4)) {
				return errOverlap
			}
		}
	}
	return nil
}

// entryWrite is the change to one identifier.
type entryWrite struct {
	operation
	versions []parsedCopy
	// older is the number of roleOlder documents to write or delete.
	older int
}

// updateEntries writes some identifiers, and returns the IDs of those that had a version conflict.
func (ix *Index) updateEntries(ctx context.Context, target target, ids []string, writers map[string][]*sourceWrite) (conflicts []string, _ error) {
	current, err := get[storedEntry](ctx, ix.client, target.alias, "stored", ids)
	if err != nil {
		return nil, err
	}
	var writes []*entryWrite
	var operations []*operation
	for _, id := range ids {
		if w := planEntry(target, id, current[id], writers[id]); w != nil {
			writes, operations = append(writes, w), append(operations, &w.operation)
		}
	}
	if err := ix.client.bulk(ctx, target.alias, operations); err != nil {
		return nil, err
	}
	for _, w := range writes {
		if w.conflict {
			conflicts = append(conflicts, w.id)
		}
	}
	written := slices.DeleteFunc(writes, func(w *entryWrite) bool { return w.conflict })
	return conflicts, ix.writeOlder(ctx, target, written)
}

// planEntry replaces the writers' copies of an identifier. It returns nil if there is nothing to write.
func planEntry(target target, id string, old fetched[storedEntry], writers []*sourceWrite) *entryWrite {
	var docs []parsedCopy
	for _, c := range old.stored.copies() {
		if !slices.ContainsFunc(writers, func(w *sourceWrite) bool { return w.source == c.Source }) {
			docs = append(docs, c.parse())
		}
	}
	for _, w := range writers {
		docs = append(docs, w.docs[id]...)
	}
	docs = sortCopies(docs)
	w := &entryWrite{operation: operation{id: id, expected: old.revision}, versions: winningVersions(docs)}
	w.older = max(old.stored.Older, len(w.versions)-1)
	// An identifier with older versions is always written, since the last write may have ended before it wrote those.
	if w.older == 0 && slices.EqualFunc(old.stored.copies(), docs, func(c entryCopy, doc parsedCopy) bool { return c == doc.stored }) {
		return nil
	}
	if len(docs) > 0 || w.older > 0 {
		w.document = func() object { return target.fit(latestDocument(docs, w.older)) }
	}
	return w
}

// writeOlder updates the roleOlder documents of identifiers whose roleLatest documents have just been written.
//
// A document that is no longer needed is emptied first and deleted afterwards, because a
// deletion with a version ignores require_alias.
func (ix *Index) writeOlder(ctx context.Context, target target, writes []*entryWrite) error {
	var updates, emptied []*operation
	for _, w := range writes {
		for n := 1; n <= w.older; n++ {
			update := w.olderOperation(target, n)
			updates = append(updates, update)
			if n >= len(w.versions) {
				emptied = append(emptied, update)
			}
		}
		if w.keepsOnlyTheCount() {
			emptied = append(emptied, &w.operation)
		}
	}
	if err := ix.client.bulk(ctx, target.alias, updates); err != nil {
		return err
	}
	return ix.client.bulk(ctx, target.alias, deletionsOf(emptied))
}

// olderOperation returns the write of the identifier's nth roleOlder document, which empties it if there is no such version.
func (w *entryWrite) olderOperation(target target, n int) *operation {
	// The document's version comes from the write of the roleLatest document, so a slower server
	// cannot undo a later change. A deletion adds one to the version, so versions go up in twos.
	version := 2 * (w.written.seqNo + 1)
	return &operation{id: olderID(w.id, n), version: version, document: func() object { return target.fit(olderDocument(w.versions, n)) }}
}

// keepsOnlyTheCount reports whether the identifier is gone, and its roleLatest document
// has stayed only to say how many roleOlder documents are left to delete.
func (w *entryWrite) keepsOnlyTheCount() bool { return len(w.versions) == 0 && w.older > 0 }

// deletionsOf returns operations that delete what the given ones have written, unless another server has changed it since.
func deletionsOf(writes []*operation) (deletions []*operation) {
	for _, op := range writes {
		if !op.conflict {
			deletions = append(deletions, &operation{id: op.id, expected: op.written})
		}
	}
	return deletions
}
