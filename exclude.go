package caddyard

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/site"
)

// exclusions compiles the exclude option. A pattern that starts with a slash is
// for paths, one that starts with * is for both, and any other is for names.
func (c *compiled) exclusions(h *Handler) site.Exclusions {
	var paths, names caddyhttp.MatchPath
	for _, written := range h.Exclude {
		pattern := c.fixedText("exclude", written, "write the name or the path alone")
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.Contains(pattern, "://") {
			c.fail("exclude", fmt.Errorf("exclude %q is neither a name nor a path; write one such as openapi, skill-* or /internal/*", written))
			continue
		}
		c.site.Plan.Exclude = append(c.site.Plan.Exclude, pattern)
		switch pattern[0] {
		case '/':
			paths = append(paths, pattern)
		case '*':
			paths, names = append(paths, pattern), append(names, pattern)
		default:
			names = append(names, "/"+pattern)
		}
	}
	c.fail("exclude", errors.Join(paths.Provision(caddy.Context{}), names.Provision(caddy.Context{})))
	if len(h.Exclude) > 0 && h.Discover == nil {
		c.fail("exclude", errors.New("exclude applies to what discover finds; add discover, or remove exclude"))
	}

	matchesName := routes.PathMatcher(names)
	exclude := site.Exclusions{Path: routes.PathMatcher(paths), Name: func(name string) bool { return matchesName("/" + name) }}
	for _, given := range slices.Concat(c.site.Plan.From, c.site.Plan.Paths) {
		if u, err := url.Parse(given); err == nil && exclude.Path(u.Path) {
			c.fail("exclude", fmt.Errorf("exclude forbids asking for %s, which from or discover names; remove one of the two", given))
		}
	}
	return exclude
}
