package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Author says who wrote a document, which decides what it may claim.
type Author int

const (
	// Untrusted is a customer or an app. It may speak for its own domain only.
	Untrusted Author = iota
	// Operator runs the server. Another domain in an identifier is a warning.
	Operator
	// asReceived is whoever served a document to a consumer.
	asReceived
)

// Check returns the part of a completed manifest that is fit to serve, and the
// findings on all of it. An entry or a host with an error, found here or by
// Parse, is left out.
//
// Rules that need an empty field of site are skipped, and the short forms that
// it would expand pass. That judges a document before its site is known.
func (m *Manifest) Check(site Site, author Author) (*Manifest, Findings) {
	valid := &Manifest{File: m.File}
	var findings Findings
	if h := m.Host; h != nil {
		c := checker{site: site, author: author, faulty: h.faulty}
		c.place = func(member string) Place {
			at := h.place(m.File, "", member)
			at.Member = "host." + member
			return at
		}
		c.host(h)
		findings = c.findings
		if c.passed() {
			valid.Host = h
		}
	}
	versions := map[string]map[string]bool{}
	for i := range m.Entries {
		e := &m.Entries[i]
		c := checker{site: site, author: author, faulty: e.faulty}
		c.place = func(member string) Place { return m.Place(i, member) }
		c.entry(e)
		c.unique(e, versions[e.Identifier])
		extra := c.typedMembers(e.Extra)
		findings = append(findings, c.findings...)
		// An operator hears of every clash at once. For others, an entry that is
		// left out must not take a good one with it.
		if c.passed() || author != Untrusted {
			if versions[e.Identifier] == nil {
				versions[e.Identifier] = map[string]bool{}
			}
			versions[e.Identifier][e.Version] = true
		}
		if c.passed() {
			valid.Entries = append(valid.Entries, *e)
			valid.Entries[len(valid.Entries)-1].Extra = extra
		}
	}
	return valid, findings
}

// CheckSize warns of a manifest whose length in bytes some consumers refuse.
func CheckSize(file string, length int) Findings {
	const smallestCap = 500_000
	if length <= smallestCap {
		return nil
	}
	return Findings{{
		codeLarge, Warning, Place{File: file},
		fmt.Sprintf("the manifest is %d KB, and some consumers stop at %d KB", length/1000, smallestCap/1000),
		"replace inline data with a url, or move entries into nested catalogs",
	}}
}

// checker applies the rules to one entry, or to the host.
type checker struct {
	reporter
	site   Site
	author Author
	faulty []string
}

func (c *checker) passed() bool { return !c.failed && len(c.faulty) == 0 }

// reported tells whether Parse has had its say on a member, or on the whole object.
func (c *checker) reported(member string) bool {
	return slices.Contains(c.faulty, member) || slices.Contains(c.faulty, "")
}

func (c *checker) required(member, value string) bool {
	present := strings.TrimSpace(value) != ""
	if !present && !c.reported(member) {
		c.add(Error, codeMissingMember, member, member+" is missing or empty", "add "+member)
	}
	return present
}

func (c *checker) entry(e *Entry) {
	if c.required(memberIdentifier, e.Identifier) {
		c.identifier(e.Identifier)
	}
	c.required(memberDisplayName, e.DisplayName)
	if c.required(memberType, e.Type) {
		c.mediaType(e.Type)
	}
	c.document(e)
	if !c.reported(memberQueries) {
		c.queries(e.Queries)
	}
	c.date(e.UpdatedAt)
	c.extra(e.Extra, cmp.Or(publisherOf(e.Identifier), c.site.Publisher))
}

func (c *checker) document(e *Entry) {
	switch {
	case e.URL != "" && e.Data != nil:
		c.add(Error, codeURLAndData, memberData, "there is both a url and data", "keep one of them")
	case e.URL == "" && e.Data == nil && !c.reported(memberURL) && !c.reported(memberData):
		c.add(Error, codeNoURLOrData, memberURL, "there is neither a url nor data", "add the url of the document that describes the resource")
	}
	c.url(memberURL, e.URL)
	if u, err := url.Parse(e.URL); err == nil && e.Type == TypeMCP && strings.HasSuffix(strings.TrimSuffix(u.Path, "/"), "/mcp") && !strings.Contains(u.Path, "/.well-known/") {
		c.add(Warning, codeURLIsEndpoint, memberURL, "url "+quote(e.URL)+" looks like the MCP server itself, and not its card",
			"in an entry of the ard directive, write from "+clip(u.EscapedPath())+" in place of url; elsewhere, point url at the server card")
	}
	if e.Data == nil {
		return
	}
	switch data := gjson.ParseBytes(e.Data); {
	case !json.Valid(e.Data) || !data.IsObject():
		c.add(Error, codeWrongType, memberData, "data is not a JSON object", "write the document itself, as {...}, or give its url instead")
	case isCatalog(e.Type):
		c.nestedClaims(data, false)
	}
}

func (c *checker) unique(e *Entry, taken map[string]bool) {
	if e.Identifier != "" && len(taken) > 0 && (e.Version == "" || taken[""] || taken[e.Version]) {
		c.add(Error, codeDuplicate, memberIdentifier, "an earlier entry has the same identifier",
			"rename one of them, or give each a version of its own")
	}
}

func (c *checker) host(h *Host) {
	if strings.TrimSpace(h.DisplayName) == "" && !c.reported(memberDisplayName) {
		c.add(Warning, codeHostUnnamed, memberDisplayName, "host has no displayName, which some consumers need", "add displayName")
	}
	c.hostIdentifier(memberIdentifier, h.Identifier)
	c.url(memberDocsURL, h.DocumentationURL)
	c.url(memberLogoURL, h.LogoURL)

	// An operator may publish for another domain, which the host then names.
	owner := c.site.Publisher
	if named, ok := domainOf(h.Identifier); c.author != Untrusted && (ok || c.author == Operator) {
		owner = named
	}
	for _, m := range h.Extra {
		if m.Name == memberTrust || !json.Valid(m.Value) {
			c.extra([]Member{m}, owner)
		}
	}
}
