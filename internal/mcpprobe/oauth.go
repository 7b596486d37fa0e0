package mcpprobe

import (
	"net/url"
	"regexp"
	"strings"
)

const resourceMetadata = "/.well-known/oauth-protected-resource"

var metadataParameter = regexp.MustCompile(`(?i)\bresource_metadata\s*=\s*"?([^",\s]+)`)

// Metadata is the public description of a server behind OAuth (RFC 9728).
type Metadata struct {
	Resource string `json:"resource"`
	Name     string `json:"resource_name"`
}

// MetadataPaths returns where to look for the Metadata of an endpoint that has
// answered 401, and whether the answer names the place. Only paths count, since
// the server may know only its private address.
func (e *StatusError) MetadataPaths(endpoint *url.URL) (paths []string, named bool) {
	if m := metadataParameter.FindStringSubmatch(strings.Join(e.Header["Www-Authenticate"], ",")); m != nil {
		if u, err := url.Parse(m[1]); err == nil && strings.HasPrefix(u.Path, "/") {
			return []string{u.RequestURI()}, true
		}
	}
	return []string{resourceMetadata + strings.TrimSuffix(endpoint.EscapedPath(), "/"), resourceMetadata}, false
}
