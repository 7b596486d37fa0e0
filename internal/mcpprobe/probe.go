// Package mcpprobe asks an MCP endpoint what it is and which tools it has. It
// never calls a tool, and never reads a resource or a prompt.
package mcpprobe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// These limits bound how much is read from one server.
const (
	maxTools    = 5000
	maxPages    = 1000
	maxVersions = 20
	// maxReplies is how many of the server's own requests, such as pings, are answered.
	maxReplies = 8
	// maxBytes applies to the sum of all response bodies.
	maxBytes = 16 << 20
)

var protocolVersion = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)

// ErrNotMCP means that the endpoint answered, but not as an MCP server does.
var ErrNotMCP = errors.New("not an MCP server")

// Server is an MCP server's description of itself. Any of its strings may be empty.
type Server struct {
	// URL is the endpoint after redirects.
	URL *url.URL
	// IsSSE is set if it was read over the older SSE transport.
	IsSSE                     bool
	Name, Title, Version      string
	Description, Instructions string
	// ProtocolVersions holds all versions that the server supports. If the server does not
	// list them, it holds the negotiated version.
	ProtocolVersions []string
	Tools            []Tool
}

// Tool is one of a server's tools.
type Tool struct {
	Name        string `json:"name"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	// InputSchema is left out of the JSON, from which a server's fingerprint is made.
	InputSchema json.RawMessage `json:"-"`
}

// Options configures how Inspect connects to an endpoint.
type Options struct {
	Transport http.RoundTripper
	// MayFollow reports whether a URL may be asked that a 307, a 308 or an SSE stream names.
	MayFollow func(*url.URL) bool
	Protocol  Protocol
	// Patience, if set, is how long an SSE stream may take to send its first event. An endpoint
	// that takes longer is not an MCP server.
	Patience time.Duration
}

// Inspect connects to an MCP endpoint, lists its tools and ends the session.
//
// The error is a *StatusError for an unexpected HTTP status, ErrNotMCP if the endpoint
// does not speak MCP, and a web.TooLargeError past 16 MiB. Any other error comes from
// the transport or from the MCP server.
func Inspect(ctx context.Context, endpoint *url.URL, opts Options) (*Server, error) {
	if opts.Protocol == Either || opts.Protocol == Likely {
		return find(ctx, endpoint, opts)
	}
	return connect(ctx, endpoint, opts.Protocol == SSE, opts)
}

// connect is Inspect for one transport.
func connect(ctx context.Context, endpoint *url.URL, sse bool, opts Options) (*Server, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := &transport{Options: opts, ctx: ctx}
	t.endpoint.Store(endpoint)
	client := mcp.NewClient(&mcp.Implementation{Name: "caddy-ard", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	// The SDK does not expose the versions in the result of server/discover, so a middleware
	// records them.
	var versions []string
	client.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if discovered, ok := result.(*mcp.DiscoverResult); ok && discovered != nil {
				versions = slices.DeleteFunc(slices.Clone(discovered.SupportedVersions), func(v string) bool { return !protocolVersion.MatchString(v) })
			}
			return result, err
		}
	})
	var via mcp.Transport = &mcp.StreamableClientTransport{
		Endpoint: endpoint.String(), MaxRetries: -1, DisableStandaloneSSE: true, MaxEventSize: -1,
		HTTPClient: &http.Client{Transport: t},
	}
	var sessionOptions mcp.ClientSessionOptions
	if sse {
		via = &mcp.SSEClientTransport{Endpoint: endpoint.String(), MaxEventSize: -1, HTTPClient: &http.Client{Transport: sseTransport{t}}}
		sessionOptions.ProtocolVersion = sseVersion
	}
	session, err := client.Connect(ctx, via, &sessionOptions)
	if err != nil {
		if refusal, ok := errors.AsType[*StatusError](t.lastError()); ok {
			refusal.URL, refusal.IsSSE = endpoint, sse
		}
		if !t.jsonRPC.Load() && t.messages.Load() == nil {
			err = ErrNotMCP
		}
		return nil, cmp.Or(ctx.Err(), t.lastError(), err)
	}
	defer session.Close()

	initialized := session.InitializeResult()
	server := &Server{URL: t.endpoint.Load(), IsSSE: sse, Instructions: initialized.Instructions, ProtocolVersions: versions[:min(len(versions), maxVersions)]}
	if !slices.Contains(server.ProtocolVersions, initialized.ProtocolVersion) {
		server.ProtocolVersions = []string{initialized.ProtocolVersion}
	}
	if info := initialized.ServerInfo; info != nil {
		server.Name, server.Title, server.Version, server.Description = info.Name, info.Title, info.Version, info.Description
	}
	if initialized.Capabilities != nil && initialized.Capabilities.Tools != nil {
		if server.Tools, err = listTools(ctx, session); err != nil {
			return nil, cmp.Or(ctx.Err(), t.lastError(), fmt.Errorf("listing the tools: %w", err))
		}
	}
	return server, nil
}

func listTools(ctx context.Context, session *mcp.ClientSession) (tools []Tool, err error) {
	seen := map[string]bool{}
	for cursor := ""; len(tools) < maxTools; {
		if seen[cursor] || len(seen) == maxPages {
			return nil, errors.New("the pages never end")
		}
		seen[cursor] = true
		page, err := session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		for _, tool := range page.Tools {
			if tool == nil {
				continue
			}
			schema, err := json.Marshal(tool.InputSchema)
			if err != nil {
				return nil, err
			}
			tools = append(tools, Tool{tool.Name, tool.Title, tool.Description, schema})
		}
		if page.NextCursor == "" {
			break
		}
		cursor = page.NextCursor
	}
	return tools, nil
}
