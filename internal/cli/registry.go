package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/cli/audit"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// registryFlags are the flags that the search and submit commands share.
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

func (f *registryFlags) client() (*ardapi.Registry, error) {
	if f.registry == "" {
		return nil, errors.New("there is no default registry; name one, as in: --registry https://registry.example")
	}
	address, err := web.ParseURL(f.registry)
	if err != nil {
		return nil, fmt.Errorf("--registry: %w", err)
	}
	header, err := parseHeaders(f.header)
	return ardapi.NewRegistry(address, header, web.ListedTransport(nil)), err
}

type searchFlags struct {
	registryFlags
	types      []string
	limit      int
	federation string
}

func searchCommand() *cobra.Command {
	var flags searchFlags
	cmd := &cobra.Command{
		Use:   "search <text> --registry <URL>",
		Short: "Asks a registry for agents and tools, in plain words",
		Long: `Asks any ARD registry for what can do a task, and prints the best results,
with their matching tools and their status if the registry gives those.

A registry may know other registries, its upstreams. With --federation auto it
includes their results, with referrals it lists them, and with none it leaves them
out. A note goes to standard error if an upstream's results are missing.

The exit code is 0 if something is found, 1 if nothing is, and 2 if the registry
could not be asked.`,
		Example: "  caddy ard search \"renew my library books\" --registry https://registry.example\n  caddy ard search weather --type mcp --limit 3 --registry http://localhost:8470",
		RunE: func(cmd *cobra.Command, words []string) error {
			if len(words) == 0 {
				return exitWithError(cmd, errors.New("say what to search for; write caddy ard "+cmd.Use))
			}
			client, err := flags.client()
			if err != nil {
				return exitWithError(cmd, err)
			}
			found, err := flags.search(cmd.Context(), client, strings.Join(words, " "))
			if err != nil {
				return exitWithError(cmd, err)
			}
			printSearchNotes(cmd.ErrOrStderr(), found)
			if flags.json {
				err = printJSON(cmd.OutOrStdout(), found)
			} else {
				err = printResults(cmd.OutOrStdout(), found, client.Base, styleFor(cmd.OutOrStdout()))
			}
			switch {
			case err != nil:
				return exitWithError(cmd, err)
			case len(found.Results) == 0:
				return exit(cmd, exitFindings)
			}
			return nil
		},
	}
	flags.addTo(cmd)
	cmd.Flags().StringSliceVar(&flags.types, "type", nil, "Only this `type`: mcp, a2a, openapi, skill, catalog, registry or a media type; may repeat")
	cmd.Flags().IntVar(&flags.limit, "limit", 10, "How many results to print")
	cmd.Flags().StringVar(&flags.federation, "federation", "", "How to treat the registry's upstreams: the `mode` auto, referrals or none (default: the registry's choice)")
	return cmd
}

// request checks the flags, and returns the request for the first page.
func (f *searchFlags) request(text string) (ardapi.SearchRequest, error) {
	const maxLimit, maxPageSize = 10_000, 100
	request := ardapi.SearchRequest{
		Query:      ardapi.Query{Text: text, Filter: map[string][]string{}},
		Federation: f.federation, PageSize: min(f.limit, maxPageSize),
	}
	if f.limit < 1 || f.limit > maxLimit {
		return request, fmt.Errorf("--limit must be from 1 to %d", maxLimit)
	}
	if f.federation != "" && !slices.Contains(ardapi.FederationModes, f.federation) {
		return request, fmt.Errorf("--federation %q is unknown; use auto, referrals or none", f.federation)
	}
	for _, name := range f.types {
		mediaType := manifest.ExpandType(strings.ToLower(name), "")
		if !strings.Contains(mediaType, "/") {
			return request, fmt.Errorf("--type %q is unknown; use mcp, a2a, openapi, skill, catalog, registry or a media type", name)
		}
		request.Query.Filter["type"] = append(request.Query.Filter["type"], mediaType)
	}
	return request, nil
}

// search fetches pages until it has as many results as --limit, and joins them into one reply.
func (f *searchFlags) search(ctx context.Context, client *ardapi.Registry, text string) (all ardapi.SearchReply, err error) {
	// A registry that federates may send a few empty pages before more results.
	const maxEmptyPages = 5
	request, err := f.request(text)
	if err != nil {
		return all, err
	}
	client.Retries = 3
	all.Results = []json.RawMessage{}
	for emptyPages := 0; ; {
		page, err := client.Search(ctx, request)
		if err != nil {
			return all, err
		}
		all.Results = append(all.Results, page.Results[:min(len(page.Results), f.limit-len(all.Results))]...)
		all.Referrals = appendNew(all.Referrals, page.Referrals)
		all.Missed = appendNew(all.Missed, page.Missed)
		all.KeywordsOnly = all.KeywordsOnly || page.KeywordsOnly
		if len(page.Results) == 0 {
			emptyPages++
		} else {
			emptyPages = 0
		}
		if len(all.Results) == f.limit || emptyPages == maxEmptyPages || page.PageToken == "" || page.PageToken == request.PageToken {
			return all, nil
		}
		request.PageToken = page.PageToken
	}
}

