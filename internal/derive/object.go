package derive

import (
	"github.com/tidwall/gjson"
)

// object holds a JSON object's members, so that a large one is scanned once.
type object map[string]gjson.Result

// membersOf returns the members of a JSON object, or nil for any other value.
func membersOf(value gjson.Result) object {
	if !value.IsObject() {
		return nil
	}
	return value.Map()
}

// has reports whether at least one of the named members is present and not null.
func (o object) has(names ...string) bool {
	for _, name := range names {
		if o[name].Type != gjson.Null {
			return true
		}
	}
	return false
}
