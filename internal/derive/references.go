package derive

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// references resolves $ref within one document, whose members are at the key "". It keeps the
// members of each value on the way, so that many references do not parse it many times.
type references map[string]object

// pointerEscapes decodes a step of a JSON pointer (RFC 6901 section 4).
var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// lookUp returns the target of a reference, if it has one. Other files are not fetched. key is the
// same for all the ways in which a pointer can spell the target.
func (r references) lookUp(ref string) (target gjson.Result, key string) {
	const maxSteps = 16
	if !strings.HasPrefix(ref, "#/") || len(ref) > maxURL {
		return gjson.Result{}, ""
	}
	pointer, err := url.PathUnescape(ref[len("#/"):])
	if err != nil || strings.Count(pointer, "/") >= maxSteps {
		return gjson.Result{}, ""
	}
	for step := range strings.SplitSeq(pointer, "/") {
		if _, known := r[key]; !known {
			r[key] = membersOf(target)
			if target.IsArray() {
				r[key] = object{}
				for i, item := range items(target) {
					r[key][strconv.Itoa(i)] = item
				}
			}
		}
		name := pointerEscapes.Replace(step)
		if target = r[key][name]; !target.Exists() {
			return gjson.Result{}, ""
		}
		key += strconv.Quote(name)
	}
	return target, key
}
