package embeddings

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

// maxTimePerSource is how long a source is worked on before its vectors are stored and
// the next source is taken. A large source therefore cannot hold up the others.
const maxTimePerSource = 10 * time.Second

// entry is an entry of the index, and the texts that its vector is made from.
type entry struct {
	json  string
	texts []string
	hash  string
}

// incompleteEntries returns all entries of a source if any of them lacks a vector.
func (e *embedder) incompleteEntries(source string) (entries []entry) {
	all, lacksVectors := e.memory.Entries(source)
	if !lacksVectors {
		return nil
	}
	for _, json := range all {
		texts := entryTexts(json)
		entries = append(entries, entry{json, texts, hashOf(texts...)})
	}
	return entries
}

// addVectors puts vectors into the index, and reports whether every entry had one.
func (e *embedder) addVectors(m *model, source string, entries []entry, byHash map[string]vector.Vector) (complete bool) {
	byEntry := map[string]vector.Vector{}
	complete = true
	for _, entry := range entries {
		v, found := byHash[entry.hash]
		byEntry[entry.json], complete = v, complete && found
	}
	e.memory.AddVectors(m.ID, source, byEntry)
	return complete
}

// sourceChanged gives a source's entries their stored vectors, and queues the source if any
// entry still lacks one. It sends no request, so the stored vectors are restored even while
// the embeddings server is down.
func (e *embedder) sourceChanged(ctx context.Context, source string) {
	select {
	case <-e.loaded:
	case <-ctx.Done():
	}
	m := e.model.Load()
	if m == nil { // restoreAll follows once there is one
		return
	}
	entries := e.incompleteEntries(source)
	if len(entries) == 0 {
		return
	}
	stored, _ := e.store.loadVectors(ctx, m, source) // embedSource tries again, and reports the error
	if !e.addVectors(m, source, entries, stored) {
		e.queue.push(source)
	}
}

// restoreAll calls sourceChanged for every source.
func (e *embedder) restoreAll() {
	for _, source := range e.memory.Sources() {
		if e.ctx.Err() == nil {
			e.sourceChanged(e.ctx, source)
		}
	}
}

// embedSource embeds and stores the entries of a source that have no vector. It reports
// false if the source needs another round.
func (e *embedder) embedSource(m *model, source string) (finished bool, _ error) {
	entries := e.incompleteEntries(source)
	if len(entries) == 0 {
		return true, nil
	}
	unlock, err := e.store.lock(e.ctx, source)
	if err != nil {
		return false, err
	}
	defer unlock()
	stored, err := e.store.loadVectors(e.ctx, m, source)
	if err != nil {
		return false, err
	}

	// The vectors of texts that the source no longer has are dropped.
	vectors, missing := map[string]vector.Vector{}, map[string]entry{}
	for _, entry := range entries {
		if v, found := stored[entry.hash]; found {
			vectors[entry.hash] = v
		} else {
			missing[entry.hash] = entry
		}
	}
	before := len(vectors)
	finished, err = e.embedEntries(m, slices.Collect(maps.Values(missing)), vectors)
	// The index gets the vectors last, so that an entry counts as embedded only once it is stored.
	defer e.addVectors(m, source, entries, vectors)
	if len(vectors) == before {
		// There is nothing new to store. Entries that the server has refused wait for the hourly retry.
		return err == nil, err
	}
	e.progressed = true
	// The vectors are stored even if a reload has ended the work, since they cost time or money.
	if saveErr := e.store.saveVectors(context.WithoutCancel(e.ctx), m, source, vectors); saveErr != nil {
		return true, errors.Join(err, saveErr) // another round would embed the same entries again
	}
	return finished, err
}

// embedEntries embeds entries and adds them to vectors, for up to maxTimePerSource.
func (e *embedder) embedEntries(m *model, entries []entry, vectors map[string]vector.Vector) (finished bool, _ error) {
	for deadline := time.Now().Add(maxTimePerSource); len(entries) > 0 && time.Now().Before(deadline); {
		// A batch holds whole entries, so that a failure loses nothing that has succeeded.
		var batch []entry
		var texts []string
		for len(entries) > 0 && len(texts)+len(entries[0].texts) < maxInputs {
			batch = append(batch, entries[0])
			texts = append(texts, entries[0].texts...)
			entries = entries[1:]
		}
		embedded, err := e.embedAll(m, e.DocumentPrefix, texts)
		if err != nil {
			return false, err
		}
		for _, entry := range batch {
			own := embedded[:len(entry.texts)]
			embedded = embedded[len(entry.texts):]
			if !slices.ContainsFunc(own, isNil) {
				vectors[entry.hash] = m.entryVector(own)
				continue
			}
			e.refusalWarning.Do(func() {
				e.Log.Warn("the embeddings server refuses an entry's text, so only keywords find the entry",
					zap.String("identifier", gjson.Get(entry.json, index.IdentifierKey).Str))
			})
		}
	}
	return len(entries) == 0, nil
}
