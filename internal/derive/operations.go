package derive

import (
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"}

// operation holds the parts of an OpenAPI operation that are used. Its strings are cut to
// a bounded length.
type operation struct {
	// For a webhook, path is its name.
	method, path             string
	id, summary, description string
	tags                     []string
	deprecated, webhook      bool
	// internal is set if it, its path item or one of its tags is marked x-internal.
	internal bool
	// fields holds all members of the operation, and item those of its path item.
	fields, item object
}

// segments returns the segments in the first 200 bytes of the path, which covers any
// realistic path.
func (op operation) segments() []string {
	return strings.FieldsFunc(prefixBytes(op.path, maxQuery), func(r rune) bool { return r == '/' })
}

// key tells an operation from the others of its document.
func (op operation) key() string { return op.method + " " + op.path }

func isParameter(segment string) bool { return strings.HasPrefix(segment, "{") }

// readOperations returns the operations of a document's paths, and then of its webhooks.
func readOperations(doc object) []operation {
	reader := pathReader{references: references{"": doc}, items: map[string][]operation{}}
	var all []operation
	isInternal := internalTags(doc)
	for _, section := range []string{"paths", "webhooks"} {
		for path, item := range jsondoc.Members(doc[section]) {
			if section == "paths" && strings.HasPrefix(path, "x-") {
				continue
			}
			for _, op := range reader.item(membersOf(item), maxRefs) {
				op.path, op.webhook = prefixBytes(path, maxURL), section == "webhooks"
				op.internal = op.internal || slices.ContainsFunc(op.tags, func(tag string) bool { return isInternal[tag] })
				all = append(all, op)
				if len(all) == maxItems {
					return all
				}
			}
		}
	}
	return markGradioRoutes(all)
}

// maxRefs is the longest chain of references that is followed.
const maxRefs = 8

// pathReader reads OpenAPI path items. It caches the targets of references, so that many
// references to one object do not parse it many times.
type pathReader struct {
	references
	items map[string][]operation
}

// item returns a path item's own operations, followed by those of its $ref that it does
// not override. refs is how many more references may be followed.
func (r *pathReader) item(item object, refs int) []operation {
	var ops []operation
	for _, method := range methods {
		if item[method].IsObject() {
			ops = append(ops, readOperation(method, membersOf(item[method]), item))
		}
	}
	slices.SortFunc(ops, func(a, b operation) int { return item[a.method].Index - item[b.method].Index })
	for _, op := range r.follow(item["$ref"].Str, refs) {
		if !item[op.method].IsObject() {
			ops = append(ops, op)
		}
	}
	for i := range ops {
		ops[i].internal = ops[i].internal || isSet(item["x-internal"])
	}
	return ops
}

// follow reads the path item at a reference within the document. Other files are not fetched.
func (r *pathReader) follow(ref string, refs int) []operation {
	target, key := r.lookUp(ref)
	if !target.IsObject() || refs == 0 {
		return nil
	}
	if _, known := r.items[key]; !known {
		r.items[key] = nil // A loop of references ends here.
		r.items[key] = r.item(membersOf(target), refs-1)
	}
	return r.items[key]
}

func readOperation(method string, fields, item object) operation {
	op := operation{
		method:      method,
		id:          shortText(fields["operationId"]),
		summary:     textStart(fields["summary"].Str),
		description: textStart(fields["description"].Str),
		deprecated:  isSet(fields["deprecated"]),
		internal:    isSet(fields["x-internal"]),
		fields:      fields,
		item:        item,
	}
	if op.summary == "" && op.description == "" {
		op.summary, op.description = textStart(item["summary"].Str), textStart(item["description"].Str)
	}
	tags := uniqueList{max: maxTags}
	for _, tag := range items(fields["tags"]) {
		tags.add(shortText(tag))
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
