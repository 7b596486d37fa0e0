package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// relistAfter is how often all submissions are listed, in case a change has been missed.
const relistAfter = time.Hour

// submittedList has the submissions in the storage. It also reports the records of any kind that
// a server has changed outside the schedule.
type submittedList struct {
	*Run
	changes  record.Changes
	listedAt time.Time
}

func newSubmittedList(r *Run) list { return &submittedList{Run: r} }

func (l *submittedList) read(ctx context.Context) (listing, error) {
	if !l.Submit && l.listedAt.IsZero() {
		l.listedAt = time.Now()
		l.hasListed.Store(true)
		return listing{all: record.Submitted}, nil
	}
	changed, hasGap, err := l.changes.Read(ctx, l.Store)
	found := listing{targets: map[record.Key]*target{}, changed: changed}
	if !l.Submit {
		return found, err
	}
	for _, key := range changed {
		if key.Kind == record.Submitted {
			found.targets[key] = nil
		}
	}
	if hasGap {
		l.listedAt = time.Time{}
		for _, s := range l.allSources() {
			if s.isSubmission() {
				found.changed = append(found.changed, s.key)
			}
		}
	}
	if time.Since(l.listedAt) < relistAfter {
		return found, err
	}

	keys, listErr := l.Store.Keys(ctx, record.Submitted)
	if listErr != nil {
		return found, fmt.Errorf("listing the submissions: %w", listErr)
	}
	for _, key := range keys {
		found.targets[key] = nil
	}
	// A submission that the listing lacks may have been stored since, so its record decides.
	for _, s := range l.allSources() {
		if _, isListed := found.targets[s.key]; s.isSubmission() && !isListed {
			found.changed = append(found.changed, s.key)
		}
	}
	l.listedAt = time.Now()
	if len(keys)+len(found.changed) == 0 { // A module for S3 reports a failure so, and the listing is cheap.
		l.listedAt = l.listedAt.Add(10*time.Second - relistAfter)
	}
	l.hasListed.Store(true)
	return found, err
}
