package site

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/spelling"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// tenantName is the file name in findings on a tenant's document.
const tenantName = "tenant"

// tenantDocument is what a request needs to know of a tenant's document.
type tenantDocument struct {
	// alias is the host that serves the manifest, if the document has aliasOf.
	alias string
	// hasEntries is set if at least one entry is valid.
	hasEntries bool
	// noDiscover is set if the tenant has opted out of the block's discover.
	noDiscover bool
}

// parseTenant reads a tenant's document: a manifest, or an alias. If it is
// neither, there is an error among the findings.
func parseTenant(body []byte, host string) (*manifest.Manifest, tenantDocument, manifest.Findings) {
	m, findings := manifest.Parse(tenantName, body)
	text := jsondoc.ToUTF8(body)
	root := gjson.ParseBytes(text)
	if m == nil { // An alias has no entries, so it is not a manifest.
		var err *jsondoc.Error
		root, err = jsondoc.Parse(text, manifest.MaxDepth)
		if err != nil || !bytes.Contains(text, []byte(`"aliasOf"`)) || root.Get("aliasOf").Type == gjson.Null {
			return nil, tenantDocument{}, append(findings, misspeltOption(root, "aliasOf", gjson.String)...)
		}
	}
	doc, notes := tenantOptions(root)
	target := root.Get("aliasOf")
	if target.Type == gjson.Null {
		return m, doc, append(findings, notes...)
	}

	fault := manifest.Finding{Code: codeBadAlias, Severity: manifest.Error, Place: manifest.Place{File: tenantName, Member: "aliasOf"}}
	switch name, ok := hostname.Normalize(target.Str); {
	case root.Get("entries").Exists():
		fault.Message, fault.Fix = "the document has both aliasOf and entries", "keep one of them"
	case !ok:
		fault.Message, fault.Fix = fmt.Sprintf("aliasOf %.200q is not a host name", target.String()), `write one without scheme, port or path, such as "example.com"`
	case name == host:
		fault.Message, fault.Fix = "the host is an alias of itself", "name the host that has the manifest"
	default:
		return nil, tenantDocument{alias: strings.Clone(name)}, notes
	}
	return nil, tenantDocument{}, manifest.Findings{fault}
}

// tenantOptions reads the top-level member discover, and reports unknown ones.
func tenantOptions(root gjson.Result) (doc tenantDocument, findings manifest.Findings) {
	findings = append(misspeltOption(root, "discover", gjson.False), misspeltOption(root, "aliasOf", gjson.String)...)
	misspelt := findings
	root.ForEach(func(key, value gjson.Result) bool {
		f := manifest.Finding{Code: codeUnknownMember, Severity: manifest.Note, Place: manifest.Place{File: tenantName, Member: fmt.Sprintf("%.100s", key.Str)}}
		switch {
		case slices.Contains([]string{"specVersion", "host", "entries", "aliasOf"}, key.Str),
			slices.ContainsFunc(misspelt, func(f manifest.Finding) bool { return f.Member == key.Str }):
			return true
		case key.Str != "discover":
			f.Message = fmt.Sprintf("%.100q is not known at the top of the document, and has no effect", key.Str)
			f.Fix = `remove it; to publish nothing, have the document deleted, and to list only your own entries, write "discover": false`
		case value.IsBool() || value.Type == gjson.Null:
			doc.noDiscover = value.Type == gjson.False
			return true
		default: // For a value such as "false" in quotes, it is safer to list nothing than to ignore it.
			doc.noDiscover = !value.Bool()
			f.Code, f.Severity = "wrong-type", manifest.Warning
			f.Message, f.Fix = fmt.Sprintf("discover is not a boolean, and is taken as %t", value.Bool()), "write true or false, without quotes"
		}
		if len(findings) < maxLoggedFindings {
			findings = append(findings, f)
		}
		return true
	})
	return doc, findings
}

// misspeltOption warns if a document lacks an option, and has a member of a similar name whose
// value is of a kind.
func misspeltOption(root gjson.Result, option string, kind gjson.Type) manifest.Findings {
	if root.Get(option).Exists() {
		return nil
	}
	for name, value := range jsondoc.Members(root) {
		if value.Type == kind && spelling.Fold(name).Means(option) {
			return manifest.Findings{{
				Code: "misspelt-member", Severity: manifest.Warning, Place: manifest.Place{File: tenantName, Member: name},
				Message: fmt.Sprintf("%q is not a known member, and was probably meant as %s", name, option), Fix: "rename it to " + option,
			}}
		}
	}
	return nil
}

// parseTenantDocument decides whether a new document becomes the host's copy.
func (b *Block) parseTenantDocument(host string, body []byte) (tenantDocument, error) {
	m, doc, findings := parseTenant(body, host)
	switch {
	case doc.alias != "":
		return doc, nil
	case m == nil:
		return tenantDocument{}, refused(findings)
	}
	site := b.TenantSite(web.Origin{Host: host, HTTPS: true})
	doc.hasEntries = hasValidEntry(m, site, manifest.Untrusted)
	if doc.hasEntries || len(m.Entries) == 0 {
		return doc, nil
	}
	// All entries are invalid. That must not replace a good copy, but without one the host
	// still gets the block's other sources.
	_, checked := m.Complete(site).Check(site, manifest.Untrusted)
	return doc, errors.Join(refused(append(findings, checked...)), source.ErrLastResort)
}

// CheckTenant returns the findings that a host's document would get if a tenant source
// returned it.
func CheckTenant(body []byte, host string, site manifest.Site) manifest.Findings {
	m, _, findings := parseTenant(body, host)
	if m == nil {
		return findings
	}
	_, checked := m.Complete(site).Check(site, manifest.Untrusted)
	return append(findings, checked...)
}
