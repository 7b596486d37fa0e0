package manifest

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

// extra checks the members that are kept as JSON. A trustManifest among them
// has to agree with publisher, if that is known.
func (c *checker) extra(extra []Member, publisher string) {
	for _, m := range extra {
		if !json.Valid(m.Value) {
			c.add(Error, codeNotJSON, m.Name, "the value of "+quote(m.Name)+" is not JSON", "write it as JSON")
			continue
		}
		switch value := gjson.ParseBytes(m.Value); m.Name {
		case memberMetadata:
			c.metadata(value)
		case memberTrust:
			c.trust(value, publisher)
		case memberID:
			if value.Type != gjson.String {
				c.add(Error, codeWrongType, m.Name, "@id is "+kindOf(value)+", not a string", "write it as text in double quotes")
			}
		case memberContext:
			if _, isURI := parseURI(value.Str); !isURI && value.Type != gjson.JSON {
				c.add(Error, codeWrongType, m.Name, "@context is not an absolute URL, an object or a list", "write "+quote(baseContext)+", or leave it out")
			}
		}
	}
}

func (c *checker) metadata(value gjson.Result) {
	if !value.IsObject() {
		c.add(Error, codeWrongType, memberMetadata, "metadata is "+kindOf(value)+", not an object", `write {"key": "value"}`)
	}
	for key, item := range members(value) {
		if item.Type == gjson.JSON {
			c.add(Error, codeInvalidMetadata, memberMetadata, "metadata "+quote(key)+" is "+kindOf(item),
				"use a string, a number or a boolean, or move it to a member of its own")
		}
	}
}

func (c *checker) trust(value gjson.Result, publisher string) {
	if !value.IsObject() {
		c.add(Error, codeWrongType, memberTrust, "trustManifest is "+kindOf(value)+", not an object", `write {"identity": "did:web:<your domain>"}`)
		return
	}
	if identity := value.Get("identity"); identity.Type != gjson.String || strings.TrimSpace(identity.Str) == "" {
		c.add(Error, codeTrustIdentity, memberTrust, "trustManifest has no identity", `add "identity": "did:web:<your domain>"`)
	}
	// Decoders differ on which of two spellings they take, so each must pass.
	for key, identity := range members(value) {
		if !strings.EqualFold(key, "identity") {
			continue
		}
		if identity.Type != gjson.String || identity.Str == "" {
			if !c.failed {
				c.add(Error, codeRepeatedMember, memberTrust, "trustManifest has identity twice", "keep one")
			}
		} else if !c.mayClaim(identity.Str, publisher) {
			c.add(Error, codeTrustDomain, memberTrust, "trustManifest identity "+quote(identity.Str)+" is not on the publisher's domain",
				"use an identity on "+clip(publisher)+", such as did:web:"+clip(publisher))
		}
	}
}

// mayClaim reports whether publisher may present identity as its own.
func (c *checker) mayClaim(identity, publisher string) bool {
	claimed, hasDomain := domainOf(identity)
	if !hasDomain || publisher == "" {
		return true
	}
	if c.author == Untrusted { // whose parent domain is the provider's
		return hostname.Within(claimed, publisher) || hostname.Within(claimed, c.site.Publisher)
	}
	return hostname.Related(claimed, publisher)
}

// domainOf returns the domain of a did:web, https or spiffe identity, or of a
// bare domain. A malformed one of those is empty, and so matches no publisher.
func domainOf(identity string) (domain string, hasDomain bool) {
	identity = strings.ToLower(strings.TrimSpace(identity))
	scheme, rest, hasScheme := strings.Cut(identity, ":")
	switch {
	case scheme == "did" && strings.HasPrefix(rest, "web:"):
		authority := rest[len("web:"):]
		if end := strings.IndexAny(authority, ":/?#"); end >= 0 {
			authority = authority[:end]
		}
		identity, _ = url.PathUnescape(authority)
	case scheme == "https" || scheme == "http" || scheme == "spiffe":
		u, err := url.Parse(identity)
		if err != nil {
			return "", true
		}
		identity = u.Host
	case scheme == "urn":
		identity = publisherOf(identity)
		if identity == "" {
			return "", false
		}
	case !strings.Contains(scheme, "."), !hasScheme && strings.ContainsAny(identity, " @"):
		return "", false
	default:
		identity, _, _ = strings.Cut(identity, "/")
	}
	domain, _, _ = hostname.Split(identity)
	return domain, true
}

// nestedPublishers applies the rule on foreign domains to an inline catalog,
// whose entries consumers index as if they stood in the manifest.
func (c *checker) nestedPublishers(catalog gjson.Result) {
	for key, value := range members(catalog) {
		switch strings.ToLower(key) {
		case memberIdentifier:
			c.publisher(memberData, value.Str)
		case memberData:
			c.nestedPublishers(value)
		case "entries":
			value.ForEach(func(_, entry gjson.Result) bool {
				c.nestedPublishers(entry)
				return !c.failed
			})
		}
	}
}
