package derive

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// operationTools returns the operations that any client may call, each with a name of its own.
func operationTools(doc object, endpoint string, base *url.URL, exclusions []Exclusion) (drafts []draft) {
	refs, uses := references{"": doc}, map[string]int{}
	at := Location{Final: base.String()}
	bases := basePaths(openAPIEndpoints(doc, at))
	all := slices.DeleteFunc(readOperations(doc), func(op operation) bool {
		return op.webhook || op.internal || slices.ContainsFunc(exclusions, func(x Exclusion) bool { return x.covers(op.route(bases, at)) })
	})
	ids := map[string]bool{}
	for _, op := range all {
		ids[op.id] = true
	}
	for _, op := range all {
		first := cmp.Or(op.id, strings.Join(append([]string{op.method}, words(prefixBytes(op.path, maxLabel))...), "_"))
		name := first
		// A name that is made here gives way to one that the author has written.
		for isTaken := uses[first] > 0 || op.id == "" && ids[first]; isTaken; isTaken = ids[name] {
			uses[first] = max(uses[first], 1) + 1
			name = fmt.Sprintf("%s_%d", first, uses[first])
		}
		uses[first] = max(uses[first], 1)
		ids[name] = true

		fields := op.fields
		if fields["summary"].Str == "" && fields["description"].Str == "" {
			fields = op.item
		}
		plain := func(name string) string { return stripMarkup(prefixBytes(fields[name].Str, 4*maxDescription)) }
		tool := Tool{Name: name, Description: joinSummary(plain("summary"), plain("description")), Method: strings.ToUpper(op.method), Path: "/" + strings.TrimPrefix(op.path, "/")}
		if op.deprecated {
			tool.Description = "Deprecated. " + tool.Description
		}
		if servers := op.inherited("servers"); len(servers.Raw) < maxURL {
			own := strings.TrimRight(bestEndpoint(resolveEndpoints(urls(servers), at), base), "/")
			if own != "" && own != endpoint {
				tool.Path = own + tool.Path
			}
		}
		drafts = append(drafts, draft{tool, func(r *schemaReader, depth int) schema {
			r.references, r.isOpenAPI = refs, true
			return r.readInput(op, doc, depth)
		}})
	}
	return drafts
}

// inherited returns a member of the operation, or else of its path item.
func (op operation) inherited(name string) gjson.Result {
	if op.fields.has(name) {
		return op.fields[name]
	}
	return op.item[name]
}

// readInput makes one schema of an operation's parameters and body. Each is a property, whose x-in
// says where it goes in the request.
func (r *schemaReader) readInput(op operation, doc object, depth int) schema {
	input, form := schema{types: []string{"object"}}, schema{types: []string{"object"}}
	add := func(name, in string, s schema, about object) {
		if text := shorten(about["description"].Str, maxDescription); text != "" {
			s.keywords = slices.DeleteFunc(s.keywords, func(m member) bool { return m.name == "description" })
			s.keywords.add("description", jsondoc.Quote(text))
		}
		if len(s.types) == 0 && in != "body" {
			s.types = []string{"string"}
		}
		isRequired := about["required"].Bool() || in == "path"
		if in == "formData" {
			form.addProperty(name, s, isRequired)
			return
		}
		s.keywords.add("x-in", jsondoc.Quote(in))
		if input.properties.has(name) || name == "body" && in != "body" {
			s.keywords.add("x-name", jsondoc.Quote(name))
			name = in + "_" + name
		}
		input.addProperty(name, s, isRequired)
	}
	addBody := func(s schema, mediaType string, about object) {
		if mediaType != "" && mediaType != "application/json" {
			s.keywords.add("x-content-type", jsondoc.Quote(shorten(mediaType, maxLabel)))
		}
		add("body", "body", s, about)
	}

	consumes := doc["consumes"]
	if op.fields.has("consumes") {
		consumes = op.fields["consumes"]
	}
	if !r.spend(len(consumes.Raw)+len(op.fields["parameters"].Raw)+len(op.item["parameters"].Raw), 0) {
		return input
	}
	// OpenAPI says that parameters for these headers are ignored.
	seen := map[string]bool{"header Accept": true, "header Content-Type": true, "header Authorization": true}
	formType := "application/x-www-form-urlencoded"
	for _, value := range slices.Concat(items(op.fields["parameters"]), items(op.item["parameters"])) {
		value = r.resolve(value)
		parameter := membersOf(value)
		name, in := parameter["name"].Str, parameter["in"].Str
		if !r.spend(0, len(name)+len(in)+1) || name == "" || in == "" || seen[in+" "+name] {
			continue
		}
		seen[in+" "+name] = true
		if parameter["type"].Str == "file" {
			formType = "multipart/form-data"
		}
		// In Swagger 2, a parameter other than the body is its own schema.
		if parameter.has("schema") {
			value = parameter["schema"]
		} else if parameter.has("content") {
			_, value = bestContent(parameter["content"])
		}
		if in == "body" {
			addBody(r.read(value, depth), bestMediaType(texts(consumes)), parameter)
		} else {
			add(name, in, r.read(value, depth-1), parameter)
		}
	}
	for _, placeholder := range variable.FindAllString(op.path, -1) {
		if name := strings.Trim(placeholder, "{}"); !seen["path "+name] {
			seen["path "+name] = true
			add(name, "path", schema{}, nil)
		}
	}
	if body := membersOf(r.resolve(op.fields["requestBody"])); body != nil {
		mediaType, value := bestContent(body["content"])
		addBody(r.read(value, depth), mediaType, body)
	} else if len(form.properties) > 0 {
		if listed := texts(consumes); len(listed) == 1 && strings.Contains(listed[0], "form") {
			formType = listed[0]
		}
		addBody(form, formType, nil)
		if len(form.required) > 0 {
			input.required = append(input.required, "body")
		}
	}
	return input
}

// resolve follows the references that stand for a parameter or a request body.
func (r *schemaReader) resolve(value gjson.Result) gjson.Result {
	for range maxRefs {
		if !r.spend(4*len(value.Raw), 0) {
			break
		}
		ref := membersOf(value)["$ref"].Str
		if ref == "" {
			return value
		}
		value, _ = r.lookUp(ref)
	}
	return gjson.Result{}
}

// bestContent picks one of the media types in an OpenAPI 3 content, and returns it with its schema.
func bestContent(content gjson.Result) (mediaType string, value gjson.Result) {
	byType := membersOf(content)
	mediaType = bestMediaType(slices.Sorted(maps.Keys(byType)))
	return mediaType, byType[mediaType].Get("schema")
}

// bestMediaType prefers plain JSON, and then other JSON.
func bestMediaType(types []string) string {
	if len(types) == 0 {
		return ""
	}
	if slices.Contains(types, "application/json") {
		return "application/json"
	}
	return types[max(0, slices.IndexFunc(types, func(t string) bool { return strings.Contains(t, "json") }))]
}
