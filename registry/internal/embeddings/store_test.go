package embeddings

import (
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/google/go-cmp/cmp"

	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Released versions have stored these keys and documents, so they must not change.
func TestVersion1IsRead(t *testing.T) {
	records := record.Store{Storage: &certmagic.FileStorage{Path: t.TempDir()}, ID: "default"}
	const folder = "ard/registry/default/vectors/6f32b467c491106fa1c1b19f03d3c816"
	for key, document := range map[string]string{
		folder + ".json":          `{"version":1,"id":"M","check":[1,0],"query_mean":[0,0],"document_mean":[0,0],"nonsense":[0,1]}`,
		folder + "/listed/a.json": `{"version":1,"model":"M","vectors":{"a6bd30415441660289b0aaa621390ec2":"fwFAQEBAQEA="}}`,
	} {
		must(t, records.Storage.Store(t.Context(), key, []byte(document)))
	}
	s := newStore(Config{Records: records, Model: "small", QueryPrefix: "query: "})
	m, err := s.loadModel(t.Context())
	if must(t, err); m == nil {
		t.Fatalf("no model is stored under %s", s.name)
	}
	vectors, err := s.loadVectors(t.Context(), m, "listed/a")
	must(t, err)
	hash := hashOf(entryTexts(`{"displayName":"TideTimes","description":"High water.","capabilities":["get_tide"],"tags":["sea"],"representativeQueries":["when is high tide"]}`)...)
	if cosine := vector.New([]float32{1, -1}).Query().Cosine(vectors[hash]); cosine < 0.999 {
		t.Errorf("the vector under %s has the cosine %f, want 1", hash, cosine)
	}

	if vectors, _ := s.loadVectors(t.Context(), &model{ID: "other"}, "listed/a"); len(vectors) > 0 {
		t.Error("another model's vectors are loaded")
	}
}

func TestUnusedVectorsAreDeleted(t *testing.T) {
	dir := t.TempDir()
	records := record.Store{Storage: &certmagic.FileStorage{Path: dir}, ID: "default"}
	must(t, records.Save(t.Context(), record.Key{Kind: record.Listed, Name: "kept"}, new(record.Record)))
	for name, age := range map[string]time.Duration{"own": 0, "recent": keepUnused - time.Hour, "old": keepUnused + time.Hour} {
		s, m := store{records, name}, new(model)
		must(t, s.saveModel(t.Context(), m))
		must(t, save(t.Context(), s, "/used", time.Now().Add(-age)))
		must(t, s.saveVectors(t.Context(), m, "listed/kept", nil))
		must(t, s.saveVectors(t.Context(), m, "submitted/gone", nil))
	}
	store{records, "own"}.deleteUnused(t.Context())

	var left []string
	folder := filepath.Join(dir, "ard/registry/default/vectors")
	for _, pattern := range []string{"*.json", "*/*/*.json"} {
		paths, _ := filepath.Glob(filepath.Join(folder, pattern))
		for _, path := range paths {
			left = append(left, filepath.ToSlash(strings.TrimPrefix(path, folder)))
		}
	}
	want := []string{"/own.json", "/recent.json", "/own/listed/kept.json", "/recent/listed/kept.json", "/recent/submitted/gone.json"}
	if diff := cmp.Diff(want, left); diff != "" {
		t.Error(diff)
	}
}

func TestReloadsDoNotPostponeDeletingUnusedVectors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 1)
		s := newStore(f.config)
		for day := range 2 {
			must(t, s.saveVectors(t.Context(), new(model), "submitted/gone", nil))
			for range 48 {
				f.load()
				time.Sleep(30*time.Minute + time.Second) // The extra second keeps a reload from interrupting the cleanup.
			}
			if f.storage.Exists(t.Context(), s.key("/submitted/gone.json")) {
				t.Errorf("after day %d, the vectors of a source without a record are still stored", day+1)
			}
		}
	})
}
