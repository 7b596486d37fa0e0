package embeddings

import (
	"strings"
	"sync"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
)

// maxCachedSearches limits a searchCache. The latest half of that number is always kept.
const maxCachedSearches = 2000

// cachedSearch is the result of embedding the text of a search.
type cachedSearch struct {
	// meaning is nil if the server has refused the text. It is then not sent again before retryAt.
	meaning *memory.Meaning
	retryAt time.Time
	// model has made meaning.
	model *model
}

// searchCache holds the vectors of the latest searches, so that a later page has exactly
// the vector of the first. A cache that favors frequent keys would not do: once it is full,
// it drops a new text before the client has asked for the second page.
type searchCache struct {
	mu sync.Mutex
	// When newer is full, it replaces older.
	newer, older map[string]cachedSearch
}

// get returns the zero value for a text that is not in the cache.
func (c *searchCache) get(text string) cachedSearch {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached, found := c.newer[text]
	if !found {
		if cached, found = c.older[text]; found {
			c.setLocked(text, cached)
		}
	}
	return cached
}

func (c *searchCache) set(text string, cached cachedSearch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setLocked(text, cached)
}

func (c *searchCache) setLocked(text string, cached cachedSearch) {
	if c.newer == nil || len(c.newer) >= maxCachedSearches/2 {
		c.newer, c.older = map[string]cachedSearch{}, c.newer
	}
	// The text is cloned, since it may be part of a much longer URL.
	c.newer[strings.Clone(text)] = cached
}
