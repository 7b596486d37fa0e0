package embeddings

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	// maxInputs is the number of texts in one request. OpenAI takes 2,048, but Hugging
	// Face's server takes 32 and Alibaba's 10. A small request also leaves a local server
	// free to answer searches in between.
	maxInputs     = 10
	maxDimensions = 8192
	maxReplyBytes = 8 << 20
	// requestTimeout is long, because Ollama loads its model on the first request, and
	// gives up if the client does.
	requestTimeout = time.Minute
)

// client sends requests to POST <base URL>/embeddings. It follows no redirect.
type client struct {
	// url lacks the query, which may hold a key, so that messages can show it.
	url       *url.URL
	query     string
	model     string
	header    http.Header
	transport http.RoundTripper

	// takesMany is set once the server has embedded several texts in one request, and takesOne
	// once it has embedded them only one at a time.
	takesMany, takesOne atomic.Bool
}

func newClient(cfg Config) *client {
	base := *cfg.URL
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/embeddings"), ""
	base.RawQuery, base.ForceQuery = "", false
	return &client{url: base.JoinPath("embeddings"), query: cfg.URL.RawQuery, model: cfg.Model, header: cfg.Header, transport: cfg.Transport}
}

var errVectorCount = errors.New("does not have one vector for each text")

// mayBeCausedByInput reports whether other texts might succeed. Servers do not agree
// on the status for a text or a batch that is too large: llama.cpp sends 500.
func mayBeCausedByInput(err error) bool {
	return slices.Contains([]int{
		http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusInternalServerError,
	}, ardapi.StatusOf(err))
}

// retryAfter returns how long the server has asked us to wait, or zero.
func retryAfter(err error) time.Duration {
	if reply, ok := errors.AsType[*ardapi.StatusError](err); ok {
		return min(reply.RetryAfter, time.Hour)
	}
	return 0
}

// embed returns one vector for each text, in their order. Each has length 1 or is all zero.
func (c *client) embed(ctx context.Context, texts ...string) ([][]float32, error) {
	if len(texts) == 1 {
		return c.post(ctx, texts...)
	}
	if !c.takesOne.Load() {
		vectors, err := c.post(ctx, texts...)
		if err == nil {
			c.takesMany.Store(true)
		}
		if c.takesMany.Load() || !mayBeCausedByInput(err) && !errors.Is(err, errVectorCount) {
			return vectors, err
		}
	}
	vectors, err := c.postEach(ctx, texts)
	if err == nil {
		c.takesOne.Store(true)
	}
	return vectors, err
}

// postEach sends one request for each text. After the first, it waits out a rate limit for up to
// requestTimeout, since that may never allow all the requests in a row.
func (c *client) postEach(ctx context.Context, texts []string) (all [][]float32, _ error) {
	for i, text := range texts {
		deadline := time.Now().Add(requestTimeout)
		vectors, err := c.post(ctx, text)
		for i > 0 && ardapi.StatusOf(err) == http.StatusTooManyRequests {
			wait := max(time.Second, retryAfter(err))
			if wait > time.Until(deadline) || !web.Sleep(ctx, wait) {
				break
			}
			vectors, err = c.post(ctx, text)
		}
		if err != nil {
			return nil, err
		}
		if i > 0 && len(vectors[0]) != len(all[0]) {
			return nil, errOtherModel
		}
		all = append(all, vectors[0])
	}
	return all, nil
}

// post embeds texts in one request.
func (c *client) post(ctx context.Context, texts ...string) ([][]float32, error) {
	// There is no encoding_format, since every server sends numbers by default and some refuse the member.
	payload, err := json.Marshal(struct {
		Model string   `json:"model"`
		Input []string `json:"input"`
	}{c.model, texts})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.String(), bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = c.query
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	req.Header["Idempotency-Key"] = nil // lets net/http retry if the server has closed an idle connection
	resp, err := web.HeaderTransport{Transport: c.transport, Origin: c.url, Header: c.header}.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %s", c.url, web.FailureReason(err))
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("reading the reply of %s: %s", c.url, web.FailureReason(err))
	}
	if resp.StatusCode != http.StatusOK {
		return nil, c.statusError(resp, body)
	}
	vectors, err := parseReply(body, len(texts))
	if err != nil {
		return nil, fmt.Errorf("the reply of %s %w", c.url, err)
	}
	return vectors, nil
}

func (c *client) statusError(resp *http.Response, body []byte) error {
	// Servers repeat a key in their messages, in whole or in part.
	if len(c.header) > 0 || c.query != "" {
		body = nil
	}
	wait, _ := web.RetryAfter(resp.Header)
	err := &ardapi.StatusError{URL: c.url, Status: resp.StatusCode, Body: body, RetryAfter: wait}
	switch resp.StatusCode {
	case http.StatusBadRequest:
		return fmt.Errorf("%w; check the key in the header option, since some services answer a wrong key with this status", err)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w; check the key in the header option", err)
	case http.StatusNotFound:
		return fmt.Errorf("%w; check the model's name, and the base URL, which usually ends in /v1", err)
	}
	return err
}

func parseReply(body []byte, want int) ([][]float32, error) {
	type item struct {
		Index     int       `json:"index"`
		Embedding []float32 `json:"embedding"`
	}
	var reply struct {
		Data []item `json:"data"`
	}
	if json.Unmarshal(body, &reply) != nil || reply.Data == nil {
		return nil, errors.New("is not in the format of the OpenAI embeddings API; the base URL usually ends in /v1")
	}
	if len(reply.Data) != want {
		return nil, fmt.Errorf("%w: %d vectors for %d texts", errVectorCount, len(reply.Data), want)
	}
	// The items may come in any order. Servers that leave out the index keep the order of the texts.
	slices.SortStableFunc(reply.Data, func(a, b item) int { return cmp.Compare(a.Index, b.Index) })
	vectors := make([][]float32, want)
	for i, item := range reply.Data {
		if n := len(item.Embedding); n == 0 || n > maxDimensions || n != len(reply.Data[0].Embedding) {
			return nil, fmt.Errorf("has a vector of %d dimensions; all must have the same number, from 1 to %d", n, maxDimensions)
		}
		vectors[i] = normalize(item.Embedding)
	}
	return vectors, nil
}
