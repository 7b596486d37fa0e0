package site

import (
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/web"
)

// maxOrigins limits the manifests that are kept for one host, since clients choose the port.
const maxOrigins = 4

// These are the sizes of the structs themselves, in bytes. They count towards the cache's
// size.
const (
	siteOverhead     = 400 // a site, its place in the map, and the allocator's rounding
	appOverhead      = 170
	manifestOverhead = 60
	renderedOverhead = 110
	findingOverhead  = 140
)

// site is everything that is kept for one host, or for one host on one listener (see
// listener.go). A block may have a million sites, and the garbage collector follows each of
// their pointers in every cycle. So a typical tenant's site points to only two objects: its
// name, and one string that holds both its document and its manifest.
type site struct {
	tenant source.State[tenantDocument]
	app    *source.State[struct{}] // nil unless the block reads the app
	entry  mapEntry

	mu sync.Mutex
	// latest is the manifest of the origin that was last asked for. Its sum is zero
	// if there is none. older holds those of other origins, most recently used first.
	latest cachedManifest
	older  []cachedManifest
}

// cachedManifest is a manifest as a site keeps it.
type cachedManifest struct {
	// One of these is set, unless there are no entries. packed is the result of Rendered.Pack.
	rendered *respond.Rendered
	packed   string

	// sum is the inputs.sum of the copies that the manifest is built from.
	sum uint64
	// These count the manifest's entries, and the findings on its sources.
	entries, errors, warnings uint16
	// With the site's host, these are the origin that the manifest is built for.
	port  uint16
	https bool
}

// matches reports whether the manifest is built from the copies with sum, and for
// origin. A nil origin matches any.
func (m *cachedManifest) matches(sum uint64, origin *web.Origin) bool {
	return m.sum == sum && (origin == nil || m.port == origin.Port && m.https == origin.HTTPS)
}

// response returns the manifest to send, which must have entries.
func (m *cachedManifest) response() *respond.Rendered {
	if m.rendered != nil {
		return m.rendered
	}
	return respond.Unpack(m.packed)
}

func (m *cachedManifest) memorySize() int {
	if m.rendered != nil {
		return renderedOverhead + m.rendered.MemorySize()
	}
	return len(m.packed)
}

// findManifest returns the manifest that matches sum and origin, if there is one.
func (s *site) findManifest(sum uint64, origin *web.Origin) (cachedManifest, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.matches(sum, origin) {
		return s.latest, true
	}
	for i, m := range s.older {
		if m.matches(sum, origin) {
			copy(s.older[1:], s.older[:i])
			s.latest, s.older[0] = m, s.latest
			return m, true
		}
	}
	return cachedManifest{}, false
}

// latestManifest returns the manifest of the origin that was last asked for, if there is one.
func (s *site) latestManifest() (cachedManifest, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest, s.latest.sum != 0
}

// addManifest keeps a manifest, and drops those that are built from other copies.
// It reports whether this is the first one since the site was made or dropManifests
// was called.
func (s *site) addManifest(m cachedManifest) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first = s.latest.sum == 0
	if s.latest.sum == m.sum {
		s.older = slices.Insert(s.older, 0, s.latest)
		s.older = slices.Delete(s.older, min(len(s.older), maxOrigins-1), len(s.older)) // m is one more
	} else {
		s.older = nil
		if m.packed != "" {
			m.packed = s.tenant.StoreWithCopy(m.packed)
		}
	}
	s.latest = m
	return first
}

// dropManifests is called when the tenant's or the app's documents have changed.
func (s *site) dropManifests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest, s.older = cachedManifest{}, nil
}

// hasDocument reports whether there is a copy from the tenant source or the app.
func (s *site) hasDocument() bool {
	return s.tenant.Status().HasCopy() || s.app != nil && s.app.Status().HasCopy()
}

// memorySize estimates the bytes that the site keeps in memory. s.mu must be held.
func (s *site) memorySize(host string) int32 {
	tenant := s.tenant.Status()
	refusal, _ := errors.AsType[refusedError](tenant.Err)
	size := siteOverhead + len(host) + tenant.MemorySize() + refusal.memorySize() + s.latest.memorySize()
	if s.app != nil {
		size += appOverhead + s.app.Status().MemorySize()
	}
	for _, m := range s.older {
		size += manifestOverhead + m.memorySize()
	}
	return int32(min(size, math.MaxInt32)) //nolint:gosec // it is in range
}
