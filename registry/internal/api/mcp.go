package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const maxBatch = 8

// answer is what one of our MCP tools returns.
type answer struct {
	body []byte
	// setHeaders may be nil.
	setHeaders func(http.Header)
}

// mcpTools lists our MCP tools. call gets the arguments, and the most bytes that are sure to fit.
var mcpTools = []struct {
	*mcp.Tool
	call func(reg Registry, ctx context.Context, arguments json.RawMessage, maxBytes int) (answer, error)
}{
	{findToolsTool, Registry.findTools},
	{getToolTool, Registry.getTool},
	{searchTool, Registry.searchForModel},
}

// searchForModel answers the MCP tool search.
func (reg Registry) searchForModel(ctx context.Context, raw json.RawMessage, maxBytes int) (answer, error) {
	const bytesPerResult = 1990 // This keeps the default answer under 20,000 characters.
	arguments, notes, err := parseArguments(raw, "text", "filter", "@context", "federation", "pageSize", "pageToken")
	if err != nil {
		return answer{}, err
	}
	q, err := queryOf(arguments)
	if err != nil {
		return answer{}, err
	}
	req, err := searchOf(q, arguments)
	if err != nil {
		return answer{}, err
	}
	// A federated list's token grows from page to page, and must not crowd out the results.
	space := room{bytes: min(maxBytes, bytesPerResult*max(req.pageSize, defaultPageSize)+len(req.pageToken)), isForModel: true}
	found, err := reg.search(ctx, req, space, notes)
	return answer{found.encode(), found.setHeaders}, err
}

// serveMCP handles POST /mcp. The transport is stateless, so each request gets its own MCP server.
func (reg Registry) serveMCP(w *replyWriter, r *http.Request, body []byte) error {
	// Older versions of MCP allow a batch of calls, which share one reply.
	calls := 1
	if batch := gjson.ParseBytes(body); batch.IsArray() {
		if calls = max(1, int(batch.Get("#").Int())); calls > maxBatch {
			return invalid("the batch is past the limit of %d messages", maxBatch)
		}
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	server := mcp.NewServer(&mcp.Implementation{Name: "ard-registry", Title: reg.Name, Version: "1.0.0"},
		&mcp.ServerOptions{Instructions: searchDescription, Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	// An answer is sent twice, as JSON and as a text, and each time an escape can take six bytes for one.
	share := maxEntryBytes / calls / 2
	for _, tool := range mcpTools {
		server.AddTool(tool.Tool, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			// The SDK's context does not end when the client hangs up.
			a, err := tool.call(reg, r.Context(), call.Params.Arguments, share/6)
			if err == nil && index.EscapedLen(string(a.body)) > share {
				err = invalid("the answer is too long; make this call outside a batch")
			}
			if err != nil {
				// A model sees a tool's error, unlike a protocol error, and can correct its call.
				return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: reg.ClientError(err).Message}}}, nil
			}
			if a.setHeaders != nil {
				w.override(a.setHeaders)
			}
			return &mcp.CallToolResult{StructuredContent: json.RawMessage(a.body), Content: []mcp.Content{&mcp.TextContent{Text: string(a.body)}}}, nil
		})
	}
	// The SDK wants a client to accept event streams too, although these answers are plain JSON.
	r.Header = r.Header.Clone()
	r.Header.Set("Accept", "application/json, text/event-stream")
	// The SDK's localhost protection checks the Host header, which Caddy has already matched.
	options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true}
	mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options).ServeHTTP(w, r)
	return nil
}
