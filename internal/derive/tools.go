package derive

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
)

// Tool is an MCP tool, an OpenAPI operation or an A2A skill. A registry stores it, so every later
// release must be able to read it.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Method and Path are set for an operation.
	Method      string          `json:"method,omitempty"`
	Path        string          `json:"path,omitempty"`
	InputSchema json.RawMessage `json:"inputSchema,omitempty"`
}

// Parameters returns the names and descriptions of the tool's parameters, as text for a search.
func (t Tool) Parameters() string {
	var text []string
	gjson.GetBytes(t.InputSchema, "properties").ForEach(func(name, property gjson.Result) bool {
		text = append(text, name.Str, property.Get("description").Str)
		return true
	})
	return shorten(strings.Join(text, " "), 1000)
}

// Offer is what a document or a live server lets a client do.
type Offer struct {
	Kind Kind
	// Tools has no name twice.
	Tools []Tool
	// Endpoint is the absolute http or https address to connect to, if that is known.
	Endpoint string
	// Cut says what was left out for a limit, or is empty.
	Cut string
}

// ReadOffer reads an MCP server card, an OpenAPI file or an A2A agent card. base is the URL that
// its relative addresses are resolved against.
func ReadOffer(body []byte, base *url.URL) (Offer, error) {
	doc, err := Read(body, Location{Host: base.Hostname(), Path: cmp.Or(base.Path, "/")})
	if err != nil {
		return Offer{}, err
	}
	offer := Offer{Kind: doc.Kind}
	if len(doc.Endpoints) > 0 {
		if endpoint, err := base.Parse(doc.Endpoints[0]); err == nil && (endpoint.Scheme == "http" || endpoint.Scheme == "https") {
			offer.Endpoint = endpoint.String()
		}
	}
	for _, tool := range gjson.GetBytes(jsondoc.ToUTF8(body), "tools").Array() {
		offer.Tools = append(offer.Tools, Tool{Name: tool.Get("name").Str, Description: tool.Get("description").Str})
	}
	return offer, nil
}

// LiveOffer returns the tools of a live server.
func LiveOffer(server *mcpprobe.Server) Offer {
	offer := Offer{Kind: MCP, Endpoint: server.URL.String()}
	for _, tool := range server.Tools {
		offer.Tools = append(offer.Tools, Tool{Name: tool.Name, Description: tool.Description})
	}
	return offer
}
