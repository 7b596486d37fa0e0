package caddyard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/manifest"
)

// object builds a JSON object on one line.
type object []string

func (o *object) add(name, json string) { *o = append(*o, jsondoc.Quote(name)+":"+json) }

func (o *object) addText(name, text string) {
	if text != "" {
		o.add(name, jsondoc.Quote(text))
	}
}

func (o *object) String() string { return "{" + strings.Join(*o, ",") + "}" }

func (c *compiled) host(h *Host) string {
	if h == nil {
		return ""
	}
	if strings.TrimSpace(h.DisplayName) == "" {
		c.fail("host", errors.New("host has no display name; add one"))
	}
	var o object
	for _, m := range [][2]string{
		{"displayName", h.DisplayName}, {"identifier", h.Identifier}, {"documentationUrl", h.DocumentationURL}, {"logoUrl", h.LogoURL},
	} {
		o.addText(m[0], c.text("host."+m[0], m[1]))
	}
	return o.String()
}

func (c *compiled) entry(e Entry) site.Entry {
	var out site.Entry
	if sources := slices.DeleteFunc([]string{e.URL, e.Data, e.DataFile, e.From}, func(s string) bool { return s == "" }); len(sources) > 1 {
		c.fail("data", errors.New("there is more than one of url, data, data_file and from; keep one of them"))
		e.URL, e.Data, e.DataFile, e.From = "/", "", "", ""
	}
	location := c.text("url", e.URL)
	if e.From != "" {
		out.From = c.appPath("from", e.From)
		location = out.From
		c.site.Plan.From = append(c.site.Plan.From, out.From)
	}
	if e.DataFile != "" {
		// An empty result must fail as a file that cannot be read, not as a missing option.
		out.DataFile = cmp.Or(c.fixedText("data_file", e.DataFile, "use tenant for documents of each host's own"), e.DataFile)
	}

	var o object
	o.add("identifier", jsondoc.Quote(c.text("identifier", e.Name)))
	o.addText("type", manifest.ExpandType(c.text("type", e.Type), location))
	o.addText("url", location)
	for _, m := range [][2]string{{"displayName", e.DisplayName}, {"description", e.Description}, {"version", e.Version}, {"updatedAt", e.UpdatedAt}} {
		o.addText(m[0], c.text(m[0], m[1]))
	}
	c.list(&o, "representativeQueries", e.Queries)
	c.list(&o, "capabilities", e.Capabilities)
	c.list(&o, "tags", e.Tags)
	if e.Data != "" {
		o.add("data", c.json("data", e.Data, "{}"))
	}
	if len(e.Metadata) > 0 {
		o.add("metadata", c.metadata(e.Metadata))
	}
	for _, m := range e.Members {
		if m.Name == "" {
			c.fail("member", errors.New("a member has no name; add one"))
		}
		o.add(m.Name, c.json(m.Name, m.Value, "null"))
	}
	out.JSON = o.String()
	return out
}

func (c *compiled) list(o *object, member string, items []string) {
	if len(items) == 0 {
		return
	}
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = jsondoc.Quote(c.text(member, item))
	}
	o.add(member, "["+strings.Join(quoted, ",")+"]")
}

func (c *compiled) metadata(items []Metadata) string {
	var o object
	for i, m := range items {
		switch {
		case m.Key == "" || m.Value != "" && m.JSON != "":
			c.fail("metadata", fmt.Errorf("metadata %q is malformed; give a key, and either value or json", m.Key))
		case slices.ContainsFunc(items[:i], func(earlier Metadata) bool { return earlier.Key == m.Key }):
			c.fail("metadata", fmt.Errorf("metadata %q is set twice; keep one of the two", m.Key))
		}
		o.add(m.Key, c.json("metadata", cmp.Or(m.JSON, jsondoc.Quote(c.text("metadata", m.Value))), "null"))
	}
	return o.String()
}

// json returns JSON text on one line, or standIn if it is faulty.
func (c *compiled) json(member, text, standIn string) string {
	if _, err := jsondoc.Parse([]byte(text), site.DataDepth); err != nil {
		c.fail(member, fmt.Errorf("in the value of %s, %w", member, err))
		return standIn
	}
	return string(jsondoc.Compact(text))
}
