package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/manifest"
)

// printSites prints each site, and then a summary that stays short however many there are.
func printSites(w io.Writer, reports []site.Report, s style) error {
	out := bufio.NewWriter(w)
	var all manifest.Findings
	entries, states := 0, map[site.State]int{}
	for _, report := range reports {
		printSite(out, report, s)
		all, entries = append(all, report.Findings...), entries+len(report.EntrySources)
		states[report.State]++
	}
	if len(reports) > 1 {
		printProblems(out, reports, s)
	}
	var byState []string
	for _, state := range site.States {
		if states[state] > 0 {
			byState = append(byState, fmt.Sprint(states[state], " ", state))
		}
	}
	fmt.Fprintf(out, "%s (%s), %s: %s\n", count(len(reports), "host", "hosts"), strings.Join(byState, ", "), count(entries, "entry", "entries"), tally(all))
	return out.Flush()
}

func printSite(out io.Writer, report site.Report, s style) {
	says := "has nothing to publish, and is left alone"
	switch report.State {
	case site.Serving:
		says = "serves " + count(len(report.EntrySources), "entry", "entries") + " at " + report.Origin + manifest.Path
	case site.Unread:
		says = "stands for many hosts; name one to see its entries"
	case site.Alias:
		says = "is an alias of " + report.AliasOf
	case site.Unavailable:
		says = "answers 503, because a source cannot be read"
	case site.Off:
		if slices.ContainsFunc(report.Sources, func(r site.SourceReport) bool { return r.Source == "tenant" && r.State == "absent" }) {
			says = "has no tenant document, and is left alone"
		}
	}
	fmt.Fprintf(out, "%s %s\n", s.paint(bold, report.Host), says)

	for i, e := range gjson.GetBytes(report.Manifest, "entries").Array() {
		from := report.EntrySources[i]
		name := strings.TrimPrefix(from.Identifier, "urn:air:"+report.Publisher+":")
		fmt.Fprintf(out, "  %s  %s %s\n", s.paint(green, printable(name)), printable(fmt.Sprintf("%.200s", e.Get("displayName").Str)),
			s.paint(faint, printable("(from "+strings.TrimSpace(from.Source+" "+from.Name)+")")))
		fmt.Fprintf(out, "    %s\n", s.paint(faint, printable(describeEntry(e))))
		for _, query := range e.Get("representativeQueries").Array() {
			fmt.Fprintf(out, "    - %s\n", printable(fmt.Sprintf("%.300s", query.Str)))
		}
	}
	findings := slices.Clone(report.Findings)
	slices.SortStableFunc(findings, func(a, b manifest.Finding) int { return bySeverity(a.Severity, b.Severity) })
	for _, f := range findings {
		if f.File == "ard" { // the directive itself, which the entry's name finds
			f.File = ""
		}
		fmt.Fprint(out, s.finding(f, strings.TrimSuffix(manifest.Finding{Place: f.Place}.String(), "; ")))
	}
	fmt.Fprintln(out)
}

// describeEntry says what an entry is, and where a client goes for it.
func describeEntry(e gjson.Result) string {
	at := cmp.Or(e.Get("url").Str, e.Get("data.remotes.0.url").Str)
	if at == "" {
		return manifest.TypeName(e.Get("type").Str) + ", inline"
	}
	return fmt.Sprintf("%s at %.300s", manifest.TypeName(e.Get("type").Str), at)
}

func bySeverity(a, b manifest.Severity) int {
	return slices.Index(severities, a) - slices.Index(severities, b)
}

// printProblems gives each kind of error and warning one line, with the first hosts that have it.
func printProblems(out io.Writer, reports []site.Report, s style) {
	type kind struct {
		severity manifest.Severity
		code     manifest.Code
	}
	hosts := map[kind][]string{}
	for _, report := range reports {
		for _, f := range report.Findings {
			if k := (kind{f.Severity, f.Code}); f.Severity != manifest.Note && !slices.Contains(hosts[k][max(len(hosts[k])-1, 0):], report.Host) {
				hosts[k] = append(hosts[k], report.Host)
			}
		}
	}
	for _, k := range slices.SortedFunc(maps.Keys(hosts), func(a, b kind) int { return cmp.Or(bySeverity(a.severity, b.severity), cmp.Compare(a.code, b.code)) }) {
		const shown = 3
		names := strings.Join(hosts[k][:min(len(hosts[k]), shown)], ", ")
		if more := len(hosts[k]) - shown; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		fmt.Fprintf(out, "%s %s: %s\n", s.paint(colours[k.severity], fmt.Sprintf("%-7s", k.severity)), k.code, names)
	}
}
