package registry

import (
	"errors"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/fetch"
	"github.com/caddyard/caddy-ard/registry/internal/embeddings"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Embeddings is a server with the OpenAI embeddings API, such as Ollama, llama.cpp or vLLM.
type Embeddings struct {
	// The base URL. Requests go to `/embeddings` below it. Required.
	URL string `json:"url,omitempty"`

	// The model's name, as the server knows it. Required.
	Model string `json:"model,omitempty"`

	// Headers to send to that URL's origin, such as Authorization.
	Headers http.Header `json:"headers,omitempty"`

	// Text to put before each search, for models that expect it, such as `query: ` for E5.
	QueryPrefix string `json:"query_prefix,omitempty"`

	// Text to put before each entry, for models that expect it, such as `passage: ` for E5.
	DocumentPrefix string `json:"document_prefix,omitempty"`
}

func (h *Handler) unmarshalEmbeddings(d *caddyfile.Dispenser) error {
	e := new(Embeddings)
	if err := directive.Args(d, "embeddings <base URL> <model>", &e.URL, &e.Model); err != nil {
		return err
	}
	if err := check(d, []string{e.URL}, parseServerURL); err != nil {
		return err
	}
	h.Embeddings = e
	return directive.Block(d, "embeddings", directive.Options{
		"header":          checkedHeader(d, &e.Headers),
		"query_prefix":    {Parse: func() error { return one(d, "query_prefix <text>", &e.QueryPrefix, parseText) }},
		"document_prefix": {Parse: func() error { return one(d, "document_prefix <text>", &e.DocumentPrefix, parseText) }},
	})
}

// compile checks the options and resolves their placeholders. It returns the zero Config if
// e is nil.
func (e *Embeddings) compile(errs *[]error) embeddings.Config {
	if e == nil {
		return embeddings.Config{}
	}
	texts := parseAll(errs, "embeddings", []string{e.Model, e.QueryPrefix, e.DocumentPrefix}, parseText)
	if strings.TrimSpace(e.Model) == "" {
		*errs = append(*errs, errors.New("embeddings has no model; add the name that the server knows it by"))
	}
	return embeddings.Config{
		URL: parseAll(errs, "embeddings", []string{e.URL}, parseServerURL)[0], Header: compileHeader(errs, e.Headers),
		Model: texts[0], QueryPrefix: texts[1], DocumentPrefix: texts[2],
	}
}

// startEmbedding switches embeddings on or off in the in-memory index, as the configuration
// says. It does nothing for OpenSearch.
func (h *Handler) startEmbedding(ix index.Index) (stop func()) {
	embedded, ok := ix.(*embeddings.Index)
	if !ok {
		return func() {}
	}
	h.embeddings.Records, h.embeddings.Log = h.config.Store, h.config.Log
	// The operator has named the server, so its address may be private. Idle connections close by themselves.
	h.embeddings.Transport = fetch.ListedTransport(nil)
	return embedded.Start(h.embeddings)
}
