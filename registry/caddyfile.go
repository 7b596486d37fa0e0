package registry

import (
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	caddyard "github.com/caddyard/caddy-ard"
	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
)

func init() {
	httpcaddyfile.RegisterDirective("ard_registry", parseCaddyfile)
	// ard_registry runs before whatever answers for the rest of the site. It looks ahead for guards.
	httpcaddyfile.RegisterDirectiveOrder("ard_registry", httpcaddyfile.Before, "handle")
}

// parseCaddyfile reads the directive, and refuses a second one that has submit and no id. Only
// here can two blocks be told from one block with two addresses.
func parseCaddyfile(helper httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	const stateKey = "ard_registry with submit and no id"
	h := new(Handler)
	values, err := directive.Handler(func() directive.Module { return h })(helper)
	if err != nil || !h.submitsWithoutID() {
		return values, err
	}
	helper.Reset()
	helper.Next()
	if helper.State[stateKey] != nil {
		return nil, directive.At(helper.Token(), errSharedSubmissions)
	}
	helper.State[stateKey] = true
	return values, nil
}

// UnmarshalCaddyfile sets up the handler from Caddyfile tokens. Syntax:
//
//	ard_registry [@matcher] {
//		public
//		name      <text>
//		base_path </path>
//		id        <name>
//
//		crawl <domain or URL...> {
//			publishers <domain...> | *
//			header     <name> <value>
//		}
//		crawl_file <path>
//		mirror <URL> [<name patterns...>] {
//			header <name> <value>
//		}
//		local      [<host patterns...>]
//		read_as    [<IP>] {
//			header <name> <value>
//		}
//		submit {
//			allow      <CIDR...>
//			exempt     <CIDR...>
//			max_memory <size>
//		}
//		block   <domain...>
//		recrawl <duration>
//		inspect own | all | off
//		recheck <duration>
//
//		embeddings <base URL> <model> {
//			header          <name> <value>
//			query_prefix    <text>
//			document_prefix <text>
//			timeout         <duration>
//		}
//		index opensearch <URL...> {
//			name   <index name>
//			header <name> <value>
//		}
//		upstream <URL> {
//			header <name> <value>
//		}
//		page off
//	}
//
// crawl, header, crawl_file, mirror, allow, block and upstream may repeat.
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	start := d.Token()
	if d.NextArg() {
		if strings.HasPrefix(d.Val(), "/") {
			return directive.Errorf(d, "ard_registry takes no path; to put it under one, write in its block: base_path %s", strings.TrimRight(d.Val(), "/*"))
		}
		return directive.Errorf(d, "ard_registry takes only a named matcher, not %q; put options in a block", d.Val())
	}
	err := directive.Block(d, "ard_registry", directive.Options{
		"public":    directive.Flag(d, "public", &h.Public),
		"name":      {Parse: func() error { return h.unmarshalName(d) }},
		"base_path": {Parse: func() error { return one(d, "base_path </path>", &h.BasePath, parseBasePath) }},
		"id":        {Parse: func() error { return one(d, "id <name>", &h.ID, parseID) }},
		"crawl":     {Repeats: true, Parse: func() error { return h.unmarshalCrawl(d) }},
		"crawl_file": {Repeats: true, Parse: func() error {
			h.CrawlFiles = append(h.CrawlFiles, "")
			return one(d, "crawl_file <path>", &h.CrawlFiles[len(h.CrawlFiles)-1], parseText)
		}},
		"local": {Parse: func() error {
			h.Local = new(Local)
			return list(d, "local [<host patterns...>]", 0, &h.Local.Hosts, parseHostPattern)
		}},
		"read_as": {Parse: func() error {
			h.ReadAs = new(caddyard.ReadAs)
			return directive.ReadAs(d, &h.ReadAs.IP, &h.ReadAs.Headers)
		}},
		"mirror":     {Repeats: true, Parse: func() error { return h.unmarshalMirror(d) }},
		"submit":     {Parse: func() error { return h.unmarshalSubmit(d) }},
		"block":      {Repeats: true, Parse: func() error { return list(d, "block <domain...>", 1, &h.Block, parseBlocked) }},
		"recrawl":    {Parse: func() error { return directive.Duration(d, &h.Recrawl) }},
		"inspect":    {Parse: func() error { return one(d, "inspect own|all|off", &h.Inspect, parseInspect) }},
		"recheck":    {Parse: func() error { return directive.Duration(d, &h.Recheck) }},
		"embeddings": {Parse: func() error { return h.unmarshalEmbeddings(d) }},
		"index":      {Parse: func() error { return h.unmarshalIndex(d) }},
		"upstream":   {Repeats: true, Parse: func() error { return h.unmarshalUpstream(d) }},
		"page":       directive.Off(d, "page", "keep the page", &h.Page),
	})
	if err == nil && !h.hasSource() {
		return directive.At(start, errNoSource)
	}
	return err
}

