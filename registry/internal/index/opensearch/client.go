package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/opensearch-project/opensearch-go/v4/opensearchtransport"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/web"
)

// requestTimeout must stay below OpenSearch's index.gc_deletes, which is 60 s. For
// that long it remembers the version of a deleted document, and so refuses a late write.
const requestTimeout = 45 * time.Second

// object is a JSON object in OpenSearch's query language.
type object = map[string]any

// client sends requests to a cluster. OpenSearch's transport chooses the node, retries,
// and avoids nodes that have failed. It is not asked to discover further nodes.
type client struct {
	// maxReply, unless it is zero, is the length at which a reply is given up with errLongReply.
	maxReply    int64
	nodes       *opensearchtransport.Client
	connections *http.Transport
}

func newClient(urls []*url.URL, header http.Header) (*client, error) {
	connections := &http.Transport{
		Proxy:               web.Proxy(),
		DialContext:         (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
		TLSHandshakeTimeout: 5 * time.Second,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
	transports := nodeTransport{}
	var origins []*url.URL
	for _, u := range urls {
		transports[u.Scheme+"://"+u.Host] = web.HeaderTransport{Transport: connections, Origin: u, Header: header}
		origins = append(origins, &url.URL{Scheme: u.Scheme, Host: u.Host})
	}
	nodes, err := opensearchtransport.New(opensearchtransport.Config{
		URLs:                 origins,
		Transport:            transports,
		RetryOnStatus:        []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout},
		EnableRetryOnTimeout: true,
		MaxRetries:           max(3, len(urls)),
		RetryBackoff:         backoff,
	})
	return &client{nodes: nodes, connections: connections}, err
}

// backoff returns the pause after a number of failed attempts. It doubles from about 40 ms to 2.5 s.
func backoff(failures int) time.Duration {
	pause := web.Backoff{First: 25 * time.Millisecond, Max: 1600 * time.Millisecond}.After(failures)
	return pause + rand.N(pause) //nolint:gosec // it is only jitter
}

// retry calls try until it succeeds, up to attempts times.
func retry(ctx context.Context, attempts int, try func() error) error {
	for attempt := 1; ; attempt++ {
		if err := try(); err == nil || attempt == attempts || !web.Sleep(ctx, backoff(attempt)) {
			return err
		}
	}
}

// nodeTransport holds the transport for each node, by its origin. It follows no redirect.
type nodeTransport map[string]web.HeaderTransport

// RoundTrip adds the path of the node's URL. OpenSearch's transport would add it again at each retry.
func (t nodeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	transport := t[req.URL.Scheme+"://"+req.URL.Host]
	req = req.Clone(req.Context())
	req.URL.Path = strings.TrimSuffix(transport.Origin.Path, "/") + req.URL.Path
	resp, err := transport.RoundTrip(req)
	if err != nil && errors.Is(req.Context().Err(), context.Canceled) {
		// The caller has cancelled the request. Returning the error would make OpenSearch's
		// transport avoid a healthy node for a minute.
		return &http.Response{StatusCode: http.StatusRequestTimeout, Body: http.NoBody}, nil
	}
	return resp, err
}

// call sends body as JSON, unless it is nil.
func (c *client) call(ctx context.Context, method, path string, body object) (gjson.Result, error) {
	var encoded []byte
	if body != nil {
		var err error
		if encoded, err = json.Marshal(body); err != nil {
			return gjson.Result{}, err
		}
	}
	return c.send(ctx, method, path, encoded)
}

// send returns the JSON of a successful reply. Its errors repeat no text from
// the reply, since a proxy's error page may quote the header with the key.
func (c *client) send(ctx context.Context, method, path string, body []byte) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}, err
	}
	action := method + " " + req.URL.Path
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.nodes.Perform(req)
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(io.LimitReader(resp.Body, cmp.Or(c.maxReply, math.MaxInt64)))
	}
	switch {
	case err == nil && c.maxReply > 0 && int64(len(body)) == c.maxReply:
		return gjson.Result{}, errLongReply
	case ctx.Err() != nil:
		return gjson.Result{}, fmt.Errorf("%s: %w", action, ctx.Err())
	case errors.Is(err, io.EOF): // A node that expects TLS closes the connection without a reply.
		return gjson.Result{}, fmt.Errorf("%s: %w", action, errMalformed)
	case err != nil:
		return gjson.Result{}, fmt.Errorf("%s: %s", action, web.FailureReason(err))
	case resp.StatusCode != http.StatusOK:
		return gjson.Result{}, fmt.Errorf("%s: %w", action, newStatusError(resp.StatusCode, gjson.GetBytes(body, "error")))
	}
	if reply := gjson.ParseBytes(body); reply.IsObject() && gjson.Valid(reply.Raw) {
		return reply, nil
	}
	return gjson.Result{}, fmt.Errorf("%s: %w", action, errMalformed)
}

var errLongReply = errors.New("the reply is too long")

var errMalformed = errors.New("the reply is cut short or is not OpenSearch's; check the URL and its scheme")
