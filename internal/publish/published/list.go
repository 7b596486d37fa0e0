package published

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// Host is a name that an ard block may apply to.
type Host struct {
	Name string
	// CatchAll is set if the name is only known from a request, and not from the
	// configuration or a tenant source.
	CatchAll bool
	// UnnormalizedName is the name under which a tenant source lists the host, if that
	// differs from Name. A document under such a name is never read.
	UnnormalizedName string
	// block is the block whose tenant source or cache has the host. It is nil unless exactly
	// one block does.
	block *site.Block
	// sources identifies the tenant sources that list the host.
	sources []string
}

// Hosts returns the hosts that the configuration or a tenant source names, sorted by name.
// If requested is true, it adds the hosts that a block has served. If a tenant source
// cannot be listed, it returns the error together with the other hosts.
func (c Config) Hosts(ctx context.Context, requested bool) ([]Host, error) {
	var hosts []Host
	var errs []error
	add := func(written string, block *site.Block, sources []string) {
		name, ok := hostname.Normalize(written)
		if !ok {
			return
		}
		host := Host{Name: name, block: block, sources: sources}
		if block != nil && name != written {
			host.UnnormalizedName = written
		}
		hosts = append(hosts, host)
	}
	for _, l := range c.servers() {
		for _, pattern := range routes.HostPatterns(l.Server.Routes) {
			add(pattern, nil, nil)
		}
	}
	// Blocks can share a cache or a tenant source. Each of those is listed only once.
	listed, cached := map[string][]string{}, map[*site.Cache]bool{}
	for _, block := range c.Blocks() {
		if cached[block.Cache()] {
			continue
		}
		cached[block.Cache()] = true
		if list, source := block.TenantHosts(); list != nil {
			if _, known := listed[source]; !known {
				names, err := list(ctx)
				if err != nil {
					errs = append(errs, fmt.Errorf("listing tenants: %w", err))
				}
				listed[source] = names
			}
			sources := []string{source}
			for _, name := range listed[source] {
				add(name, block, sources)
			}
		}
		if requested {
			for name := range block.RequestedHosts() {
				hosts = append(hosts, Host{Name: name, CatchAll: true, block: block})
			}
		}
	}
	slices.SortFunc(hosts, func(a, b Host) int { return strings.Compare(a.Name, b.Name) })
	return mergeDuplicates(hosts), errors.Join(errs...)
}

// mergeDuplicates merges the hosts that have the same name.
func mergeDuplicates(sorted []Host) []Host {
	hosts := sorted[:0]
	for _, h := range sorted {
		if len(hosts) == 0 || hosts[len(hosts)-1].Name != h.Name {
			hosts = append(hosts, h)
			continue
		}
		last := &hosts[len(hosts)-1]
		last.UnnormalizedName = cmp.Or(last.UnnormalizedName, h.UnnormalizedName)
		last.CatchAll = last.CatchAll && h.CatchAll
		last.sources = slices.Concat(last.sources, h.sources)
		if last.block != h.block {
			last.block = nil
		}
	}
	return hosts
}

// OwnMatches returns the matches that have a block for a host. If the blocks of some listeners
// name the host, those that would serve any host are left out.
func (c Config) OwnMatches(ctx context.Context, host Host) []Match {
	matches := slices.DeleteFunc(c.Matches(ctx, host.Name, 0), func(m Match) bool { return len(m.Blocks) == 0 })
	if len(matches) < 2 {
		return matches
	}
	closeness := func(m Match) (best int) {
		forAnyHost := matchRoutes(ctx, m.Listener, m.Server.Routes, "any.invalid").Blocks
		for _, block := range m.Blocks {
			switch list, source := block.TenantHosts(); {
			case list != nil && slices.Contains(host.sources, source), list == nil && !slices.Contains(forAnyHost, block):
				return 2
			case list != nil: // Its listing may have failed.
				best = 1
			}
		}
		return best
	}
	closest := closeness(slices.MaxFunc(matches, func(a, b Match) int { return closeness(a) - closeness(b) }))
	return slices.DeleteFunc(matches, func(m Match) bool { return closeness(m) < closest })
}

// Page is one page of the list of all sites.
type Page struct {
	Sites []site.Summary `json:"sites"`
	// Next is the value of after for the next page. It is empty on the last one.
	Next string `json:"next"`
	// Error says why the hosts of a tenant source are missing.
	Error string `json:"error,omitempty"`
}

// List returns up to limit sites that pass a filter, and whose host sorts later than after.
// It does not read any site's documents.
func (c Config) List(ctx context.Context, after string, limit int, filter Filter) Page {
	hosts, err := c.Hosts(ctx, true)
	page := Page{Sites: []site.Summary{}}
	if err != nil {
		page.Error = err.Error()
	}
	for _, host := range hosts {
		if host.Name <= after || filter.rulesOut(ctx, host) {
			continue
		}
		summary, ok := c.summarize(ctx, host.Name)
		if !ok || !filter.passes(summary) {
			continue
		}
		if len(page.Sites) == limit {
			page.Next = page.Sites[limit-1].Host
			break
		}
		summary.CatchAll = host.CatchAll
		summary.Count(checkAlias(host.Name, summary.AliasOf, func(target string) (site.State, string) {
			next, _ := c.summarize(ctx, target)
			return next.State, next.AliasOf
		}))
		page.Sites = append(page.Sites, summary)
	}
	return page
}

func (c Config) summarize(ctx context.Context, host string) (site.Summary, bool) {
	matches := c.Matches(ctx, host, 0)
	if len(matches) == 0 {
		return site.Summary{}, false
	}
	summary, shadows := site.Summary{Host: host, State: site.Off}, false
	for i, candidate := range candidates(matches, host) {
		own := candidate.block.Summarize(ctx, candidate.origin)
		if own.State != site.Off {
			summary, shadows = own, candidate.shadows
			break
		}
		if i == 0 { // as in report
			summary = own
		}
	}
	summary.Count(placementFindings(host, shadows, matches...))
	summary.Count(withheld(host, matches...))
	return summary, true
}
