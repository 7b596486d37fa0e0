package manifest

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// object reads the members of one entry, or of the host.
type object struct {
	reporter
	parser   *parser
	into     *parsed
	prefix   string            // of member names in findings
	fields   []field           // known members that become Go values
	raw      []string          // known members that stay JSON
	oldNames map[string]string // from a former name to the proper one
}

func (p *parser) object(into *parsed, fields []field) *object {
	o := &object{parser: p, into: into, fields: fields}
	o.place = func(member string) Place {
		at := into.place(p.file, "", member)
		at.Member = strings.TrimSuffix(o.prefix+member, ".")
		return at
	}
	return o
}

// done hands the findings to the parser, once the object's label is known.
func (o *object) done(label string) {
	for _, f := range o.findings {
		f.Entry = label
		o.parser.findings = append(o.parser.findings, f)
	}
}

func (o *object) fail(code Code, member, message, fix string) {
	o.add(Error, code, member, message, fix)
	if len(o.into.faulty) < maxPerObject {
		o.into.faulty = append(o.into.faulty, member)
	}
}

// repaired reports a repair. Consumers make none, so for them it has the
// severity asReceived.
func (o *object) repaired(asReceived Severity, code Code, member, message, fix string) {
	if o.parser.strict {
		o.add(asReceived, code, member, message, fix)
	} else {
		o.add(Note, code, member, message+" (repaired)", fix)
	}
}

// read fills the fields from value and returns all other members.
func (o *object) read(value gjson.Result) (others []Member) {
	seen := map[string]bool{}
	for name, member := range members(value) {
		if seen[name] {
			o.noteLine(name, member)
			o.fail(codeRepeatedMember, name, quote(name)+" is written twice", "keep one")
			continue
		}
		seen[name] = true
		if proper, ok := o.oldNames[name]; ok && member.Type == gjson.String && !value.Get(proper).Exists() {
			o.noteLine(proper, member)
			o.repaired(Error, codeOldMember, proper, quote(name)+" stands where "+proper+" belongs", "rename it to "+proper)
			name = proper
		}
		if o.member(name, member) {
			others = append(others, Member{name, jsondoc.Compact(member.Raw)})
		}
	}
	return others
}

func (o *object) noteLine(name string, value gjson.Result) {
	if line := o.parser.lineOf(value); line != o.into.line {
		if o.into.lines == nil {
			o.into.lines = map[string]int{}
		}
		o.into.lines[name] = line
	}
}

// member reads one member, and reports whether it is to be kept as JSON.
func (o *object) member(name string, value gjson.Result) bool {
	proper, target := o.known(name)
	if proper == "" {
		return true
	}
	o.noteLine(proper, value)
	switch {
	case proper != name:
		// Some JSON decoders ignore case, and would take this for the real member.
		o.fail(codeMemberCase, proper, quote(name)+" differs from "+proper+" only in case", "rename it to "+proper+", or remove it")
	case value.Type == gjson.Null:
		o.empty(name, "null")
	case target.text != nil:
		o.text(name, value, target.text)
	case target.list != nil:
		o.list(name, value, target.list)
	default:
		return name != memberMetadata || string(jsondoc.Compact(value.Raw)) != "{}"
	}
	return false
}

// known returns the proper spelling of a known member, and its field if it has one.
func (o *object) known(name string) (string, field) {
	for _, f := range o.fields {
		if strings.EqualFold(f.name, name) {
			return f.name, f
		}
	}
	if i := slices.IndexFunc(o.raw, func(raw string) bool { return strings.EqualFold(raw, name) }); i >= 0 {
		return o.raw[i], field{}
	}
	return "", field{}
}

func (o *object) empty(name, spelling string) {
	if name != memberIdentifier && name != memberDisplayName && name != memberType { // Check misses these
		o.repaired(Error, codeEmptyMember, name, name+" is "+spelling, "leave it out")
	}
}

func (o *object) text(name string, value gjson.Result, into *string) {
	switch {
	case value.Type == gjson.String:
		*into = value.Str
		if value.Str == "" && (name == memberURL || name == memberUpdatedAt) {
			o.empty(name, "empty")
		}
	case value.Type == gjson.Number && name == memberVersion:
		*into = value.Raw
		o.repaired(Error, codeNumericVersion, name, "version is a number", "write "+quote(value.Raw))
	default:
		o.fail(codeWrongType, name, name+" is "+kindOf(value)+", not a string", "write it as text in double quotes")
	}
}

func (o *object) list(name string, value gjson.Result, into *[]string) {
	switch {
	case value.Type == gjson.String:
		if value.Str != "" {
			*into = []string{value.Str}
		}
		o.repaired(Error, codeStringForList, name, name+" is one string, not a list", "write ["+quote(value.Str)+"]")
	case value.IsArray():
		value.ForEach(func(_, item gjson.Result) bool {
			if item.Type != gjson.String {
				o.fail(codeWrongType, name, name+" holds "+kindOf(item), "write every item as text in double quotes")
				return false
			}
			*into = append(*into, item.Str)
			return true
		})
	default:
		o.fail(codeWrongType, name, name+" is "+kindOf(value)+", not a list", `write ["...", "..."]`)
	}
}
