package searchpage

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/api"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// These limit how much of a publisher's text is shown. The entry's JSON has all of it.
const (
	maxLabel   = 120
	maxSummary = 280
	maxText    = 4000
	maxItems   = 100
	maxJSON    = 16 << 10
	maxTools   = 500
)

// summary is an entry in a list of results.
type summary struct {
	Identifier, Name, Publisher, Description string
	// Kind is the readable name of the type, and Class is the CSS class for its colour.
	Kind, Class string
	Score       int
	Connect     connection
	// Endpoint is the address that the registry has learned, unless Connect has it already.
	Endpoint string
	Status   api.Status
	// Tools holds those that match, or in an entry's view all.
	Tools []tool
}

// tool is an MCP tool, an OpenAPI operation or an A2A skill.
type tool struct {
	// Operation is the method and the path of an operation.
	Name, Operation, Description string
}

func toolOf(name, method, path, description string) tool {
	return tool{api.Shorten(name, maxLabel), api.Shorten(method+" "+path, maxLabel), api.Shorten(description, maxSummary)}
}

// connection says how to use a resource.
type connection struct {
	// Label names the Address, and Advice says what to do with it.
	Label, Advice, Address string
	// IsLink is set for an http or https URL of a document.
	IsLink    bool
	NeedsAuth bool
}

// kind holds the texts that the page shows for one kind of resource.
type kind struct {
	class, label, advice string
	// endpoints holds the gjson paths at which an inline document may have the service's
	// address. endpointAdvice says what to do with that address.
	endpoints      []string
	endpointAdvice string
}

var kinds = map[string]kind{
	manifest.TypeMCP: {
		"mcp", "Server card", "Add the server to your MCP client. Its address is in this card.",
		[]string{"remotes.0.url", "transport.endpoint", "url"}, "Add this address to your MCP client as a remote server.",
	},
	manifest.TypeA2A: {
		"a2a", "Agent card", "Give this card to your A2A client.",
		[]string{"supportedInterfaces.0.url", "url"}, "Send your A2A client's messages to this address.",
	},
	manifest.TypeOpenAPI: {
		"api", "Specification", "Load this OpenAPI file into your agent or API client.",
		[]string{"servers.0.url"}, "Send requests to this address. The entry's JSON describes them.",
	},
	manifest.TypeSkill:    {class: "skill", label: "Download", advice: "Read it, and then put it into your agent's folder of skills."},
	manifest.TypeCatalog:  {label: "Catalog", advice: "This catalog lists further resources."},
	manifest.TypeRegistry: {label: "Registry", advice: "Give this URL to an ARD client, to search there."},
}

func summarize(reg api.Registry, hit index.Hit) summary {
	e := gjson.ParseBytes(hit.JSON).Map()
	k, known := kinds[manifest.TypeFamily(e["type"].Str)]
	if !known {
		k = kind{label: "Document", advice: "This document describes the resource."}
	}
	s := summary{
		Identifier: api.Shorten(e["identifier"].Str, maxText), Publisher: manifest.Entry{Identifier: e["identifier"].Str}.Publisher(),
		Name: api.Shorten(e["displayName"].Str, maxLabel), Description: api.Shorten(e["description"].Str, maxSummary),
		Kind: api.Shorten(manifest.TypeName(e["type"].Str), maxLabel), Class: k.class, Score: hit.Score,
		Connect: k.connection(e["url"].Str, e["data"]), Status: reg.StatusOf(hit),
	}
	if endpoint := api.Shorten(hit.Endpoint, maxText); endpoint != s.Connect.Address {
		s.Endpoint = endpoint
	}
	for _, t := range hit.Tools {
		s.Tools = append(s.Tools, toolOf(t.Name, t.Method, t.Path, t.Description))
	}
	return s
}

func (k kind) connection(address string, data gjson.Result) connection {
	for _, path := range k.endpoints {
		if endpoint := data.Get(path).Str; endpoint != "" {
			needsAuth := data.Get("remotes.0.headers.#(isRequired==true)").Exists()
			return connection{Label: "Connect to", Advice: k.endpointAdvice, Address: api.Shorten(endpoint, maxText), NeedsAuth: needsAuth}
		}
	}
	if address == "" {
		return connection{Advice: "The entry carries its document itself, as the data member of its JSON."}
	}
	u, err := url.Parse(address)
	isLink := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && len(address) <= maxText
	return connection{Label: k.label, Advice: k.advice, Address: api.Shorten(address, maxText), IsLink: isLink}
}

// details is all that is shown of one entry.
type details struct {
	summary
	Type, Version, Updated, FirstSeen string
	Queries, Capabilities, Tags       []string
	// JSON is empty if the entry is too long to show. JSONPath is the path of the entry in
	// the API, relative to the registry's base URL.
	JSON, JSONPath string
	// ToolCount is more than the length of Tools if they are too many, or the storage cannot give them.
	ToolCount int
}

func findEntry(ctx context.Context, reg api.Registry, identifier string) (*details, error) {
	hit, err := reg.Entry(ctx, identifier)
	if err != nil {
		return nil, err
	}
	const date = "2 January 2006"
	e := gjson.ParseBytes(hit.JSON).Map()
	d := &details{
		summary: summarize(reg, hit), Type: api.Shorten(e["type"].Str, maxLabel), Version: api.Shorten(e["version"].Str, maxLabel), FirstSeen: hit.FirstSeen.Format(date),
		Queries: items(e["representativeQueries"], maxSummary), Capabilities: items(e["capabilities"], maxLabel), Tags: items(e["tags"], maxLabel),
		JSONPath: "/agents/" + url.PathEscape(api.Shorten(e["identifier"].Str, maxText)),
	}
	d.Description = api.Shorten(e["description"].Str, maxText)
	if updated, err := time.Parse(time.RFC3339, e["updatedAt"].Str); err == nil {
		d.Updated = updated.Format(date)
	}
	tools, _ := reg.ToolsOf(ctx, hit) // The rest of the view is of use without them.
	d.ToolCount = max(hit.ToolCount, len(tools))
	for _, t := range tools[:min(len(tools), maxTools)] {
		d.Tools = append(d.Tools, toolOf(t.Name, t.Method, t.Path, t.Description))
	}
	var indented bytes.Buffer
	if len(hit.JSON) <= maxJSON && json.Indent(&indented, hit.JSON, "", "  ") == nil {
		d.JSON = indented.String()
	}
	return d, nil
}

func items(list gjson.Result, length int) (texts []string) {
	list.ForEach(func(_, item gjson.Result) bool {
		if text := api.Shorten(item.Str, length); text != "" {
			texts = append(texts, text)
		}
		return len(texts) < maxItems
	})
	return texts
}
