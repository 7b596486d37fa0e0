package embeddings

import (
	"context"
	"strconv"
	"testing"

	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

func TestManyVectorsAreStoredOnEachKindOfStorage(t *testing.T) {
	values, vectors := make([]float32, 1024), map[string]vector.Vector{}
	values[0] = 1
	for i := range storagetest.MaxValue / len(vector.New(values).Bytes()) {
		vectors[strconv.Itoa(i)] = vector.New(values)
	}
	storagetest.Each(t, func(t *testing.T, module *storagetest.Storage) {
		s, m := store{record.Store{Storage: storageutil.Wrap(module), ID: "default"}, "own"}, new(model)
		must(t, s.saveModel(t.Context(), m))
		must(t, s.saveVectors(t.Context(), m, "submitted/gone", vectors))
		if loaded, err := s.loadVectors(t.Context(), m, "submitted/gone"); len(loaded) != len(vectors) {
			t.Errorf("%d of %d vectors are loaded (%v)", len(loaded), len(vectors), err)
		}

		module.Fail(func(_ context.Context, operation, _ string) error {
			return map[string]error{"Load": storagetest.ErrDown}[operation]
		})
		if _, err := s.loadModel(t.Context()); err == nil {
			t.Error("a model that cannot be read is taken for missing")
		}
		module.Fail(nil)

		if s.deleteUnused(t.Context()); len(module.Values()) != 1 {
			t.Errorf("%d keys are left, want only the model", len(module.Values()))
		}
	})
}
