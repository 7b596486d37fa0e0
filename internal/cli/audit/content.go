package audit

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

func (c *siteCheck) verify(result fetchResult) (*manifest.Manifest, manifest.Findings) {
	return manifest.Verify(web.DisplayURL(result.url), result.body, c.publisher(result.url))
}

// checkContent checks the body of the manifest. It returns nil if the body cannot be
// parsed.
func (c *siteCheck) checkContent(served fetchResult) *manifest.Manifest {
	m, findings := c.verify(served)
	own := `"` + served.url.Scheme + "://" + served.url.Host + "/"
	for _, f := range findings {
		switch {
		case f.Code == "private-url" && strings.Contains(f.Message, own):
			// The site itself is private, as in staging, so its own URLs are expected to be.
			continue
		case f.Code == "foreign-publisher" && c.opts.Publisher == "":
			f.Fix = "for a staging site, give the real domain with --publisher; otherwise " + f.Fix
		}
		c.Findings = append(c.Findings, f)
	}
	if m == nil {
		return nil
	}
	c.Entries = len(m.Entries)
	if c.Entries == 0 {
		c.add(manifest.Warning, codeNoEntries, manifest.Place{File: m.File}, "the manifest has no entries, so registries will list nothing for the site", "add an entry")
	}
	return m
}

// checkOtherManifests checks the documents that some consumers read instead of the
// manifest: the targets of the site's signals, and the legacy path. It reports those that
// have errors or list different entries.
func (c *siteCheck) checkOtherManifests(served fetchResult, m *manifest.Manifest, signalled []fetchResult) {
	// A URL that the user gave may be a nested catalog, which is meant to differ.
	if c.isDirectURL {
		return
	}
	checked := [][]byte{served.body}
	check := func(result fetchResult, severityIfInvalid manifest.Severity, fix string) {
		if !result.isJSONObject() || slices.ContainsFunc(checked, func(body []byte) bool { return bytes.Equal(body, result.body) }) {
			return
		}
		checked = append(checked, result.body)
		here := manifest.Place{File: web.DisplayURL(result.url)}
		subject := "some consumers read " + web.DisplayURL(result.url) + " in place of the manifest"
		other, findings := c.verify(result)
		if errs := findings.Only(manifest.Error); len(errs) > 0 {
			c.add(severityIfInvalid, codeSecond, here, fmt.Sprintf("%s, and it has errors, of which the first is: %s", subject, errs[0].Message), fix)
		} else if !slices.Equal(identifiers(other), identifiers(m)) {
			c.add(manifest.Warning, codeSecond, here, subject+", and it lists other entries", fix)
		}
	}
	for _, result := range signalled {
		check(result, manifest.Error, "point the signals at "+manifest.Path)
	}
	// Errors at the legacy path are only warnings, because its readers may follow the older
	// rules.
	check(c.legacy, manifest.Warning, "redirect it to "+manifest.Path+" with a 301")
}

func identifiers(m *manifest.Manifest) []string {
	var ids []string
	for _, e := range m.Entries {
		ids = append(ids, e.Identifier)
	}
	slices.Sort(ids)
	return ids
}
