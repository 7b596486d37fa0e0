package discover

import (
	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// Exclusion says which operations are left out of the OpenAPI file at a path. matches
// applies the patterns of Plan.Exclude.
func Exclusion(matches func(path string) bool, prefixes []routes.Prefix, path string) derive.Exclusion {
	x := derive.Exclusion{Matches: matches}
	if prefix := prefixOf(prefixes, path); prefix.Stripped {
		x.Stripped = prefix.Path
	}
	return x
}
