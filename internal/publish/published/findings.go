package published

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/manifest"
)

// These findings involve more than one block or host. docs/findings.md explains them.
const (
	codeUnreachable manifest.Code = "unreachable-manifest"
	codeMisnamed    manifest.Code = "misnamed-tenant"
	codeBrokenAlias manifest.Code = "broken-alias"
	codeGuarded     manifest.Code = "guarded"
)

// placementFindings warns about the ard blocks of a site that cannot take effect. shadows
// says whether the block that serves the site hides another.
func placementFindings(name string, shadows bool, matches ...Match) (findings manifest.Findings) {
	if shadows {
		findings = append(findings, manifest.Finding{
			Code: "shadowed", Severity: manifest.Warning,
			Message: "two ard directives apply to " + name + ", and while the first has entries, those of the second are not served",
			Fix:     "put their options in one block; a snippet can take more of them through {block}",
		})
	}
	if slices.ContainsFunc(matches, func(m Match) bool { return len(m.unreachable) > 0 }) {
		findings = append(findings, manifest.Finding{
			Code: codeUnreachable, Severity: manifest.Warning,
			Message: "a request for " + manifest.Path + " on " + name + " never reaches an ard directive there, so its entries are not served",
			Fix:     "move ard to the top of the site block, out of any handle, route or matcher and so ahead of what answers first; discover looks under path prefixes by itself",
		})
	}
	return findings
}

// GuardedFindings returns the note for a site that is private.
func GuardedFindings(outsider routes.Access) manifest.Findings {
	f := manifest.Finding{
		Code: codeGuarded, Severity: manifest.Note,
		Message: "the site refuses an anonymous outsider, so crawlers cannot read its manifest",
		Fix:     "to open it to everyone, add the option public",
	}
	switch outsider {
	case routes.Open:
		return nil
	case routes.GuardedBefore:
		f.Fix += ", and put the directive ahead of the guard and outside any matcher on the client"
	}
	return manifest.Findings{f}
}

// BlockFinding is a finding on the ard directives of a site block.
type BlockFinding struct {
	// Site is a host of the block, which may have a wildcard.
	Site string
	manifest.Finding
	log *zap.Logger
}

// Log writes the finding to the log of its directive.
func (f BlockFinding) Log() {
	level := zap.WarnLevel
	if f.Severity == manifest.Note {
		level = zap.InfoLevel
	}
	f.log.Log(level, "manifest "+string(f.Severity), zap.String("site", f.Site), zap.String("code", string(f.Code)), zap.Stringer("finding", f.Finding))
}

// Misplaced yields the warnings for site blocks whose ard directives cannot all take effect.
func (c Config) Misplaced() iter.Seq[BlockFinding] {
	return c.checkBlocks(func(pattern string, m Match) manifest.Findings {
		return placementFindings(pattern, len(m.Blocks) > 1, m)
	})
}

// Guarded yields a note for each site block that is private, and a warning for each that withholds
// entries. It may ask a forward_auth.
func (c Config) Guarded(ctx context.Context) iter.Seq[BlockFinding] {
	return c.checkBlocks(func(pattern string, m Match) manifest.Findings {
		if len(m.Blocks) == 0 || ctx.Err() != nil {
			return nil
		}
		return append(GuardedFindings(m.Outsider()), withheld(routes.ExampleHost(pattern), m)...)
	})
}

// checkBlocks calls check for each host of each site block. It yields each finding code at most
// once for a site block.
func (c Config) checkBlocks(check func(pattern string, m Match) manifest.Findings) iter.Seq[BlockFinding] {
	return func(yield func(BlockFinding) bool) {
		for _, l := range c.servers() {
			for block, patterns := range l.SiteBlocks() {
				found := map[manifest.Code]bool{}
				for _, pattern := range patterns {
					m := matchRoutes(context.Background(), l, block, routes.ExampleHost(pattern))
					for _, f := range check(pattern, m) {
						if !found[f.Code] && !yield(BlockFinding{pattern, f, slices.Concat(m.Blocks, m.unreachable)[0].Log()}) {
							return
						}
						found[f.Code] = true
					}
				}
			}
		}
	}
}

// MisnamedFinding returns the warning for a host that has an UnnormalizedName.
func (h Host) MisnamedFinding() manifest.Finding {
	return manifest.Finding{
		Code: codeMisnamed, Severity: manifest.Warning, Place: manifest.Place{File: "tenant"},
		Message: fmt.Sprintf("the document is named after %q, so it is never read", h.UnnormalizedName), Fix: "name it after " + h.Name + ", in lower case and punycode",
	}
}

// servers returns one listener of each server.
func (c Config) servers() []routes.Listener {
	return slices.CompactFunc(slices.Clone(c.listeners), func(a, b routes.Listener) bool { return a.Server == b.Server })
}

// checkAlias returns a warning if a chain of aliases loops, is too long, or ends at a host
// that serves nothing. lookUp returns an empty state for a host that is not in this
// configuration. That gets no warning, because another server may serve it.
func checkAlias(host, target string, lookUp func(host string) (state site.State, aliasOf string)) manifest.Findings {
	const maxAliases = 10
	for chain := []string{host}; target != ""; {
		f := manifest.Finding{Code: codeBrokenAlias, Severity: manifest.Warning, Place: manifest.Place{File: "tenant", Member: "aliasOf"}}
		if slices.Contains(chain, target) || len(chain) == maxAliases {
			f.Message, f.Fix = "the aliases never end: "+strings.Join(append(chain, target), " to "), "give one of these hosts a manifest in place of its alias"
			return manifest.Findings{f}
		}
		state, next := lookUp(target)
		if state == site.Off {
			f.Message, f.Fix = "the alias leads to "+target+", which serves nothing", "give that host a document with entries, or name another"
			return manifest.Findings{f}
		}
		chain, target = append(chain, target), next
	}
	return nil
}
