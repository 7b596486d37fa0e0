package crawl

import (
	"cmp"
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// maxRetryAfter is the longest time for which a source can ask to be left alone.
const maxRetryAfter = 24 * time.Hour

// Record returns the record that follows last, after a crawl of target with this result.
func (result Result) Record(target Target, last *record.Record) *record.Record {
	now := time.Now().UTC()
	rec := &record.Record{
		URL: target.URL.String(), Documents: result.Documents, Findings: result.Findings, FirstSeen: map[string]time.Time{},
		Schedule: record.Schedule{State: result.State, CrawledAt: now, IndexedAt: last.IndexedAt}, ExemptClient: last.ExemptClient,
	}
	if now.Equal(last.CrawledAt) { // The time tells one record from the next.
		rec.CrawledAt = now.Add(1)
	}
	if result.RetryAfter > 0 {
		rec.NotBefore = now.Add(min(result.RetryAfter, maxRetryAfter))
	}
	if result.State == record.Indexed {
		rec.IndexedAt = now
	}
	if len(rec.Entries()) == 0 {
		// The time is counted from the first failure. The last success may be long ago, after a long recrawl interval or downtime.
		rec.FailingSince, rec.Failures = cmp.Or(last.FailingSince, now), 1
		if last.State == rec.State {
			rec.Failures += last.Failures
		}
	}
	if result.State == record.Failing && now.Sub(rec.FailingSince) < record.KeepFailing {
		rec.Documents = last.Documents
	}
	for _, e := range rec.Entries() {
		rec.FirstSeen[e.Identifier] = cmp.Or(last.FirstSeen[e.Identifier], now.Truncate(time.Millisecond))
	}
	return rec
}

// Inherit returns a first record for the target, with those entries of another record for its URL
// that it may publish. The record is due to be crawled.
func (t Target) Inherit(former *record.Record) *record.Record {
	rec := &record.Record{
		URL: former.URL, FirstSeen: former.FirstSeen,
		Schedule: record.Schedule{State: former.State, IndexedAt: former.IndexedAt, FailingSince: former.FailingSince},
	}
	allowed := append([]string{manifest.PublisherFor(t.URL.Host)}, t.Publishers...)
	for _, doc := range former.Documents {
		doc.Condition = "" // The document has to be read again, whether it has changed or not.
		doc.Entries = slices.DeleteFunc(slices.Clone(doc.Entries), func(e record.Entry) bool {
			return !slices.ContainsFunc(allowed, func(p string) bool { return p == "*" || hostname.EqualIgnoringWWW(p, e.Publisher()) })
		})
		rec.Documents = append(rec.Documents, doc)
	}
	return rec
}
