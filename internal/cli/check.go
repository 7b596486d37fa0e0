package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/caddyard/caddy-ard/internal/audit"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/manifest"
)

type checkFlags struct {
	json, strict        bool
	publisher, registry string
}

func checkCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check <file | - | URL | domain>",
		Short: "Checks a manifest file or a live site, and says how to fix it",
		Long: `Checks a manifest file or a live site, and says how to fix what it finds.

A file is read as the ard directive's file option would read it, and the repairs
are listed. A live site is judged as a consumer would, with nothing repaired: its
manifest, headers, redirects, links and the document behind each entry.

The exit code is 0 if the check passes, 1 for errors (with --strict, for warnings
too), and 2 if it could not be made.`,
		Example: `  caddy ard check example.com
  caddy ard check ard.json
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
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command, target string) error {
	opts, err := f.options()
	if err != nil {
		return cannot(cmd, err)
	}
	meter := progress{out: cmd.ErrOrStderr()}
	if isTerminal(meter.out) {
		opts.Progress = meter.show
	}
	report, err := check(cmd.Context(), target, cmd.InOrStdin(), opts)
	meter.clear()
	if err != nil {
		return cannot(cmd, err)
	}

	out := cmd.OutOrStdout()
	if f.json {
		err = printJSON(out, report)
	} else {
		err = printText(out, report, isTerminal(out) && os.Getenv("NO_COLOR") == "")
	}
	switch {
	case err != nil:
		return cannot(cmd, err)
	case report.Findings.Err() != nil:
		return exit(cmd, exitFindings)
	case report.Incomplete:
		return exit(cmd, exitCannotCheck)
	case f.strict && len(report.Findings.Only(manifest.Warning)) > 0:
		return exit(cmd, exitFindings)
	}
	return nil
}

func (f *checkFlags) options() (opts audit.Options, err error) {
	if f.publisher != "" {
		if opts.Publisher, err = site.ParsePublisher(f.publisher); err != nil {
			return opts, fmt.Errorf("--publisher: %w", err)
		}
	}
	if f.registry != "" {
		if opts.Registry, err = parseWebURL(f.registry); err != nil {
			return opts, fmt.Errorf("--registry: %w", err)
		}
	}
	return opts, nil
}

// check takes a target for a file if there is one of that name, and else for a site.
func check(ctx context.Context, target string, stdin io.Reader, opts audit.Options) (audit.Report, error) {
	if target == "-" {
		return checkFile(ctx, "stdin", stdin, opts)
	}
	address := target
	if !strings.Contains(target, "://") {
		// A site's files often sit in a folder that is named after it.
		info, err := os.Stat(target)
		authority, _, hasPath := strings.Cut(target, "/")
		name, _, isHost := hostname.Split(authority)
		looksLikeSite := isHost && !strings.HasSuffix(name, ".json") && (!hasPath || hostname.IsRegistered(name) || strings.Contains(authority, ":"))
		if err == nil && !info.IsDir() || !looksLikeSite {
			file, err := os.Open(target) //nolint:gosec // the user names the file
			if err != nil {
				return audit.Report{}, fmt.Errorf("%w; give a file, - for standard input, a URL or a domain", err)
			}
			defer file.Close()
			return checkFile(ctx, target, file, opts)
		}
		address = "https://" + target
	}
	u, err := parseWebURL(address)
	if err != nil {
		return audit.Report{}, err
	}
	report, err := audit.Site(ctx, u, opts)
	if err != nil && address != target {
		err = fmt.Errorf("%w; there is no file of that name either, and a site without TLS needs http:// in front", err)
	}
	return report, err
}

func checkFile(ctx context.Context, name string, r io.Reader, opts audit.Options) (audit.Report, error) {
	data, err := io.ReadAll(io.LimitReader(r, manifest.MaxBytes+1))
	if err != nil {
		return audit.Report{}, err
	}
	return audit.File(ctx, name, data, opts), nil
}

func parseWebURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New(text + " is not an http or https URL")
	}
	if name, port, ok := hostname.Split(u.Host); ok && port == 0 {
		u.Host = name
	}
	return u, nil
}
