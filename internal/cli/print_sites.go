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

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/manifest"
)

// printSites prints each site, followed by a summary whose length does not depend on the
// number of sites.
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
	fmt.Fprintf(out, "%s (%s), %s: %s\n", count(len(reports), "host", "hosts"), strings.Join(byState, ", "), count(entries, "entry", "entries"), countBySeverity(all))
	return out.Flush()
}

func printSite(out io.Writer, report site.Report, s style) {
	status := "has nothing to publish, and is left alone"
	switch report.State {
	case site.Serving:
		status = "serves " + count(len(report.EntrySources), "entry", "entries") + " at " + report.Origin + manifest.Path
	case site.Unread:
		status = "has a registry"
		if strings.Contains(report.Host, "*") {
			status = "stands for many hosts; name one to see its entries"
		}
	case site.Alias:
		status = "is an alias of " + report.AliasOf
	case site.Unavailable:
		status = "answers 503, because a source cannot be read"
	case site.Off:
		if slices.ContainsFunc(report.Sources, func(r site.SourceReport) bool { return r.Source == "tenant" && r.State == "absent" }) {
			status = "has no tenant document, and is left alone"
		}
	}
	fmt.Fprintf(out, "%s %s\n", s.colorize(bold, report.Host), status)

	for i, e := range gjson.GetBytes(report.Manifest, "entries").Array() {
		from := report.EntrySources[i]
		name := strings.TrimPrefix(from.Identifier, "urn:air:"+report.Publisher+":")
		fmt.Fprintf(out, "  %s  %s %s\n", s.colorize(green, printable(name)), printable(fmt.Sprintf("%.200s", e.Get("displayName").Str)),
			s.colorize(faint, printable("(from "+strings.TrimSpace(from.Source+" "+from.Name)+")")))
		fmt.Fprintf(out, "    %s\n", s.colorize(faint, printable(describeEntry(e))))
		for _, query := range e.Get("representativeQueries").Array() {
			fmt.Fprintf(out, "    - %s\n", printable(fmt.Sprintf("%.300s", query.Str)))
		}
	}
	for _, a := range report.Announcements {
		if a.Origin != "" {
			fmt.Fprintf(out, "  would announce %s to %s\n", a.Origin, printable(a.Registry))
		} else {
			fmt.Fprintf(out, "  would not be announced to %s, because %s\n", printable(a.Registry), a.Withheld)
		}
	}
	findings := slices.Clone(report.Findings)
	slices.SortStableFunc(findings, func(a, b manifest.Finding) int { return a.Severity.Compare(b.Severity) })
	for _, f := range findings {
		// The finding is on the directive itself, where the entry's name is enough to find it.
		if f.File == "ard" {
			f.File = ""
		}
		// A finding without a message or a fix prints as its place, followed by "; ".
		place := strings.TrimSuffix(manifest.Finding{Place: f.Place}.String(), "; ")
		fmt.Fprint(out, s.finding(f, place))
	}
	fmt.Fprintln(out)
}

// describeEntry returns an entry's type in words, and its URL or endpoint.
func describeEntry(e gjson.Result) string {
	kind, at := manifest.TypeName(e.Get("type").Str), cmp.Or(e.Get("url").Str, e.Get("data.remotes.0.url").Str)
	// A search result may lack any of these members.
	switch {
	case at != "":
		return strings.TrimSpace(fmt.Sprintf("%s at %.300s", kind, at))
	case e.Get("data").IsObject():
		return strings.TrimPrefix(kind+", inline", ", ")
	}
	return kind
}

// printProblems prints one line for each code of an error or warning, with the first hosts
// that have it.
func printProblems(out io.Writer, reports []site.Report, s style) {
	type kind struct {
		severity manifest.Severity
		code     manifest.Code
	}
	hosts := map[kind][]string{}
	for _, report := range reports {
		for _, f := range report.Findings {
			k := kind{f.Severity, f.Code}
			isListed := len(hosts[k]) > 0 && hosts[k][len(hosts[k])-1] == report.Host
			if f.Severity != manifest.Note && !isListed {
				hosts[k] = append(hosts[k], report.Host)
			}
		}
	}
	kinds := slices.SortedFunc(maps.Keys(hosts), func(a, b kind) int {
		return cmp.Or(a.severity.Compare(b.severity), cmp.Compare(a.code, b.code))
	})
	for _, k := range kinds {
		const shown = 3
		names := strings.Join(hosts[k][:min(len(hosts[k]), shown)], ", ")
		if more := len(hosts[k]) - shown; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		fmt.Fprintf(out, "%s %s: %s\n", s.colorize(severityColors[k.severity], fmt.Sprintf("%-7s", k.severity)), k.code, names)
	}
}
