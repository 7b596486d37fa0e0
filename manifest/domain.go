package manifest

import (
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

func (c *checker) checkTrustManifest(value gjson.Result, publisher string) {
	if !value.IsObject() {
		c.add(Error, codeWrongType, memberTrust, "trustManifest is "+kindOf(value)+", not an object", `write {"identity": "did:web:<your domain>"}`)
		return
	}
	if identity := value.Get("identity"); identity.Type != gjson.String || strings.TrimSpace(identity.Str) == "" {
		c.add(Error, codeTrustIdentity, memberTrust, "trustManifest has no identity", `add "identity": "did:web:<your domain>"`)
	}
	c.checkIdentities(memberTrust, value, publisher)
}

// checkIdentities checks every member that is named identity in any case, because JSON
// decoders differ in which of them they use.
func (c *checker) checkIdentities(member string, trust gjson.Result, publisher string) {
	for key, identity := range jsondoc.Members(trust) {
		if !strings.EqualFold(key, "identity") {
			continue
		}
		if identity.Type != gjson.String || identity.Str == "" {
			if !c.failed { // checkTrustManifest may have reported this identity already.
				c.add(Error, codeTrustIdentity, member, "trustManifest has an identity that is empty or not text", "keep one identity, and make it a string")
			}
		} else if !c.mayClaim(identity.Str, publisher) {
			c.add(Error, codeTrustDomain, member, "trustManifest identity "+quote(identity.Str)+" is not on the publisher's domain",
				"use an identity on "+truncate(publisher)+", such as did:web:"+truncate(publisher))
		}
	}
}

// mayClaim reports whether publisher may present identity as its own.
func (c *checker) mayClaim(identity, publisher string) bool {
	claimed, hasDomain := domainOf(identity)
	if !hasDomain || publisher == "" {
		return true
	}
	// A customer may not claim a parent domain, because that belongs to the hosting
	// provider.
	if c.author == Untrusted {
		return hostname.Within(claimed, publisher) || hostname.Within(claimed, c.site.Publisher)
	}
	return hostname.SameRegisteredDomain(claimed, publisher)
}

// domainOfDID returns the domain in a DID, which is given without "did:". In did:web the
// domain comes first. Other methods that are based on DNS, such as did:webvh, may put an
// ID before it. A did:ens name has dots too, but is not in the DNS.
func domainOfDID(did string) (authority string, hasDomain bool) {
	if end := strings.IndexAny(did, "/?#"); end >= 0 {
		did = did[:end]
	}
	method, id, _ := strings.Cut(did, ":")
	for part := range strings.SplitSeq(id, ":") {
		authority, _ = url.PathUnescape(part)
		if method == "web" || method != "ens" && strings.Contains(authority, ".") {
			return authority, true
		}
	}
	return "", false
}

// domainOf returns the domain of an identity that is a DID, a URL, a SPIFFE ID or a bare
// domain. If such an identity is malformed, hasDomain is true and the domain is empty, so
// it matches no publisher.
func domainOf(identity string) (domain string, hasDomain bool) {
	identity = strings.ToLower(strings.TrimSpace(identity))
	scheme, rest, hasScheme := strings.Cut(identity, ":")
	var authority string
	switch {
	case scheme == "did":
		authority, hasDomain = domainOfDID(rest)
		if !hasDomain {
			return "", false
		}
	case scheme == "https" || scheme == "http" || scheme == "spiffe" || strings.HasPrefix(rest, "//"):
		u, err := url.Parse(identity)
		if err != nil {
			return "", true
		}
		authority = u.Host
	case scheme == "urn":
		authority = publisherOf(identity)
		if authority == "" {
			return "", false
		}
	case !strings.Contains(scheme, "."), !hasScheme && strings.ContainsAny(identity, " @"):
		// The identity has some other scheme, or is a name or an email address.
		return "", false
	default:
		authority, _, _ = strings.Cut(identity, "/")
	}
	domain, _, _ = hostname.Split(authority)
	return domain, true
}

// checkNestedDomains applies the rules on domains to an inline catalog, or to an entry or
// host inside one. Consumers index nested entries as if they were in the manifest itself.
func (c *checker) checkNestedDomains(object gjson.Result, isHost bool) {
	for key, value := range jsondoc.Members(object) {
		key = strings.ToLower(key)
		switch key {
		case memberIdentifier, "id", memberID:
			c.checkPublisher(memberData, value.Str)
			if isHost && c.author == Untrusted {
				c.checkHostIdentifier(memberData, value.Str)
			}
		case "trustmanifest":
			if c.author == Untrusted {
				c.checkIdentities(memberData, value, c.site.Publisher)
			}
		case memberData, "host":
			c.checkNestedDomains(value, key == "host")
		case "entries":
			value.ForEach(func(_, entry gjson.Result) bool {
				c.checkNestedDomains(entry, false)
				return !c.failed
			})
		}
	}
}

func (c *checker) checkHostIdentifier(member, id string) {
	if c.mayClaim(id, c.site.Publisher) {
		return
	}
	severity := Warning
	if c.author == Untrusted {
		severity = Error
	}
	c.add(severity, codeForeignHost, member, "host identifier "+quote(id)+" is not on the publisher's domain", "write did:web:"+c.site.Publisher)
}
