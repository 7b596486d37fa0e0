package api

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/mcpname"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/turns"
)

const (
	serverSchema  = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
	latestVersion = "latest"
)

// serverRecord is one version of a server in the MCP Registry API.
type serverRecord struct {
	Server json.RawMessage `json:"server"`
	Meta   struct {
		Official serverStatus `json:"io.modelcontextprotocol.registry/official"`
	} `json:"_meta"`

	name, version, identifier, source string
}

type serverStatus struct {
	Status          string    `json:"status"`
	StatusChangedAt time.Time `json:"statusChangedAt"`
	PublishedAt     time.Time `json:"publishedAt"`
	UpdatedAt       time.Time `json:"updatedAt"`
	IsLatest        bool      `json:"isLatest"`
}

// serverJSON is the server of an entry that is not mirrored.
type serverJSON struct {
	Schema string `json:"$schema"`
	Name   string `json:"name"`
	Title  string `json:"title,omitempty"`
	derive.Connection
}

// recordsOf returns the record of each hit, or nil for one that has none.
func (reg Registry) recordsOf(ctx context.Context, page index.Page) ([]*serverRecord, error) {
	records := make([]*serverRecord, len(page.Hits))
	err := turns.Do(ctx, page.Bytes(), func() {
		for i, hit := range page.Hits {
			if rec, ok := reg.recordOf(hit); ok {
				records[i] = &rec
			}
		}
	})
	return records, err
}

// recordOf returns the record of a hit's entry. It reports false if the entry has no name, or no
// client could connect to it.
func (reg Registry) recordOf(hit index.Hit) (rec serverRecord, ok bool) {
	entry := index.StandardMembers(gjson.ParseBytes(hit.JSON))
	card := entry["data"]
	key, _ := record.ParseKey(hit.Source)
	rec.identifier, rec.source = entry["identifier"].Str, hit.Source
	if rec.name, ok = mcpname.Name(rec.identifier); !ok {
		return rec, false
	}
	status := &rec.Meta.Official
	*status = serverStatus{Status: "active", StatusChangedAt: hit.FirstSeen, PublishedAt: hit.FirstSeen, UpdatedAt: hit.FirstSeen}
	if _, changedAt := reg.Servers.Named(rec.name); !changedAt.IsZero() {
		status.UpdatedAt = changedAt
	}

	if key.Kind == record.Mirrored {
		if entry["metadata"].Get("status").Str == "deprecated" {
			status.Status, status.StatusChangedAt = "deprecated", status.UpdatedAt
		}
		rec.Server, rec.name, rec.version = json.RawMessage(card.Raw), card.Get("name").Str, card.Get("version").Str
		return rec, isReadable(rec.Server)
	}
	connection := reg.ConnectionOf(hit)
	addPrompts(connection, rec.name)
	title := shortLine(entry["displayName"].Str)
	rec.version = versionOf(entry["version"].Str, connection.Version)
	connection.Version = rec.version
	connection.Description = cmp.Or(shortLine(entry["description"].Str), shortLine(connection.Description), title, shortLine(rec.name))
	rec.Server = marshal(serverJSON{Schema: serverSchema, Name: rec.name, Title: title, Connection: connection})
	return rec, connection.IsKnown()
}

// isReadable reports whether a mirrored server has what clients need, in the types that they expect.
// VS Code loses a whole page to one that has not. Even the official registry does not check _meta.
func isReadable(server json.RawMessage) bool {
	var s struct {
		Description, Version, Title string
		Remotes                     []*struct{ URL string }
		Packages                    []*struct{ RegistryType string }
		Icons                       []*struct{ Src string }
		Meta                        struct {
			Provided struct {
				GitHub struct{ Name, NameWithOwner, DisplayName string }
			} `json:"io.modelcontextprotocol.registry/publisher-provided"`
		} `json:"_meta"`
	}
	if json.Unmarshal(server, &s) != nil || slices.Contains(s.Remotes, nil) || slices.Contains(s.Packages, nil) || slices.Contains(s.Icons, nil) {
		return false
	}
	github := s.Meta.Provided.GitHub
	return s.Description != "" && s.Version != "" && len(s.Remotes)+len(s.Packages) > 0 && (github.Name == "" || github.NameWithOwner != "")
}

