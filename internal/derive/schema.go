package derive

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

const (
	maxSchema = 32 << 10
	// maxWork is how many bytes are scanned for all schemas of an offer. References can make a small
	// document stand for any amount.
	maxWork = 256 << 20
	// writeCost is how much longer it takes to write a byte than to scan one, and
	// memberCost the same for parsing a member.
	writeCost, memberCost = 8, 64
	// maxNesting limits schemas within each other, counting references and alternatives.
	maxNesting = 48
)

var (
	jsonTypes = []string{"string", "number", "integer", "boolean", "object", "array", "null"}
	// plainKeywords are those that hold no schema, and help to make a call. Others are left out.
	plainKeywords = setOf(`title format enum const default example examples pattern deprecated contentEncoding contentMediaType
		minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems
		minProperties maxProperties dependentRequired collectionFormat x-mcp-header`)
	// impliedTypes maps a keyword to the type that an author who uses it has in mind.
	impliedTypes = map[string]string{"properties": "object", "additionalProperties": "object", "items": "array", "prefixItems": "array", "pattern": "string"}
)

// schema is a JSON Schema (2020-12) without references.
type schema struct {
	types, required      []string
	keywords, properties members
	isReadOnly           bool
}

// members is a JSON object that keeps its order. Its values are JSON text.
type members []member

type member struct{ name, value string }

func (m members) has(name string) bool {
	return slices.ContainsFunc(m, func(have member) bool { return have.name == name })
}

// add adds a member, unless there is one of that name.
func (m *members) add(name, value string) {
	if !m.has(name) {
		*m = append(*m, member{name, value})
	}
}

