package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// checkEndpoints checks the service addresses in a document that was fetched from at. For
// an MCP server card, it also connects to one of its endpoints.
func (c *siteCheck) checkEndpoints(ctx context.Context, doc *derive.Document, body []byte, at *url.URL) []problem {
	site := manifest.Site{Origin: at.Scheme + "://" + at.Host, Publisher: c.publisher(at)}
	problems := problemsOf(doc.CheckEndpoints(site, c.strippedPrefix(ctx, doc, at)))
	if doc.Kind != derive.MCP || len(problems) > 0 {
		return problems
	}
	if endpoint, protocol := endpointToAsk(body, at); endpoint != nil {
		return c.checkMCPServer(ctx, doc, endpoint, protocol, site)
	}
	return nil
}

// endpointToAsk returns the first address of a server card for streamable HTTP, or else for SSE, or nil.
// It reads the card as a registry does, so a url that may be the server's home page does not count.
func endpointToAsk(card []byte, at *url.URL) (endpoint *url.URL, protocol mcpprobe.Protocol) {
	offer, _ := derive.ReadOffer(card, at) // The card has been read before.
	for _, remote := range offer.Connection.Remotes {
		// A URL template needs values from the client.
		isTemplate := strings.Contains(remote.URL, "{") || strings.Contains(strings.ToLower(remote.URL), "%7b")
		switch u, err := url.Parse(remote.URL); {
		case err != nil, isTemplate:
		case remote.Type == derive.StreamableHTTP:
			return u, mcpprobe.Streamable
		case remote.Type == derive.SSE && endpoint == nil:
			endpoint, protocol = u, mcpprobe.SSE
		}
	}
	return endpoint, protocol
}

// checkMCPServer connects to an endpoint of a server card.
func (c *siteCheck) checkMCPServer(ctx context.Context, card *derive.Document, endpoint *url.URL, protocol mcpprobe.Protocol, site manifest.Site) []problem {
	err := c.connectMCP(ctx, endpoint, protocol)
	if err == nil {
		return nil
	}
	if statusErr, ok := errors.AsType[*mcpprobe.StatusError](err); ok {
		switch {
		case statusErr.RefusesHost():
			return []problem{{manifest.Error, codeDeadEndpoint, "the MCP server at " + web.DisplayURL(endpoint) + " refuses its public Host", "in Caddy, " + statusErr.HostFix()}}
		case statusErr.Status == http.StatusUnauthorized:
			// Clients must be able to use the resource URL in the OAuth metadata too.
			locked := *card
			locked.Endpoints = c.oauthResource(ctx, endpoint, statusErr)
			return problemsOf(locked.CheckEndpoints(site, ""))
		case statusErr.Status == http.StatusPaymentRequired, statusErr.Status == http.StatusForbidden:
			// The server is there, but is not open to anonymous clients.
			return nil
		}
	}
	return []problem{{manifest.Error, codeDeadEndpoint, fmt.Sprintf("no MCP server answers at %s: %.300v", web.DisplayURL(endpoint), err),
		"correct the endpoint in the server card, or start the server"}}
}

func problemsOf(findings manifest.Findings) (problems []problem) {
	for _, f := range findings {
		problems = append(problems, problem{f.Severity, f.Code, f.Message, f.Fix})
	}
	return problems
}

// oauthResource returns the resource URL in the OAuth metadata of a server that has
// answered 401. It returns nil if there is none.
func (c *siteCheck) oauthResource(ctx context.Context, endpoint *url.URL, statusErr *mcpprobe.StatusError) []string {
	paths, _ := statusErr.MetadataPaths(endpoint)
	for _, path := range paths {
		target, err := endpoint.Parse(path)
		if err != nil {
			continue
		}
		var metadata mcpprobe.Metadata
		body := c.client.get(ctx, target, web.AcceptJSON, 1<<20).body
		if json.Unmarshal(body, &metadata) == nil && metadata.Resource != "" {
			return []string{metadata.Resource}
		}
	}
	return nil
}

// connectMCP opens a session with an MCP server, and ends it.
func (c *siteCheck) connectMCP(ctx context.Context, endpoint *url.URL, protocol mcpprobe.Protocol) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	_, err := mcpprobe.Inspect(ctx, endpoint, mcpprobe.Options{Transport: c.client, Protocol: protocol, MayFollow: func(*url.URL) bool { return true }})
	return err
}

var pathParameter = regexp.MustCompile(`\{[^{}]*\}`)

// strippedPrefix detects a proxy that strips a path prefix of which the OpenAPI file knows
// nothing, and returns that prefix. The sign is an operation that does not exist where the
// file says, but does exist under one of the folders in the file's own path. It tests that
// with OPTIONS requests, which have no side effects.
func (c *siteCheck) strippedPrefix(ctx context.Context, doc *derive.Document, at *url.URL) string {
	path, ok := doc.OperationPath(at.String())
	if !ok {
		return ""
	}
	// An operation exists if its status differs from that of a made-up path.
	exists := func(prefix string) bool {
		status := func(path string) int {
			ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
			defer cancel()
			got, _, _ := c.client.send(ctx, http.MethodOptions, at.ResolveReference(&url.URL{Path: prefix + path}), http.Header{}, 0)
			return got.status
		}
		return status(pathParameter.ReplaceAllString(path, "1")) != status("/caddy-ard-check/no-such-path")
	}
	// Try the file's folders from the outermost, as /a and then /a/b for /a/b/openapi.json.
	// Before the first, check whether the operation does exist where the file says.
	const maxSegments = 3
	segments := strings.Split(at.Path, "/")
	for n := 2; n < min(len(segments), maxSegments+2); n++ {
		prefix := strings.Join(segments[:n], "/")
		if strings.HasPrefix(path, prefix+"/") || n == 2 && exists("") {
			break
		}
		if exists(prefix) {
			return prefix
		}
	}
	return ""
}

// publisher returns the domain that a document at a URL should name.
func (c *siteCheck) publisher(at *url.URL) string {
	return cmp.Or(c.opts.Publisher, manifest.PublisherFor(at.Host))
}