// shortLine returns a text on one line, within the 100 characters that the schema allows.
func shortLine(text string) string {
	const maxLength = 100
	line := strings.Join(strings.Fields(Shorten(text, 10*maxLength)), " ")
	if Shorten(line, maxLength) == line {
		return line
	}
	return Shorten(line, maxLength-1)
}

// versionOf returns the first usable version. Clients drop a server that has none, and put it in a path.
func versionOf(versions ...string) string {
	const maxLength = 255
	for _, version := range versions {
		if version != "" && version != latestVersion && len(version) <= maxLength && path.Clean("/"+version) == "/"+version {
			return version
		}
	}
	return "0.0.0"
}

// mcpEntries returns the query for all MCP entries that pass some filters.
func mcpEntries(filters ...index.Filter) index.Query {
	return index.Query{Filters: append(filters, filterOn(index.TypeKey, manifest.TypeMCP))}
}

func filterOn(path string, values ...string) index.Filter {
	return index.Filter{Key: index.Key{Path: path}, Values: values}
}

// findRecord returns the latest version of an identifier that passes some filters.
func (reg Registry) findRecord(ctx context.Context, identifier string, filters ...index.Filter) (serverRecord, bool, error) {
	page, err := reg.Index.Search(ctx, mcpEntries(append(filters, filterOn(index.IdentifierKey, identifier))...), index.Paging{Size: 1})
	if err != nil || len(page.Hits) == 0 {
		return serverRecord{}, false, err
	}
	records, err := reg.recordsOf(ctx, page)
	if records[0] == nil {
		return serverRecord{}, false, err
	}
	return *records[0], true, nil
}

// rivalsFor returns the identifiers of the entries that would have a name. They are of one publisher.
func (reg Registry) rivalsFor(name string) []string {
	literal, _ := mcpname.Identifier(name)
	normal, _ := mcpname.Name(literal)
	identifiers, _ := reg.Servers.Named(normal)
	return identifiers
}

// serverNamed returns the latest version of the server with a name. Of several entries, the one whose
// source would win an identifier gets the name, and then the first by mcpname.Identifiers.
func (reg Registry) serverNamed(ctx context.Context, name string) (owner serverRecord, found bool, _ error) {
	identifiers := mcpname.Identifiers(name)
	for _, rival := range reg.rivalsFor(name) {
		if !slices.Contains(identifiers, rival) { // Its domain has capitals.
			identifiers = append(identifiers, rival)
		}
	}
	for _, identifier := range identifiers {
		rec, ok, err := reg.findRecord(ctx, identifier)
		if err != nil {
			return owner, false, err
		}
		if ok && rec.name == name && (!found || index.CompareCopies(reg.claimOf(rec), reg.claimOf(owner)) < 0) {
			owner, found = rec, true
		}
	}
	return owner, found, nil
}

// claimOf returns what decides between two records with one name.
func (reg Registry) claimOf(rec serverRecord) *index.Doc {
	return &index.Doc{Source: rec.source, Authority: reg.Servers.Authority(rec.source, rec.identifier)}
}

// ownsName reports whether no other entry has taken a record's name.
func (reg Registry) ownsName(ctx context.Context, rec serverRecord) (bool, error) {
	if len(reg.rivalsFor(rec.name)) < 2 {
		return true, nil
	}
	owner, _, err := reg.serverNamed(ctx, rec.name)
	return owner.identifier == rec.identifier, err
}

// versionsOf returns the records of a server, with the latest first. wanted is a version, "latest",
// or empty for all.
func (reg Registry) versionsOf(ctx context.Context, latest serverRecord, wanted string) (records []serverRecord, _ error) {
	latest.Meta.Official.IsLatest = true
	switch wanted {
	case latestVersion, latest.version:
		return []serverRecord{latest}, nil
	case "":
		records = append(records, latest)
	}
	for _, version := range reg.Servers.Versions(latest.source, latest.identifier) {
		if version != versionOf(version) || version == latest.version || wanted != "" && version != wanted {
			continue
		}
		rec, ok, err := reg.findRecord(ctx, latest.identifier, filterOn("version", version))
		if err != nil {
			return nil, err
		}
		if ok {
			records = append(records, rec)
		}
	}
	return records, nil
}
