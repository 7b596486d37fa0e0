package manifest

import "strings"

var oldMemberNames = map[string]string{"id": memberIdentifier, "name": memberDisplayName, "mediaType": memberType}

// repairEntry mends the values of an entry whose members have been read.
func (o *object) repairEntry(e *Entry) {
	o.repairIdentifier(&e.Identifier)
	o.repairURL(memberURL, &e.URL)

	const oldMCP = "application/mcp-server+json"
	if base, _, _ := strings.Cut(e.Type, ";"); strings.EqualFold(strings.TrimRight(base, " \t"), oldMCP) {
		o.repaired(Warning, codeOldType, memberType, "type "+quote(e.Type)+" has been renamed", "write "+TypeMCP)
		e.Type = TypeMCP + e.Type[len(base):]
	}
	if whole, ok := completeDate(e.UpdatedAt); ok && !isDateTime(e.UpdatedAt) {
		o.repaired(Error, codeDateRepaired, memberUpdatedAt, "updatedAt "+quote(e.UpdatedAt)+" is not a full date, time and zone", "write "+quote(whole))
		e.UpdatedAt = whole
	}
	// For a consumer, Check reports the slips below as the errors that they are.
	if o.parser.strict {
		return
	}
	if e.UpdatedAt != "" && !isDateTime(e.UpdatedAt) {
		if readings := readingsOf(e.UpdatedAt); len(readings) == 1 {
			o.repaired(Error, codeDateNotation, memberUpdatedAt, "updatedAt "+quote(e.UpdatedAt)+" is not in RFC 3339 form", "write "+quote(readings[0]))
			e.UpdatedAt = readings[0]
		}
	}
	if shorthand := strings.ToLower(strings.TrimSpace(e.Type)); shorthands[shorthand] != "" {
		full := ExpandType(shorthand, e.URL)
		o.repaired(Error, codeTypeShorthand, memberType, "type "+quote(e.Type)+" is a shorthand, not a media type", "write "+full)
		e.Type = full
	}
}

func (o *object) repairIdentifier(id *string) {
	trimmed := strings.TrimSpace(*id)
	if trimmed != *id && isShortName(trimmed) {
		o.repaired(Error, codeURNSpelling, memberIdentifier, "identifier "+quote(*id)+" has stray spaces", "write "+quote(trimmed))
		*id = trimmed
	}
	parts := strings.SplitN(trimmed, ":", 4)
	if len(parts) < 4 {
		return
	}
	for i := range 3 {
		parts[i] = strings.ToLower(strings.TrimSpace(parts[i]))
	}
	if parts[0] != "urn" || parts[1] != "air" && parts[1] != "ai" {
		return
	}
	mended := urnPrefix + parts[2] + ":" + strings.TrimSpace(parts[3])
	switch {
	case parts[1] == "ai":
		o.repaired(Error, codeOldPrefix, memberIdentifier, "the identifier has the former prefix urn:ai:", "start it with "+urnPrefix)
	case mended != *id:
		asReceived := Error
		if urnPattern.MatchString(*id) { // valid, but not equal to its lower-case twin
			asReceived = Warning
		}
		o.repaired(asReceived, codeURNSpelling, memberIdentifier, "identifier "+quote(*id)+" has stray spaces or upper case", "write "+quote(mended))
	}
	*id = mended
}

func (o *object) repairURL(member string, ref *string) {
	if mended := encodeURL(*ref, isSpaceOrNonASCII); mended != *ref {
		o.repaired(Error, codeURLCharacters, member, member+" "+quote(*ref)+" has spaces or non-ASCII characters", "write "+quote(mended))
		*ref = mended
	}
}
