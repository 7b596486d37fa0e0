package crawl

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// Visit reads the documents and servers that a target's entries name, under the rules of a crawl.
// It is not safe for concurrent use.
type Visit struct{ cr *crawl }

// Visit starts a visit that only makes requests for which mayAsk is true. It must be closed.
func (c *Crawler) Visit(target Target, mayAsk func(*url.URL) bool) Visit {
	cr := c.newCrawl(target, nil)
	cr.mayAsk = mayAsk
	return Visit{cr}
}

// Close gives back the visit's share of the memory for documents.
func (v Visit) Close() { v.cr.share.release() }

// Failure says why a request of a Visit has brought nothing.
type Failure struct {
	manifest.Finding
	// Status is that of the answer, or zero if there was none.
	Status int
	// IsForbidden is set if a rule has kept the request from being made.
	IsForbidden bool
	// RetryAfter is how long the server has asked to be left alone.
	RetryAfter time.Duration
}

// Document is a response to Get.
type Document struct {
	IsUnchanged bool
	Body        []byte
	// URL is the address after redirects, and Condition the header for a conditional request to it.
	URL       *url.URL
	Condition string
}

// Get fetches a document. final and condition are those of the last response, or empty.
func (v Visit) Get(ctx context.Context, address, final, condition string) (Document, *Failure) {
	req := request{address: address, accept: "application/json, application/yaml;q=0.9, */*;q=0.8", limit: derive.MaxBytes}
	if condition != "" {
		req.last = &record.Document{Final: final, Condition: condition}
	}
	v.next()
	resp, err := v.cr.get(ctx, req)
	switch {
	case err != nil:
		return Document{}, v.failure(resp.status, err)
	case resp.status == http.StatusNotModified:
		return Document{IsUnchanged: true, URL: resp.url, Condition: condition}, nil
	case len(web.Condition(resp.header)) > maxURL:
		resp.header = nil
	}
	return Document{Body: resp.body, URL: resp.url, Condition: web.Condition(resp.header)}, nil
}

// ReadOffer parses a document.
func (v Visit) ReadOffer(ctx context.Context, doc Document) (derive.Offer, error) {
	done, err := v.cr.awaitParsing(ctx, doc.Body)
	if err != nil {
		return derive.Offer{}, err
	}
	defer done()
	if len(v.cr.Excluded) > 0 && v.cr.IsListedOrigin(doc.URL) {
		return derive.ReadOffer(doc.Body, doc.URL, v.cr.Exclusions(doc.URL.Path)...)
	}
	return derive.ReadOffer(doc.Body, doc.URL)
}

// Probe asks an MCP endpoint for its tools.
func (v Visit) Probe(ctx context.Context, address string, protocol mcpprobe.Protocol) (*mcpprobe.Server, *Failure) {
	v.next()
	server, status, err := v.cr.probe(ctx, address, protocol)
	if err != nil {
		return nil, v.failure(status, err)
	}
	return server, nil
}

// WantsHeader reports whether a server that has answered Probe needs the header of read_as.
func (v Visit) WantsHeader(ctx context.Context, server *mcpprobe.Server) bool {
	if len(v.cr.HeaderNames) == 0 || !v.cr.IsListedOrigin(server.URL) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	return server.WantsCredentials(ctx, mcpprobe.Options{Transport: v.cr.WithoutHeader, MayFollow: v.cr.IsListedOrigin})
}

// DocumentWantsHeader is the same for a document that Get has read at an address.
func (v Visit) DocumentWantsHeader(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || len(v.cr.HeaderNames) == 0 || !v.cr.IsListedOrigin(req.URL) {
		return false
	}
	resp, err := v.cr.WithoutHeader.RoundTrip(req)
	if err != nil {
		return true
	}
	defer resp.Body.Close()
	return resp.StatusCode != http.StatusOK
}

// next gives each entry the limits that a crawl has for a whole source.
func (v Visit) next() {
	// Each entry may name another origin, whose robots.txt is outside the budget.
	const maxRobots = 8
	if len(v.cr.robots) > maxRobots {
		clear(v.cr.robots)
	}
	v.cr.fetches = 0
	v.cr.share.release()
}

func (v Visit) failure(status int, err error) *Failure {
	f, _ := errors.AsType[*fetchError](err)
	return &Failure{Finding: f.Finding, Status: status, IsForbidden: f.Code == codeNotAllowed || f.Code == codeRobots, RetryAfter: min(v.cr.RetryAfter, maxRetryAfter)}
}

// probe lists the tools of an MCP endpoint. The error is a *fetchError, and status that of the
// answer which has caused it, if any. After a refusal, server may still say where and how it was asked.
func (cr *crawl) probe(ctx context.Context, address string, protocol mcpprobe.Protocol) (server *mcpprobe.Server, status int, err error) {
	req := request{address: address}
	endpoint, err := url.Parse(address)
	if err == nil {
		endpoint, err = cr.admit(ctx, endpoint, req)
	} else {
		err = cr.notAllowedError(address)
	}
	if err != nil {
		return nil, 0, err
	}
	isAllowed := func(*url.URL) bool { return true }
	if !cr.IsListedOrigin(endpoint) {
		file := cr.robotsOf(ctx, endpoint)
		isAllowed = func(u *url.URL) bool { return file.check(address, u) == nil }
	}
	unlock, err := cr.lockHost(ctx, endpoint)
	if err != nil {
		return nil, 0, cr.responseError(req, response{}, err)
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	metered := &meteredTransport{RoundTripper: cr.transport(endpoint), ctx: ctx, share: share{budget: cr.share.budget}}
	defer metered.release()
	defer cancel()
	server, err = mcpprobe.Inspect(ctx, endpoint, mcpprobe.Options{
		Transport: web.HeaderTransport{Transport: metered, Origin: cr.URL, Header: cr.Header},
		MayFollow: func(next *url.URL) bool { return web.SameOrigin(next, endpoint) && isAllowed(next) },
		Protocol:  protocol,
	})
	resp := response{url: endpoint}
	switch refusal, isRefusal := errors.AsType[*mcpprobe.StatusError](err); {
	case err == nil:
		return server, 0, nil
	case errors.Is(err, mcpprobe.ErrNotMCP):
		return nil, http.StatusOK, newFetchError(codeFailed, address, "it does not answer as an MCP server", "give the address of its MCP endpoint")
	case isRefusal && refusal.RefusesHost():
		return nil, 0, newFetchError(codeFailed, address, fmt.Sprintf("the MCP server refuses the Host %s", endpoint.Host), "add that to the hosts that it allows")
	case isRefusal:
		resp.status, resp.header, err = refusal.Status, refusal.Header, nil
		if refusal.URL != nil {
			server = &mcpprobe.Server{URL: refusal.URL, IsSSE: refusal.IsSSE}
		}
	case errors.Is(err, http.ErrAbortHandler):
		resp.status, err = http.StatusForbidden, nil
	}
	return server, resp.status, cr.responseError(req, resp, err)
}
