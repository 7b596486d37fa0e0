package catalog

import (
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// ConnectionOf says how to connect to a hit's MCP server, from the card in its data or at its url,
// and from its last check. It is zero for any other entry.
func (c *Catalog) ConnectionOf(hit index.Hit) derive.Connection {
	members := gjson.GetManyBytes(hit.JSON, "type", "data")
	if manifest.TypeFamily(members[0].Str) != manifest.TypeMCP {
		return derive.Connection{}
	}
	card := members[1]
	var base *url.URL
	if card.Exists() {
		// A mirrored card has not come from the server's own site.
		if key, _ := record.ParseKey(hit.Source); key.Kind != record.Mirrored {
			if t := c.stateOf(key).target; t != nil {
				base = t.URL
			}
		}
	} else {
		_, known := c.inspectedOf(hit)
		card = gjson.Parse(known.connection)
	}
	connection := derive.ReadConnection(card, base)
	if len(connection.Remotes) == 0 {
		connection.Remotes = derive.RemotesAt(hit.Endpoint)
	}
	if hit.State != index.Login {
		return connection
	}
	// A server that wants credentials has shown its tools only if it has taken those of read_as.
	if key, known := c.inspectedOf(hit); known.file != "" {
		if t := c.stateOf(key).target; t != nil {
			return connection.WithLogin(t.HeaderNames...)
		}
	}
	return connection.WithLogin()
}
