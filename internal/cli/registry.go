package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/audit"
	"github.com/caddyard/caddy-ard/internal/fetch"
	"github.com/caddyard/caddy-ard/manifest"
)

// registryFlags are those of every command that talks to a registry.
type registryFlags struct {
	registry string
	header   []string
	json     bool
}

func (f *registryFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.registry, "registry", "", "The base `URL` of the registry (required)")
	cmd.Flags().StringArrayVar(&f.header, "header", nil, "Send `name: value` to the registry's origin alone")
	cmd.Flags().BoolVar(&f.json, "json", false, "Print the registry's reply as JSON")
}

func (f *registryFlags) client() (*fetch.Registry, error) {
	if f.registry == "" {
		return nil, errors.New("there is no default registry; name one, as in: --registry https://registry.example")
	}
	address, err := fetch.ParseURL(f.registry)
	if err != nil {
		return nil, fmt.Errorf("--registry: %w", err)
	}
	header, err := parseHeaders(f.header)
	return fetch.NewRegistry(address, header, fetch.Guard{Allow: fetch.AnyAddress}.Transport()), err
}

type searchFlags struct {
	registryFlags
	types []string
	limit int
}

func searchCommand() *cobra.Command {
	var flags searchFlags
	cmd := &cobra.Command{
		Use:   "search <text> --registry <URL>",
		Short: "Asks a registry for agents and tools, in plain words",
		Long: `Asks any ARD registry for what can do a task, and prints the best results.

The exit code is 0 if something is found, 1 if nothing is, and 2 if the registry
could not be asked.`,
		Example: "  caddy ard search \"renew my library books\" --registry https://registry.example\n  caddy ard search weather --type mcp --limit 3 --registry http://localhost:8470",
		RunE: func(cmd *cobra.Command, words []string) error {
			if len(words) == 0 {
				return cannot(cmd, errors.New("say what to search for; write caddy ard "+cmd.Use))
			}
			found, err := flags.search(cmd, strings.Join(words, " "))
			if err == nil && flags.json {
				err = printJSON(cmd.OutOrStdout(), found)
			} else if err == nil {
				err = printResults(cmd.OutOrStdout(), found, styleFor(cmd.OutOrStdout()))
			}
			switch {
			case err != nil:
				return cannot(cmd, err)
			case len(found.Results) == 0:
				return exit(cmd, exitFindings)
			}
			return nil
		},
	}
	flags.addTo(cmd)
	cmd.Flags().StringSliceVar(&flags.types, "type", nil, "Only this `type`: mcp, a2a, openapi, skill, catalog, registry or a media type; may repeat")
	cmd.Flags().IntVar(&flags.limit, "limit", 10, "How many results to print")
	return cmd
}

func (f *searchFlags) search(cmd *cobra.Command, text string) (all fetch.SearchReply, err error) {
	const maxLimit, maxPageSize = 10_000, 100
	client, err := f.client()
	if err != nil {
		return all, err
	}
	if client.Retries = 3; f.limit < 1 || f.limit > maxLimit {
		return all, fmt.Errorf("--limit must be from 1 to %d", maxLimit)
	}
	request := fetch.SearchRequest{Query: fetch.Query{Text: text, Filter: map[string][]string{}}, PageSize: min(f.limit, maxPageSize)}
	for _, written := range f.types {
		mediaType := manifest.ExpandType(strings.ToLower(written), "")
		if !strings.Contains(mediaType, "/") {
			return all, fmt.Errorf("--type %q is unknown; use mcp, a2a, openapi, skill, catalog, registry or a media type", written)
		}
		request.Query.Filter["type"] = append(request.Query.Filter["type"], mediaType)
	}
	all.Results = []json.RawMessage{}
	for {
		page, err := client.Search(cmd.Context(), request)
		all.Results = append(all.Results, page.Results[:min(len(page.Results), f.limit-len(all.Results))]...)
		if err != nil || len(all.Results) == f.limit || len(page.Results) == 0 || page.PageToken == "" || page.PageToken == request.PageToken {
			return all, err
		}
		request.PageToken = page.PageToken
	}
}

func printResults(w io.Writer, found fetch.SearchReply, s style) error {
	var out strings.Builder
	for _, raw := range found.Results {
		e := gjson.ParseBytes(raw)
		fmt.Fprintf(&out, "%s  %s %s\n", s.paint(green, fmt.Sprintf("%3d", e.Get("score").Int())),
			s.paint(bold, printable(fmt.Sprintf("%.200s", e.Get("displayName").Str))), s.paint(faint, printable(fmt.Sprintf("(%.300s)", e.Get("identifier").Str))))
		if description := strings.Join(strings.Fields(e.Get("description").Str), " "); description != "" {
			fmt.Fprintf(&out, "     %s\n", printable(fmt.Sprintf("%.300s", description)))
		}
		fmt.Fprintf(&out, "     %s\n\n", printable(describeEntry(e)))
	}
	if len(found.Results) == 0 {
		out.WriteString("Nothing found. Try other words, or fewer filters.\n")
	}
	_, err := io.WriteString(w, strings.TrimRight(out.String(), "\n")+"\n")
	return err
}

func submitCommand() *cobra.Command {
	var flags registryFlags
	cmd := &cobra.Command{
		Use:   "submit <domain or URL> --registry <URL>",
		Short: "Asks a registry to crawl a site now",
		Long: `Asks a registry to crawl a site now and from then on, and prints what it made of
the manifest.

The exit code is 0 if the site is indexed, 1 if the registry has refused it, and 2
if the registry could not be asked.`,
		Example: "  caddy ard submit example.com --registry https://registry.example",
		Args:    oneArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := flags.client()
			if err != nil {
				return cannot(cmd, err)
			}
			reply, err := client.Submit(cmd.Context(), args[0])
			refused := err != nil && len(reply.Findings) > 0
			out, heading := cmd.OutOrStdout(), args[0]+" is indexed"
			if reply.Findings = append(manifest.Findings{}, reply.Findings...); refused {
				reply.Status, heading, err = "refused", args[0]+" is not indexed", nil
			}
			if err == nil && flags.json {
				err = printJSON(out, reply)
			} else if err == nil {
				err = printText(out, audit.Report{Target: heading, Entries: reply.Entries, Findings: reply.Findings}, styleFor(out))
			}
			switch {
			case err != nil:
				return cannot(cmd, err)
			case refused:
				return exit(cmd, exitFindings)
			}
			return nil
		},
	}
	flags.addTo(cmd)
	return cmd
}
