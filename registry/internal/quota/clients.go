package quota

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	perClientAndHour = 60
	// PerClientAtOnce limits one client's submissions in progress, and maxAtOnce those of all clients.
	PerClientAtOnce = 32
	maxAtOnce       = 256
)

// LimitError means that a client has to wait before it submits again.
type LimitError struct {
	Message    string
	RetryAfter time.Duration
}

func (e LimitError) Error() string { return e.Message }

// Networks is a set of client addresses.
type Networks []netip.Prefix

// Contains reports whether an address is in one of the networks. The zero address is in none.
func (n Networks) Contains(client netip.Addr) bool {
	return slices.ContainsFunc(n, func(p netip.Prefix) bool { return p.Contains(client.Unmap().WithZone("")) })
}

// Clients enforces the limits on each client's submissions. IPv6 clients are counted by their /64.
type Clients struct {
	mu       sync.Mutex
	clients  map[netip.Prefix]*clientUsage
	active   int
	prunedAt time.Time
}

type clientUsage struct {
	since         time.Time
	count, active int
}

// Admit counts a submission, or returns a LimitError. done must be called when the submission ends.
// That of an exempt client counts only while it is in progress.
func (l *Clients) Admit(client netip.Addr, isExempt bool) (done func(), err error) {
	const maxClients = 100_000
	key, _ := client.Unmap().WithZone("").Prefix(min(client.Unmap().BitLen(), 64))
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.prunedAt) > time.Minute {
		l.prunedAt = time.Now()
		maps.DeleteFunc(l.clients, func(_ netip.Prefix, c *clientUsage) bool { return c.active == 0 && time.Since(c.since) >= time.Hour })
	}
	c := l.clients[key]
	if c == nil {
		c = new(clientUsage)
	}
	if time.Since(c.since) >= time.Hour {
		c.since, c.count = time.Now(), 0
	}
	switch {
	case !isExempt && c.count == perClientAndHour:
		return nil, LimitError{fmt.Sprintf("a client may make %d submissions an hour", perClientAndHour), time.Until(c.since.Add(time.Hour))}
	case c.active == PerClientAtOnce, l.active == maxAtOnce, !isExempt && c.count == 0 && len(l.clients) >= maxClients:
		return nil, LimitError{"too many submissions are under way", 5 * time.Second}
	}
	if l.clients == nil {
		l.clients = map[netip.Prefix]*clientUsage{}
	}
	l.clients[key] = c
	if !isExempt {
		c.count++
	}
	c.active, l.active = c.active+1, l.active+1
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		c.active, l.active = c.active-1, l.active-1
	}, nil
}
