package site

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// Identity holds the origin and publisher options. A field that is zero is taken from
// each request.
type Identity struct {
	Origin    web.Origin
	Publisher string
}

// ParseOrigin reads the origin option.
func ParseOrigin(text string) (web.Origin, error) {
	if u, err := url.Parse(text); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
		if o, ok := web.NewOrigin(u.Scheme == "https", u.Host); ok && u.User == nil && strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment == "" {
			return o, nil
		}
	}
	return web.Origin{}, fmt.Errorf("%q is not an origin; write scheme://host[:port], such as https://example.com", directive.WithHost(text, "{host}"))
}

// ParsePublisher reads the publisher option.
func ParsePublisher(text string) (string, error) {
	if name, ok := hostname.Normalize(text); ok && hostname.IsDomain(name) {
		return name, nil
	}
	return "", fmt.Errorf("%q is not a domain name; write one with a dot and no scheme or port, such as example.com", directive.WithHost(text, "{host}"))
}

// fixed reports whether the identity is the same for all requests.
func (id Identity) fixed() bool {
	return id.Origin.Host != "" && !directive.HasHost(id.Origin.Host+id.Publisher)
}

// originFor returns the origin under which a request is served.
func (id Identity) originFor(requested web.Origin) web.Origin {
	if id.Origin.Host == "" {
		return requested
	}
	id.Origin.Host = directive.WithHost(id.Origin.Host, requested.Host)
	return id.Origin
}

// site returns the origin and the publisher for a request's host. origin must be the result
// of originFor.
func (id Identity) site(host string, origin web.Origin) manifest.Site {
	return manifest.Site{Origin: origin.String(), Publisher: manifest.PublisherFor(cmp.Or(directive.WithHost(id.Publisher, host), origin.Host))}
}

// knownAtLoad returns what is known of the site before any request.
func (id Identity) knownAtLoad() manifest.Site {
	var known manifest.Site
	if id.Origin.Host != "" && !directive.HasHost(id.Origin.Host) {
		known.Origin = id.Origin.String()
	}
	if name := cmp.Or(id.Publisher, id.Origin.Host); name != "" && !directive.HasHost(name) {
		known.Publisher = manifest.PublisherFor(name)
	}
	return known
}
