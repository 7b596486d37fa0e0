package derive

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxEndpoints = 20
	maxURL       = 2000
)

var (
	// A gRPC interface is a bare host and port, and authors forget the scheme of others.
	hostAndPort = regexp.MustCompile(`^(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):\d+(?:/|$)`)
	variable    = regexp.MustCompile(`\{[^{}]*\}`)
)

// resolve returns ref as an absolute URL or a path from the root, as RFC 3986
// reads it in the document at this location.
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

// endpoints resolves the addresses in a document, and leaves out those that are
// not URLs. One that names a host but no scheme is taken to be https.
func endpoints(refs []string, at Location) []string {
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
	transport := index(card["transport"])
	refs := append(urls(card["remotes"]), transport["endpoint"].Str, transport["url"].Str)
	if found := endpoints(refs, at); len(found) > 0 {
		return found
	}
	// Beside a remote or a transport, a card's own url may be a home page.
	return endpoints([]string{card["endpoint"].Str, card["url"].Str}, at)
}

func agentEndpoints(card object, at Location) []string {
	return endpoints(slices.Concat([]string{card["url"].Str}, urls(card["additionalInterfaces"]), urls(card["supportedInterfaces"])), at)
}

func openAPIEndpoints(doc object, at Location) []string {
	if doc.has("openapi") {
		if len(items(doc["servers"])) == 0 {
			return []string{"/"}
		}
		return endpoints(urls(doc["servers"]), at)
	}
	host, path := label(doc["host"]), "/"+strings.TrimLeft(head(doc["basePath"].Str, maxURL), "/")
	if host == "" {
		return endpoints([]string{path}, at)
	}
	if strings.Contains(host, "://") {
		return endpoints([]string{strings.TrimSuffix(host, "/") + path}, at)
	}
	var refs []string
	for _, scheme := range texts(doc["schemes"]) {
		refs = append(refs, scheme+"://"+host+path)
	}
	if len(refs) == 0 {
		refs = []string{"//" + host + path}
	}
	return endpoints(refs, at)
}

// urls returns the url of each item of a list, with its variables at their defaults.
func urls(list gjson.Result) []string {
	var out []string
	for _, item := range items(list) {
		server := index(item)
		ref := cmp.Or(server["url"].Str, item.Str)
		if len(ref) > maxURL {
			continue
		}
		defaults := map[string]string{}
		for name, about := range members(server["variables"]) {
			if value := about.Get("default"); value.Exists() {
				defaults["{"+name+"}"] = label(value)
			}
		}
		ref = variable.ReplaceAllStringFunc(ref, func(name string) string {
			if value, ok := defaults[name]; ok {
				return value
			}
			return name
		})
		if len(ref) <= maxURL {
			out = append(out, ref)
		}
	}
	return out
}
