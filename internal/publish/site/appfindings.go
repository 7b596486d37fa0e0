package site

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/publish/discover"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/manifest"
)

// scanFindings returns the problems that the app's responses reveal, such as a refused
// Host or a wrong origin.
func (b *Block) scanFindings(app appCopy, site manifest.Site) (findings manifest.Findings) {
	// Each code is reported once, except that host-refused is reported for each path.
	warn := func(code manifest.Code, path, message, fix string) {
		if !slices.ContainsFunc(findings, func(f manifest.Finding) bool { return f.Code == code && (code != codeHostRefused || f.File == path) }) {
			findings = append(findings, manifest.Finding{Code: code, Severity: manifest.Warning, Place: manifest.Place{File: path}, Message: message, Fix: fix})
		}
	}
	const setOrigin = "add the site's public address to the ard block, as in: origin https://example.com"
	needsOrigin := b.cfg.Identity.Origin.Host == ""
	refusesHost := false
	for _, r := range app.Reports {
		// A server that checks the Host does so on every path, so /api/mcp adds nothing to /mcp.
		repeats := discover.IsRootEndpoint(r.Path) && slices.ContainsFunc(findings, func(f manifest.Finding) bool { return discover.IsRootEndpoint(f.File) })
		if r.Hint == discover.HostRefused && !repeats {
			refusesHost = true
			warn(codeHostRefused, r.Path, fmt.Sprintf("the MCP server refuses the site's Host (status %d), so no client can use it", r.Status), r.Fix)
		}
	}
	for _, r := range app.Reports {
		wrongAddress := r.Hint == discover.WrongAddress && !refusesHost
		switch {
		// At any other path that discover has guessed, a 401 is no sign of a server.
		case r.Status == http.StatusUnauthorized && (r.Kind != "" || r.Path == "/mcp") && len(b.env.reader.HeaderNames()) > 0:
			warn(codeReaderRefused, r.Path, "the header of read_as is refused here (status 401), so no tools can be read", "check whether the token has expired or changed")
		case r.Hint == discover.Locked:
			warn(codeLockedServer, r.Path, "a server here needs OAuth, and is not listed: "+r.Detail,
				"route its /.well-known/oauth-protected-resource path to it; if it is an MCP server and is still not listed, add an entry with: from "+r.Path)
		case wrongAddress && !needsOrigin:
			warn(codeOriginNeeded, r.Path, "requests are turned away for their scheme or port, although origin is set ("+r.Describe()+")",
				"check origin against the app's own setting; if a redir of Caddy's sends plain HTTP to HTTPS, add to its matcher: not remote_ip "+routes.OutsiderAddress.String())
		case wrongAddress:
			warn(codeOriginNeeded, r.Path, fmt.Sprintf("the app does not take requests for %s, which is Caddy's listener (%s)", app.Origin, r.Describe()), setOrigin)
		}
	}
	for _, d := range app.documents {
		refs := slices.Clone(d.Document.Endpoints)
		for _, e := range d.Document.Manifest.Entries {
			refs = append(refs, e.URL)
		}
		if needsOrigin && app.Origin != site.Origin && slices.ContainsFunc(refs, func(ref string) bool { return strings.HasPrefix(ref+"/", app.Origin+"/") }) {
			warn(codeOriginNeeded, d.Path, fmt.Sprintf("it sends clients to %s, which is Caddy's listener, and not to %s", app.Origin, site.Origin), setOrigin)
		}
	}
	if len(app.Unsearched) > 0 {
		warn(codeManyPrefixes, "", fmt.Sprintf("discover searches %d path prefixes, and so not %s", discover.MaxPrefixes, strings.Join(app.Unsearched, ", ")),
			"give discover the paths of the documents under those")
	}
	return findings
}

// problemReports returns the reports that lead to a finding although they have no
// document. When they change, the manifest is built again so that the findings are logged.
func (b *Block) problemReports(scan discover.Summary) []discover.Report {
	causes := slices.DeleteFunc(slices.Clone(scan.Reports), func(r discover.Report) bool {
		return r.Hint == "" && (r.Kind != "" || !slices.Contains(b.cfg.Plan.From, r.Path))
	})
	for _, prefix := range scan.Unsearched {
		causes = append(causes, discover.Report{Probe: discover.Probe{Path: prefix}})
	}
	return causes
}

// appFindings says why the app could not be read, or why nothing was discovered.
func (l *lookup) appFindings() (findings manifest.Findings) {
	scan, plan := discover.Summarize(l.app.Progress), l.block.cfg.Plan
	if l.app.Err != nil {
		failures := slices.DeleteFunc(slices.Clone(scan.Reports), func(r discover.Report) bool { return r.Outcome != source.Failed })
		// The most informative failures come first: those of known documents, and then those that
		// have a status.
		const noStatus = math.MaxInt
		slices.SortStableFunc(failures, func(a, b discover.Report) int {
			return cmp.Or(strings.Compare(string(b.Kind), string(a.Kind)), cmp.Compare(cmp.Or(a.Status, noStatus), cmp.Or(b.Status, noStatus)))
		})
		f := findingsOf(l.app.Err, "app", "fix the app or its route, or exclude those paths; they are tried again by themselves")[0]
		if shown := describePaths(failures[:min(len(failures), 3)]); len(failures) > 0 {
			f.Message = fmt.Sprintf("%d of %d paths cannot be read (%s)", len(failures), len(scan.Reports), strings.Join(shown, "; "))
		}
		findings = append(findings, f)
	}
	if !plan.Discover || l.tenant.Copy.Value.noDiscover {
		return findings
	}
	client, hint := "an anonymous visitor", "no login is in front of it"
	if l.block.env.reader != nil {
		client, hint = "the client of read_as", "the site and the app let that client in"
	}
	nothing := manifest.Finding{Code: codeNothingFound, Severity: manifest.Warning}
	for _, path := range plan.Paths {
		if r := scan.At(path); r.Outcome == source.Absent && r.Hint == "" {
			nothing.File, nothing.Message, nothing.Fix = path, "there is no document at this path ("+r.Describe()+")", "correct the path, or let "+client+" read it"
			findings = append(findings, nothing)
		}
	}
	if len(findings) == 0 && l.app.Complete && !l.app.HasCopy() && len(l.block.problemReports(scan)) == 0 {
		nothing.Message = fmt.Sprintf("discover has asked at %d paths as %s, and found nothing", len(scan.Reports), client)
		nothing.Fix = "give discover the path of the app's document or MCP server, and check that " + hint
		findings = append(findings, nothing)
	}
	return findings
}
