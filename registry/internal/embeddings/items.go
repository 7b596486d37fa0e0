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
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

// maxTimePerSource is how long a source is worked on before its vectors are stored and
// the next source is taken. A large source therefore cannot hold up the others.
const maxTimePerSource = 10 * time.Second

// item is an entry or a tool of the index, and the texts that its vector is made from.
type item struct {
	memory.Item
	texts []string
	hash  string
}

// incompleteItems returns all items of a source if any of them lacks a vector.
func (e *embedder) incompleteItems(source string) (items []item) {
	for _, it := range e.memory.IncompleteItems(source) {
		texts := textsOf(it)
		items = append(items, item{it, texts, hashOf(texts...)})
	}
	return items
}

// addVectors puts vectors into the index, and returns the items that had none.
func (e *embedder) addVectors(m *model, source string, items []item, byHash map[string]vector.Vector) (missing []item) {
	byItem := map[memory.Item]vector.Vector{}
	for _, it := range items {
		if v, found := byHash[it.hash]; found {
			byItem[it.Item] = v
		} else {
			missing = append(missing, it)
		}
	}
	e.memory.AddVectors(m.ID, source, byItem)
	return missing
}

// sourceChanged gives a source's items their stored vectors, and queues the source if any
// item still lacks one. It sends no request, so the stored vectors are restored even while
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
	items := e.incompleteItems(source)
	if len(items) == 0 {
		return
	}
	stored, _ := e.store.loadVectors(ctx, m, source) // embedSource tries again, and reports the error
	for _, it := range e.addVectors(m, source, items, stored) {
		e.queue.push(job{source, it.IsTool()})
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

// embedSource embeds and stores the entries or the tools of a source that have no vector. It
// reports false if the job needs another round.
func (e *embedder) embedSource(m *model, j job) (finished bool, _ error) {
	source := j.source
	items := e.incompleteItems(source)
	if len(items) == 0 {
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
	vectors, missing := map[string]vector.Vector{}, map[string]item{}
	for _, it := range items {
		if v, found := stored[it.hash]; found {
			vectors[it.hash] = v
		} else if it.IsTool() == j.tools {
			missing[it.hash] = it
		}
	}
	before := len(vectors)
	finished, err = e.embedItems(m, slices.Collect(maps.Values(missing)), vectors)
	// The index gets the vectors last, so that an entry counts as embedded only once it is stored.
	defer e.addVectors(m, source, items, vectors)
	if len(vectors) == before {
		// There is nothing new to store. Items that the server has refused wait for the hourly retry.
		return err == nil, err
	}
	e.progressed = true
	// The vectors are stored even if a reload has ended the work, since they cost time or money.
	if saveErr := e.store.saveVectors(context.WithoutCancel(e.ctx), m, source, vectors); saveErr != nil {
		return true, errors.Join(err, saveErr) // another round would embed the same items again
	}
	return finished, err
}

// embedItems embeds items and adds them to vectors, for up to maxTimePerSource.
func (e *embedder) embedItems(m *model, items []item, vectors map[string]vector.Vector) (finished bool, _ error) {
	for deadline := time.Now().Add(maxTimePerSource); len(items) > 0 && time.Now().Before(deadline); {
		// A batch holds whole items, so that a failure loses nothing that has succeeded.
		var batch []item
		var texts []string
		for len(items) > 0 && len(texts)+len(items[0].texts) < maxInputs {
			batch = append(batch, items[0])
			texts = append(texts, items[0].texts...)
			items = items[1:]
		}
		embedded, err := e.embedAll(m, e.DocumentPrefix, texts)
		if err != nil {
			return false, err
		}
		for _, it := range batch {
			own := embedded[:len(it.texts)]
			embedded = embedded[len(it.texts):]
			if !slices.ContainsFunc(own, isNil) {
				vectors[it.hash] = m.entryVector(own)
				continue
			}
			e.refusalWarning.Do(func() {
				e.Log.Warn("the embeddings server refuses an entry's text, so only keywords find it",
					zap.String("identifier", gjson.Get(it.EntryJSON, index.IdentifierKey).Str), zap.String("tool", it.ToolName))
			})
		}
	}
	return len(items) == 0, nil
}
