// Package embeddings ranks entries by meaning as well as by keywords. It gets vectors
// from a server with the OpenAI embeddings API, and keeps them in Caddy's storage.
package embeddings

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// Config names a server and a model. A Config without a URL switches embeddings off.
type Config struct {
	// URL is the base URL of the server's API.
	URL                         *url.URL
	Header                      http.Header
	Model                       string
	QueryPrefix, DocumentPrefix string
	// Timeout is how long a search waits for its text's vector.
	Timeout time.Duration

	Transport http.RoundTripper
	Records   record.Store
	Log       *zap.Logger
}

// Index is the in-memory index with optional embeddings. The zero value is empty, and ranks
// by keywords alone. It is kept across reloads, which only give it another Config.
type Index struct {
	memory memory.Index
	// embedder is nil while embeddings are off.
	embedder atomic.Pointer[embedder]
	// nextCleanup is when unused vectors are next deleted. It is kept here so that a reload
	// does not postpone it. Only the running embedder uses it.
	nextCleanup time.Time

	mu sync.Mutex
	// configs holds the Config of each configuration that has started. The last one applies.
	configs []*Config
}

// Start applies cfg until stop is called, and returns at once. If a reload fails, Caddy
// stops the new configuration, and the Config before it applies again.
func (ix *Index) Start(cfg Config) (stop func()) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.configs = append(ix.configs, &cfg)
	ix.applyLastConfig()
	return func() {
		ix.mu.Lock()
		defer ix.mu.Unlock()
		at := slices.Index(ix.configs, &cfg)
		wasApplied := at == len(ix.configs)-1
		ix.configs = slices.Delete(ix.configs, at, at+1)
		if wasApplied {
			ix.applyLastConfig()
		}
	}
}

func (ix *Index) applyLastConfig() {
	var next *embedder
	if n := len(ix.configs); n > 0 && ix.configs[n-1].URL != nil {
		next = newEmbedder(*ix.configs[n-1], &ix.memory)
	}
	if previous := ix.embedder.Swap(next); previous != nil {
		previous.stop()
	}
	if next != nil {
		next.start(&ix.nextCleanup)
	} else {
		ix.memory.UseModel("")
	}
}

// Replace implements index.Index. The entries are found by keywords as soon as it
// returns. Those without a stored vector are embedded in the background.
func (ix *Index) Replace(ctx context.Context, source string, entries []index.Entry) error {
	if err := ix.memory.Replace(ctx, source, entries); err != nil {
		return err
	}
	if e := ix.embedder.Load(); e != nil {
		e.sourceChanged(ctx, source)
	}
	return nil
}

// Search implements index.Index. It ranks by keywords alone if the text cannot be
// embedded in time. All pages of one search are ranked in the same way, since entries
// would otherwise be repeated or skipped.
func (ix *Index) Search(ctx context.Context, q index.Query, paging index.Paging) (index.Page, error) {
	e := ix.embedder.Load()
	if e == nil || strings.TrimSpace(q.Text) == "" {
		return ix.memory.Search(ctx, q, paging)
	}
	if paging.After != nil {
		// A cursor without a ranking is from before embeddings were switched on.
		paging.Ranking = cmp.Or(paging.After.Ranking, index.KeywordsOnly)
	}
	var meaning *memory.Meaning
	switch paging.Ranking {
	case index.KeywordsOnly:
	case index.KeywordsAndMeaning:
		if meaning = e.meaningWithin(ctx, q.Text, max(e.Timeout, laterPageTimeout)); meaning == nil {
			if ix.embedder.Load() != e { // a reload has canceled the request to the server
				return ix.Search(ctx, q, paging)
			}
			return index.Page{}, index.ErrUnavailable
		}
	default:
		meaning = e.meaningIfQuick(ctx, q.Text)
	}
	page, err := ix.memory.SearchByMeaning(ctx, q, meaning, paging)
	page.Ranking = index.KeywordsAndMeaning
	if meaning == nil {
		page.Ranking = index.KeywordsOnly
	}
	if page.Next != nil {
		page.Next.Ranking = page.Ranking
	}
	return page, err
}

// Facets implements index.Index.
func (ix *Index) Facets(ctx context.Context, q index.Query, facets []index.Facet) ([]index.Counts, error) {
	var meaning *memory.Meaning
	if e := ix.embedder.Load(); e != nil && strings.TrimSpace(q.Text) != "" {
		meaning = e.meaningIfQuick(ctx, q.Text)
	}
	return ix.memory.FacetsByMeaning(ctx, q, meaning, facets)
}

// Len implements index.Index.
func (ix *Index) Len() int { return ix.memory.Len() }

// WithoutVector returns the number of entries that lack a vector of their own or of a tool.
func (ix *Index) WithoutVector() int { return ix.memory.WithoutVector() }

var _ index.Index = (*Index)(nil)
