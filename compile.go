package caddyard

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/publish/announce"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// minCacheSize catches a cache_size whose unit has been left out.
const minCacheSize = 1 << 20

// compiler resolves a handler's placeholders and checks its options. It collects all
// errors instead of stopping at the first. Both the Caddyfile adapter and Provision use
// it, so they refuse the same configurations.
type compiler struct {
	site                  site.Config
	tagPaths, jsonLDPaths caddyhttp.MatchPath
	exclude               site.Exclusions
	reader                *routes.Reader
	registries            []announce.Registry

	errs []optionError
}

// option identifies an option of the handler, of its host, or of one of its entries.
type option struct {
	// entry is the entry's position, counted from 1. It is zero outside an entry.
	entry int
	// name is the option's name in the Caddyfile. For an option that becomes a member of the
	// manifest, it is the member's name instead, because findings use that. It is empty for the
	// whole entry or directive.
	name string
}

// location identifies one value of an option.
type location struct {
	option
	// index counts the values of an option that has several, from 0.
	index int
}

// lastValue is the index that stands for an option's last value.
const lastValue = -1

// at returns the location of the only or first value of an option outside an entry.
func at(name string) location { return location{option: option{name: name}} }

func (l location) withIndex(i int) location { return location{l.option, i} }

// optionError is a mistake in the configuration. The Caddyfile adapter uses the location
// to find its line.
type optionError struct {
	location
	error
}

// compile checks the options and resolves their placeholders. It does no I/O, and leaves
// the manifest's rules to checkEntries or site.New.
func (h *Handler) compile() *compiler {
	c := new(compiler)
	if len(h.Entries)+len(h.Files) == 0 && h.Discover == nil && h.TenantRaw == nil {
		c.failf(at(""), `ard has no source; write "ard discover" to list what the app offers, or add an entry, file or tenant`)
	}
	c.identity(h)
	c.sources(h)
	if !slices.Contains([]string{"", legacyRedirect, legacyServe, legacyOff}, h.Legacy) {
		c.failf(at("legacy"), "legacy %q is unknown; use redirect, serve or off", h.Legacy)
	}
	c.tagPaths = c.pages("link_tag", h.LinkTag, Pages{})
	c.jsonLDPaths = c.pages("json_ld", h.JSONLD, Pages{Off: true})
	c.site.Persist = h.Persist == nil || *h.Persist
	c.site.LinkedData = len(c.jsonLDPaths) > 0
	c.site.Inline.Host = c.host(h.Host)
	for i, e := range h.Entries {
		c.entry(i+1, e)
	}
	c.exclusions(h)
	c.readAs(h.ReadAs)
	for i, a := range h.Announce {
		c.announce(at("announce").withIndex(i), a)
	}
	return c
}

func (c *compiler) readAs(as *ReadAs) {
	if as == nil {
		return
	}
	addr, header, err := directive.ExpandReadAs(as.IP, as.Headers)
	c.fail(at("read_as"), err)
	c.reader = &routes.Reader{Addr: addr, Header: header}
	if c.site.Plan.Empty() {
		c.failf(at(""), "read_as applies to discover and from; add one of them, or remove read_as")
	}
}

// fail records err, unless it is nil. Joined errors are recorded one by one.
func (c *compiler) fail(loc location, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			c.fail(loc, err)
		}
	} else if err != nil {
		c.errs = append(c.errs, optionError{loc, err})
	}
}

func (c *compiler) failf(loc location, format string, args ...any) {
	c.fail(loc, fmt.Errorf(format, args...))
}

