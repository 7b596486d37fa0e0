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

// Author says who wrote a document, which decides which domains it may name.
type Author int

const (
	// Untrusted is a customer or an app. It may only name its own domain.
	Untrusted Author = iota
	// Operator is whoever runs the server. Another domain in an identifier is only a warning.
	Operator
	// Crawled is a site that a registry reads. It is checked as Untrusted, but an identifier
	// with more colons, as ARD v0.9 allowed, is only a warning.
	Crawled
	// remoteServer is the server from which a consumer fetched the document. Verify uses it.
	remoteServer
)

// Check returns the valid part of a completed manifest, and the findings on the
// whole of it. An entry or a host is left out if Check or Parse found an error in it.
//
// To check a document before its site is known, leave the fields of site empty.
// Check then skips the rules that need them, and accepts short names and relative URLs.
func (m *Manifest) Check(site Site, author Author) (*Manifest, Findings) {
	isCrawled := author == Crawled
	if isCrawled {
		author = Untrusted
	}
	valid := &Manifest{File: m.File}
	var findings Findings
	if h := m.Host; h != nil {
		c := checker{site: site, author: author, invalidMembers: h.invalidMembers}
		c.place = func(member string) Place {
			at := h.place(m.File, "", member)
			at.Member = "host." + member
			return at
		}
		c.checkHost(h)
		findings = c.findings
		if c.passed() {
			valid.Host = h
		}
	}
	// versions holds the versions that earlier entries have, by identifier.
	versions := map[string]map[string]bool{}
	for i := range m.Entries {
		e := &m.Entries[i]
		c := checker{site: site, author: author, isCrawled: isCrawled, invalidMembers: e.invalidMembers}
		c.place = func(member string) Place { return m.Place(i, member) }
		c.checkEntry(e)
		c.checkUnique(e, versions[e.Identifier])
		extra := c.checkMemberShapes(e.Extra)
		findings = append(findings, c.findings...)
		// An invalid entry still counts as a duplicate, so that an operator sees all errors at
		// once. In an untrusted document it does not, because it would cause a later, valid
		// entry to be left out too.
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

// CheckSize returns a warning if a manifest of this many bytes is too large for some
// consumers.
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
	site           Site
	author         Author
	isCrawled      bool
	invalidMembers []string
}

func (c *checker) passed() bool { return !c.failed && len(c.invalidMembers) == 0 }

// reportedByParse reports whether Parse has already reported an error for a member, or for
// the whole object.
func (c *checker) reportedByParse(member string) bool {
	return slices.Contains(c.invalidMembers, member) || slices.Contains(c.invalidMembers, "")
}

// checkRequired records an error if a required member is empty, and reports whether it is
// present.
func (c *checker) checkRequired(member, value string) bool {
	present := strings.TrimSpace(value) != ""
	if !present && !c.reportedByParse(member) {
		c.add(Error, codeMissingMember, member, member+" is missing or empty", "add "+member)
	}
	return present
}

func (c *checker) checkEntry(e *Entry) {
	if c.checkRequired(memberIdentifier, e.Identifier) {
		c.checkIdentifier(e.Identifier)
	}
	c.checkRequired(memberDisplayName, e.DisplayName)
	if c.checkRequired(memberType, e.Type) {
		c.checkMediaType(e.Type)
	}
	c.checkURLOrData(e)
	if !c.reportedByParse(memberQueries) {
		c.checkQueries(e.Queries)
	}
	c.checkDate(e.UpdatedAt)
	c.checkExtra(e.Extra, cmp.Or(publisherOf(e.Identifier), c.site.Publisher))
}

func (c *checker) checkURLOrData(e *Entry) {
	switch {
	case e.URL != "" && e.Data != nil:
		c.add(Error, codeURLAndData, memberData, "there is both a url and data", "keep one of them")
	case e.URL == "" && e.Data == nil && !c.reportedByParse(memberURL) && !c.reportedByParse(memberData):
		c.add(Error, codeNoURLOrData, memberURL, "there is neither a url nor data", "add the url of the document that describes the resource")
	}
	c.checkURL(memberURL, e.URL)
	if u, err := url.Parse(e.URL); err == nil && e.Type == TypeMCP && looksLikeMCPEndpoint(u.Path) {
		c.add(Warning, codeURLIsEndpoint, memberURL, "url "+quote(e.URL)+" looks like the MCP server itself, and not its card",
			"in an entry of the ard directive, write from "+truncate(u.EscapedPath())+" in place of url; elsewhere, point url at the server card")
	}
	if e.Data == nil {
		return
	}
	switch data := gjson.ParseBytes(e.Data); {
	case !json.Valid(e.Data) || !data.IsObject():
		c.add(Error, codeWrongType, memberData, "data is not a JSON object", "write the document itself, as {...}, or give its url instead")
	case isCatalog(e.Type):
		c.checkNestedDomains(data, false)
		c.checkScripts(memberData, data)
	}
}

func looksLikeMCPEndpoint(path string) bool {
	return strings.HasSuffix(strings.TrimSuffix(path, "/"), "/mcp") && !strings.Contains(path, "/.well-known/")
}

// checkUnique allows entries to share an identifier only if each has a different
// version. taken holds the versions of the earlier entries with e's identifier.
func (c *checker) checkUnique(e *Entry, taken map[string]bool) {
	if e.Identifier != "" && len(taken) > 0 && (e.Version == "" || taken[""] || taken[e.Version]) {
		c.add(Error, codeDuplicate, memberIdentifier, "an earlier entry has the same identifier",
			"rename one of them, or give each a version of its own")
	}
}

func (c *checker) checkHost(h *Host) {
	if strings.TrimSpace(h.DisplayName) == "" && !c.reportedByParse(memberDisplayName) {
		c.add(Warning, codeHostUnnamed, memberDisplayName, "host has no displayName, which some consumers need", "add displayName")
	}
	c.checkHostIdentifier(memberIdentifier, h.Identifier)
	c.checkURL(memberDocsURL, h.DocumentationURL)
	c.checkURL(memberLogoURL, h.LogoURL)

	// An operator may publish for another domain. The host's trustManifest must then agree
	// with the domain in the host's identifier, and not with the site's.
	owner := c.site.Publisher
	named, hasDomain := domainOf(h.Identifier)
	if c.author == Operator || c.author == remoteServer && hasDomain {
		owner = named
	}
	// Of a host's other members, only trustManifest has rules. The rest just have to be JSON
	// that runs no code.
	for _, m := range h.Extra {
		if m.Name == memberTrust || !json.Valid(m.Value) {
			c.checkExtra([]Member{m}, owner)
		} else {
			c.checkScripts(m.Name, gjson.ParseBytes(m.Value))
		}
	}
}
