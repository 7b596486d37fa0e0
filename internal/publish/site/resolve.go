package site

import (
	"context"
	"net/http"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/web"
)

// Manifest resolves a request for the manifest. It waits for sources if it must.
func (b *Block) Manifest(r *http.Request, requested web.Origin) respond.Resolution {
	l := b.newLookup(r.Context(), requested, true)
	l.readSources(r)
	return l.resolve(true)
}

// Page resolves any other request. It waits for no network source. The manifest is
// built only if the page needs the linked data, or if there is no other way to tell
// whether the site has entries.
func (b *Block) Page(r *http.Request, requested web.Origin, needsLinkedData bool) respond.Resolution {
	l := b.newLookup(r.Context(), requested, false)
	l.readSources(r)
	return l.resolve(needsLinkedData)
}

// lookup holds the state of resolving one request.
type lookup struct {
	block     *Block
	caller    source.Caller
	requested web.Origin
	site      *site // nil until it is needed
	inputs
}

func (b *Block) newLookup(ctx context.Context, requested web.Origin, mayWait bool) lookup {
	l := lookup{block: b, caller: source.NewCaller(ctx, mayWait), requested: requested}
	l.host, l.origin = requested.Host, b.cfg.Identity.originFor(requested)
	if !b.perHost {
		l.host = b.cfg.Identity.Origin.Host
	}
	return l
}

// readSources takes each source's copy, and starts the reads that are due.
func (l *lookup) readSources(r *http.Request) {
	b := l.block
	l.files = b.refreshFiles(l.caller)
	if b.tenants == nil && b.apps == nil {
		return
	}
	listener := b.listenerOf(r)
	s := b.site(l.host, listener)
	l.site = s
	if b.tenants != nil {
		b.tenants.Revalidate(l.caller, &s.tenant, l.host, b.env.Tenant.Unchanged)
		l.tenant = b.tenants.Get(l.caller, &s.tenant, func() source.Job[tenantDocument] { return b.tenantJob(l.host, s, l.origin) })
	}
	if l.readsApp() && l.enabled() {
		l.app = b.appsOn(listener).Get(l.caller, s.app, func() source.Job[struct{}] { return b.appJob(l.host, s, l.origin, r) })
	}
}

// takeCopies takes each source's copy as it is, and starts no read.
func (l *lookup) takeCopies() {
	l.files = l.block.summarizeFiles()
	if l.site == nil {
		return
	}
	l.tenant = l.site.tenant.Status()
	if l.readsApp() {
		l.app = l.site.app.Status()
	}
}

// enabled reports whether the block's sources apply to the host. In a block with
// tenants, they apply only to a host that has a document and is not an alias.
func (l *lookup) enabled() bool {
	return l.block.tenants == nil || l.tenant.HasCopy() && l.tenant.Copy.Value.alias == ""
}

// readsApp reports whether the host's manifest needs the app's documents.
func (l *lookup) readsApp() bool {
	return l.block.apps != nil && (!l.tenant.Copy.Value.noDiscover || len(l.block.cfg.Plan.From) > 0)
}

// resolve makes the resolution from the copies that the lookup has taken.
func (l *lookup) resolve(needsRendered bool) respond.Resolution {
	b, res := l.block, respond.Resolution{Origin: l.origin}
	if !l.enabled() {
		if l.tenant.HasCopy() {
			target := l.requested
			target.Host = l.tenant.Copy.Value.alias
			res.Alias = new(b.cfg.Identity.originFor(target))
		} else {
			res.Unavailable = !l.tenant.Complete
		}
		return res
	}
	res.Partial = l.files.partial || l.readsApp() && !l.app.Complete || b.tenants != nil && !l.tenant.Complete
	res.HasEntries = b.hasInlineEntries || l.files.hasEntries || l.tenant.Copy.Value.hasEntries
	if res.HasEntries && !needsRendered {
		return res
	}

	switch m, ok := l.manifest(needsRendered); {
	case !ok:
		res.Unavailable = true
		// Only a page may advertise a manifest that is not built yet.
		res.HasEntries = res.HasEntries && !l.caller.MayWait
	case m.entries == 0:
		res.HasEntries = false
		// The source that has not answered may have entries.
		res.Unavailable = res.Partial
	default:
		res.HasEntries, res.Rendered = true, m.response()
	}
	return res
}

// manifest returns the manifest for the lookup's copies, from the cache or newly
// built. Unless exactOrigin is set, one for any origin of the host will do. It
// reports false if the caller cannot wait for the build.
func (l *lookup) manifest(exactOrigin bool) (cachedManifest, bool) {
	if l.site == nil {
		l.site = l.block.site(l.host, "")
	}
	var origin *web.Origin
	if exactOrigin {
		origin = &l.origin
	}
	if m, ok := l.site.findManifest(l.sum(), origin); ok {
		return m, true
	}
	return l.block.awaitBuild(l.caller, l.site, l.inputs)
}
