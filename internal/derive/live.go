package derive

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/manifest"
)

// LiveServer is an MCP server that has been asked in person.
type LiveServer struct {
	mcpprobe.Server
	// Path is that of its endpoint.
	Path string
	// Resource is what its OAuth metadata calls it, if it needs authorization.
	Resource string
}

// Remote is how to connect to a live server. It is part of the stored format of copies.
type Remote struct {
	Path             string   `json:"path"`
	ProtocolVersions []string `json:"protocol_versions,omitempty"`
	NeedsAuth        bool     `json:"needs_auth,omitempty"`
}

// ReadLive derives the entry of a live server, as from a card that lists tools.
// The entry gets its data from Remote.Card.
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
	doc.Endpoints = []string{cmp.Or(server.Resource, server.Path)} // which clients insist on
	doc.Fingerprint = fmt.Sprintf("%.8x", sha256.Sum256(append(card, server.Resource...)))
	return doc, &Remote{Path: server.Path, ProtocolVersions: server.ProtocolVersions, NeedsAuth: server.Resource != ""}, nil
}

// The server card of SEP-2127.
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

// Card returns the server card for a live server's entry, whose identifier is a short name.
func (r *Remote) Card(e manifest.Entry, site manifest.Site) json.RawMessage {
	const maxText = 100
	labels := strings.Split(site.Publisher, ".")
	slices.Reverse(labels)
	remote := cardRemote{Type: "streamable-http", URL: site.Origin + r.Path, Versions: r.ProtocolVersions}
	if r.NeedsAuth {
		remote.Headers = []cardHeader{{Name: "Authorization", IsRequired: true, IsSecret: true}}
	}
	card, _ := json.Marshal(serverCard{ // which has only strings and booleans to write
		Schema: "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json",
		Name:   strings.Join(labels, ".") + "/" + e.Identifier,
		Title:  shorten(e.DisplayName, maxText), Description: shorten(cmp.Or(e.Description, e.DisplayName), maxText),
		// A card must have a version, and a locked server does not tell its own.
		Version: cmp.Or(e.Version, "0.0.0"), Remotes: []cardRemote{remote},
	})
	return card
}
