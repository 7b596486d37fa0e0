package site

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// minBuildWait is how long a manifest request waits for the build, even if it has
// used up its time on the sources.
const minBuildWait = time.Second

// awaitBuild builds a manifest in the background, or joins the build in progress, and
// waits for it. It reports false if the build fails, or if the caller cannot wait that
// long. A page never waits for a large manifest.
func (b *Block) awaitBuild(c source.Caller, s *site, in inputs) (cachedManifest, bool) {
	key, large := fmt.Sprint(in.host, in.sum(), in.origin), in.size() >= web.LargeSize
	// Clients choose the port, so a host gets one large build at a time for all its origins.
	if large {
		key = in.host
	}
	// The loop repeats if the large build that was joined was for other inputs.
	for {
		done := b.builds.DoChan(key, func() (any, error) {
			ctx, cancel := context.WithTimeout(context.Background(), source.MaxWait)
			defer cancel()
			leave, err := web.AdmitDocument(ctx, in.size())
			if err != nil {
				return nil, err
			}
			defer leave()
			return b.build(s, &in)
		})
		if large && !c.MayWait {
			return cachedManifest{}, false
		}
		limit := c.Remaining()
		if c.MayWait {
			limit = max(limit, minBuildWait)
		}
		select {
		case result := <-done:
			if result.Err != nil {
				return cachedManifest{}, false
			}
			if m := result.Val.(cachedManifest); m.matches(in.sum(), &in.origin) {
				return m, true
			}
		case <-time.After(limit):
			return cachedManifest{}, false
		}
	}
}

var errBuildPanicked = errors.New("building the manifest panicked")

// build assembles a manifest, logs the findings on it, and caches it.
func (b *Block) build(s *site, in *inputs) (m cachedManifest, err error) {
	// This goroutine is not net/http's, so a panic would end the process.
	defer func() {
		if cause := recover(); cause != nil {
			err = errBuildPanicked
			b.env.Log.Error(err.Error(), zap.String("host", in.host), zap.Any("cause", cause), zap.Stack("stack"))
		}
	}()
	if m, ok := s.findManifest(in.sum(), &in.origin); ok {
		return m, nil
	}
	a := b.assemble(in)
	m = b.render(a, in)
	b.log.operatorFindings(in.host, a.findings.operator)
	if first := s.addManifest(m); first {
		b.log.siteFindings(in.host, a.findings)
	}
	b.updateCache(in.host, s)
	return m, nil
}

// render turns an assembly into the form that the cache keeps.
func (b *Block) render(a assembly, in *inputs) cachedManifest {
	count := func(n int) uint16 { return uint16(min(n, math.MaxUint16)) } //nolint:gosec // it is in range
	findings := a.findings.all()
	m := cachedManifest{
		sum: in.sum(), port: in.origin.Port, https: in.origin.HTTPS, entries: count(len(a.entries)),
		errors: count(len(findings.Only(manifest.Error))), warnings: count(len(findings.Only(manifest.Warning))),
	}
	if len(a.entries) == 0 {
		return m
	}
	rendered := respond.Render(a.body, b.tenants != nil)
	rendered.LinkedData = bytes.Clone(a.linkedData)
	m.packed = rendered.Pack()
	if m.packed == "" {
		m.rendered = rendered
	}
	return m
}

// rebuild is called when a site's documents have changed. It builds the manifest
// before a request needs it, so that the findings are logged at once. A large manifest
// is built only on demand.
func (b *Block) rebuild(host string, s *site, origin web.Origin) {
	s.dropManifests()
	l := lookup{block: b, site: s, inputs: inputs{host: host, origin: origin}}
	l.takeCopies()
	if l.enabled() && l.size() < web.LargeSize {
		_, _ = b.build(s, &l.inputs) // an error has been logged, and the next request tries again
	}
}
