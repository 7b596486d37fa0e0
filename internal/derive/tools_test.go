package derive

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/mcpprobe"
)

var offerBase = &url.URL{Scheme: "https", Host: "shop.example.com", Path: "/docs/api"}

func offerOf(t *testing.T, body string) Offer {
	t.Helper()
	offer, err := ReadOffer([]byte(body), offerBase)
	if err != nil {
		t.Fatal(err)
	}
	return offer
}

func TestOfferedTools(t *testing.T) {
	for name, test := range map[string]struct {
		body string
		want []string
	}{
		"OpenAPI in YAML": {`
openapi: 3.0.3
info: {title: Shop}
paths:
  /orders/{id}:
    parameters: [{$ref: '#/components/parameters/id'}, {name: dry, in: query, schema: {type: string}}]
    put:
      operationId: save
      summary: Save an order
      description: It is **replaced**.
      parameters:
        - {name: dry, in: query, schema: {type: boolean, default: false}}
        - {name: id, in: header}
      requestBody:
        required: true
        content:
          application/xml: {}
          application/json: {schema: {$ref: '#/components/schemas/Order'}}
  /a/{b}:
    get: {servers: [{url: 'https://files.example.com/'}]}
    post: {operationId: save, deprecated: true}
  /c: {get: {operationId: save_2}}
webhooks: {paid: {post: {}}}
components:
  parameters:
    id: {name: id, in: path, description: Its number, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
  schemas:
    Order:
      allOf:
        - {required: [made, size], properties: {made: {readOnly: true}, size: {enum: [1, 2]}}}
        - properties: {parent: {$ref: '#/components/schemas/Order'}, note: {type: string, nullable: true}}
`, []string{
			`save|PUT /orders/{id}|Save an order. It is replaced.|{"type":"object","properties":{"dry":{"type":"boolean","default":false,"x-in":"query"},"id":{"type":"string","x-in":"header"},` +
				`"path_id":{"type":"integer","exclusiveMinimum":0,"description":"Its number","x-in":"path","x-name":"id"},"body":{"type":"object","x-in":"body","properties":` +
				`{"size":{"type":"number","enum":[1,2]},"parent":{"type":"object","required":["made","size"]},"note":{"type":["string","null"]}},"required":["size"]}},"required":["path_id","body"]}`,
			`get_a_b|GET https://files.example.com/a/{b}||{"type":"object","properties":{"b":{"type":"string","x-in":"path"}},"required":["b"]}`,
			`save_3|POST /a/{b}|Deprecated.|{"type":"object","properties":{"b":{"type":"string","x-in":"path"}},"required":["b"]}`,
			`save_2|GET /c||{"type":"object"}`,
		}},
		"Swagger 2": {`{"swagger": "2.0", "paths": {"/photos": {
			"post": {"parameters": [{"name": "photo", "in": "formData", "type": "file", "required": true}, {"name": "tags", "in": "query", "type": "array", "items": {"type": "string"}}]},
			"put": {"parameters": [{"name": "options", "in": "body", "schema": {"$ref": "other.json#/Options"}}, {"$ref": "#/paths/~1photos/post/parameters/1"}]}}}}`, []string{
			`post_photos|POST /photos||{"type":"object","properties":{"tags":{"type":"array","items":{"type":"string"},"x-in":"query"},` +
				`"body":{"type":"object","x-content-type":"multipart/form-data","x-in":"body","properties":{"photo":{"type":"string"}},"required":["photo"]}},"required":["body"]}`,
			`put_photos|PUT /photos||{"type":"object","properties":{"body":{"type":["string","number","integer","boolean","object","array","null"],"x-in":"body"},"tags":{"type":"array","items":{"type":"string"},"x-in":"query"}}}`,
		}},
		"MCP card": {`{"name": "shop", "tools": ["dynamic", "ping", {"name": "ping"}, {}, {"name": "buy", "title": "Buy", "inputSchema": {
			"$defs": {"Size": {"const": "S"}, "Loop": {"$ref": "#/$defs/Loop"}},
			"properties": {"size": {"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}]}, "all": {"items": {"properties": {"x": {"$ref": "#/$defs/Loop"}}}}}}}]}`, []string{
			`ping| ||`,
			`buy| |Buy|{"type":"object","properties":{"size":{"type":["string","null"],"anyOf":[{"type":"string","const":"S"},{"type":"null"}]},` +
				`"all":{"type":"array","items":{"type":"object","properties":{"x":{"type":["string","number","integer","boolean","object","array","null"]}}}}}}`,
		}},
		"A2A card": {`{"name": "a", "url": "/a2a", "skills": [{"id": "s1", "name": "Order cakes", "description": "For any day."}, {"name": "Bread"}]}`, []string{
			`s1| |Order cakes. For any day.|`, `Bread| ||`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			offer := offerOf(t, test.body)
			var got []string
			for _, tool := range offer.Tools {
				got = append(got, fmt.Sprintf("%s|%s %s|%s|%s", tool.Name, tool.Method, tool.Path, tool.Description, tool.InputSchema))
			}
			if diff := cmp.Diff(test.want, got); diff != "" || offer.Cut != "" {
				t.Errorf("cut %q (-want +got):\n%s", offer.Cut, diff)
			}
		})
	}
}

