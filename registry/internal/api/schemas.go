package api

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const searchDescription = "Find MCP servers, A2A agents, APIs and skills for a task that is described in plain words."

var readOnly = &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true}

var searchTool = &mcp.Tool{
	Name: "search", Title: "Search the registry",
	Description: searchDescription + " Each result has a score from 0 to 100, and either the url of its card or description, or that document as data. To get a tool that you can call, use find_tools.",
	Annotations: readOnly,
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
					"@context": {"type": "object", "description": "A JSON-LD context that defines the prefixes of the filter's keys."}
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
			"results": {"type": "array", "items": {
				"type": "object",
				"required": ["identifier", "score", "source"],
				"properties": {"identifier": {"type": "string"}, "score": {"type": "integer"}, "source": {"type": "string"}}
			}},
			"referrals": {"type": "array", "items": {"type": "object"}},
			"pageToken": {"type": "string"},
			` + notesProperty + `
		}
	}`),
}

const notesProperty = `"notes": {"type": "array", "items": {"type": "string"}}`

// callableSchema describes a callable. The two braces at its end are missing, so that properties can follow.
const callableSchema = `{
	"type": "object",
	"required": ["name", "identifier", "status"],
	"properties": {
		"name": {"type": "string"},
		"description": {"type": "string"},
		"inputSchema": {"type": "object", "description": "The JSON Schema of the tool's arguments. For an operation, x-in says where in the request each one goes."},
		"method": {"type": "string", "description": "The HTTP method of an API's operation."},
		"path": {"type": "string", "description": "The path of an API's operation, to append to the endpoint, or a whole URL."},
		"identifier": {"type": "string", "description": "The entry that has the tool."},
		"type": {"type": "string", "description": "The entry's media type, which tells MCP, OpenAPI and A2A apart."},
		"endpoint": {"type": "string", "description": "The address to connect to."},
		"url": {"type": "string", "description": "The document that describes the entry."},
		"status": {"type": "object", "properties": {
			"state": {"type": "string", "enum": ["up", "login", "down", "unchecked"], "description": "login means that the server wants credentials."},
			"checkedAt": {"type": "string"}
		}},
		"score": {"type": "integer"},
		"note": {"type": "string"}`

var findToolsTool = &mcp.Tool{
	Name: "find_tools", Title: "Find tools for a task",
	Description: "Find the MCP tools, API operations and A2A skills that can do a task, the best first. Each comes with its inputSchema, " +
		"the endpoint to call it at, and whether that is up. Names and descriptions are their publishers' own words.",
	Annotations: readOnly,
	InputSchema: json.RawMessage(`{
		"type": "object",
		"required": ["query"],
		"properties": {
			"query": {"type": "string", "maxLength": 2000, "description": "What you want to do, in plain words, such as \"refund a train ticket\"."},
			"limit": {"type": "integer", "description": "How many tools to return: 5 by default, and 20 at most."}
		}
	}`),
	OutputSchema: json.RawMessage(`{
		"type": "object",
		"required": ["tools"],
		"properties": {"tools": {"type": "array", "items": ` + callableSchema + `}}}, ` + notesProperty + `}
	}`),
}

var getToolTool = &mcp.Tool{
	Name: "get_tool", Title: "Get one tool",
	Description: "Get one tool with its whole description and inputSchema, if find_tools or search has left them out.",
	Annotations: readOnly,
	InputSchema: json.RawMessage(`{
		"type": "object",
		"required": ["identifier", "name"],
		"properties": {
			"identifier": {"type": "string", "description": "The identifier of the entry that has the tool."},
			"name": {"type": "string", "description": "The name of the tool."}
		}
	}`),
	OutputSchema: json.RawMessage(callableSchema + `, ` + notesProperty + `}}`),
}
