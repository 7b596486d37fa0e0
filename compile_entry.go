package caddyard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/manifest"
)

func (c *compiler) host(h *Host) *manifest.Host {
	if h == nil {
		return nil
	}
	if strings.TrimSpace(h.DisplayName) == "" {
		c.failf(at("host"), "host has no display name; add one")
	}
	return &manifest.Host{
		DisplayName:      c.text(at("host.displayName"), h.DisplayName),
		Identifier:       c.text(at("host.identifier"), h.Identifier),
		DocumentationURL: c.text(at("host.documentationUrl"), h.DocumentationURL),
		LogoURL:          c.text(at("host.logoUrl"), h.LogoURL),
	}
}

// entry adds the entry with the given number, counted from 1.
func (c *compiler) entry(number int, e Entry) {
	firstErr := len(c.errs)
	in := func(name string) location { return location{option: option{number, name}} }

	out := c.entryDocument(in, e)
	out.Identifier = c.text(in("identifier"), e.Name)
	out.Type = manifest.ExpandType(c.text(in("type"), e.Type), out.URL)
	out.DisplayName = c.text(in("displayName"), e.DisplayName)
	out.Description = c.text(in("description"), e.Description)
	out.Version = c.text(in("version"), e.Version)
	out.UpdatedAt = c.text(in("updatedAt"), e.UpdatedAt)
	out.Queries = c.list(in("representativeQueries"), e.Queries)
	out.Capabilities = c.list(in("capabilities"), e.Capabilities)
	out.Tags = c.list(in("tags"), e.Tags)
	if len(e.Metadata) > 0 {
		out.Extra = append(out.Extra, manifest.Member{Name: "metadata", Value: c.metadata(in("metadata"), e.Metadata)})
	}
	for _, m := range e.Members {
		if m.Name == "" {
			c.failf(in("member"), "a member has no name; add one")
		}
		out.Extra = append(out.Extra, manifest.Member{Name: m.Name, Value: c.json(in(m.Name), m.Value, "null")})
	}
	c.site.Inline.Entries = append(c.site.Inline.Entries, out)

	if e.Name != "" {
		for i := firstErr; i < len(c.errs); i++ {
			c.errs[i].error = fmt.Errorf("entry %q: %w", e.Name, c.errs[i].error)
		}
	}
}

// entryDocument returns an entry with only its url, data, data_file or from. in returns
// the location of one of the entry's options.
func (c *compiler) entryDocument(in func(string) location, e Entry) (out site.InlineEntry) {
	given := slices.DeleteFunc([]string{e.URL, e.Data, e.DataFile, e.From}, func(s string) bool { return s == "" })
	switch {
	case len(given) > 1:
		c.failf(in("data"), "there is more than one of url, data, data_file and from; keep one of them")
		out.URL = "/" // so that the entry is not also reported for having none
	case e.Data != "":
		out.Data = c.json(in("data"), e.Data, "{}")
	case e.DataFile != "":
		// A path that expands to nothing must be reported as an unreadable file, not as a missing option.
		out.DataFile = cmp.Or(c.fixedText(in("data_file"), e.DataFile, "use tenant for documents of each host's own"), e.DataFile)
	case e.From != "":
		out.From = c.appPath(in("from"), e.From)
		out.URL = out.From
		c.site.Plan.From = append(c.site.Plan.From, out.From)
	default:
		out.URL = c.text(in("url"), e.URL)
	}
	return out
}

func (c *compiler) list(loc location, written []string) (items []string) {
	for i, item := range written {
		items = append(items, c.text(loc.withIndex(i), item))
	}
	return items
}

// metadata returns the items as a JSON object, in the order written.
func (c *compiler) metadata(loc location, items []Metadata) json.RawMessage {
	// An entry that has nothing but Extra encodes as an object of just those members.
	var object manifest.Entry
	for i, m := range items {
		loc := loc.withIndex(i)
		switch {
		case m.Key == "" || m.Value != "" && m.JSON != "":
			c.failf(loc, "metadata %q is malformed; give a key, and either value or json", m.Key)
		case slices.ContainsFunc(items[:i], func(earlier Metadata) bool { return earlier.Key == m.Key }):
			c.failf(loc, "metadata %q is set twice; keep one of the two", m.Key)
		}
		value := cmp.Or(m.JSON, jsondoc.Quote(c.text(loc, m.Value)))
		object.Extra = append(object.Extra, manifest.Member{Name: m.Key, Value: c.json(loc, value, "null")})
	}
	return object.Encode()
}

// json checks and compacts JSON text. If the text is invalid, it returns substitute, so
// that the rest of the entry can still be checked.
func (c *compiler) json(loc location, text, substitute string) json.RawMessage {
	if _, err := jsondoc.Parse([]byte(text), site.MaxDataDepth); err != nil {
		c.failf(loc, "in the value of %s, %w", loc.name, err)
		return json.RawMessage(substitute)
	}
	return jsondoc.Compact(text)
}

// checkEntries adds the errors that the manifest's rules find in the host and the entries.
func (c *compiler) checkEntries() {
	// An option that already has an error would break a rule too, and is not reported twice.
	failed := map[option]bool{}
	for _, err := range c.errs {
		failed[err.option] = true
	}
	for _, f := range c.site.Inline.Check(c.site.Identity).Only(manifest.Error) {
		if opt := (option{f.EntryNumber, f.Member}); !failed[opt] {
			f.File = ""
			c.fail(location{opt, lastValue}, errors.New(f.String()))
		}
	}
}
