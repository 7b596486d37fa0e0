package manifest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// shape is the JSON type that clients of the AI Catalog format expect a value to have. ARD
// allows any value in these members, but such a client rejects the whole manifest if it
// cannot decode one of them. Null matches every shape.
type shape struct {
	// kind is a result of kindOf, or wholeNumber. It is empty if any value is allowed.
	kind    string
	members map[string]shape
	items   *shape
}

const wholeNumber = "a whole number"

// objectOf returns the shape of an object with the given members, and with a string member
// for each name in texts.
func objectOf(members map[string]shape, texts ...string) shape {
	if members == nil {
		members = map[string]shape{}
	}
	for _, name := range texts {
		members[name] = shape{kind: "a string"}
	}
	return shape{kind: "an object", members: members}
}

func listOf(item shape) shape { return shape{kind: "a list", items: &item} }

var entryShape = objectOf(map[string]shape{
	"publisher":  objectOf(nil, "identifier", "displayName", "identityType"),
	"extensions": objectOf(nil),
	memberTrust: objectOf(map[string]shape{
		"extensions":   objectOf(nil),
		"subject":      objectOf(nil, "identifier", "version", "type", "digest", "url"),
		"trustSchema":  objectOf(map[string]shape{"verificationMethods": listOf(shape{kind: "a string"})}, "identifier", "version", "governanceUri"),
		"attestations": listOf(objectOf(map[string]shape{"size": {kind: wholeNumber}}, "type", "uri", "digest", "description")),
		"provenance":   listOf(objectOf(nil, "relation", "sourceId", "sourceDigest", "registryUri", "statementUri", "signatureRef")),
	}, "identityType", "privacyPolicyUrl", "termsOfServiceUrl", "issuedAt", "expiresAt", "signature"),
})

// member returns the shape of a member. It ignores case, as those clients do.
func (s shape) member(name string) shape {
	for known, member := range s.members {
		if strings.EqualFold(known, name) {
			return member
		}
	}
	return shape{}
}

// mismatch describes the first part of value that does not match the shape. It returns ""
// if all of it matches. path names the value in the description.
func (s shape) mismatch(path string, value gjson.Result) (problem string) {
	kind := kindOf(value)
	if _, err := strconv.ParseUint(value.Raw, 10, 64); err == nil && s.kind == wholeNumber {
		kind = wholeNumber
	}
	switch {
	case s.kind == "", value.Type == gjson.Null:
	case kind != s.kind:
		problem = truncate(path) + " is " + kind + ", not " + s.kind
	case value.Type == gjson.JSON:
		value.ForEach(func(key, part gjson.Result) bool {
			if s.items != nil {
				problem = s.items.mismatch("an item of "+path, part)
			} else {
				problem = s.member(key.Str).mismatch(strings.TrimPrefix(path, "an item of ")+"."+key.Str, part)
			}
			return problem == ""
		})
	}
	return problem
}

// checkMemberShapes warns about the members that do not match their shape, and returns the
// members to serve. It removes them from an untrusted entry, so that one such entry cannot
// make clients reject the site's other entries.
func (c *checker) checkMemberShapes(extra []Member) []Member {
	if c.failed {
		return extra
	}
	// check warns if a value does not match its shape, and reports whether to serve it.
	check := func(member, path string, s shape, value gjson.Result) bool {
		problem := s.mismatch(path, value)
		if problem == "" {
			return true
		}
		fix := "give it that type, or another name"
		if strings.EqualFold(member, "publisher") {
			fix = `write {"identifier": "did:web:<your domain>", "displayName": "<your name>"}`
		}
		if c.author == Untrusted {
			c.add(Warning, codeMemberShape, member, problem+", so "+truncate(path)+" is left out", fix)
			return false
		}
		c.add(Warning, codeMemberShape, member, problem+", for which some consumers refuse the whole manifest", fix)
		return true
	}
	kept := slices.Clone(extra)[:0]
	for _, m := range extra {
		s, value := entryShape.member(m.Name), gjson.ParseBytes(m.Value)
		if m.Name == memberTrust && value.IsObject() {
			// Only the parts that do not match are removed, so that the identity is still served.
			trust := []byte{'{'}
			removedAny := false
			for name, part := range jsondoc.Members(value) {
				if check(m.Name, m.Name+"."+name, s.member(name), part) {
					trust = append(appendName(trust, name), part.Raw...)
				} else {
					removedAny = true
				}
			}
			if removedAny {
				trust = append(trust, '}')
				m.Value = trust
			}
		} else if !check(m.Name, m.Name, s, value) {
			continue
		}
		kept = append(kept, m)
	}
	return kept
}
