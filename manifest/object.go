package manifest

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// objectParser reads the members of one entry, or of the host.
type objectParser struct {
	reporter
	parser *parser
	info   *parseInfo
	// prefix goes before member names in findings.
	prefix string
	// fields holds the known members that are read into struct fields.
	fields []field
	// rawMembers holds the names of the known members that are kept as JSON.
	rawMembers []string
	// oldNames maps a member's former name to its current one.
	oldNames map[string]string

	// present holds the known members that have been read, and context the value of @context.
	present []string
	context gjson.Result
	guesses []guess
}

func (p *parser) newObjectParser(into *parseInfo, fields []field) *objectParser {
	o := &objectParser{parser: p, info: into, fields: fields}
	o.place = func(member string) Place {
		at := into.place(p.file, "", member)
		at.Member = strings.TrimSuffix(o.prefix+member, ".")
		return at
	}
	return o
}

// finish passes the findings to the parser. It is a separate step because an entry's label
// is only known after its members have been read.
func (o *objectParser) finish(label string) {
	o.reportGuesses()
	for _, f := range o.findings {
		f.Entry = label
		o.parser.findings = append(o.parser.findings, f)
	}
}

func (o *objectParser) fail(code Code, member, message, fix string) {
	o.add(Error, code, member, message, fix)
	if len(o.info.invalidMembers) < maxFindingsPerObject {
		o.info.invalidMembers = append(o.info.invalidMembers, member)
	}
}

// reportRepair records a note that a mistake was repaired. Consumers do not repair
// anything, so Verify reports the mistake with strictSeverity instead.
func (o *objectParser) reportRepair(strictSeverity Severity, code Code, member, message, fix string) {
	if o.parser.strict {
		o.add(strictSeverity, code, member, message, fix)
	} else {
		o.add(Note, code, member, message+" (repaired)", fix)
	}
}

// readMembers fills the fields from value and returns all other members.
func (o *objectParser) readMembers(value gjson.Result) (others []Member) {
	seen := map[string]bool{}
	for name, member := range jsondoc.Members(value) {
		if seen[name] {
			o.recordLine(name, member)
			o.fail(codeRepeatedMember, name, quote(name)+" is written twice", "keep one")
			continue
		}
		seen[name] = true
		if proper, ok := o.oldNames[name]; ok && member.Type == gjson.String && !value.Get(proper).Exists() {
			o.recordLine(proper, member)
			name = o.rename(name, proper)
		}
		if o.readMember(name, member) {
			others = append(others, Member{name, jsondoc.Compact(member.Raw)})
		}
	}
	return others
}

// rename reports the repair of a member's former name, and returns the proper one.
func (o *objectParser) rename(name, proper string) string {
	o.reportRepair(Error, codeOldMember, proper, quote(name)+" stands where "+proper+" belongs", "rename it to "+proper)
	return proper
}

func (o *objectParser) recordLine(name string, value gjson.Result) {
	if line := o.parser.lineOf(value); line != o.info.line {
		if o.info.lines == nil {
			o.info.lines = map[string]int{}
		}
		o.info.lines[name] = line
	}
}

// readMember reads one member. It returns true if the caller should keep the member as
// JSON.
func (o *objectParser) readMember(name string, value gjson.Result) bool {
	proper, target := o.lookUpMember(name)
	if proper == "" {
		o.guessMember(name, value)
		return true
	}
	o.recordLine(proper, value)
	if !slices.Contains(o.present, proper) {
		o.present = append(o.present, proper)
	}
	if proper == memberContext {
		o.context = value
	}
	switch {
	case proper != name:
		// Some JSON decoders ignore case, and would take this for the real member.
		o.fail(codeMemberCase, proper, quote(name)+" differs from "+proper+" only in case", "rename it to "+proper+", or remove it")
	case value.Type == gjson.Null:
		o.reportEmpty(name, "null")
	case target.text != nil:
		o.readString(name, value, target.text)
	case target.list != nil:
		o.readList(name, value, target.list)
	default:
		isEmptyMetadata := name == memberMetadata && string(jsondoc.Compact(value.Raw)) == "{}"
		return !isEmptyMetadata
	}
	return false
}

// lookUpMember finds a known member by name, ignoring case. It returns the correct
// spelling, which is empty for an unknown member, and the member's field if it has one.
func (o *objectParser) lookUpMember(name string) (string, field) {
	for _, f := range o.fields {
		if strings.EqualFold(f.name, name) {
			return f.name, f
		}
	}
	if i := slices.IndexFunc(o.rawMembers, func(raw string) bool { return strings.EqualFold(raw, name) }); i >= 0 {
		return o.rawMembers[i], field{}
	}
	return "", field{}
}

func (o *objectParser) reportEmpty(name, spelling string) {
	// Check reports these three as missing, so they need no finding here.
	if name != memberIdentifier && name != memberDisplayName && name != memberType {
		o.reportRepair(Error, codeEmptyMember, name, name+" is "+spelling, "leave it out")
	}
}

func (o *objectParser) readString(name string, value gjson.Result, into *string) {
	switch {
	case value.Type == gjson.String:
		*into = value.Str
		if value.Str == "" && (name == memberURL || name == memberUpdatedAt) {
			o.reportEmpty(name, "empty")
		}
	case value.Type == gjson.Number && name == memberVersion:
		*into = value.Raw
		o.reportRepair(Error, codeNumericVersion, name, "version is a number", "write "+quote(value.Raw))
	default:
		o.fail(codeWrongType, name, name+" is "+kindOf(value)+", not a string", "write it as text in double quotes")
	}
}

func (o *objectParser) readList(name string, value gjson.Result, into *[]string) {
	switch {
	case value.Type == gjson.String:
		if value.Str != "" {
			*into = []string{value.Str}
		}
		o.reportRepair(Error, codeStringForList, name, name+" is one string, not a list", "write ["+quote(value.Str)+"]")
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
