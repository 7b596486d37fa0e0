package derive

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	maxEndpoints = 20
	maxURL       = 2000
)

var (
	// hostAndPort matches an address without a scheme. gRPC addresses have that form, and
	// authors forget the scheme of others.
	hostAndPort = regexp.MustCompile(`^(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):\d+(?:/|$)`)
	variable    = regexp.MustCompile(`\{[^{}]*\}`)
)

// resolve resolves a reference in the document at this location. The result is an absolute
// URL or a path that starts with a slash.
func (at Location) resolve(ref string) (string, bool) {
	base, err := url.Parse(at.Final)
	if err != nil || len(ref) > maxURL {
		return "", false
	}
	u, err := base.Parse(strings.TrimSpace(ref))
	if err != nil {
		return "", false
	}
	return strings.Clone(u.String()), true
}

// resolveEndpoints resolves the service addresses in a document, and leaves out those that
// are not URLs. An address with a host but no scheme gets https.
func resolveEndpoints(refs []string, at Location) []string {
	var out []string
	for _, ref := range refs {
		ref = strings.TrimSpace(ref)
		if hostAndPort.MatchString(ref) {
			ref = "//" + ref
		}
		address, ok := at.resolve(ref)
		if strings.HasPrefix(address, "//") {
			address = "https:" + address
		}
		if ok && ref != "" && !variable.MatchString(ref) && len(out) < maxEndpoints && !slices.Contains(out, address) {
			out = append(out, address)
		}
	}
	return out
}

func mcpEndpoints(card object, at Location) []string {
	transport := membersOf(card["transport"])
	refs := append(urls(card["remotes"]), transport["endpoint"].Str, transport["url"].Str)
	if found := resolveEndpoints(refs, at); len(found) > 0 {
		return found
	}
	// The card's own url is the last resort, because it may be a home page.
	return resolveEndpoints([]string{card["endpoint"].Str, card["url"].Str}, at)
}

// streamableEndpoints returns those of a card's addresses that are for streamable HTTP.
func streamableEndpoints(card object, at Location) []string {
	var refs []string
	add := func(transport, ref string) {
		transport = strings.ToLower(transport)
		isHTTP := strings.Contains(transport, "http") && !strings.Contains(transport, "sse")
		if isHTTP || strings.Contains(transport, "streamable") || transport == "" && !mcpprobe.IsUsualSSEPath(ref) {
			refs = append(refs, ref)
		}
	}
	for _, remote := range items(card["remotes"]) {
		add(remote.Get("type").Str, serverURL(remote))
	}
	transport := membersOf(card["transport"])
	named := cmp.Or(transport["type"].Str, card["transport"].Str)
	add(named, cmp.Or(transport["endpoint"].Str, transport["url"].Str, card["endpoint"].Str))
	// The card's own url may be a home page, which would look like a server that is down.
	if own := card["url"].Str; named != "" || strings.HasSuffix(strings.TrimSuffix(own, "/"), "/mcp") {
		add(named, own)
	}
	return resolveEndpoints(refs, at)
}

// bestEndpoint returns the first http or https address, or "". It prefers one that is not private,
// since documents often list a developer's machine first, and the HTTPS form of the same address.
func bestEndpoint(addresses []string, base *url.URL) string {
	addresses = slices.DeleteFunc(addresses, func(address string) bool {
		u, err := url.Parse(address)
		return err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil
	})
	if len(addresses) == 0 {
		return ""
	}
	site := manifest.Site{Origin: base.Scheme + "://" + base.Host}
	best := addresses[max(0, slices.IndexFunc(addresses, func(address string) bool { return !isPrivate(address, site) }))]
	if secure := "https" + strings.TrimPrefix(best, "http"); slices.Contains(addresses, secure) {
		return secure
	}
	return best
}

func agentEndpoints(card object, at Location) []string {
	return resolveEndpoints(slices.Concat([]string{card["url"].Str}, urls(card["additionalInterfaces"]), urls(card["supportedInterfaces"])), at)
}

func openAPIEndpoints(doc object, at Location) []string {
	if doc.has("openapi") {
		if len(items(doc["servers"])) == 0 {
			return resolveEndpoints([]string{"/"}, at)
		}
		return resolveEndpoints(urls(doc["servers"]), at)
	}
	host, path := shortText(doc["host"]), "/"+strings.TrimLeft(prefixBytes(doc["basePath"].Str, maxURL), "/")
	if host == "" {
		return resolveEndpoints([]string{path}, at)
	}
	if strings.Contains(host, "://") {
		return resolveEndpoints([]string{strings.TrimSuffix(host, "/") + path}, at)
	}
	var refs []string
	for _, scheme := range texts(doc["schemes"]) {
		refs = append(refs, scheme+"://"+host+path)
	}
	if len(refs) == 0 {
		refs = []string{"//" + host + path}
	}
	return resolveEndpoints(refs, at)
}

// urls returns the url of each item of a list.
func urls(list gjson.Result) []string {
	var out []string
	for _, item := range items(list) {
		if ref := serverURL(item); len(ref) <= maxURL {
			out = append(out, ref)
		}
	}
	return out
}

// serverURL returns the url of a server, with its variables replaced by their defaults.
func serverURL(item gjson.Result) string {
	server := membersOf(item)
	ref := cmp.Or(server["url"].Str, item.Str)
	if len(ref) > maxURL {
		return ref
	}
	defaults := map[string]string{}
	for name, definition := range jsondoc.Members(server["variables"]) {
		if value := definition.Get("default"); value.Exists() {
			defaults["{"+name+"}"] = shortText(value)
		}
	}
	return variable.ReplaceAllStringFunc(ref, func(name string) string {
		if value, ok := defaults[name]; ok {
			return value
		}
		return name
	})
}
