package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// LocalSites finds the sites that this server publishes. Only one goroutine uses it at a time.
type LocalSites interface {
	// Hosts returns the names that may be sites. With an error, it returns those that it knows.
	Hosts(context.Context) ([]string, error)
	// Target returns what to crawl for a host, or false if that is no site for this registry. The
	// target has no URL if the site must stay out.
	Target(ctx context.Context, host string) (crawl.Target, bool)
}

// localList has the sites of the option local.
type localList struct {
	*Run
	hosts []string
	// targets has an item for each of hosts, which is nil if the host is no site.
	targets map[string]*target
	// hasReadRecords is set once the hosts of the stored records have been added after an error.
	hasReadRecords bool
}

func newLocalList(r *Run) list { return &localList{Run: r} }

func (l *localList) read(ctx context.Context) (_ listing, err error) {
	var hosts []string
	if l.Local != nil {
		hosts, err = l.Local.Hosts(ctx)
	}
	if err != nil {
		// A site that is missing from the answer may still exist.
		hosts = slices.Concat(hosts, l.hosts)
		if !l.hasReadRecords {
			known, recordsErr := l.knownHosts(ctx)
			hosts, l.hasReadRecords, err = append(hosts, known...), recordsErr == nil, errors.Join(err, recordsErr)
		}
	}
	slices.Sort(hosts)
	if hosts = slices.Compact(hosts); l.targets != nil && slices.Equal(hosts, l.hosts) {
		return listing{}, err
	}
	found, targets := listing{targets: map[record.Key]*target{}, all: record.Local}, map[string]*target{}
	for _, host := range hosts {
		t, isKnown := l.targets[host]
		if !isKnown {
			if crawled, isSite := l.Local.Target(ctx, host); isSite {
				t = &target{Target: crawled, host: host}
			}
		}
		if targets[host] = t; t != nil {
			found.targets[record.NewKey(record.Local, host+t.Listener)] = t
		}
	}
	l.hosts, l.targets = hosts, targets
	l.localSites.Store(int64(len(found.targets)))
	return found, err
}

// knownHosts returns the hosts of the local sites that the catalog or the storage has.
func (l *localList) knownHosts(ctx context.Context) (hosts []string, err error) {
	for _, s := range l.allSources() {
		if s.isLocal() {
			hosts = append(hosts, l.snapshot(s).target.host)
		}
	}
	keys, err := l.Store.Keys(ctx, record.Local)
	for _, key := range keys {
		if l.stateOf(key).wanted {
			continue
		}
		if rec, err := l.Store.Load(ctx, key); err == nil {
			if t := targetOf(rec.URL); t != nil {
				hosts = append(hosts, t.host)
			}
		}
	}
	return hosts, err
}