func (m members) String() string {
	parts := make([]string, len(m))
	for i, each := range m {
		parts[i] = jsondoc.Quote(each.name) + ":" + each.value
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// jsonList writes a list of strings, each once.
func jsonList(texts []string) string {
	var quoted []string
	for _, text := range texts {
		if text = jsondoc.Quote(text); !slices.Contains(quoted, text) {
			quoted = append(quoted, text)
		}
	}
	return "[" + strings.Join(quoted, ",") + "]"
}

func (s schema) String() string {
	var all members
	switch types := slices.DeleteFunc(slices.Clone(jsonTypes), func(t string) bool { return !slices.Contains(s.types, t) }); len(types) {
	case 0:
	case 1:
		all.add("type", jsondoc.Quote(types[0]))
	default:
		all.add("type", jsonList(types))
	}
	all = append(all, s.keywords...)
	if len(s.properties) > 0 {
		all.add("properties", s.properties.String())
	}
	if len(s.required) > 0 {
		all.add("required", jsonList(s.required))
	}
	return all.String()
}

// addProperty adds a property. Some clients refuse one without a type, so one that may be anything
// gets all types.
func (s *schema) addProperty(name string, property schema, isRequired bool) {
	if len(property.types) == 0 {
		property.types = jsonTypes
	}
	s.properties.add(name, property.String())
	if isRequired {
		s.required = append(s.required, name)
	}
}

// merge adds what another schema says of the same value. Where both speak, s wins.
func (s *schema) merge(other schema) {
	if len(s.types) == 0 {
		s.types = other.types
	}
	for _, m := range other.keywords {
		s.keywords.add(m.name, m.value)
	}
	for _, m := range other.properties {
		s.properties.add(m.name, m.value)
	}
	s.required, s.isReadOnly = append(s.required, other.required...), s.isReadOnly || other.isReadOnly
}

// schemaReader reads the schemas of one offer.
type schemaReader struct {
	references
	// isOpenAPI leaves out the properties that only a response has.
	isOpenAPI bool
	work      int
	// room is roughly how many bytes the current schema may still take, and isCut is set if a part
	// of it is too deep.
	room  int
	isCut bool
	// open holds the keys of the references that are being read, and nesting counts all schemas that are.
	open    []string
	nesting int
}

// fit returns a schema at the first of the depths at which it fits into limit bytes, or nil.
func (r *schemaReader) fit(input func(*schemaReader, int) schema, limit int, depths ...int) (text json.RawMessage, isWhole bool) {
	for i, depth := range depths {
		// What is read can be more than what is written, since schemas are merged.
		if r.room, r.isCut = 2*limit, false; !r.isWithinLimits() {
			break
		}
		s := input(r, depth)
		if !r.spendOnNames(s) {
			continue
		}
		if text, err := json.Marshal(json.RawMessage(s.String())); err == nil && len(text) <= limit {
			return text, i == 0 && !r.isCut
		}
	}
	return nil, false
}

// spend counts bytes that are scanned and written, and reports whether both are within their limits.
func (r *schemaReader) spend(scanned, written int) bool {
	r.work, r.room = r.work+scanned+writeCost*written, r.room-written
	return r.isWithinLimits()
}

func (r *schemaReader) isWithinLimits() bool { return r.work <= maxWork && r.room > 0 }

// spendOnNames counts the work of comparing each of a schema's names with the others.
func (r *schemaReader) spendOnNames(s schema) bool {
	names := len(s.properties) + len(s.required)
	return r.spend(names*names, 0)
}

// read reads a schema, and depth levels of the schemas in it.
func (r *schemaReader) read(value gjson.Result, depth int) (s schema) {
	if r.isCut = r.isCut || r.nesting == maxNesting; r.nesting == maxNesting || !r.spend(len(value.Raw), len(`{"type":""}`)) {
		return s
	}
	r.nesting++
	defer func() {
		r.nesting--
		r.spendOnNames(s)
	}()
	fields := membersOf(value)
	r.spend(memberCost*len(fields), 0)
	s.isReadOnly = r.isOpenAPI && fields["readOnly"].Bool()
	var implied, readOnly []string
	for name, field := range jsondoc.Members(value) {
		if !r.isWithinLimits() {
			return s
		}
		if t, ok := impliedTypes[name]; ok {
			implied = append(implied, t)
			if r.isCut = r.isCut || depth == 0; depth == 0 {
				continue
			}
		}
		switch {
		case name == "properties":
			for name, value := range jsondoc.Members(field) {
				if property := r.read(value, depth-1); !r.spend(0, len(name)) {
					return s
				} else if property.isReadOnly {
					readOnly = append(readOnly, name)
				} else if value.Type != gjson.False {
					s.addProperty(name, property, false)
				}
			}
		case name == "anyOf", name == "oneOf":
			list, types := r.readList(field, depth)
			// Without their properties, alternatives cannot be told apart.
			implied, r.isCut = append(implied, types...), r.isCut || depth == 0
			if depth > 0 && list != "[]" {
				s.keywords.add(name, list)
			}
		case name == "prefixItems", name == "items" && field.IsArray():
			list, _ := r.readList(field, depth-1)
			s.keywords.add("prefixItems", list)
		case name == "additionalProperties" && fields.has("patternProperties", "allOf"):
			// It would forbid the properties that those allow.
		case name == "additionalProperties" && field.IsBool():
			s.keywords.add(name, field.Raw)
		case name == "items", name == "additionalProperties":
			s.keywords.add(name, r.read(field, depth-1).String())
		default:
			r.addPlain(&s, name, field, fields)
		}
	}
	if fields["required"].IsArray() && r.spend(0, len(fields["required"].Raw)/2) {
		s.required = slices.DeleteFunc(texts(fields["required"]), func(name string) bool { return slices.Contains(readOnly, name) })
	}
	s.types = declaredTypes(fields)
	if ref := fields["$ref"].Str; ref != "" {
		s.merge(r.follow(ref, depth))
	}
	for _, part := range items(fields["allOf"]) {
		if other := r.read(part, depth); r.isWithinLimits() {
			s.merge(other)
		}
	}
	if len(s.types) == 0 {
		s.types = implied
	}
	if len(s.types) > 0 && fields["nullable"].Bool() {
		s.types = append(s.types, "null")
	}
	return s
}

// addPlain adds a keyword that holds no schema, if it is one that is kept.
func (r *schemaReader) addPlain(s *schema, name string, field gjson.Result, fields object) {
	// Before OpenAPI 3.1, exclusiveMinimum is a boolean that applies to minimum.
	exclusive := map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}[name]
	var text string
	switch {
	case name == "description" && field.Str != "":
		text = jsondoc.Quote(shorten(field.Str, maxDescription))
	case !plainKeywords[name], strings.HasPrefix(name, "exclusive") && field.IsBool():
		return
	case len(field.Raw) > maxSchema/4: // A long list of values must not cost the whole schema.
		r.isCut = true
		return
	case exclusive != "" && fields[exclusive].Type == gjson.True:
		name, text = exclusive, field.Raw
	default:
		text = string(jsondoc.Compact(field.Raw))
	}
	r.spend(0, len(name)+len(text))
	s.keywords.add(name, text)
}

// declaredTypes returns the types that a schema names, or else those of the values that it allows.
func declaredTypes(fields object) (types []string) {
	for _, name := range texts(fields["type"]) {
		if name == "file" { // Swagger 2
			name = "string"
		}
		if slices.Contains(jsonTypes, name) {
			types = append(types, name)
		}
	}
	if len(types) > 0 {
		return types
	}
	for _, value := range append(items(fields["enum"]), fields["const"]) {
		switch {
		case value.IsBool():
			types = append(types, "boolean")
		case value.IsArray():
			types = append(types, "array")
		case value.IsObject():
			types = append(types, "object")
		case value.Exists():
			types = append(types, strings.ToLower(value.Type.String()))
		}
	}
	return types
}

// readList reads a list of schemas. types is empty if one of them allows any.
func (r *schemaReader) readList(value gjson.Result, depth int) (list string, types []string) {
	var parts []string
	allowsAny := false
	for _, item := range items(value) {
		s := r.read(item, depth)
		if !r.isWithinLimits() {
			break
		}
		parts, types, allowsAny = append(parts, s.String()), append(types, s.types...), allowsAny || len(s.types) == 0
	}
	if allowsAny {
		types = nil
	}
	return "[" + strings.Join(parts, ",") + "]", types
}

// follow reads the target of a reference. A schema within itself gets only its type and description.
func (r *schemaReader) follow(ref string, depth int) schema {
	if ref == "#" {
		return schema{types: []string{"object"}}
	}
	target, key := r.lookUp(ref)
	if i := slices.Index(r.open, key); i >= 0 {
		if depth == 0 && slices.Contains(r.open[i+1:], key) {
			return schema{}
		}
		defer func(wasCut bool) { r.isCut = wasCut }(r.isCut)
		depth = 0
	}
	r.open = append(r.open, key)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	return r.read(target, depth)
}
