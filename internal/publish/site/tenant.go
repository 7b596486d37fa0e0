package site

import (
	"context"
	"time"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// Tenant is the source of each host's own document.
type Tenant struct {
	source.Source
	// Name is the name of the source's module.
	Name string
	// Config differs between any two sources that may have different documents.
	Config string
	// Local is set for a source that needs no network.
	Local bool
	// Unchanged may be set for a local source. It reports whether a host's document is known
	// to still have a version, and must not block. See source.Refresher.Revalidate.
	Unchanged func(host, version string) bool
	// Hosts lists the hosts that have a document. It is nil if the source cannot list them.
	Hosts func(context.Context) ([]string, error)
}

func (b *Block) newTenantRefresher() *source.Refresher[tenantDocument] {
	r := &source.Refresher[tenantDocument]{
		// A file system call cannot be interrupted, so a local source has no timeout.
		Policy:  source.Policy{Refresh: b.cfg.refreshOr(fileRefresh), Local: true, SaveOnFailure: true},
		Parse:   b.parseTenantDocument,
		Context: b.env.ctx, Epoch: b.env.epoch, OnRead: b.env.counter(kindTenant),
		// Made-up and failing hosts can fill only 24 of the slots, so the others are always refreshed.
		Limiter: source.NewLimiter(source.Limits{Total: 32, Named: 28, BestEffort: 24, Unknown: 24}),
		Store:   b.store("tenant " + b.env.Tenant.Config),
	}
	if !b.env.Tenant.Local {
		r.Policy = source.Policy{Refresh: b.cfg.refreshOr(tenantRefresh), Timeout: 10 * time.Second}
	}
	return r
}

// tenantJob returns a job that reads a host's document. If that changes, the job builds the
// manifest for origin.
func (b *Block) tenantJob(host string, s *site, origin web.Origin) source.Job[tenantDocument] {
	job := newJob[tenantDocument](b, host, s)
	job.Source = b.env.Tenant.Source
	job.OnChange = func(before, after source.Status[tenantDocument]) {
		b.log.tenant(host, before.Err, after.Err, after.HasCopy())
		if before.Copy.Sum() != after.Copy.Sum() {
			// Forget the app's documents if the host is switched off, becomes an alias, or changes its
			// discover setting.
			if s.app != nil && (!after.HasCopy() || after.Copy.Value.alias != "" || before.Copy.Value.noDiscover != after.Copy.Value.noDiscover) {
				s.app.Reset()
			}
			b.rebuild(host, s, origin)
		}
		b.updateCache(host, s)
	}
	return job
}

func tenantFindings(err error) manifest.Findings {
	return findingsOf(err, tenantName, "fix the source; it is tried again by itself")
}

// TenantSite is like Site, but returns zero if the block has no tenant source.
func (b *Block) TenantSite(requested web.Origin) manifest.Site {
	if b.tenants == nil {
		return manifest.Site{}
	}
	return b.Site(requested)
}

// Expire reads a host's document again at once, and so updates its copy in memory and on
// disk. It does nothing if the host has no copy in either place.
func (b *Block) Expire(ctx context.Context, host string) {
	if b.tenants == nil {
		return
	}
	sites := b.cachedSites(host)
	if len(sites) == 0 && b.tenants.Store.Has(host) {
		sites = append(sites, b.site(host, ""))
	}
	origin, inUse := b.LastOrigin(host)
	if !inUse {
		origin = b.cfg.Identity.originFor(web.Origin{Host: host, HTTPS: true})
	}
	for _, s := range sites {
		s.tenant.Invalidate()
		b.tenants.Get(source.NewCaller(ctx, true), &s.tenant, func() source.Job[tenantDocument] { return b.tenantJob(host, s, origin) })
	}
}
