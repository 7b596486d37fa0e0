package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// Parse reads a document. file is the name that findings give it. Parse repairs the
// mistakes that have only one possible meaning, and returns a note for each repair.
//
// The manifest is nil if the document as a whole is unusable. Otherwise it holds
// every entry, valid or not. Use [Manifest.Check] to remove the invalid ones.
func Parse(file string, data []byte) (*Manifest, Findings) {
	p := parser{file: file}
	m := p.parseDocument(data)
	return m, p.findings
}

// Verify checks a document that a consumer has received from publisher. It reports
// everything that Parse would repair or Complete would expand, and any identifier that
// names another domain. The returned manifest holds every entry, as with Parse.
func Verify(file string, data []byte, publisher string) (*Manifest, Findings) {
	p := parser{file: file, strict: true}
	m := p.parseDocument(data)
	if m == nil {
		return nil, p.findings
	}
	_, checked := m.Check(Site{Publisher: publisher}, remoteServer)
	return m, slices.Concat(p.findings, checked, CheckSize(file, len(data)))
}

type parser struct {
	file     string
	strict   bool // set by Verify
	findings Findings

	// newlines is the number of line breaks in text before offset. Keeping it saves counting
	// from the start of the text for each value.
	text             string
	offset, newlines int
}

func (p *parser) lineOf(value gjson.Result) int {
	if value.Index < p.offset {
		p.offset, p.newlines = 0, 0
	}
	p.newlines += strings.Count(p.text[p.offset:value.Index], "\n")
	p.offset = value.Index
	return p.newlines + 1
}

func (p *parser) fail(code Code, at Place, message, fix string) {
	at.File = p.file
	p.findings = append(p.findings, Finding{code, Error, at, message, fix})
}

func (p *parser) parseDocument(data []byte) *Manifest {
	if len(data) > MaxBytes {
		p.fail(codeTooLarge, Place{}, fmt.Sprintf("the document is past the limit of %d MiB", MaxBytes>>20),
			"replace inline data with a url, or move entries into nested catalogs")
		return nil
	}
	text := jsondoc.ToUTF8(data)
	root, err := jsondoc.Parse(text, MaxDepth)
	if err != nil {
		code := codeNotJSON
		if err.TooDeep {
			code = codeTooDeep
		}
		p.fail(code, Place{Line: err.Line, Column: err.Column}, err.Message, err.Fix)
		return nil
	}
	p.text = string(text)
	if converted := len(text) != len(data) || text[0] != data[0]; converted {
		o := p.newObjectParser(&parseInfo{line: 1}, nil)
		o.reportRepair(Error, codeEncoding, "", "the document has a byte-order mark or is UTF-16", "save it as UTF-8 without a byte-order mark")
		o.finish("")
	}
	return p.parseEnvelope(root)
}

func (p *parser) parseEnvelope(root gjson.Result) *Manifest {
	var host, entries gjson.Result
	var names []string
	for key, value := range jsondoc.Members(root) {
		switch {
		case key == "entries" && entries.Exists(), key == "host" && host.Exists():
			p.fail(codeRepeatedMember, Place{Line: p.lineOf(value), Member: key}, key+" is written twice", "keep one")
			return nil
		case key == "entries":
			entries = value
		case key == "host":
			host = value
		case len(names) < 8:
			names = append(names, quote(key))
		}
	}
	if !p.checkEntriesList(root, entries, names) {
		return nil
	}
	m := &Manifest{File: p.file}
	if host.Type != gjson.Null {
		m.Host = p.parseHost(host)
	} else if name, value := memberMeantAs(root, "host"); value.IsObject() {
		at := Place{File: p.file, Line: p.lineOf(value), Member: name}
		p.findings = append(p.findings, Finding{codeMisspelt, Warning, at, misspelt(name, "host"), "rename it to host"})
	}
	for i, value := range entries.Array() {
		m.Entries = append(m.Entries, p.parseEntry(i, value))
	}
	return m
}

