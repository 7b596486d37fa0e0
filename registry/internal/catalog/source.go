package catalog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/quota"
	"github.com/caddyard/caddy-ard/registry/internal/record"
	"github.com/caddyard/caddy-ard/registry/internal/schedule"
)

// source is what is kept in memory for one site or manifest URL.
type source struct {
	key                           record.Key
	syncJob, crawlJob, inspectJob schedule.Job
	// storing is a lock that is held while the record is loaded, saved and indexed. indexing is
	// held only for the last of those, so that removing entries never waits for the storage.
	storing  chan struct{}
	indexing sync.Mutex
	// reading is held for the whole of a mirror's crawl. It guards pass, which a failure has interrupted.
	reading sync.Mutex
	pass    *crawl.Pass
	// The catalog's mutex guards the state.
	sourceState
}

type sourceState struct {
	// target is nil until a submission's record has been loaded.
	target *target
	// wanted is set while a list has the source, and removed once it has left the catalog.
	wanted, removed bool
	// unsaved is the latest record, if the storage does not have it yet.
	unsaved *draft
	// unsavedInspections is the same for what has been learnt of its entries. No inspection from
	// before recheckSince counts.
	unsavedInspections []record.Inspection
	recheckSince       time.Time

	// These come from the record that was last indexed.
	record.Schedule
	entries   int
	digest    uint64 // of the entries
	hasErrors bool
	usage     quota.Usage
	toolUsage quota.Usage
	isExempt  bool                 // An exempt client has submitted it.
	inspected map[uint64]inspected // by entryKey
	// tools and hasToolFindings spare the report on a mirror from loading its parts.
	tools           int
	hasToolFindings bool
	// root is its first document without the entries, for a conditional request.
	root *record.Document

	// polledAt is when a local site last answered. hidden is set until it has done so, and while
	// it refuses, since its record may be from before it turned private.
	polledAt time.Time
	hidden   bool
}

// target is what a list says of a source.
type target struct {
	// The URL is nil for a local site that must stay out.
	crawl.Target
	host string
	// lineage, if set, is the same for the sources that one crawl option has had over time.
	lineage string
	// mirror is set for the source that stands for a mirror, and partOf for those that have its entries.
	mirror, partOf *mirror
}

func (s *source) isSubmission() bool { return s.key.Kind == record.Submitted }
func (s *source) isLocal() bool      { return s.key.Kind == record.Local }

// want returns the source with a key, and adds it if it is new. A target that is not nil
// replaces the source's. c.mu must be held.
func (c *Catalog) want(key record.Key, t *target) *source {
	s := c.sources[key]
	if s == nil {
		s = &source{key: key, storing: make(chan struct{}, 1)}
		s.State, s.hidden = record.Pending, s.isLocal()
		s.syncJob.Work = func(ctx context.Context) error { return c.active.Load().sync(ctx, s) }
		s.crawlJob.Work = func(ctx context.Context) error { return c.active.Load().refreshIfDue(ctx, s) }
		s.inspectJob.Work = func(ctx context.Context) error { return c.active.Load().inspect(ctx, s) }
		c.sources[key] = s
	}
	s.wanted = true
	c.setTarget(s, t)
	return s
}

// setTarget does nothing if t is nil. c.mu must be held.
func (c *Catalog) setTarget(s *source, t *target) {
	if t == nil {
		return
	}
	if s.target == nil {
		c.byHost[t.host] = append(c.byHost[t.host], s)
	}
	s.target = t
}

// remove takes a source that is not wanted out of the catalog. c.mu must be held.
func (c *Catalog) remove(s *source) {
	c.scheduler.Drop(&s.syncJob)
	c.scheduler.Drop(&s.crawlJob)
	c.scheduler.Drop(&s.inspectJob)
	delete(c.sources, s.key)
	if s.target != nil {
		host := s.target.host
		c.setUsage(s, &s.toolUsage, quota.Usage{})
		c.setUsage(s, &s.usage, quota.Usage{})
		c.byHost[host] = slices.DeleteFunc(c.byHost[host], func(other *source) bool { return other == s })
		if len(c.byHost[host]) == 0 {
			delete(c.byHost, host)
		}
	}
	s.removed = true
}

func (c *Catalog) allSources() []*source {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.sources))
}

// sourceWith returns nil if there is no source with the key.
func (c *Catalog) sourceWith(key record.Key) *source {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sources[key]
}

// stateOf returns the zero state if there is no source with the key.
func (c *Catalog) stateOf(key record.Key) sourceState {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.sources[key]; s != nil {
		return s.sourceState
	}
	return sourceState{}
}

// update calls change with c.mu held, and returns the state that results.
func (c *Catalog) update(s *source, change func()) sourceState {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	return s.sourceState
}

func (c *Catalog) snapshot(s *source) sourceState { return c.update(s, func() {}) }

// whileStoring calls work with the source's storing lock held.
func (s *source) whileStoring(ctx context.Context, work func() error) error {
	select {
	case s.storing <- struct{}{}:
		defer func() { <-s.storing }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// blocks reports whether the block option leaves out a domain.
func (r *Run) blocks(domain string) bool {
	return slices.ContainsFunc(r.Block, func(blocked string) bool { return hostname.Within(domain, blocked) })
}

// isCrawled reports whether there is anything to ask for a source.
func (r *Run) isCrawled(s sourceState) bool {
	return s.wanted && s.target != nil && s.target.URL != nil && !r.blocks(s.target.host)
}
