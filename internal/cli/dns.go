package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/manifest"
)

// maxDomain is the longest name whose URL fits into one string of a TXT record.
const maxDomain = 255 - len("url=https://"+manifest.Path)

const zone = `; Read by clients of the IETF draft on initial contact, and by deployed crawlers.
_index._agents.%[1]s. 3600 IN SVCB 1 %[1]s. alpn="h2"

; Read by crawlers that follow ARD's publishing guide.
_catalog._agents.%[1]s. 3600 IN TXT "url=https://%[1]s%[2]s"

; For clients of ARD v0.91, which names this record but defines no parameters for it.
_entries._agents.%[1]s. 3600 IN SVCB 1 %[1]s. alpn="h2"
`

func dnsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dns <domain>",
		Short: "Prints the DNS records that point agents at a site's manifest",
		Long: `Prints the DNS records that point agents at a site's manifest, in zone-file form.
They are optional: consumers also try the well-known path.`,
		Example: "  caddy ard dns example.com\n  caddy ard dns example.com >> example.com.zone",
		Args:    oneArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			domain, err := site.ParsePublisher(args[0])
			if err != nil {
				return exitWithError(cmd, err)
			}
			if len(domain) > maxDomain {
				return exitWithError(cmd, fmt.Errorf("the domain is past the limit of %d characters that the records leave room for", maxDomain))
			}
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), zone, domain, manifest.Path); err != nil {
				return exitWithError(cmd, err)
			}
			return nil
		},
	}
}