// checkEntriesList reports whether entries is a list of at most MaxEntries items, and
// records an error if it is not.
func (p *parser) checkEntriesList(root, entries gjson.Result, otherNames []string) bool {
	const shape = `write {"entries": [...]}, where each entry has identifier, displayName, type, and url or data`
	switch {
	case !root.IsObject():
		p.fail(codeEntriesMissing, Place{Line: p.lineOf(root), Member: "entries"}, "the document is "+kindOf(root)+", not an object with entries", shape)
	case !entries.Exists():
		// The fix does not quote the name, since a registry shows it for documents that are no manifests.
		if name, value := memberMeantAs(root, "entries"); name != "" {
			p.fail(codeEntriesMissing, Place{Line: p.lineOf(value), Member: "entries"}, misspelt(name, "entries"), "list the entries in a member named entries")
			break
		}
		message := "the document is an object without entries"
		if len(otherNames) > 0 {
			message += " (it has " + strings.Join(otherNames, ", ") + ")"
		}
		p.fail(codeEntriesMissing, Place{Line: p.lineOf(root), Member: "entries"}, message, shape)
	case !entries.IsArray():
		p.fail(codeEntriesNotArray, Place{Line: p.lineOf(entries), Member: "entries"}, "entries is "+kindOf(entries)+", not a list", shape)
	case entries.Get("#").Int() > MaxEntries:
		p.fail(codeTooManyEntries, Place{Line: p.lineOf(entries), Member: "entries"},
			"the document is past the limit of 10,000 entries", "move entries into nested catalogs")
	default:
		return true
	}
	return false
}

func (p *parser) parseHost(value gjson.Result) *Host {
	h := &Host{parseInfo: parseInfo{line: p.lineOf(value)}}
	o := p.newObjectParser(&h.parseInfo, h.fields())
	o.prefix = "host."
	o.rawMembers = []string{memberTrust}
	switch {
	case value.IsObject():
		h.Extra = o.readMembers(value)
		o.repairURL(memberDocsURL, &h.DocumentationURL)
		o.repairURL(memberLogoURL, &h.LogoURL)
	case value.Type == gjson.String && !p.strict:
		h.DisplayName = value.Str
		o.reportRepair(Error, codeHostString, "", "host is a string, not an object", `write {"displayName": `+quote(value.Str)+"}")
	default:
		o.fail(codeWrongType, "", "host is "+kindOf(value)+", not an object", `write {"displayName": "..."}`)
	}
	o.finish("")
	return h
}

func (p *parser) newEntryParser(e *Entry) *objectParser {
	o := p.newObjectParser(&e.parseInfo, e.fields())
	o.rawMembers = []string{memberData, memberMetadata, memberTrust, memberContext, memberID}
	o.oldNames = oldMemberNames
	return o
}

func (p *parser) parseEntry(i int, value gjson.Result) Entry {
	e := Entry{parseInfo: parseInfo{line: p.lineOf(value)}}
	o := p.newEntryParser(&e)
	if value.IsObject() {
		e.Extra = o.readMembers(value)
		if at := slices.IndexFunc(e.Extra, func(m Member) bool { return m.Name == memberData }); at >= 0 {
			e.Data = e.Extra[at].Value
			e.Extra = slices.Delete(e.Extra, at, at+1)
		}
		o.repairEntry(&e)
	} else {
		o.fail(codeWrongType, "", "the entry is "+kindOf(value)+", not an object", "write an object with identifier, displayName, type, and url or data")
	}
	e.label = e.defaultLabel(i)
	o.finish(e.label)
	return e
}

// kindOf names the JSON type of a value, for use in a message.
func kindOf(value gjson.Result) string {
	switch {
	case value.IsObject():
		return "an object"
	case value.IsArray():
		return "a list"
	case value.IsBool():
		return "a boolean"
	case value.Type == gjson.String:
		return "a string"
	case value.Type == gjson.Number:
		return "a number"
	}
	return "null"
}
