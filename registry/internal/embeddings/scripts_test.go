package embeddings

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// newScriptsFixture has an entry of emoji and one in Thai, and a model that knows no word outside
// ASCII but those in its dictionary.
func newScriptsFixture(t *testing.T, dictionary map[string]string) *fixture {
	f := newFixture(t, 1)
	must(t, f.Replace(t.Context(), "listed/other", []index.Entry{
		{JSON: []byte(`{"identifier":"urn:air:port.localhost:party","displayName":"🎉🎂"}`)},
		{JSON: []byte(`{"identifier":"urn:air:port.localhost:bakery","displayName":"ขนมปัง"}`)},
	}))
	foreign := regexp.MustCompile(`[^[:ascii:]]+`)
	f.config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(foreign.ReplaceAllFunc(body, func(word []byte) []byte {
			if english, ok := dictionary[string(word)]; ok {
				return []byte(english)
			}
			return []byte("UNK")
		})))
		return f.RoundTrip(r)
	})
	return f
}

// expectBest fails the test unless each search finds the entry with that name first, or none for "".
func (f *fixture) expectBest(names map[string]string) {
	f.t.Helper()
	for text, want := range names {
		page, err := f.search(text, nil)
		must(f.t, err)
		var best struct{ DisplayName string }
		if len(page.Hits) > 0 {
			must(f.t, json.Unmarshal([]byte(page.Hits[0].JSON), &best))
		}
		if best.DisplayName != want {
			f.t.Errorf("%q finds %q, want %q", text, best.DisplayName, want)
		}
	}
}

func TestTextsThatAModelCannotReadDoNotMatchEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newScriptsFixture(t, nil)
		f.load()
		f.expectBest(map[string]string{
			"เรือ": "", "เรือ 2 ?": "", "🍕": "", "👍🏽": "", "ជំរាបសួរ": "", "フェリー": "",
			"ship เรือ ตั๋ว 🚢": "Ferry 0",
			"ขนมปัง":           "ขนมปัง", // by keywords
		})
	})
}

func TestAScriptThatAModelReadsIsSearched(t *testing.T) {
	for name, doctor := range map[string]string{"multilingual": probeInEnglish, "Thai alone": "mo raksa khon puai"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newScriptsFixture(t, map[string]string{"หมอ": doctor, "แพทย์": doctor, "เรือ": "ship", "ขนมปัง": "bread"})
				f.load()
				f.expectBest(map[string]string{"เรือ": "Ferry 0", "🍕": ""})
			})
		})
	}
}

func TestAStoredModelGetsItsScriptsAndKeepsItsVectors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newScriptsFixture(t, nil)
		f.load()
		s := newStore(f.config)
		m, err := s.loadModel(t.Context())
		must(t, err)
		m.Unread = nil
		must(t, s.saveModel(t.Context(), m))
		f.take()
		for _, want := range []int{len(probeTexts()), 0} {
			f.load()
			if _, texts := f.take(); len(texts) != want || slices.Contains(texts, "Ferry 0") || f.WithoutVector() > 0 {
				t.Errorf("want %d texts, and got %q", want, texts)
			}
		}
		f.expectBest(map[string]string{"เรือ": "", "ship": "Ferry 0"})
	})
}

func TestARefusedProbeDoesNotStopEmbedding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 1)
		f.setFault(func(r *http.Request, inputs []string) (*http.Response, error) {
			if slices.Contains(inputs, scriptProbes[0].a) {
				return refuse(http.StatusBadRequest, "")(r, inputs)
			}
			return nil, nil
		})
		f.load()
		f.firstPage("ship")
	})
}
