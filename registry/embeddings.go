package registry

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/registry/internal/embeddings"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// Embeddings is a server with the OpenAI embeddings API, such as Ollama, llama.cpp or vLLM.
type Embeddings struct {
	// The base URL. Requests go to `/embeddings` below it, with any query that it has. Required.
	URL string `json:"url,omitempty"`

	// The model's name, as the server knows it. Required.
	Model string `json:"model,omitempty"`

	// Headers to send to that URL's origin, such as Authorization.
	Headers http.Header `json:"headers,omitempty"`

	// Text to put before each search, for models that expect it, such as `query: ` for E5.
	QueryPrefix string `json:"query_prefix,omitempty"`

	// Text to put before each entry, for models that expect it, such as `passage: ` for E5.
	DocumentPrefix string `json:"document_prefix,omitempty"`

	// How long a search waits for the server before it is ranked by keywords alone. Default: 500ms.
	Timeout caddy.Duration `json:"timeout,omitempty"`
}

func (h *Handler) unmarshalEmbeddings(d *caddyfile.Dispenser) error {
	e := new(Embeddings)
	if err := directive.Args(d, "embeddings <base URL> <model>", &e.URL, &e.Model); err != nil {
		return err
	}
	if err := check(d, []string{e.URL}, parseEmbeddingsURL); err != nil {
		return err
	}
	h.Embeddings = e
	return directive.Block(d, "embeddings", directive.Options{
		"header":          headerRules.Option(d, &e.Headers),
		"query_prefix":    {Parse: func() error { return one(d, "query_prefix <text>", &e.QueryPrefix, parseText) }},
		"document_prefix": {Parse: func() error { return one(d, "document_prefix <text>", &e.DocumentPrefix, parseText) }},
		"timeout":         {Parse: func() error { return directive.Duration(d, &e.Timeout) }},
	})
}

// parseEmbeddingsURL allows a query, since Azure needs `?api-version=`.
func parseEmbeddingsURL(text string) (*url.URL, error) {
	base, query, _ := strings.Cut(text, "?")
	u, err := parseServerURL(base)
	if err != nil {
		return nil, err
	}
	if strings.ContainsFunc(query, func(r rune) bool { return r <= ' ' || r > '~' || r == '#' }) {
		return nil, errors.New("the URL's query has a space, a # or another character that must be escaped; write it as in %20")
	}
	u.RawQuery = query
	return u, nil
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
	if e.Timeout < 0 {
		*errs = append(*errs, errors.New("the timeout of embeddings is negative; write a duration such as 2s"))
	}
	return embeddings.Config{
		URL: parseAll(errs, "embeddings", []string{e.URL}, parseEmbeddingsURL)[0], Header: compileHeader(errs, e.Headers),
		Model: texts[0], QueryPrefix: texts[1], DocumentPrefix: texts[2],
		Timeout: cmp.Or(time.Duration(e.Timeout), 500*time.Millisecond),
	}
}

// startEmbedding switches embeddings on or off in the in-memory index, as the configuration
// says. It does nothing for OpenSearch.
func (h *Handler) startEmbedding(ix index.Index, records record.Store) (stop func()) {
	embedded, ok := ix.(*embeddings.Index)
	if !ok {
		return func() {}
	}
	config := h.embeddings
	config.Records, config.Log = records, h.config.Log
	// The operator has named the server, so its address may be private. Idle connections close by themselves.
	config.Transport = web.ListedTransport(nil)
	return embedded.Start(config)
}
