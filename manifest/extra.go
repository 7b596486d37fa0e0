package manifest

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// checkExtra checks the members that are kept as JSON. If publisher is not empty, the
// identity in a trustManifest must be on that domain.
func (c *checker) checkExtra(extra []Member, publisher string) {
	for _, m := range extra {
		if !json.Valid(m.Value) {
			c.add(Error, codeNotJSON, m.Name, "the value of "+quote(m.Name)+" is not JSON", "write it as JSON")
			continue
		}
		value := gjson.ParseBytes(m.Value)
		c.checkScripts(m.Name, value)
		switch m.Name {
		case memberMetadata:
			c.checkMetadata(value)
		case memberTrust:
			c.checkTrustManifest(value, publisher)
		case memberID:
			if value.Type != gjson.String {
				c.add(Error, codeWrongType, m.Name, "@id is "+kindOf(value)+", not a string", "write it as text in double quotes")
			}
			if c.author == Untrusted {
				c.checkPublisher(m.Name, value.Str)
			}
		case memberContext:
			if _, isURI := parseURI(value.Str); !isURI && value.Type != gjson.JSON {
				c.add(Error, codeWrongType, m.Name, "@context is not an absolute URL, an object or a list", "write "+quote(baseContext)+", or leave it out")
			}
		}
	}
}

func (c *checker) checkMetadata(value gjson.Result) {
	if !value.IsObject() {
		c.add(Error, codeWrongType, memberMetadata, "metadata is "+kindOf(value)+", not an object", `write {"key": "value"}`)
	}
	for key, item := range jsondoc.Members(value) {
		if item.Type == gjson.JSON {
			c.add(Error, codeInvalidMetadata, memberMetadata, "metadata "+quote(key)+" is "+kindOf(item),
				"use a string, a number or a boolean, or move it to a member of its own")
		}
	}
}
