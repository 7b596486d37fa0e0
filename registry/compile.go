package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/embeddings"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/index/opensearch"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
)

const defaultID = "default"

var errNoSource = errors.New("ard_registry has no source; add crawl, crawl_file, local, mirror or submit")

// compiled is a Handler's options with their placeholders resolved.
type compiled struct {
	config          catalog.Config
	name, basePath  string
	hasPage         bool
	localHosts      caddyhttp.MatchHost
	reader          *routes.Reader // nil without read_as
	upstreamConfigs []federation.Config
	embeddings      embeddings.Config
	openSearch      *opensearch.Config // nil for the embedded index
}

func (c *compiled) nameFor(host string) string { return directive.WithHost(c.name, host) }

// parseAll resolves and parses each value of an option, and appends any errors to errs.
func parseAll[T any](errs *[]error, option string, written []string, parse func(string) (T, error)) (values []T) {
	for _, text := range written {
		value, err := parseOne(text, parse)
		values = append(values, value)
		if err != nil {
			*errs = append(*errs, fmt.Errorf("%s: %w", option, err))
		}
	}
	return values
}

func parseOne[T any](written string, parse func(string) (T, error)) (value T, err error) {
	text, err := directive.Expand(written)
	if err == nil && directive.HasHost(text) {
		err = errors.New("{host} is not available here; write the value out")
	}
	if err != nil {
		return value, err
	}
	return parse(text)
}

func (h *Handler) hasSource() bool {
	return len(h.Crawls)+len(h.CrawlFiles)+len(h.Mirrors) > 0 || h.Local != nil || h.Submit != nil
}

// compile checks the options and resolves their placeholders. It does no I/O.
func (h *Handler) compile() (c compiled, err error) {
	var errs []error
	if !h.hasSource() {
		errs = append(errs, errNoSource)
	}
	if h.Recheck < 0 {
		errs = append(errs, errors.New("recheck is negative; write a duration such as 10m"))
	}
	if h.Recrawl < 0 {
		errs = append(errs, errors.New("recrawl is negative; write a duration such as 6h"))
	}
	c.name, err = directive.Expand(cmp.Or(strings.TrimSpace(h.Name), "{host} registry"))
	errs = append(errs, err)
	c.hasPage = h.Page == nil || *h.Page
	c.basePath = parseAll(&errs, "base_path", []string{h.BasePath}, parseBasePath)[0]
	c.config = catalog.Config{
		Files:   parseAll(&errs, "crawl_file", h.CrawlFiles, parseText),
		Block:   parseAll(&errs, "block", h.Block, parseBlocked),
		Recrawl: cmp.Or(time.Duration(h.Recrawl), 24*time.Hour),
		Inspect: parseAll(&errs, "inspect", []string{cmp.Or(h.Inspect, string(inspect.Own))}, parseInspect)[0],
		Recheck: cmp.Or(time.Duration(h.Recheck), time.Hour),
		Submit:  h.Submit != nil,
	}
	c.config.Store.ID = parseAll(&errs, "id", []string{cmp.Or(h.ID, defaultID)}, parseID)[0]
	c.openSearch = h.compileOpenSearch(&errs, c.config.Store.ID)
	if h.Submit != nil {
		c.config.Allow = parseAll(&errs, "allow", h.Submit.Allow, parseNetwork)
		c.config.Exempt = parseAll(&errs, "exempt", h.Submit.Exempt, parseNetwork)
		if c.config.MaxMemory = h.Submit.MaxMemory; h.Submit.MaxMemory < 0 {
			errs = append(errs, errors.New("max_memory is negative; write a size such as 512MiB"))
		}
	}
	if h.Local != nil {
		c.localHosts = parseAll(&errs, "local", h.Local.Hosts, parseHostPattern)
		errs = append(errs, c.localHosts.Provision(caddy.Context{}))
	}
	c.reader = h.compileReader(&errs)
	for _, listed := range h.Crawls {
		c.config.Crawls = append(c.config.Crawls, listed.compile(&errs)...)
	}
	c.config.Mirrors = compileMirrors(&errs, h.Mirrors)
	c.upstreamConfigs = compileUpstreams(&errs, h.Upstreams)
	c.embeddings = h.Embeddings.compile(&errs)
	return c, errors.Join(errs...)
}

