package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	fetchTimeout = 10 * time.Second
	// maxFetches is how many documents are fetched at the same time.
	maxFetches = 8
	// browserOrigin is sent as the Origin header, so that a server responds with the CORS
	// headers that a browser would get.
	browserOrigin = "https://agent.example"
)

// client makes the requests of one check. If the site is public, the client refuses
// private addresses, so that the site cannot direct requests into the user's network.
type client struct {
	web.HeaderTransport
	transport *http.Transport
	// siteIsPublic is set if a request for the manifest has connected to a public address.
	siteIsPublic atomic.Bool
	// manifestFetched is set once the manifest has been fetched. Later connections do not
	// change siteIsPublic, because a private site may link to public documents.
	manifestFetched atomic.Bool
}

func newClient(target *url.URL, opts Options) *client {
	c := new(client)
	c.transport = web.Guard{
		Network: opts.Network,
		Allow:   func(addr netip.Addr) bool { return !c.siteIsPublic.Load() || !hostname.IsPrivateAddr(addr) },
		OnConnect: func(addr netip.Addr) {
			if !hostname.IsPrivateAddr(addr) && !c.manifestFetched.Load() {
				c.siteIsPublic.Store(true)
			}
		},
	}.Transport()
	c.HeaderTransport = web.HeaderTransport{Transport: c.transport, Origin: target, Header: opts.Header}
	return c
}

// get fetches a URL and follows its redirects.
func (c *client) get(ctx context.Context, target *url.URL, accept string, limit int64) (result fetchResult) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	err := web.FollowRedirects(target, func(u *url.URL) string {
		if result.url != nil {
			result.redirects = append(result.redirects, result.response)
		}
		result.response, result.body, result.err = c.send(ctx, http.MethodGet, u, http.Header{"Accept": {accept}, "Origin": {browserOrigin}}, limit)
		// Spring and MCP servers reject an unknown Origin. Only browsers send that
		// header, so try again without it.
		if result.status == http.StatusForbidden {
			result.response, result.body, result.err = c.send(ctx, http.MethodGet, u, http.Header{"Accept": {accept}}, limit)
			result.refusesOrigin = result.status != http.StatusForbidden
		}
		return web.Location(result.status, result.header)
	})
	// A redirect with an invalid Location stays the last response, and is reported by its status.
	if errors.Is(err, web.ErrTooManyRedirects) {
		result.redirects = append(result.redirects, result.response)
		next, _ := result.url.Parse(result.header.Get("Location")) // FollowRedirects has already parsed it.
		result.response, result.err = response{url: next}, err
	}
	return result
}

// send makes one request, and reads the body up to one byte past limit.
func (c *client) send(ctx context.Context, method string, target *url.URL, header http.Header, limit int64) (response, []byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return response{url: target}, nil, err
	}
	req.Header = header
	resp, err := c.RoundTrip(req)
	if err != nil {
		return response{url: target}, nil, explainTimeout(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	if err != nil {
		return response{url: target}, nil, explainTimeout(err)
	}
	return response{url: target, status: resp.StatusCode, header: resp.Header}, body, nil
}

// explainTimeout replaces the error of a timeout with one that names the limit.
func explainTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no complete answer within %s", fetchTimeout)
	}
	return err
}
