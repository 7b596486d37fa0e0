package record

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil"
)

// keepChanges is how long the note on a change is kept.
const keepChanges = 10 * time.Minute

// Announce tells the other servers that a record has changed outside the crawl schedule, as
// after a submission. It stores a note, changes/<Unix time>-<kind>-<name>-<random>.json, and
// then puts the note's name under the key "changed". That needs no lock.
func (s Store) Announce(ctx context.Context, key Key) error {
	note := fmt.Sprintf("%d-%s-%s-%.8s", time.Now().Unix(), key.Kind, key.Name, strings.ToLower(rand.Text()))
	if err := s.Storage.Store(ctx, s.notePath(note), []byte(`{"version":1}`)); err != nil {
		return err
	}
	return s.Storage.Store(ctx, s.Path("changed"), []byte(note))
}

func (s Store) notePath(note string) string { return s.Path("changes/" + note + ".json") }

// HasAnnouncement reports whether the storage can be read, and Announce has ever been called on it.
func (s Store) HasAnnouncement(ctx context.Context) bool {
	_, err := s.Storage.Load(ctx, s.Path("changed"))
	return err == nil
}

// Changes follows what the servers announce. The zero value has seen nothing.
type Changes struct {
	latest string
	seen   map[string]bool
	readAt time.Time
}

// Read returns the keys that have been announced since the last call, and deletes old notes.
// hasGap is set if other records may have changed too. If there is nothing new, Read costs one
// call of the storage.
func (c *Changes) Read(ctx context.Context, s Store) (keys []Key, hasGap bool, err error) {
	latest, err := s.Storage.Load(ctx, s.Path("changed"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, fmt.Errorf("looking for changes in the storage: %w", err)
	}
	if string(latest) == c.latest {
		c.readAt = time.Now()
		return nil, false, nil
	}
	notes, err := storageutil.Names(ctx, s.Storage, s.Path("changes"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, fmt.Errorf("listing the changes in the storage: %w", err)
	}
	seen := map[string]bool{}
	for _, note := range notes {
		parts := strings.Split(note, "-")
		if len(parts) != 4 {
			continue
		}
		if key, ok := ParseKey(parts[1] + "/" + parts[2]); ok && !c.seen[note] {
			keys = append(keys, key)
		}
		seen[note] = true
		if at, _ := strconv.ParseInt(parts[0], 10, 64); time.Since(time.Unix(at, 0)) > keepChanges && note != string(latest) {
			_ = s.Storage.Delete(ctx, s.notePath(note)) // The next change tries again.
		}
	}
	hasGap = !c.readAt.IsZero() && (!seen[string(latest)] || time.Since(c.readAt) > keepChanges/2)
	c.latest, c.seen, c.readAt = string(latest), seen, time.Now()
	return keys, hasGap, nil
}
