// Package inspect reads the documents and servers that entries name, to learn their tools and
// whether they are up. It never calls a tool.
package inspect

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// Mode says which entries' documents and servers are read. The zero value counts as Off.
type Mode string

// These are the values of the option inspect.
const (
	// Own makes requests only within the registered domain that the manifest came from.
	Own Mode = "own"
	// All lifts that for the sources that the operator lists.
	All Mode = "all"
	Off Mode = "off"
)

// Source is one source's entries, and what is known of them.
type Source struct {
	Target crawl.Target
	Mode   Mode
	// Every is how often an entry is checked, and Since a time before which no check counts.
	Every time.Duration
	Since time.Time

	// Items has one for each entry that can have tools.
	Items []Item
	// foreign holds the entries whose document may not be read. They need no check and no storage.
	foreign []Item
}

// Item is an entry that can have tools.
type Item struct {
	// Index is the entry's place in the record's entries.
	Index int
	// Inspection is what is known of it. That may be from an earlier form of the entry, or nothing.
	record.Inspection
	// These are from the entry as it is now. It has changed if input is not the inspection's Input.
	family, url, data, input string
}

// Add adds those of a record's entries that can have tools.
func (s *Source) Add(entries []record.Entry) {
	if s.Mode != Own && s.Mode != All {
		return
	}
	for i, e := range entries {
		members := gjson.GetManyBytes(e.JSON, "type", "url", "data")
		item := Item{Index: i, family: manifest.TypeFamily(members[0].Str), url: members[1].Str, data: members[2].Raw}
		if item.family != manifest.TypeMCP && item.family != manifest.TypeOpenAPI && item.family != manifest.TypeA2A {
			continue
		}
		item.Identifier = e.Identifier
		if u, err := web.ParseURL(item.url); err == nil && !s.readsAll() && !s.isOwn(u) {
			s.foreign = append(s.foreign, item)
			continue
		}
		input := fmt.Appendf(nil, "%s %t %s %s", item.family, s.readsAll(), item.url, item.data)
		if item.family == manifest.TypeOpenAPI {
			// Which operations are left out can change although the file does not.
			input = fmt.Appendf(input, " without %q", s.Target.Excluded)
		}
		item.input = fmt.Sprintf("%.8x", sha256.Sum256(input))
		s.Items = append(s.Items, item)
	}
}

// Findings says what has not been read of the entries.
func (s *Source) Findings() (all manifest.Findings) {
	for _, item := range s.Items {
		all = append(all, item.Findings...)
	}
	for _, item := range s.foreign {
		cause := crawl.OutOfBounds(item.url)
		all = append(all, finding(&item, codeUnread, cause.File+": "+cause.Message, cause.Fix))
	}
	return all
}

// Recall gives the items their stored inspections. If an entry has changed, what is known of it
// stays until it has been read again. No inspection goes to two items, since new versions of an
// entry would then multiply its tools past every limit.
func (s *Source) Recall(stored []record.Inspection) {
	unused := map[string][]record.Inspection{}
	for _, known := range stored {
		if known.Source == s.Target.URL.String() && (!known.IsForeign || s.readsAll()) {
			unused[known.Identifier] = append(unused[known.Identifier], known)
		}
	}
	for _, mayHaveChanged := range []bool{false, true} {
		for i := range s.Items {
			item := &s.Items[i]
			versions := unused[item.Identifier]
			// Tools that were read under other patterns may be excluded now.
			if mayHaveChanged && item.family == manifest.TypeOpenAPI && len(s.Target.Excluded) > 0 {
				continue
			}
			at := slices.IndexFunc(versions, func(known record.Inspection) bool { return mayHaveChanged || known.Input == item.input })
			if item.Input == "" && at >= 0 {
				item.Inspection = versions[at]
				versions[at] = versions[0]
				unused[item.Identifier] = versions[1:]
			}
		}
	}
}

// Inspections returns what is to be stored. It is never nil.
func (s *Source) Inspections() []record.Inspection {
	all := []record.Inspection{}
	for _, item := range s.Items {
		if item.Input != "" {
			all = append(all, item.Inspection)
		}
	}
	return all
}

// DueAt returns when the next entry is to be checked. There must be items.
func (s *Source) DueAt() time.Time {
	return s.dueAt(slices.MinFunc(s.Items, func(a, b Item) int { return s.dueAt(a).Compare(s.dueAt(b)) }))
}

func (s *Source) dueAt(item Item) time.Time {
	at := item.CheckedAt.Add(s.Every)
	switch {
	case item.Input != item.input:
		at = time.Time{}
	case item.CheckedAt.Before(s.Since): // That is in the future if another server's clock is ahead.
		at = s.Since
	case item.Failures > 0:
		at = item.CheckedAt.Add(web.Backoff{First: 10 * time.Second, Max: s.Every, Factor: 3}.After(item.Failures))
	}
	if item.NotBefore.After(at) {
		return item.NotBefore
	}
	return at
}

func (s *Source) readsAll() bool { return s.Mode == All && s.Target.Listed }

// isOwn reports whether a URL belongs to whoever published the manifest. Sites of this Caddy may
// be different tenants of one domain, so each owns only itself.
func (s *Source) isOwn(u *url.URL) bool {
	if s.Target.InMemory != nil {
		return s.Target.IsListedOrigin(u)
	}
	host, _, _ := hostname.Split(u.Host)
	return hostname.RegisteredDomain(host) == hostname.RegisteredDomain(s.Target.Host())
}
