package site

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/manifest"
)

// inlineName is the file name in findings on the configuration's own entries and host.
const inlineName = "ard"

// InlineConfig holds the host and the entries that are written in the configuration.
// They go through the same rules as those of any document.
type InlineConfig struct {
	Host    *manifest.Host
	Entries []InlineEntry
}

// InlineEntry is an entry that is written in the configuration.
type InlineEntry struct {
	manifest.Entry
	// DataFile is the path of the file that holds the entry's data, if there is one.
	DataFile string
	// From is the path of the app's document that fills in the empty fields, if there is one.
	From string
}

// mapText returns copies of the host and the entries, in which each text that may hold
// {host} has been replaced by the result of f.
func (c InlineConfig) mapText(f func(string) string) (host *manifest.Host, entries []manifest.Entry) {
	if c.Host != nil {
		host = new(*c.Host)
		for _, text := range []*string{&host.DisplayName, &host.Identifier, &host.DocumentationURL, &host.LogoURL} {
			*text = f(*text)
		}
	}
	for _, inline := range c.Entries {
		e := inline.Entry
		for _, text := range []*string{&e.Identifier, &e.DisplayName, &e.Type, &e.URL, &e.Description, &e.Version, &e.UpdatedAt} {
			*text = f(*text)
		}
		for _, list := range []*[]string{&e.Queries, &e.Capabilities, &e.Tags} {
			*list = slices.Clone(*list)
			for i, item := range *list {
				(*list)[i] = f(item)
			}
		}
		// The values of metadata are among these. A host name needs no escaping in JSON.
		e.Extra = slices.Clone(e.Extra)
		for i, m := range e.Extra {
			e.Extra[i].Value = []byte(f(string(m.Value)))
		}
		entries = append(entries, e)
	}
	return host, entries
}

// dependsOnHost reports whether any text holds {host}.
func (c InlineConfig) dependsOnHost() (depends bool) {
	c.mapText(func(text string) string {
		depends = depends || directive.HasHost(text)
		return text
	})
	return depends
}

// manifestFor returns the entries for a host, with the content of their data files. A
// data file that has not been read counts as an empty object.
func (c InlineConfig) manifestFor(hostName string, dataFiles []file) (*manifest.Manifest, manifest.Findings) {
	host, entries := c.mapText(func(text string) string { return directive.WithHost(text, hostName) })
	m, findings := manifest.FromValues(inlineName, host, entries)
	for i, e := range c.Entries {
		if e.DataFile == "" {
			continue
		}
		m.Entries[i].Data = []byte("{}")
		if at := slices.IndexFunc(dataFiles, func(f file) bool { return f.path == e.DataFile }); at >= 0 && dataFiles[at].HasCopy() {
			m.Entries[i].Data = dataFiles[at].Copy.Value.data
		}
	}
	return m, findings
}

// Check returns the findings that hold for every host. It reads no file and no document
// of the app. [New] makes the same check, with the data files.
func (c InlineConfig) Check(id Identity) manifest.Findings {
	findings, _ := c.check(id, nil)
	return findings
}

// check is Check with the data files. It also reports whether there is an entry that every
// host serves, even before the app has been read.
func (c InlineConfig) check(id Identity, dataFiles []file) (findings manifest.Findings, hasEntries bool) {
	m, findings := c.manifestFor(directive.HostMarker, dataFiles)
	selfContained := new(manifest.Manifest)
	// This takes the place of the app's document, so that its members are not reported as missing.
	dummy := &manifest.Entry{DisplayName: "-", Type: manifest.TypeOpenAPI, Queries: []string{"to be read later", "from the app's document"}}
	for i, e := range c.Entries {
		if e.From == "" {
			selfContained.Entries = append(selfContained.Entries, m.Entries[i])
			continue
		}
		fillEmptyFields(&m.Entries[i], dummy)
		m.Entries[i].URL = "/" // The path may be that of an MCP server, which is not allowed as a url.
	}
	site := id.knownAtLoad()
	valid, checked := m.Complete(site).Check(site, manifest.Operator)
	_, tooLarge := valid.Fit("")
	return c.reword(slices.Concat(findings, checked, tooLarge)), servesEveryHost(selfContained)
}