func (c Crawl) compile(errs *[]error) (targets []crawl.Target) {
	if len(c.Targets) == 0 {
		*errs = append(*errs, errors.New("a crawl has no target; add a domain or a URL"))
	}
	header := compileHeader(errs, c.Headers)
	publishers := parseAll(errs, "publishers", c.Publishers, parsePublisher)
	for _, u := range parseAll(errs, "crawl", c.Targets, crawl.ParseTarget) {
		targets = append(targets, crawl.Target{URL: u, Listed: true, Publishers: publishers, Header: header, MaxEntries: manifest.MaxEntries})
	}
	return targets
}

// headerRules allows an empty value, so that one configuration fits servers with and without a key.
var headerRules = directive.HeaderRules{MayBeEmpty: true}

func compileHeader(errs *[]error, written http.Header) http.Header {
	header, err := headerRules.Expand(written)
	*errs = append(*errs, err)
	return header
}

// parseServerURL parses the URL of a server that the registry relies on. Its errors
// do not repeat the text, which may contain a password.
func parseServerURL(text string) (*url.URL, error) {
	u, err := web.ParseURL(text)
	switch {
	case err != nil:
		return nil, errors.New("the URL must start with http:// or https:// and name a host")
	case u.User != nil || u.Fragment != "":
		return nil, errors.New("the URL must have no password or fragment; to send a key, use header in the option's block")
	case u.RawQuery != "":
		return nil, errors.New("the URL must have no query; to send a key, use header in the option's block")
	}
	return u, nil
}

func parseText(text string) (string, error) { return text, nil }

func parseBasePath(text string) (string, error) {
	base := strings.TrimSuffix(text, "/")
	if base != "" && (base[0] != '/' || base == "/" || path.Clean(base) != base || strings.ContainsAny(base, "*?#%")) {
		return "", fmt.Errorf("%q is not a plain path; write one such as /registry", text)
	}
	return base, nil
}

// validID matches an id, which becomes part of storage keys. It allows no capitals, since
// some file systems ignore case.
var validID = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

func parseID(text string) (string, error) {
	if !validID.MatchString(text) {
		return "", fmt.Errorf("%q is not a valid name; use up to 64 small letters, digits, - and _", text)
	}
	return text, nil
}

func parseInspect(text string) (inspect.Mode, error) {
	if mode := inspect.Mode(text); mode == inspect.Own || mode == inspect.All || mode == inspect.Off {
		return mode, nil
	}
	return "", fmt.Errorf("inspect %q is unknown; write own, all or off", text)
}

func parseBlocked(text string) (string, error) {
	if name, ok := hostname.Normalize(strings.TrimPrefix(text, "*.")); ok {
		return name, nil
	}
	return "", fmt.Errorf("%q is not a domain; write one such as example.com, without a scheme or a port", text)
}

func parsePublisher(text string) (string, error) {
	if name, ok := hostname.Normalize(text); ok || text == "*" {
		return cmp.Or(name, text), nil
	}
	return "", fmt.Errorf("%q is not a domain; write one such as example.com, or * for any", text)
}

func parseHostPattern(text string) (string, error) {
	if _, ok := hostname.Normalize(strings.ReplaceAll(text, "*", "x")); !ok {
		return "", fmt.Errorf("%q is not a host pattern; write one such as *.example.com, without a scheme or a port", text)
	}
	return strings.ToLower(text), nil
}

func parseNetwork(text string) (netip.Prefix, error) {
	prefix, err := caddyhttp.CIDRExpressionToPrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%q is not a network; write one such as 10.0.0.0/8", text)
	}
	return prefix.Masked(), nil
}
