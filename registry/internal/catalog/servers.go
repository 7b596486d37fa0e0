package catalog

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/mcpname"
)

// maxServerVersions is how many versions of an MCP entry are noted.
const maxServerVersions = 100

// Servers knows what the MCP Registry API needs and an index cannot say: which entries have a
// name, their versions, and when they last changed here. An entry's own updatedAt cannot tell that,
// since publishers forget it, and a card or the winning source can change without it.
//
// It is not stored, so after a restart every name counts as changed.
type Servers struct {
	mu sync.RWMutex
	// bySource has the copies of each source, by identifier. The inner maps are never changed.
	bySource map[string]map[string]serverCopy
	byName   map[string]namedServer
}

// serverCopy is one source's copy of an MCP entry.
type serverCopy struct {
	name      string
	authority int
	// digest covers all that a client is told of any version.
	digest uint64
	// versions has the latest first. It is nil if there is only one.
	versions []string
}

type namedServer struct {
	changedAt int64 // in Unix milliseconds
	// identifiers has an item for each copy.
	identifiers []string
}

// note takes the entries that a source now has in the index. Calls for one source must not overlap.
func (s *Servers) note(source string, entries []index.Entry, inspections map[uint64]inspected) {
	s.mu.RLock()
	last := s.bySource[source]
	s.mu.RUnlock()
	next := serverCopies(entries, inspections, last)
	if len(last)+len(next) == 0 {
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySource == nil {
		s.bySource, s.byName = map[string]map[string]serverCopy{}, map[string]namedServer{}
	}
	now := time.Now().UnixMilli()
	for identifier, c := range next {
		identifiers := s.byName[c.name].identifiers
		if old, existed := last[identifier]; !existed {
			s.byName[c.name] = namedServer{now, append(identifiers, identifier)}
		} else if old.digest != c.digest {
			s.byName[c.name] = namedServer{now, identifiers}
		}
	}
	for identifier, c := range last {
		if _, stays := next[identifier]; stays {
			continue
		}
		// Another copy may take its place.
		identifiers := s.byName[c.name].identifiers
		at := slices.Index(identifiers, identifier)
		if s.byName[c.name] = (namedServer{now, slices.Delete(identifiers, at, at+1)}); len(identifiers) == 1 {
			delete(s.byName, c.name)
		}
	}
	if s.bySource[source] = next; len(next) == 0 {
		delete(s.bySource, source)
	}
}

// serverCopies returns those of a source's entries that are for MCP and have a name.
func serverCopies(entries []index.Entry, inspections map[uint64]inspected, last map[string]serverCopy) map[string]serverCopy {
	copies := map[string]serverCopy{}
	for _, e := range entries {
		if manifest.TypeFamily(gjson.GetBytes(e.JSON, "type").Str) != manifest.TypeMCP {
			continue
		}
		identifier := gjson.GetBytes(e.JSON, "identifier").Str
		c := copies[identifier]
		c.authority = e.Authority
		if c.name = last[identifier].name; c.name == "" {
			c.name, _ = mcpname.Name(identifier)
		}
		type content struct {
			entry                uint64
			endpoint, connection string
			needsLogin           bool
		}
		c.digest += maphash.Comparable(seed, content{maphash.Bytes(seed, e.JSON), e.Endpoint, inspections[entryKey(e.JSON)].connection, e.State == index.Login})
		c.versions = append(c.versions, gjson.GetBytes(e.JSON, "version").Str)
		if c.name != "" {
			copies[identifier] = c
		}
	}
	for identifier, c := range copies {
		slices.SortFunc(c.versions, func(a, b string) int { return index.CompareCopies(&index.Doc{Version: a}, &index.Doc{Version: b}) })
		if c.versions = slices.Clone(c.versions[:min(len(c.versions), maxServerVersions)]); len(c.versions) == 1 {
			c.versions = nil
		}
		copies[identifier] = c
	}
	return copies
}

// Named returns the identifiers of the MCP entries with a name from mcpname.Name, and when any of
// them last changed. The time is zero if there are none.
func (s *Servers) Named(name string) (identifiers []string, changedAt time.Time) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	server, ok := s.byName[name]
	if !ok {
		return nil, time.Time{}
	}
	return slices.Compact(slices.Sorted(slices.Values(server.identifiers))), time.UnixMilli(server.changedAt).UTC()
}

// ChangedSince returns the identifiers whose names have changed at a time or later. It reports
// false if there are more than limit.
func (s *Servers) ChangedSince(since time.Time, limit int) (identifiers []string, ok bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, server := range s.byName {
		if server.changedAt >= since.UnixMilli() {
			if identifiers = append(identifiers, server.identifiers...); len(identifiers) > limit {
				return nil, false
			}
		}
	}
	return identifiers, true
}

// Versions returns the versions that a source has of an identifier, with the latest first. It
// returns nil if there is only one. The caller must not change the list.
func (s *Servers) Versions(source, identifier string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.bySource[source][identifier].versions
}

// Authority returns that of a source's copy of an identifier.
func (s *Servers) Authority(source, identifier string) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.bySource[source][identifier].authority
}
