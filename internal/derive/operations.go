package derive

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"}

// operation is what is read of an OpenAPI operation. Its texts are cut to a bounded length.
type operation struct {
	// The path of a webhook is its name.
	method, path             string
	id, summary, description string
	tags                     []string
	deprecated, webhook      bool
}

// segments returns the first parts of the path, which are all that a real one has.
func (op operation) segments() []string {
	return strings.FieldsFunc(head(op.path, maxQuery), func(r rune) bool { return r == '/' })
}

func isParameter(segment string) bool { return strings.HasPrefix(segment, "{") }

// operations returns the operations of a document's paths, and then of its webhooks.
func operations(doc object) []operation {
	reader := pathReader{objects: map[string]object{"": doc}, items: map[string][]operation{}}
	var all []operation
	for _, section := range []string{"paths", "webhooks"} {
		for path, item := range members(doc[section]) {
			if section == "paths" && strings.HasPrefix(path, "x-") {
				continue
			}
			for _, op := range reader.item(index(item), maxRefs) {
				op.path, op.webhook = head(path, maxURL), section == "webhooks"
				if all = append(all, op); len(all) == maxItems {
					return all
				}
			}
		}
	}
	return all
}

// maxRefs is the longest chain of references that is followed.
const maxRefs = 8

// pathReader reads path items. It keeps what references lead to, by JSON
// pointer, so that many references to one place do not scan it many times.
type pathReader struct {
	objects map[string]object
	items   map[string][]operation
}

// item returns a path item's own operations, and those of its $ref that it does not replace.
func (r *pathReader) item(item object, refs int) []operation {
	var ops []operation
	for _, method := range methods {
		if item[method].IsObject() {
			ops = append(ops, readOperation(method, index(item[method]), item))
		}
	}
	slices.SortFunc(ops, func(a, b operation) int { return item[a.method].Index - item[b.method].Index })
	for _, op := range r.follow(item["$ref"].Str, refs) {
		if !item[op.method].IsObject() {
			ops = append(ops, op)
		}
	}
	return ops
}

// follow reads the path item at a reference within the document. Other files are not fetched.
func (r *pathReader) follow(ref string, refs int) []operation {
	const maxSteps = 4
	pointer, err := url.PathUnescape(strings.TrimPrefix(ref, "#"))
	if !strings.HasPrefix(ref, "#/") || err != nil || refs == 0 || strings.Count(pointer, "/") > maxSteps {
		return nil
	}
	steps := strings.Split(pointer, "/")[1:]
	var key string
	for _, step := range steps {
		name := pointerEscapes.Replace(step)
		parent := r.objects[key]
		if !parent[name].IsObject() {
			return nil
		}
		// The key is made from the name, which has one spelling where a pointer has several.
		key += strconv.Quote(name)
		if _, known := r.objects[key]; !known {
			r.objects[key] = index(parent[name])
		}
	}
	if _, known := r.items[key]; !known {
		r.items[key] = nil // A loop of references ends here.
		r.items[key] = r.item(r.objects[key], refs-1)
	}
	return r.items[key]
}

// RFC 6901 section 4.
var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func readOperation(method string, about, item object) operation {
	op := operation{
		method:      method,
		id:          label(about["operationId"]),
		summary:     opening(about["summary"].Str),
		description: opening(about["description"].Str),
		deprecated:  about["deprecated"].Bool(),
	}
	if op.summary == "" && op.description == "" {
		op.summary, op.description = opening(item["summary"].Str), opening(item["description"].Str)
	}
	tags := list{max: maxTags}
	for _, tag := range items(about["tags"]) {
		tags.add(label(tag))
	}
	op.tags = tags.items
	return op
}

// firstPath returns the path of the first operation that clients can call.
func firstPath(operations []operation) string {
	for _, op := range operations {
		if !op.webhook && strings.HasPrefix(op.path, "/") {
			return strings.Clone(op.path)
		}
	}
	return ""
}
