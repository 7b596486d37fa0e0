package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/cli/audit"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

type checkFlags struct {
	json, strict                bool
	publisher, registry, tenant string
	header, registryHeader      []string
}

func checkCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check <file | - | URL | domain>",
		Short: "Checks a manifest file or a live site, and says how to fix it",
		Long: `Checks a manifest file or a live site, and says how to fix what it finds.

A file is read as the ard directive's file option would read it, and the repairs
are listed. A live site is checked as a consumer sees it, with nothing repaired:
its manifest, headers, redirects, links and the document behind each entry.

The exit code is 0 if the check passes, 1 for errors (with --strict, for warnings
too), and 2 if it could not be made.`,
		Example: `  caddy ard check example.com
  caddy ard check ard.json
  caddy ard check --tenant shop.example customer.json
  curl -s https://example.com/.well-known/ard.json | caddy ard check -
  caddy ard check --strict --publisher example.com http://localhost:8080
  caddy ard check --json --registry https://registry.example/v1 example.com`,
		Args: oneArgument,
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0]) },
	}
	cmd.Flags().BoolVar(&flags.json, "json", false, "Print the findings as JSON")
	cmd.Flags().BoolVar(&flags.strict, "strict", false, "Fail on warnings too")
	cmd.Flags().StringVar(&flags.publisher, "publisher", "", "The `domain` that identifiers should name, if not the site's host")
	cmd.Flags().StringVar(&flags.registry, "registry", "", "The base `URL` of a registry to search for each entry")
	cmd.Flags().StringVar(&flags.tenant, "tenant", "", "Check a file as the tenant document of this `host`, as the admin API would")
	cmd.Flags().StringArrayVar(&flags.header, "header", nil, "Send `name: value` to the site only, or to the registry when checking a file")
	cmd.Flags().StringArrayVar(&flags.registryHeader, "registry-header", nil, "Send `name: value` to the registry only")
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command, target string) error {
	opts, err := f.options()
	if err != nil {
		return exitWithError(cmd, err)
	}
	meter := progress{out: cmd.ErrOrStderr()}
	if isTerminal(meter.out) {
		opts.Progress = meter.show
	}
	report, err := f.check(cmd.Context(), target, cmd.InOrStdin(), opts)
	meter.clear()
	if err != nil {
		return exitWithError(cmd, err)
	}

	out := cmd.OutOrStdout()
	if f.json {
		err = printJSON(out, printableReport(report))
	} else {
		err = printText(out, report, styleFor(out), position)
	}
	if err != nil {
		return exitWithError(cmd, err)
	}
	if report.Incomplete && report.Findings.Err() == nil {
		return exit(cmd, exitCannotCheck)
	}
	return exitForFindings(cmd, report.Findings, f.strict)
}

func (f *checkFlags) options() (opts audit.Options, err error) {
	if f.publisher != "" {
		if opts.Publisher, err = site.ParsePublisher(f.publisher); err != nil {
			return opts, fmt.Errorf("--publisher: %w", err)
		}
	}
	if f.registry != "" {
		if opts.Registry, err = web.ParseURL(f.registry); err != nil {
			return opts, fmt.Errorf("--registry: %w", err)
		}
	}
	if f.tenant != "" && f.registry != "" {
		return opts, errors.New("--tenant gives the admin API's verdict, which asks no registry; leave out one of --tenant and --registry")
	}
	opts.Header, err = parseHeaders(f.header)
	if err != nil {
		return opts, err
	}
	opts.RegistryHeader, err = parseHeaders(f.registryHeader)
	return opts, err
}

// check checks standard input, a file or a live site, depending on target.
func (f *checkFlags) check(ctx context.Context, target string, stdin io.Reader, opts audit.Options) (audit.Report, error) {
	if target == "-" {
		return f.checkFile(ctx, "stdin", stdin, opts)
	}
	address := target
	if !strings.Contains(target, "://") {
		if isFile(target) || !looksLikeSite(target) {
			file, err := os.Open(target) //nolint:gosec // the user names the file
			if err != nil {
				return audit.Report{}, fmt.Errorf("%w; give a file, - for standard input, a URL or a domain", err)
			}
			defer file.Close()
			return f.checkFile(ctx, target, file, opts)
		}
		address = "https://" + target
	}
	u, err := web.ParseURL(address)
	if err != nil {
		return audit.Report{}, err
	}
	if f.tenant != "" {
		return audit.Report{}, errors.New("--tenant takes a file, and there is none named " + target)
	}
	// A registry on the site's own origin gets the site's headers, unless it has its own.
	if len(f.registryHeader) == 0 && opts.Registry != nil && web.SameOrigin(u, opts.Registry) {
		opts.RegistryHeader = opts.Header
	}
	report, err := audit.Site(ctx, u, opts)
	if err != nil && address != target {
		err = fmt.Errorf("%w; there is no file of that name either, and a site without TLS needs http:// in front", err)
	}
	return report, err
}

// isFile reports whether a target names a file. A folder does not count, because a site's
// files are often kept in a folder that is named after the site.
func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// looksLikeSite reports whether a target without a scheme starts with a host name,
// as example.com/ard.json and localhost:8080 do, and ard.json and conf/ard.json do not.
func looksLikeSite(target string) bool {
	authority, _, hasPath := strings.Cut(target, "/")
	name, _, isHost := hostname.Split(authority)
	if !isHost || strings.HasSuffix(name, ".json") {
		return false
	}
	return !hasPath || hostname.HasKnownTLD(name) || strings.Contains(authority, ":")
}

func (f *checkFlags) checkFile(ctx context.Context, name string, r io.Reader, opts audit.Options) (audit.Report, error) {
	data, err := io.ReadAll(io.LimitReader(r, manifest.MaxBytes+1))
	switch {
	case err != nil:
		return audit.Report{}, err
	case f.tenant != "":
		return f.checkTenant(name, data, opts)
	case isCaddyConfig(name, data):
		return audit.Report{}, fmt.Errorf("%s is Caddy's configuration, and not a manifest; to see what it publishes, run: caddy ard preview --config %[1]s", name)
	case len(f.registryHeader) == 0:
		opts.RegistryHeader = opts.Header
	}
	return audit.File(ctx, name, data, opts), nil
}

// checkTenant checks a document in the same way as PUT /ard/tenants/<host>.
func (f *checkFlags) checkTenant(name string, data []byte, opts audit.Options) (audit.Report, error) {
	host, ok := hostname.Normalize(f.tenant)
	if !ok {
		return audit.Report{}, fmt.Errorf("--tenant: %q is not a host name; write one such as example.com", f.tenant)
	}
	identity := published.DefaultTenantSite(host)
	identity.Publisher = cmp.Or(opts.Publisher, identity.Publisher)
	entries := gjson.GetBytes(jsondoc.ToUTF8(data), "entries.#").Int()
	return audit.Report{Target: name, Entries: int(entries), Findings: site.CheckTenant(data, host, identity)}, nil
}

var siteBlock = regexp.MustCompile(`(?m)^\s*(?:ard|reverse_proxy|file_server)\b`)

// isCaddyConfig reports whether a file is a Caddyfile or Caddy's JSON configuration.
func isCaddyConfig(name string, data []byte) bool {
	if gjson.ValidBytes(data) {
		return gjson.GetBytes(data, "apps.http").IsObject() && !gjson.GetBytes(data, "entries").Exists()
	}
	return strings.Contains(strings.ToLower(filepath.Base(name)), "caddyfile") || siteBlock.Match(data)
}
