package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/registry/internal/index/opensearch"
)

// OpenSearch is a cluster that holds the index in place of Caddy's memory.
type OpenSearch struct {
	// The URLs of the cluster's nodes. Required.
	URLs []string `json:"urls,omitempty"`

	// The name of the alias that searches use. Default: `ard-` and the registry's id.
	Name string `json:"name,omitempty"`

	// Headers to send to the nodes, such as Authorization.
	Headers http.Header `json:"headers,omitempty"`
}

func (h *Handler) unmarshalIndex(d *caddyfile.Dispenser) error {
	args := d.RemainingArgs()
	switch {
	case len(args) == 1 && args[0] == "embedded":
		return directive.Block(d, "index embedded", nil)
	case len(args) < 2 || args[0] != "opensearch":
		return directive.Errorf(d, "write index opensearch <URL...>, or remove the line to keep the index in memory")
	}
	o := &OpenSearch{URLs: args[1:]}
	if err := check(d, o.URLs, parseServerURL); err != nil {
		return err
	}
	h.OpenSearch = o
	return directive.Block(d, "index opensearch", directive.Options{
		"name":   {Parse: func() error { return one(d, "name <index name>", &o.Name, parseID) }},
		"header": headerRules.Option(d, &o.Headers),
	})
}

var errEmbeddingsInOpenSearch = errors.New("embeddings cannot be used with index opensearch, because ranking by meaning " +
	"has not been tested with OpenSearch's k-NN plugin; remove one of the two")

// compileOpenSearch returns nil for the embedded index.
func (h *Handler) compileOpenSearch(errs *[]error, id string) *opensearch.Config {
	o := h.OpenSearch
	if o == nil {
		return nil
	}
	if len(o.URLs) == 0 {
		*errs = append(*errs, errors.New("index opensearch has no URL; add those of the cluster's nodes"))
	}
	if h.Embeddings != nil {
		*errs = append(*errs, errEmbeddingsInOpenSearch)
	}
	cfg := &opensearch.Config{URLs: parseAll(errs, "index opensearch", o.URLs, parseServerURL), Header: compileHeader(errs, o.Headers), Alias: "ard-" + id}
	if o.Name != "" {
		cfg.Alias = parseAll(errs, "index opensearch: name", []string{o.Name}, parseID)[0]
	}
	return cfg
}

// checkSharedIndex refuses two blocks that would write different entries to one index. They would
// remove each other's sources, and a public block would answer with the entries of a private one.
//
// It compares the names alone, because different URLs may lead to the same cluster.
func checkSharedIndex(h *Handler, others []*Handler) error {
	for _, other := range others {
		sameName := h.openSearch != nil && other.openSearch != nil && h.openSearch.Alias == other.openSearch.Alias
		if sameName && h.indexedContent() != other.indexedContent() {
			return fmt.Errorf("two ard_registry blocks use the OpenSearch index %q, but differ in id, crawl, crawl_file, local, submit or block, "+
				"or have local and listen on different addresses; give each its own name in the index option", h.openSearch.Alias)
		}
	}
	return nil
}

// indexedContent returns a text that is equal for two blocks if they index the same entries.
func (h *Handler) indexedContent() string {
	// Which local sites are indexed depends on the addresses that the registry is bound to.
	var binds []string
	if h.Local != nil {
		binds = h.binds()
	}
	options, _ := json.Marshal(&Handler{Crawls: h.Crawls, CrawlFiles: h.CrawlFiles, Local: h.Local, Block: h.Block}) // It cannot fail for strings.
	return fmt.Sprintf("%s %t %q %s", h.config.Store.ID, h.config.Submit, binds, options)
}
