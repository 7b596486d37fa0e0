package catalog

import (
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// MirrorOf returns the host of the MCP registry that a hit is mirrored from, or "".
func (c *Catalog) MirrorOf(hit index.Hit) string {
	if key, _ := record.ParseKey(hit.Source); key.Kind == record.Mirrored {
		if t := c.stateOf(key).target; t != nil && t.URL != nil {
			return t.URL.Host
		}
	}
	return ""
}
