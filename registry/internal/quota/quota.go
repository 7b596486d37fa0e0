// Package quota holds the limits on submissions: how often a client may make one, and how much
// they may take of a registry.
package quota

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const (
	hostsPerDomain = 100
	bytesPerDomain = 16 << 20
	maxHosts       = 100_000
)

// Usage is what some submissions take: hosts, bytes of entries, and memory in the index.
type Usage struct{ Hosts, Bytes, Memory int64 }

// Of returns what one submission takes.
func Of(rec *record.Record) Usage {
	u := Usage{Hosts: 1}
	for _, e := range rec.Entries() {
		u.Bytes += int64(len(e.JSON))
		u.Memory += int64(index.MemoryOf(e.JSON))
	}
	return u
}

// OfTools returns what the tools and connections of one submission take. Their schemas count as bytes.
func OfTools(all ...record.Inspection) (u Usage) {
	for _, inspection := range all {
		u.Bytes += int64(inspection.Size + len(inspection.Connection))
		u.Memory += int64(len(inspection.Connection))
		for _, tool := range inspection.Tools {
			u.Memory += int64(index.ToolMemory(tool))
		}
	}
	return u
}

// Replacing returns the usage that results if a part of it changes.
func (u Usage) Replacing(old, next Usage) Usage {
	return Usage{u.Hosts - old.Hosts + next.Hosts, u.Bytes - old.Bytes + next.Bytes, u.Memory - old.Memory + next.Memory}
}

// Account names the submissions that share the limits of one domain. Messages show it.
type Account string

// AccountOf returns a host's registered domain. A host that an exempt client has submitted has an
// account of its own, so it takes nothing from its neighbours, and no more than a domain could.
func AccountOf(host string, isExempt bool) Account {
	if isExempt {
		return Account("the host " + host)
	}
	return Account(hostname.RegisteredDomain(host))
}

// Ledger holds what the submissions of each account take. The key "" has the total.
type Ledger map[Account]Usage

// Replace notes that a submission has changed from old to next.
func (l Ledger) Replace(account Account, old, next Usage) {
	for _, under := range []Account{"", account} {
		if l[under] = l[under].Replacing(old, next); l[under].Hosts == 0 {
			delete(l, under)
		}
	}
}

// Excess says which limit that change would pass, or is empty. What does not grow is never refused.
func (l Ledger) Excess(account Account, old, next Usage, maxMemory int64) string {
	own, all := l[account].Replacing(old, next), l[""].Replacing(old, next)
	switch {
	case next.Hosts > old.Hosts && own.Hosts > hostsPerDomain:
		return fmt.Sprintf("%s is at the limit of %d submitted hosts", account, hostsPerDomain)
	case next.Hosts > old.Hosts && all.Hosts > maxHosts:
		return fmt.Sprintf("the registry is at its limit of %d submissions", maxHosts)
	case next.Bytes > old.Bytes && own.Bytes > bytesPerDomain:
		return fmt.Sprintf("the entries of %s would be past the limit of %d MiB for one domain", account, bytesPerDomain>>20)
	case next.Memory > old.Memory && all.Memory > maxMemory:
		return fmt.Sprintf("the submissions would be past the registry's max_memory of %s", humanize.IBytes(uint64(max(maxMemory, 0))))
	}
	return ""
}
