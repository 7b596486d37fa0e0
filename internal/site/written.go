package site

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/expand"
	"github.com/caddyard/caddy-ard/manifest"
)

// writtenName is what findings call the entries and host of the configuration.
const writtenName = "ard"

// FirstEntryLine is the line in the findings of Written.Check that stands for
// the first entry. Each entry takes one line.
const FirstEntryLine = 2

// Written is the host and the entries that the configuration spells out. They
// are kept as JSON, so that they meet the same rules as any document.
type Written struct {
	// Host is an object on one line, or empty.
	Host    string
	Entries []Entry
}

// Entry is an entry in the configuration.
type Entry struct {
	// JSON is an object on one line, with one member at least.
	JSON string
	// DataFile is the path of the file that holds its data, if any.
	DataFile string
	// From is the path of the app's document that fills its gaps, if any.
	From string
}

// document takes the content of data files by path.
func (w Written) document(data map[string]*file, host string) string {
	var doc strings.Builder
	doc.WriteString(`{"host":` + expand.For(cmp.Or(w.Host, "null"), host) + `,"entries":[`)
	for i, e := range w.Entries {
		if i > 0 {
			doc.WriteByte(',')
		}
		doc.WriteString("\n" + expand.For(strings.TrimSuffix(e.JSON, "}"), host))
		if e.DataFile != "" {
			content := "{}"
			if f := data[e.DataFile]; f != nil {
				content = cmp.Or(f.data, content)
			}
			doc.WriteString(`,"data":` + content)
		}
		doc.WriteByte('}')
	}
	return doc.String() + "]}"
}

// Check judges what is written before any host, file or document of the app is known.
func (w Written) Check(id Identity) manifest.Findings { return w.check(id, nil) }

func (w Written) check(id Identity, data map[string]*file) manifest.Findings {
	m, findings := manifest.Parse(writtenName, []byte(w.document(data, expand.Host)))
	if m == nil {
		return findings
	}
	standIn := &manifest.Entry{DisplayName: "-", Type: manifest.TypeOpenAPI, Queries: []string{"to be read later", "from the app's document"}}
	for i, e := range w.Entries {
		if e.From != "" {
			fill(&m.Entries[i], standIn)
		}
	}
	site := id.atLoad()
	_, checked := m.Complete(site).Check(site, manifest.Operator)
	return inOptions(append(findings, checked...))
}

// build returns the valid entries for a host, in the order written.
func (w Written) build(in *inputs) (valid *manifest.Manifest, ofOperator, ofApp manifest.Findings) {
	m, ofOperator := manifest.Parse(writtenName, []byte(w.document(in.base.data, in.host)))
	if m == nil {
		return nil, ofOperator, nil
	}
	m = m.Complete(in.site)
	filled := &manifest.Manifest{File: m.File, Host: m.Host}
	for i, e := range w.Entries {
		if e.From != "" {
			ok, findings := fillFrom(m, i, in.survey.Result(e.From), in.site)
			if ofApp = append(ofApp, findings...); !ok {
				continue
			}
		}
		filled.Entries = append(filled.Entries, m.Entries[i])
	}
	valid, checked := filled.Check(in.site, manifest.Operator)
	return valid, withoutLines(inOptions(append(ofOperator, checked...))), withoutLines(inOptions(ofApp))
}

// fillFrom completes entry i from the app's document, and reports whether it may be served.
func fillFrom(m *manifest.Manifest, i int, result discover.Result, site manifest.Site) (bool, manifest.Findings) {
	leftOut := func(why, fix string) (bool, manifest.Findings) {
		return false, manifest.Findings{{
			Code: codeFromUnread, Severity: manifest.Warning, Place: m.Place(i, ""),
			Message: "the entry is left out because " + result.Path + " " + why, Fix: fix,
		}}
	}
	switch {
	case result.Outcome == "":
		return false, nil
	case result.Document == nil:
		return leftOut("cannot be read ("+result.Describe()+")", "make the app serve the document there to anonymous visitors")
	case result.Document.Self == nil:
		return leftOut("is an index of skills", "point from at one SKILL.md, or use discover to list them all")
	}
	fill(&m.Entries[i], result.Document.Self)
	alone := &manifest.Manifest{File: m.File, Entries: m.Entries[i : i+1]}
	valid, findings := alone.Check(site, manifest.Untrusted)
	return len(valid.Entries) == 1, findings.Only(manifest.Error)
}

func fill(e, from *manifest.Entry) {
	e.DisplayName = cmp.Or(e.DisplayName, from.DisplayName)
	e.Type = cmp.Or(e.Type, from.Type)
	e.Description = cmp.Or(e.Description, from.Description)
	e.Version = cmp.Or(e.Version, from.Version)
	fillList(&e.Queries, from.Queries)
	fillList(&e.Capabilities, from.Capabilities)
	fillList(&e.Tags, from.Tags)
}

func fillList(list *[]string, from []string) {
	if len(*list) == 0 {
		*list = from
	}
}

var optionNames = strings.NewReplacer(
	expand.Host, "{host}", "displayName", "display_name", "representativeQueries", "query lines", "updatedAt", "updated_at",
	"documentationUrl", "documentation_url", "logoUrl", "logo_url",
)

// inOptions words findings in the terms of the configuration.
func inOptions(findings manifest.Findings) manifest.Findings {
	for i := range findings {
		f := &findings[i]
		f.Entry, f.Message, f.Fix = expand.For(f.Entry, "{host}"), optionNames.Replace(f.Message), optionNames.Replace(f.Fix)
		if f.Member == "type" && f.Severity == manifest.Error {
			f.Fix = "use mcp, a2a, openapi, skill, catalog, registry, or a full type such as " + manifest.TypeOpenAPI
		}
	}
	return findings
}

// withoutLines drops the lines of the generated document, which nobody has seen.
func withoutLines(findings manifest.Findings) manifest.Findings {
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Line, findings[i].Column = 0, 0
	}
	return findings
}
