package site

import (
	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/publish/discover"
)

// Excluded returns the patterns of the exclude option.
func (b *Block) Excluded() []string { return b.cfg.Plan.Exclude }

// Exclusion says which operations are left out of the OpenAPI file at a path of a host.
func (b *Block) Exclusion(host, path string) derive.Exclusion {
	if len(b.Excluded()) == 0 {
		return derive.Exclusion{}
	}
	return discover.Exclusion(b.env.Exclude.Path, b.env.Prefixes(host), path)
}
