package manifest

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// FromValues is [Parse] for a manifest that a program builds from values. It makes the
// same repairs, and reads each entry's Extra as if its members followed the other
// fields in a document. host may be nil.
//
// The findings of this step and of later ones have no line. Their
// [Place.EntryNumber] says which entry they are about.
func FromValues(file string, host *Host, entries []Entry) (*Manifest, Findings) {
	p := parser{file: file}
	m := &Manifest{File: file}
	if host != nil {
		m.Host = p.hostFromValue(*host)
	}
	for i, e := range entries {
		m.Entries = append(m.Entries, p.entryFromValue(i, e))
	}
	for i := range p.findings {
		p.findings[i].Line = 0 // The parser counted lines within the value of one member.
	}
	return m, p.findings
}

func (p *parser) hostFromValue(h Host) *Host {
	h.parseInfo = parseInfo{}
	o := p.newObjectParser(&h.parseInfo, nil)
	o.prefix = "host."
	o.repairURL(memberDocsURL, &h.DocumentationURL)
	o.repairURL(memberLogoURL, &h.LogoURL)
	o.finish("")
	return &h
}

func (p *parser) entryFromValue(i int, e Entry) Entry {
	e.parseInfo = parseInfo{number: i + 1}
	o := p.newEntryParser(&e)
	isSet := map[string]bool{memberData: e.Data != nil}
	for _, f := range o.fields {
		isSet[f.name] = f.isSet()
	}
	if e.Data != nil {
		o.present = append(o.present, memberData)
	}
	extra := e.Extra
	e.Extra = nil
	for _, m := range extra {
		name, value := m.Name, gjson.ParseBytes(jsondoc.Compact(string(m.Value)))
		if isSet[name] {
			o.fail(codeRepeatedMember, name, quote(name)+" is written twice", "keep one")
			continue
		}
		isSet[name] = true
		proper, isOld := o.oldNames[name]
		if isOld && value.Type == gjson.String && !isSet[proper] && !slices.ContainsFunc(extra, func(m Member) bool { return m.Name == proper }) {
			name = o.rename(name, proper)
		}
		keepAsJSON := o.readMember(name, value)
		switch {
		case keepAsJSON && name == memberData:
			e.Data = m.Value
		case keepAsJSON:
			e.Extra = append(e.Extra, m)
		}
	}
	e.lines = nil
	o.repairEntry(&e)
	e.label = e.defaultLabel(i)
	o.finish(e.label)
	return e
}