// build returns the valid entries for a host, in the order written.
func (c InlineConfig) build(host string, site manifest.Site, dataFiles []file, app appCopy) (*manifest.Manifest, findingsByOwner) {
	m, ofOperator := c.manifestFor(host, dataFiles)
	m = m.Complete(site)
	filled := &manifest.Manifest{File: m.File, Host: m.Host}
	var ofApp manifest.Findings
	for i, e := range c.Entries {
		if e.From != "" {
			ok, findings := fillFromApp(m, i, e.From, app, site)
			ofApp = append(ofApp, findings...)
			if !ok {
				continue
			}
		}
		ofOperator = append(ofOperator, checkData(m, i, site)...)
		filled.Entries = append(filled.Entries, m.Entries[i])
	}
	valid, checked := filled.Check(site, manifest.Operator)
	return valid, findingsByOwner{operator: c.reword(append(ofOperator, checked...)), app: withoutLines(c.reword(ofApp))}
}

// checkData checks the addresses in entry i's data, if that is a card or an OpenAPI document.
func checkData(m *manifest.Manifest, i int, site manifest.Site) manifest.Findings {
	doc, err := derive.Read(m.Entries[i].Data, derive.Location{Path: "/"})
	if err != nil {
		return nil
	}
	findings := doc.CheckEndpoints(site, "")
	for j := range findings {
		findings[j].Place = m.Place(i, "data")
	}
	return findings
}

// fillFromApp fills in entry i from the app's document at path, and reports whether the
// entry may be served.
func fillFromApp(m *manifest.Manifest, i int, path string, app appCopy, site manifest.Site) (bool, manifest.Findings) {
	found, report := app.documents.At(path), app.At(path)
	leftOut := func(why, fix string) (bool, manifest.Findings) {
		return false, manifest.Findings{{
			Code: codeFromUnread, Severity: manifest.Warning, Place: m.Place(i, ""),
			Message: "the entry is left out because " + report.Path + " " + why, Fix: fix,
		}}
	}
	switch {
	case found == nil && report.Outcome == "": // The path has not been read yet.
		return false, nil
	case found == nil:
		return leftOut("cannot be read ("+report.Describe()+")", "make the app serve the document there to anonymous visitors")
	case found.Document.Self == nil:
		return leftOut("is an index of skills", "point from at one SKILL.md, or use discover to list them all")
	}
	// The card that is made for an MCP server is named after this entry.
	named := *found
	named.Name = manifest.Name(strings.TrimPrefix(m.Entries[i].Identifier, "urn:air:"+site.Publisher+":"))
	doc := app.documents.For(&named, site)
	fillEmptyFields(&m.Entries[i], doc.Self)
	if found.Remote != nil {
		m.Entries[i].URL, m.Entries[i].Data = "", doc.Self.Data
	}
	// The entry now has the app's text in it, which is not trusted.
	alone := &manifest.Manifest{File: m.File, Entries: m.Entries[i : i+1]}
	valid, findings := alone.Check(site, manifest.Untrusted)
	return len(valid.Entries) == 1, append(findings.Only(manifest.Error), doc.CheckEndpoints(site, found.Stripped)...)
}

func fillEmptyFields(e, from *manifest.Entry) {
	e.DisplayName = cmp.Or(e.DisplayName, from.DisplayName)
	e.Type = cmp.Or(e.Type, from.Type)
	e.Description = cmp.Or(e.Description, from.Description)
	e.Version = cmp.Or(e.Version, from.Version)
	fillEmptyList(&e.Queries, from.Queries)
	fillEmptyList(&e.Capabilities, from.Capabilities)
	fillEmptyList(&e.Tags, from.Tags)
}

func fillEmptyList(list *[]string, from []string) {
	if len(*list) == 0 {
		*list = from
	}
}

// optionNames replaces the manifest's names of members with the configuration's names.
var optionNames = strings.NewReplacer(
	directive.HostMarker, "{host}", "displayName", "display_name", "representativeQueries", "query lines", "updatedAt", "updated_at",
	"documentationUrl", "documentation_url", "logoUrl", "logo_url",
)

// reword changes findings to use the names that the operator has written. An entry is
// named with {host} unexpanded, so that a finding is the same for all hosts.
func (c InlineConfig) reword(findings manifest.Findings) manifest.Findings {
	for i := range findings {
		f := &findings[i]
		if f.EntryNumber > 0 {
			f.Entry = cmp.Or(directive.WithHost(c.Entries[f.EntryNumber-1].Identifier, "{host}"), f.Entry)
		}
		f.Message, f.Fix = optionNames.Replace(f.Message), optionNames.Replace(f.Fix)
		if f.Member == "type" && f.Severity == manifest.Error {
			f.Fix = "use mcp, a2a, openapi, skill, catalog, registry, or a full type such as " + manifest.TypeOpenAPI
		}
	}
	return findings
}
