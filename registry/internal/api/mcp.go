package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

const maxBatch = 8

const searchDescription = "Find MCP servers, A2A agents, APIs and skills for a task that is described in plain words."

var searchTool = &mcp.Tool{
	Name: "search", Title: "Search the registry",
	Description: searchDescription + " Each result has a score from 0 to 100, and either the url of its card or description, or that document as data.",
	Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true},
	InputSchema: json.RawMessage(`{
		"type": "object",
		"required": ["query"],
		"properties": {
			"query": {
				"type": "object",
				"required": ["text"],
				"properties": {
					"text": {"type": "string", "maxLength": 2000, "description": "What you need, such as \"book a train to Lyon\". An empty text lists everything."},
					"filter": {"type": "object", "description": "Members and the values that they must have, such as {\"type\": [\"application/mcp-server-card+json\"], \"publisher\": \"example.com\"}."},
					"@context": {"description": "A JSON-LD context that defines the prefixes of the filter's keys."}
				}
			},
			"federation": {"type": "string", "enum": ["auto", "referrals", "none"], "description": "auto, the default, includes results from other registries that this one knows. referrals lists those registries instead, and none leaves them out."},
			"pageSize": {"type": "integer", "description": "How many results to return: 10 by default, and 100 at most."},
			"pageToken": {"type": "string", "description": "The pageToken of the previous result, to get the next page."}
		}
	}`),
	OutputSchema: json.RawMessage(`{
		"type": "object",
		"required": ["results"],
		"properties": {
			"results": {"type": "array", "items": {"type": "object", "required": ["identifier", "score", "source"]}},
			"referrals": {"type": "array", "items": {"type": "object"}},
			"pageToken": {"type": "string"}
		}
	}`),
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
	server.AddTool(searchTool, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		// The SDK's context does not end when the client hangs up.
		found, err := reg.search(r.Context(), call.Params.Arguments, room{bytes: maxEntryBytes / calls, isMCP: true})
		if err != nil {
			// A model sees a tool's error, unlike a protocol error, and can correct its call.
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: reg.ClientError(err).Message}}}, nil
		}
		w.override(found.setHeaders)
		encoded := found.encode()
		return &mcp.CallToolResult{StructuredContent: json.RawMessage(encoded), Content: []mcp.Content{&mcp.TextContent{Text: string(encoded)}}}, nil
	})
	// The SDK's localhost protection checks the Host header, which Caddy has already matched.
	options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true}
	mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options).ServeHTTP(w, r)
	return nil
}
