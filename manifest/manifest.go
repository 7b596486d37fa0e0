// Package manifest reads, checks and writes the manifests of Agentic Resource
// Discovery (ARD) v0.91. It does no I/O.
//
// A publisher takes each document through five steps:
//
//   - [Parse] reads it, and repairs the mistakes that have only one possible meaning.
//   - [Manifest.Complete] expands short names and relative URLs for one site.
//   - [Manifest.Check] leaves out whatever is invalid.
//   - [Merge] joins several checked documents.
//   - [Manifest.Encode] writes the bytes to serve.
//
// A consumer calls [Verify] instead, which reports those mistakes and repairs none.
//
// No step stops at the first error: each returns all of its [Findings]. No step
// changes its input, so goroutines may share a Manifest.
package manifest

import (
	"cmp"
	"encoding/json"
	"strconv"
)

// These are the well-known paths, the link relation and the media type of a manifest.
const (
	Path       = "/.well-known/ard.json"
	LegacyPath = "/.well-known/ai-catalog.json"
	Rel        = "ard"
	MediaType  = "application/ard+json"
)

// These limits apply to each document.
const (
	MaxBytes   = 8 << 20
	MaxEntries = 10_000
	MaxDepth   = 100
)

// Manifest lists what a site offers to agents.
type Manifest struct {
	// File names the document in findings. It may be a path, a URL or a word.
	File    string
	Host    *Host
	Entries []Entry
}

// Host describes who publishes a manifest.
type Host struct {
	DisplayName      string
	Identifier       string
	DocumentationURL string
	LogoURL          string
	// Extra holds all other members, in the order written.
	Extra []Member

	parseInfo
}

// Entry describes one resource. Empty fields are left out when it is encoded.
type Entry struct {
	// Identifier is urn:air:<publisher>:<name>[:<kind>]. Until the manifest is
	// completed, it may be just <name>[:<kind>].
	Identifier  string
	DisplayName string
	// Type is the media type of the document that URL or Data gives.
	Type string
	// URL locates the document. Until the manifest is completed, it may be relative.
	URL string
	// Data is the document itself, a JSON object.
	Data        json.RawMessage
	Description string
	// Queries are the representativeQueries, by which registries find the entry.
	Queries      []string
	Capabilities []string
	Tags         []string
	Version      string
	// UpdatedAt is an RFC 3339 date-time.
	UpdatedAt string
	// Extra holds all other members, such as metadata, trustManifest and
	// @context, in the order written.
	Extra []Member

	parseInfo
}

// Member is a member of a JSON object, kept as it was written.
type Member struct {
	Name  string
	Value json.RawMessage
}

// parseInfo records where Parse found an entry or a host, and which of its members were
// invalid. Later steps use it to give positions in their findings.
type parseInfo struct {
	// number is the position of an entry that comes from FromValues, counted from 1.
	number int
	// label names an entry in findings.
	label string
	line  int
	// lines holds the line of each member that does not start on the object's own line.
	lines map[string]int
	// invalidMembers holds the members for which Parse reported an error. An empty name
	// stands for the whole object.
	invalidMembers []string
}

func (p *parseInfo) place(file, label, member string) Place {
	return Place{File: file, Line: cmp.Or(p.lines[member], p.line), Entry: label, Member: member, EntryNumber: p.number}
}

// Place returns the position of a member of entry i. If member is empty, it returns the
// position of the entry itself.
func (m *Manifest) Place(i int, member string) Place {
	e := &m.Entries[i]
	label := e.label
	if label == "" {
		label = e.defaultLabel(i)
	}
	return e.place(m.File, label, member)
}

// defaultLabel returns the name by which findings refer to entry i.
func (e *Entry) defaultLabel(i int) string {
	return truncate(cmp.Or(e.Identifier, e.DisplayName, "#"+strconv.Itoa(i+1)))
}

// These are the member names that more than one rule refers to.
const (
	memberIdentifier  = "identifier"
	memberDisplayName = "displayName"
	memberType        = "type"
	memberURL         = "url"
	memberData        = "data"
	memberQueries     = "representativeQueries"
	memberVersion     = "version"
	memberUpdatedAt   = "updatedAt"
	memberMetadata    = "metadata"
	memberTrust       = "trustManifest"
	memberContext     = "@context"
	memberID          = "@id"
	memberDocsURL     = "documentationUrl"
	memberLogoURL     = "logoUrl"
)

// field pairs a member's name with the struct field that holds its value. Exactly one of
// text and list is set.
type field struct {
	name string
	text *string
	list *[]string
}

func (f field) isSet() bool {
	return f.text != nil && *f.text != "" || f.list != nil && len(*f.list) > 0
}

// fields returns the members that are strings or lists of strings, in the order in which
// they are encoded.
func (e *Entry) fields() []field {
	return []field{
		{name: memberIdentifier, text: &e.Identifier},
		{name: memberDisplayName, text: &e.DisplayName},
		{name: memberType, text: &e.Type},
		{name: memberURL, text: &e.URL},
		{name: "description", text: &e.Description},
		{name: memberQueries, list: &e.Queries},
		{name: "capabilities", list: &e.Capabilities},
		{name: "tags", list: &e.Tags},
		{name: memberVersion, text: &e.Version},
		{name: memberUpdatedAt, text: &e.UpdatedAt},
	}
}

func (h *Host) fields() []field {
	return []field{
		{name: memberDisplayName, text: &h.DisplayName},
		{name: memberIdentifier, text: &h.Identifier},
		{name: memberDocsURL, text: &h.DocumentationURL},
		{name: memberLogoURL, text: &h.LogoURL},
	}
}
