package manifest

import (
	"encoding/json"

	"github.com/tidwall/gjson"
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
			if c.author == Untrusted {
				c.publisher(m.Name, value.Str)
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
