package derive

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/manifest"
)

// LiveServer is an MCP server that was found by connecting to it, and not through a card.
type LiveServer struct {
	mcpprobe.Server
	// Path is the path of its endpoint.
	Path string
	// Resource is the resource URL in its OAuth metadata. It is empty if the server needs no
	// authorization.
	Resource string
	// Headers holds the names of the headers without which it refuses, if they are known.
	Headers []string
}

// Remote says how to connect to a live server. It is saved on disk, so every later release
// must be able to read it.
type Remote struct {
	Path             string   `json:"path"`
	ProtocolVersions []string `json:"protocol_versions,omitempty"`
	IsSSE            bool     `json:"sse,omitempty"`
	NeedsAuth        bool     `json:"needs_auth,omitempty"`
	Headers          []string `json:"headers,omitempty"`
}

// ReadLive derives the entry of a live server, by reading it as a card that lists its
// tools. The caller sets the entry's data with Remote.Card.
func ReadLive(server LiveServer, host string) (*Document, *Remote, error) {
	type serverInfo struct {
		Name        string `json:"name"`
		Title       string `json:"title"`
		Version     string `json:"version"`
		Description string `json:"description"`
	}
	card, err := json.Marshal(struct {
		Info  serverInfo      `json:"serverInfo"`
		Tools []mcpprobe.Tool `json:"tools"`
	}{serverInfo{server.Name, server.Title, server.Version, cmp.Or(server.Description, firstParagraph(server.Instructions))}, server.Tools})
	if err != nil {
		return nil, nil, err
	}
	doc, err := Read(card, Location{Host: host, Path: server.Path})
	if err != nil {
		return nil, nil, err
	}
	// Clients require the OAuth resource to match the URL that they connect to, so it is
	// checked as the endpoint.
	doc.Endpoints = []string{cmp.Or(server.Resource, server.Path)}
	doc.Fingerprint = fmt.Sprintf("%.8x", sha256.Sum256(append(card, server.Resource...)))
	return doc, &Remote{Path: server.Path, IsSSE: server.IsSSE, ProtocolVersions: server.ProtocolVersions, NeedsAuth: server.Resource != "", Headers: server.Headers}, nil
}

// These types are the MCP server card of SEP-2127.
type (
	serverCard struct {
		Schema      string       `json:"$schema"`
		Name        string       `json:"name"`
		Title       string       `json:"title"`
		Description string       `json:"description"`
		Version     string       `json:"version"`
		Remotes     []cardRemote `json:"remotes"`
	}
	cardRemote struct {
		Type     string       `json:"type"`
		URL      string       `json:"url"`
		Versions []string     `json:"supportedProtocolVersions,omitempty"`
		Headers  []cardHeader `json:"headers,omitempty"`
	}
	cardHeader struct {
		Name       string `json:"name"`
		IsRequired bool   `json:"isRequired"`
		IsSecret   bool   `json:"isSecret"`
	}
)

// Card returns a server card for the entry of a live server. The entry's identifier must
// still be a short name.
func (r *Remote) Card(e manifest.Entry, site manifest.Site) json.RawMessage {
	const maxText = 100
	remote := cardRemote{Type: StreamableHTTP, URL: site.Origin + r.Path, Versions: r.ProtocolVersions}
	if r.IsSSE {
		remote.Type = SSE
	}
	if r.NeedsAuth {
		remote.Headers = []cardHeader{{Name: "Authorization", IsRequired: true, IsSecret: true}}
	}
	for _, name := range r.Headers {
		remote.Headers = append(remote.Headers, cardHeader{Name: name, IsRequired: true, IsSecret: true})
	}
	// This cannot fail, because the values are strings and booleans.
	card, _ := json.Marshal(serverCard{
		Schema: "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json",
		Name:   hostname.Reverse(site.Publisher) + "/" + e.Identifier,
		Title:  shorten(e.DisplayName, maxText), Description: shorten(cmp.Or(e.Description, e.DisplayName), maxText),
		// A card must have a version, but a server that requires authorization does not reveal
		// its own.
		Version: cmp.Or(e.Version, "0.0.0"), Remotes: []cardRemote{remote},
	})
	return card
}
