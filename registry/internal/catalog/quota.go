package catalog

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/net/publicsuffix"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// The limits on what submissions may take.
const (
	hostsPerDomain = 100
	bytesPerDomain = 16 << 20
	maxHosts       = 100_000
)

// usage is what some submissions take: hosts, bytes of entries, and memory in the index.
type usage struct{ hosts, bytes, memory int64 }

func usageOf(rec *record.Record) usage {
	u := usage{hosts: 1}
	for _, e := range rec.Entries() {
		u.bytes += int64(len(e.JSON))
		u.memory += int64(index.MemoryOf(e.JSON))
	}
	return u
}

// replacing returns the usage that results if a part of it changes.
func (u usage) replacing(old, next usage) usage {
	return usage{u.hosts - old.hosts + next.hosts, u.bytes - old.bytes + next.bytes, u.memory - old.memory + next.memory}
}

func registeredDomain(host string) string {
	if domain, err := publicsuffix.EffectiveTLDPlusOne(host); err == nil && hostname.IsDomain(host) {
		return domain
	}
	return host
}

// setUsage counts what a source takes, if it is a submission. c.mu must be held.
func (c *Catalog) setUsage(s *source, next usage) {
	if !s.isSubmission() {
		return
	}
	for _, under := range []string{"", registeredDomain(s.target.host)} {
		if c.used[under] = c.used[under].replacing(s.usage, next); c.used[under].hosts == 0 {
			delete(c.used, under)
		}
	}
	s.usage = next
}

// excess says which limit a host's submission would pass by growing from old to next, or is empty.
// What does not grow is never refused. r.mu must be held.
func (r *Run) excess(host string, old, next usage) string {
	domain := registeredDomain(host)
	own, all := r.used[domain].replacing(old, next), r.used[""].replacing(old, next)
	switch {
	case next.hosts > old.hosts && own.hosts > hostsPerDomain:
		return fmt.Sprintf("%s is at the limit of %d submitted hosts", domain, hostsPerDomain)
	case next.hosts > old.hosts && all.hosts > maxHosts:
		return fmt.Sprintf("the registry is at its limit of %d submissions", maxHosts)
	case next.bytes > old.bytes && own.bytes > bytesPerDomain:
		return fmt.Sprintf("the entries of %s would be past the limit of %d MiB for one domain", domain, bytesPerDomain>>20)
	case next.memory > old.memory && all.memory > r.MaxMemory:
		return fmt.Sprintf("the submissions would be past the registry's max_memory of %s", humanize.IBytes(uint64(max(r.MaxMemory, 0))))
	}
	return ""
}

// reserve counts a new record towards the limits on submissions, or says which it would pass.
func (r *Run) reserve(s *source, rec *record.Record) (reason string) {
	next := usageOf(rec)
	r.update(s, func() {
		if s.isSubmission() && !s.removed {
			if reason = r.excess(s.target.host, s.usage, next); reason == "" {
				r.setUsage(s, next)
			}
		}
	})
	return reason
}
