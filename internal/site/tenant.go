package site

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	tenantName    = "tenant"
	tenantTimeout = 10 * time.Second
)

// Tenant is the source of each host's own document.
type Tenant struct {
	// Name is that of the source's module.
	Name string
	// Local is set for a source that needs no network.
	Local bool
	Load  func(ctx context.Context, host, version string) (Document, error)
}

// Document has the fields of tenant.Document, whose package imports Caddy.
type Document struct {
	Body      []byte
	Version   string
	Absent    bool
	Unchanged bool
}

// tenantState is what is known of a host's document.
type tenantState struct {
	schedule
	version string
	seen    uint64 // the sum of the document last read, good or not

	// The last good copy is one of these. It is needed again only to build another
	// edition, so it is kept compressed.
	packed []byte
	alias  string
	heavy  bool // once unpacked

	broken     *manifest.Finding // what is wrong with the document last read
	unreadable *manifest.Finding // why the last read brought none
}

func (t *tenantState) hasCopy() bool { return t.packed != nil || t.alias != "" }

// absent reports whether the source's last word was that there is no document.
func (t *tenantState) absent() bool { return t.copyAt != 0 && !t.hasCopy() && t.broken == nil }

func (b *Block) tenantRefresh() time.Duration {
	if b.cfg.Tenant.Local {
		return b.refresh(fileRefresh)
	}
	return b.refresh(tenantRefresh)
}

func (b *Block) freshenTenant(s *site, q *query) {
	t, local := &s.tenant, b.cfg.Tenant.Local
	rd := read{mu: &s.mu, schedule: &t.schedule, slot: doubtful, slots: b.tenantSlots}
	s.mu.Lock()
	due := t.dueAt <= q.start
	if t.hasCopy() && t.failures == 0 {
		rd.slot = proven
	}
	switch {
	case q.patient && (local || t.outdated(q.start, b.tenantRefresh())):
		rd.wait = maxWait
	case local && t.dueAt == 0:
		rd.wait = diskWait
	}
	s.mu.Unlock()
	if due {
		origin := q.origin
		rd.run = func(ctx context.Context) { b.readTenant(ctx, s, origin) }
		b.freshen(q, rd)
	}
}

func (b *Block) readTenant(ctx context.Context, s *site, origin Origin) {
	start := now()
	s.mu.Lock()
	last := s.tenant
	s.mu.Unlock()
	doc, err := b.loadTenant(ctx, s.host, last.version)
	var next tenantState
	var outcome discover.Outcome
	inTurn(ctx, len(doc.Body) >= heavy, func() { next, outcome = last.after(doc, err, s.host) })
	if ctx.Err() != nil {
		return
	}
	b.hooks.OnRead("tenant", outcome)
	b.log.tenant(s.host, &last, &next)

	s.mu.Lock()
	expired := s.tenant.dueAt != last.dueAt
	next.schedule = s.tenant.schedule
	s.tenant = next
	switch {
	case expired: // by an admin request, after this read began
	case outcome == discover.Failed:
		s.tenant.failed(b.tenantRefresh())
	default:
		s.tenant.succeeded(start, b.tenantRefresh())
	}
	changed := outcome == discover.Found || outcome == discover.Absent && last.hasCopy()
	if changed {
		s.outdateEditions()
		if next.packed == nil {
			s.app, s.editions = nil, nil
		}
		b.cache.place(s)
	}
	s.mu.Unlock()
	if changed {
		b.prepare(s, origin)
	}
}

// loadTenant shields the process from a source that panics in the background.
func (b *Block) loadTenant(ctx context.Context, host, version string) (doc Document, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the source panicked: %v", cause)
		}
	}()
	if !b.cfg.Tenant.Local { // a file system call cannot be interrupted
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, tenantTimeout)
		defer cancel()
	}
	if doc, err = b.cfg.Tenant.Load(ctx, host, version); err == nil && len(doc.Body) > manifest.MaxBytes {
		err = disk.TooLargeError(manifest.MaxBytes)
	}
	return doc, err
}

// after returns the state that follows a read.
func (t tenantState) after(doc Document, err error, host string) (tenantState, discover.Outcome) {
	if err != nil {
		t.unreadable = new(unreadable(tenantName, err, "mend the source; it is tried again by itself"))
		return t, discover.Failed
	}
	if doc.Absent {
		return tenantState{}, discover.Absent
	}
	t.unreadable = nil
	outcome := discover.Unchanged
	if !doc.Unchanged {
		const maxVersion = 256
		if t.version = ""; len(doc.Version) <= maxVersion {
			t.version = strings.Clone(doc.Version)
		}
		if seen := maphash.Bytes(seed, doc.Body); seen != t.seen {
			t.seen, outcome = seen, discover.Found
			t.take(doc.Body, host)
		}
	}
	if t.broken != nil {
		outcome = discover.Failed
	}
	return t, outcome
}

func (t *tenantState) take(body []byte, host string) {
	m, alias, findings := parseTenant(body, host)
	switch t.broken = nil; {
	case m != nil:
		t.packed, t.alias, t.heavy = compress(body), "", len(body) >= heavy
	case alias != "":
		t.packed, t.alias = nil, alias
	default:
		t.broken = new(findings.Only(manifest.Error)[0])
	}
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
	if b.cfg.Tenant == nil {
		return manifest.Site{}
	}
	return b.cfg.Identity.site(requested.Host, b.cfg.Identity.originFor(requested))
}

// Expire makes the next request read a host's document again, and wait for it.
func (b *Block) Expire(host string) {
	if s := b.cache.find(host); s != nil && b.cfg.Tenant != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		// Each call leaves a dueAt of its own, by which a read under way notices it.
		s.tenant.dueAt, s.tenant.copyAt = min(s.tenant.dueAt, 0)-1, 0
	}
}
