// Package cli registers the caddy ard commands.
package cli

import (
	"errors"
	"fmt"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
)

// The exit codes other than success.
const (
	exitFindings    = 1
	exitCannotCheck = 2
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "ard",
		Usage: "check <file | - | URL | domain> | dns <domain>",
		Short: "Checks whether AI agents can find a site",
		Long: `
Tools for publishers of Agentic Resource Discovery (ARD) manifests. They work on
any site, whether Caddy serves it or not.`,
		CobraFunc: func(cmd *cobra.Command) {
			cmd.Example = "  caddy ard check example.com\n  caddy ard dns example.com"
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				if len(args) == 0 {
					return cmd.Help()
				}
				return cannot(cmd, fmt.Errorf("unknown command %q; use check or dns", args[0]))
			}
			cmd.AddCommand(checkCommand(), dnsCommand())
			cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
				return cannot(cmd, fmt.Errorf("%w; see %s --help", err, cmd.CommandPath()))
			})
		},
	})
}

// oneArgument is cobra.ExactArgs(1), with this command's exit code.
func oneArgument(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return cannot(cmd, fmt.Errorf("one argument is needed, not %d; write caddy ard %s", len(args), cmd.Use))
	}
	return nil
}

// cannot prints why a command could not do its work, and ends it.
func cannot(cmd *cobra.Command, err error) error {
	cmd.PrintErrln("Error:", printable(err.Error()))
	return exit(cmd, exitCannotCheck)
}

// exit returns the error that makes Caddy exit with code, without printing more.
func exit(cmd *cobra.Command, code int) error {
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	if code == exitFindings { // which any error gives
		return errors.New("the check failed")
	}
	return caddycmd.WrapCommandFuncForCobra(func(caddycmd.Flags) (int, error) { return code, nil })(cmd, nil)
}
