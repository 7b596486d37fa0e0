package caddyard

import (
	"errors"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/caddyard/caddy-ard/internal/directive"
)

func init() {
	httpcaddyfile.RegisterDirective("ard", directive.Handler(func() directive.Module { return new(Handler) }))
	// ard runs before redirects and rewrites, which would hide the manifest. It looks ahead for guards.
	httpcaddyfile.RegisterDirectiveOrder("ard", httpcaddyfile.Before, "redir")
}

// UnmarshalCaddyfile sets up the handler from Caddyfile tokens. Syntax:
//
//	ard [@matcher] [discover [<more paths...>]] {
//		public
//		origin    <scheme://host[:port]>
//		publisher <domain>
//		host <display name> {
//			identifier        <id>
//			documentation_url <url>
//			logo_url          <url>
//		}
//
//		entry <name> {
//			display_name <text>
//			type         <media type> | mcp | a2a | openapi | skill | catalog | registry
//			url          <url or /path>
//			data         <json>
//			data_file    <path>
//			from         </path>
//			description  <text>
//			query        <text>
//			capabilities <token...>
//			tags         <token...>
//			version      <text>
//			updated_at   <date or timestamp>
//			metadata     <key> <value>
//			member       <name> <json>
//		}
//		file       <path or glob>
//		discover   [<more paths...>]
//		exclude    <name or /path...>
//		read_as    [<IP>] {
//			header <name> <value>
//		}
//		tenant     <source> ...
//		refresh    <duration>
//		persist    off
//		cache_size <size>
//		announce   <registry URL> {
//			header <name> <value>
//		}
//
//		legacy      redirect | serve | off
//		link_header off
//		link_tag    <paths...> | off
//		json_ld     [<paths...>]
//		agentmap
//	}
//
// entry, file, exclude, announce, header, query, metadata and member may repeat.
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	p := &parser{d: d, values: map[option][]caddyfile.Token{}, usesEnv: map[option]bool{}}
	p.record("", d.Token())
	for d.NextArg() {
		switch {
		case d.Val() == "discover" && h.Discover == nil:
			h.Discover = new(Discover)
		case strings.HasPrefix(d.Val(), "@"):
			return directive.Errorf(d, "the matcher %s must come first; write ard %[1]s discover", d.Val())
		case h.Discover != nil:
			p.record("discover", d.Token())
			h.Discover.Paths = append(h.Discover.Paths, d.Val())
		default:
			return directive.Errorf(d, "ard takes only a named matcher and the word discover, not %q; %s", d.Val(), hintFor(d.Val()))
		}
	}
	if err := directive.Block(d, "ard", p.options(h)); err != nil {
		return err
	}
	return p.validate(h)
}

// hintFor guesses what an unexpected argument of the directive was meant to do, and says
// how to do that.
func hintFor(arg string) string {
	switch {
	case strings.HasSuffix(arg, "*"), strings.HasSuffix(arg, "/"):
		return "to choose pages, use link_tag or json_ld in a block"
	case strings.ContainsAny(arg, "/."):
		return "to serve a manifest file, write a block with: file " + arg
	}
	return "write ard discover, or put options in a block"
}

// parser reads an ard directive. It remembers where each value was written, so that an
// error from the compiler can be given its line.
type parser struct {
	d *caddyfile.Dispenser
	// entry is the number of the entry being read, counted from 1. It is zero outside an entry.
	entry int
	// values holds a token for each value of an option, in order.
	values map[option][]caddyfile.Token
	// usesEnv holds the options that have {env.*} in a value.
	usesEnv map[option]bool
}

// record notes that the tokens are the next values of the named option.
func (p *parser) record(name string, tokens ...caddyfile.Token) {
	opt := option{p.entry, name}
	p.values[opt] = append(p.values[opt], tokens...)
	if slices.ContainsFunc(tokens, func(t caddyfile.Token) bool { return directive.HasEnv(t.Text) }) {
		p.usesEnv[opt] = true
	}
}

// peekArgs returns the arguments on the current line without consuming them.
func (p *parser) peekArgs() []caddyfile.Token {
	args := p.d.RemainingArgsAsTokens()
	for range args {
		p.d.Prev()
	}
	return args
}

// text returns an option that has one argument, which is recorded under name. usage is
// shown if the line is malformed.
func (p *parser) text(name, usage string, into *string) directive.Option {
	return directive.Option{Parse: func() error {
		p.record(name, p.peekArgs()...)
		return directive.Line(p.d, usage, into)
	}}
}

// repeatedText returns an option that has one argument, and may repeat.
func (p *parser) repeatedText(name, usage string, into *[]string) directive.Option {
	return directive.Option{Repeats: true, Parse: func() error {
		*into = append(*into, "")
		return p.text(name, usage, &(*into)[len(*into)-1]).Parse()
	}}
}