// appendNew appends the items that list does not have yet, up to a limit that keeps the
// output short.
func appendNew[T comparable](list, items []T) []T {
	const maxLength = 100
	for _, item := range items {
		if len(list) < maxLength && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// printSearchNotes says what the results lack.
func printSearchNotes(w io.Writer, found ardapi.SearchReply) {
	for _, upstream := range found.Missed {
		fmt.Fprintf(w, "Note: results from the upstream registry %s may be missing.\n", printable(fmt.Sprintf("%.300s", upstream)))
	}
	if found.KeywordsOnly {
		fmt.Fprintln(w, "Note: the registry could not rank by meaning, and has ranked by keywords alone.")
	}
}

// printResults prints the results and the referrals of the registry at base.
func printResults(w io.Writer, found ardapi.SearchReply, base *url.URL, s style) error {
	var out strings.Builder
	for _, raw := range found.Results {
		e := gjson.ParseBytes(raw)
		name := cmp.Or(e.Get("displayName").Str, "Unnamed") // A result needs only an identifier.
		fmt.Fprintf(&out, "%s  %s %s\n", s.colorize(green, fmt.Sprintf("%3d", e.Get("score").Int())),
			s.colorize(bold, printable(fmt.Sprintf("%.200s", name))), s.colorize(faint, printable(fmt.Sprintf("(%.300s)", e.Get("identifier").Str))))
		if description := oneLine(e.Get("description").Str, 300); description != "" {
			fmt.Fprintf(&out, "     %s\n", description)
		}
		if kindAndPlace := describeEntry(e); kindAndPlace != "" {
			fmt.Fprintf(&out, "     %s\n", printable(kindAndPlace))
		}
		printTools(&out, e, s)
		if source, err := web.ParseURL(e.Get("source").Str); err == nil && !ardapi.SameRegistry(source, base) {
			fmt.Fprintf(&out, "     %s\n", s.colorize(faint, "from "+printable(web.DisplayURL(source))))
		}
		out.WriteString("\n")
	}
	if len(found.Results) == 0 {
		out.WriteString("Nothing found. Try other words, or fewer filters.\n\n")
	}
	if len(found.Referrals) > 0 {
		out.WriteString("Other registries to ask:\n")
	}
	for _, referral := range found.Referrals {
		fmt.Fprintf(&out, "     %s\n", printable(fmt.Sprintf("%.200s at %.300s", cmp.Or(referral.DisplayName, "A registry"), referral.URL)))
	}
	_, err := io.WriteString(w, strings.TrimRight(out.String(), "\n")+"\n")
	return err
}

// printTools prints a result's status, endpoint and matching tools, if its registry gives them.
func printTools(out io.Writer, e gjson.Result, s style) {
	const maxTools = 5
	state := map[string]string{
		"up": s.colorize(green, "up"), "login": "needs a login", "down": s.colorize(severityColors[manifest.Error], "down"),
	}[e.Get(ardapi.StatusMember+".state").Str]
	if endpoint := e.Get(ardapi.EndpointMember).Str; endpoint != "" {
		state = strings.TrimPrefix(state+", endpoint "+oneLine(endpoint, 300), ", ")
	}
	if state != "" {
		fmt.Fprintf(out, "     %s\n", state)
	}
	tools := e.Get(ardapi.ToolsMember).Array()
	for _, tool := range tools[:min(len(tools), maxTools)] {
		line := s.colorize(bold, oneLine(tool.Get("name").Str, 200))
		if operation := oneLine(tool.Get("method").Str+" "+tool.Get("path").Str, 200); operation != "" {
			line += " (" + operation + ")"
		}
		if description := oneLine(tool.Get("description").Str, 120); description != "" {
			line += ": " + description
		}
		fmt.Fprintf(out, "     - %s\n", line)
	}
}

// oneLine returns the first characters of a publisher's text, as one printable line.
func oneLine(text string, length int) string {
	return printable(fmt.Sprintf("%.*s", length, strings.Join(strings.Fields(text), " ")))
}

func submitCommand() *cobra.Command {
	var flags registryFlags
	cmd := &cobra.Command{
		Use:   "submit <domain or URL> --registry <URL>",
		Short: "Asks a registry to crawl a site now",
		Long: `Asks a registry to crawl a site now and from then on, and prints what it made of
the manifest.

The exit code is 0 if the site is indexed, 1 if the registry has refused or removed it,
and 2 if the registry could not be asked.`,
		Example: "  caddy ard submit example.com --registry https://registry.example",
		Args:    oneArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := flags.client()
			if err != nil {
				return exitWithError(cmd, err)
			}
			reply, err := client.Submit(cmd.Context(), args[0])
			// An error that comes with findings is the registry's verdict on the site.
			refused := err != nil && len(reply.Findings) > 0
			if err != nil && !refused {
				return exitWithError(cmd, err)
			}
			out, heading := cmd.OutOrStdout(), args[0]+" is indexed"
			if reply.Findings == nil {
				reply.Findings = manifest.Findings{} // JSON output has [] and not null.
			}
			if reply.Status == ardapi.StatusRemoved {
				heading = args[0] + " is no longer indexed, and has lost " + count(reply.Removed, "entry", "entries")
			}
			if refused {
				reply.Status, heading = "refused", args[0]+" is not indexed"
			}
			if flags.json {
				err = printJSON(out, reply)
			} else {
				err = printSubmission(out, heading, reply)
			}
			switch {
			case err != nil:
				return exitWithError(cmd, err)
			case refused, reply.Status == ardapi.StatusRemoved:
				return exit(cmd, exitFindings)
			}
			return nil
		},
	}
	flags.addTo(cmd)
	return cmd
}

func printSubmission(w io.Writer, heading string, reply ardapi.SubmitReply) error {
	if reply.LeftOut > 0 {
		heading += fmt.Sprintf(": %d listed, %d left out", reply.Entries, reply.LeftOut)
	}
	err := printText(w, audit.Report{Target: heading, Entries: reply.Entries, Findings: reply.Findings}, styleFor(w), fileAndPosition)
	if err == nil && reply.MoreFindings > 0 {
		_, err = fmt.Fprintf(w, "These are the first %d of %d findings. caddy ard check lists all.\n", len(reply.Findings), len(reply.Findings)+reply.MoreFindings)
	}
	return err
}