func TestOfferedEndpoint(t *testing.T) {
	const api = `"openapi": "3.1.0", "paths": {}`
	for body, want := range map[string]string{
		api:                                   "https://shop.example.com",
		api + `, "servers": [{"url": "v2/"}]`: "https://shop.example.com/docs/v2",
		api + `, "servers": [{"url": "http://localhost:3000"}, {"url": "https://{r}.example.com", "variables": {"r": {"default": "eu"}}}]`: "https://eu.example.com",
		api + `, "servers": [{"url": "https://{r}.example.com"}, {"url": "javascript:x"}, {"url": "https://a:b@example.com"}]`:             "",
		`"swagger": "2.0", "paths": {}, "basePath": "/api/v1"`:                                                                             "https://shop.example.com/api/v1",
		`"swagger": "2.0", "paths": {}, "host": "example.com", "schemes": ["http", "https"]`:                                               "https://example.com",
		`"name": "a", "remotes": [{"type": "sse", "url": "/events"}, {"type": "streamable-http", "url": "/mcp"}]`:                          "https://shop.example.com/mcp",
		`"name": "a", "remotes": [{"type": "sse", "url": "/events"}], "url": "https://example.com"`:                                        "https://shop.example.com/events",
		`"name": "a", "transport": {"type": "sse", "endpoint": "/mcp"}`:                                                                    "https://shop.example.com/mcp",
		`"name": "a", "transport": "http", "url": "/rpc"`:                                                                                  "https://shop.example.com/rpc",
		`"name": "a", "skills": [], "url": "/a2a"`:                                                                                         "https://shop.example.com/a2a",
	} {
		if got := offerOf(t, "{"+body+"}").Endpoint; got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestOfferLimits(t *testing.T) {
	server := &mcpprobe.Server{URL: offerBase, Tools: []mcpprobe.Tool{{Name: strings.Repeat("n", 300)}, {Name: "a\x1b"}, {Name: "long", Description: strings.Repeat("é ", 900)}}}
	large := json.RawMessage(`{"properties": {"a": {"default": "` + strings.Repeat("x", 8000) + `"}, "b": {"default": "` + strings.Repeat("x", 2000) + `"}}}`)
	for i := range maxTools {
		server.Tools = append(server.Tools, mcpprobe.Tool{Name: fmt.Sprint("t", i), InputSchema: large})
	}
	offer := LiveOffer(server)
	encoded, err := json.Marshal(offer.Tools)
	if err != nil || len(encoded) > MaxBytes || len(offer.Tools) != maxTools || len(offer.Tools[0].Description) > maxDescription {
		t.Errorf("%d tools in %d bytes: %v", len(offer.Tools), len(encoded), err)
	}
	for _, want := range []string{"name or path): 3;", "1000 bytes: 1;", "schemas cut"} {
		if !strings.Contains(offer.Cut, want) {
			t.Errorf("%q lacks %q", offer.Cut, want)
		}
	}
}

func TestReferenceBombs(t *testing.T) {
	for _, level := range []string{`{"properties": {"a": NEXT, "b": NEXT, "c": NEXT}}`, `{"allOf": [NEXT, NEXT, NEXT]}`, `{"anyOf": [NEXT, NEXT, NEXT]}`} {
		var defs []string
		for i := range 40 {
			defs = append(defs, fmt.Sprintf(`"d%d": %s`, i, strings.ReplaceAll(level, "NEXT", fmt.Sprintf(`{"$ref": "#/$defs/d%d"}`, i+1))))
		}
		offer := offerOf(t, `{"name": "a", "tools": [{"name": "t", "inputSchema": {"$ref": "#/$defs/d0", "$defs": {`+strings.Join(defs, ",")+`}}}]}`)
		got := offer.Tools[0].InputSchema
		if len(got) > maxSchema || offer.Cut == "" || strings.Contains(level, "properties") && !gjson.GetBytes(got, "properties.c.properties.c.type").Exists() {
			t.Errorf("%s: cut %q, schema %.200s", level, offer.Cut, got)
		}
	}
}

func TestLargeSchemasLeaveRoomForTheLastTool(t *testing.T) {
	text := `{"default": "` + strings.Repeat("x", 8000) + `"}`
	drafts := slices.Repeat([]draft{mcpTool("t", "", gjson.Parse(`{"properties": {"a": {"properties": {"b": `+text+`}}}}`))}, 3)
	tools := make([]Tool, len(drafts))
	if cut := addSchemas(tools, drafts, 8400); cut != 2 || string(tools[2].InputSchema) != `{"type":"object","properties":{"a":{"type":"object"}}}` {
		t.Errorf("%d are cut, and the last is %.200s", cut, tools[2].InputSchema)
	}
}
