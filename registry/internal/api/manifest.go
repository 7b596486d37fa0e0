package api

import (
	"net/url"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
)

// Manifest returns the manifest by which agents find the registry itself.
func (reg Registry) Manifest() []byte {
	base, _ := url.Parse(reg.Base) // Base is built from a valid origin and path.
	site := manifest.Site{Origin: base.Scheme + "://" + base.Host, Publisher: manifest.PublisherFor(base.Host)}
	queries := []string{"find an agent or a tool for my task", "search for MCP servers, A2A agents, APIs and skills"}
	tool := manifest.Entry{
		Identifier: "registry-mcp", DisplayName: reg.Name + " search", Type: manifest.TypeMCP,
		Description: searchDescription, Queries: queries, Capabilities: []string{findToolsTool.Name, getToolTool.Name, searchTool.Name}, Version: "1.0.0",
	}
	tool.Data = (&derive.Remote{Path: base.EscapedPath() + "/mcp"}).Card(tool, site)
	m := &manifest.Manifest{Entries: []manifest.Entry{
		{Identifier: "registry", DisplayName: reg.Name, Type: manifest.TypeRegistry, URL: reg.Base, Description: searchDescription, Queries: queries},
		tool,
	}}
	return m.Complete(site).Encode(reg.Name)
}
