package site

import (
	"slices"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/internal/publish/discover"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/manifest"
)

// maxLoggedFindings is how many findings of one severity are logged for one source.
const maxLoggedFindings = 20

// logger logs each finding or failure once, when it first arises.
type logger struct {
	log *zap.Logger
	// perHostLimit limits the lines that a made-up host name can cause.
	perHostLimit *rate.Limiter
	logged       *loggedFindings
}

func newLogger(log *zap.Logger, logged *loggedFindings) logger {
	return logger{log, rate.NewLimiter(10, 100), logged}
}

// loggedFindings remembers which findings on the operator's sources have been logged.
type loggedFindings struct {
	mu   sync.Mutex
	keys map[loggedKey]bool
}

// loggedKey identifies a finding. It leaves out the host and the message, because clients
// could fill the map by making up hosts.
type loggedKey struct {
	site  manifest.Site
	block *zap.Logger // tells blocks apart, for a finding on a block's own options
	code  manifest.Code
	place manifest.Place
}

// add records key, and reports whether it is new. A key without a code stands for all
// the findings on a file for one site.
func (l *loggedFindings) add(key loggedKey) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	const maxKeys = 100_000 // Only years of edits to the files could reach this.
	if l.keys == nil || len(l.keys) == maxKeys {
		l.keys = map[loggedKey]bool{}
	}
	isNew := !l.keys[key]
	l.keys[key] = true
	return isNew
}

// operatorFindings logs the findings on the operator's sources, unless they have been
// logged for another host.
func (l *logger) operatorFindings(host string, findings manifest.Findings) {
	unlogged := slices.DeleteFunc(slices.Clone(findings), func(f manifest.Finding) bool {
		key := loggedKey{code: f.Code, place: f.Place}
		if f.File == "" || f.File == inlineName {
			key.block = l.log
		}
		return !l.logged.add(key)
	})
	l.findings(host, unlogged, zapcore.WarnLevel)
}

// logEdit logs a file that has become unusable, or whose errors have changed.
func logEdit(log *zap.Logger, before, after file) {
	if faults := after.readErrors(); len(faults) > 0 && !slices.Equal(faults, before.readErrors()) {
		log.Error("a file is broken; its last good copy stays in service", zap.Strings("errors", logLines(faults)))
	}
}

// siteFindings logs the findings on a tenant's and an app's documents. A tenant's warnings
// are logged at debug level, since they would flood a hosting provider's log.
func (l *logger) siteFindings(host string, findings findingsByOwner) {
	l.findings(host, findings.tenant, zapcore.DebugLevel)
	if len(findings.app) > 0 && l.perHostLimit.Allow() {
		l.findings(host, findings.app, zapcore.WarnLevel)
	}
}

// findings logs each finding at a level that depends on its severity.
func (l *logger) findings(host string, findings manifest.Findings, warningLevel zapcore.Level) {
	if len(findings) == 0 {
		return
	}
	log := l.log
	if host != "" {
		log = log.WithLazy(zap.String("host", host))
	}
	for _, severity := range []struct {
		is    manifest.Severity
		level zapcore.Level
		end   string
	}{{manifest.Error, zapcore.WarnLevel, " (left out)"}, {manifest.Warning, warningLevel, ""}, {manifest.Note, min(warningLevel, zapcore.InfoLevel), ""}} {
		some := findings.Only(severity.is)
		for _, f := range some[:min(len(some), maxLoggedFindings)] {
			// A console log prints the message as it is, so the document's text goes in a field.
			log.Log(severity.level, "manifest "+string(f.Severity)+severity.end, zap.String("code", string(f.Code)), zap.Stringer("finding", f))
		}
		if more := len(some) - maxLoggedFindings; more > 0 {
			log.Log(severity.level, "more findings are at /ard/sites/<host> in the admin API", zap.Int("count", more))
		}
	}
}

func logLines(findings manifest.Findings) []string {
	var out []string
	for _, f := range findings[:min(len(findings), maxLoggedFindings)] {
		out = append(out, f.String())
	}
	return out
}

// tenant logs the first of a series of failed reads, and each new reason to refuse a document.
func (l *logger) tenant(host string, before, after error, hasCopy bool) {
	old, current := tenantFindings(before), tenantFindings(after)
	if len(current) == 0 {
		return
	}
	f := current[0]
	if len(old) > 0 && (f == old[0] || f.Code == codeUnreadable && old[0].Code == codeUnreadable) {
		return
	}
	if hasCopy || l.perHostLimit.Allow() {
		l.log.Warn("the tenant's document is unusable", zap.String("host", host), zap.String("code", string(f.Code)),
			zap.Stringer("finding", f), zap.Bool("serving_last_good_copy", hasCopy))
	}
}

// scan logs the documents that a scan has found if they have changed, and its failures if
// the scan before had none.
func (l *logger) scan(host string, plan discover.Plan, before, after []discover.Report) {
	only := func(reports []discover.Report, keep func(discover.Report) bool) []discover.Report {
		return slices.DeleteFunc(slices.Clone(reports), func(r discover.Report) bool { return !keep(r) })
	}
	failed := func(r discover.Report) bool { return r.Outcome == source.Failed }
	if failures := only(after, failed); len(failures) > 0 && !slices.ContainsFunc(before, failed) && l.perHostLimit.Allow() {
		l.log.Warn("some of the app's documents cannot be read; last good copies stay in service", zap.String("host", host), zap.Strings("paths", describePaths(failures)))
	}
	found := func(reports []discover.Report) (names []string) {
		for _, r := range only(reports, func(r discover.Report) bool { return r.Kind != "" }) {
			names = append(names, string(r.Kind)+" at "+r.Path)
		}
		return names
	}
	// If every path has failed, the scan does not show what the app has.
	answered := func(reports []discover.Report) bool { return len(only(reports, failed)) < len(reports) }
	names := found(after)
	unchanged := answered(before) && slices.Equal(names, found(before))
	if !plan.Discover || !answered(after) || unchanged || !l.perHostLimit.Allow() {
		return
	}
	if len(names) > 0 {
		l.log.Info("discovered documents", zap.String("host", host), zap.Strings("found", names))
	} else {
		l.log.Warn("discovered nothing; give discover the path of the app's document", zap.String("host", host), zap.Strings("looked_at", describePaths(after)))
	}
}

func describePaths(reports []discover.Report) []string {
	var out []string
	for _, report := range reports {
		out = append(out, report.String()+": "+report.Describe())
	}
	return out
}
