package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/publish/announce"
	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/manifest"
)

type previewFlags struct {
	config, adapter string
	json, strict    bool
}

func previewCommand() *cobra.Command {
	var flags previewFlags
	cmd := &cobra.Command{
		Use:   "preview [--config <path>] [<host>[:<port>]...]",
		Short: "Shows what a configuration would publish, without putting it live",
		Long: `Shows what each host would serve: its entries, where each comes from, its queries
and the findings. Without hosts, it takes those that the configuration and its
tenant sources name.

Files, tenants and the app are read as the server would read them, so the app has
to be running. No port is bound, no certificate is asked for and nothing is
stored or announced, so it can run beside the live server.

The exit code is 0 if all is well, 1 for errors (with --strict, for warnings too),
and 2 if the configuration does not load or has no such host.`,
		Example: "  caddy ard preview\n  caddy ard preview --config /etc/caddy/Caddyfile example.com\n  caddy ard preview --strict --json",
		RunE: func(cmd *cobra.Command, hosts []string) error {
			reports, err := flags.preview(cmd, hosts)
			if err != nil {
				return exitWithError(cmd, err)
			}
			if flags.json {
				err = printJSON(cmd.OutOrStdout(), reports)
			} else {
				err = printSites(cmd.OutOrStdout(), reports, styleFor(cmd.OutOrStdout()))
			}
			if err != nil {
				return exitWithError(cmd, err)
			}
			var findings manifest.Findings
			for _, report := range reports {
				findings = append(findings, report.Findings...)
			}
			return exitForFindings(cmd, findings, flags.strict)
		},
	}
	cmd.Flags().StringVarP(&flags.config, "config", "c", "", "The configuration `file` (default: ./Caddyfile)")
	cmd.Flags().StringVarP(&flags.adapter, "adapter", "a", "", "The `name` of the config adapter")
	cmd.Flags().BoolVar(&flags.json, "json", false, "Print a list of the admin API's objects for each host")
	cmd.Flags().BoolVar(&flags.strict, "strict", false, "Fail on warnings too")
	return cmd
}

func (f *previewFlags) preview(cmd *cobra.Command, given []string) ([]site.Report, error) {
	text, _, _, err := caddycmd.LoadConfig(f.config, f.adapter)
	if err != nil {
		return nil, err
	}
	if len(text) == 0 {
		return nil, errors.New("there is no Caddyfile in this folder; name the configuration with --config")
	}
	loaded, err := routes.ProvisionOffline(text)
	if err != nil {
		return nil, err
	}
	config := published.Of(loaded)
	if len(given) > 0 {
		return reportAll(cmd, loaded, given, true)
	}

	listed, err := config.Hosts(cmd.Context(), false)
	if err != nil {
		return nil, err
	}
	var hosts []string
	for _, host := range listed {
		hosts = append(hosts, host.Name)
	}
	reports, err := reportAll(cmd, loaded, hosts, false)
	for i, host := range listed {
		if host.UnnormalizedName != "" && reports[i].State == site.Off {
			reports[i].Findings = append(reports[i].Findings, host.MisnamedFinding())
		}
	}
	reports = slices.DeleteFunc(reports, func(r site.Report) bool { return r.Host == "" })
	// A wildcard or catch-all block has no host of its own, so its findings get a report
	// under its pattern.
	for _, m := range slices.AppendSeq(slices.Collect(config.Misplaced()), config.Guarded(cmd.Context())) {
		if strings.Contains(m.Site, "*") {
			reports = append(reports, site.Report{Host: m.Site, State: site.Unread, Sources: []site.SourceReport{}, Findings: manifest.Findings{m.Finding}})
		}
	}
	for m := range config.Checked(cmd.Context()) {
		reports = append(reports, site.Report{Host: m.Site, State: site.Unread, Sources: []site.SourceReport{}, Findings: manifest.Findings{m.Finding}})
	}
	if err == nil && len(reports) == 0 {
		err = errors.New("neither the configuration nor a tenant folder names a host that has an ard directive; for a wildcard or catch-all block, name one, as in: caddy ard preview example.com")
	}
	return reports, err
}

// reportAll returns a report for each host. If no ard directive applies to a host, that is
// an error if required is set, and otherwise its report is empty.
func reportAll(cmd *cobra.Command, loaded caddy.Context, hosts []string, required bool) ([]site.Report, error) {
	const (
		concurrency = 8
		hostTimeout = 2 * time.Minute
	)
	config := published.Of(loaded)
	meter := progress{out: cmd.ErrOrStderr()}
	defer meter.clear()
	var mu sync.Mutex
	done := 0

	reports := make([]site.Report, len(hosts))
	reads, ctx := errgroup.WithContext(cmd.Context())
	reads.SetLimit(concurrency)
	for i, written := range hosts {
		reads.Go(func() error {
			host, port, ok := hostname.Split(written)
			if !ok {
				return fmt.Errorf("%q is not a host name; write one such as example.com, and name a configuration with --config", written)
			}
			ctx, cancel := context.WithTimeout(ctx, hostTimeout)
			defer cancel()
			reports[i], ok = config.Report(ctx, host, port, true)
			if !ok && required {
				return fmt.Errorf("no ard directive applies to %s", written)
			}
			reports[i].Announcements = announce.Describe(ctx, loaded, host, port)
			mu.Lock()
			defer mu.Unlock()
			done++
			if isTerminal(meter.out) {
				meter.show(done, len(hosts))
			}
			return nil
		})
	}
	return reports, reads.Wait()
}
