// Package cli registers the caddy ard commands.
package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// These are the exit codes other than 0.
const (
	exitFindings    = 1
	exitCannotCheck = 2
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "ard",
		Usage: "preview | check | search | submit | dns",
		Short: "Checks whether AI agents can find a site",
		Long: `
Tools for publishers of Agentic Resource Discovery (ARD) manifests. All but
preview work on any site, whether Caddy serves it or not.`,
		CobraFunc: func(cmd *cobra.Command) {
			cmd.Example = "  caddy ard preview --config Caddyfile\n  caddy ard check example.com\n  caddy ard dns example.com"
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				if len(args) == 0 {
					return cmd.Help()
				}
				return exitWithError(cmd, fmt.Errorf("unknown command %q; use preview, check, search, submit or dns", args[0]))
			}
			cmd.AddCommand(previewCommand(), checkCommand(), searchCommand(), submitCommand(), dnsCommand())
			cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
				return exitWithError(cmd, fmt.Errorf("%w; see %s --help", err, cmd.CommandPath()))
			})
		},
	})
}

// oneArgument is like cobra.ExactArgs(1), but exits with exitCannotCheck.
func oneArgument(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return exitWithError(cmd, fmt.Errorf("one argument is needed, not %d; write caddy ard %s", len(args), cmd.Use))
	}
	return nil
}

// parseHeaders parses flag values of the form "name: value".
func parseHeaders(flags []string) (http.Header, error) {
	header := http.Header{}
	for _, flag := range flags {
		name, value, found := strings.Cut(flag, ":")
		// The message does not quote the value, which may be a secret.
		if !found {
			return nil, errors.New(`a header has no colon; write it as "name: value", in quotes`)
		}
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if err := web.CheckHeader(name, value); err != nil {
			return nil, err
		}
		header.Add(name, value)
	}
	return header, nil
}

// exitForFindings returns the error that gives a command the exit code for its findings.
func exitForFindings(cmd *cobra.Command, findings manifest.Findings, strict bool) error {
	if findings.Err() != nil || strict && len(findings.Only(manifest.Warning)) > 0 {
		return exit(cmd, exitFindings)
	}
	return nil
}

// exitWithError prints why a command could not do its work, and returns the error that makes it
// exit with exitCannotCheck.
func exitWithError(cmd *cobra.Command, err error) error {
	cmd.PrintErrln("Error:", printableLines(err.Error(), "  "))
	return exit(cmd, exitCannotCheck)
}

// exit returns an error that makes Caddy exit with code, and print nothing more.
func exit(cmd *cobra.Command, code int) error {
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	// Caddy exits with 1 for any ordinary error. Other codes need its wrapper.
	if code == exitFindings {
		return errors.New("the check failed")
	}
	return caddycmd.WrapCommandFuncForCobra(func(caddycmd.Flags) (int, error) { return code, nil })(cmd, nil)
}
