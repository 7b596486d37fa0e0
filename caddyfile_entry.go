package caddyard

import (
	"regexp"
	"strings"

	"github.com/caddyard/caddy-ard/internal/directive"
)

func (p *parser) parseHost(h *Handler) error {
	h.Host = new(Host)
	p.record("host", p.d.Token())
	p.record("host.displayName", p.peekArgs()...)
	if err := directive.Args(p.d, "host <display name>", &h.Host.DisplayName); err != nil {
		return err
	}
	return directive.Block(p.d, "host", directive.Options{
		"identifier":        p.text("host.identifier", "identifier <id>", &h.Host.Identifier),
		"documentation_url": p.text("host.documentationUrl", "documentation_url <url>", &h.Host.DocumentationURL),
		"logo_url":          p.text("host.logoUrl", "logo_url <url>", &h.Host.LogoURL),
	})
}

func (p *parser) parseEntry(h *Handler) error {
	p.entry = len(h.Entries) + 1
	defer func() { p.entry = 0 }()
	p.record("", p.d.Token())
	p.record("identifier", p.peekArgs()...)

	var e Entry
	if err := directive.Args(p.d, "entry <name> { ... }", &e.Name); err != nil {
		return err
	}
	err := directive.Block(p.d, "entry", directive.Options{
		"display_name": p.text("displayName", "display_name <text>", &e.DisplayName),
		"type":         p.text("type", "type <media type or shorthand>", &e.Type),
		"url":          p.text("url", "url <url or /path>", &e.URL),
		"data":         {Parse: func() error { return p.parseData(&e) }},
		"data_file":    p.text("data_file", "data_file <path>", &e.DataFile),
		"from":         p.text("from", "from </path>", &e.From),
		"description":  p.text("description", "description <text>", &e.Description),
		"query":        p.repeatedText("representativeQueries", "query <text>, one to a line", &e.Queries),
		"capabilities": p.list("capabilities", "capabilities <token...>", 1, func(args []string) { e.Capabilities = args }),
		"tags":         p.list("tags", "tags <token...>", 1, func(args []string) { e.Tags = args }),
		"version":      p.text("version", "version <text>", &e.Version),
		"updated_at":   p.text("updatedAt", "updated_at <date or timestamp>", &e.UpdatedAt),
		"metadata":     {Parse: func() error { return p.parseMetadata(&e) }, Repeats: true},
		"member":       {Parse: func() error { return p.parseMember(&e) }, Repeats: true},
	})
	h.Entries = append(h.Entries, e)
	return err
}

// jsonScalar matches the numbers and booleans of JSON. 007 and 1.2.3 are not among them.
var jsonScalar = regexp.MustCompile(`^(?:true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)$`)

func (p *parser) parseMetadata(e *Entry) error {
	var m Metadata
	args := p.peekArgs()
	if err := directive.Line(p.d, "metadata <key> <value>", &m.Key, &m.Value); err != nil {
		return err
	}
	p.record("metadata", args[1])
	// An unquoted number or boolean keeps its type. Any other value is a string.
	if !args[1].Quoted() && jsonScalar.MatchString(m.Value) {
		m.JSON, m.Value = m.Value, ""
	}
	e.Metadata = append(e.Metadata, m)
	return nil
}

func (p *parser) parseData(e *Entry) error {
	p.record("data", p.peekArgs()...)
	if err := directive.Line(p.d, "data `<json>`, in backticks or a heredoc", &e.Data); err != nil {
		return err
	}
	return p.checkNoShorthand(e.Data)
}

func (p *parser) parseMember(e *Entry) error {
	var m Member
	line := p.d.Token()
	if err := directive.Line(p.d, "member <name> `<json>`, in backticks or a heredoc", &m.Name, &m.Value); err != nil {
		return err
	}
	p.record(m.Name, line)
	e.Members = append(e.Members, m)
	return p.checkNoShorthand(m.Value)
}

// checkNoShorthand refuses JSON that had a placeholder shorthand such as {path} in it.
// Caddy replaces those with their long form in every token, which would change the document.
func (p *parser) checkNoShorthand(json string) error {
	if strings.Contains(json, "{http.request.host}") {
		return directive.Errorf(p.d, "{host} is not expanded in JSON; for an MCP server or a document of the app, write from </path> in place of data, which gives each host its own URL")
	}
	if _, after, found := strings.Cut(json, "{http."); found {
		name, _, _ := strings.Cut(after, "}")
		return directive.Errorf(p.d, `Caddy has turned a placeholder in this JSON into {http.%.60s}; move the document to a data_file, or write the opening brace as \u007b`, name)
	}
	return nil
}