// err returns all errors, one to a line, or nil.
func (c *compiler) err() error {
	var errs []error
	for _, err := range c.errs {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// text resolves {env.*} in a value. It replaces {host} with directive.HostMarker, which
// is resolved for each host later.
func (c *compiler) text(loc location, written string) string {
	text, err := directive.Expand(written)
	c.fail(loc, err)
	return text
}

// fixedText is like text, for a value that must be the same for all hosts. hint says
// what to do instead of writing {host}.
func (c *compiler) fixedText(loc location, written, hint string) string {
	text := c.text(loc, written)
	if directive.HasHost(text) {
		c.failf(loc, "%s cannot hold {host}; %s", loc.name, hint)
	}
	return text
}

func (c *compiler) identity(h *Handler) {
	var err error
	id := &c.site.Identity
	if h.Origin != "" {
		id.Origin, err = site.ParseOrigin(c.text(at("origin"), h.Origin))
		c.fail(at("origin"), err)
	}
	if h.Publisher != "" {
		id.Publisher, err = site.ParsePublisher(c.text(at("publisher"), h.Publisher))
		c.fail(at("publisher"), err)
	}
	needsHost := func(name, value string) {
		if h.TenantRaw != nil && value != "" && !directive.HasHost(value) {
			c.failf(at(name), "%s would give all tenants one identity; put {host} in it, or remove it", name)
		}
	}
	needsHost("origin", id.Origin.Host)
	needsHost("publisher", id.Publisher)
}

func (c *compiler) sources(h *Handler) {
	c.site.Refresh = time.Duration(h.Refresh)
	if h.Refresh < 0 {
		c.failf(at("refresh"), "refresh is negative; write a duration such as 30s")
	}
	if h.CacheSize != 0 && h.CacheSize < minCacheSize {
		c.failf(at("cache_size"), "cache_size is %d bytes, which is less than 1 MiB; give a larger size, such as 2GiB", h.CacheSize)
	}
	for i, written := range h.Files {
		loc := at("file").withIndex(i)
		pattern := c.fixedText(loc, written, "use tenant file for a manifest of each host's own")
		if err := site.CheckPattern(pattern); err != nil {
			c.failf(loc, "file %q: %w", written, err)
		}
		c.site.Files = append(c.site.Files, pattern)
	}
	if h.Discover != nil {
		c.site.Plan.Discover = true
		for i, written := range h.Discover.Paths {
			c.site.Plan.Paths = append(c.site.Plan.Paths, c.appPath(at("discover").withIndex(i), written))
		}
	}
}

// appPath returns the path of one of the app's documents, escaped as in a request.
func (c *compiler) appPath(loc location, written string) string {
	text := c.fixedText(loc, written, "write the path alone")
	u, err := url.Parse(text)
	if err != nil || !strings.HasPrefix(text, "/") || strings.HasPrefix(text, "//") {
		c.failf(loc, "%s %q is not a path on this site; write one such as /openapi.json", loc.name, written)
		return "/"
	}
	return u.RequestURI()
}

// pages returns the matcher for link_tag or json_ld. It is nil if no page is selected.
func (c *compiler) pages(name string, pages *Pages, byDefault Pages) caddyhttp.MatchPath {
	if pages == nil {
		pages = &byDefault
	}
	switch {
	case pages.Off && len(pages.Paths) > 0:
		c.failf(at(name), "%s is off but has paths; keep one of the two", name)
		return nil
	case pages.Off:
		return nil
	case len(pages.Paths) == 0:
		return caddyhttp.MatchPath{"/"}
	}
	var patterns caddyhttp.MatchPath
	for i, written := range pages.Paths {
		loc := at(name).withIndex(i)
		pattern := c.fixedText(loc, written, "write the path alone")
		if _, err := path.Match(pattern, ""); err != nil || strings.IndexAny(pattern, "/*") != 0 {
			c.failf(loc, "%s %q is not a path pattern; write one such as /, /docs/* or *", name, written)
		}
		patterns = append(patterns, pattern)
	}
	c.fail(at(name), patterns.Provision(caddy.Context{}))
	return patterns
}

// exclusions compiles the exclude option. A pattern that starts with a slash applies to
// paths, one that starts with * to paths and names, and any other to names. Names are
// matched by Caddy's path matcher too, with a slash put in front.
func (c *compiler) exclusions(h *Handler) {
	var paths, names caddyhttp.MatchPath
	for i, written := range h.Exclude {
		loc := at("exclude").withIndex(i)
		pattern := c.fixedText(loc, written, "write the name or the path alone")
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.Contains(pattern, "://") {
			c.failf(loc, "exclude %q is neither a name nor a path; write one such as openapi, skill-* or /internal/*", written)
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
	c.fail(at("exclude"), errors.Join(paths.Provision(caddy.Context{}), names.Provision(caddy.Context{})))
	if len(h.Exclude) > 0 && h.Discover == nil {
		c.failf(at("exclude"), "exclude applies to what discover finds; add discover, or remove exclude")
	}

	matchesName := routes.PathMatcher(names)
	c.exclude = site.Exclusions{Path: routes.PathMatcher(paths), Name: func(name string) bool { return matchesName("/" + name) }}
	for _, needed := range slices.Concat(c.site.Plan.From, c.site.Plan.Paths) {
		if u, err := url.Parse(needed); err == nil && c.exclude.Path(u.Path) {
			c.failf(at("exclude"), "exclude forbids asking for %s, which from or discover names; remove one of the two", needed)
		}
	}
}
