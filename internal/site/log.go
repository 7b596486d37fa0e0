package site

import (
	"slices"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/manifest"
)

// maxLines is how many findings on one source get a line each.
const maxLines = 20

// logger says each thing once, when it becomes true.
type logger struct {
	log *zap.Logger
	// floodable limits the lines that a made-up host name can cause.
	floodable *rate.Limiter

	mu   sync.Mutex
	said map[sharedKey]bool
}

// sharedKey leaves out the message, which may name the host.
type sharedKey struct {
	code  manifest.Code
	place manifest.Place
}

func (l *logger) init(log *zap.Logger) {
	l.log, l.floodable, l.said = log, rate.NewLimiter(10, 100), map[sharedKey]bool{}
}

// shared logs the findings on the operator's sources that no host has had yet.
func (l *logger) shared(host string, findings manifest.Findings) {
	if len(findings) == 0 {
		return
	}
	l.mu.Lock()
	news := slices.DeleteFunc(slices.Clone(findings), func(f manifest.Finding) bool { return l.said[sharedKey{f.Code, f.Place}] })
	for _, f := range news {
		l.said[sharedKey{f.Code, f.Place}] = true
	}
	l.mu.Unlock()
	l.findings(host, news, zapcore.WarnLevel)
}

// edited logs the findings on files that have changed.
func (l *logger) edited(findings manifest.Findings) {
	if err := findings.Err(); err != nil {
		l.log.Error("a file is broken; its last good copy stays in service", zap.Strings("errors", lines(findings.Only(manifest.Error))))
		return
	}
	l.shared("", findings)
}

// own logs the findings on a site's own documents. A tenant's warnings are for
// the tenant, and would bury a provider's log.
func (l *logger) own(host string, ofTenant, ofApp manifest.Findings) {
	l.findings(host, ofTenant, zapcore.DebugLevel)
	if len(ofApp) > 0 && l.floodable.Allow() {
		l.findings(host, ofApp, zapcore.WarnLevel)
	}
}

func (l *logger) findings(host string, findings manifest.Findings, forWarnings zapcore.Level) {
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
	}{{manifest.Error, zapcore.WarnLevel, " (left out)"}, {manifest.Warning, forWarnings, ""}, {manifest.Note, min(forWarnings, zapcore.InfoLevel), ""}} {
		some := findings.Only(severity.is)
		for _, f := range some[:min(len(some), maxLines)] {
			// A console log prints the message as it is, so the document's text goes in a field.
			log.Log(severity.level, "manifest "+string(f.Severity)+severity.end, zap.String("code", string(f.Code)), zap.Stringer("finding", f))
		}
		if more := len(some) - maxLines; more > 0 {
			log.Log(severity.level, "more findings are at /ard/sites/<host> in the admin API", zap.Int("count", more))
		}
	}
}

func lines(findings manifest.Findings) []string {
	var out []string
	for _, f := range findings[:min(len(findings), maxLines)] {
		out = append(out, f.String())
	}
	return out
}

func (l *logger) tenant(host string, last, next *tenantState) {
	fault := next.unreadable
	switch {
	case fault != nil && last.unreadable == nil:
	case next.broken != nil && (last.broken == nil || *last.broken != *next.broken):
		fault = next.broken
	default:
		return
	}
	if next.hasCopy() || l.floodable.Allow() {
		l.log.Warn("the tenant's document is unusable", zap.String("host", host), zap.String("code", string(fault.Code)),
			zap.Stringer("finding", fault), zap.Bool("serving_last_good_copy", next.hasCopy()))
	}
}

// survey logs what the app has, when that or its failures change.
func (l *logger) survey(host string, plan discover.Plan, last, next *discover.Survey) {
	found, failures := next.Documents(), next.Failures()
	if len(failures) > 0 && len(last.Failures()) == 0 && l.floodable.Allow() {
		l.log.Warn("some of the app's documents cannot be read; last good copies stay in service", zap.String("host", host), zap.Strings("paths", describe(failures)))
	}
	samePath := func(a, b discover.Result) bool { return a.Path == b.Path && a.Kind == b.Kind }
	// Of an app that is down, nothing is known.
	answered := func(s *discover.Survey) bool { return s != nil && len(s.Failures()) < len(s.Results) }
	switch {
	case !plan.Discover, !answered(next), answered(last) && slices.EqualFunc(found, last.Documents(), samePath), !l.floodable.Allow():
	case len(found) > 0:
		var names []string
		for _, result := range found {
			names = append(names, string(result.Kind)+" at "+result.Path)
		}
		l.log.Info("discovered documents", zap.String("host", host), zap.Strings("found", names))
	default:
		l.log.Warn("discovered nothing; give discover the path of the app's document", zap.String("host", host), zap.Strings("looked_at", describe(next.Results)))
	}
}

func describe(results []discover.Result) []string {
	var out []string
	for _, result := range results {
		out = append(out, result.Path+": "+result.Describe())
	}
	return out
}
