package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// synonyms maps other spellings of an argument, after normalizeName, to the one that is read.
var synonyms = map[string]string{
	"query": "text", "limit": "pageSize", "pagesize": "pageSize", "pagetoken": "pageToken", "filters": "filter",
}

// parseArguments reads the arguments of an MCP call as models and their clients really write them:
// query as a plain string, an object or a number inside a string, and any argument either in query or
// beside it. It returns those that are known as one flat object, and a note that names the others.
func parseArguments(raw json.RawMessage, known ...string) (arguments object, notes []string, err error) {
	if value := gjson.ParseBytes(raw); value.Type == gjson.String {
		raw = []byte(value.Str)
	}
	outer, err := parseBody(raw)
	if err != nil {
		return nil, nil, err
	}
	var inner object
	if query := unquote(outer["query"]); query.IsObject() {
		delete(outer, "query")
		if inner, err = parseBody([]byte(query.Raw)); err != nil {
			return nil, nil, err
		}
	}
	arguments = object{}
	var unknown []string
	for _, members := range []object{inner, outer} {
		for _, written := range slices.Sorted(maps.Keys(members)) {
			name, value := written, members[written]
			if synonym, ok := synonyms[normalizeName(name)]; ok {
				name = synonym
			}
			if name == "filter" || name == "@context" || name == "pageSize" {
				if value = unquote(value); isEmpty(value) {
					continue
				}
			}
			switch earlier, isRepeated := arguments[name]; {
			case !slices.Contains(known, name):
				unknown = append(unknown, written)
			case isRepeated && earlier.String() != value.String():
				return nil, nil, invalid("%s is given twice, with different values; keep one of the two", name)
			default:
				arguments[name] = value
			}
		}
	}
	if len(unknown) > 0 {
		notes = append(notes, fmt.Sprintf("These arguments are unknown, and have had no effect: %s.", Shorten(strings.Join(unknown, ", "), 200)))
	}
	return arguments, notes, nil
}

// unquote returns the JSON that a string holds, or else the value as it is.
func unquote(value gjson.Result) gjson.Result {
	if value.Type == gjson.String && json.Valid([]byte(value.Str)) {
		return gjson.Parse(value.Str)
	}
	return value
}

// isEmpty reports whether a value is one that models write for an argument that they do not use.
func isEmpty(value gjson.Result) bool {
	return value.String() == "" || value.IsObject() && len(value.Map()) == 0
}