func (h *Handler) unmarshalName(d *caddyfile.Dispenser) error {
	if err := directive.Line(d, "name <text>", &h.Name); err != nil {
		return err
	}
	if _, err := directive.Expand(h.Name); err != nil && !directive.HasEnv(h.Name) {
		return directive.At(d.Token(), err)
	}
	return nil
}

func (h *Handler) unmarshalCrawl(d *caddyfile.Dispenser) error {
	c := Crawl{Targets: d.RemainingArgs()}
	if len(c.Targets) == 0 {
		return directive.Errorf(d, "crawl needs a target; write crawl <domain or URL...>")
	}
	if err := check(d, c.Targets, crawl.ParseTarget); err != nil {
		return err
	}
	err := directive.Block(d, "crawl", directive.Options{
		"publishers": {Parse: func() error {
			return list(d, "publishers <domain...>, or publishers *", 1, &c.Publishers, parsePublisher)
		}},
		"header": headerRules.Option(d, &c.Headers),
	})
	h.Crawls = append(h.Crawls, c)
	return err
}

func (h *Handler) unmarshalSubmit(d *caddyfile.Dispenser) error {
	h.Submit = new(Submit)
	if err := directive.Args(d, "submit alone, or with a block"); err != nil {
		return err
	}
	return directive.Block(d, "submit", directive.Options{
		"allow":      {Repeats: true, Parse: func() error { return list(d, "allow <CIDR...>", 1, &h.Submit.Allow, parseNetwork) }},
		"exempt":     {Repeats: true, Parse: func() error { return list(d, "exempt <CIDR...>", 1, &h.Submit.Exempt, parseNetwork) }},
		"max_memory": {Parse: func() error { return directive.Size(d, &h.Submit.MaxMemory) }},
	})
}

// check reports an invalid value with its line in the Caddyfile. Values with {env.*} are
// left to Provision, because the adapter may run with different environment variables.
func check[T any](d *caddyfile.Dispenser, values []string, parse func(string) (T, error)) error {
	for _, value := range values {
		if _, err := parseOne(value, parse); err != nil && !directive.HasEnv(value) {
			return directive.At(d.Token(), err)
		}
	}
	return nil
}

// one reads an option that has exactly one argument, and checks that with parse.
func one[T any](d *caddyfile.Dispenser, usage string, into *string, parse func(string) (T, error)) error {
	if err := directive.Line(d, usage, into); err != nil {
		return err
	}
	return check(d, []string{*into}, parse)
}

// list reads an option that has atLeast arguments or more, and checks each with parse.
func list[T any](d *caddyfile.Dispenser, usage string, atLeast int, into *[]string, parse func(string) (T, error)) error {
	values, err := directive.List(d, usage, atLeast)
	*into = append(*into, values...)
	if err != nil {
		return err
	}
	return check(d, values, parse)
}

var _ caddyfile.Unmarshaler = (*Handler)(nil)