// list returns an option that has atLeast arguments or more, and passes them to set.
func (p *parser) list(name, usage string, atLeast int, set func([]string)) directive.Option {
	return directive.Option{Parse: func() error {
		p.record(name, p.peekArgs()...)
		args, err := directive.List(p.d, usage, atLeast)
		set(args)
		return err
	}}
}

// repeated allows an option to appear more than once.
func repeated(o directive.Option) directive.Option {
	o.Repeats = true
	return o
}

func (p *parser) options(h *Handler) directive.Options {
	return directive.Options{
		"origin":    p.text("origin", "origin <scheme://host[:port]>", &h.Origin),
		"publisher": p.text("publisher", "publisher <domain>", &h.Publisher),
		"host":      {Parse: func() error { return p.parseHost(h) }},
		"entry":     {Parse: func() error { return p.parseEntry(h) }, Repeats: true},
		"file":      p.repeatedText("file", "file <path or glob>, one to a line", &h.Files),
		"discover": p.list("discover", "discover [<paths...>]", 0, func(paths []string) {
			if h.Discover == nil { // The directive's first line may have set it.
				h.Discover = new(Discover)
			}
			h.Discover.Paths = append(h.Discover.Paths, paths...)
		}),
		"exclude": repeated(p.list("exclude", "exclude <name or /path...>", 1, func(args []string) {
			h.Exclude = append(h.Exclude, args...)
		})),
		"read_as":     {Parse: func() error { return p.parseReadAs(h) }},
		"announce":    {Parse: func() error { return p.parseAnnounce(h) }, Repeats: true},
		"tenant":      {Parse: func() error { return p.parseTenant(h) }},
		"refresh":     {Parse: func() error { return directive.Duration(p.d, &h.Refresh) }},
		"cache_size":  {Parse: func() error { return p.parseCacheSize(h) }},
		"legacy":      p.text("legacy", "legacy redirect|serve|off", &h.Legacy),
		"persist":     directive.Off(p.d, "persist", "keep the copies on disk", &h.Persist),
		"link_header": directive.Off(p.d, "link_header", "keep the header", &h.LinkHeader),
		"link_tag":    p.list("link_tag", "link_tag <paths...>, or link_tag off", 1, func(args []string) { h.LinkTag = parsePages(args) }),
		"json_ld":     p.list("json_ld", "json_ld [<paths...>]", 0, func(args []string) { h.JSONLD = parsePages(args) }),
		"agentmap":    directive.Flag(p.d, "agentmap", &h.Agentmap),
		"public":      directive.Flag(p.d, "public", &h.Public),
	}
}

// parsePages reads the arguments of link_tag or json_ld. It keeps both off and the paths if
// both are given, so that the compiler can report that.
func parsePages(args []string) *Pages {
	paths := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "off" })
	return &Pages{Paths: paths, Off: len(paths) < len(args)}
}

func (p *parser) parseCacheSize(h *Handler) error {
	p.record("cache_size", p.peekArgs()...)
	return directive.Size(p.d, &h.CacheSize)
}

func (p *parser) parseReadAs(h *Handler) error {
	h.ReadAs = new(ReadAs)
	p.usesEnv[option{name: "read_as"}] = true // directive.ReadAs checks whatever can be checked now.
	return directive.ReadAs(p.d, &h.ReadAs.IP, &h.ReadAs.Headers)
}

func (p *parser) parseTenant(h *Handler) error {
	var sources []string
	for _, info := range caddy.GetModules(tenantNamespace) {
		sources = append(sources, info.ID.Name())
	}
	if !p.d.NextArg() {
		return directive.Errorf(p.d, "tenant needs a source; the sources are %s", strings.Join(sources, ", "))
	}
	name := p.d.Val()
	if !slices.Contains(sources, name) {
		return directive.Errorf(p.d, "tenant needs a source, not %q; the sources are %s", name, strings.Join(sources, ", "))
	}
	source, err := caddyfile.UnmarshalModule(p.d, tenantNamespace+"."+name)
	if err != nil {
		return err
	}
	h.TenantRaw = caddyconfig.JSONModuleObject(source, "source", name, nil)
	return nil
}

// validate reports the errors that Provision would find without reading a file, while their
// lines are still known. Options with {env.*} are left to Provision, because the adapter
// may run with different environment variables.
func (p *parser) validate(h *Handler) error {
	c := h.compile()
	c.checkEntries()
	var errs []error
	for _, err := range c.errs {
		if !p.usesEnv[err.option] {
			errs = append(errs, directive.At(p.tokenAt(err.location), err))
		}
	}
	return errors.Join(errs...)
}

// tokenAt returns the token of a value. If the option is missing, it returns the first
// token of the entry or the directive that lacks it.
func (p *parser) tokenAt(loc location) caddyfile.Token {
	values := p.values[loc.option]
	switch {
	case len(values) == 0:
		return p.values[option{entry: loc.entry}][0]
	case loc.index == lastValue || loc.index >= len(values):
		return values[len(values)-1]
	}
	return values[loc.index]
}

var _ caddyfile.Unmarshaler = (*Handler)(nil)
