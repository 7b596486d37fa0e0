package derive

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	codeUnnamedEntry   manifest.Code = "unnamed-entry"
	codeNestedMetadata manifest.Code = "nested-metadata"
)

// readCatalog reads an app's own manifest. It repairs the things that the AI Catalog
// format allows and ARD does not.
func readCatalog(body []byte, at Location) (*Document, error) {
	m, findings := manifest.Parse(at.Path, body)
	if m == nil {
		return nil, fmt.Errorf("the manifest is unusable: %w", findings.Err())
	}
	resolveURLs(m, at)
	for i := range m.Entries {
		e := &m.Entries[i]
		note := func(code manifest.Code, member, message, fix string) {
			findings = append(findings, manifest.Finding{Code: code, Severity: manifest.Note, Place: m.Place(i, member), Message: message + " (repaired)", Fix: fix})
		}
		if strings.TrimSpace(e.DisplayName) == "" && e.Identifier != "" {
			e.DisplayName = cmp.Or(inlineName(e.Data), identifierName(e.Identifier, at))
			note(codeUnnamedEntry, "displayName", fmt.Sprintf("there is no displayName, so the entry is called %q", e.DisplayName), "add displayName")
		}
		if flattenMetadata(e.Extra) {
			note(codeNestedMetadata, "metadata", "metadata holds an object or a list, which is served as JSON text", "use strings, numbers and booleans")
		}
	}
	self := &manifest.Entry{Type: manifest.TypeCatalog, URL: at.Path, DisplayName: at.Host + " catalog"}
	if m.Host != nil {
		self.DisplayName = cmp.Or(shorten(m.Host.DisplayName, maxLabel), self.DisplayName)
	}
	return &Document{Kind: Catalog, Manifest: m, Findings: findings, Self: self, at: at, text: string(jsondoc.ToUTF8(body))}, nil
}

// resolveURLs resolves relative URLs against the catalog's own location. It uses Complete
// to find out which URLs are relative. Invalid ones, such as a host without a scheme, are
// left for Check to report.
func resolveURLs(m *manifest.Manifest, at Location) {
	completed := m.Complete(manifest.Site{Origin: "https://example.com"})
	resolve := func(ref *string, complete string) {
		if *ref == complete {
			return
		}
		if resolved, ok := at.resolve(*ref); ok {
			*ref = resolved
		}
	}
	for i := range m.Entries {
		resolve(&m.Entries[i].URL, completed.Entries[i].URL)
	}
	if m.Host != nil {
		resolve(&m.Host.DocumentationURL, completed.Host.DocumentationURL)
		resolve(&m.Host.LogoURL, completed.Host.LogoURL)
	}
}

// inlineName returns the name that an inline document of any kind gives itself.
func inlineName(data json.RawMessage) string {
	doc := membersOf(gjson.ParseBytes(data))
	server := membersOf(doc["serverInfo"])
	return cmp.Or(title(server, doc, membersOf(doc["info"]), membersOf(doc["host"])), serverName(server["name"].Str), serverName(doc["name"].Str))
}

// identifierName makes a display name from the last part of an identifier that is not
// generic. If all parts are generic, it combines the host name with the last part.
func identifierName(id string, at Location) string {
	parts := strings.Split(prefixBytes(id, 4*maxLabel), ":")
	if len(parts) > 3 && parts[0] == "urn" {
		parts = parts[3:]
	}
	for _, part := range slices.Backward(parts) {
		if !isGeneric(part) {
			return shorten(part, maxLabel)
		}
	}
	return at.fallbackName(shorten(parts[len(parts)-1], maxLabel))
}

// flattenMetadata turns the objects and lists in metadata into strings, and reports whether there were any.
func flattenMetadata(extra []manifest.Member) (changed bool) {
	i := slices.IndexFunc(extra, func(m manifest.Member) bool { return m.Name == "metadata" })
	if i < 0 {
		return false
	}
	var flat []string
	for name, value := range jsondoc.Members(gjson.ParseBytes(extra[i].Value)) {
		text := value.Raw
		if value.Type == gjson.JSON {
			text, changed = jsondoc.Quote(text), true
		}
		flat = append(flat, jsondoc.Quote(name)+":"+text)
	}
	if changed {
		extra[i].Value = json.RawMessage("{" + strings.Join(flat, ",") + "}")
	}
	return changed
}
