package site

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/source"
	"github.com/caddyard/caddy-ard/manifest"
)

// tenantName is what findings call a tenant's document.
const tenantName = "tenant"

// Tenant is the source of each host's own document.
type Tenant struct {
	source.Source
	// Name is that of the source's module, and Config tells it from any other source.
	Name, Config string
	// Local is set for a source that needs no network.
	Local bool
}

// tenantDocument is what a request needs to know of a tenant's document.
type tenantDocument struct {
	alias      string
	hasEntries bool
}

func (b *Block) newTenantRefresher() *source.Refresher[tenantDocument] {
	r := &source.Refresher[tenantDocument]{
		// A file system call cannot be interrupted, so a local source has no timeout.
		Policy:  source.Policy{Refresh: b.cfg.refresh(fileRefresh), Local: true},
		Parse:   b.parseTenantDocument,
		Context: b.env.ctx, Epoch: b.env.epoch, OnRead: b.env.counter("tenant"),
		Budget: source.NewBudget(source.Limits{Total: 32, Named: 28, BestEffort: 24, Unknown: 24}),
	}
	if !b.env.Tenant.Local {
		r.Policy = source.Policy{Refresh: b.cfg.refresh(tenantRefresh), Timeout: 10 * time.Second}
		r.Store = b.store("tenant " + b.env.Tenant.Config)
	}
	return r
}

func (b *Block) tenantJob(s *site, origin Origin) source.Job[tenantDocument] {
	job := newJob[tenantDocument](b, s)
	job.Source = b.env.Tenant.Source
	job.OnChange = func(before, after source.Status[tenantDocument]) {
		b.log.tenant(s.host, before.Err, after.Err, after.Copy != nil)
		if before.Copy != after.Copy {
			if s.app != nil && (after.Copy == nil || after.Copy.Value.alias != "") {
				s.app.Reset()
			}
			b.documentsChanged(s, origin)
		}
		b.updateCache(s)
	}
	return job
}

func (b *Block) parseTenantDocument(host string, body []byte) (tenantDocument, error) {
	m, alias, findings := parseTenant(body, host)
	switch {
	case alias != "":
		return tenantDocument{alias: alias}, nil
	case m == nil:
		return tenantDocument{}, refused(findings)
	}
	site := b.TenantSite(Origin{Host: host, HTTPS: true})
	m = m.Complete(site)
	// One usable entry settles it, and most documents start with one.
	for entries := range slices.Chunk(m.Entries, 1) {
		if valid, _ := (&manifest.Manifest{Entries: entries}).Check(site, manifest.Untrusted); len(valid.Entries) > 0 {
			return tenantDocument{hasEntries: true}, nil
		}
	}
	if len(m.Entries) == 0 {
		return tenantDocument{}, nil
	}
	_, checked := m.Check(site, manifest.Untrusted)
	return tenantDocument{}, errors.Join(refused(append(findings, checked...)), source.ErrLastResort)
}

func tenantFindings(err error) manifest.Findings {
	return findingsOf(err, tenantName, "mend the source; it is tried again by itself")
}

// parseTenant reads a tenant's document: a manifest, or an alias. If it is
// neither, there is an error among the findings.
func parseTenant(body []byte, host string) (m *manifest.Manifest, alias string, findings manifest.Findings) {
	m, findings = manifest.Parse(tenantName, body)
	text := jsondoc.Text(body)
	if !bytes.Contains(text, []byte(`"aliasOf"`)) {
		return m, "", findings
	}
	root, err := jsondoc.Parse(text, manifest.MaxDepth)
	target := root.Get("aliasOf")
	if err != nil || target.Type == gjson.Null {
		return m, "", findings
	}
	bad := func(message, fix string) (*manifest.Manifest, string, manifest.Findings) {
		return nil, "", manifest.Findings{{
			Code: codeBadAlias, Severity: manifest.Error, Place: manifest.Place{File: tenantName, Member: "aliasOf"}, Message: message, Fix: fix,
		}}
	}
	switch name, ok := hostname.Normalize(target.Str); {
	case root.Get("entries").Exists():
		return bad("the document has both aliasOf and entries", "keep one of them")
	case !ok:
		return bad(fmt.Sprintf("aliasOf %.200q is not a host name", target.String()), `write one without scheme, port or path, such as "example.com"`)
	case name == host:
		return bad("the host is an alias of itself", "name the host that has the manifest")
	default:
		return nil, strings.Clone(name), nil
	}
}

// CheckTenant judges a document for a host as the tenant sources would.
func CheckTenant(body []byte, host string, site manifest.Site) manifest.Findings {
	m, _, findings := parseTenant(body, host)
	if m == nil {
		return findings
	}
	_, checked := m.Complete(site).Check(site, manifest.Untrusted)
	return append(findings, checked...)
}

// TenantSite returns the identity that a tenant would have, which is zero if the
// block has no tenants.
func (b *Block) TenantSite(requested Origin) manifest.Site {
	if b.tenants == nil {
		return manifest.Site{}
	}
	return b.cfg.Identity.site(requested.Host, b.cfg.Identity.originFor(requested))
}

// Expire makes a change to a host's document count at once, in memory and on disk.
func (b *Block) Expire(ctx context.Context, host string) {
	if b.tenants == nil {
		return
	}
	if _, cached := b.cached(host); !cached && !b.tenants.Store.Has(host) {
		return
	}
	origin, inUse := b.LastOrigin(host)
	if !inUse {
		origin = b.cfg.Identity.originFor(Origin{Host: host, HTTPS: true})
	}
	s := b.site(host)
	s.tenant.Invalidate()
	b.tenants.Get(source.NewCaller(ctx, true), &s.tenant, func() source.Job[tenantDocument] { return b.tenantJob(s, origin) })
}
