package crawl

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// addEntries adds the valid entries of m to doc, including those of its inline catalogs.
// depth is how many inline catalogs enclose m. owners maps each identifier to the first
// manifest that has used it.
func (cr *crawl) addEntries(doc *record.Document, owners map[string]*manifest.Manifest, m *manifest.Manifest, repairs manifest.Findings, base *url.URL, depth, maxInlineDepth int) {
	valid, checked := cr.checkEntries(m, base)
	doc.Findings = append(append(doc.Findings, repairs...), checked...)
	doc.LeftOut += len(m.Entries) - len(valid)
	var inline []manifest.Entry
	for _, e := range valid {
		// The registry sets score and source in its search results, so a publisher must not.
		e.Extra = slices.DeleteFunc(slices.Clone(e.Extra), func(m manifest.Member) bool {
			return strings.EqualFold(m.Name, "score") || strings.EqualFold(m.Name, "source")
		})
		switch encoded := e.Encode(); {
		case len(encoded) > maxEntrySize:
			doc.LeftOut++
			doc.Findings = append(doc.Findings, limitFinding(m, e, fmt.Sprintf("the entry is past the limit of %d MiB", maxEntrySize>>20), "replace its data with a url"))
		case owners[e.Identifier] == nil || owners[e.Identifier] == m:
			owners[e.Identifier] = m
			doc.Entries = append(doc.Entries, record.Entry{Identifier: strings.Clone(e.Identifier), JSON: encoded})
			if index.NewExtract(string(encoded)).IsCut {
				f := limitFinding(m, e, "the entry has too many different words or values, so searches and filters see only the first of them",
					"shorten its description, give it fewer tags and members, or move them into its data")
				f.Severity = manifest.Warning
				doc.Findings = append(doc.Findings, f)
			}
		}
		switch {
		case manifest.TypeFamily(e.Type) != manifest.TypeCatalog:
		case e.URL != "":
			doc.Links = append(doc.Links, record.Link{URL: e.URL, Depth: depth + 1})
		case depth >= maxInlineDepth:
			doc.Findings = append(doc.Findings, limitFinding(m, e, fmt.Sprintf("its entries are past the limit of %d catalogs within each other", maxDepth), "move them up"))
		case gjson.GetBytes(e.Data, "entries").Exists():
			inline = append(inline, e)
		}
	}
	for _, e := range inline {
		nested, findings := manifest.Parse(fmt.Sprintf("%s, in %.200s", m.File, e.Identifier), e.Data)
		if nested == nil || len(doc.Entries) > cr.MaxEntries {
			doc.Findings = append(doc.Findings, findings...)
			continue
		}
		cr.addEntries(doc, owners, nested, findings, base, depth+1, maxInlineDepth)
	}
}

func limitFinding(m *manifest.Manifest, e manifest.Entry, message, fix string) manifest.Finding {
	return manifest.Finding{Code: codeLimit, Severity: manifest.Error, Place: manifest.Place{File: m.File, Entry: fmt.Sprintf("%.200s", e.Identifier)}, Message: message, Fix: fix}
}

// checkEntries resolves relative URLs, and returns the valid entries. An entry is checked
// against the domain that it names if that is among Publishers, and otherwise against the
// source's own host.
func (cr *crawl) checkEntries(m *manifest.Manifest, base *url.URL) (valid []manifest.Entry, findings manifest.Findings) {
	own := manifest.PublisherFor(cr.URL.Host)
	var publishers []string
	groups := map[string]*manifest.Manifest{}
	for _, e := range m.Entries {
		// A URL such as example.com/card.json lacks its scheme. It is left for Check to report.
		firstSegment, _, _ := strings.Cut(e.URL, "/")
		if ref, err := url.Parse(e.URL); err == nil && e.URL != "" && !ref.IsAbs() && !hostname.HasKnownTLD(firstSegment) {
			e.URL = base.ResolveReference(ref).String()
		}
		publisher := e.Publisher()
		if publisher == "" || !slices.ContainsFunc(cr.Publishers, func(p string) bool { return p == "*" || hostname.EqualIgnoringWWW(p, publisher) }) {
			publisher = own
		}
		if groups[publisher] == nil {
			groups[publisher] = &manifest.Manifest{File: m.File}
			publishers = append(publishers, publisher)
		}
		groups[publisher].Entries = append(groups[publisher].Entries, e)
	}
	for _, publisher := range publishers {
		passed, checked := groups[publisher].Check(manifest.Site{Origin: base.Scheme + "://" + base.Host, Publisher: publisher}, manifest.Crawled)
		valid, findings = append(valid, passed.Entries...), append(findings, checked...)
	}
	return valid, findings
}
